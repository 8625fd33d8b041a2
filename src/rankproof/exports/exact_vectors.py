"""Draws vectors whose scores are exact in float32 and float64, in any order of summing.

Their elements are whole numbers up to 64, times a power of two. The largest is 64 and the length is
128, so dividing by either loses nothing, and every partial sum of products fits in 24 bits. Under
l2 they lie on one line, since few other points are all at rational distances from each other.
"""

import math
from functools import cache

import numpy as np

from rankproof.checks.families import geometry, order
from rankproof.checks.plan import SUBNORMAL, Draw
from rankproof.contract import Matrix, Vector
from rankproof.judging import Precision

_LARGEST = 64
_LENGTH = 2 * _LARGEST
_REST = _LENGTH**2 - _LARGEST**2
_FEWEST_DIMS = 6
"""With fewer, only patterns of ±1 have this form."""
_ROOMY_DIM = 8
_MANY_ROWS = 100
_MOST_ROWS = {
    order.many_queries.__name__: 1_100,
    geometry.large_k.__name__: 1_100,
    geometry.long_rows.__name__: 260,
}
_LINE = (2, 2, 2, 1, 1, 1, 1)
"""A short step, of length 4, leaves room for many points."""
_REACH = 1_024
"""The length of the furthest point on a line, in units of its grid."""


def bits_of(precision: Precision) -> int:
    return 53 if precision == "float64" else 24


class ExactDraw(Draw):
    """Gives the families exact vectors, and no more of them than a source file can bear."""

    def dim(self, wanted: int) -> int:
        is_about_dims = self.family == geometry.dimensions.__name__
        return super().dim(wanted if is_about_dims else max(wanted, _ROOMY_DIM))

    def count(self, wanted: int, dim: int, least: int = 1) -> int:
        most = _MOST_ROWS.get(self.family, wanted)
        return super().count(min(wanted, most), dim, least)

    def vectors(self, count: int, dim: int) -> Matrix:
        if self.metric == "l2":
            step = self._step(dim)
            return self._along(step * 4 / _REACH, count, _REACH // round(math.hypot(*step)))
        sizes = 2.0 ** self.random.integers(3, size=(count, 1))
        if dim < _FEWEST_DIMS:
            sizes = (
                sizes if self.metric == "cosine" else self.random.integers(1, 65, (count, 1)) / 32
            )
            return np.asarray(self.patterns(count, dim) * sizes)
        rows: Matrix = self._whole(count, dim) * sizes
        # Whole numbers take the least room, and a cosine doesn't depend on length.
        return rows if self.metric == "cosine" and count > _MANY_ROWS else rows / _LENGTH

    def embeddings(self, count: int, dim: int) -> Matrix:
        return self.vectors(count, dim)

    def patterns(self, count: int, dim: int) -> Matrix:
        if self.metric != "l2":
            return super().patterns(count, dim)
        return self._along(_pattern(dim), count, 3)

    def spiked(self, count: int, dim: int) -> Matrix:
        rows = self.vectors(count, dim)
        return rows if self.metric == "l2" else _largest_last(rows)

    def magnified(self, count: int, dim: int, exponent: int) -> Matrix:
        """Patterns leave the few bits of a subnormal number whole, also in a product."""
        rows = self.patterns(count, dim)
        if exponent not in SUBNORMAL and self.metric == "cosine" and dim >= _FEWEST_DIMS:
            rows = self._whole(count, dim) / _LARGEST
        return np.asarray(np.ldexp(rows, exponent))

    def edited(self, vector: Vector, place: int) -> Vector:
        """A turned sign keeps the length. On a line, a point can only move along it."""
        if self.metric == "l2":
            return np.asarray(vector + self._step(len(vector)) * 4 / _REACH)
        nonzero = np.flatnonzero(vector)
        nearest = nonzero[abs(nonzero - place).argmin()]
        return np.where(np.arange(len(vector)) == nearest, -vector, vector)

    def near(self, vector: Vector, count: int, spread: float) -> Matrix:
        return np.tile(vector, (count, 1))

    def _step(self, dim: int) -> Vector:
        if self.family == geometry.dimensions.__name__ and dim >= _FEWEST_DIMS:
            dense = ExactDraw(self.plan, "")._whole(1, dim)
            return np.asarray(_largest_last(dense)[0])
        if dim < len(_LINE):
            return _pattern(dim)
        step = np.zeros(dim)
        step[np.linspace(0, dim - 1, len(_LINE)).round().astype(int)] = _LINE
        return np.asarray(step * np.resize([1, -1, 1], dim))

    def _along(self, step: Vector, count: int, most: int) -> Matrix:
        multiples = self.random.integers(1, most + 1, count) * self.random.choice([-1, 1], count)
        return np.asarray(np.outer(multiples, step) + 0.0)  # No -0.0.

    def _whole(self, count: int, dim: int) -> Matrix:
        signs = self.random.choice([-1, 1], (count, dim))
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


def _pattern(dim: int) -> Vector:
    return (np.arange(dim) >= dim - (4 if dim >= 4 else 1)).astype(float)


def _largest_last(rows: Matrix) -> Matrix:
    return np.array([np.roll(row, -1 - abs(row).argmax()) for row in rows])
