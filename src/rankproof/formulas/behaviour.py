"""What an engine does apart from scoring, read from the lists that it returned."""

from itertools import pairwise

import numpy as np

from rankproof.formulas.expressions import LIST_OPERATIONS, MEASURES, Expr, find, norm
from rankproof.formulas.measures import Array
from rankproof.formulas.precision import FLOAT32, Precision
from rankproof.formulas.results import Behaviour, Ties, ZeroVector
from rankproof.formulas.search.vocabulary import by_similarity
from rankproof.formulas.table import Table
from rankproof.formulas.tape import Trace


def observe(expr: Expr, table: Table, precision: Precision | None) -> Behaviour:
    downward = sorts_downward(table)
    seen = Behaviour(ordered_by=_other_order(expr, table))
    if downward is None:
        seen.higher_is_better = _rises_with_similarity(
            expr, table.take(np.arange(len(table))[:500])
        )
    else:
        seen.higher_is_better, seen.ties = downward, _logged_ties(table)
    zero_query, zero_candidate = (table.evaluate(norm(side, "norminf")) == 0 for side in "qc")
    seen.zero_query, seen.zero_candidate = (
        zero_outcome(expr, table.take(np.flatnonzero(rows)), precision)
        for rows in (zero_query & ~zero_candidate, zero_candidate & ~zero_query)
    )
    return seen


def _steps(table: Table, values: Array) -> Array:
    """From each row to the next in its list."""
    order = np.argsort(table.lists, kind="stable")
    return np.diff(values[order])[np.diff(table.lists[order]) == 0]  # type: ignore[no-any-return]


def _other_order(expr: Expr, table: Table) -> Expr | None:
    """A store may sort by its raw measure, and then map it to scores that aren't in order."""
    steps = _steps(table, table.scores)
    if len(steps) < 20 or not ((steps > 0).any() and (steps < 0).any()):
        return None
    for base in find(expr, *MEASURES):
        values = table.evaluate(by_similarity(base))
        if _steps(table, values).max() <= 1e-5 * np.abs(values).mean():
            return by_similarity(base)
    return None


def sorts_downward(table: Table) -> bool | None:
    """Whether the rows of each list come highest first. None if they aren't sorted."""
    steps = _steps(table, table.scores)
    rises, falls = int((steps > 0).sum()), int((steps < 0).sum())
    if rises + falls < 8 or min(rises, falls) > (rises + falls) / 20:
        return None
    return falls > rises


def _rises_with_similarity(expr: Expr, table: Table) -> bool:
    trace = Trace(expr, table)
    pull = 0.0
    for node in trace.nodes:
        if node.op in MEASURES and trace.reaches(node):
            nearer = 1 if by_similarity(node) == node else -1
            pull += nearer * float(np.median(trace.slope(node)) * np.nanstd(trace.value(node)))
    return pull >= 0


def _logged_ties(table: Table) -> Ties | None:
    """A log shows the ids of tied hits, but not the order in which they went in."""
    if table.ids is None or len({type(each) for each in table.ids}) > 1:
        return None
    rising = [
        table.ids[first] < table.ids[second]
        for rows in table.groups[:1000]
        for first, second in pairwise(rows.tolist())
        if table.scores[first] == table.scores[second]
    ]
    if len(rising) < 8 or 0 < sum(rising) < len(rising):
        return None
    return "ascending id" if rising[0] else "descending id"


def zero_outcome(expr: Expr, rows: Table, precision: Precision | None) -> ZeroVector | None:
    """What rows with a zero vector on one side have in common."""
    if not len(rows):
        return None
    scores, expected = rows.scores, rows.evaluate(expr)
    tolerance = (precision or Precision(FLOAT32)).tolerance(expr, rows)
    is_constant = np.ptp(scores) == 0 and not find(expr, *LIST_OPERATIONS)
    constant = float(scores[0]) + 0.0 if is_constant else None
    if (np.abs(scores - expected) <= tolerance).all():
        return ZeroVector("formula", constant)
    if not np.isfinite(scores).any():
        return ZeroVector("nan")
    return ZeroVector("other" if constant is None else "constant", constant)
