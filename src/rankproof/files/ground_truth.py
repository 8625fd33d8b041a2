"""Writing ground truth as the benchmark suites hold it: a row of neighbours for each query."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankproof.contract import Id, InvalidInput, Matrix, Metric, Results, direction
from rankproof.extras import require
from rankproof.files.formats.hdf5 import DISTANCES
from rankproof.files.table import VectorTable


def _distances(results: Results, metric: Metric) -> NDArray[np.float64]:
    """Smaller is better, and padding is infinitely far."""
    distances = 1 - results.scores if metric == "cosine" else -direction(metric) * results.scores
    return np.where(np.isnan(distances), np.inf, distances)


def write_matrix(
    path: Path, suffix: str, results: Results, metric: Metric, queries: VectorTable | None
) -> None:
    """.ivecs, or big-ann's .ibin with its distances: squared for l2, and the product for dot."""
    count, width = queries.count if queries else len(results), results.ids.shape[1]
    rows = queries.rows() - queries.start if queries else slice(None)
    ids = np.full((count, width), -1, "<i4")
    ids[rows] = np.where(np.isnan(results.scores), -1, results.ids)
    with path.open("wb") as file:
        if suffix == ".ivecs":
            np.insert(ids, 0, width, axis=1).tofile(file)
            return
        distances = np.full((count, width), np.inf)
        distances[rows] = _distances(results, metric)
        np.array([count, width], "<u4").tofile(file)
        ids.tofile(file)
        with np.errstate(over="ignore"):
            stored = {"l2": distances**2, "dot": -distances, "cosine": distances}[metric]
            stored.astype("<f4").tofile(file)


def write_hdf5(
    path: Path,
    query_ids: Sequence[Id],
    results: Results,
    metric: Metric,
    queries: VectorTable | None,
    corpus: Iterable[VectorTable] | None,
) -> None:
    """An ann-benchmarks data set. Its `neighbors` are rows of `train`, so ids go beside them."""
    if queries is None or corpus is None:
        raise InvalidInput("An HDF5 data set holds the vectors too. Pass queries= and corpus=.")
    filled = ~np.isnan(results.scores)
    hit_ids = results.flat_ids.tolist()
    with require("h5py", "hdf5").File(path, "w") as store:
        rows = _write_train(store, corpus, set(hit_ids))
        neighbours = np.full(results.ids.shape, -1, np.int64)
        neighbours[filled] = [rows[item] for item in hit_ids]
        store["test"] = _as_floats(queries.vectors)
        store["neighbors"] = neighbours.astype("i4" if len(store["train"]) <= 2**31 else "i8")
        with np.errstate(over="ignore"):
            store["distances"] = _distances(results, metric).astype(np.float32)
        store["scores"] = results.scores  # The distances are rounded, and these aren't.
        if list(query_ids) != list(range(len(query_ids))):
            _append(store, "test_ids", _id_array(query_ids))
        dim = queries.vectors.shape[1]
        store.attrs.update(
            type="dense", distance=DISTANCES[metric], dimension=dim, point_type="float"
        )


def _write_train(store: Any, corpus: Iterable[VectorTable], wanted: set[Id]) -> dict[Id, int]:
    """Copy the corpus block by block, and return the rows that the `wanted` ids land in."""
    rows: dict[Id, int] = {}
    count = 0
    for block in filter(len, corpus):
        ids = block.id_list()
        rows.update((item, row) for row, item in enumerate(ids, count) if item in wanted)
        _append(store, "train", _as_floats(block.vectors))
        if block.ids is not None or block.start != count:
            if count and "train_ids" not in store:
                _append(store, "train_ids", np.arange(count))
            _append(store, "train_ids", _id_array(ids))
        count += len(block)
    return rows


def _as_floats(vectors: Matrix) -> Matrix:
    """ann-benchmarks subtracts and squares in the stored type, where a narrow one overflows."""
    return vectors.astype(np.result_type(vectors, np.float32), copy=False)


def _id_array(ids: Sequence[Id]) -> NDArray[Any]:
    strings = require("h5py", "hdf5").string_dtype()
    return np.array(ids, strings if isinstance(ids[0], str) else np.int64)


def _append(store: Any, name: str, values: NDArray[Any]) -> None:
    if name in store and not np.can_cast(values.dtype, store[name].dtype):
        store.move(name, "narrow")  # Text that fitted float32 so far no longer does.
        narrow = store["narrow"]
        for start in range(0, len(narrow), len(values) + 4096):
            part = narrow[start : start + len(values) + 4096]
            _append(store, name, part.astype(np.result_type(part, values)))
        del store["narrow"]
    if name not in store:
        row = values.shape[1:]
        chunk = (max(1, min(len(values), (1 << 20) // values[:1].nbytes)), *row)
        store.create_dataset(name, (0, *row), values.dtype, maxshape=(None, *row), chunks=chunk)
    dataset = store[name]
    dataset.resize(len(dataset) + len(values), axis=0)
    dataset[-len(values) :] = values
