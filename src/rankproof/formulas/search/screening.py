"""First-order estimates of what a change to a formula would gain, without fitting it."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations_with_replacement, pairwise
from typing import NamedTuple

import numpy as np

from rankproof.formulas.fitting import Fit
from rankproof.formulas.measures import Array
from rankproof.formulas.search.links import Link, Span
from rankproof.formulas.tape import Trace, finite


class Match(NamedTuple):
    """`slope * link(x, *start) + intercept` explains the share `gain` of its target."""

    gain: float
    link: Link
    start: tuple[float, ...]
    slope: float
    intercept: float


class Screen:
    def __init__(self, fit: Fit) -> None:
        self.fit = fit
        self.expr = fit.expr
        self.table = fit.sample.table
        self.trace = Trace(fit.expr, self.table)
        self.weights = fit.sample.weights(fit.residual)
        self.residual = self._off_lists(fit.residual * self.weights)

        sizes = np.abs(fit.residual / fit.sample.units)
        target = fit.sample.target / fit.sample.units
        self.is_close = bool(np.median(sizes) < np.median(np.abs(target - np.median(target))) / 30)
        floors = np.abs(fit.residual) / fit.sample.floor
        is_at_floor = np.median(floors) < 1 and floors.max() > 10
        self.has_exact_majority = bool(np.median(sizes) < sizes.mean() / 30 or is_at_floor)

    def attend_to_outliers(self) -> None:
        """Where most rows are explained, only a move that reaches the others can help."""
        self.weights = self.mild_weights
        self.residual = self._off_lists(self.fit.residual * self.weights)
        for cached in ("_basis", "_leftover"):
            self.__dict__.pop(cached, None)

    @cached_property
    def outliers(self) -> Array:
        """The rows that stand out from an exact majority."""
        sizes = np.abs(self.fit.residual / self.fit.sample.units)
        return (sizes > max(10 * np.median(sizes), 1e-9)) & self.has_exact_majority

    @cached_property
    def mild_weights(self) -> Array:
        """For a move that is meant to explain outliers, and so must not ignore them."""
        scaled = self.fit.residual / self.fit.sample.units
        return 1 / (np.sqrt(scaled**2 + np.mean(scaled**2) + 1e-300) * self.fit.sample.units)  # type: ignore[no-any-return]

    @cached_property
    def _basis(self) -> Array:
        """Orthonormal columns for what refitting the present constants can already do."""
        jacobian = self.fit.jacobian()
        if self.table.fits_lists:
            members = self.table.lists == np.unique(self.table.lists)[:, None]
            jacobian = np.vstack([jacobian, members, members * self.trace.value(self.expr)])
        jacobian *= self.weights
        jacobian /= np.sqrt(np.vecdot(jacobian, jacobian))[:, None] + 1e-150
        sizes, directions = np.linalg.eigh(jacobian @ jacobian.T)
        kept = sizes > 1e-13
        return jacobian.T @ (directions[:, kept] / np.sqrt(sizes[kept]))  # type: ignore[no-any-return]

    @cached_property
    def _leftover(self) -> Array:
        return self.residual - self._basis @ (self.residual @ self._basis)  # type: ignore[no-any-return]

    def gains(self, slope: Array, columns: Array) -> tuple[Array, Array]:
        """For each row of `columns`, added where the score has this slope: the share of the
        residual that it would explain, and its weight."""
        columns = columns * (slope * self.weights)
        overlap = columns @ self._basis
        squares = np.vecdot(columns, columns)
        novel = squares - np.vecdot(overlap, overlap) + 1e-11 * squares
        along = columns @ self._leftover
        total = self.residual @ self.residual
        return finite(along * along / novel / total), finite(along / novel)

    def additions(self, slope: Array, x: Array, links: Sequence[Link]) -> list[Match]:
        """The links of `x` that best explain the residual, best first."""
        columns, owners = _grid(x, links)
        if not owners:
            return []
        mass = np.square(slope * self.weights)
        means = columns @ mass / mass.sum()
        gains, slopes = self.gains(slope, columns - means[:, None])
        return _best_of_each(owners, gains, slopes, -slopes * means)

    def replacements(
        self, slope: Array, old: Array, x: Array, links: Sequence[Link], *, shift: bool = True
    ) -> list[Match]:
        """The links of `x` that best stand in for `old` and explain the residual, best first."""
        columns, owners = _grid(x, links, slope != 0)
        if not owners:
            return []
        columns, means, target, level = self._centred(slope, old, columns, shift=shift)
        along, squares = columns @ target, np.vecdot(columns, columns)
        slopes = finite(along / squares)
        gains = slopes * along / (target @ target + 1e-300)
        return _best_of_each(owners, gains, slopes, level - slopes * means)

    def pair_replacements(
        self, slope: Array, old: Array, inputs: Sequence[Array], links: Sequence[Link]
    ) -> list[tuple[tuple[int, Match], tuple[int, Match]]]:
        """As `replacements`, for sums of two links. Each comes with the position of its input."""
        grids = [_grid(x, links, slope != 0) for x in inputs]
        owners = [(at, *owner) for at, (_, own) in enumerate(grids) for owner in own]
        if not owners:
            return []
        columns = np.vstack([each for each, own in grids if own])
        columns, means, target, level = self._centred(slope, old, columns)
        gram, along = columns @ columns.T, columns @ target
        squares = gram.diagonal() * (1 + 1e-10)
        # The weight of the row's link, beside that of the column.
        slopes = finite(
            (along[:, None] * squares - gram * along) / (np.outer(squares, squares) - gram**2)
        )
        gains = slopes * along[:, None] + slopes.T * along
        # Huge weights that cancel only stand for a third curve.
        gains[(np.abs(slopes) * squares[:, None] ** 0.5 > 3 * np.linalg.norm(target))] = 0
        gains = np.minimum(gains, gains.T) * ~np.eye(len(gains), dtype=bool)

        def match(own: int, other: int) -> tuple[int, Match]:
            at, link, start = owners[own]
            weight = slopes[own, other]
            return at, Match(
                gains[own, other], link, start, weight, level / 2 - weight * means[own]
            )

        starts = [i for i, each in enumerate(owners) if not i or each[:2] != owners[i - 1][:2]]
        spans = [slice(*each) for each in pairwise([*starts, len(owners)])]
        found = []
        for rows, others in combinations_with_replacement(spans, 2):
            block = gains[rows, others]
            one, two = np.add(divmod(block.argmax(), block.shape[1]), (rows.start, others.start))
            if gains[one, two] > 0:
                found.append((match(one, two), match(two, one)))
        return sorted(found, key=lambda pair: -pair[0][1].gain)

    def _centred(
        self, slope: Array, old: Array, columns: Array, *, shift: bool = True
    ) -> tuple[Array, Array, Array, float]:
        """Weighted columns and their means, and the same of what they are to stand in for."""
        scale = slope * self.weights
        target = finite(scale * old) + self.residual
        mass = scale @ scale + 1e-300
        means = columns @ (scale * scale) / mass * shift
        level = target @ scale / mass * shift
        return (columns - means[:, None]) * scale, means, target - level * scale, level

    def _off_lists(self, residual: Array) -> Array:
        """Under min-max scaling, an error at either end of a list shifts the whole of it."""
        if not any(node.op == "minmax" for node in self.trace.nodes):
            return residual
        lists = self.table.lists
        sizes = np.maximum(np.bincount(lists), 1)
        scores = self.table.scores - (np.bincount(lists, self.table.scores) / sizes)[lists]
        trend = np.bincount(lists, scores * residual) / (np.bincount(lists, scores**2) + 1e-300)
        return residual - (np.bincount(lists, residual) / sizes)[lists] - trend[lists] * scores


def _grid(
    x: Array, links: Sequence[Link], matter: Array | None = None
) -> tuple[Array, list[tuple[Link, tuple[float, ...]]]]:
    """Each link at each of its starts. A row that is undefined where it matters is all 0."""
    matter = np.isfinite(x) if matter is None else matter & np.isfinite(x)
    if not matter.any():
        return x, []
    span = Span(x[matter])
    x = np.where(matter, x, span.middle)
    starts = [(link, found) for link in links if (found := link.starts(span))]
    if not starts:
        return x, []
    columns = np.vstack([link.values(x, found) for link, found in starts])
    columns[~(np.vecdot(columns, columns) < 1e200)] = 0
    return columns, [(link, start) for link, found in starts for start in found]


def _best_of_each(
    owners: list[tuple[Link, tuple[float, ...]]], gains: Array, slopes: Array, intercepts: Array
) -> list[Match]:
    best: dict[int, Match] = {}
    for at in np.argsort(-gains).tolist():
        link, start = owners[at]
        if id(link) not in best and gains[at] > 0:
            best[id(link)] = Match(gains[at], link, start, slopes[at], intercepts[at])
    return list(best.values())
