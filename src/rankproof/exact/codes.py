"""The 8-bit codes of a matrix. Importing this module loads Numba."""

import copy
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankproof.contract import METRICS, Matrix, Metric
from rankproof.exact.frame import fit_frame
from rankproof.exact.kernels import cpus, encoding
from rankproof.exact.kernels.compiling import read_only
from rankproof.exact.kernels.lanes import WIDTH
from rankproof.exact.kernels.tile import PANEL
from rankproof.exact.scope import Rows
from rankproof.exact.workers import run_all

_FINER_FROM = 1536  # Dimensions.
_ENCODE_BYTES = 2**20  # A block is still in the cache when it is encoded after being copied.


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
            np.ascontiguousarray(frame.directions),
            path,
            cpu.item_offset,
            min(cpu.query_levels, (2**31 - 1) // (encoding.ITEM_LEVELS * dim)),  # Sums fit 32 bits.
        )
        words = padded // 4 if len(frame.heavy) < dim else 0
        terms = encoding.FIRST_HEAVY + len(frame.heavy) + len(frame.directions)
        # Both at once would take too much memory.
        has_finer = dim >= _FINER_FROM and not len(frame.directions)
        self._depths = words, terms, has_finer * padded // WIDTH, frame.is_sparse * dim
        self._allocate(capacity)
        self.spread = frame.spread
        self.row_bytes = 4 * (words + terms)
        self.backwards = False  # Which way the last search went.
        self._last_filter: tuple[Rows | None, Any] = None, None

    def _allocate(self, capacity: int) -> None:
        words, terms, finer, occupied = self._depths
        self.words = _panels(capacity, words, np.int32)
        self.terms = _panels(capacity, terms, np.float32)
        self.finer = np.zeros((len(self.words) * PANEL, finer), np.int32)
        self.occupied = np.zeros((len(self.words), occupied), np.int64)

    def bit_set(self, rows: Rows) -> Rows:
        """A word for each panel, with a bit for each of `rows`. The last one is remembered."""
        last_rows, bits = self._last_filter
        if rows is not last_rows:
            chosen = np.zeros(len(self.words) * PANEL, bool)
            chosen[rows] = True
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
        if capacity > len(self.words) * PANEL:
            before = self._arrays()
            self._allocate(capacity)
            for old, new in zip(before, self._arrays(), strict=True):
                new[: len(old)] = old
        self._encode(vectors, rows)

    def _arrays(self) -> tuple[NDArray[Any], ...]:
        return self.words, self.terms, self.finer, self.occupied

    def _encode(self, vectors: Matrix, rows: Rows) -> int:
        return encoding.encode_items(read_only(vectors), rows, self.coding, *self._arrays())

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


def _panels(capacity: int, depth: int, dtype: Any) -> NDArray[Any]:
    """Zeroed panels, aligned so that no load of the tile straddles two cache lines."""
    shape = math.ceil(capacity / PANEL), depth, PANEL
    memory = np.zeros(math.prod(shape) + 16, dtype)
    return memory[-memory.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)
