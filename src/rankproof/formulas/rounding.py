"""Rounding that is part of a formula, and not of how its scores were printed."""

from collections.abc import Iterator
from copy import copy
from itertools import combinations

import numpy as np

from rankproof.formulas.expressions import (
    COMPARISONS,
    MEASURES,
    Expr,
    call,
    find,
    join,
    parts,
    replace,
    walk,
)
from rankproof.formulas.fitting import Effort
from rankproof.formulas.measures import Array
from rankproof.formulas.noise import assess
from rankproof.formulas.polish.polisher import Polisher
from rankproof.formulas.polish.snapping import written_cost
from rankproof.formulas.precision import Precision, evident_precision
from rankproof.formulas.search.sites import surroundings
from rankproof.formulas.search.solver import Solver
from rankproof.formulas.search.staircases import steps_off
from rankproof.formulas.table import Table
from rankproof.formulas.tape import finite
from rankproof.formulas.terms import (
    Term,
    involves,
    level_and_rest,
    substitute,
    sum_of,
    terms_of,
    times,
)

ROUNDED_ROWS = 1500
"""The last digits of a constant take more rounded scores than its place in the formula does."""
_COARSEST_PRINTING = 0.001
"""Scores on a coarser grid than this are taken to be rounded by the engine, and not by the log."""


def with_exact_steps(draft: Expr, training: Table, effort: Effort) -> Expr:
    """The rest of a formula tells the step of each row. Those are scores to explain in turn."""
    draft = _on_its_grid(draft, training)
    for node in find(draft, "round")[:1]:
        table = training.excerpt[0] if len(training) > ROUNDED_ROWS else training
        step, (off, _) = 10.0 ** -node.args[1].value, steps_off(draft, node, table)
        rows = np.flatnonzero((np.abs(off - np.rint(off)) < 0.3) & (np.abs(off) < 3))
        if len(rows) < len(table) / 4 or (node.args[1].value and not np.rint(off[rows]).any()):
            continue
        per_unit = max((abs(w) for w, own in terms_of(node.args[0]) if own), default=1) / step
        digits = int(np.clip(np.rint(np.log10(per_unit)), 1, 4))
        part = table.take(rows)
        weight, constant = surroundings(draft, node)
        beside = round(constant / weight / step)  # Steps outside the rounding may belong inside.
        part.scores = np.rint(table.evaluate(node) / step + off + beside)[rows] / 10**digits
        solver = Solver(part, Effort(effort.limit / 4))
        inner = solver.solve()
        if assess(inner, part).precision:
            simplest, shift = _simplest_shift(inner, part, digits)
            unit, shift = step * 10**digits, shift + beside / 10**digits
            rounded: list[Term] = [(unit, (call("round", simplest, digits),))]
            return substitute(draft, node, rounded + [(-shift * unit, ())] * bool(shift))
    return draft


def _simplest_shift(inner: Expr, part: Table, digits: int) -> tuple[Expr, float]:
    """Whole steps may stand inside the rounding or outside, and only one place gives simple
    constants. A link tends to have no constant, or to be 0 for equal vectors."""
    equal = Table(part.q, part.q, part.scores, part.lists, part.metadata)
    levels = 0.0, level_and_rest(inner)[0], float(np.median(finite(equal.evaluate(inner))))
    found = []
    for shift in dict.fromkeys(-round(level, digits) for level in levels):
        moved = copy(part)
        moved.scores = (part.scores + shift).round(digits)
        shifted = sum_of([*terms_of(inner), (shift, ())], outermost=True)
        expr = Polisher(shifted, moved, assess(shifted, moved)).simplest()
        misses = _off_by_a_step(expr, moved, 10.0**-digits)
        found.append((misses, written_cost(expr, part.dim), expr, shift))
    return min(found, key=lambda each: each[:2])[2:]


def _on_its_grid(draft: Expr, training: Table) -> Expr:
    """Steps that aren't decimal are a rounded score times a constant."""
    if not _is_odd_grid(evident_precision(training.scores)) or find(draft, "round"):
        return draft
    precision = assess(draft, training).precision
    if precision is None or not _is_odd_grid(precision):
        return draft
    steps = sum_of(times(terms_of(draft), 1 / precision.step))
    return sum_of([(precision.step, (call("round", steps, 0),))], outermost=True)


def _is_odd_grid(precision: Precision) -> bool:
    return bool(precision.step) and not precision.is_decimal


def with_rounded_part(expr: Expr, table: Table) -> Expr:
    """If rounding one part makes the formula exact. It may have too few steps for a sawtooth."""
    printing = evident_precision(table.scores).rounding(table.scores)
    if _is_exact(expr, table, printing):
        return expr
    return next((each for each in _roundings(expr) if _is_exact(each, table, printing / 2)), expr)


def with_rounded_score(expr: Expr, table: Table, precision: Precision, is_live: bool) -> Expr:
    if precision.quantisation or precision.step <= (0 if is_live else _COARSEST_PRINTING):
        return expr
    if _is_odd_grid(precision):
        rounded = precision.step * call("round", expr / precision.step, 0)
    else:
        rounded = call("round", expr, precision.decimals or 0)
    return rounded if _is_exact(rounded, table, 0.0) else expr


def misrounds(expr: Expr, table: Table, precision: Precision) -> bool:
    """Whether the engine's own rounding takes some row to another step than the formula's."""
    is_blurred = precision.quantisation or precision.vector_decimals is not None
    is_coarse = precision.step > _COARSEST_PRINTING and not is_blurred
    return is_coarse and _off_by_a_step(expr, table, precision.step) > 0


def _off_by_a_step(expr: Expr, table: Table, step: float) -> int:
    return int((np.abs(table.evaluate(expr) - table.scores) > 0.501 * step).sum())


def _is_exact(expr: Expr, table: Table, printing: Array | float) -> bool:
    errors = np.abs(table.evaluate(expr) - table.scores)
    return bool(np.mean(errors <= 1e-6 * np.abs(table.scores).mean() + printing) > 0.98)


def _roundings(expr: Expr) -> Iterator[Expr]:
    """The formula with one of its parts rounded."""
    for node in walk(expr):
        if not involves(node, *MEASURES) or node.op in COMPARISONS:
            continue
        operands = parts(node, node.op) if node.op in ("add", "mul") else ()
        groups = [chosen for size in (2, 3) for chosen in combinations(operands, size)]
        for digits in range(5):
            yield replace(expr, {node: call("round", node, digits)})
            for chosen in groups if len(operands) > 2 else ():
                rest = [each for each in operands if each not in chosen]
                rounded = call("round", join(node.op, *chosen), digits)
                yield replace(expr, {node: join(node.op, rounded, *rest)})
