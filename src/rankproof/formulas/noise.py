"""What is left over: rounding, quantisation noise, stray rows, or structure not yet explained."""

from dataclasses import dataclass, replace

import numpy as np

from rankproof.formulas.expressions import MEASURES, NORMS, Expr, find
from rankproof.formulas.measures import Array
from rankproof.formulas.patterns import pattern_in
from rankproof.formulas.precision import Precision, precisions, sensitivity
from rankproof.formulas.quantisers import QUANTISERS, eight_bit_errors, replayed
from rankproof.formulas.table import Table
from rankproof.formulas.tape import Trace, finite
from rankproof.formulas.terms import has_weights, involves

MOST_QUANTISATION = 0.008
"""The typical error of 8-bit vectors stays below this share of a measure's natural size."""
_MOST_REPLAYED = 0.06
"""Likewise, of 4-bit vectors."""
_MOST_NOISE_SHARE = 0.3
"""Of the spread of the scores. Beyond it, too little is explained to name a formula."""
_NORMAL_TAIL = 3.2
"""The 97th percentile of the sizes of normal errors, over their median."""


@dataclass
class Noise:
    precision: Precision | None
    """None if the formula explains under half of the rows at any precision."""
    residual: Array
    tolerance: Array
    pattern: str = ""
    """Why the residual isn't noise, where it is small enough to be."""

    @property
    def missed(self) -> Array:
        return ~(np.abs(self.residual) <= self.tolerance)

    @property
    def is_replayed(self) -> bool:
        """A known quantiser reproduces the residual, and leaves no row unexplained."""
        is_known = self.precision is not None and self.precision.cause in QUANTISERS
        return is_known and not self.missed.any()

    @property
    def size(self) -> float:
        kept = self.residual[np.isfinite(self.residual) if self.precision is None else ~self.missed]
        return float(np.sqrt(np.mean(np.square(kept)))) if len(kept) else 0.0


def assess(expr: Expr, table: Table) -> Noise:
    """The finest precision at which `expr` explains as many rows as it does at any."""
    residual = table.scores - table.evaluate(expr)
    levels = []
    for precision in precisions(table):
        levels.append(Noise(precision, residual, precision.tolerance(expr, table)))
        if not levels[-1].missed.any():
            break
    fewest = min(level.missed.sum() for level in levels)
    exact = next(level for level in levels if level.missed.sum() == fewest)
    unknown = replace(exact, precision=None)
    if np.median(np.nan_to_num(np.abs(residual), nan=np.inf)) > _MOST_NOISE_SHARE * _spread(table):
        return unknown if exact.missed.mean() > 0.5 or np.ptp(table.scores) else exact
    if not fewest:
        return exact
    noisy = _quantised(expr, table, levels[-1])
    if fewest < len(table) / 2:
        return noisy if isinstance(noisy, Noise) and noisy.missed.sum() <= fewest / 2 else exact
    return noisy if isinstance(noisy, Noise) else replace(unknown, pattern=noisy)


def _spread(table: Table) -> float:
    return float(np.abs(table.scores - np.median(table.scores)).mean())


def _quantised(expr: Expr, table: Table, level: Noise) -> Noise | str:
    """The residual as quantisation noise if there is evidence for that, or else why not."""
    scale = sensitivity(Trace(expr, table))
    shares = np.nan_to_num(np.abs(level.residual) / scale, nan=np.inf)
    typical, most = np.quantile(shares, [0.5, 0.97], method="lower")
    # Quantisation noise has longer tails than a normal distribution, but not endless ones.
    bound = float(min(3 * most, 25 * typical))
    base = level.precision or Precision()
    excerpt, rows = table.excerpt

    def caused_by(cause: str) -> Noise:
        precision = replace(base, quantisation=bound, cause=cause)
        return Noise(precision, level.residual, precision.tolerance(expr, table))

    is_stray = np.median(np.abs(level.residual) / level.tolerance) < 0.05
    if is_stray or not np.isfinite(level.residual[rows]).all():
        return ""
    if 0 < typical < _MOST_REPLAYED and (
        name := replayed(expr, excerpt, scale[rows], level.tolerance[rows])
    ):
        return caused_by(name)
    if level.missed.mean() < 0.25:
        return "most rows match to their printed precision"
    if not 0 < typical < MOST_QUANTISATION:
        return ""
    if _is_blend(trace := Trace(expr, excerpt)):
        return "no quantiser reproduces it, and a blend comes this close to almost any measure"
    if find(expr, "minmax") or has_weights(expr):
        return "no quantiser reproduces it, and min-max or free weights blur the shape of errors"
    errors = finite(np.abs(eight_bit_errors(expr, excerpt)) / scale[rows])
    expected, expected_most = np.quantile(errors, [0.5, 0.97])
    bits = 8 + np.log2(expected / typical)
    if not bits > 6.5:
        return "it is more than 8-bit vectors of this dimension leave"
    if most / typical > max(_NORMAL_TAIL * 1.5, expected_most / expected * 1.25):
        return "some rows are much further off than the rest"
    if _is_flat(level.residual[rows], trace) and not _is_flat(errors * scale[rows], trace):
        return "it is spread evenly up to a limit, as rounding within a formula leaves it"
    sizes = (scale + level.tolerance / bound)[rows]
    pattern = pattern_in(finite(level.residual[rows] / sizes), sizes, trace)
    return pattern or caused_by(f"vectors of about {bits:.0f} bits, judged by its size")


def _is_flat(residual: Array, trace: Trace) -> bool:
    """Whether, as errors of some part, they lack the tails of a sum over many dimensions."""
    for node in trace.nodes:
        if involves(node, *MEASURES) and trace.reaches(node):
            slope = trace.slope(node)
            sizes = np.abs(residual[slope != 0] / slope[slope != 0])
            # The margin is over three deviations. For rounding errors the ratio is under 2.
            tail = _NORMAL_TAIL - 15 / np.sqrt(len(sizes) or 1)
            if tail > 1 and np.quantile(sizes, 0.97) < tail * np.median(sizes):
                return True
    return False


def _is_blend(trace: Trace) -> bool:
    """Of two bases, or of two norms of one vector."""
    sides = [node.name for node in trace.nodes if node.op in (*MEASURES, *NORMS)]
    return len(set(sides)) < len(sides)
