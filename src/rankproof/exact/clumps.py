"""Clumps of near-duplicates, each of which gets an origin of its own.

About the origin of the whole corpus, 8 bits can't tell a clump's members apart, so every one would
survive the filter. Like the rest of the frame, clumps affect only speed, so a few dimensions are
enough to find them by.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rankproof.contract import Matrix
from rankproof.exact.scope import Rows

_DIMENSIONS = 16
_RADIUS = 0.25  # As a share of the usual distance between two items.
_LEAST_IN_SAMPLE = 5
_LEAST_MEMBERS = 512  # Fewer are scored sooner than a query is encoded again for each such clump.


class Clumps(NamedTuple):
    columns: Rows
    spreads: NDArray[np.float64]
    centres: NDArray[np.float64]
    """In those columns alone, divided by their spreads."""

    @np.errstate(all="ignore")
    def of(self, vectors: Matrix, factor: float | None) -> Rows:
        """The clump of each row, counting from 1, or 0 for none.

        Rows are first multiplied by `factor` or, without one, brought to length 1.
        """
        floats = vectors.astype(np.result_type(vectors, np.float32), copy=False)
        scales = factor or np.vecdot(floats, floats)[:, np.newaxis] ** -0.5
        gaps = _squared_gaps(floats[:, self.columns] / self.spreads * scales, self.centres)
        nearest: Rows = gaps.argmin(axis=1)
        return np.where(gaps[np.arange(len(gaps)), nearest] < _RADIUS**2, nearest + 1, 0)


def find_clumps(sample: Matrix, count: int) -> Clumps | None:
    """The clumps, if any, that a sample of `count` items shows, in the sample's own scale."""
    spreads = sample.std(axis=0)
    columns = np.sort(np.argsort(-spreads)[: min(_DIMENSIONS, np.count_nonzero(spreads))])
    spreads = spreads[columns] * np.sqrt(2 * len(columns))
    points, centres = sample[:, columns] / spreads, []
    gaps = _squared_gaps(points, points)
    near = gaps < _RADIUS**2
    sizes = near.sum(axis=1)
    is_large = sizes >= max(_LEAST_IN_SAMPLE, _LEAST_MEMBERS * len(sample) / count)
    # A ball in data of a low rank has many members too, but it doesn't stand apart.
    is_free = is_large & (4 * (gaps < 4 * _RADIUS**2).sum(axis=1) <= 5 * sizes)
    while is_free.any():
        members = near[is_free.argmax()]
        is_free &= ~members
        if np.ptp(points[members], axis=0).any():  # `exact.copies` deals with mere copies.
            centres.append(points[members].mean(axis=0))
    return Clumps(columns, spreads, np.array(centres)) if centres else None


def places_for(clump_of: Rows, panel: int) -> tuple[Rows, Rows]:
    """An order of the rows in which clumps fill whole panels, and the clump of each such panel.

    The clumps come first. Their members that are left over join the rows that are in none.
    """
    rows = np.argsort(clump_of.astype(np.int16), stable=True)
    outside, *groups = np.split(rows, np.bincount(clump_of).cumsum()[:-1])
    sizes = [len(group) // panel for group in groups]
    parts = [np.split(group, [size * panel]) for group, size in zip(groups, sizes, strict=True)]
    order = np.concatenate([*(whole for whole, _ in parts), *(rest for _, rest in parts), outside])
    return order, np.arange(1, len(groups) + 1).repeat(sizes)


def _squared_gaps(points: Matrix, others: Matrix) -> NDArray[np.float64]:
    points, others = points - others[0], others - others[0]
    products = np.einsum("ij,kj", points, others)  # The idle threads of BLAS would spin.
    gaps: Matrix = np.vecdot(others, others) - 2 * products
    gaps += np.vecdot(points, points)[:, np.newaxis]
    return gaps
