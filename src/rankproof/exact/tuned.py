"""Drives the kernels: holds a matrix's 8-bit codes, and shares a search among threads.

Importing this module loads Numba.
"""

import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankproof.contract import METRICS, Matrix, Metric, Request, Results, direction
from rankproof.exact.frame import fit_frame, survivors_saved
from rankproof.exact.kernels import cpus, encoding
from rankproof.exact.kernels.lanes import WIDTH
from rankproof.exact.kernels.scan import scan
from rankproof.exact.kernels.scoring import score_pairs
from rankproof.exact.kernels.tile import DIGIT_RATIO, PANEL, TILE_ROWS
from rankproof.exact.merging import join, merge
from rankproof.exact.scope import Scope
from rankproof.exact.workers import run_all

_ENCODE_BYTES = 2**20  # A block is still in the cache when it is encoded after being copied.
_GROUP_CODE_BYTES = 2**18  # So are a group's queries, while the items stream past.
_GROUP_LIST_BYTES = 2**25
_GROUP_PRODUCTS = 2**38  # About a second's work, between progress reports and looks for Ctrl-C.
_PRODUCTS_PER_THREAD = 2**22  # Less is done before another thread has woken up.
_SURVIVOR_COST = 120  # Fetching an item's floats, in multiples of its share of a tile.
_FIRST_TRY = 1024
_NO_INTEGERS, _NO_FLOATS = np.empty(0, np.int64), np.empty(0)


class Codes:
    """The codes of one matrix. Its owner calls `update` for every row that it changes."""

    def __init__(self, sample: Matrix, metric: Metric, capacity: int) -> None:
        frame, dim = fit_frame(sample, metric), sample.shape[1]
        path = cpus.chosen_path()
        cpu = cpus.AVAILABLE[path]
        padded = math.ceil(dim / WIDTH) * WIDTH
        self.coding = (
            METRICS.index(metric),
            frame.exponent,
            np.concatenate([frame.origin, np.zeros(padded - dim)]),
            frame.heavy,
            path,
            cpu.item_offset,
            min(cpu.query_levels, (2**31 - 1) // (encoding.ITEM_LEVELS * dim)),  # Sums fit 32 bits.
        )
        self.words = _panels(capacity, padded // 4 if len(frame.heavy) < dim else 0, np.int32)
        self.terms = _panels(capacity, encoding.FIRST_HEAVY + len(frame.heavy), np.float32)
        self._spread, self._backwards = frame.spread, False

    def update(self, vectors: Matrix, rows: NDArray[np.int64], capacity: int) -> None:
        if capacity > len(self.words) * PANEL:
            self.words, self.terms = (
                _extended(self.words, capacity),
                _extended(self.terms, capacity),
            )
        self._encode(vectors, rows)

    def _encode(self, vectors: Matrix, rows: NDArray[np.int64]) -> int:
        return encoding.encode_items(_read_only(vectors), rows, self.coding, self.words, self.terms)

    def encode_all(self, vectors: Matrix, threads: int, source: Matrix | None = None) -> int:
        """Encode every row, first copying it from `source` if that is given.

        Returns the number of rows that got no finite bound. Every invalid row is among them.
        """
        step = math.ceil(_ENCODE_BYTES / (vectors[0].nbytes * PANEL)) * PANEL
        unbounded = []

        def encode_block(start: int) -> None:
            stop = min(start + step, len(vectors))
            if source is not None:
                vectors[start:stop] = source[start:stop]
            unbounded.append(self._encode(vectors, np.arange(start, stop)))

        # Threads that work far apart don't wait on each other's page faults.
        starts = np.arange(0, len(vectors), step)
        spread = np.argsort(np.arange(len(starts)) % math.ceil(len(starts) / threads), stable=True)
        run_all(encode_block, starts[spread].tolist(), threads)
        return sum(unbounded)

    def search(
        self, vectors: Matrix, queries: Matrix, request: Request, scope: Scope, threads: int
    ) -> Results:
        """Hits as row numbers. `queries` are valid and `request.k` is positive."""
        k = min(request.k, len(vectors))
        if k <= _FIRST_TRY or request.threshold is None or len(queries) == 1:
            return self._search(vectors, queries, k, request, scope, threads)
        # A threshold usually leaves few hits, and short lists let more queries share a pass.
        first = self._search(vectors, queries, _FIRST_TRY, request, scope, threads)
        full = np.flatnonzero(first.counts == _FIRST_TRY)
        if not len(full):
            return first
        rest = self._search(vectors, queries[full], k, request, scope.for_queries(full), threads)
        return join([(slice(None), first), (full, rest)], len(queries))

    def _search(
        self, vectors: Matrix, queries: Matrix, k: int, request: Request, scope: Scope, threads: int
    ) -> Results:
        row_cost = 4 * (self.words.shape[1] + self.terms.shape[1])
        products = len(vectors) * row_cost
        threads = min(threads, len(queries) * products // _PRODUCTS_PER_THREAD) or 1
        # Starting where the last search ended finds those codes still in the cache.
        self._backwards = not self._backwards
        scan_group = self._scanner(
            vectors, k, self._digits(len(queries), k / len(vectors)), request, scope
        )
        if threads == 1 and len(queries) == 1:
            return _trimmed(scan_group(queries, scope.kth_scores, np.zeros(1, np.int64)))

        most = min(
            _GROUP_CODE_BYTES // row_cost,
            _GROUP_LIST_BYTES // (16 * _room(k, vectors)),
            _GROUP_PRODUCTS // products,
        )
        groups = _split(len(queries), max(most, TILE_ROWS), threads)
        sharers = math.ceil(threads / len(groups))
        cursors = np.zeros((len(groups), 1), np.int64)
        parts: list[list[Results]] = [[] for _ in groups]
        advance = _counter(scope.progress, len(queries), sharers)

        def run(group: int) -> None:
            chosen = groups[group]
            known = None if scope.kth_scores is None else scope.kth_scores[chosen]
            parts[group].append(_trimmed(scan_group(queries[chosen], known, cursors[group])))
            advance(chosen.stop - chosen.start)

        run_all(run, [group for group in range(len(groups)) for _ in range(sharers)], threads)
        top = Request(request.metric, k, None, request.buckets)
        merged = [merge(p, top, scope.id_ranks) if sharers > 1 else p[0] for p in parts]
        return (
            merged[0]
            if len(groups) == 1
            else join(list(zip(groups, merged, strict=True)), len(queries))
        )

    def _digits(self, queries: int, share_wanted: float) -> int:
        """A second digit doubles the arithmetic, which is free while memory is the limit."""
        if 2 * self.coding[-1] < DIGIT_RATIO:
            return 1
        pays = queries <= 3 or survivors_saved(self._spread, share_wanted) * _SURVIVOR_COST > 1
        return 2 if pays else 1

    def _scanner(
        self, vectors: Matrix, k: int, digits: int, request: Request, scope: Scope
    ) -> Callable[[Matrix, Any, NDArray[np.int64]], Results]:
        threshold = request.threshold
        least = -math.inf if threshold is None else direction(request.metric) * threshold
        items = (
            _read_only(vectors),
            self.coding,
            self.words,
            self.terms,
            _NO_INTEGERS if scope.id_ranks is None else scope.id_ranks,
            _NO_INTEGERS if scope.rows is None else _bit_set(scope.rows, len(vectors)),
        )
        buckets, backwards, room = float(request.buckets or 0), self._backwards, _room(k, vectors)

        def scan_group(queries: Matrix, kth_scores: Any, cursor: NDArray[np.int64]) -> Results:
            shape = len(queries), k
            hits = np.empty(shape, np.int64), np.empty(shape), np.empty(len(queries), np.int64)
            known = _NO_FLOATS if kth_scores is None else kth_scores
            own = np.array(queries, np.float64, order="C")
            scan(*items, own, known, least, buckets, room, digits, cursor, backwards, *hits)
            return Results(*hits)

        return scan_group


def pair_scores(
    queries: Matrix, query_rows: NDArray[np.int64], vectors: Matrix, metric: Metric
) -> NDArray[np.float64]:
    """The exact score of each row of `vectors` against the query that `query_rows` gives it."""
    scores = np.empty(len(vectors))
    score_pairs(queries, query_rows, _read_only(vectors), METRICS.index(metric), scores)
    return scores


def _room(k: int, vectors: Matrix) -> int:
    """How many items a query may keep waiting. More survive the filter in more dimensions."""
    return min(k * (8 + vectors.shape[1] // 48) + 1024, len(vectors))


def _panels(capacity: int, depth: int, dtype: Any) -> NDArray[Any]:
    """Zeroed panels, aligned so that no load of the tile straddles two cache lines."""
    shape = math.ceil(capacity / PANEL), depth, PANEL
    memory = np.zeros(math.prod(shape) + 16, dtype)
    return memory[-memory.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)


def _extended(panels: NDArray[Any], capacity: int) -> NDArray[Any]:
    longer = _panels(capacity, panels.shape[1], panels.dtype)
    longer[: len(panels)] = panels
    return longer


def _read_only(vectors: Matrix) -> Matrix:
    """Numba compiles apart for read-only arrays, such as mapped files, so pass no other kind."""
    view = vectors.view()
    view.setflags(write=False)
    return view


def _bit_set(rows: NDArray[np.int64], count: int) -> NDArray[np.int64]:
    chosen = np.zeros(math.ceil(count / PANEL) * PANEL, bool)
    chosen[rows] = True
    return np.packbits(chosen, bitorder="little").view(np.int64)


def _split(count: int, most: int, threads: int) -> list[slice]:
    """Even groups of whole tiles. Few queries stay together, and the threads share the items."""
    groups = math.ceil(count / most)
    if groups > 1 or count >= 8 * TILE_ROWS * threads:
        groups = math.ceil(groups / threads) * threads
    size = math.ceil(count / groups / TILE_ROWS) * TILE_ROWS
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def _trimmed(results: Results) -> Results:
    """Drop the columns that hold only padding."""
    if max(results.counts.tolist()) == results.ids.shape[1]:
        return results
    return join([(slice(None), results)], len(results))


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
