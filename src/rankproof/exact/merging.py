"""Combining the hits found in separate parts of a corpus."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankproof.contract import Request, Results
from rankproof.exact.plain import order_keys


def no_hits(queries: int, width: int = 0, id_type: Any = np.int64) -> Results:
    ids = np.full((queries, width), -1, id_type)
    return Results(ids, np.full((queries, width), np.nan), np.zeros(queries, np.int64))


def merge(
    parts: Sequence[Results], request: Request, id_ranks: NDArray[np.int64] | None = None
) -> Results:
    """The best k of `parts`, which answer the same queries from different items.

    With `id_ranks`, the parts hold row numbers, and it gives the order of their ids.
    """
    ids = np.concatenate([part.ids for part in parts], axis=1)
    scores = np.concatenate([part.scores for part in parts], axis=1)
    counts = np.minimum(sum(part.counts for part in parts), min(request.k, ids.shape[1]))
    keys = -order_keys(scores, request)  # Padding is NaN, which sorts last and ties with nothing.
    queries = np.arange(len(ids))[:, np.newaxis]
    order = keys.argsort(axis=1, kind="stable")
    in_order = keys[queries, order]
    ties = in_order[:, 1:] == in_order[:, :-1]
    if ties.any():
        tied = np.zeros(ids.shape, bool)
        tied[queries, order[:, 1:]] = ties
        tied[queries, order[:, :-1]] |= ties
        ranks = np.zeros(ids.shape, np.int64)
        tied_ids = ids[tied] if id_ranks is None else id_ranks[ids[tied]]
        ranks[tied] = np.unique(tied_ids, return_inverse=True)[1]
        order = np.lexsort((ranks, keys))
    order = order[:, : counts.max(initial=0)]
    return _padded(Results(ids[queries, order], scores[queries, order], counts))


def join(groups: Sequence[tuple[Any, Results]], queries: int) -> Results:
    """One table from the results of groups of queries, each given with its positions."""
    width = max((int(part.counts.max(initial=0)) for _, part in groups), default=0)
    joined = no_hits(
        queries, width, np.result_type(np.int64, *{part.ids.dtype for _, part in groups})
    )
    for positions, part in groups:
        used = min(width, part.ids.shape[1])
        joined.ids[positions, :used] = part.ids[:, :used]
        joined.scores[positions, :used] = part.scores[:, :used]
        joined.counts[positions] = part.counts
    return _padded(joined)


def _padded(results: Results) -> Results:
    """Parts with integer ids may have met parts with larger ones, which are objects."""
    if results.ids.dtype == object:
        results.ids[np.isnan(results.scores)] = None
    return results
