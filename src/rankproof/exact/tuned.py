"""Runs a tuned search, on as many threads as pay. Importing this module loads Numba."""

import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankproof.contract import METRICS, Matrix, Metric, Request, Results, Vector, direction
from rankproof.exact import plans
from rankproof.exact.codes import Codes
from rankproof.exact.kernels.compiling import entry_point, read_only
from rankproof.exact.kernels.scan import DECLINED, scan
from rankproof.exact.kernels.scoring import score_pairs
from rankproof.exact.kernels.tile import TILE_ROWS
from rankproof.exact.kernels.workspace import Workspace, new_workspace
from rankproof.exact.merging import concatenate, merge, no_hits
from rankproof.exact.scope import Rows, Scope
from rankproof.exact.workers import run_all

_LONG_PRODUCTS = 2**31  # On hostile data, this much takes long enough for Ctrl-C to matter.
_PRODUCTS_PER_THREAD = 2**22  # Less is done before another thread has woken up.
_FIRST_TRY = 1024
_NO_INTEGERS, _NO_FLOATS = np.empty(0, np.int64), np.empty(0)
_entry_points: dict[np.dtype[Any], Callable[..., int]] = {}


def search(codes: Codes, queries: Matrix, request: Request, scope: Scope, threads: int) -> Results:
    """Hits as row numbers. `queries` are valid and `request.k` is positive."""
    k, rows = min(request.k, len(codes.vectors)), scope.rows
    if rows is not None:
        k = min(k, len(rows))
        if not k:
            return no_hits(len(queries))
        if plans.pays_to_copy(len(rows), len(codes.vectors), len(queries)):
            own_codes = codes.like(codes.vectors[rows], threads)
            found = search(own_codes, queries, request, scope.for_rows(rows), threads)
            return Results(rows[found.flat_ids], found.flat_scores, found.counts)
    if k <= _FIRST_TRY or request.threshold is None or len(queries) == 1:
        return _pass(codes, queries, k, request, scope, threads)
    # A threshold usually leaves few hits, and short lists let more queries share a pass.
    first = _pass(codes, queries, _FIRST_TRY, request, scope, threads)
    full = np.flatnonzero(first.counts == _FIRST_TRY)
    if not len(full):
        return first
    again = _pass(codes, queries[full], k, request, scope.for_queries(full), threads)
    chosen = np.arange(len(queries))
    chosen[full] = len(queries) + np.arange(len(full))
    return concatenate([first, again]).take(chosen)


def search_briefly(
    codes: Codes,
    query: Vector,
    request: Request,
    id_ranks: Rows | None,
    rows: Rows | None,
    threads: int,
) -> tuple[Rows, list[float]] | None:
    """The rows and scores of one query's hits, with as little Python as can be.

    Returns None to leave the query to `search`: if its values, which need not be valid, are out
    of the ordinary, or if the work is long enough to share or to interrupt.
    """
    k = min(request.k, len(codes.vectors if rows is None else rows))
    eligible, listed, products = _narrow(codes, rows, 1)
    longest = 2 * _PRODUCTS_PER_THREAD if threads > 1 else _LONG_PRODUCTS
    if products >= longest or not 0 < k <= _FIRST_TRY:
        return None
    work = _workspace(codes, 1, k, listed)
    work.queries[0] = query
    codes.backwards = backwards = not codes.backwards
    total = _scan(
        codes, work, request, id_ranks, eligible, listed, _NO_FLOATS, _NO_INTEGERS, backwards
    )
    found = work.hit_rows[:total].copy(), work.hit_scores[:total].tolist()
    codes.spare.append(work)
    return None if total == DECLINED else found


def _pass(
    codes: Codes, queries: Matrix, k: int, request: Request, scope: Scope, threads: int
) -> Results:
    """One scan of the items for some queries."""
    count = len(queries)
    eligible, listed, each = _narrow(codes, scope.rows, count)
    products = count * each
    threads = min(threads, products // _PRODUCTS_PER_THREAD) or 1
    # Starting where the last search ended finds those codes still in the cache.
    codes.backwards = backwards = not codes.backwards

    def hits_of(group: slice, cursor: Rows) -> Results:
        work = _workspace(codes, len(queries[group]), k, listed)
        work.queries[:] = queries[group]
        known = _NO_FLOATS if scope.kth_scores is None else scope.kth_scores[group]
        total = _scan(
            codes, work, request, scope.id_ranks, eligible, listed, known, cursor, backwards
        )
        arrays = work.hit_rows[:total], work.hit_scores[:total], work.states["hits"]
        found = Results(*map(np.array, arrays))
        if len(found) <= TILE_ROWS and k <= _FIRST_TRY:
            codes.spare.append(work)
        return found

    if threads == 1 and count <= TILE_ROWS and products < _LONG_PRODUCTS and not scope.progress:
        return hits_of(slice(None), np.zeros(1, np.int64))

    room = max(plans.room(codes, k), len(listed))
    groups = plans.query_groups(count, k, room, codes.row_bytes, each, threads)
    sharers = 1 if len(listed) else math.ceil(threads / len(groups))
    cursors = np.zeros((len(groups), 1), np.int64)
    parts: list[list[Results]] = [[] for _ in groups]
    advance = _counter(scope.progress, count, sharers)

    def scan_group(group: int) -> None:
        parts[group].append(hits_of(groups[group], cursors[group]))
        advance(len(parts[group][0]))

    abort = None if products < _LONG_PRODUCTS else lambda: cursors.fill(2**62)
    tasks = [group for group in range(len(groups)) for _ in range(sharers)]
    run_all(scan_group, tasks, threads, abort)
    top = Request(request.metric, k, None, request.buckets)
    return concatenate([merge(shares, top, scope.id_ranks) for shares in parts])


def _narrow(codes: Codes, rows: Rows | None, queries: int) -> tuple[Rows, Rows, int]:
    """A filter as the scan takes it, a bit set or a list, and the work that a query then is."""
    count, row_bytes = len(codes.vectors), codes.row_bytes
    if rows is None:
        return _NO_INTEGERS, _NO_INTEGERS, count * row_bytes
    if plans.pays_to_list(len(rows), count, queries):
        listed = np.ascontiguousarray(rows, np.int64)
        return _NO_INTEGERS, listed, plans.LISTED_COST * len(rows) * row_bytes
    return codes.bit_set(rows), _NO_INTEGERS, count * row_bytes


def _workspace(codes: Codes, queries: int, k: int, listed: Rows) -> Workspace:
    """A spare one if it fits, since making one can take longer than a search."""
    try:
        work = codes.spare.pop()
        if work.k == k and len(work.queries) == queries and len(work.bests) >= len(listed):
            return work
    except IndexError:
        pass
    count, dim = codes.vectors.shape
    digits, room = plans.digits(codes, queries, k / count), plans.room(codes, k)
    return new_workspace(codes.panels, (queries, dim), k, digits, room, len(listed))


def _scan(
    codes: Codes,
    work: Workspace,
    request: Request,
    id_ranks: Rows | None,
    eligible: Rows,
    listed: Rows,
    kth_scores: NDArray[np.float64],
    cursor: Rows,
    backwards: bool,
) -> int:
    """Every array must be contiguous and of the very type named, since nothing checks them."""
    threshold, dtype = request.threshold, codes.vectors.dtype
    arguments = (
        codes.vectors,
        codes.coding,
        codes.panels,
        codes.placed_rows,
        work,
        _NO_INTEGERS if id_ranks is None else id_ranks,
        eligible,
        listed,
        -math.inf if threshold is None else direction(request.metric) * threshold,
        float(request.buckets or 0),
        backwards,
        kth_scores,
        cursor,
    )
    if dtype not in _entry_points:
        _entry_points[dtype] = entry_point(scan, arguments)
    return _entry_points[dtype](*arguments)


def pair_scores(
    queries: Matrix, query_rows: Rows, vectors: Matrix, metric: Metric
) -> NDArray[np.float64]:
    """The exact score of each row of `vectors` against the query that `query_rows` gives it."""
    scores = np.empty(len(vectors))
    score_pairs(queries, query_rows, read_only(vectors), METRICS.index(metric), scores)
    return scores


def _counter(
    progress: Callable[[int, int], None] | None, total: int, sharers: int
) -> Callable[[int], None]:
    lock, done = threading.Lock(), 0

    def advance(queries: int) -> None:
        nonlocal done
        if progress:
            with lock:
                done += queries
                progress(done // sharers, total)

    return advance
