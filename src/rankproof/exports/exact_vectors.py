"""Vectors whose scores are exact in float32 and float64, by any recipe and in any order of summing.

Their elements are whole numbers up to 64, times a power of two. The largest is 64 and the length is
128, so dividing by either loses nothing, and every partial sum of products fits in 24 bits.
"""

import math
from functools import cache

import numpy as np

from rankproof.checks.families import edges, geometry, order
from rankproof.checks.plan import Draw
from rankproof.contract import Matrix, Metric, Vector

_LARGEST = 64
_LENGTH = 2 * _LARGEST
_REST = _LENGTH**2 - _LARGEST**2
_FEWEST_DIMS = 6
"""With fewer, hardly any vector has this form."""
_ROOMY_DIM = 8
_MANY_ROWS = 100
_MOST_ANSWERS = 1_100


class ExactDraw(Draw):
    """Gives the families exact vectors, and no more of them than a source file can bear."""

    def dim(self, wanted: int) -> int:
        is_about_dims = self.family == geometry.dimensions.__name__
        return super().dim(wanted if is_about_dims else max(wanted, _ROOMY_DIM))

    def count(self, wanted: int, dim: int, least: int = 1) -> int:
        is_bulky = self.family in (order.many_queries.__name__, geometry.large_k.__name__)
        return super().count(min(wanted, _MOST_ANSWERS) if is_bulky else wanted, dim, least)

    def vectors(self, count: int, dim: int) -> Matrix:
        rows: Matrix = self._whole(count, dim) * 2.0 ** self.random.integers(3, size=(count, 1))
        # Whole numbers take the least room, and a cosine doesn't depend on length.
        return rows if self.metric == "cosine" and count > _MANY_ROWS else rows / _LENGTH

    def embeddings(self, count: int, dim: int) -> Matrix:
        return self.vectors(count, dim)

    def _whole(self, count: int, dim: int) -> Matrix:
        signs = self.random.choice([-1, 1], (count, dim))
        # Only rounding can take a score out of range, so that family needs lengths that do round.
        if dim < _FEWEST_DIMS or self.family == edges.parallel_vectors.__name__:
            return np.asarray(signs * self.random.integers(1, _LARGEST + 1, (count, dim)))
        rows = np.empty((0, dim))
        while len(rows) < count:
            rows = np.concatenate([rows, self._attempts(count + 20, dim)])
        return np.asarray(signs * self.random.permuted(rows[:count], axis=1) + 0.0)  # No -0.0.

    def _attempts(self, count: int, dim: int) -> Matrix:
        """Draw all but three elements. Keep the rows that two more squares bring to the length."""
        drawn = np.abs(self.random.standard_normal((count, dim - 1)))
        room = np.sqrt(_REST * self.random.uniform(0.7, 1, (count, 1)))
        free = np.round(drawn * room / np.linalg.norm(drawn, axis=1, keepdims=True))[:, 2:]
        missing = _REST - np.square(free).sum(axis=1).astype(int)
        rows = np.column_stack([free, _two_squares()[missing.clip(0)], np.full(count, _LARGEST)])
        fits = (np.square(rows).sum(axis=1) == _LENGTH**2) & (rows.max(axis=1) == _LARGEST)
        return rows[fits]  # type: ignore[no-any-return]


@cache
def _two_squares() -> Matrix:
    """For each number, two whole numbers whose squares sum to it. Zeros where there are none."""
    pairs = np.indices((_LARGEST + 1, _LARGEST + 1)).reshape(2, -1).T
    table = np.zeros((_REST + 1, 2))
    table[np.square(pairs).sum(axis=1)] = pairs
    return table


def scores_exactly(metric: Metric, query: Vector, vector: Vector, score: float) -> bool:
    """Whether float32 arithmetic reaches `score`, the true one, with no rounding at all."""
    if metric == "cosine":
        return all(
            _is_whole(v) and _is_power_of_two(abs(v).max(), math.hypot(*v)) for v in (query, vector)
        )
    # One grid for both, finer by as much as their lengths may differ.
    return (
        _is_whole(np.concatenate([query, vector]), 4 * _LARGEST)
        and (score * _LENGTH**2).is_integer()
    )


def _is_whole(vector: Vector, largest: int = _LARGEST) -> bool:
    _, exponent = np.frexp(abs(vector).max())
    return not (np.ldexp(vector, 1 - exponent) * largest % 1).any()


def _is_power_of_two(*values: float) -> bool:
    return all(math.frexp(value)[0] == 0.5 for value in values)
