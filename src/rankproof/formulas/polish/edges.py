"""Where the edge of each gate lies, by the evidence of every row."""

from dataclasses import dataclass

import numpy as np

from rankproof.formulas.expressions import COMPARISONS, Expr, call, find, replace
from rankproof.formulas.measures import Array
from rankproof.formulas.polish.numbers import shortest_decimal
from rankproof.formulas.quantisers import blur
from rankproof.formulas.search.gates import outcomes
from rankproof.formulas.table import Table


@dataclass
class Edge:
    """The rows that lie on either side of a condition's edge, and tell its outcomes apart."""

    condition: Expr
    below: Array
    above: Array
    low: float
    high: float

    @property
    def simplest_condition(self) -> Expr:
        """An edge that lies on an observation is on that observation's side."""
        threshold = shortest_decimal(self.low, self.high)
        if self.condition.op.startswith("<"):
            op = "<=" if threshold == self.low else "<"
        else:
            op = ">=" if threshold == self.high else ">"
        return call(op, self.condition.args[0], threshold)

    @property
    def is_tight(self) -> bool:
        """No float32 lies between the two sides."""
        return self.high - self.low <= 2.0**-22 * max(abs(self.low), abs(self.high), 1e-30)


def votes(expr: Expr, condition: Expr, table: Table, tolerance: Array) -> Array:
    """1 for a row that matches only if the condition holds, and -1 only if it doesn't."""
    held, failed = (np.abs(each - table.scores) for each in outcomes(expr, condition, table))
    held, failed = np.nan_to_num(held, nan=np.inf), np.nan_to_num(failed, nan=np.inf)
    # The tolerance was derived for one of the two outcomes, and the other may need more.
    decisive = (np.minimum(held, failed) <= 8 * tolerance) & (np.maximum(held, failed) > tolerance)
    return np.where(decisive, np.sign(failed - held), 0.0)


def find_edge(expr: Expr, condition: Expr, table: Table, tolerance: Array) -> Edge | None:
    for_below = votes(expr, condition, table, tolerance) * (1 if condition.op[0] == "<" else -1)
    x = table.evaluate(condition.args[0])
    rows = np.flatnonzero((for_below != 0) & np.isfinite(x))
    rows = rows[np.argsort(x[rows], kind="stable")]
    can_cut = np.diff(x[rows]) > 0
    if not can_cut.any():
        return None
    cut = int(np.argmax(np.where(can_cut, np.cumsum(for_below[rows])[:-1], -np.inf))) + 1
    return Edge(condition, rows[:cut], rows[cut:], float(x[rows[cut - 1]]), float(x[rows[cut]]))


def find_edges(expr: Expr, table: Table, tolerance: Array) -> list[Edge]:
    found = [find_edge(expr, each, table, tolerance) for each in find(expr, *COMPARISONS)]
    return [edge for edge in found if edge]


def with_simplest_edges(expr: Expr, table: Table, tolerance: Array) -> Expr:
    for _ in range(2):  # A row may be on the wrong side of two edges at once.
        edges = find_edges(expr, table, tolerance)
        expr = replace(expr, {edge.condition: edge.simplest_condition for edge in edges})
    return expr


def blurred(edge: Edge, table: Table, cause: str) -> Edge:
    """The engine may test the stored vector, so an edge is no sharper than the quantisation."""
    if edge.is_tight:
        return edge
    nearest = table.take(np.concatenate([edge.below[-10:], edge.above[:10]]))
    margin = blur(edge.condition.args[0], nearest, cause)
    return Edge(edge.condition, edge.below, edge.above, edge.low - margin, edge.high + margin)
