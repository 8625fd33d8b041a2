"""Judge all the hit lists of a run by their true scores.

`judging.judge` takes one list at a time. Most lists, even of an approximate index, are in order
and at worst lack neighbours that no hit ties with. Those are settled together, as arrays.
"""

from itertools import repeat

import numpy as np

from rankproof.audits.pool import Lists, split
from rankproof.audits.row_measures import Flags, Floats, Rows
from rankproof.audits.true_scores import Ranges
from rankproof.judging import Fault, FaultKind, Judgement, Truth, judge


def judge_lists(
    hits: Lists, best: Lists, visible: Flags, ranges: Ranges, k: int, scores: Floats | None = None
) -> list[Judgement]:
    """A judgement for each query. Where the engine's `scores` are given, they decide the order.

    Whether a score is right is left to `engine_scores`, which allows for printed digits.
    """
    pool, valid = hits.pool, hits.distinct.only(visible & ~ranges.cuts(ranges.best))
    due = best.only(ranges.is_due)
    omitted, substitutes = due.only(~hits.has), valid.has & ~due.has
    if scores is None:
        disordered = misplaced(valid, ranges)
    else:
        signed = ranges.sign * np.sign(ranges.tolerance.scale.slope) * scores
        is_sorted = (hits.positions == 0) | (signed <= np.roll(signed, 1))
        disordered = hits.entries[~(is_sorted & np.isfinite(scores))]
    is_plain = (
        (valid.sizes == hits.sizes)
        & (hits.sizes <= k)
        & (pool.counts(disordered) == 0)
        & (-pool.largest(-ranges.worst, omitted.has) > pool.largest(ranges.best, substitutes))
    )
    judgements = _plain_judgements(valid, best, omitted, due.sizes, ranges)
    for query in np.flatnonzero(~is_plain).tolist():
        own = hits.span(query)
        ids = pool.ids_of(hits.entries[own])
        given = [None] * len(ids) if scores is None else scores[own].tolist()
        truth = _truth(hits.entries[own], best.entries[best.span(query)], visible, ranges, query)
        listed = list(zip(ids, given, strict=True))
        judgements[query] = judge(listed, truth, ranges.tolerance, k, ranges.threshold)
    return judgements


def _plain_judgements(
    hits: Lists, best: Lists, omitted: Lists, wanted: Rows, ranges: Ranges
) -> list[Judgement]:
    """A short list has only missed the neighbours that beat one of its hits."""
    pool, is_short = hits.pool, hits.sizes < wanted
    weakest = np.zeros(pool.query_count, np.int64)
    lowest = hits.only(-ranges.true == pool.largest(-ranges.true, hits.has)[pool.query]).entries
    weakest[pool.query[lowest]] = lowest
    queries = pool.query[omitted.entries]
    beats_a_hit = (hits.sizes[queries] > 0) & ranges.beats(omitted.entries, weakest[queries])
    missed = Lists(pool, omitted.entries[~is_short[queries] | beats_a_hit])
    expected = ranges.tolerance.scale.report(ranges.table.scores[missed.entries]).tolist()
    ids, ranks = pool.ids_of(missed.entries), best.ranks[missed.entries].tolist()
    faults = split(list(map(Fault, repeat(FaultKind.MISSED), ids, ranks, expected)), missed.sizes)
    for query in np.flatnonzero(is_short).tolist():
        due, given = int(wanted[query]), int(hits.sizes[query])
        faults[query].insert(0, Fault(FaultKind.SHORT_LIST, expected=due, observed=given))
    found = (wanted - omitted.sizes).tolist()
    return list(map(Judgement, faults, wanted.tolist(), found, found))


def misplaced(hits: Lists, ranges: Ranges) -> Rows:
    """The hits that beat the weakest one above them."""
    pool, true = hits.pool, ranges.true[hits.entries]
    rises = hits.entries[(hits.positions > 0) & (true > np.roll(true, 1))]
    entries = hits.only(pool.counts(rises)[pool.query] > 0).entries
    order = np.argsort(ranges.true[entries], kind="stable")
    strengths = np.empty_like(order)
    strengths[order] = np.arange(len(order))
    # Each list lies wholly below the one before it, so that one running minimum serves them all.
    offsets = pool.query[entries] * len(entries)
    weakest = order[np.minimum.accumulate(strengths - offsets) + offsets]
    return entries[ranges.beats(entries, entries[weakest])]


def _truth(hits: Rows, best: Rows, visible: Flags, ranges: Ranges, query: int) -> Truth:
    table = ranges.table
    known = np.concatenate([best, hits[visible[hits]]])
    ids = table.pool.ids_of(known)
    scores = dict(zip(ids, table.scores[known].tolist(), strict=True))
    return Truth(ids[: len(best)], scores, table.items.length_of, float(table.query_lengths[query]))
