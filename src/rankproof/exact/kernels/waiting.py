"""One query's waiting list: raising its cut, and scoring the items that still reach it."""

from typing import Any, NamedTuple

import numpy as np

from rankproof.exact.kernels.compiling import inline, routine
from rankproof.exact.kernels.cuts import merit_to_tie, score_at_least
from rankproof.exact.kernels.encoding import L2, finer_upper
from rankproof.exact.kernels.lanes import Array, lowest_bit
from rankproof.exact.kernels.scoring import best_possible, exact_score, plain_sums, query_length
from rankproof.exact.kernels.selection import Hits, Order, ranks_before, reached_by, sort_best_first
from rankproof.exact.kernels.sparse import overlapping
from rankproof.exact.kernels.tile import PANEL, present_in

_ELEMENTS_AHEAD = 512
_LARGEST_FLOAT32 = 2.0**126


class Items(NamedTuple):
    vectors: Array
    terms: Array
    finer: Array
    occupied: Array
    eligible: Array


class Job(NamedTuple):
    """One query's work in progress."""

    query: Array
    coded: Array
    """What `finer_upper` needs of the query. Empty if the items have no finer bits."""
    support: Array
    """Where a sparse query is not zero. Empty unless the items are sparse too."""
    state: Any
    waiting_rows: Array
    waiting_uppers: Array
    k: int
    hits: Hits
    """The first `state.ranked` are in order. Those up to `state.hits` were scored since."""
    spare: Hits


@routine
def raise_cut(state: Any, kth_score: float, order: Order) -> None:
    state.kth_score = max(state.kth_score, kth_score)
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
    state.waiting = bring_forward(job, state.cut)
    for likeliest in (True, False):
        if state.waiting > most and len(job.coded) and state.cut > -np.inf and not likeliest:
            _drop_by_finer_bits(job, items)
        if state.waiting > most:
            least = state.cut
            if likeliest and state.waiting > k:
                least = reached_by(job.waiting_uppers[: state.waiting], k)
            _score_first(job, bring_forward(job, least), items, threshold, order)
            state.waiting = bring_forward(job, state.cut)


@routine
def bring_forward(job: Job, least: float) -> int:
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
    state.waiting = bring_forward(job, state.cut)


@routine
def _score_first(job: Job, count: int, items: Items, threshold: float, order: Order) -> None:
    state, k, vectors, metric = job.state, job.k, items.vectors, order.metric
    length, ahead = query_length(job.query), _ELEMENTS_AHEAD // len(job.query) + 1
    for position in range(count):
        row, upper = job.waiting_rows[position], job.waiting_uppers[position]
        job.waiting_uppers[position] = np.nan  # It reaches no cut, so it waits no longer.
        if upper < state.cut:
            continue
        vector = vectors[row]
        upcoming = vectors[job.waiting_rows[min(position + ahead, count - 1)]]
        if not overlapping(items.occupied[row // PANEL], job.support) >> row % PANEL & 1:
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
        if not _is_out(job, score, row, threshold, order):
            _add_hit(job, score, row, order)
    _rank_hits(job, order)


@routine
def bound_listed(job: Job, listed: Array, bests: Array, vectors: Array, metric: int) -> float:
    """Bound a few rows from their floats, and return a bound that about k of them reach."""
    count, dim = len(listed), len(job.query)
    length, ahead = query_length(job.query), _ELEMENTS_AHEAD // dim + 1
    for position in range(count):
        upcoming = vectors[listed[min(position + ahead, count - 1)]]
        product, squares = plain_sums(job.query, vectors[listed[position]], upcoming, metric)
        bests[position] = best = best_possible(product, squares, length, dim, metric)
        job.waiting_uppers[position] = best if abs(best) < _LARGEST_FLOAT32 else 0.0
    return reached_by(job.waiting_uppers[:count], job.k)


@routine
def enlist(
    job: Job,
    listed: Array,
    bests: Array,
    least: float,
    likeliest: bool,
    threshold: float,
    order: Order,
) -> None:
    """Let the listed rows on one side of `least` wait, if they can still be hits."""
    for position in range(len(listed)):
        best, row, at = bests[position], listed[position], job.state.waiting
        if (np.float32(best) >= least) == likeliest and not _is_out(
            job, best, row, threshold, order
        ):
            job.waiting_rows[at], job.waiting_uppers[at] = row, np.inf
            job.state.waiting += 1


@routine
def add_disjoint(job: Job, items: Items, threshold: float, order: Order) -> None:
    """Take in the items that share no dimension with a sparse query, and so tie at 0."""
    if threshold > 0 or job.state.cut > merit_to_tie(0.0, order.metric, order.buckets, job.state):
        return
    for panel in range((len(items.vectors) + PANEL - 1) // PANEL):
        mask = present_in(panel, len(items.vectors), items.eligible)
        mask &= ~overlapping(items.occupied[panel], job.support)
        while mask:
            row = panel * PANEL + lowest_bit(mask)
            mask &= mask - 1
            if not _is_out(job, 0.0, row, threshold, order):
                _add_hit(job, 0.0, row, order)
            elif not len(order.id_ranks):  # All that follow have greater ids.
                return _rank_hits(job, order)
    return _rank_hits(job, order)


@inline
def _add_hit(job: Job, score: float, row: int, order: Order) -> None:
    state, (scores, rows) = job.state, job.hits
    scores[state.hits], rows[state.hits] = score, row
    state.hits += 1
    if state.hits == len(rows):
        _rank_hits(job, order)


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
