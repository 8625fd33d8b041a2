"""Results that the user already has, in a file or in Python."""

import reprlib
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from rankproof.audits.auditing.corpus import Corpus, is_path
from rankproof.audits.auditing.engine_hits import Listed
from rankproof.audits.wording import counted, listed
from rankproof.contract import InvalidInput, as_ids
from rankproof.files import RankedLists, ReadOptions, VectorTable, align_results, read_results

_PAIR = tuple, list
_SCORE = float, type(None), Real


def given_lists(
    results: Any, queries: VectorTable, corpus: Corpus, options: ReadOptions, notes: list[str]
) -> list[Listed]:
    """Each query's hits, with ids of the corpus's type."""
    ranked = read_results(results, options) if is_path(results) else _from_python(results)
    aligned = aligned_lists(ranked, queries, corpus)
    ids = queries.id_list()
    skipped = {row.id for row in queries.skipped}
    known = skipped.union(ids)
    strangers = [query for query in aligned if query not in known]
    if strangers and len(strangers) == len(aligned):
        raise InvalidInput(
            f"The results name none of the queries. They name {listed(strangers, 3)}; the queries "
            f"are {listed(ids, 3)}."
        )
    if strangers:
        notes.append(
            f"The results for {counted(len(strangers), 'query')} were ignored, for want of a "
            f"query vector: {listed(strangers)}."
        )
    if absent := [query for query in ids if query not in aligned]:
        notes.append(
            f"The results hold nothing for {counted(len(absent), 'query')}, which counts as no "
            f"hits: {listed(absent)}."
        )
    return [aligned.get(query, []) for query in ids]


def aligned_lists(ranked: RankedLists, queries: VectorTable, corpus: Corpus) -> dict[Any, Listed]:
    """One id shows the corpus's type. Only row numbers and -1 need all its ids looked at."""
    ids = corpus.sample.ids
    hits = {item for listed_hits in ranked.values() for item, _ in listed_hits}
    if ids and not corpus.sample.numbered:
        is_text = isinstance(ids[0], str)
        if is_text and ranked.by_position and any(isinstance(item, int) for item in hits):
            ids = [item for block in corpus.blocks() for item in _by_row(block)]
        elif hits & {-1, "-1"}:
            ids = ids + [i for block in corpus.blocks() for i in block.id_list() if i in (-1, "-1")]
    return align_results(ranked, queries, ids)


def _by_row(block: VectorTable) -> list[Any]:
    """The id of every row read, so that row numbers still hold after a skipped one."""
    valid, skipped = iter(block.id_list()), iter(block.skipped)
    rows = set((block.rows() - block.start).tolist())
    return [next(valid) if row in rows else next(skipped).id or "" for row in range(block.count)]


def _from_python(results: Any) -> RankedLists:
    ranked = RankedLists()
    if isinstance(results, Mapping):
        rows = zip(as_ids(results, "results, query {}".format), results.values(), strict=True)
    elif isinstance(results, Iterable):
        ranked.by_position = True
        rows = enumerate(results)  # type: ignore[assignment]
    else:
        raise InvalidInput(
            f"results: expected a file or lists of hits, got {reprlib.repr(results)}."
        )
    for query, hits in rows:
        where = f"results, query {query!r}"
        if isinstance(hits, str | Mapping) or not isinstance(hits, Iterable):
            raise InvalidInput(f"{where}: expected a list of hits, got {reprlib.repr(hits)}.")
        hits = hits.tolist() if isinstance(hits, np.ndarray) else hits
        ranked[query] = _pairs(list(hits), where)
    return ranked


def _pairs(hits: list[Any], where: str) -> Listed:
    pairs = [hit if isinstance(hit, _PAIR) else (hit, None) for hit in hits]
    for pair in pairs:
        if len(pair) != 2 or not isinstance(pair[1], _SCORE):
            raise InvalidInput(f"{where}: {reprlib.repr(pair)} is not an (id, score) pair.")
    ids = as_ids([pair[0] for pair in pairs], lambda _: where, unique=False)
    scores = [None if score is None else float(score) for _, score in pairs]
    return list(zip(ids, scores, strict=True))
