"""One pass over the items for a group of queries, in bounded memory.

Each query has a cut: a merit below which no item can be a hit. It rises with the k-th best lower
bound, and again with the k-th best exact score. Items that reach it wait in a list of fixed size
and are scored as late as possible, because by then the cut has ruled most of them out.
"""

import numpy as np

from rankproof.exact.kernels.compiling import kernel, macro, routine, variable
from rankproof.exact.kernels.cuts import merit_to_tie, restated
from rankproof.exact.kernels.encoding import (
    BIAS,
    CODED_LENGTH,
    L2,
    Coding,
    Panels,
    encode_query,
    error_of,
    next_in_reach,
    squared_length,
)
from rankproof.exact.kernels.lanes import Array, lowest_bit, take_next
from rankproof.exact.kernels.selection import Order
from rankproof.exact.kernels.sparse import find_support, overlapping
from rankproof.exact.kernels.tile import PANEL, TILE_ROWS, present_in, tile
from rankproof.exact.kernels.waiting import (
    Items,
    Job,
    add_disjoint,
    bound_listed,
    bring_forward,
    enlist,
    raise_cut,
    shorten,
    use_lowers,
)
from rankproof.exact.kernels.workspace import Workspace

DECLINED = -1
_STRIPE_BYTES = 256 * 1024


@kernel
def scan(
    vectors: Array,
    frame: Coding,
    panels: Panels,
    placed_rows: Array,
    work: Workspace,
    id_ranks: Array,
    eligible: Array,
    listed: Array,
    threshold: float,
    buckets: float,
    backwards: bool,
    kth_scores: Array,
    cursor: Array,
) -> int:
    """Find each query's best hits among the stripes of panels that this call takes from `cursor`.

    `placed_rows` gives the row in each place of the panels; past its end, the two are the same.
    `eligible` has a bit per place and `kth_scores` a signed score per query that k items elsewhere
    are known to reach. If any rows are `listed`, they alone are scored, with no pass. Each of the
    four may be empty. `threshold` is signed too.

    Leaves the hits end to end in `work`, and returns their number.

    An empty `cursor` stands for one query whose values nobody has checked. The result is DECLINED
    if it isn't plainly valid, or if a hit's score is infinite.
    """
    count, k, states, terms = len(work.queries), work.k, work.states, panels.terms
    if not len(cursor) and not 0 < squared_length(work.queries[0], 1.0) < np.inf:
        return DECLINED
    order = Order(frame.metric, buckets, id_ranks)
    items = Items(vectors, terms, panels.finer, panels.occupied, eligible)
    for query in range(count):
        state = states[query]
        state.waiting = state.lowers = state.hits = state.ranked = 0
        state.kth_score = kth_scores[query] if len(kth_scores) else -np.inf
        state.support = find_support(work.queries[query], work.supports[query])

    places, room = max(len(vectors), len(placed_rows)), work.waiting_rows.shape[1] - PANEL
    last = (places + PANEL - 1) // PANEL
    stripe = _STRIPE_BYTES // (4 * PANEL * (panels.words.shape[1] + terms.shape[1])) + 1
    stripe = max(stripe, min(last // 48, 16 * stripe))  # Each new one starts on a cold cache.
    stripes = 0 if len(listed) else (last + stripe - 1) // stripe
    glances = count == 1 and panels.worst.shape[1] > 0
    origin = panel = stop = variable(0)
    taken, error = -1, np.float32(0)
    _centre_on(origin, work, frame, threshold, order)

    while True:
        if glances:
            panel, work.masks[0], error = next_in_reach(
                panel, stop, panels, work.weights[0], work.cuts[0], work.uppers
            )
        if panel == stop:
            taken = take_next(cursor, 0) if len(cursor) else taken + 1
            if taken >= stripes:
                break
            panel = stripe * (stripes - 1 - taken if backwards else taken)
            stop = min(panel + stripe, last)
            continue
        present = present_in(panel, places, eligible)
        if present and panels.origins[panel] != origin:
            origin = panels.origins[panel]
            _centre_on(origin, work, frame, threshold, order)
        first = turn = 0
        while present and first < count:
            height = TILE_ROWS // work.digits if count - first > 1 else 1
            if not glances:
                own = panels.words[panel], terms[panel]
                arrays = (work.words, work.weights, work.cuts, work.uppers, work.masks)
                tile(frame.path, first, (height, work.digits), turn, own + arrays)
            for query in range(first, min(first + height, count)):
                mask = work.masks[query - first] & present
                if not mask:
                    continue
                state = states[query]
                mask &= overlapping(items.occupied[panel], work.supports[query, : state.support])
                waiting, known = state.waiting, state.lowers
                while mask:
                    item = lowest_bit(mask)
                    mask &= mask - 1
                    row = panel * PANEL + item
                    if row < len(placed_rows):
                        row = placed_rows[row]
                        if row >= len(vectors):  # It has been deleted.
                            continue
                    upper = work.uppers[query - first, item]
                    work.waiting_rows[query, waiting] = row
                    work.waiting_uppers[query, waiting] = upper
                    waiting += 1
                    if not glances:
                        error = error_of(terms[panel, CODED_LENGTH:BIAS, item], work.weights[query])
                    work.lowers[query, known] = lower = upper - (error + error)
                    known += lower > state.kth_lower
                state.waiting, state.lowers = waiting, known
                if known + PANEL > work.lowers.shape[1]:
                    use_lowers(state, work.lowers[query], k, order)
                if waiting > room:
                    shorten(_job(work, query), room // 2, items, threshold, order)
                work.cuts[query] = state.cut
            first, turn = first + height, turn + 1
        panel += 1

    total, is_finite = 0, True
    for query in range(count):
        job, least = _job(work, query), 0.0
        use_lowers(job.state, work.lowers[query], k, order)
        if len(listed):
            least = bound_listed(job, listed, work.bests, vectors, order.metric)
        for turn in range(2 if len(listed) else 1):  # The k likeliest rule out most of the others.
            enlist(job, listed, work.bests, least, turn == 0, threshold, order)
            shorten(job, variable(0), items, threshold, order)
        # Of the threads that share the cursor, just one takes the number after the last stripe.
        if job.state.support and taken == stripes and not len(listed):
            add_disjoint(job, items, threshold, order)
        for hit in range(job.state.hits):
            score = job.hits[0][hit]
            work.hit_rows[total] = job.hits[1][hit]
            work.hit_scores[total] = -score if frame.metric == L2 else score
            total, is_finite = total + 1, is_finite & (abs(score) < np.inf)
    return total if is_finite or len(cursor) else DECLINED


@macro
def _job(work: Workspace, query: int) -> Job:
    count, state = len(work.queries), work.states[query]
    share = len(work.hit_rows) // (count + 1)
    own, spare = slice(query * share, (query + 1) * share), slice(count * share, None)
    return Job(
        work.queries[query],
        work.coded[query],
        work.supports[query, : state.support],
        state,
        work.waiting_rows[query],
        work.waiting_uppers[query],
        work.k,
        (work.hit_scores[own], work.hit_rows[own]),
        (work.hit_scores[spare], work.hit_rows[spare]),
    )


@routine
def _centre_on(origin: int, work: Workspace, frame: Coding, threshold: float, order: Order) -> None:
    """Encode the queries about one origin, and restate their cuts and bounds in its merits."""
    for query in range(len(work.queries)):
        job = _job(work, query)
        state, words, weights = job.state, work.words[query], work.weights[query]
        use_lowers(state, work.lowers[query], job.k, order)
        state.waiting = bring_forward(job, state.cut)
        constant, slack = state.constant, state.slack
        encode_query(
            job.query, frame, origin, work.digits, work.centred, job.coded, words, weights, state
        )
        for at in range(state.waiting):
            job.waiting_uppers[at] = restated(job.waiting_uppers[at], constant, slack, state)
        state.kth_lower, state.lowers = -np.inf, 0
        state.cut = merit_to_tie(threshold, frame.metric, 0.0, state)
        raise_cut(state, state.kth_score, order)
        work.cuts[query] = state.cut
