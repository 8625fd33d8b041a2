"""Observed scores, with the vectors and metadata that may explain them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from rankproof.formulas import measures
from rankproof.formulas.expressions import LIST_OPERATIONS, MEASURES, NORMS, Expr
from rankproof.formulas.measures import Array
from rankproof.formulas.operations import VALUES

_BLOCK_ELEMENTS = 2**16
_EXCERPT_ROWS = 400
Metadata = Mapping[str, Any]


@dataclass
class Side:
    """The queries or the candidates: row `i` of the table holds `matrix[rows[i]]`."""

    matrix: Array
    rows: Array

    @classmethod
    def of(cls, matrix: Array) -> "Side":
        """Equal vectors are given one row, so that they can be counted and grouped."""
        mixer = np.random.default_rng(0).integers(0, 2**63, matrix.shape[1], np.uint64) | 1

        def digest(block: slice) -> Array:
            bits = np.ascontiguousarray(matrix[block], np.float64).view(np.uint64)
            return (bits ^ (bits >> 29)) @ mixer  # type: ignore[no-any-return]

        digests = in_blocks(digest, *matrix.shape)
        _, first, inverse = np.unique(digests, return_index=True, return_inverse=True)
        return cls(matrix, first[inverse])

    @cached_property
    def distinct(self) -> tuple[Array, Array]:
        """The rows of `matrix` in use, and each table row's position among them."""
        return np.unique(self.rows, return_inverse=True)

    def vectors(self, rows: Any = slice(None), prefix: int | None = None) -> Array:
        return np.asarray(self.matrix[self.rows[rows], :prefix], np.float64)

    def mapped(self, function: Callable[[Array], Array]) -> "Side":
        """With `function` applied once to each distinct vector."""
        used, inverse = self.distinct
        results = in_blocks(
            lambda block: function(np.asarray(self.matrix[used[block]], np.float64)),
            len(used),
            self.matrix.shape[1],
        )
        return Side(results, inverse)


@dataclass
class Table:
    q: Side
    c: Side
    scores: Array
    lists: Array
    """Which returned list each row is part of."""
    metadata: Sequence[Metadata] | None = None
    ids: Sequence[Any] | None = None
    origin: "tuple[Table, Array] | None" = None
    """The table that these rows were taken from, and their positions in it."""
    fits_lists: bool = False
    """While searching: min-max scaling stands for each list's best line through its scores."""
    known: dict[Expr, Any] = field(default_factory=dict)
    _stored: dict[tuple[Any, str], "Table"] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls,
        queries: Array,
        candidates: Array,
        scores: Array | None = None,
        metadata: Sequence[Metadata] | None = None,
        ids: Sequence[Any] | None = None,
    ) -> "Table":
        """From row-aligned arrays. Rows with the same query make up one list."""
        q = Side.of(queries)
        scores = np.zeros(len(queries)) if scores is None else np.asarray(scores, np.float64)
        return cls(q, Side.of(candidates), scores, q.rows, metadata, ids)

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def dim(self) -> int:
        return int(self.q.matrix.shape[1])

    def side(self, name: str) -> Side:
        return self.q if name == "q" else self.c

    def take(self, rows: Array) -> "Table":
        return Table(
            Side(self.q.matrix, self.q.rows[rows]),
            Side(self.c.matrix, self.c.rows[rows]),
            self.scores[rows],
            self.lists[rows],
            None if self.metadata is None else [self.metadata[row] for row in rows.tolist()],
            None if self.ids is None else [self.ids[row] for row in rows.tolist()],
            (self, rows),
        )

    @cached_property
    def excerpt(self) -> "tuple[Table, Array]":
        """Enough rows to judge noise by, and their positions."""
        rows = np.random.default_rng(0).permutation(len(self))[:_EXCERPT_ROWS]
        return self.take(rows), rows

    def stored(self, quantiser: Callable[[Array], Array] | None, side: str) -> "Table":
        """These rows on their own, with the vectors of one side quantised."""
        if (quantiser, side) not in self._stored:
            sides = {"q": self.q, "c": self.c}
            if quantiser:
                sides[side] = sides[side].mapped(quantiser)
            table = Table(sides["q"], sides["c"], self.scores, self.lists, self.metadata)
            self._stored[quantiser, side] = table
        return self._stored[quantiser, side]

    @cached_property
    def pairs(self) -> tuple[Array, Array]:
        """Both sides written out in full. For small tables only."""
        return self.q.vectors(), self.c.vectors()

    @cached_property
    def groups(self) -> list[Array]:
        """The rows of each list, in their order."""
        order = np.argsort(self.lists, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(self.lists[order])) + 1)

    def evaluate(self, expr: Expr) -> Array:
        """A value for each row. It is not finite where the formula is undefined."""
        with np.errstate(all="ignore"):
            return np.broadcast_to(np.asarray(self.value(expr), np.float64), len(self))

    def value(self, expr: Expr) -> Any:
        """An array over the rows, or a scalar if it is the same for all."""
        if expr.op in ("const", "param"):
            return np.float64(expr.value)
        if expr in self.known:
            return self.known[expr]
        if expr.op in VALUES:
            return VALUES[expr.op](*map(self.value, expr.args))
        if self.origin and expr.op in LIST_OPERATIONS and not self.fits_lists:
            found = self.origin[0].value(expr)[self.origin[1]]
        else:
            found = self.apply(expr, *map(self.value, expr.args))
        self.known[expr] = found
        return found

    def apply(self, expr: Expr, *arguments: Any) -> Any:
        """An operation that needs the data, given the values of its arguments."""
        op, prefix = expr.op, expr.value
        if op in MEASURES:

            def measured(rows: slice) -> Array:
                q, c = self.q.vectors(rows, prefix), self.c.vectors(rows, prefix)
                return measures.measure(op, q, c, *arguments)

            return in_blocks(measured, len(self), prefix or self.dim)
        if op in NORMS:
            lengths = self.side(expr.name).mapped(lambda v: measures.length(op, v[:, :prefix]))
            return lengths.matrix[lengths.rows]
        if op == "element":
            side = self.side(expr.name)
            return side.matrix[side.rows, expr.value].astype(np.float64)
        if op == "field":
            return np.array([v if is_number(v) else 0 for v in self.cells(expr.name)], np.float64)
        if op == "is":
            return np.array([cell == expr.value for cell in self.cells(expr.name)], bool)
        if op == "rank":
            return self._ranks(arguments[0] * np.ones(len(self)))
        if op == "minmax":
            zero, slope, level = self.list_line(arguments[0] * np.ones(len(self)))
            return (arguments[0] - zero) * slope + level
        return np.float64(self.dim) if op == "dim" else np.arange(float(self.dim))

    def cells(self, name: str) -> list[Any]:
        return [row.get(name) for row in self.metadata or [{}] * len(self)]

    def list_line(self, values: Array) -> tuple[Array, Array, Array]:
        """For each row, how its list is rescaled: `(value - zero) * slope + level`."""
        if self.fits_lists:
            lists = self.lists
            sizes = np.bincount(lists)
            zero, level = ((np.bincount(lists, x) / sizes)[lists] for x in (values, self.scores))
            rise = np.bincount(lists, (values - zero) * (self.scores - level))
            return zero, (rise / (np.bincount(lists, (values - zero) ** 2) + 1e-300))[lists], level
        low, high = np.full((2, self.lists.max() + 1), [[np.inf], [-np.inf]])
        np.fmin.at(low, self.lists, values)
        np.fmax.at(high, self.lists, values)
        low, high = low[self.lists], high[self.lists]
        return low, np.where(high > low, 1 / (high - low), 0.0), 1.0 * (high == low)

    def absorbed(self, values: Array, changes: Array) -> Array:
        """The part of each row of `changes` to `values` that rescaling the lists takes out."""
        members = self.lists == np.unique(self.lists)[:, None]
        if self.fits_lists:
            lines = members * (values - self.list_line(values)[0])
            basis = np.vstack([members, lines])
            return (changes @ basis.T / (np.vecdot(basis, basis) + 1e-300)) @ basis  # type: ignore[no-any-return]
        low, high = (
            np.where(members, way * values, np.inf).argmin(axis=1) @ members for way in (1, -1)
        )
        share = (values - values[low]) / (values[high] - values[low] + 1e-300)
        return changes[:, low] * (1 - share) + changes[:, high] * share  # type: ignore[no-any-return]

    def _ranks(self, values: Array) -> Array:
        """From 1, for the greatest value in its list."""
        order = np.lexsort((-values, self.lists))
        ranks = np.empty(len(self))
        lists = self.lists[order]
        ranks[order] = np.arange(1, len(self) + 1) - np.searchsorted(lists, lists)
        return ranks


def plain(cell: Any) -> Any:
    """As a built-in type, with None for NaN."""
    cell = cell.item() if isinstance(cell, np.generic) else cell
    return None if isinstance(cell, float) and cell != cell else cell


def plain_cells(row: Metadata) -> Metadata:
    return {str(name): plain(cell) for name, cell in row.items()}


def is_number(cell: object) -> bool:
    return isinstance(cell, int | float) and abs(cell) < 1e300


def in_blocks(function: Callable[[slice], Array], rows: int, dim: int) -> Array:
    """Work through the rows in pieces that stay in the cache."""
    step = max(1, _BLOCK_ELEMENTS // dim)
    return np.concatenate([function(slice(at, at + step)) for at in range(0, rows or 1, step)])
