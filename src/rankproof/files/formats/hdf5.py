"""HDF5, as ann-benchmarks lays it out: `train`, `test`, `neighbors` and `distances`."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from rankproof.contract import InvalidInput, Metric, describe_id
from rankproof.extras import require
from rankproof.files.batch import Batch, Scan
from rankproof.files.formats.arrays import Array, named_arrays, stored_array
from rankproof.files.sources import Source, expand, explained, is_local, open_binary, suffixes

DISTANCES: dict[Metric, str] = {"cosine": "angular", "l2": "euclidean", "dot": "dot"}


def read_hdf5(scan: Scan) -> Iterator[Batch]:
    h5py = require("h5py", "hdf5")
    with (
        open_binary(scan.path) as file,
        h5py.File(scan.path if is_local(scan.path) else file, "r") as store,
    ):
        if _attribute(store, "type") == "sparse":
            raise InvalidInput(": it holds sparse sets, and only dense vectors are read.")
        arrays: dict[str, Array] = {}

        def note(name: str, node: Any) -> None:
            if isinstance(node, h5py.Dataset) and node.shape:
                arrays[name] = _array(file, node, scan)

        store.visititems(note)  # Follows no link out of the file.
        if len({name.rpartition("/")[0] for name in arrays}) == 1:  # All are in one group.
            arrays = {name.rpartition("/")[2]: array for name, array in arrays.items()}
        if scan.options.role == "results" and "neighbors" in arrays:
            arrays = _ground_truth(arrays, _attribute(store, "distance"), scan)
        yield from named_arrays(arrays, scan)


def stated_metric(source: Source) -> Metric | None:
    """The metric that a file says its neighbours are for. Only ann-benchmarks files say."""
    path = expand(source)[0][0]
    if suffixes(path)[0] not in (".hdf5", ".h5"):
        return None
    h5py = require("h5py", "hdf5")
    with explained(path), open_binary(path) as file, h5py.File(file, "r") as store:
        distance = _attribute(store, "distance")
    return next((metric for metric, name in DISTANCES.items() if name == distance), None)


def _attribute(store: Any, name: str) -> str:
    value = store.attrs.get(name, "")
    return value.decode() if isinstance(value, bytes) else str(value)


def _array(file: IO[bytes], dataset: Any, scan: Scan) -> Array:
    def read(start: int, stop: int) -> NDArray[Any]:
        _check_stored(dataset)
        offset = dataset.id.get_offset()
        if offset and is_local(scan.path) and _is_plain(dataset):
            stored = stored_array(file, offset, dataset.shape, dataset.dtype, mapped=True)
            return stored.read(start, stop)
        return np.asarray(dataset[start:stop])

    return Array(dataset.shape, dataset.dtype.itemsize, read)


def _is_plain(dataset: Any) -> bool:
    """Whether the stored bytes are just what NumPy's type means."""
    h5t = require("h5py", "hdf5").h5t
    return dataset.dtype.kind in "fiu" and dataset.id.get_type() == h5t.py_create(dataset.dtype)


def _check_stored(dataset: Any) -> None:
    """HDF5 makes up zeros for data that was never written, and can borrow from other files."""
    name = describe_id(dataset.name.lstrip("/"))
    if dataset.is_virtual or dataset.external:
        raise InvalidInput(f": the data of {name} is in other files. Name those files.")
    if dataset.chunks:
        spans = zip(dataset.shape, dataset.chunks, strict=True)
        complete = dataset.id.get_num_chunks() >= math.prod(-(-n // step) for n, step in spans)
    else:
        complete = dataset.id.get_storage_size() > 0 or not dataset.size
    if not complete:
        raise InvalidInput(
            f": the header promises {name} the shape {dataset.shape}, but the file holds less."
        )


def _ground_truth(arrays: dict[str, Array], distance: str, scan: Scan) -> dict[str, Array]:
    """`neighbors` as ids, with scores if the file's metric is the one asked for."""
    metric, neighbours = scan.options.metric, arrays["neighbors"]
    chosen = {name: array for name, array in arrays.items() if name in ("neighbors", "test_ids")}
    if "train_ids" in arrays:
        ids = arrays["train_ids"].read(0, arrays["train_ids"].shape[0]).astype(object)
        padded = np.append(ids, np.array([None]))  # Row -1 is padding.
        chosen["neighbors"] = replace(neighbours, read=lambda *rows: padded[neighbours.read(*rows)])
    if distance == DISTANCES[metric] and "scores" in arrays:
        chosen["scores"] = arrays["scores"]
    elif distance == DISTANCES[metric] and "distances" in arrays and metric != "dot":
        stored = arrays["distances"]
        cosines = replace(stored, read=lambda *rows: 1 - stored.read(*rows).astype(np.float64))
        chosen["scores"] = cosines if metric == "cosine" else stored
    return chosen
