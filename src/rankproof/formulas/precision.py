"""How closely a right formula can be expected to match, row by row."""

from dataclasses import dataclass, replace

import numpy as np

from rankproof.formulas.expressions import MEASURES, NORMS, Expr, norm
from rankproof.formulas.measures import Array
from rankproof.formulas.quantisers import QUANTISERS, errors_of
from rankproof.formulas.table import Table
from rankproof.formulas.tape import Trace, finite

FLOAT64, FLOAT32 = 2.0**-49, 2.0**-24
"""Relative errors. That of float64 leaves room for constants that are fitted, and not known."""
_MOST_CANCELLATION = {FLOAT64: 1e5, FLOAT32: 64.0}
"""Or a wrong formula could widen its own tolerance, with huge terms that cancel."""
ROUNDING_SHARE = 0.65
"""Half a printed digit, and a little more for the error of a few fitted constants."""
_MOST_DIGITS = 13


@dataclass(frozen=True)
class Precision:
    arithmetic: float = FLOAT64
    decimals: int | None = None
    digits: int | None = None
    """Significant digits."""
    step: float = 0.0
    """The spacing of the scores, if they lie on a grid."""
    vector_decimals: int | None = None
    quantisation: float = 0.0
    """The largest error of a base measure, as a share of its natural size."""
    cause: str = ""
    """Of the quantisation."""

    @property
    def is_decimal(self) -> bool:
        """Whether `step` is one unit of the last decimal."""
        return self.decimals is not None and self.step == 10.0**-self.decimals

    def __str__(self) -> str:
        if self.quantisation:
            return f"quantisation noise: {self.cause}"
        if self.vector_decimals is not None:
            return f"vectors printed to {self.vector_decimals} decimals"
        if self.is_decimal:
            return f"{self.decimals} decimal{'s' * (self.decimals != 1)}"
        if self.step:
            return f"steps of {self.step:g}"
        if self.digits is not None and self.digits < (8 if self.arithmetic == FLOAT32 else 99):
            return f"{self.digits} significant digits"
        return "float32" if self.arithmetic == FLOAT32 else "float64"

    def rounding(self, scores: Array) -> Array:
        """The spacing of the printed values around each score."""
        spacing = np.full(len(scores), self.step)
        if self.digits is not None:
            spacing = np.maximum(spacing, _decades(scores) * 10.0 ** (1 - self.digits))
        return spacing

    def floor(self, scores: Array, units: Array) -> Array:
        """A typical error, known before the formula is."""
        return self.rounding(scores) / 3 + self.arithmetic * (np.abs(scores) + units) + 1e-140  # type: ignore[no-any-return]

    def tolerance(self, expr: Expr, table: Table) -> Array:
        """The errors of the inputs and of each operation, carried through the formula."""
        trace = Trace(expr, table)
        through_measures = sensitivity(trace)
        sizes, total = np.abs(table.scores), np.zeros(len(table))
        for node in trace.nodes:
            if node.op not in ("const", "param", "field", "is") and trace.reaches(node):
                total += finite(np.abs(trace.slope(node) * trace.value(node)))
            if node.op == "if" and node.args[1].op == "param":  # It may stand for an exact 0.
                total += 4 * np.abs(trace.slope(node))
        if sizes.any():
            natural = through_measures + sizes + np.median(sizes[sizes != 0])
            total = np.minimum(total, natural * _MOST_CANCELLATION[self.arithmetic])
        total += through_measures * (4 + table.dim**0.5 / 2) + 2 * sizes
        for node in trace.nodes:
            if node.op == "minmax":  # The errors of a list's two ends are in all of its scores.
                zero, slope, _ = table.list_line(trace.value(node.args[0]))
                total += finite(np.abs(trace.slope(node)) * (8 + 8 * np.abs(zero * slope)))
        total *= self.arithmetic
        total += through_measures * self.quantisation
        if self.cause in QUANTISERS:  # It may also take an element across the edge of a gate.
            total += 1.5 * np.abs(errors_of(QUANTISERS[self.cause], expr, table)).sum(axis=0)
        if self.vector_decimals is not None:
            shortness = 1 / table.value(norm("q")) + 1 / table.value(norm("c"))
            total += finite(through_measures * shortness) * 2 * 10.0**-self.vector_decimals
            for node in trace.nodes:
                if node.op in (*NORMS, "element"):
                    reach = table.dim**0.5 if node.op == "norm1" else 1
                    total += np.abs(trace.slope(node)) * reach * 2 * 10.0**-self.vector_decimals
        smallest = 1e-37 if self.arithmetic == FLOAT32 else 1e-300
        # Weights within a condition or a rank blur no score, and the trace leaves them out.
        is_weighted = any(isinstance(node.value, tuple) for node in trace.nodes)
        share = 1.0 if is_weighted else ROUNDING_SHARE
        return total + share * self.rounding(table.scores) + smallest


def sensitivity(trace: Trace) -> Array:
    """How far the score moves when each base measure is off by its whole natural size."""
    table = trace.table
    total = np.zeros(len(table))
    for node in trace.nodes:
        if node.op in MEASURES and node.op != "signs" and trace.reaches(node):
            order = {"l1": "norm1", "linf": "norminf"}.get(node.op, "norm2")
            q, c = (table.value(norm(side, order, node.value)) for side in "qc")
            if node.op == "l2":  # Often the root of a difference of squares, which cancels.
                size = (q * q + c * c) / (trace.value(node) + 3e-4 * (q + c))
            else:
                size = {"cos": 1.0, "dot": q * c, "l2sq": q * q + c * c}.get(node.op, q + c)
            if node.args and node.op != "cos":
                size = size * np.abs(table.value(node.args[0])).mean()
            total += finite(np.abs(trace.slope(node)) * size)
    return total


def evident_precision(scores: Array) -> Precision:
    """What the digits of the scores give away."""
    values = np.unique(scores[np.isfinite(scores)])
    values = values[:: len(values) // 2000 + 1]
    if len(values) < 4:
        return Precision()
    with np.errstate(all="ignore"):
        single = bool((values.astype(np.float32) == values).all())
        slack = 2 * FLOAT32 if single else 1e-15
        decimals, digits = _decimals(values, slack), _decimals(values / _decades(values), slack)
    digits = None if digits is None else digits + 1
    step = 0.0 if decimals is None else 10.0**-decimals
    # The values of a grid also have few digits, and the reverse. Only one is the real cause.
    if digits is not None and step:
        spacing = _decades(values) * 10.0 ** (1 - digits)
        digits, step = (digits, 0.0) if np.mean(spacing > step * 2) > 0.1 else (None, step)
    if len(values) > 5:
        gap = float(np.diff(values).min())
        gap = float(np.ptp(values) / np.rint(np.ptp(values) / gap))
        counts = values / gap
        if gap > 1.5 * step and np.abs(counts).max() < 1e5 and _whole(counts, 10 * slack):
            step, digits = float(f"{gap:.12g}"), None
    coarse = single or step >= 1e-7 or (digits or 99) <= 9
    return Precision(FLOAT32 if coarse else FLOAT64, decimals if step else None, digits, step)


def precisions(table: Table) -> list[Precision]:
    """The precisions at which a match is exact, finest first."""
    evident = evident_precision(table.scores)
    found = [Precision(), evident, replace(evident, arithmetic=FLOAT32)]
    elements = np.concatenate(
        [side.vectors(slice(50)).ravel()[:2000] for side in (table.q, table.c)]
    )
    decimals = _decimals(elements, 1e-15)
    if decimals is not None and decimals >= 3:
        found.append(replace(found[-1], vector_decimals=decimals))
    return list(dict.fromkeys(found))


def _decades(values: Array) -> Array:
    return 10 ** np.floor(np.log10(np.maximum(np.abs(values), 1e-300)) + 1e-12)


def _whole(values: Array, slack: float, typical: float | None = None) -> bool:
    """A small value may be the difference of two `typical` ones, and carry their errors."""
    sizes = np.maximum(np.abs(values), np.median(np.abs(values)) if typical is None else typical)
    return bool((np.abs(values - np.rint(values)) <= slack * sizes).all())


def _decimals(values: Array, slack: float) -> int | None:
    typical = float(np.median(np.abs(values)))
    for decimals in range(_MOST_DIGITS):
        scale = 10.0**decimals
        if typical * scale * slack > 0.02:
            break
        if _whole(values * scale, slack, typical * scale):
            return decimals
    return None
