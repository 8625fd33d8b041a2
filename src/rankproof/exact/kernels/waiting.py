"""One query's waiting list: raising its cut, and scoring the items that still reach it."""

from typing import Any, NamedTuple

import numpy as np

from rankproof.exact.kernels.compiling import inline, routine
from rankproof.exact.kernels.cuts import merit_to_tie, score_at_least
from rankproof.exact.kernels.encoding import L2, finer_upper
from rankproof.exact.kernels.lanes import Array
from rankproof.exact.kernels.scoring import best_possible, exact_score, plain_sums, query_length
from rankproof.exact.kernels.selection import Hits, Order, ranks_before, reached_by, sort_best_first
from rankproof.exact.kernels.tile import PANEL

_ELEMENTS_AHEAD = 512


class Items(NamedTuple):
    vectors: Array
    terms: Array
    finer: Array


class Job(NamedTuple):
    """One query's work in progress."""

    query: Array
    coded: Array
    """What `finer_upper` needs of the query. Empty if the items have no finer bits."""
    support: Array
    """Where a sparse query is not zero. Empty for any other, and under l2."""
    state: Any
    waiting_rows: Array
    waiting_uppers: Array
    k: int
    hits: Hits
    """The first `state.ranked` are in order. Those up to `state.hits` were scored since."""
    spare: Hits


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
def shorten(job: Job, most: int, items: Items, threshold: float, order: Order) -> None:
    """Leave at most `most` items waiting. Scoring the k likeliest first rules out many others."""
    state, k = job.state, job.k
    state.waiting = _bring_forward(job, state.cut)
    for likeliest in (True, False):
        if state.waiting > most and len(job.coded) and state.cut > -np.inf and not likeliest:
            _drop_by_finer_bits(job, items)
        if state.waiting > most:
            least = state.cut
            if likeliest and state.waiting > k:
                least = reached_by(job.waiting_uppers[: state.waiting], k)
            _score_first(job, _bring_forward(job, least), items, threshold, order)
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
def _drop_by_finer_bits(job: Job, items: Items) -> None:
    state, rows, uppers = job.state, job.waiting_rows, job.waiting_uppers
    for position in range(state.waiting):
        row, upcoming = rows[position], items.finer[rows[min(position + 2, state.waiting - 1)]]
        terms, words = items.terms[row // PANEL, :, row % PANEL], items.finer[row]
        if finer_upper(uppers[position], terms, job.coded, state, words, upcoming) < state.cut:
            uppers[position] = np.nan
    state.waiting = _bring_forward(job, state.cut)


@routine
def _score_first(job: Job, count: int, items: Items, threshold: float, order: Order) -> None:
    state, k, (scores, rows), metric = job.state, job.k, job.hits, order.metric
    vectors = items.vectors
    length, ahead = query_length(job.query), _ELEMENTS_AHEAD // len(job.query) + 1
    for position in range(count):
        row, upper = job.waiting_rows[position], job.waiting_uppers[position]
        job.waiting_uppers[position] = np.nan  # It reaches no cut, so it waits no longer.
        if upper < state.cut:
            continue
        vector = vectors[row]
        upcoming = vectors[job.waiting_rows[min(position + ahead, count - 1)]]
        if _is_disjoint(job.support, vector):
            score = 0.0
        else:
            is_certain = state.ranked < k and threshold == -np.inf
            sums = plain_sums(job.query, vector, vector if is_certain else upcoming, metric)
            if not is_certain:
                best = best_possible(sums[0], sums[1], length, len(vector), metric)
                if _is_out(job, best, row, threshold, order):
                    continue
            score = exact_score(job.query, length, vector, sums[1], upcoming, metric)
            score = -score if metric == L2 else score
        if _is_out(job, score, row, threshold, order):
            continue
        scores[state.hits], rows[state.hits] = score, row
        state.hits += 1
        if state.hits == len(rows):
            _rank_hits(job, order)
    _rank_hits(job, order)


@routine
def find_support(query: Array, metric: int, support: Array) -> int:
    """List where `query` is not zero, and return how many places that is if they all fit."""
    count = 0
    for position in range(0 if metric == L2 else len(query)):
        if query[position]:
            if count == len(support):
                return 0
            support[count] = position
            count += 1
    return count


@inline
def _is_disjoint(support: Array, vector: Array) -> bool:
    """Among sparse vectors most pairs tie at zero, and no bound can tell those apart."""
    for position in support:
        if vector[position]:
            return False
    return len(support) > 0


@inline
def _is_out(job: Job, score: float, row: int, threshold: float, order: Order) -> bool:
    (scores, rows), last = job.hits, job.k - 1
    if job.state.ranked == job.k and not ranks_before(score, row, scores[last], rows[last], order):
        return True
    return score < threshold


@routine
def _rank_hits(job: Job, order: Order) -> None:
    state = job.state
    if state.hits > state.ranked:
        sort_best_first(job.hits, job.spare, state.hits, order)
        state.hits = state.ranked = min(state.hits, job.k)
        if state.ranked == job.k:
            raise_cut(state, job.hits[0][job.k - 1], order)
