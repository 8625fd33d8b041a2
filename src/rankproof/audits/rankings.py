"""Judge all the hit lists of a run by their true scores.

`judging.judge` takes one list at a time. Most lists, even of an approximate index, are in order
and at worst lack neighbours that no hit ties with. Those are settled together, as arrays.
"""

import numpy as np

from rankproof.audits.pool import Lists
from rankproof.audits.row_measures import Flags, Floats, Rows
from rankproof.audits.true_scores import Ranges
from rankproof.judging import Fault, FaultKind, Judgement, Truth, judge


def judge_lists(
    hits: Lists, best: Lists, visible: Flags, ranges: Ranges, k: int, scores: Floats | None = None
) -> list[Judgement]:
    """A judgement for each query. Where the engine's `scores` are given, they decide the order.

    Whether a score is right is left to `engine_scores`, which allows for printed digits.
    """
    pool, table = hits.pool, ranges.table
    due = best.only(ranges.is_due)
    omitted, substitutes = due.only(~hits.has), hits.has & visible & ~due.has
    if scores is None:
        disordered = misplaced(hits.distinct.only(visible), ranges)
    else:
        signed = ranges.sign * np.sign(ranges.tolerance.scale.slope) * scores
        is_sorted = (hits.positions == 0) | (signed <= np.roll(signed, 1))
        disordered = hits.entries[~(is_sorted & np.isfinite(scores))]
    is_clear = (
        (pool.counts(hits.has & visible & ~ranges.cuts(ranges.best)) == hits.sizes)
        & (pool.counts(disordered) == 0)
        & (due.sizes <= hits.sizes)
        & (hits.sizes <= k)
        & (-pool.largest(-ranges.worst, omitted.has) > pool.largest(ranges.best, substitutes))
    )
    expected = ranges.tolerance.scale.report(table.scores[omitted.entries])
    places = zip(
        pool.ids_of(omitted.entries),
        best.ranks[omitted.entries].tolist(),
        expected.tolist(),
        strict=True,
    )
    misses = [Fault(FaultKind.MISSED, *place) for place in places]
    counts = zip(omitted.starts.tolist(), omitted.sizes.tolist(), due.sizes.tolist(), strict=True)
    judgements = [
        Judgement(misses[start : start + lost], wanted, wanted - lost, wanted - lost)
        for start, lost, wanted in counts
    ]
    for query in np.flatnonzero(~is_clear).tolist():
        own = hits.span(query)
        ids = pool.ids_of(hits.entries[own])
        given = [None] * len(ids) if scores is None else scores[own].tolist()
        truth = _truth(hits.entries[own], best.entries[best.span(query)], visible, ranges, query)
        listed = list(zip(ids, given, strict=True))
        judgements[query] = judge(listed, truth, ranges.tolerance, k, ranges.threshold)
    return judgements


def misplaced(hits: Lists, ranges: Ranges) -> Rows:
    """The hits that beat the weakest one above them."""
    entries = hits.entries
    order = np.argsort(ranges.true[entries], kind="stable")
    strengths = np.empty_like(order)
    strengths[order] = np.arange(len(order))
    # Each list lies wholly below the one before it, so that one running minimum serves them all.
    offsets = hits.pool.query[entries] * len(entries)
    weakest = order[np.minimum.accumulate(strengths - offsets) + offsets]
    return entries[ranges.beats(entries, entries[weakest])]


def _truth(hits: Rows, best: Rows, visible: Flags, ranges: Ranges, query: int) -> Truth:
    table = ranges.table
    known = np.concatenate([best, hits[visible[hits]]])
    ids = table.pool.ids_of(known)
    scores = dict(zip(ids, table.scores[known].tolist(), strict=True))
    return Truth(ids[: len(best)], scores, table.items.length_of, float(table.query_lengths[query]))
