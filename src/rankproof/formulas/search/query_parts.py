"""The parts that depend on the query alone, found together.

A log has few queries and many elements, so some element goes with the queries by chance as well as
any one true part does. Only the whole set stands out.
"""

from collections.abc import Iterator
from math import log
from typing import NamedTuple

import numpy as np

from rankproof.formulas.expressions import Expr, call, element, param
from rankproof.formulas.measures import Array
from rankproof.formulas.search.growth import indicator, multiplier
from rankproof.formulas.search.links import line
from rankproof.formulas.search.screening import Screen
from rankproof.formulas.search.sites import leads
from rankproof.formulas.search.vocabulary import Vocabulary
from rankproof.formulas.tape import finite
from rankproof.formulas.terms import Term, sides_of, sum_of, terms_of, times, without

_FEWEST_QUERIES, _MOST_QUERIES = 8, 100
_BEAM_WIDTHS = (30, 10, 1)
"""How many sets of one, two and three parts are kept."""


class _Part(NamedTuple):
    column: int
    """An element of the query or, after those, a norm."""
    edge: float | None
    """Of a gate. Without one, the quantity enters smoothly."""


def query_parts(screen: Screen, words: Vocabulary) -> Iterator[Expr]:
    """Up to three that multiply, or that add, in the place of the several that do so now."""
    table, terms = screen.table, terms_of(screen.expr)
    if table.fits_lists or not _FEWEST_QUERIES <= len(table.q.distinct[0]) <= _MOST_QUERIES:
        return
    on_query = {factor for _, own in terms for factor in own if sides_of(factor) == {"q"}}
    scalers = {factor for _, own in terms if leads(own) for factor in own} & on_query
    if len(scalers) > 1:
        scaled = [term for term in terms if not scalers.isdisjoint(term[1])]
        rest = [term for term in terms if term not in scaled]
        bare = [(weight, without(own, *scalers)) for weight, own in scaled]
        slopes = _slopes(screen, table.evaluate(sum_of(bare)), _left_by(screen, rest))
        if (slopes > 0).all():
            for level, parts in _Regression(screen, words, np.log(slopes), adds=False).best():
                factors = [factor for _, (factor,) in parts]
                yield sum_of([*times(bare, np.exp(level), *factors), *rest], outermost=True)
    offsets = [term for term in terms if term[1] and on_query.issuperset(term[1])]
    if len(offsets) > 1:
        rest = [term for term in terms if term not in offsets]
        left, queries = _left_by(screen, rest), table.q.distinct[1]
        levels = np.array([np.median(left[queries == at]) for at in range(queries.max() + 1)])
        for level, parts in _Regression(screen, words, finite(levels), adds=True).best():
            yield sum_of([*rest, *parts, (level, ())], outermost=True)


def _left_by(screen: Screen, terms: list[Term]) -> Array:
    return screen.fit.sample.target - screen.table.evaluate(sum_of([*terms, (0.0, ())]))


def _slopes(screen: Screen, x: Array, y: Array) -> Array:
    """Of the best line for each query."""
    queries, mass = screen.table.q.distinct[1], np.square(screen.weights)
    x = x - (np.bincount(queries, mass * x) / np.bincount(queries, mass))[queries]
    return finite(np.bincount(queries, mass * x * y) / np.bincount(queries, mass * x * x))


class _Regression:
    """A beam search for the few parts that add up to `levels`, which has one for each query."""

    def __init__(self, screen: Screen, words: Vocabulary, levels: Array, *, adds: bool) -> None:
        table = screen.table
        self._levels, self._adds, self._dim = levels, adds, table.dim
        self._norms = [each for each in words.norms if each.name == "q"]
        firsts = np.unique(table.q.distinct[1], return_index=True)[1]
        lengths = [table.evaluate(each)[firsts] for each in self._norms]
        self._values = np.column_stack([table.q.vectors(firsts), *lengths])
        self._smooth = self._values.copy()
        if not adds:
            self._smooth[:, table.dim :] = np.log(self._values[:, table.dim :])
        self._order = np.argsort(self._values, axis=0)
        ordered = np.take_along_axis(self._values, self._order, axis=0)
        self._edges = (ordered[1:] + ordered[:-1]) / 2
        self._costs = np.where(np.arange(self._values.shape[1]) < table.dim, log(table.dim), 0)
        screen.fit.sample.effort.spent += sum(_BEAM_WIDTHS) * (1 + self._values.size / 5000)

    def best(self) -> Iterator[tuple[float, list[Term]]]:
        """For each number of parts, the constant and the terms, or the factors at weight 1."""
        beam: list[tuple[float, tuple[_Part, ...]]] = [(0.0, ())]
        for width in _BEAM_WIDTHS:
            longer = {
                frozenset(each[1]): each for _, parts in beam for each in self._next(parts, width)
            }
            beam = sorted(longer.values(), key=lambda each: each[0])[:width]
            parts = beam[0][1]
            level, *sizes = np.linalg.lstsq(self._design(parts), self._levels)[0].tolist()
            yield level, list(map(self._written, parts, sizes))
            if len(parts) == 1:  # A norm that a gate also tests looks like neither part alone.
                beam += [(0.0, (_Part(self._dim + at, None),)) for at in range(len(self._norms))]

    def _design(self, parts: tuple[_Part, ...]) -> Array:
        columns = [
            self._smooth[:, at] if edge is None else self._values[:, at] < edge
            for at, edge in parts
        ]
        return np.column_stack([np.ones(len(self._levels)), *columns])

    def _next(
        self, parts: tuple[_Part, ...], count: int
    ) -> Iterator[tuple[float, tuple[_Part, ...]]]:
        """The best sets with one more part, and their description lengths."""
        queries = len(self._levels)
        basis = np.linalg.qr(self._design(parts))[0].T
        left = self._levels - (basis @ self._levels) @ basis
        rows = np.vstack([left, basis])
        products = np.concatenate(
            [np.cumsum(rows[:, self._order], axis=1)[:, :-1], (rows @ self._smooth)[:, None]],
            axis=1,
        )
        squares = np.vstack(
            [np.arange(1, queries)[:, None] + 0 * self._edges, np.square(self._smooth).sum(axis=0)]
        )
        novel = squares * (1 + 1e-9) - np.square(products[1:]).sum(axis=0)
        errors = np.maximum(left @ left - finite(products[0] ** 2 / novel), 1e-30)
        errors[:-1] *= queries ** (2 / queries)  # A gate also pays for its edge.
        lengths = queries / 2 * np.log(errors.min(axis=0)) + self._costs
        lengths += sum(self._costs[at] + log(queries) * (edge is not None) for at, edge in parts)
        for at in np.argsort(lengths)[:count].tolist():
            cut = int(errors[:, at].argmin())
            edge = float(self._edges[cut, at]) if cut < queries - 1 else None
            yield lengths[at], (*parts, _Part(at, edge))

    def _written(self, part: _Part, size: float) -> Term:
        is_norm = part.column >= self._dim
        quantity = self._norms[part.column - self._dim] if is_norm else element("q", part.column)
        if part.edge is not None:
            condition = call("<", quantity, part.edge)
            gate = indicator(condition) if self._adds else multiplier(condition, np.exp(size))
            return size if self._adds else 1.0, (gate,)
        if self._adds:
            return size, (quantity,)
        return 1.0, (quantity ** param(size) if is_norm else line(quantity, size, 1),)
