"""Combining the hits found in separate parts of a corpus."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rankproof.contract import Request, Results
from rankproof.exact.plain import order_keys


def no_hits(queries: int) -> Results:
    return Results(np.empty(0, np.int64), np.empty(0), np.zeros(queries, np.int64))


def concatenate(parts: Sequence[Results]) -> Results:
    """The results of one group of queries after another."""
    if len(parts) < 2:
        return parts[0] if parts else no_hits(0)
    arrays = zip(*((part.flat_ids, part.flat_scores, part.counts) for part in parts), strict=True)
    return Results(*map(np.concatenate, arrays))


def merge(
    parts: Sequence[Results], request: Request, id_ranks: NDArray[np.int64] | None = None
) -> Results:
    """The best k of `parts`, which answer the same queries from different items.

    With `id_ranks`, the parts hold row numbers, and it gives the order of their ids.
    """
    every, queries = concatenate(parts), len(parts[0])
    if len(parts) == 1:
        return every
    ids, scores = every.flat_ids, every.flat_scores
    owners = (np.arange(len(every)) % queries).repeat(every.counts)
    keys = -order_keys(scores, request)
    order = np.lexsort((keys, owners))
    in_order = keys[order]
    ties = in_order[1:] == in_order[:-1]
    if ties.any():  # Ranking only the tied ids saves comparing strings.
        tied = np.concatenate([order[1:][ties], order[:-1][ties]])
        ranks = np.zeros(len(ids), np.int64)
        tied_ids = ids[tied] if id_ranks is None else id_ranks[ids[tied]]
        ranks[tied] = np.unique(tied_ids, return_inverse=True)[1]
        order = np.lexsort((ranks, keys, owners))
    k = min(request.k, len(ids))
    if queries == 1:
        return Results(ids[order[:k]], scores[order[:k]], np.array([k]))
    counts = np.bincount(owners, minlength=queries)
    best = order[np.arange(len(ids)) - (counts.cumsum() - counts).repeat(counts) < k]
    return Results(ids[best], scores[best], np.minimum(counts, k))
