"""The 8-bit codes of a matrix. Importing this module loads Numba."""

import copy
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankproof.contract import METRICS, Matrix, Metric
from rankproof.exact.clumps import Clumps, places_for
from rankproof.exact.frame import fit_frame
from rankproof.exact.kernels import cpus, encoding
from rankproof.exact.kernels.compiling import read_only
from rankproof.exact.kernels.lanes import WIDTH
from rankproof.exact.kernels.tile import PANEL
from rankproof.exact.kernels.workspace import Workspace
from rankproof.exact.scope import Rows
from rankproof.exact.workers import run_all

_FINER_FROM = 1536  # Dimensions.
_CLASSIFIED_ROWS = 2048
_NO_ROWS = np.empty(0, np.int64)
_ENCODE_BYTES = 2**20  # A block is still in the cache when it is encoded after being copied.


class Codes:
    """The codes of one matrix. Its owner calls `update` for every row that it changes."""

    def __init__(self, sample: Matrix, metric: Metric, capacity: int) -> None:
        frame, dim = fit_frame(sample, metric), sample.shape[1]
        path = cpus.chosen_path()
        cpu = cpus.AVAILABLE[path]
        padded = math.ceil(dim / WIDTH) * WIDTH
        self.coding = encoding.Coding(
            METRICS.index(metric),
            frame.exponent,
            np.pad(frame.origins, ((0, 0), (0, padded - dim))),
            frame.heavy,
            np.ascontiguousarray(frame.directions),
            path,
            cpu.item_offset,
            min(cpu.query_levels, (2**31 - 1) // (encoding.ITEM_LEVELS * dim)),  # Sums fit 32 bits.
        )
        words = padded // 4 if len(frame.heavy) < dim else 0
        terms = encoding.FIRST_HEAVY + len(frame.heavy) + len(frame.directions)
        # Directions as well would take too much memory, and clumps would move the rows.
        has_finer = dim >= _FINER_FROM and not len(frame.directions) and not frame.clumps
        self._depths = words, terms, has_finer * padded // WIDTH, frame.is_sparse * dim
        self._allocate(capacity)
        self._clumps = frame.clumps
        self._factor = None if metric == "cosine" else 2.0**-frame.exponent
        self.placed_rows = self._places = _NO_ROWS
        self.spread = frame.spread
        self.row_bytes = 4 * (words + terms)
        self.backwards = False  # Which way the last search went.
        self._last_filter: tuple[Rows | None, Any] = None, None

    def _allocate(self, capacity: int) -> None:
        (words, terms, finer, occupied), count = self._depths, math.ceil(capacity / PANEL)
        self.panels = encoding.Panels(
            words=_aligned(count, words, np.int32),
            terms=_aligned(count, terms, np.float32),
            finer=np.zeros((count * PANEL, finer), np.int32),
            occupied=np.zeros((count, occupied), np.int64),
            worst=np.zeros((count, 0 if words else encoding.ERROR_TERMS), np.float32),
            origins=np.zeros(count, np.int64),
        )
        self.spare: list[Workspace] = []  # Small ones, which the last searches have left.

    def _place(self, clumps: Clumps, vectors: Matrix, threads: int) -> None:
        clump_of = np.empty(len(vectors), np.int64)

        def classify(start: int) -> None:
            block = slice(start, start + _CLASSIFIED_ROWS)
            clump_of[block] = clumps.of(vectors[block], self._factor)

        run_all(classify, range(0, len(vectors), _CLASSIFIED_ROWS), threads)
        self.placed_rows, origins = places_for(clump_of, PANEL)
        self.panels.origins[: len(origins)] = origins
        self._places = np.empty_like(self.placed_rows)
        self._places[self.placed_rows] = np.arange(len(vectors))

    def _places_of(self, rows: Rows) -> Rows:
        """Where the codes of some rows are. Those added since the clumps were placed follow on."""
        if not self._clumps:
            return rows
        return np.where(rows < len(self._places), self._places.take(rows, mode="clip"), rows)

    def bit_set(self, rows: Rows) -> Rows:
        """A word for each panel, with a bit for each of `rows`. The last one is remembered."""
        last_rows, bits = self._last_filter
        if rows is not last_rows:
            chosen = np.zeros(len(self.panels.finer), bool)
            chosen[self._places_of(rows)] = True
            bits = np.packbits(chosen, bitorder="little").view(np.int64)
            self._last_filter = rows, bits
        return bits  # type: ignore[no-any-return]

    def like(self, vectors: Matrix, threads: int) -> "Codes":
        """The codes of other vectors in the same frame, which saves fitting one."""
        other = copy.copy(self)
        other._allocate(len(vectors))
        other.encode_all(vectors, threads)
        return other

    def update(self, vectors: Matrix, rows: Rows, capacity: int) -> None:
        if capacity > len(self.panels.finer):
            before = self.panels
            self._allocate(capacity)
            for old, new in zip(before, self.panels, strict=True):
                new[: len(old)] = old
        self.vectors: Matrix = read_only(vectors)
        self._encode(rows)

    def _encode(self, rows: Rows) -> int:
        plain = tuple(self.coding), tuple(self.panels)  # Numba is slow to type a named tuple.
        centred = np.empty(self.coding.origins.shape[1])
        return encoding.encode_items(self.vectors, rows, self._places_of(rows), centred, *plain)

    def encode_all(self, vectors: Matrix, threads: int, source: Matrix | None = None) -> int:
        """Encode every row, first copying it from `source` if that is given.

        Returns the number of rows that got no finite bound. Every invalid row is among them.
        """
        self.vectors = read_only(vectors)
        if self._clumps:
            self._place(self._clumps, vectors if source is None else source, threads)
        step = math.ceil(_ENCODE_BYTES / (vectors[0].nbytes * PANEL)) * PANEL
        unbounded = []

        def encode_block(start: int) -> None:
            stop = min(start + step, len(vectors))
            if source is not None:
                vectors[start:stop] = source[start:stop]
            unbounded.append(self._encode(np.arange(start, stop)))

        # Threads that work far apart don't wait on each other's page faults.
        starts = np.arange(0, len(vectors), step)
        spread = np.argsort(np.arange(len(starts)) % math.ceil(len(starts) / threads), stable=True)
        run_all(encode_block, starts[spread].tolist(), threads)
        return sum(unbounded)


def _aligned(count: int, depth: int, dtype: Any) -> NDArray[Any]:
    """Zeroed panels, aligned so that no load of the tile straddles two cache lines."""
    shape = count, depth, PANEL
    memory = np.zeros(math.prod(shape) + 16, dtype)
    return memory[-memory.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)
