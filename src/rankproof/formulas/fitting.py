"""Fitting constants: robust Levenberg-Marquardt, with the outer weights solved exactly."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from rankproof.formulas.expressions import COMPARISONS, Expr, call, join, parts, replace, walk
from rankproof.formulas.measures import Array
from rankproof.formulas.table import Table
from rankproof.formulas.tape import Tape, finite
from rankproof.formulas.terms import cost

_MOST_ROWS_COUNTED = 200
"""The residual of a partial formula isn't noise, so more rows than this add no evidence."""
_RIDGE = 1e-14
_MOST_FOR_SVD = 40


@dataclass
class Effort:
    """The search is bounded by its work and not by time, so that it repeats.

    A unit is about one evaluation of a short formula on 500 rows.
    """

    limit: float = np.inf
    spent: float = 0.0

    @property
    def left(self) -> float:
        return self.limit - self.spent


@dataclass
class Sample:
    """The rows to fit. Residuals are measured in `units`, and none is smaller than `floor`."""

    table: Table
    target: Array
    units: Array
    floor: Array
    effort: Effort = field(default_factory=Effort)

    @cached_property
    def _floor_squared(self) -> Array:
        return np.square(self.floor / self.units)

    def spread(self, residual: Array) -> Array:
        """The variance by which to judge each row: wide for an outlier, so it counts little."""
        squares = np.square(residual / self.units)
        middle = len(squares) // 2
        parted = squares.copy()
        parted.partition(middle)
        return squares + (6 * parted.item(middle) + self._floor_squared)  # type: ignore[no-any-return]

    def weights(self, residual: Array, spread: Array | None = None) -> Array:
        """`spread` is that of `residual`, if it is at hand."""
        return 1 / (np.sqrt(self.spread(residual) if spread is None else spread) * self.units)  # type: ignore[no-any-return]

    def trust(self, expr: Expr) -> Array:
        """The weights that suit a formula whose constants are already about right."""
        return self.weights(np.nan_to_num(self.target - self.table.evaluate(expr), nan=1e100))


def _loss(spread: Array) -> float:
    """A negative log likelihood under heavy-tailed errors."""
    total = float(np.add.reduce(np.log(spread)))
    return total / 2 * min(1, _MOST_ROWS_COUNTED / len(spread)) if total == total else np.inf


class Fit:
    """A formula whose constants are being fitted. `advance` takes it further."""

    def __init__(
        self, expr: Expr, sample: Sample, weights: Array | None = None, held: Collection[Expr] = ()
    ) -> None:
        """The constants in `held` stay as they are."""
        self.sample = sample
        self.is_partial = bool(held)
        self.cost = cost(expr, sample.table.dim)
        self._written = expr
        self._linear, columns, fixed = _split(expr)
        self._tape = Tape([*columns, join("add", *fixed)], sample.table, held=held)
        self._rescaled = [
            node
            for node, slot in self._tape.slots.items()
            if node.op == "minmax" and self._tape.values[slot] is None
        ]
        self._settings = [self._tape.values[self._tape.slots[node]] for node in self._tape.params]
        self._weights = 1 / sample.units if weights is None else weights
        self._damping = 1e-9
        self._values, self._columns, self._solved, self.residual = self._solve(self._settings)
        self._spread = sample.spread(self.residual)
        self.loss = _loss(self._spread)
        self.converged = not np.isfinite(self.loss)
        self._first = True

    @property
    def length(self) -> float:
        """The description length: lower is better."""
        return self.loss + self.cost

    @property
    def params(self) -> list[Expr]:
        """In the order of the rows of `jacobian`, with the values that they started from."""
        return [*self._linear, *self._tape.params]

    @cached_property
    def fitted(self) -> dict[Expr, Expr]:
        values = [*self._solved.tolist(), *(each.tolist() for each in self._settings)]
        return {
            node: Expr("param", (), tuple(value) if isinstance(value, list) else value, node.name)
            for node, value in zip(self.params, values, strict=True)
        }

    @cached_property
    def expr(self) -> Expr:
        branches = {
            condition: same_split(condition, quantity, self.sample.table)
            for condition in self._tape.slots
            if condition.op in COMPARISONS
            and (quantity := replace(condition.args[0], self.fitted)) != condition.args[0]
        }
        return replace(self._written, self.fitted | branches)

    def advance(self, iterations: int) -> "Fit":
        for _ in range(iterations):
            if self.converged:
                break
            self.__dict__.pop("fitted", None), self.__dict__.pop("expr", None)
            before = self.loss
            if not self._first:
                self._weights = self.sample.weights(self.residual, self._spread)
            self._step()
            self.converged = before - self.loss < 0.02 and not self._first
            self._first = False
        return self

    def jacobian(self) -> Array:
        """The derivative of the score: a row for each constant."""
        if not self._settings:
            return finite(self._columns)
        tape, table = self._tape, self.sample.table
        slopes = tape.slopes(self._values, zip(tape.outputs, [*self._solved, 1.0], strict=True))
        rows = self._by_constant(slopes)
        for node in self._rescaled:  # A row's score also depends on the rest of its list.
            inner = tape.slots[node.args[0]]
            values = self._values[inner] * np.ones(len(table))
            absorbed = table.absorbed(
                values, self._by_constant(tape.slopes(self._values, [(inner, 1)]))
            )
            sizes = np.vecdot(rows, rows)
            rows -= absorbed * slopes[tape.slots[node]] * table.list_line(values)[1]
            rows[np.vecdot(rows, rows) < 1e-18 * sizes] = 0
        return finite(np.concatenate([self._columns, rows]))

    def _by_constant(self, slopes: list[Any]) -> Array:
        rows, at = np.zeros((sum(each.size for each in self._settings), len(self.residual))), 0
        for node, setting in zip(self._tape.params, self._settings, strict=True):
            slope = slopes[self._tape.slots[node]]
            if getattr(slope, "ndim", 0) == 2:
                slope = slope.T if setting.ndim else slope.sum(axis=1)
            if slope is not None:
                rows[at : at + setting.size] = slope
            at += setting.size
        return rows

    def _step(self) -> None:
        if not self._settings or not len(self.residual):
            self._try(self._settings)
            return
        jacobian = self.jacobian() * self._weights
        columns, slopes = jacobian[: len(self._linear)], jacobian[len(self._linear) :]
        self.sample.effort.spent += slopes.size * (1 + len(slopes) / 400) / 6000
        scales = np.sqrt(np.vecdot(slopes, slopes)) + 1e-150
        slopes /= scales[:, None]
        # Only what the outer weights can't do counts. For a nearly straight link that is so
        # little that the normal equations of all the constants together would lose it.
        inverse = _inverse_gram(columns)
        for _ in range(2):
            slopes -= slopes.dot(columns.T).dot(inverse).dot(columns)
        gram, gradient = slopes.dot(slopes.T), slopes.dot(self.residual * self._weights)
        ridge = _RIDGE * len(gram) * gram.diagonal() + (1e-9 if self._rescaled else 1e-20)
        for _ in range(4):
            step = np.linalg.solve(gram + np.diag(ridge + self._damping), gradient)
            for share in (1.0, 0.3):
                if self._try(self._moved(step / scales * share)):
                    self._damping /= 100 if share == 1 else 1
                    return
                if step @ gradient < 0.02:
                    self._try(self._settings)
                    return
            self._damping = max(self._damping * 300, 1e-6)

    def _moved(self, step: Array) -> list[Any]:
        moved, at = [], 0
        for setting in self._settings:
            moved.append(setting + (step[at : at + setting.size] if setting.ndim else step[at]))
            at += setting.size
        return moved

    def _try(self, settings: list[Any]) -> bool:
        state = self._solve(settings)
        spread = self.sample.spread(state[-1])
        loss = _loss(spread)
        if not loss < self.loss:
            return False
        self._values, self._columns, self._solved, self.residual = state
        self._settings, self._spread, self.loss = settings, spread, loss
        return True

    def _solve(self, settings: list[Any]) -> tuple[list[Any], Array, Array, Array]:
        """Evaluate, and find the best outer weights."""
        self.sample.effort.spent += self._tape.work
        values = self._tape.run(settings)
        *outputs, fixed = self._tape.outputs
        columns = np.empty((len(outputs), len(self.sample.target)))
        for row, slot in enumerate(outputs):
            columns[row] = values[slot]
        wanted = self.sample.target - values[fixed]
        weighted = columns * self._weights
        inverse = _inverse_gram(weighted)
        solved = inverse.dot(weighted.dot(wanted * self._weights))
        # A second pass recovers what the normal equations lose.
        solved += inverse.dot(weighted.dot((wanted - solved.dot(columns)) * self._weights))
        residual = wanted - solved.dot(columns)
        return values, columns, solved, residual


def same_split(condition: Expr, quantity: Expr, table: Table) -> Expr:
    """The condition on another quantity, with as many rows below its edge."""
    below = int((table.evaluate(condition.args[0]) < condition.args[1].value).sum())
    around = np.sort(table.evaluate(quantity))[max(below - 1, 0) : below + 1]
    return call(condition.op, quantity, around.mean())


def _inverse_gram(rows: Array) -> Array:
    """Kept finite where the rows are dependent. All NaN if they aren't finite."""
    gram = rows.dot(rows.T)
    diagonal = gram.ravel()[:: len(gram) + 1]
    if not math.isfinite(sum(diagonal.tolist())):
        return gram * np.nan  # type: ignore[no-any-return]
    scales = np.sqrt(diagonal) + 1e-150
    outer = scales * scales[:, None]
    gram /= outer
    diagonal[:] = 1 + _RIDGE * len(gram)
    return np.linalg.inv(gram) / outer  # type: ignore[no-any-return]


def standard_errors(jacobian: Array) -> Array:
    """Of each constant, under noise of size 1. Huge for one that others can stand in for."""
    if len(jacobian) > _MOST_FOR_SVD or not len(jacobian):
        return np.sqrt(np.abs(_inverse_gram(jacobian).diagonal()))
    scales = np.sqrt(np.vecdot(jacobian, jacobian)) + 1e-150
    padded = np.hstack([finite(jacobian / scales[:, None]), 1e-13 * np.eye(len(jacobian))])
    directions, sizes, _ = np.linalg.svd(padded, full_matrices=False)
    return np.linalg.norm(directions / sizes, axis=1) / scales  # type: ignore[no-any-return]


def _split(expr: Expr) -> tuple[list[Expr], list[Expr], list[Expr]]:
    """The free weights of the outer sum, what they multiply, and the terms that have none."""
    weights, columns, fixed = [], [], []
    for term in parts(expr, "add"):
        first, *rest = parts(term, "mul")
        if first.op == "param" and first not in weights:
            weights.append(first)
            columns.append(join("mul", *rest))
        else:
            fixed.append(term)
    if not set(weights).isdisjoint(walk(Expr("add", (*columns, *fixed)))):
        return [], [], [expr]
    return weights, columns, fixed
