"""A table of observations from a score log, a results file, or rows in memory."""

import reprlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rankproof import files
from rankproof.contract import InvalidInput, as_matrix, check_values, describe_id
from rankproof.formulas.measures import Array
from rankproof.formulas.table import Metadata, Side, Table, plain, plain_cells

_KEYS = ("query", "candidate", "score")


def aligned_table(
    queries: Any,
    candidates: Any,
    scores: Any,
    metadata: Sequence[Metadata] | None = None,
    ids: Sequence[Any] | None = None,
) -> Table:
    left = _vectors(queries, "query", None)
    right = _vectors(candidates, "candidate", left.shape[1])
    try:
        numbers = np.asarray(scores, np.float64)
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"scores: expected numbers: {error}") from None
    if not len(left):
        raise InvalidInput("There are no scores to explain.")
    if numbers.shape != (len(left),) or {len(right), len(metadata or left)} != {len(left)}:
        raise InvalidInput("Give one query, one candidate and any metadata for each score.")
    cells = metadata and list(map(plain_cells, metadata))
    return _without_bookkeeping(Table.of(left, right, numbers, cells, ids))


def _vectors(vectors: Any, role: str, dim: int | None) -> Array:
    def place(row: int) -> str:
        return f"row {row:,}, {role}"

    matrix = as_matrix(vectors, place, dim=dim)
    check_values(matrix, "dot", place)
    return matrix


def read_log(source: files.Source, options: files.ReadOptions) -> Table:
    log = files.read_score_log(source, options)
    return _without_bookkeeping(
        Table.of(log.queries, log.candidates, log.scores, log.metadata, log.ids)
    )


def table_of_rows(rows: Any) -> Table:
    """Mappings with a log's columns, (query, candidate, score[, metadata]) tuples, or a frame."""
    if isinstance(rows, files.ScoreLog):
        return aligned_table(rows.queries, rows.candidates, rows.scores, rows.metadata, rows.ids)
    records = [_record(row, at) for at, row in enumerate(_rows(rows))]
    columns = [[record.pop(key) for record in records] for key in _KEYS]
    ids = [record.pop("id", None) for record in records]
    metadata = [{**(record.pop("metadata", None) or {}), **record} for record in records]
    kept_ids = None if None in ids else [plain(each) for each in ids]
    return aligned_table(columns[0], columns[1], columns[2], metadata, kept_ids)


def _rows(rows: Any) -> Iterable[Any]:
    if isinstance(rows, Mapping):
        raise InvalidInput(
            "Expected rows, each with a query, a candidate and a score: got a mapping."
        )
    return rows.to_dict("records") if hasattr(rows, "to_dict") else rows  # type: ignore[no-any-return]


def _record(row: Any, at: int) -> dict[str, Any]:
    record = {}
    if isinstance(row, Mapping):
        record = dict(row)
    elif isinstance(row, tuple | list) and len(row) in (3, 4):
        record = dict(zip((*_KEYS, "metadata"), row, strict=False))
    if not record.keys() >= set(_KEYS) or not isinstance(record.get("metadata") or {}, Mapping):
        raise InvalidInput(
            f"row {at:,}: expected a query, a candidate, a score and optionally a mapping of "
            f"metadata, got {reprlib.repr(row)}."
        )
    return record


def read_results(
    source: files.Source, corpus: files.Source, queries: files.Source, options: files.ReadOptions
) -> Table:
    documents, asked = (
        read_corpus(corpus, options),
        files.read_queries(queries, replace(options, metric="dot")),
    )
    if documents.vectors.shape[1] != asked.vectors.shape[1]:
        raise InvalidInput(f"{queries}: the queries and the corpus differ in dimension.", 1)
    lists = files.align_results(files.read_results(source, options), asked, documents.ids)
    hits = [(query, *hit) for query, listed in lists.items() for hit in listed]
    if all(score is None for *_, score in hits):
        raise InvalidInput(f"{source}: the results hold no scores, so there is nothing to explain.")
    query_rows = _positions([hit[0] for hit in hits], asked, source, f"the queries, {queries}")
    rows = _positions([hit[1] for hit in hits], documents, source, f"the corpus, {corpus}")
    return Table(
        Side(asked.vectors, query_rows),
        Side(documents.vectors, rows),
        np.array([hit[2] for hit in hits], np.float64),
        query_rows,
        metadata_of(documents, rows.tolist()),
        [hit[1] for hit in hits],
    )


def read_corpus(source: files.Source, options: files.ReadOptions) -> files.VectorTable:
    """Read as for a dot product, under which a zero vector is valid."""
    return files.read_vectors(source, replace(options, metric="dot"))


def metadata_of(corpus: files.VectorTable, rows: Iterable[int]) -> list[Metadata] | None:
    columns = {name: cells for name, cells in corpus.columns.items() if name != "content_hash"}
    if not columns:
        return None
    return [
        {name: cells[row] for name, cells in columns.items() if cells[row] is not None}
        for row in rows
    ]


def _positions(ids: list[Any], table: files.VectorTable, source: object, name: str) -> Array:
    rows = {each: row for row, each in enumerate(table.id_list())}
    for each in ids:
        if each not in rows:
            raise InvalidInput(f"{source}: the id {describe_id(each)} is not in {name}.")
    return np.array([rows[each] for each in ids])


def _without_bookkeeping(table: Table) -> Table:
    """A query's id and a hit's position describe the log. No engine is given them."""
    if not table.metadata or not any(table.metadata):
        table.metadata = None
        return table
    dropped = {name for name in ("query_id", "qid") if name in table.metadata[0]}
    for name in dropped:
        table.lists = np.unique(list(map(str, table.cells(name))), return_inverse=True)[1]
        table.lists = np.unique(table.lists * len(table) + table.q.rows, return_inverse=True)[1]
    for name in {"rank", "position"} & table.metadata[0].keys():
        cells = table.cells(name)
        listed = [[cells[row] for row in rows] for rows in table.groups[:20]]
        if all(set(map(repr, each)) <= set(map(repr, range(len(each) + 1))) for each in listed):
            dropped.add(name)
    if dropped:
        table.metadata = [
            {k: v for k, v in row.items() if k not in dropped} for row in table.metadata
        ]
    return table
