"""Tests for structure in a residual. Noise follows nothing."""

import numpy as np

from rankproof.formulas.expressions import COMPARISONS, MEASURES, Expr
from rankproof.formulas.measures import Array
from rankproof.formulas.printing import show
from rankproof.formulas.search.vocabulary import Vocabulary
from rankproof.formulas.table import Table
from rankproof.formulas.tape import Trace, finite
from rankproof.formulas.terms import involves

_FEWEST_ROWS = 30
_MOST_SMOOTH_SHARE = 0.5
"""Rows that share a vector share its error, so even noise seems to follow its norms a little."""


def pattern_in(errors: Array, scale: Array, trace: Trace) -> str:
    """Name something that `errors` follow. They are the residual, as a share of `scale`."""
    table = trace.table
    if len(table) < _FEWEST_ROWS:
        return "too few rows to tell noise from a pattern"
    if base := _stepped_base(errors * scale, trace):
        return f"pairs with nearly the same {show(base)} are off by the same"
    errors = errors - np.median(errors)
    limit = 3 * np.median(np.abs(errors))  # So that no few rows make a pattern.
    errors = np.clip(errors, -limit, limit)
    errors -= errors.mean()
    errors /= errors.std() + 1e-300
    for name, side in (("query", table.q), ("candidate", table.c)):
        used, groups = side.distinct
        within = errors - (np.bincount(groups, errors) / np.bincount(groups))[groups]
        repeats = len(table) - len(used)
        if repeats > 20 and within @ within / repeats < 0.2:
            return f"it is nearly constant for each {name}"
    words = Vocabulary(table)
    for each in words.norms:  # A longer vector loses the same share to quantisation, or less.
        growth = np.corrcoef(np.abs(errors), np.log(table.evaluate(each)))[0, 1]
        if growth > 0.15 + 3 / np.sqrt(len(table.side(each.name).distinct[0])):
            return f"it grows with {show(each)}"
    quantities = [*words.measures, *words.norms, *words.fields, *words.ranks]
    quantities += [level for levels in words.categories.values() for level in levels]
    if _smooth_share(errors, scale, trace, quantities) > _MOST_SMOOTH_SHARE:
        return "it is a smooth function of the bases, the norms and any metadata"
    followed = _followed(errors, table, quantities)
    return followed and f"it follows {followed}"


def _stepped_base(residual: Array, trace: Trace) -> Expr | None:
    """Rounding within a formula leaves teeth so fine that only the nearest neighbours share one."""
    for base in (node for node in trace.nodes if node.op in MEASURES and trace.reaches(node)):
        x = trace.value(base)
        order = np.argsort(x)
        gaps, errors = np.diff(x[order]), finite(residual / trace.slope(base))[order]
        distinct = np.flatnonzero(gaps > 1e-7 * np.ptp(x))
        nearest = distinct[np.argsort(gaps[distinct])[: len(x) // 10]]
        one, other = errors[nearest], errors[nearest + 1]
        alike = (3 * np.abs(one - other) < np.abs(one + other)).sum()
        # Of independent errors, a fifth are within a factor of 2. The margin is five deviations.
        if alike > len(nearest) / 5 + 2 * len(nearest) ** 0.5:
            return base
    return None


def _smooth_share(errors: Array, scale: Array, trace: Trace, quantities: list[Expr]) -> float:
    """How much all the quantities explain together, as the ratio of two norms may and neither."""
    values = [trace.value(each) for each in quantities]
    curves = [np.log(x) if x.min() > 0 else x for x in values]
    parts = [node for node in trace.nodes if involves(node, *MEASURES) and trace.reaches(node)]
    levers = [trace.slope(node) * trace.value(node) for node in (parts[:1] + parts[-2:])]
    levers += [trace.slope(node) for node in parts[:1]] + [np.ones(len(errors))]
    levers += [trace.value(node) for node in trace.nodes if node.op in COMPARISONS]
    columns = [lever * x for lever in levers for x in (1, *curves)]
    matrix = finite(np.array(columns[: len(errors) // 2]) / scale).T
    matrix /= np.linalg.norm(matrix, axis=0) + 1e-150
    weights, _, rank, _ = np.linalg.lstsq(matrix, errors, 1e-9)
    return float(1 - np.square(errors - matrix @ weights).sum() / (len(errors) - rank))


def _followed(errors: Array, table: Table, quantities: list[Expr]) -> str:
    """Neighbours along a quantity have alike errors only if the errors depend on it."""
    columns = [table.evaluate(each) for each in quantities]
    labels = list(map(show, quantities))
    if table.dim * len(table) <= 2**21:
        columns += [column for side in table.pairs for column in side.T]
        labels += [f"{side}[{at}]" for side in "qc" for at in range(table.dim)]
    matrix = np.array(columns)
    order = np.argsort(matrix, axis=1)
    differ = np.diff(np.take_along_axis(matrix, order, axis=1), axis=1) > 0
    ordered = errors[order]
    counts = np.maximum(differ.sum(axis=1), 1)
    alike = (ordered[:, 1:] * ordered[:, :-1] * differ).sum(axis=1) / counts - 4.5 / np.sqrt(counts)
    best = int(np.argmax(alike))
    return labels[best] if alike[best] > 0.15 else ""
