"""Reading what an engine returned, or a file of ground truth. Nothing is repaired."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, groupby, pairwise
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankproof.contract import Id, InvalidInput
from rankproof.files import names
from rankproof.files.batch import INDEX, Batch, Scan, cells, is_blank
from rankproof.files.formats import list_shards, read_batches
from rankproof.files.hit_lists import flattened, is_nested
from rankproof.files.ids import batch_ids, clean_ids, kind_of, plain_ids
from rankproof.files.matrices import to_numbers
from rankproof.files.options import DEFAULTS, ReadOptions
from rankproof.files.sources import Source, explained
from rankproof.files.spreadsheets import FORMULA

Listed = tuple[Id, float | None]


class RankedLists(dict[Id, list[Listed]]):
    """Each query's (id, score) pairs, in rank order."""

    by_position = False
    """The file names no queries, so the keys are row numbers."""


def read_results(source: Source, options: ReadOptions = DEFAULTS) -> RankedLists:
    """Rows of `query_id`, `id` and maybe `score` and `rank`, or a list of hits for each query."""
    options = replace(options, role="results")
    results, hits = RankedLists(), _Hits()
    untyped, trec, rows = True, False, 0
    for path in list_shards(source):
        for batch in read_batches(Scan(path, options)):
            with explained(path):
                table, by_position = _as_rows(batch, rows, options)
            results.by_position |= by_position
            untyped &= table.untyped
            trec = table.untyped and table.settled
            rows += batch.size
            hits.add(table)
    if rows:
        lists = hits.ranked(untyped, trec)
        for query, listed in zip(_one_type(list(hits.queries), untyped), lists, strict=True):
            results[query] = results[query] + listed if query in results else listed
    return results


class _Hits:
    """Rows of hits, gathered by column."""

    def __init__(self) -> None:
        self.queries: dict[Id, int] = {}
        """Each query's number, in the order of the file."""
        self._owners: list[NDArray[np.intp]] = []
        self._ranks: list[NDArray[np.float64]] = []
        self._ids: list[Any] = []
        self._scores: list[float | None] = []

    def add(self, table: Batch) -> None:
        runs = [(query, len(list(run))) for query, run in groupby(_ids(table, "query_id"))]
        numbers = [self.queries.setdefault(query, len(self.queries)) for query, _ in runs]
        owners = np.repeat(numbers, [length for _, length in runs])
        ids, (ranks, _) = _ids(table, "id"), _numbers(table, "rank")
        values, blank = _numbers(table, "score")
        scores = np.ma.array(values, mask=blank).tolist() if blank.any() else values.tolist()
        filled = np.ones(len(ids), bool) if all(ids) else _is_given(ids)
        for row in np.flatnonzero(~filled & ~np.isnan(values))[:1].tolist():
            raise InvalidInput(f"{table.place(row)}: there is a score, but no id.", 4)
        if not np.isnan(ranks).all():
            for row in np.flatnonzero(filled & np.isnan(ranks))[:1].tolist():
                raise InvalidInput(f"{table.place(row)}: the rank is missing, but others have one.")
        if not filled.all():
            owners, ranks = owners[filled], ranks[filled]
            ids, scores = list(compress(ids, filled)), list(compress(scores, filled))
        self._owners.append(owners)
        self._ranks.append(ranks)
        self._ids += ids
        self._scores += scores

    def ranked(self, untyped: bool, trec: bool) -> list[list[Listed]]:
        """Each query's hits, by rank if they all have one, and otherwise as they came."""
        owners, ranks = np.concatenate(self._owners), np.concatenate(self._ranks)
        if np.isnan(ranks).any():
            ranks = np.zeros(len(ranks))
        elif trec and (ranks == ranks[:1]).all():  # trec_eval goes by score, so ranks may be 0.
            ranks = -np.array(self._scores, float)
        pairs = list(zip(_one_type(self._ids, untyped), self._scores, strict=True))
        steps = np.diff(owners)
        if ((steps < 0) | ((steps == 0) & (ranks[1:] < ranks[:-1]))).any():
            pairs = list(map(pairs.__getitem__, np.lexsort((ranks, owners)).tolist()))
        ends = np.bincount(owners, minlength=len(self.queries)).cumsum().tolist()
        return [pairs[start:end] for start, end in pairwise([0, *ends])]


def _as_rows(batch: Batch, start: int, options: ReadOptions) -> tuple[Batch, bool]:
    """`batch` with a row for each hit and the usual names, and whether it named no queries."""
    columns = list(batch.columns)
    if batch.headerless:
        raise InvalidInput(": results need a header row, such as query_id,id,score.")
    query = names.find(columns, *names.RESULT_QUERIES)
    others = [name for name in columns if name != query]
    asked = [] if batch.settled else names.asked(others, options.id_column, "", "results")
    hit = asked[0] if asked else names.find(others, *names.NEIGHBOURS, flag="--id-column")
    if hit is None:
        raise InvalidInput(
            f": none of its columns ({names.listed(columns)}) holds the hits' ids. "
            "Name it with --id-column."
        )
    score = names.find(others, names.SCORES, names.SCORE_ALIASES)
    nested = is_nested(batch, hit, query)
    if nested and query is None:
        query = names.find((name for name in others if name != hit), names.IDS["corpus"][0])
    if query is None and INDEX in columns and batch_ids(batch, INDEX).kind != "counter":
        query = INDEX
    if not nested and query is None:
        raise InvalidInput(f": none of its columns ({names.listed(columns)}) is query_id.")
    found = {"query_id": query, "id": hit, "score": score, "rank": names.find(others, names.RANKS)}
    table = replace(batch, columns={to: batch.columns[name] for to, name in found.items() if name})
    table.columns.setdefault("query_id", list(range(start, start + batch.size)))
    return flattened(table, options.metric) if nested else table, query is None


def _ids(table: Batch, name: str) -> list[Any]:
    """The column's ids. Among hits, None stands for a blank: the query has no such hit."""
    ids = clean_ids(table.columns[name], table.untyped) or _checked_ids(table, name)
    if table.untyped and "'" in "".join(filter(str.__instancecheck__, ids)):
        return [
            item[1:] if item and item[0] == "'" and FORMULA.match(item) else item for item in ids
        ]
    return ids


def _checked_ids(table: Batch, name: str) -> list[Any]:
    values = cells(table.columns[name])
    rows: Sequence[int] = range(len(values))
    if name == "id" and not all(values):
        rows = [row for row in rows if not is_blank(values[row])]
        values = [values[row] for row in rows]
    if table.untyped and len(set(map(type, values))) > 1:
        values = list(map(str, values))
    ids = plain_ids(values, table.untyped, lambda at: table.place(rows[at]))
    if len(rows) == table.size:
        return ids
    return list(map(dict(zip(rows, ids, strict=True)).get, range(table.size)))


def _numbers(table: Batch, name: str) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The column's numbers, and which of its cells are blank. Those are NaN."""
    if name not in table.columns:
        return np.full(table.size, np.nan), np.ones(table.size, bool)
    column, blank = table.columns[name], np.zeros(table.size, bool)
    if isinstance(column, list) and set(map(type, column)) <= {float, NoneType}:
        return np.array(column, float), ~_is_given(column)
    matrix, faults = to_numbers(table, [name])
    values = cells(column) if faults else []
    for row, fault in faults.items():
        if not is_blank(values[row]):
            raise InvalidInput(f"{table.place(row)}, {name}{fault.args[0]}")
        blank[row] = True
    return np.where(blank, np.nan, matrix[:, 0].astype(float)), blank


def _is_given(values: list[Any]) -> NDArray[np.bool_]:
    return np.array([value is not None for value in values], bool)


def _one_type(ids: list[Any], untyped: bool) -> list[Any]:
    """Integers, if the format has no types and all its text is plain integers."""
    texts = list(filter(str.__instancecheck__, ids)) if untyped else []
    return list(map(int, ids)) if texts and kind_of(texts, untyped) == "digits" else ids
