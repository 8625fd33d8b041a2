"""What is left over: rounding, quantisation noise, stray rows, or structure not yet explained."""

from dataclasses import dataclass, replace

import numpy as np

from rankproof.formulas.expressions import MEASURES, NORMS, Expr, field, find, norm
from rankproof.formulas.measures import Array
from rankproof.formulas.precision import Precision, precisions, sensitivity
from rankproof.formulas.printing import show
from rankproof.formulas.table import Table, is_number
from rankproof.formulas.tape import Trace

MOST_QUANTISATION = 0.008
"""The typical error of 8-bit vectors stays below this share of a measure's natural size."""
_MOST_NOISE_SHARE = 0.3
"""Of the spread of the scores. Beyond it, too little is explained to name a formula."""
_TESTED_ROWS = 3000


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
    if noisy is None or (noisy.missed.sum() > fewest / 2 and fewest < len(table) / 2):
        return exact if fewest < len(table) / 2 else unknown
    if pattern := _pattern(table, noisy):
        return exact if fewest < len(table) / 2 else replace(unknown, pattern=pattern)
    return noisy


def _spread(table: Table) -> float:
    return float(np.abs(table.scores - np.median(table.scores)).mean())


def _quantised(expr: Expr, table: Table, level: Noise) -> Noise | None:
    scale = sensitivity(Trace(expr, table))
    shares = np.nan_to_num(np.abs(level.residual) / scale, nan=np.inf)
    typical, most = np.quantile(shares, [0.5, 0.97], method="lower")
    # A blend of bases can come close to almost any measure, so it has to come closer.
    limit = MOST_QUANTISATION / (1 if len(find(expr, *MEASURES)) < 2 else 10)
    if not 0 < typical < limit or level.precision is None:
        return None
    # Quantisation noise has longer tails than a normal distribution, but not endless ones.
    bound = float(min(3 * most, 25 * typical))
    precision = replace(level.precision, quantisation=bound)
    return Noise(precision, level.residual, level.tolerance + bound * scale)


def _pattern(table: Table, noise: Noise) -> str:
    """Name something that the residual follows. Noise follows nothing."""
    rows = np.flatnonzero(~noise.missed)
    rows = rows[:: len(rows) // _TESTED_ROWS + 1]
    table, errors = table.take(rows), (noise.residual / noise.tolerance)[rows]
    errors = errors - np.median(errors)
    limit = 3 * np.median(np.abs(errors))  # So that no few rows make a pattern.
    errors = np.clip(errors, -limit, limit)
    errors -= errors.mean()
    total = errors @ errors + 1e-300
    if len(rows) < 30:
        return "too few rows to tell noise from a pattern"
    for name, side in (("query", table.q), ("candidate", table.c)):
        used, groups = side.distinct
        within = errors - (np.bincount(groups, errors) / np.bincount(groups))[groups]
        repeats = len(rows) - len(used)
        if repeats > 20 and within @ within / repeats < 0.2 * total / len(rows):
            return f"it is nearly constant for each {name}"
    names = {name for row in table.metadata or () for name, cell in row.items() if is_number(cell)}
    quantities = [*map(Expr, MEASURES), *(norm(side, op) for side in "qc" for op in NORMS)]
    quantities += map(field, sorted(names))
    columns = [table.evaluate(each) for each in quantities]
    labels = list(map(show, quantities))
    if table.dim * len(rows) <= 2**21:
        columns += [column for side in table.pairs for column in side.T]
        labels += [f"{side}[{at}]" for side in "qc" for at in range(table.dim)]
    matrix = np.array(columns)
    order = np.argsort(matrix, axis=1)
    # Neighbours along a quantity have alike errors only if the errors depend on it.
    differ = np.diff(np.take_along_axis(matrix, order, axis=1), axis=1) > 0
    ordered = errors[order]
    counts = differ.sum(axis=1)
    alike = (ordered[:, 1:] * ordered[:, :-1] * differ).sum(axis=1) / (total / len(rows))
    alike = alike / np.maximum(counts, 1) - 4.5 / np.sqrt(np.maximum(counts, 1))
    best = int(np.argmax(alike))
    return f"it follows {labels[best]}" if alike[best] > 0.15 else ""
