"""Writing results in the format that a path's extension names."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np

from rankproof.contract import Id, InvalidInput, Metric, Results, describe_id
from rankproof.extras import require
from rankproof.files import ground_truth
from rankproof.files.atomic import atomic_write, check_destination
from rankproof.files.formats.spaced import NEGATED_TAG
from rankproof.files.formats.text import STREAM_MODULES
from rankproof.files.sources import Source, shown, suffixes
from rankproof.files.table import VectorTable

_TEXT = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".trec", ".run", ".txt")
_TREC = (".trec", ".run", ".txt")
_MATRICES = (".ivecs", ".ibin")
_HDF5 = (".hdf5", ".h5")
_FORMATS = (*_TEXT, ".parquet", *_MATRICES, *_HDF5)
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_FORMULA = re.compile(r"'*[-=+@\t\r]")


def check_writable(
    path: Source, query_ids: Sequence[Id] | None = None, ids: Sequence[Id] | None = None
) -> None:
    """Refuse, before a search, what `write_results` would refuse after it."""
    suffix, compression = suffixes(str(path))
    name = shown(str(path))
    if suffix not in _FORMATS or (
        compression and not (suffix in _TEXT and compression in STREAM_MODULES)
    ):
        raise InvalidInput(
            f"{name}: the extension names no format that can be written. Use one of "
            f"{' '.join(_FORMATS)}, and after a text format, {' '.join(STREAM_MODULES)}."
        )
    check_destination(path)
    if suffix in _HDF5:
        require("h5py", "hdf5")
    every = [*(query_ids or ()), *(ids or ())] if suffix not in _MATRICES else ids or ()
    unfit: Iterable[Id] = ()
    if suffix in _MATRICES:
        holds = "only integer ids from 0 to 2,147,483,647"
        unfit = (item for item in every if isinstance(item, str) or not 0 <= item < 2**31)
    elif suffix in _TREC:
        holds = "no id with white space"
        unfit = (item for item in every if isinstance(item, str) and item.split() != [item])
    elif suffix not in _TEXT:
        holds = "no integer id beyond 64 bits, and no id with a NUL"
        unfit = (
            i for i in every if ("\0" in i if isinstance(i, str) else not -(2**63) <= i < 2**63)
        )
    for item in unfit:
        raise InvalidInput(
            f"{name}: {suffix} holds {holds}, so not {describe_id(item)}. Write .jsonl, "
            "or number the rows with --id-column '#'."
        )


def write_results(
    path: Source,
    query_ids: Sequence[Id] | None,
    results: Results,
    *,
    metric: Metric = "cosine",
    queries: VectorTable | None = None,
    corpus: Iterable[VectorTable] | None = None,
) -> None:
    """Write each query's hits, atomically. `query_ids` of None are row numbers.

    HDF5 also stores `queries` and the blocks of `corpus`. .ivecs and .ibin use `queries` to keep
    a row for each one that was skipped.
    """
    query_ids = range(len(results)) if query_ids is None else query_ids
    ids, scores = results.flat_ids.tolist(), results.flat_scores.tolist()
    check_writable(path, query_ids, ids)
    suffix, compression = suffixes(str(path))
    owners = np.repeat(np.array(query_ids, object), results.counts).tolist()
    with atomic_write(path) as temporary:
        if suffix in _HDF5:
            ground_truth.write_hdf5(temporary, query_ids, results, metric, queries, corpus)
        elif suffix in _MATRICES:
            ground_truth.write_matrix(temporary, suffix, results, metric, queries)
        elif suffix == ".parquet":
            _write_parquet(temporary, owners, ids, scores)
        else:
            opener: Any = import_module(STREAM_MODULES[compression]).open if compression else open
            with opener(temporary, "wt", encoding="utf-8", newline="") as file:
                rows = zip(owners, ids, scores, strict=True)
                if suffix == ".json":
                    write_json(file, query_ids, results)
                elif suffix in _TREC:
                    file.writelines(_trec_lines(query_ids, results, metric))
                elif suffix in (".csv", ".tsv"):
                    _write_delimited(file, rows, "," if suffix == ".csv" else "\t")
                else:
                    file.write(
                        msgspec.json.Encoder().encode_lines([_Row(*r) for r in rows]).decode()
                    )


class _Row(msgspec.Struct, gc=False):
    query_id: Id
    id: Id
    score: float


def write_json(file: IO[str], query_ids: Sequence[Id], results: Results) -> None:
    """The object that `search --json` prints. It is ASCII, so it is safe on any terminal."""
    listed = [
        {"query": query, "hits": [{"id": item, "score": score} for item, score in hits]}
        for query, hits in zip(query_ids, results, strict=True)
    ]
    text = msgspec.json.encode({"results": listed}).decode()
    file.write(_NOT_ASCII.sub(lambda run: json.dumps(run[0])[1:-1], text) + "\n")


def _write_delimited(file: IO[str], rows: Iterable[tuple[Id, Id, float]], delimiter: str) -> None:
    file.write(delimiter.join(_Row.__struct_fields__) + "\n")
    writer = csv.writer(
        file, delimiter=delimiter, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC
    )
    writer.writerows((_inert(query), _inert(item), score) for query, item, score in rows)


def _inert(item: Id) -> Id:
    """A spreadsheet runs a cell that starts like a formula, even in quotes."""
    return f"'{item}" if isinstance(item, str) and _FORMULA.match(item) else item


def _trec_lines(query_ids: Sequence[Id], results: Results, metric: Metric) -> Iterator[str]:
    """trec_eval ignores the rank and sorts by descending score."""
    sign, tag = ("-", NEGATED_TAG) if metric == "l2" else ("", "rankproof")
    for query, hits in zip(query_ids, results, strict=True):
        for rank, (item, score) in enumerate(hits, 1):
            yield f"{query} Q0 {item} {rank} {sign}{score!r} {tag}\n"


def _write_parquet(path: Path, owners: list[Id], ids: list[Id], scores: list[float]) -> None:
    import pyarrow as pa
    from pyarrow.parquet import write_table

    write_table(
        pa.table({"query_id": owners, "id": ids, "score": pa.array(scores, pa.float64())}), path
    )
