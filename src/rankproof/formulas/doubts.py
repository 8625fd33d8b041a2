"""Why the data can't settle a formula that fits it, even with no rival at hand."""

from collections.abc import Iterator
from math import lgamma, log

import numpy as np

from rankproof.formulas.expressions import Expr, find
from rankproof.formulas.measures import Array, weight_slopes
from rankproof.formulas.polish.edges import Edge
from rankproof.formulas.precision import Precision
from rankproof.formulas.printing import show
from rankproof.formulas.search.solver import is_suspect
from rankproof.formulas.table import Table

FEWEST_QUERIES = 3
_FEWEST_HELD_OUT_ROWS = 4
_MOST_CHANCE = 0.05


def doubts(
    expr: Expr, table: Table, held_out: Array, edges: list[Edge], precision: Precision
) -> list[str]:
    """Each is phrased as what else would fit, and what would decide."""
    found = [*_of_few_rows(table, held_out), *_of_edges(edges, table), *_of_weights(expr, table)]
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
