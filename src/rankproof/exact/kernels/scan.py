"""One pass over the items for a group of queries, in bounded memory.

Each query has a cut: a merit below which no item can be a hit. It rises with the k-th best lower
bound, and again with the k-th best exact score. Items that reach it wait in a list of fixed size
and are scored as late as possible, because by then the cut has ruled most of them out.
"""

from typing import Any

import numpy as np

from rankproof.exact.kernels.compiling import kernel, routine, variable
from rankproof.exact.kernels.cuts import merit_to_tie
from rankproof.exact.kernels.encoding import L2, Coding, encode_query, lower_bound
from rankproof.exact.kernels.lanes import WIDTH, Array, lowest_bit, take_next
from rankproof.exact.kernels.selection import Order
from rankproof.exact.kernels.sparse import find_support, overlapping
from rankproof.exact.kernels.tile import PANEL, TILE_ROWS, present_in, tile
from rankproof.exact.kernels.waiting import (
    Items,
    Job,
    add_disjoint,
    bound_listed,
    enlist,
    raise_cut,
    shorten,
    use_lowers,
)

STATE = np.dtype(
    [(name, np.float64) for name in ("constant", "slack", "factor", "coded_length")]
    + [(name, np.float64) for name in ("kth_lower", "cut")]
    + [(name, np.int64) for name in ("exponent", "waiting", "lowers", "hits", "ranked", "support")]
)
_STRIPE_BYTES = 256 * 1024


@kernel
def scan(
    vectors: Array,
    coding: Any,
    codes: Array,
    terms: Array,
    finer: Array,
    occupied: Array,
    id_ranks: Array,
    eligible: Array,
    listed: Array,
    k: int,
    threshold: float,
    buckets: float,
    room: int,
    digits: int,
    backwards: bool,
    queries: Array,
    kth_scores: Array,
    cursor: Array,
) -> tuple[Array, Array, Array]:
    """Find each query's best hits among the stripes of panels that this call takes from `cursor`.

    `eligible` has a bit per row and `kth_scores` a signed score per query that k items elsewhere
    are known to reach. If any rows are `listed`, they alone are scored, with no pass. Each of the
    three may be empty. `threshold` is signed too. `room` is the length of each waiting list.

    Returns the rows and scores of all hits, end to end, and each query's count.
    """
    frame = Coding(*coding)
    order = Order(frame.metric, buckets, id_ranks)
    count = len(queries)
    padded = count + TILE_ROWS
    words = np.zeros((padded, 2, codes.shape[1] + 1), np.int32)
    weights = np.zeros((padded, terms.shape[1]), np.float32)
    cuts = np.zeros(padded, np.float32)
    states = np.zeros(count, STATE)
    waiting_rows = np.empty((count, room + PANEL), np.int64)
    waiting_uppers = np.empty(waiting_rows.shape, np.float32)
    lowers = np.empty((count, k + k // 2 + 8 + PANEL), np.float32)
    hit_rows = np.empty((count + 1, k + k // 4 + 1), np.int64)  # The last row is for sorting.
    hit_scores = np.empty(hit_rows.shape)
    uppers = np.empty((TILE_ROWS, PANEL), np.float32)
    masks = np.empty(TILE_ROWS, np.int64)
    centred = np.empty(len(frame.origin))
    coded = np.empty((count, WIDTH * finer.shape[1]))
    supports = np.empty((count, occupied.shape[1] // 4), np.int32)
    bests = np.empty(len(listed))

    for query in range(count):
        state = states[query]
        encode_query(
            queries[query],
            frame,
            digits,
            centred,
            coded[query],
            words[query],
            weights[query],
            state,
        )
        state.support = find_support(queries[query], supports[query])
        state.kth_lower = -np.inf
        state.cut = merit_to_tie(threshold, frame.metric, 0.0, state)
        if len(kth_scores):
            raise_cut(state, kth_scores[query], order)
        cuts[query] = state.cut

    _sweep(
        Items(vectors, terms, finer, occupied, eligible), frame.path, TILE_ROWS // digits, codes,
        order, listed, bests, queries, coded, supports, k, threshold, cursor, backwards,
        (words, weights, cuts, uppers, masks),
        (states, waiting_rows, waiting_uppers, lowers, hit_rows, hit_scores),
    )  # fmt: skip
    counts, total = np.empty(count, np.int64), 0
    for query in range(count):
        counts[query] = states[query].hits
        total += counts[query]
    rows, scores, at = np.empty(total, np.int64), np.empty(total), 0
    for query in range(count):
        for hit in range(counts[query]):
            rows[at] = hit_rows[query, hit]
            scores[at] = -hit_scores[query, hit] if frame.metric == L2 else hit_scores[query, hit]
            at += 1
    return rows, scores, counts


@routine
def _sweep(
    items: Items,
    path: int,
    full_height: int,
    codes: Array,
    order: Order,
    listed: Array,
    bests: Array,
    queries: Array,
    coded: Array,
    supports: Array,
    k: int,
    threshold: float,
    cursor: Array,
    backwards: bool,
    tile_arrays: Any,
    lists: Any,
) -> None:
    words, weights, cuts, uppers, masks = tile_arrays
    states, waiting_rows, waiting_uppers, lowers, hit_rows, hit_scores = lists
    count, vectors, terms = len(queries), items.vectors, items.terms
    room = waiting_rows.shape[1] - PANEL
    panels = (len(vectors) + PANEL - 1) // PANEL
    stripe = _STRIPE_BYTES // (4 * PANEL * (codes.shape[1] + terms.shape[1])) + 1
    stripe = max(stripe, min(panels // 48, 16 * stripe))  # Each new one starts on a cold cache.
    stripes = 0 if len(listed) else (panels + stripe - 1) // stripe

    def job(at: int) -> Job:
        rows, bounds = waiting_rows[at], waiting_uppers[at]
        hits, spare = (hit_scores[at], hit_rows[at]), (hit_scores[count], hit_rows[count])
        support = supports[at, : states[at].support]
        return Job(queries[at], coded[at], support, states[at], rows, bounds, k, hits, spare)

    while True:
        taken = take_next(cursor, 0)
        if taken >= stripes:
            break
        start = stripe * (stripes - 1 - taken if backwards else taken)
        for panel in range(start, min(start + stripe, panels)):
            present = present_in(panel, len(vectors), items.eligible)
            first = turn = 0
            while present and first < count:
                height = full_height if count - first > 1 else 1
                arrays = (codes[panel], terms[panel], words, weights, cuts, uppers, masks)
                tile(path, first, height, turn, arrays)
                for query in range(first, min(first + height, count)):
                    mask = masks[query - first] & present
                    if not mask:
                        continue
                    state = states[query]
                    mask &= overlapping(items.occupied[panel], supports[query, : state.support])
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
                        use_lowers(state, lowers[query], k, order)
                    if waiting > room:
                        shorten(job(query), room // 2, items, threshold, order)
                    cuts[query] = state.cut
                first, turn = first + height, turn + 1

    for query in range(count):
        own, least = job(query), 0.0
        use_lowers(own.state, lowers[query], k, order)
        if len(listed):
            least = bound_listed(own, listed, bests, vectors, order.metric)
        for turn in range(2 if len(listed) else 1):  # The k likeliest rule out most of the others.
            enlist(own, listed, bests, least, turn == 0, threshold, order)
            shorten(own, variable(0), items, threshold, order)
        # Of the threads that share the cursor, just one takes the number after the last stripe.
        if own.state.support and taken == stripes and not len(listed):
            add_disjoint(own, items, threshold, order)
