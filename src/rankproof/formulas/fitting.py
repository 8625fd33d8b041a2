"""Fitting constants: robust Levenberg-Marquardt, with the outer weights solved exactly."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rankproof.formulas.expressions import Expr, join, parts, replace, walk
from rankproof.formulas.measures import Array
from rankproof.formulas.table import Table
from rankproof.formulas.tape import Tape, finite
from rankproof.formulas.terms import cost

_MOST_ROWS_COUNTED = 200
"""The residual of a partial formula isn't noise, so more rows than this add no evidence."""
_RIDGE = 1e-14
_MOST_FOR_SVD = 40


@dataclass
class Sample:
    """The rows to fit. Residuals are measured in `units`, and none is smaller than `floor`."""

    table: Table
    target: Array
    units: Array
    floor: Array
    work: int = 0
    """Iterations so far. The search is bounded by this and not by time, so that it repeats."""

    @cached_property
    def _floor_squared(self) -> Array:
        return np.square(self.floor / self.units)

    def spread(self, residual: Array) -> Array:
        """The variance by which to judge each row: wide for an outlier, so it counts little."""
        squares = np.square(residual / self.units)
        middle = len(squares) // 2
        return squares + (6 * np.partition(squares, middle)[middle] + self._floor_squared)  # type: ignore[no-any-return]

    def weights(self, residual: Array) -> Array:
        return 1 / (np.sqrt(self.spread(residual)) * self.units)  # type: ignore[no-any-return]

    def trust(self, expr: Expr) -> Array:
        """The weights that suit a formula whose constants are already about right."""
        return self.weights(np.nan_to_num(self.target - self.table.evaluate(expr), nan=1e100))

    def loss(self, residual: Array) -> float:
        """A negative log likelihood under heavy-tailed errors."""
        total = float(np.log(self.spread(residual)).sum())
        rows = len(residual)
        return total / 2 * min(1, _MOST_ROWS_COUNTED / rows) if total == total else np.inf


class Fit:
    """A formula whose constants are being fitted. `advance` takes it further."""

    def __init__(self, expr: Expr, sample: Sample, weights: Array | None = None) -> None:
        self.sample = sample
        self.cost = cost(expr, sample.table.dim)
        self._written = expr
        self._linear, columns, fixed = _split(expr)
        self._tape = Tape([*columns, join("add", *fixed)], sample.table)
        self._couples_rows = any(
            node.op == "minmax" and self._tape.values[slot] is None
            for node, slot in self._tape.slots.items()
        )
        self._settings = [self._tape.values[self._tape.slots[node]] for node in self._tape.params]
        self._weights = 1 / sample.units if weights is None else weights
        self._damping = 1e-9
        self._values, self._columns, self._solved, self.residual = self._solve(self._settings)
        self.loss = sample.loss(self.residual)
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
        return replace(self._written, self.fitted)

    def advance(self, iterations: int) -> "Fit":
        for _ in range(iterations):
            if self.converged:
                break
            self.__dict__.pop("fitted", None), self.__dict__.pop("expr", None)
            before = self.loss
            if not self._first:
                self._weights = self.sample.weights(self.residual)
            self._step()
            self.converged = before - self.loss < 0.02 and not self._first
            self._first = False
        return self

    def jacobian(self) -> Array:
        """The derivative of the score: a row for each constant."""
        rows = [self._columns]
        if self._couples_rows:
            rows += [self._difference(at) for at in range(len(self._settings))]
        elif self._settings:
            slopes = self._tape.slopes(self._values, [*self._solved, 1.0])
            for node, setting in zip(self._tape.params, self._settings, strict=True):
                slope = slopes[self._tape.slots[node]]
                if getattr(slope, "ndim", 0) == 2:
                    rows.append(slope.T if setting.ndim else slope.sum(axis=1))
                else:
                    rows.append(np.zeros(len(self.residual)) + (0 if slope is None else slope))
        return finite(np.vstack(rows))

    def _step(self) -> None:
        if not self._settings or not len(self.residual):
            self._try(self._settings)
            return
        jacobian = self.jacobian() * self._weights
        columns, slopes = jacobian[: len(self._linear)], jacobian[len(self._linear) :]
        self.sample.work += len(slopes) // 6
        scales = np.sqrt(np.vecdot(slopes, slopes)) + 1e-150
        slopes /= scales[:, None]
        # Only what the outer weights can't do counts. For a nearly straight link that is so
        # little that the normal equations of all the constants together would lose it.
        inverse = _inverse_gram(columns)
        for _ in range(2):
            slopes -= slopes @ columns.T @ inverse @ columns
        gram, gradient = slopes @ slopes.T, slopes @ (self.residual * self._weights)
        ridge = _RIDGE * len(gram) * gram.diagonal() + (1e-9 if self._couples_rows else 1e-20)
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
        loss = self.sample.loss(state[-1])
        if not loss < self.loss:
            return False
        self._values, self._columns, self._solved, self.residual = state
        self._settings, self.loss = settings, loss
        return True

    def _solve(self, settings: list[Any]) -> tuple[list[Any], Array, Array, Array]:
        """Evaluate, and find the best outer weights."""
        self.sample.work += 1
        values = self._tape.run(settings)
        *outputs, fixed = self._tape.outputs
        columns = np.empty((len(outputs), len(self.sample.target)))
        for row, slot in enumerate(outputs):
            columns[row] = values[slot]
        wanted = residual = self.sample.target - values[fixed]
        solved = np.zeros(len(outputs))
        weighted = columns * self._weights
        inverse = _inverse_gram(weighted)
        for _ in range(2):  # The second pass recovers what the normal equations lose.
            solved = solved + inverse @ (weighted @ (residual * self._weights))
            residual = wanted - solved @ columns
        return values, columns, solved, residual

    def _difference(self, at: int) -> Array:
        """A derivative by finite differences, for when a row depends on the rest of its list."""
        rows = []
        setting = self._settings[at]
        for direction in np.eye(setting.size).reshape(-1, *setting.shape):
            step = 1e-7 * (np.abs(setting).max() + 1e-4)
            settings = [*self._settings[:at], setting + step * direction, *self._settings[at + 1 :]]
            values = self._tape.run(settings)
            changes = [values[slot] - self._values[slot] for slot in self._tape.outputs]
            total = sum(w * change for w, change in zip([*self._solved, 1], changes, strict=True))
            rows.append(total / step + np.zeros(len(self.residual)))
        return np.array(rows)


def _inverse_gram(rows: Array) -> Array:
    """Kept finite where the rows are dependent. All NaN if they aren't finite."""
    gram = rows @ rows.T
    scales = np.sqrt(gram.diagonal()) + 1e-150
    outer = scales * scales[:, None]
    gram /= outer
    if not np.isfinite(gram).all():
        return gram * np.nan  # type: ignore[no-any-return]
    gram.flat[:: len(gram) + 1] = 1 + _RIDGE * len(gram)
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
