"""Shares a tuned search among threads. Importing this module loads Numba."""

import math
import threading
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from rankproof.contract import METRICS, Matrix, Metric, Request, Results, direction
from rankproof.exact import plans
from rankproof.exact.codes import Codes
from rankproof.exact.kernels.compiling import read_only
from rankproof.exact.kernels.scan import scan
from rankproof.exact.kernels.scoring import score_pairs
from rankproof.exact.kernels.tile import TILE_ROWS
from rankproof.exact.merging import concatenate, merge, no_hits
from rankproof.exact.scope import Rows, Scope
from rankproof.exact.workers import run_all

_LONG_PRODUCTS = 2**31  # On hostile data, this much takes long enough for Ctrl-C to matter.
_PRODUCTS_PER_THREAD = 2**22  # Less is done before another thread has woken up.
_FIRST_TRY = 1024
_NO_INTEGERS, _NO_FLOATS = np.empty(0, np.int64), np.empty(0)


def search(
    codes: Codes, vectors: Matrix, queries: Matrix, request: Request, scope: Scope, threads: int
) -> Results:
    """Hits as row numbers. `queries` are valid and `request.k` is positive."""
    k, rows = min(request.k, len(vectors)), scope.rows
    if rows is not None:
        k = min(k, len(rows))
        if not k:
            return no_hits(len(queries))
        if plans.pays_to_copy(len(rows), len(vectors), len(queries)):
            chosen = vectors[rows]
            own_codes, whole = codes.like(chosen, threads), scope.for_rows(rows)
            found = search(own_codes, chosen, queries, request, whole, threads)
            return Results(rows[found.flat_ids], found.flat_scores, found.counts)
    if k <= _FIRST_TRY or request.threshold is None or len(queries) == 1:
        return _Pass(codes, vectors, queries, k, request, scope).run(threads)
    # A threshold usually leaves few hits, and short lists let more queries share a pass.
    first = _Pass(codes, vectors, queries, _FIRST_TRY, request, scope).run(threads)
    full = np.flatnonzero(first.counts == _FIRST_TRY)
    if not len(full):
        return first
    again = _Pass(codes, vectors, queries[full], k, request, scope.for_queries(full)).run(threads)
    chosen = np.arange(len(queries))
    chosen[full] = len(queries) + np.arange(len(full))
    return concatenate([first, again]).take(chosen)


class _Pass:
    """One scan of the items for some queries."""

    def __init__(
        self, codes: Codes, vectors: Matrix, queries: Matrix, k: int, request: Request, scope: Scope
    ) -> None:
        self._queries, self._k, self._request, self._scope = queries, k, request, scope
        count, dim = vectors.shape
        self._row_bytes = codes.row_bytes
        self._products = count * self._row_bytes
        # More items survive the filter in more dimensions.
        self._room = min(k * (8 + dim // 48) + 1024, count)
        eligible = self._listed = _NO_INTEGERS
        if scope.rows is not None:
            if plans.pays_to_list(len(scope.rows), count, len(queries)):
                self._listed, self._room = scope.rows, len(scope.rows)
                self._products = plans.LISTED_COST * len(scope.rows) * self._row_bytes
            else:
                eligible = codes.bit_set(scope.rows)
        # Starting where the last search ended finds those codes still in the cache.
        codes.backwards = not codes.backwards
        threshold = request.threshold
        self._arguments = (
            read_only(vectors),
            codes.coding,
            codes.words,
            codes.terms,
            codes.finer,
            codes.occupied,
            _NO_INTEGERS if scope.id_ranks is None else scope.id_ranks,
            eligible,
            self._listed,
            k,
            -math.inf if threshold is None else direction(request.metric) * threshold,
            float(request.buckets or 0),
            self._room,
            plans.digits(codes, len(queries), k / count),
            codes.backwards,
        )

    def run(self, threads: int) -> Results:
        count = len(self._queries)
        products = count * self._products
        threads = min(threads, products // _PRODUCTS_PER_THREAD) or 1
        is_brief = threads == 1 and count <= TILE_ROWS and products < _LONG_PRODUCTS
        if is_brief and not self._scope.progress:
            return self._scan(slice(None), np.zeros(1, np.int64))

        groups = plans.query_groups(
            count, self._k, self._room, self._row_bytes, self._products, threads
        )
        sharers = 1 if len(self._listed) else math.ceil(threads / len(groups))
        cursors = np.zeros((len(groups), 1), np.int64)
        parts: list[list[Results]] = [[] for _ in groups]
        advance = _counter(self._scope.progress, count, sharers)

        def scan_group(group: int) -> None:
            parts[group].append(self._scan(groups[group], cursors[group]))
            advance(len(parts[group][0]))

        abort = None if products < _LONG_PRODUCTS else lambda: cursors.fill(2**62)
        tasks = [group for group in range(len(groups)) for _ in range(sharers)]
        run_all(scan_group, tasks, threads, abort)
        top = Request(self._request.metric, self._k, None, self._request.buckets)
        return concatenate([merge(shares, top, self._scope.id_ranks) for shares in parts])

    def _scan(self, group: slice, cursor: Rows) -> Results:
        queries = self._queries[group].astype(np.float64, "C", subok=False)
        known = _NO_FLOATS if self._scope.kth_scores is None else self._scope.kth_scores[group]
        try:
            return Results(*scan(*self._arguments, queries, known, cursor))
        except SystemError as error:
            # Ctrl-C lands as Numba hands the arrays back, and it wraps that once for each array.
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__:
                cause = cause.__cause__
            raise cause from None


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
