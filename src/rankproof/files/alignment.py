"""Matching the ids in a results file to those of the queries and the corpus."""

from collections.abc import Callable, Sequence

from rankproof.contract import Id
from rankproof.files.ids import PLAIN_INTEGER
from rankproof.files.results import Listed, RankedLists
from rankproof.files.table import VectorTable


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


def _converter(model: Sequence[Id]) -> Callable[[Id], Id]:
    """A function that gives an id the type of those in `model`, where it can."""
    if model and isinstance(model[0], str):
        return str
    return _as_integer


def _as_integer(item: Id) -> Id:
    if isinstance(item, int):
        return item
    digits = item.removesuffix(".0")  # pandas makes floats of a column that has a gap.
    return int(digits) if PLAIN_INTEGER.fullmatch(digits) else item
