"""An explanation as the `Inference` that callers get."""

import numpy as np

from rankproof.formulas import behaviour, derivation
from rankproof.formulas.domain import describe
from rankproof.formulas.explaining import Explanation
from rankproof.formulas.expressions import COMPARISONS, COS, MEASURES, Expr, find, norm
from rankproof.formulas.known import known_as
from rankproof.formulas.measures import Array
from rankproof.formulas.printing import show
from rankproof.formulas.results import Inference, Point, Row
from rankproof.formulas.search.gates import negated
from rankproof.formulas.table import Table

ROWS_LISTED = 20
_POINTS = 1500


def summarise(found: Explanation, whole: Table, usable: Array) -> Inference:
    """`found` explains the rows `usable` of `whole`."""
    table, noise = found.table, found.noise
    errors = np.nan_to_num(np.abs(noise.residual), nan=np.inf)
    missed = np.flatnonzero(noise.missed)
    missed = usable[missed[np.argsort(-errors[missed], kind="stable")]]
    has_zero = whole.evaluate(norm("q", "norminf")) * whole.evaluate(norm("c", "norminf")) == 0
    missed = np.concatenate([np.setdiff1d(np.flatnonzero(~has_zero), usable), missed])
    explained = np.flatnonzero(~noise.missed)
    some = explained[:: len(explained) // 500 + 1]
    tested = errors[found.held_out] if found.held_out.any() else errors
    inference = Inference(
        verdict="unknown" if len(missed) else found.verdict,
        formula=show(found.expr),
        domain=describe(found.expr, table.dim, found.bounds, found.gates),
        alternatives=[rival.formula for rival in found.rivals] + found.doubts
        or list(map(show, found.coinciding)),
        max_error=number(tested.max()),
        dim=table.dim,
        rows=len(whole),
        held_out_rows=int(found.held_out.sum()),
        noise=noise.size,
        tolerance=float(noise.tolerance[explained].max(initial=0)),
        precision=str(noise.precision or ""),
        steps=derivation.steps(found),
        known_as=known_as(table.take(some), noise.tolerance[some]) if noise.precision else [],
        bounds=found.bounds,
        gates=found.gates,
        rivals=found.rivals,
        unexplained=listed(whole, missed, whole.evaluate(found.expr)) if len(missed) else [],
        unexplained_count=len(missed),
        behaviour=behaviour.observe(found.expr, whole, noise.precision),
        expression=found.expr,
    )
    _add_sample(inference, found, errors)
    return inference


def listed(table: Table, rows: Array, expected: Array) -> list[Row]:
    return [
        Row(
            row,
            table.ids[row] if table.ids else None,
            number(table.scores[row]),
            number(expected[row]),
        )
        for row in rows[:ROWS_LISTED].tolist()
    ]


def number(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _add_sample(inference: Inference, found: Explanation, errors: Array) -> None:
    table = found.table
    fitted = table.evaluate(found.expr)
    rows = np.random.default_rng(0).permutation(len(table))[:_POINTS]
    rows = np.union1d(rows, np.argsort(-errors)[:100])
    rows = rows[np.isfinite(fitted[rows])]
    base = next(iter(find(found.expr, *MEASURES)), COS)
    conditions = find(found.expr, *COMPARISONS)[:2] or find(found.expr, "is")[:5]
    held = np.reshape([table.evaluate(e)[rows] for e in conditions], (len(conditions), len(rows)))
    codes, branches = np.unique(2 ** np.arange(len(conditions)) @ held, return_inverse=True)
    columns = [table.evaluate(COS), np.nan_to_num(table.evaluate(base)), table.scores, fitted]
    inference.base = show(Expr(base.op, value=base.value))
    inference.branches = [_branch(conditions, int(code)) for code in codes]
    inference.sample = list(map(Point, *(x[rows].tolist() for x in columns), branches.tolist()))


def _branch(conditions: list[Expr], code: int) -> str:
    holding = [
        condition if code >> at & 1 else negated(condition)
        for at, condition in enumerate(conditions)
        if code >> at & 1 or condition.op != "is"
    ]
    return " and ".join(map(show, holding)) or ("other rows" if conditions else "all rows")
