"""What the data covers, and so what a verdict is a claim about."""

from collections.abc import Iterator
from itertools import combinations, product
from math import ceil, floor, log10

import numpy as np

from rankproof.formulas.expressions import (
    COMPARISONS,
    COS,
    LIST_OPERATIONS,
    MEASURES,
    NORMS,
    Expr,
    call,
    category,
    field,
    find,
    join,
    norm,
)
from rankproof.formulas.measures import Array
from rankproof.formulas.polish.edges import Edge
from rankproof.formulas.printing import Printer, show
from rankproof.formulas.results import Bound, Gate
from rankproof.formulas.search.gates import negated, tested
from rankproof.formulas.search.vocabulary import MOST_LEVELS
from rankproof.formulas.table import Table, is_number

UNIT_SLACK = 2e-3
"""Unit vectors that were stored in half precision are this far from length 1."""


def bounds_of(expr: Expr, table: Table) -> list[Bound]:
    """The range of every quantity in the formula, and of every other that a gate might test."""
    quantities = [*find(expr, *MEASURES), *(norm(side, op) for side in "qc" for op in NORMS)]
    quantities += [*find(expr, "element", "rank"), *[COS] * (not find(expr, *MEASURES))]
    found = []
    for name in dict.fromkeys(name for row in table.metadata or () for name in row):
        cells = table.cells(name)
        if all(cell is None or is_number(cell) for cell in cells):
            quantities.append(field(name))
        elif all(isinstance(cell, str | None) for cell in cells) and len(set(cells)) <= MOST_LEVELS:
            levels = list(dict.fromkeys(cells))
            text = f"{show(field(name))} one of {', '.join(map(Printer().literal, levels))}"
            found.append(
                Bound(text, 1, 1, join("add", *(1 * category(name, v) for v in levels)), True)
            )
    telling = _off_clamps(expr, table.scores)
    ranges = [
        (each, table.evaluate(each)[... if each.op in (*MEASURES, "rank") else telling])
        for each in dict.fromkeys(quantities)
    ]
    return [
        Bound(_name(each), float(np.nanmin(x)), float(np.nanmax(x)), each) for each, x in ranges
    ] + [_score_range(expr, table), *found, *_unseen_combinations(expr, table, telling)]


def _off_clamps(expr: Expr, scores: Array) -> Array:
    """A score that sits on a clamp would be the same under most gates, so it rules none out."""
    inside = (scores > scores.min()) & (scores < scores.max())
    is_clamped = bool(find(expr, "min", "max", "minmax")) and inside.any()
    return inside if is_clamped else np.ones(len(scores), bool)


def _score_range(expr: Expr, table: Table) -> Bound:
    """Quantities that are each in range may together reach a clamp that the data never did."""
    scores = table.evaluate(expr)
    scores = scores[np.isfinite(scores)] if np.isfinite(scores).any() else table.scores
    return Bound("the score", float(scores.min()), float(scores.max()), expr)


def _unseen_combinations(expr: Expr, table: Table, off_clamps: Array) -> Iterator[Bound]:
    """Which of two rules applies first shows only where both do, and no clamp hides them."""
    gates = find(expr, *COMPARISONS, "is")
    clamps = [call("<" if n.op == "max" else ">", *n.args) for n in find(expr, "min", "max")]
    for pair in combinations(gates + clamps, 2):
        rows = off_clamps if pair[1] in gates else ...
        if tested(pair[0]) == tested(pair[1]) or pair[0].name == pair[1].name != "":
            continue
        for first, second in product(*(dict.fromkeys([each, negated(each)]) for each in pair)):
            both = 1 * first * second
            if not table.evaluate(both)[rows].any():
                yield Bound(f"not both {show(first)} and {show(second)}", 0, 0, both, True)


def gates_of(edges: list[Edge]) -> list[Gate]:
    return [
        Gate(_name(edge.condition), edge.low, edge.high, edge.is_tight, edge.condition.args[0])
        for edge in edges
    ]


def describe(expr: Expr, dim: int, bounds: list[Bound], gates: list[Gate]) -> str:
    lengths = [bound for bound in bounds if bound.expression in (norm("q"), norm("c"))]
    on_unit = all(max(abs(b.low - 1), abs(b.high - 1)) < UNIT_SLACK for b in lengths)
    pieces = [f"{'unit vectors' if on_unit else 'non-zero vectors'} of dimension {dim}"]
    for bound in bounds:
        if bound.is_rule:
            pieces.append(bound.quantity)
        elif not (on_unit and bound in lengths):
            pieces.append(f"{bound.quantity} {span(bound.low, bound.high)}")
    caveat = " away from the lowest and highest score" * bool(find(expr, "min", "max", "minmax"))
    pieces.append(f"each element within the range seen for it{caveat}")
    for gate in gates:
        if not gate.edge_tested:
            pieces.append(f"{_name(gate.expression)} not {interval(gate)}")
    if find(expr, *LIST_OPERATIONS):
        pieces.append("all of this for every candidate in the list")
    return "; ".join(pieces)


def span(low: float, high: float) -> str:
    """Rounded inward, so that it claims no more than was seen."""
    if high - low <= 1e-6 * abs(high):
        return f"= {high:.7g}"
    return f"from {_rounded(low, high - low, up=True)} to {_rounded(high, high - low, up=False)}"


def interval(gate: Gate) -> str:
    """Rounded outward, likewise."""
    width = gate.high - gate.low
    return (
        f"between {_rounded(gate.low, width, up=False)} and {_rounded(gate.high, width, up=True)}"
    )


def _rounded(value: float, width: float, *, up: bool) -> str:
    step = 10.0 ** (floor(log10(min(width, abs(value) or width))) - 2)
    steps = round(value / step, 6)
    return f"{(ceil(steps) if up else floor(steps)) * step:.15g}"


def _name(expr: Expr) -> str:
    """Without the weights of a measure, which the formula shows."""
    if expr.op in MEASURES and expr.args:
        return f"weighted {show(Expr(expr.op, value=expr.value))}"
    return show(expr)
