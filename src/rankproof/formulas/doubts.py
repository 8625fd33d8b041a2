"""Why the data can't settle a formula that fits it, even with no rival at hand."""

from collections.abc import Iterator
from math import lgamma, log

import numpy as np

from rankproof.formulas.expressions import Expr, find
from rankproof.formulas.measures import Array, weight_slopes
from rankproof.formulas.polish.edges import Edge
from rankproof.formulas.polish.prefixes import open_lengths
from rankproof.formulas.precision import Precision
from rankproof.formulas.printing import show
from rankproof.formulas.rounding import misrounds
from rankproof.formulas.search.solver import is_suspect
from rankproof.formulas.table import Table
from rankproof.formulas.tape import Trace
from rankproof.formulas.terms import has_weights

FEWEST_QUERIES = 3
_FEWEST_HELD_OUT_ROWS = 4
_MOST_CHANCE = 0.05


def doubts(
    expr: Expr,
    table: Table,
    held_out: Array,
    edges: list[Edge],
    precision: Precision,
    tolerance: Array,
) -> list[str]:
    """Each is phrased as what else would fit, and what would decide."""
    found = [*_of_few_rows(table, held_out), *_of_edges(edges, table), *_of_weights(expr, table)]
    found += _of_hidden_gates(expr, table)
    if not precision.quantisation:
        found += _of_prefixes(expr, table, tolerance)
    if precision.step or precision.quantisation:
        found += _of_weighted_edges(edges, precision)
    if misrounds(expr, table, precision) or _has_loose_weights(expr, table, precision, tolerance):
        found.append(
            f"the same with slightly other numbers: {precision} can't settle their last digits, "
            "and some rows round the other way. Scores with more digits would decide"
        )
    if is_suspect(expr, precision):
        found.append(
            "a shorter formula that the search missed: this many curves may only approximate it "
            f"to {precision}. Scores with more digits would decide"
        )
    return found


def _of_few_rows(table: Table, held_out: Array) -> Iterator[str]:
    queries = len(table.q.distinct[0])
    if queries < FEWEST_QUERIES:
        yield (
            f"any formula that differs on other queries: the data holds only {queries}, so none "
            "could be held out. Scores for more queries, of other lengths, would decide"
        )
    elif held_out.sum() < _FEWEST_HELD_OUT_ROWS:
        yield "any formula that fits these few rows. More rows would decide"


def _of_edges(edges: list[Edge], table: Table) -> Iterator[str]:
    for edge in edges:
        if _chance(edge, table) > _MOST_CHANCE and not edge.is_tight:
            yield (
                f"the same without {show(edge.condition)}, and another rule for those rows: they "
                "are so few that some element would single them out by chance. More would decide"
            )


def _chance(edge: Edge, table: Table) -> float:
    """That some quantity of this kind splits the vectors as the edge does, by luck alone."""
    x = table.evaluate(edge.condition.args[0])
    below, above = len(np.unique(x[edge.below])), len(np.unique(x[edge.above]))
    if find(edge.condition, "field"):
        below, above = len(edge.below), len(edge.above)
    hypotheses = 2 * (table.dim if find(edge.condition, "element") else 3)
    ways = lgamma(below + above + 1) - lgamma(below + 1) - lgamma(above + 1)
    return float(np.exp(log(hypotheses) - ways))


def _has_loose_weights(expr: Expr, table: Table, precision: Precision, tolerance: Array) -> bool:
    """Their tolerance is a whole step. If some rows come near it, fresh ones will pass it."""
    if not (precision.step and has_weights(expr)) or precision.quantisation:
        return False
    return bool(
        (np.abs(table.evaluate(expr) - table.scores) > tolerance - precision.step / 4).any()
    )


def _of_weighted_edges(edges: list[Edge], precision: Precision) -> Iterator[str]:
    """The interval of such an edge is narrower than what fitted weights can be trusted to."""
    for edge in edges:
        if has_weights(edge.condition):
            yield (
                f"the same with slightly other weights: {precision} can't settle on which side of "
                "the branch a pair near its edge lies. Scores with more digits would decide"
            )


def _of_hidden_gates(expr: Expr, table: Table) -> Iterator[str]:
    """Any gate that is large enough takes its rows onto a clamp."""
    if not find(expr, "min", "max"):
        return
    trace = Trace(expr, table)
    for gate in find(expr, "if"):
        holds, shows = table.evaluate(gate.args[0]) > 0, trace.slope(gate) != 0
        if shows.any() and not ((holds & shows).any() and (~holds & shows).any()):
            yield (
                f"the same with another rule for {show(gate.args[0])}: every row on one side of it "
                "lies on a clamp, which hides the rule. Scores off the clamp would decide"
            )


def _of_prefixes(expr: Expr, table: Table, tolerance: Array) -> Iterator[str]:
    for base, lengths in open_lengths(expr, table, tolerance):
        yield (
            f"the same over the first {lengths[0]} dimensions, in the place of {base.value}. "
            "A pair that differs most in the dimensions between would decide"
        )


def _of_weights(expr: Expr, table: Table) -> Iterator[str]:
    """Only the largest gap of a pair shows in its L∞ distance."""
    for base in find(expr, "linf"):
        if base.args and isinstance(base.args[0].value, tuple):
            rows = table.take(np.arange(min(len(table), 20_000)))
            slopes = weight_slopes("linf", *rows.pairs, rows.value(base.args[0]), rows.value(base))
            if len(unseen := np.flatnonzero(~slopes.any(axis=0))):
                yield (
                    f"the same with a lower weight on dimension {unseen[0]}, whose gap is never "
                    "the largest. A pair that differs only there would decide"
                )
