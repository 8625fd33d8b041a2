"""Rounding within a formula. It leaves a residual that is a sawtooth in the part rounded."""

from collections.abc import Iterator

import numpy as np

from rankproof.formulas.expressions import Expr, call, find, replace
from rankproof.formulas.fitting import Fit
from rankproof.formulas.measures import Array
from rankproof.formulas.search.screening import Screen
from rankproof.formulas.search.sites import Sites
from rankproof.formulas.table import Table
from rankproof.formulas.tape import Trace, finite
from rankproof.formulas.terms import sum_of, times

_ROWS = 300
_FEWEST_ROWS = 60
_MOST_STEPS = 8000
_LEAST_STRENGTH = 0.3
"""A perfect sawtooth has 0.55, and the best of many periods has about 0.2 by chance."""


def staircases(screen: Screen, sites: Sites) -> Iterator[Expr]:
    """Some terms rounded to whole steps. Their constants are fixed: a staircase has no slope."""
    is_printing = np.median(np.abs(screen.fit.residual) / screen.fit.sample.floor) < 1
    if is_printing or find(screen.expr, "round"):
        return
    for site in sites.link:
        rows = np.flatnonzero(site.slope)[:_ROWS]
        level = sum(weight for weight, own in site.others if set(own) == set(site.outer))
        found = _sawtooth(site.value[rows] + level, screen.fit.residual[rows] / site.slope[rows])
        if found is not None:
            step, phase = found
            steps = sum_of([*times([*site.inner, (level, ())], 1 / step), (phase, ())])
            fixed = replace(steps, {p: Expr("const", value=p.value) for p in find(steps, "param")})
            yield site.replaced([(step, (call("round", fixed, 0),)), (-phase * step - level, ())])


def steps_off(expr: Expr, stairs: Expr, table: Table) -> tuple[Array, Array]:
    """By how many steps of `stairs` each row is missed, and what one step does to its score."""
    trace = Trace(expr, table)
    rise = trace.slope(stairs) * 10.0 ** -stairs.args[1].value
    return (table.scores - trace.value(expr)) / rise, rise


def without_missteps(fit: Fit) -> Array:
    """The residual, less whole steps. Only the constants within a rounding can mend those."""
    for stairs in find(fit.expr, "round")[:1]:
        off, rise = steps_off(fit.expr, stairs, fit.sample.table)
        return fit.residual - finite(np.rint(off).clip(-1, 1) * rise)
    return fit.residual


def _sawtooth(x: Array, errors: Array) -> tuple[float, float] | None:
    """The step and the phase, if `x + errors` is `x` rounded."""
    if len(x) < _FEWEST_ROWS:
        return None
    low, middle, high = np.quantile(np.abs(errors), [0.25, 0.5, 0.9])
    steps = np.ptp(x) / (4 * middle)
    if not (
        0.35 * middle < low < 0.65 * middle and high < 2.15 * middle and 3 < steps < _MOST_STEPS
    ):
        return None
    errors = np.clip(errors, -2 * middle, 2 * middle)
    rates = np.linspace(0.8, 1.25, int(2 * steps) + 9) / (4 * middle)
    centre = x.mean()
    for _ in range(2):
        sums = np.exp(2j * np.pi * np.outer(rates, x - centre)) @ errors
        best = int(np.argmax(np.abs(sums)))
        rate, total = rates[best], sums[best]
        rates = rate + np.linspace(-1, 1, 41) * (rates[1] - rates[0])
    if abs(total) < _LEAST_STRENGTH * np.sqrt(len(x) * (errors @ errors)):
        return None
    phase = -np.angle(1j * total) / (2 * np.pi) - rate * centre
    return 1 / rate, float(phase - np.rint(phase))
