"""From observed scores to a formula and a verdict on it."""

from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from rankproof.formulas import rivals
from rankproof.formulas.domain import bounds_of, gates_of
from rankproof.formulas.doubts import FEWEST_QUERIES, doubts
from rankproof.formulas.expressions import (
    COMPARISONS,
    LIST_OPERATIONS,
    ZERO,
    Expr,
    find,
    lift,
    norm,
    replace,
)
from rankproof.formulas.fitting import Effort
from rankproof.formulas.measures import Array
from rankproof.formulas.noise import Noise, assess
from rankproof.formulas.polish.edges import Edge, blurred, find_edges, with_simplest_edges
from rankproof.formulas.polish.numbers import rarity
from rankproof.formulas.polish.polisher import Polisher, without_fitted_noise, without_spikes
from rankproof.formulas.polish.prefixes import with_roundest_prefixes
from rankproof.formulas.polish.snapping import written_cost
from rankproof.formulas.precision import evident_precision
from rankproof.formulas.results import Bound, Gate, Rival, Verdict
from rankproof.formulas.rounding import (
    ROUNDED_ROWS,
    misrounds,
    with_exact_steps,
    with_rounded_part,
    with_rounded_score,
)
from rankproof.formulas.search.solver import Solver
from rankproof.formulas.table import Table

EFFORT = 80_000
"""Units of work, after which the search gives up."""
_DEAREST_PARTIAL_FIT = 110
"""That is worth simplifying."""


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
    effort: Effort,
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
            again = _find(table, fewer, found.draft, effort)
            if again.noise.missed.sum() >= found.noise.missed.sum():
                break
            found = again
        if found.noise.precision:
            found.expr = with_rounded_score(found.expr, table, found.noise.precision, is_live)
        return found


def _find(table: Table, held_out: Array, start: Expr | None, effort: Effort) -> Explanation:
    if not np.ptp(table.scores):
        flat = lift(table.scores[0])
        doubt = "any formula that is flat here: all scores are equal. Others would decide"
        found = Explanation(table, flat, flat, assess(flat, table), held_out, doubts=[doubt])
        found.bounds = bounds_of(flat, table)
        return found
    training = table.take(np.flatnonzero(~held_out))
    solver = Solver(training, effort)
    draft = solver.solve(start)
    rows = solver.rows
    if evident_precision(table.scores).step and not find(draft, *LIST_OPERATIONS):
        rows = np.union1d(rows, np.arange(len(training))[:: len(training) // ROUNDED_ROWS + 1])
    sample = training.take(rows)
    draft = with_exact_steps(draft, training, effort)
    draft = without_fitted_noise(without_spikes(draft, training), sample)
    noise = assess(draft, sample)
    if not np.isfinite(noise.residual).all():
        return Explanation(table, ZERO, ZERO, assess(ZERO, table), held_out)
    polisher = Polisher(draft, sample, noise)
    is_pile = noise.missed.any() and polisher.fit.cost > _DEAREST_PARTIAL_FIT
    if noise.precision is None or is_pile:
        expr = polisher.written(polisher.fit, thorough=False)
    else:
        expr = polisher.simplest()
    if noise.precision is None or noise.precision.quantisation:
        expr = with_rounded_part(expr, sample)
    expr = (
        with_simplest_edges(expr, table, assess(expr, table).tolerance)
        if find(expr, *COMPARISONS)
        else expr
    )
    found = _judged(expr, polisher.fit.expr, table, held_out)
    if (
        found.fits
        and (rounder := with_roundest_prefixes(expr, table, found.noise.tolerance)) != expr
    ):
        found, expr = _judged(rounder, found.draft, table, held_out), rounder
    if found.noise.precision and not found.fits:
        # The rows outside the sample may show that a gate is on a quantity that goes with this one.
        options = rivals.other_gates(expr, table, found.noise, polisher.words)
        trials = (_judged(each, found.draft, table, held_out) for each in islice(options, 4))
        found = next((trial for trial in trials if trial.fits), found)
        expr = found.expr
    others = rivals.contenders(expr, polisher, table, found.noise) if found.fits else []
    alike = [each for each in others if _only_gates_differ(expr, each)]
    likeliest = min([expr, *alike], key=lambda each: _cost_with_edges(each, table.dim))
    if others and (precision := found.noise.precision) and misrounds(likeliest, table, precision):
        likeliest = next((e for e in others if not misrounds(e, table, precision)), likeliest)
    if likeliest != expr and (simpler := _judged(likeliest, found.draft, table, held_out)).fits:
        found, others = simpler, [expr, *(each for each in others if each != likeliest)]
    if found.noise.precision is not None and found.fits:
        found.rivals, same = rivals.separate(
            found.expr, others, table, found.noise.precision, found.bounds, found.edges
        )
        found.coinciding = rivals.unit_forms(found.expr, table) or same[:3]
        found.doubts = doubts(
            found.expr, table, held_out, found.edges, found.noise.precision, found.noise.tolerance
        )
    return found


def _judged(expr: Expr, draft: Expr, table: Table, held_out: Array) -> Explanation:
    noise = assess(expr, table)
    edges = find_edges(expr, table, noise.tolerance)
    if noise.precision and noise.precision.quantisation:
        edges = [blurred(edge, table, noise.precision.cause) for edge in edges]
    return Explanation(
        table, expr, draft, noise, held_out, edges, bounds_of(expr, table), gates_of(edges)
    )


def _cost_with_edges(expr: Expr, dim: int) -> float:
    """People choose round thresholds, and a quantity that splits the rows by chance has none."""
    edges = [condition.args[1].value for condition in find(expr, *COMPARISONS)]
    return round(written_cost(expr, dim) + 4 * sum(map(rarity, edges)), 1)


def _only_gates_differ(first: Expr, second: Expr) -> bool:
    """So that one draft stands for both."""
    bare = (replace(e, dict.fromkeys(find(e, *COMPARISONS, "is"), ZERO)) for e in (first, second))
    return len(set(bare)) == 1
