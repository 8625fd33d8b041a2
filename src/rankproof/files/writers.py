"""Writing results in the format that a path's extension names."""

import json
import re
from collections.abc import Iterable, Sequence
from importlib import import_module
from itertools import starmap
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np

from rankproof.contract import Id, InvalidInput, Metric, Results, describe_id
from rankproof.extras import require
from rankproof.files import ground_truth, spreadsheets
from rankproof.files.atomic import atomic_write, check_destination
from rankproof.files.formats import trec
from rankproof.files.formats.text import STREAM_MODULES
from rankproof.files.sources import Source, shown, suffixes
from rankproof.files.table import VectorTable

_TREC = (".trec", ".run", ".txt", ".qrels")
_TEXT = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", *_TREC)
_MATRICES = (".ivecs", ".ibin")
_HDF5 = (".hdf5", ".h5")
_FORMATS = (*_TEXT, ".parquet", ".xlsx", *_MATRICES, *_HDF5)
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")


class _Row(msgspec.Struct, gc=False):
    query_id: Id
    id: Id
    score: float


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
    elif suffix == ".xlsx":
        require("xlsxwriter", "xlsx")
        if len(ids or ()) >= spreadsheets.SHEET_ROWS:
            raise InvalidInput(
                f"{name}: a sheet holds {spreadsheets.SHEET_ROWS - 1:,} hits, and there are "
                f"{len(ids or ()):,}. Lower -k, or write .parquet."
            )
        holds = f"no id above {spreadsheets.CELL_CHARACTERS:,} characters"
        unfit = (item for item in every if len(str(item)) > spreadsheets.CELL_CHARACTERS)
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
    header, rows = _Row.__struct_fields__, zip(owners, ids, scores, strict=True)
    with atomic_write(path) as temporary:
        if suffix in _HDF5:
            ground_truth.write_hdf5(temporary, query_ids, results, metric, queries, corpus)
        elif suffix in _MATRICES:
            ground_truth.write_matrix(temporary, suffix, results, metric, queries)
        elif suffix == ".parquet":
            _write_parquet(temporary, query_ids, results)
        elif suffix == ".xlsx":
            spreadsheets.write_workbook(temporary, header, rows)
        else:
            opener: Any = import_module(STREAM_MODULES[compression]).open if compression else open
            with opener(temporary, "wt", encoding="utf-8", newline="") as file:
                if suffix == ".json":
                    write_json(file, query_ids, results)
                elif suffix == ".qrels":
                    file.writelines(trec.qrels_lines(owners, results))
                elif suffix in _TREC:
                    file.writelines(trec.run_lines(owners, results, metric))
                elif suffix in (".csv", ".tsv"):
                    delimiter = "," if suffix == ".csv" else "\t"
                    spreadsheets.write_delimited(file, header, rows, delimiter)
                else:
                    file.write(msgspec.json.Encoder().encode_lines(starmap(_Row, rows)).decode())


def write_json(file: IO[str], query_ids: Sequence[Id], results: Results) -> None:
    """The object that `search --json` prints. It is ASCII, so it is safe on any terminal."""
    listed = [
        {"query": query, "hits": [{"id": item, "score": score} for item, score in hits]}
        for query, hits in zip(query_ids, results, strict=True)
    ]
    text = msgspec.json.encode({"results": listed}).decode()
    file.write(_NOT_ASCII.sub(lambda run: json.dumps(run[0])[1:-1], text) + "\n")


def _write_parquet(path: Path, query_ids: Sequence[Id], results: Results) -> None:
    import pyarrow as pa
    from pyarrow.parquet import write_table

    owners = pa.array(query_ids).take(np.arange(len(results)).repeat(results.counts))
    ids = pa.array(results.flat_ids)
    write_table(pa.table({"query_id": owners, "id": ids, "score": results.flat_scores}), path)
