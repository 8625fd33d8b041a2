"""Clamps for a formula that was found on the rows that no clamp touches."""

from collections.abc import Iterator

import numpy as np

from rankproof.formulas.expressions import MEASURES, Expr, call, param
from rankproof.formulas.measures import Array
from rankproof.formulas.table import Table
from rankproof.formulas.terms import Term, factors_of, substitute, sum_of, terms_of


def plateaus(scores: Array) -> Iterator[float]:
    """Values that far more rows have than their neighbours do, as under a clamp."""
    values, counts = np.unique(scores, return_counts=True)
    if len(values) < 10:
        return
    for at in np.argsort(-counts)[:4].tolist():
        around = np.delete(counts[max(at - 3, 0) : at + 4], min(at, 3))
        if counts[at] >= 3 and counts[at] > 2.5 * around.max() + 2 * (around.max() > 1):
            yield float(values[at])


def opened(expr: Expr, table: Table) -> Expr:
    """Each clamp and choice in the form that it takes on most of these rows."""
    for _ in factors_of(expr):
        for factor in factors_of(expr):
            values = table.evaluate(factor)
            sides = {"if": factor.args[1:], "min": factor.args[:1], "max": factor.args[:1]}
            taken = [
                s for s in sides.get(factor.op, ()) if (table.evaluate(s) == values).mean() > 0.9
            ]
            if taken:
                expr = substitute(expr, factor, terms_of(taken[0]))
                break
    return expr


def of_score(expr: Expr, levels: list[float]) -> Iterator[Expr]:
    yield expr
    limits = [(op, level) for op in ("max", "min") for level in levels]
    pairs = [[("max", low), ("min", high)] for low in levels for high in levels if low < high]
    for chosen in [[limit] for limit in limits] + pairs:
        clamped = sum_of(terms_of(expr))
        for op, level in chosen:
            clamped = call(op, clamped, param(level))
        yield sum_of([(1.0, (clamped,))], outermost=True)


def of_inputs(expr: Expr, on_slope: Table) -> Iterator[Expr]:
    """A base or a field stops where these rows end: everywhere, or where no link bends it."""
    for quantity in factors_of(expr):
        if quantity.op in (*MEASURES, "field") and len(on_slope):
            x = on_slope.evaluate(quantity)
            bare = [term for term in terms_of(expr) if quantity in term[1]]
            rest = [term for term in terms_of(expr) if term not in bare]
            for op, limit in ("max", x.min()), ("min", x.max()):
                clamp: list[Term] = [(1.0, (call(op, quantity, param(limit)),))]
                yield substitute(expr, quantity, clamp)
                if bare and rest and quantity in factors_of(sum_of(rest)):
                    clamped = terms_of(substitute(sum_of(bare), quantity, clamp))
                    yield sum_of([*clamped, *rest], outermost=True)
