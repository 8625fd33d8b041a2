"""Reading what an engine returned, or a file of ground truth. Nothing is repaired."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rankproof.contract import Id, InvalidInput
from rankproof.files import names
from rankproof.files.batch import Batch, Scan, cells, is_blank
from rankproof.files.formats import list_shards, read_batches
from rankproof.files.hit_lists import flattened, is_nested
from rankproof.files.ids import PLAIN_INTEGER, kind_of, plain_ids
from rankproof.files.matrices import to_numbers
from rankproof.files.options import DEFAULTS, ReadOptions
from rankproof.files.sources import Source, explained
from rankproof.files.table import VectorTable

ESCAPED = re.compile(r"'+[-=+@\t\r]")
"""An id behind the apostrophe that keeps a spreadsheet from running it."""

Listed = tuple[Id, float | None]


class RankedLists(dict[Id, list[Listed]]):
    """Each query's (id, score) pairs, in rank order."""

    by_position = False
    """The file names no queries, so the keys are row numbers."""


def read_results(source: Source, options: ReadOptions = DEFAULTS) -> RankedLists:
    """Rows of `query_id`, `id` and maybe `score` and `rank`, or a list of hits for each query."""
    options = replace(options, role="results")
    results = RankedLists()
    queries: list[Any] = []
    hits: list[Any] = []
    scores: list[float | None] = []
    ranks: list[float | None] = []
    untyped, trec, rows = True, False, 0
    for path in list_shards(source):
        for batch in read_batches(Scan(path, options)):
            with explained(path):
                table, by_position = _as_rows(batch, rows, options)
            results.by_position |= by_position
            untyped &= table.untyped
            trec = table.untyped and table.settled
            rows += batch.size
            new_hits, new_scores = _ids(table, "id"), _numbers(table, "score")
            if None in new_hits:
                _refuse_nameless(table, new_hits, new_scores)
            queries += _ids(table, "query_id")
            hits += new_hits
            scores += new_scores
            ranks += _numbers(table, "rank")
    queries, hits = _one_type(queries, untyped), _one_type(hits, untyped)
    if trec and len(set(ranks)) == 1:  # trec_eval goes by score, so some tools leave ranks at 0.
        ranks = [-(score or 0) for score in scores]
    if None not in (rank for rank, hit in zip(ranks, hits, strict=True) if hit is not None):
        results.update((query, []) for query in queries)
        order = np.argsort(np.array(ranks, float), kind="stable").tolist()
        queries, hits, scores = (
            [column[row] for row in order] for column in (queries, hits, scores)
        )
    for query, hit, score in zip(queries, hits, scores, strict=True):
        listed = results.setdefault(query, [])
        if hit is not None:
            listed.append((hit, score))
    return results


def _refuse_nameless(table: Batch, hits: list[Any], scores: list[float | None]) -> None:
    for row, (hit, score) in enumerate(zip(hits, scores, strict=True)):
        if hit is None and score is not None and not math.isnan(score):
            raise InvalidInput(f"{table.place(row)}: there is a score, but no id.", 4)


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
    nested = is_nested(batch, hit)
    if nested and query is None:
        query = names.find((name for name in others if name != hit), names.IDS["corpus"][0])
    if not nested and query is None:
        raise InvalidInput(f": none of its columns ({names.listed(columns)}) is query_id.")
    found = {"query_id": query, "id": hit, "score": score, "rank": names.find(others, names.RANKS)}
    table = replace(batch, columns={to: batch.columns[name] for to, name in found.items() if name})
    table.columns.setdefault("query_id", list(range(start, start + batch.size)))
    return flattened(table, options.metric) if nested else table, query is None


def _ids(table: Batch, name: str) -> list[Any]:
    """The column's ids. Among hits, None stands for a blank: the query has no such hit."""
    values = cells(table.columns[name])
    blank = name == "id" and (None in values or "" in values)
    rows: Sequence[int] = range(len(values))
    if blank:
        rows = [row for row in rows if not is_blank(values[row])]
        values = [values[row] for row in rows]
    if table.untyped and len(set(map(type, values))) > 1:
        values = list(map(str, values))
    ids = plain_ids(values, table.untyped, lambda at: table.place(rows[at]))
    if table.untyped and ids and isinstance(ids[0], str):
        ids = [text[1:] if text[0] == "'" and ESCAPED.match(text) else text for text in ids]
    return _scattered(ids, rows, table.size) if blank else ids


def _numbers(table: Batch, name: str) -> list[float | None]:
    if name not in table.columns:
        return [None] * table.size
    values = cells(table.columns[name])
    if set(map(type, values)) <= {float, type(None)}:
        return values
    matrix, faults = to_numbers(table, [name])
    numbers: list[float | None] = matrix[:, 0].tolist()
    for row, fault in faults.items():
        if not is_blank(values[row]):
            raise InvalidInput(f"{table.place(row)}, {name}{fault.args[0]}")
        numbers[row] = None
    return numbers


def _scattered(values: list[Any], rows: Sequence[int], size: int) -> list[Any]:
    spread = [None] * size
    for row, value in zip(rows, values, strict=True):
        spread[row] = value
    return spread


def _one_type(ids: list[Any], untyped: bool) -> list[Any]:
    texts = [item for item in set(ids) if isinstance(item, str)]
    if texts and kind_of(texts, untyped) == "digits":
        return [None if item is None else int(item) for item in ids]
    return ids


def align_results(
    results: RankedLists, queries: VectorTable, corpus_ids: Sequence[Id] | None
) -> dict[Id, list[Listed]]:
    """`results` in the terms of the queries and the corpus, which were read from other files.

    12 and "12" become whichever those use. A file that names no queries is matched to them by
    row, and its integers are row numbers if the corpus has string ids. An id that is in neither
    stays, for the judge to find, but for the -1 with which engines pad a short list.
    """
    query_ids = queries.id_list()
    as_query = _converter(query_ids)
    as_item = _converter(corpus_ids or [0])
    by_row = dict(zip(queries.rows().tolist(), query_ids, strict=True))
    known = set(corpus_ids or ())
    hit_ids = {item for hits in results.values() for item, _ in hits}
    renamed = {item: as_item(item) for item in hit_ids}
    if corpus_ids and isinstance(corpus_ids[0], str) and not known.issuperset(renamed.values()):
        if results.by_position and known.isdisjoint(renamed.values()):
            rows = range(len(corpus_ids))
            renamed |= {i: corpus_ids[i] for i in hit_ids if isinstance(i, int) and i in rows}
        else:  # A table's reader drops the spaces around a cell.
            padded = {str(item).strip(): item for item in corpus_ids}
            renamed |= {i: padded.get(str(i), str(i)) for i in hit_ids if renamed[i] not in known}
    padding = {item for item in (-1, "-1") if as_item(item) not in known}
    unchanged = padding.isdisjoint(renamed) and all(old == new for old, new in renamed.items())
    aligned: dict[Id, list[Listed]] = {}
    for query, hits in results.items():
        if results.by_position and query not in by_row and query in range(queries.count):
            continue  # The query was skipped.
        key = by_row.get(query, query) if results.by_position else as_query(query)
        aligned.setdefault(key, []).extend(
            hits if unchanged else [(renamed[i], score) for i, score in hits if i not in padding]
        )
    return aligned


def _converter(model: Sequence[Id]) -> Any:
    """A function that gives an id the type of those in `model`, where it can."""
    if model and isinstance(model[0], str):
        return str
    return _as_integer


def _as_integer(item: Id) -> Id:
    if isinstance(item, int):
        return item
    digits = item.removesuffix(".0")  # pandas makes floats of a column that has a gap.
    return int(digits) if PLAIN_INTEGER.fullmatch(digits) else item
