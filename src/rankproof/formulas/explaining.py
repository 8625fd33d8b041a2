"""From observed scores to a formula and a verdict on it."""

from dataclasses import dataclass, field
from math import lgamma, log

import numpy as np

from rankproof.formulas import rivals
from rankproof.formulas.domain import bounds_of, gates_of
from rankproof.formulas.expressions import COMPARISONS, ZERO, Expr, call, find, lift, norm
from rankproof.formulas.measures import Array
from rankproof.formulas.noise import Noise, assess
from rankproof.formulas.polish.edges import Edge, find_edges, with_simplest_edges
from rankproof.formulas.polish.polisher import Polisher, roundings, without_fitted_noise
from rankproof.formulas.printing import show
from rankproof.formulas.results import Bound, Gate, Rival, Verdict
from rankproof.formulas.search.solver import Solver
from rankproof.formulas.table import Table

EFFORT = 50_000
"""Fitting iterations, after which the search gives up."""
FEWEST_QUERIES = 3
_FEWEST_HELD_OUT_ROWS = 4
_MOST_CHANCE = 0.05
_COARSEST_PRINTING = 0.001
"""Scores on a coarser grid than this are taken to be rounded by the engine, and not by the log."""


@dataclass
class Explanation:
    """A formula for `table`, which holds only finite scores of non-zero vectors."""

    table: Table
    expr: Expr
    draft: Expr
    """With its constants still free, for the search to go on from."""
    noise: Noise
    held_out: Array
    edges: list[Edge] = field(default_factory=list)
    bounds: list[Bound] = field(default_factory=list)
    gates: list[Gate] = field(default_factory=list)
    rivals: list[Rival] = field(default_factory=list)
    coinciding: list[Expr] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """Why the data can't settle a formula that fits it."""

    @property
    def fits(self) -> bool:
        return self.noise.precision is not None and not self.noise.missed.any()

    @property
    def verdict(self) -> Verdict:
        if self.noise.precision is None or not self.fits:
            return "unknown"
        if self.rivals or self.doubts:
            return "ambiguous"
        return "approximate" if self.noise.precision.quantisation else "exact"


def usable_rows(table: Table) -> Array:
    lengths = table.evaluate(norm("q")) * table.evaluate(norm("c"))
    return np.flatnonzero(np.isfinite(table.scores) & (lengths > 0) & (lengths < np.inf))


def hold_out(table: Table) -> Array:
    """A quarter of the queries with all their rows or, given too few queries, of the rows."""
    used, groups = table.q.distinct
    if len(used) < FEWEST_QUERIES:
        groups = np.arange(len(table))
    count = int(groups.max()) + 1
    return np.isin(groups, np.random.default_rng(1).permutation(count)[: (count + 1) // 4])


def explain(
    table: Table,
    held_out: Array,
    *,
    start: Expr | None = None,
    effort: int = EFFORT,
    is_live: bool = False,
) -> Explanation:
    with np.errstate(all="ignore"):
        found = _find(table, held_out, start, effort)
        for _ in range(2):
            # Something occurs only among the held-out queries. Half of those show it to the
            # search, and the rest still test the outcome.
            lists = np.unique(table.q.rows[found.noise.missed & found.held_out])
            if found.noise.precision is None or not len(lists):
                break
            if (found.noise.missed & ~found.held_out).sum() > 10:
                break
            fewer = found.held_out & ~np.isin(table.q.rows, lists[::2])
            again = _find(table, fewer, found.draft, effort // 3)
            if again.noise.missed.sum() >= found.noise.missed.sum():
                break
            found = again
        _round_as_the_engine_does(found, is_live)
        return found


def _find(table: Table, held_out: Array, start: Expr | None, effort: int) -> Explanation:
    if not np.ptp(table.scores):
        flat = lift(table.scores[0])
        doubt = "any formula that is flat here: all scores are equal. Others would decide"
        found = Explanation(table, flat, flat, assess(flat, table), held_out, doubts=[doubt])
        found.bounds = bounds_of(flat, table)
        return found
    training = table.take(np.flatnonzero(~held_out))
    solver = Solver(training, effort)
    draft = solver.solve(start)
    sample = training.take(solver.rows)
    draft = without_fitted_noise(draft, sample)
    noise = assess(draft, sample)
    if not np.isfinite(noise.residual).all():
        return Explanation(table, ZERO, ZERO, assess(ZERO, table), held_out)
    polisher = Polisher(draft, sample, noise)
    expr = (
        polisher.simplest() if noise.precision else polisher.written(polisher.fit, thorough=False)
    )
    if noise.precision is None or noise.precision.quantisation:
        expr = next((each for each in roundings(expr) if _is_exact(each, sample)), expr)
    expr = (
        with_simplest_edges(expr, table, assess(expr, table).tolerance)
        if find(expr, *COMPARISONS)
        else expr
    )
    noise = assess(expr, table)
    found = Explanation(table, expr, polisher.fit.expr, noise, held_out)
    found.edges = find_edges(expr, table, noise.tolerance)
    found.bounds, found.gates = bounds_of(expr, table), gates_of(found.edges)
    if noise.precision is not None and found.fits:
        others = rivals.contenders(expr, polisher, table, noise)
        found.rivals, same = rivals.separate(
            expr, others, table, noise.precision, found.bounds, found.edges
        )
        found.coinciding = rivals.unit_forms(expr, table) or same[:3]
        found.doubts = _doubts(found)
    return found


def _is_exact(expr: Expr, table: Table) -> bool:
    errors = np.abs(table.evaluate(expr) - table.scores)
    return bool(np.mean(errors <= 1e-6 * np.abs(table.scores).mean()) > 0.98)


def _round_as_the_engine_does(found: Explanation, is_live: bool) -> None:
    precision = found.noise.precision
    if precision is None or precision.quantisation or not precision.step:
        return
    if not is_live and precision.step <= _COARSEST_PRINTING:
        return
    if precision.decimals is not None and precision.step == 10.0**-precision.decimals:
        rounded = call("round", found.expr, precision.decimals)
    else:
        rounded = precision.step * call("round", found.expr / precision.step, 0)
    if _is_exact(rounded, found.table):
        found.expr = rounded


def _doubts(found: Explanation) -> list[str]:
    table, doubts = found.table, []
    queries = len(table.q.distinct[0])
    if queries < FEWEST_QUERIES:
        doubts.append(
            f"any formula that differs on other queries: the data holds only {queries}, so none "
            "could be held out. Scores for more queries, of other lengths, would decide"
        )
    elif found.held_out.sum() < _FEWEST_HELD_OUT_ROWS:
        doubts.append("any formula that fits these few rows. More rows would decide")
    for edge in found.edges:
        if _chance(edge, table) > _MOST_CHANCE and not edge.is_tight:
            doubts.append(
                f"the same without {show(edge.condition)}, and another rule for those rows: they "
                "are so few that some element would single them out by chance. More would decide"
            )
    return doubts


def _chance(edge: Edge, table: Table) -> float:
    """That some quantity of this kind splits the vectors as the edge does, by luck alone."""
    x = table.evaluate(edge.condition.args[0])
    below, above = len(np.unique(x[edge.below])), len(np.unique(x[edge.above]))
    if find(edge.condition, "field"):
        below, above = len(edge.below), len(edge.above)
    hypotheses = 2 * (table.dim if find(edge.condition, "element") else 3)
    ways = lgamma(below + above + 1) - lgamma(below + 1) - lgamma(above + 1)
    return float(np.exp(log(hypotheses) - ways))
