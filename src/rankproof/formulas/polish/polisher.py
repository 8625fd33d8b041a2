"""Among the formulas that fit as well as the one found: the simplest, and the runners-up."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from rankproof.formulas.expressions import (
    LIST_OPERATIONS,
    Expr,
    find,
)
from rankproof.formulas.fitting import Fit, Sample
from rankproof.formulas.noise import Noise, assess
from rankproof.formulas.polish.scalings import rescalings
from rankproof.formulas.polish.snapping import Standard, snap, written_cost
from rankproof.formulas.polish.tidying import tidy
from rankproof.formulas.precision import FLOAT64, Precision
from rankproof.formulas.search import exchanges, rebuilding
from rankproof.formulas.search.query_parts import query_parts
from rankproof.formulas.search.screening import Screen
from rankproof.formulas.search.sites import Sites
from rankproof.formulas.search.vocabulary import FEWEST_GATED_ROWS, Vocabulary
from rankproof.formulas.table import Table
from rankproof.formulas.tape import Trace, finite
from rankproof.formulas.terms import cost, factors_of, substitute

COMPARABLE = 12.0
"""How much more than the simplest formula another may cost, and still be its rival."""
_SECOND_LOOK = 1.7


class Polisher:
    def __init__(self, expr: Expr, table: Table, noise: Noise) -> None:
        """`noise` is that of `expr` on `table`."""
        tolerance = noise.tolerance
        if noise.precision is None:
            tolerance = tolerance + 3 * np.abs(noise.residual) + 5 * noise.size
        elif not find(expr, *LIST_OPERATIONS) or not noise.missed.any():
            kept = np.flatnonzero(~noise.missed)
            table, tolerance = table.take(kept), tolerance[kept]
        else:
            tolerance = np.where(noise.missed, 1e3 * np.abs(noise.residual), tolerance)
        sample = Sample(table, table.scores, tolerance, tolerance / 10)
        self.fit = Fit(expr, sample).advance(10)
        shares = self.fit.residual / tolerance
        sample.units = tolerance * np.maximum(1, 1.05 * np.abs(shares))
        spread = max(float(np.sqrt(np.mean(shares**2))), 0.002)
        if noise.precision is None or noise.precision.quantisation:
            spread *= 2.5  # Rows that share a vector share its error.
        elif (
            noise.precision.arithmetic == FLOAT64
            and not noise.precision.rounding(table.scores).any()
        ):
            spread = max(spread, 0.1)
        elif not noise.precision.step:
            spread = max(2 * spread, 0.15)
        is_float32 = noise.precision is not None and noise.precision.arithmetic != FLOAT64
        resolution = 2.0**-23 if is_float32 else 4e-16
        self.standard = Standard(sample, spread, float(shares @ shares), resolution)
        self.words = Vocabulary(table)
        # Under noise a dearer structure may have the simpler constants.
        self._reach = 2.0 if noise.precision == Precision() else 9.0
        precision = noise.precision or Precision()
        self._step = 0.0 if precision.quantisation else precision.step
        self.others: list[Fit] = []
        """Formulas of another structure that fit too."""

    def simplest(self) -> Expr:
        self._shorten()
        dim = self.words.table.dim
        peers = [each for each in self.others if each.cost < self.fit.cost + self._reach][:3]
        written = [(self.written(fit), fit) for fit in [self.fit, *peers]]
        best, fit = min(written, key=lambda each: written_cost(each[0], dim))
        self.others = [each for each in [self.fit, *self.others] if each is not fit]
        self.fit = fit
        if self._misrounded(best):
            # Least squares is a blunt tool for rounded scores, and may just miss a simple constant.
            self.standard.noise *= _SECOND_LOOK
            best = min(best, self.written(fit), key=self._misrounded)
            self.standard.noise /= _SECOND_LOOK
        return best

    def _misrounded(self, expr: Expr) -> int:
        """How many rows are more than half a step off."""
        table = self.words.table
        errors = np.abs(table.evaluate(expr) - table.scores)
        return int((errors > 0.51 * self._step).sum()) if self._step else 0

    def _shorten(self) -> None:
        """Exchange and remove parts for as long as that is cheaper and fits."""
        while True:
            screen = Screen(self.fit)
            smaller = self.fitting(exchanges.removals(screen), self.fit.cost)
            found = next(smaller, None)
            if found is None:
                moves = chain(
                    exchanges.other_quantities(screen, self.words, 2),
                    exchanges.other_links(screen, 1),
                    rebuilding.collapses(screen, Sites(screen.expr, screen.trace), self.words),
                    rebuilding.other_lengths(screen, self.words),
                    rebuilding.plain_scalings(screen.expr, self.words),
                    query_parts(screen, self.words),
                )
                self.others = list(self.fitting(moves, self.fit.cost + COMPARABLE))
                found = next(iter(self.others), None)
            if found is None or found.cost >= self.fit.cost - 0.1:
                return
            self.fit = found

    def fitting(self, options: Iterable[Expr], dearest: float) -> Iterator[Fit]:
        """The options that cost less than `dearest` and fit, cheapest first."""
        costs = [(cost(expr, self.words.table.dim), expr) for expr in options]
        for _, expr in sorted((c for c in costs if c[0] < dearest), key=lambda c: c[0]):
            trial = Fit(expr, self.standard.sample)
            # A right structure converges at once or gains orders of magnitude with each step.
            for _ in range(6):
                before = trial.loss
                if self.standard.is_met(trial.advance(3).residual):
                    yield trial
                    break
                if trial.converged or before - trial.loss < (trial.loss - self.fit.loss) / 30:
                    break

    def written(self, fit: Fit, *, thorough: bool = True) -> Expr:
        """With simple constants, in the places that make them simplest."""
        dim = self.words.table.dim
        best = tidy(snap(fit, self.standard))
        for at in reversed(range(len(factors_of(fit.expr)) * thorough)):
            factors = factors_of(fit.expr)
            for expr in rescalings(fit.expr, factors[min(at, len(factors) - 1)], self.words):
                trial = self.standard.fit(expr, 20)
                if self.standard.is_met(trial.residual):
                    form = tidy(snap(trial, self.standard))
                    if written_cost(form, dim) < written_cost(best, dim) - 1e-9:
                        best, fit = form, trial
        return best


def without_spikes(expr: Expr, table: Table) -> Expr:
    """A steep enough curve fits any one stray row at the end of a range, and moves no other."""
    trace, tolerance = Trace(expr, table), assess(expr, table).tolerance
    for factor in factors_of(expr):
        values = trace.value(factor)
        level = float(np.median(finite(values)))
        moved = np.abs(trace.slope(factor) * (values - level)) > tolerance
        if 0 < moved.sum() < FEWEST_GATED_ROWS and factor.args and factor.op != "if":
            return without_spikes(substitute(expr, factor, [(level, ())]), table)
    return expr


def without_fitted_noise(expr: Expr, table: Table) -> Expr:
    """Quantisation errors are shared by the rows of a vector, so spare parts can fit some of them.

    A part stays only if it halves the variance, or if what is left without it isn't noise.
    """
    noise = assess(expr, table)
    if noise.precision is None or not noise.precision.quantisation:
        return expr
    sample = Sample(table, table.scores, noise.tolerance, noise.tolerance / 10)
    fit = Fit(expr, sample).advance(3)
    most = 2 * np.median(np.square(fit.residual / sample.units))
    while True:
        trials = [Fit(each, sample) for each in exchanges.removals(Screen(fit))]
        for trial in sorted((t for t in trials if t.cost < fit.cost), key=lambda t: t.cost):
            if np.median(np.square(trial.advance(6).residual / sample.units)) < most:
                left = assess(trial.expr, table)
                if left.precision and left.missed.sum() <= noise.missed.sum():
                    fit = trial
                    break
        else:
            return fit.expr
