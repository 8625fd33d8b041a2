"""How far the ranks moved, whatever the cause."""

import numpy as np

from rankproof.audits.diffing.result import Move
from rankproof.audits.diffing.run_pair import RunPair
from rankproof.audits.row_measures import Floats

_MOVERS = 20


def overlaps(runs: RunPair) -> tuple[Floats, Floats]:
    """For each query, the share of hits in both lists, and that share averaged over every depth.

    In the second, a change at the top costs more than one at the end. Two empty lists agree.
    """
    pool, was, now = runs.pool, runs.before.hits.distinct, runs.after.hits.distinct
    depths, shared = np.maximum(was.sizes, now.sizes), was.has & now.has
    # A hit in both lists adds 1/depth at every depth from the lower of its two ranks.
    harmonic = np.append(0, np.cumsum(1 / np.arange(1, depths.max(initial=0) + 1)))
    queries, joined = pool.query[shared], np.maximum(was.ranks, now.ranks)[shared]
    by_rank = np.bincount(queries, harmonic[depths[queries]] - harmonic[joined], len(runs))
    plain, ranked = (
        np.divide(total, depths, out=np.ones(len(runs)), where=runs.changed)
        for total in (pool.counts(shared), by_rank)
    )
    return plain, np.minimum(ranked, 1)


def moves(runs: RunPair) -> tuple[list[Move], list[tuple[int | None, int | None, int]]]:
    """The biggest moves, and how many hits went from each rank to each other."""
    pool, was, now = runs.pool, runs.before.hits, runs.after.hits
    absent = int(np.maximum(was.sizes, now.sizes).max(initial=0))
    shown = np.array([*range(1, absent + 1), None])
    entries = np.concatenate([was.distinct.entries, now.distinct.only(~was.has).entries])
    old, new = np.minimum(was.ranks[entries], absent), np.minimum(now.ranks[entries], absent)
    distances = np.abs(old - new)
    biggest = np.argsort(-distances, kind="stable")[: min(_MOVERS, np.count_nonzero(distances))]
    queries = [runs.after.answers[row].query for row in pool.query[entries[biggest]]]
    ids = pool.ids_of(entries[biggest])
    movers = list(map(Move, queries, ids, shown[old[biggest]], shown[new[biggest]]))
    keys, counts = np.unique(old * len(shown) + new, return_counts=True)
    before, after = (shown[ranks].tolist() for ranks in np.divmod(keys, len(shown)))
    return movers, list(zip(before, after, counts.tolist(), strict=True))
