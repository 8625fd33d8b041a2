"""One pass over the items for a group of queries, in bounded memory.

Each query has a cut: a merit below which no item can be a hit. It rises with the k-th best lower
bound, and again with the k-th best exact score. Items that reach it wait in a list of fixed size
and are scored as late as possible, because by then the cut has ruled most of them out.
"""

from typing import Any, NamedTuple

import numpy as np

from rankproof.exact.kernels.compiling import kernel, routine
from rankproof.exact.kernels.cuts import merit_to_tie, score_at_least
from rankproof.exact.kernels.encoding import L2, Array, Coding, encode_query, lower_bound
from rankproof.exact.kernels.lanes import lowest_bit, prefetch, take_next
from rankproof.exact.kernels.scoring import best_possible, exact_score, query_length
from rankproof.exact.kernels.selection import (
    Order,
    make_heap,
    ranks_before,
    reached_by,
    sink,
    sort_best_first,
)
from rankproof.exact.kernels.tile import PANEL, TILE_QUERIES, tile

STATE = np.dtype(
    [(name, np.float64) for name in ("constant", "slack", "factor", "kth_lower", "cut")]
    + [(name, np.int64) for name in ("exponent", "waiting", "lowers", "hits")]
)
_STRIPE_BYTES = 256 * 1024


class Job(NamedTuple):
    """One query's work in progress."""

    query: Array
    state: Any
    waiting_rows: Array
    waiting_uppers: Array
    hit_rows: Array
    hit_scores: Array


@kernel
def scan(
    vectors: Array,
    coding: Any,
    codes: Array,
    terms: Array,
    id_ranks: Array,
    eligible: Array,
    queries: Array,
    kth_scores: Array,
    threshold: float,
    buckets: float,
    cursor: Array,
    backwards: bool,
    hit_rows: Array,
    hit_scores: Array,
    hit_counts: Array,
) -> None:
    """Find each query's best hits among the stripes of panels that this call takes from `cursor`.

    `eligible` has a bit per row and `kth_scores` a signed score per query that k items elsewhere
    are known to reach; either may be empty. `threshold` is signed too.
    """
    frame = Coding(*coding)
    order = Order(frame.metric, buckets, id_ranks)
    count, k = hit_rows.shape
    padded = count + TILE_QUERIES
    words = np.zeros((padded, codes.shape[1] + 1), np.int32)
    weights = np.zeros((padded, terms.shape[1]), np.float32)
    cuts = np.zeros(padded, np.float32)
    states = np.zeros(count, STATE)
    waiting_rows = np.empty((count, min(8 * k + 1024, len(vectors)) + 2 * PANEL), np.int64)
    waiting_uppers = np.empty(waiting_rows.shape, np.float32)
    lowers = np.empty((count, k + k // 2 + 8 + PANEL), np.float32)
    uppers = np.empty((TILE_QUERIES, PANEL), np.float32)
    masks = np.empty(TILE_QUERIES, np.int64)
    centred = np.empty(len(frame.origin))

    for query in range(count):
        state = states[query]
        encode_query(queries[query], frame, centred, words[query], weights[query], state)
        state.kth_lower = -np.inf
        state.cut = merit_to_tie(threshold, frame.metric, 0.0, state)
        if len(kth_scores):
            _raise_cut(state, kth_scores[query], order)
        cuts[query] = state.cut

    _sweep(
        vectors, frame.path, codes, terms, order, eligible, queries, threshold, cursor, backwards,
        (words, weights, cuts, uppers, masks),
        (states, waiting_rows, waiting_uppers, lowers, hit_rows, hit_scores),
    )  # fmt: skip
    for query in range(count):
        hit_counts[query] = states[query].hits
        sort_best_first(hit_scores[query], hit_rows[query], hit_counts[query], order)
        for hit in range(k):
            if hit >= hit_counts[query]:
                hit_rows[query, hit], hit_scores[query, hit] = -1, np.nan
            elif frame.metric == L2:
                hit_scores[query, hit] = 0.0 - hit_scores[query, hit]


@routine
def _sweep(
    vectors: Array,
    path: int,
    codes: Array,
    terms: Array,
    order: Order,
    eligible: Array,
    queries: Array,
    threshold: float,
    cursor: Array,
    backwards: bool,
    tile_arrays: Any,
    lists: Any,
) -> None:
    words, weights, cuts, uppers, masks = tile_arrays
    states, waiting_rows, waiting_uppers, lowers, hit_rows, hit_scores = lists
    count, k = hit_rows.shape
    panels = (len(vectors) + PANEL - 1) // PANEL
    stripe = _STRIPE_BYTES // (4 * PANEL * (codes.shape[1] + terms.shape[1])) + 1
    stripes = (panels + stripe - 1) // stripe

    def job(at: int) -> Job:
        rows, bounds = waiting_rows[at], waiting_uppers[at]
        return Job(queries[at], states[at], rows, bounds, hit_rows[at], hit_scores[at])

    while True:
        taken = take_next(cursor, 0)
        if taken >= stripes:
            break
        start = stripe * (stripes - 1 - taken if backwards else taken)
        for panel in range(start, min(start + stripe, panels)):
            present = eligible[panel] if len(eligible) else -1
            if len(vectors) - panel * PANEL < PANEL:
                present &= (1 << len(vectors) % PANEL) - 1
            first = 0
            while present and first < count:
                height = TILE_QUERIES if count - first > 2 else 1
                arrays = (codes[panel], terms[panel], words, weights, cuts, uppers, masks)
                tile(path, first, height, first // TILE_QUERIES, arrays)
                for query in range(first, min(first + height, count)):
                    mask = masks[query - first] & present
                    if not mask:
                        continue
                    state = states[query]
                    waiting, known = state.waiting, state.lowers
                    while mask:
                        item = lowest_bit(mask)
                        mask &= mask - 1
                        upper = uppers[query - first, item]
                        waiting_rows[query, waiting] = panel * PANEL + item
                        waiting_uppers[query, waiting] = upper
                        waiting += 1
                        lower = lower_bound(upper, terms[panel, :, item], weights[query])
                        lowers[query, known] = lower
                        known += lower > state.kth_lower
                    state.waiting, state.lowers = waiting, known
                    if known + PANEL > lowers.shape[1]:
                        _use_lowers(state, lowers[query], k, order)
                    if waiting + PANEL > waiting_rows.shape[1]:
                        _make_room(job(query), vectors, threshold, order)
                    cuts[query] = state.cut
                first += height

    for query in range(count):
        _use_lowers(states[query], lowers[query], k, order)
        _score_waiting(job(query), vectors, threshold, order)


@routine
def _raise_cut(state: Any, kth_score: float, order: Order) -> None:
    state.cut = max(state.cut, merit_to_tie(kth_score, order.metric, order.buckets, state))


@routine
def _use_lowers(state: Any, lowers: Array, k: int, order: Order) -> None:
    """Raise the cut to the k-th best lower bound, and forget the bounds at or below it."""
    if state.lowers < k:
        return
    state.kth_lower = kth = reached_by(lowers[: state.lowers], k)
    _raise_cut(state, score_at_least(kth, order.metric, state), order)
    kept = 0
    for position in range(state.lowers):
        lowers[kept] = lower = lowers[position]
        kept += lower > kth
    state.lowers = min(kept, k + k // 8)


@routine
def _keep_reaching(job: Job, start: int, least: float) -> int:
    """From `start` on, move the waiting items that reach `least` forward. Returns their end."""
    rows, uppers, end = job.waiting_rows, job.waiting_uppers, start
    for position in range(start, job.state.waiting):
        row, upper = rows[position], uppers[position]
        rows[position], uppers[position] = rows[end], uppers[end]
        rows[end], uppers[end] = row, upper
        end += upper >= least
    return end


@routine
def _make_room(job: Job, vectors: Array, threshold: float, order: Order) -> None:
    job.state.waiting = _keep_reaching(job, np.intp(0), job.state.cut)
    if 2 * job.state.waiting > len(job.waiting_rows) - PANEL:
        _score_waiting(job, vectors, threshold, order)


@routine
def _score_waiting(job: Job, vectors: Array, threshold: float, order: Order) -> None:
    """Empty the waiting list into the hits. The k likeliest go first, to raise the cut early."""
    state, scores, rows = job.state, job.hit_scores, job.hit_rows
    k, start = len(rows), 0
    length = query_length(job.query)
    for likeliest in (True, False):
        least = state.cut
        if likeliest and state.waiting > k:
            least = max(least, reached_by(job.waiting_uppers[: state.waiting], k))
        stop = _keep_reaching(job, start, least)
        for position in range(start, stop):
            if position + 1 < stop:
                upcoming = vectors[job.waiting_rows[position + 1]]
                for element in range(0, len(upcoming), 64 // vectors.itemsize):
                    prefetch(upcoming, element)
            row = job.waiting_rows[position]
            if job.waiting_uppers[position] < state.cut:
                continue
            if state.hits == k or threshold > -np.inf:
                best = best_possible(job.query, length, vectors[row], order.metric)
                if best < threshold or (
                    state.hits == k and not ranks_before(best, row, scores[0], rows[0], order)
                ):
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
                sink(scores, rows, k, np.intp(0), score, row, order)
            _raise_cut(state, scores[0], order)
        start = stop
    state.waiting = 0
