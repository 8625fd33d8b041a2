"""One query's waiting list: raising its cut, and scoring the items that still reach it."""

from typing import Any, NamedTuple

import numpy as np

from rankproof.exact.kernels.compiling import routine, variable
from rankproof.exact.kernels.cuts import merit_to_tie, score_at_least
from rankproof.exact.kernels.encoding import L2, Array
from rankproof.exact.kernels.lanes import prefetch
from rankproof.exact.kernels.scoring import best_possible, exact_score, query_length
from rankproof.exact.kernels.selection import Order, make_heap, ranks_before, reached_by, sink

_PREFETCHED = 512  # Elements. The CPU fetches the rest of a longer vector by itself.


class Job(NamedTuple):
    """One query's work in progress."""

    query: Array
    state: Any
    waiting_rows: Array
    waiting_uppers: Array
    hit_rows: Array
    hit_scores: Array


@routine
def raise_cut(state: Any, kth_score: float, order: Order) -> None:
    state.cut = max(state.cut, merit_to_tie(kth_score, order.metric, order.buckets, state))


@routine
def use_lowers(state: Any, lowers: Array, k: int, order: Order) -> None:
    """Raise the cut to the k-th best lower bound, and forget the bounds at or below it."""
    if state.lowers < k:
        return
    state.kth_lower = kth = reached_by(lowers[: state.lowers], k)
    raise_cut(state, score_at_least(kth, order.metric, state), order)
    kept = 0
    for position in range(state.lowers):
        lowers[kept] = lower = lowers[position]
        kept += lower > kth
    state.lowers = min(kept, k + k // 8)


@routine
def shorten(job: Job, most: int, vectors: Array, threshold: float, order: Order) -> None:
    """Leave at most `most` items waiting. Scoring the k likeliest first rules out many others."""
    state, k = job.state, len(job.hit_rows)
    state.waiting = _bring_forward(job, state.cut)
    for likeliest in (True, False):
        if state.waiting > most:
            least = state.cut
            if likeliest and state.waiting > k:
                least = reached_by(job.waiting_uppers[: state.waiting], k)
            _score_first(job, _bring_forward(job, least), vectors, threshold, order)
            state.waiting = _bring_forward(job, state.cut)


@routine
def _bring_forward(job: Job, least: float) -> int:
    """Move the waiting items that reach `least` to the front, and count them."""
    rows, uppers, end = job.waiting_rows, job.waiting_uppers, 0
    for position in range(job.state.waiting):
        row, upper = rows[position], uppers[position]
        rows[position], uppers[position] = rows[end], uppers[end]
        rows[end], uppers[end] = row, upper
        end += upper >= least
    return end


@routine
def _score_first(job: Job, count: int, vectors: Array, threshold: float, order: Order) -> None:
    state, scores, rows = job.state, job.hit_scores, job.hit_rows
    k, length = len(rows), query_length(job.query)
    for position in range(count):
        row, upper = job.waiting_rows[position], job.waiting_uppers[position]
        job.waiting_uppers[position] = np.nan  # It reaches no cut, so it waits no longer.
        if position + 1 < count and job.waiting_uppers[position + 1] >= state.cut:
            upcoming = vectors[job.waiting_rows[position + 1]]
            for element in range(0, min(len(upcoming), _PREFETCHED), 64 // vectors.itemsize):
                prefetch(upcoming, element)
        if upper < state.cut:
            continue
        if state.hits == k or threshold > -np.inf:
            best = best_possible(job.query, length, vectors[row], order.metric)
            is_beaten = state.hits == k and not ranks_before(best, row, scores[0], rows[0], order)
            if is_beaten or best < threshold:
                continue
        score = exact_score(job.query, length, vectors[row], order.metric)
        score = -score if order.metric == L2 else score
        if score < threshold:
            continue
        if state.hits < k:
            scores[state.hits], rows[state.hits] = score, row
            state.hits += 1
            if state.hits < k:
                continue
            make_heap(scores, rows, k, order)
        elif ranks_before(score, row, scores[0], rows[0], order):
            sink(scores, rows, k, variable(0), score, row, order)
        raise_cut(state, scores[0], order)
