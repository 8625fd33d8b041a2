"""Ways to write one formula that differ only in where its constants sit.

`2 / (2 + 4x)` and `1 / (1 + 2x)` fit alike, and only one of them has simple constants.
"""

from collections.abc import Iterator
from contextlib import suppress
from math import exp, log

from rankproof.formulas.expressions import (
    CHORD,
    COMPARISONS,
    MEASURES,
    ONE,
    ZERO,
    Expr,
    call,
    find,
    join,
    param,
    replace,
    with_args,
)
from rankproof.formulas.fitting import same_split
from rankproof.formulas.search.gates import negated
from rankproof.formulas.search.sites import surroundings
from rankproof.formulas.search.vocabulary import Vocabulary
from rankproof.formulas.terms import (
    Term,
    factors_of,
    involves,
    level_and_rest,
    substitute,
    sum_of,
    terms_of,
    times,
)


def rescalings(expr: Expr, factor: Expr, words: Vocabulary) -> Iterator[Expr]:
    """The formula with `factor` written in each of its other ways."""
    if factor.op == "if" and factor.args[2] in (ZERO, ONE) and not factor.args[1].args:
        yield from _other_references(expr, factor, words)
        yield from _as_branches(expr, factor)
        return
    weight, constant = surroundings(expr, factor)
    branches = [each for each in find(expr, *COMPARISONS) if each.args[0] == factor]
    with suppress(ArithmeticError):  # A form whose constants are beyond float64 isn't simpler.
        for new in _forms(factor, weight, constant):
            moved = {each: same_split(each, new[0][1][0], words.table) for each in branches}
            yield substitute(replace(expr, moved), factor, new)


def _forms(factor: Expr, weight: float, constant: float) -> Iterator[list[Term]]:
    op, args = factor.op, factor.args
    if op in MEASURES and args and isinstance(args[0].value, tuple):
        yield from _weight_scales(factor, weight)
    if not args or op in (*MEASURES, "rank") or factor == CHORD:
        return
    total = factor if op == "add" else args[0]
    inner, (shift, varying) = terms_of(total), level_and_rest(total)
    scales = [1 / own for own, _ in inner if own]
    if op == "add":
        for scale in [*scales, weight]:
            yield [(1 / scale, (sum_of(_scaled(inner, scale)),))]
    elif op == "if":
        branches = [terms_of(branch) for branch in args[1:]]
        sides = [sum_of([*times(branch, weight), (constant, ())]) for branch in branches]
        yield [(1 / weight, (call("if", args[0], *sides),)), (-constant / weight, ())]
    elif op == "pow" and (len(inner) > 1 or inner[0][0] != 1):
        power = args[1].value
        absorbing = [abs(weight) ** (1 / power)] if abs(power) > 0.1 else []
        for scale in [*map(abs, scales), *absorbing]:
            yield [(scale**-power, (sum_of(_scaled(inner, scale)) ** args[1],))]
    elif op == "log":
        for scale in [*map(abs, scales), exp(min(constant / weight, 200)) or 1.0]:
            new, level = call("log", sum_of(_scaled(inner, scale))), -log(scale)
            if abs(level) > 1e-6:
                yield [(level, (sum_of([(1 / level, (new,)), (1.0, ())]),))]
            yield [(1.0, (new,)), (level, ())]
    elif op in ("abs", "minmax") and varying:
        kept = inner if op == "abs" else varying
        for scale in (abs(1 / own) for own, factors in kept if own and factors):
            new = call(op, sum_of(_scaled(kept, scale)))
            yield [(1 / scale if op == "abs" else 1.0, (new,))]
    elif op == "exp":
        for new_shift in (0.0, shift + log(abs(weight))):
            if abs(shift - new_shift) < 200:
                new = call("exp", sum_of(varying + [(new_shift, ())] * bool(new_shift)))
                yield [(exp(shift - new_shift), (new,))]
    elif op == "sigmoid":
        yield [(-1.0, (call(op, sum_of(times(inner, -1))),)), (1.0, ())]
    elif op in ("min", "max"):
        for scale, offset in [(weight, constant), *((s, -shift * s) for s in scales[:1])]:
            yield [(1 / scale, (_moved_clamp(factor, scale, offset),)), (-offset / scale, ())]


def _moved_clamp(clamp: Expr, scale: float, offset: float) -> Expr:
    """`scale * clamp + offset`, as a clamp."""
    inner = terms_of(clamp.args[0])
    if len(inner) == 1 and inner[0][0] == 1 and [f.op for f in inner[0][1]] in (["min"], ["max"]):
        moved = _moved_clamp(inner[0][1][0], scale, offset)
    else:
        moved = sum_of(_scaled(inner, scale) + [(offset, ())] * bool(offset))
    op = clamp.op if scale > 0 else {"min": "max", "max": "min"}[clamp.op]
    limit = clamp.args[1].value * scale + offset
    return call(op, moved, param(limit) if limit else 0)


def _weight_scales(measure: Expr, outer: float) -> Iterator[list[Term]]:
    weights = measure.args[0].value
    degree = {"cos": 0.0, "l2": 0.5}.get(measure.op, 1.0)
    sizes = [max(weights, key=abs), weights[0], min(weights, key=abs), sum(weights) / len(weights)]
    for scale in [1 / size for size in sizes if size] + [abs(outer) ** (1 / (degree or 1))]:
        if scale > 0 or degree == 1:
            new = with_args(measure, (param(tuple([each * scale for each in weights])),))
            yield [(scale**-degree, (new,))]


def _scaled(terms: list[Term], scale: float) -> list[Term]:
    return [(1.0 if abs(w - 1) < 1e-14 else w, factors) for w, factors in times(terms, scale)]


def _as_branches(expr: Expr, gate: Expr) -> Iterator[Expr]:
    """A gate on a base, as a line on each side of it. Two simple lines seldom cross simply."""
    condition, *values = gate.args
    terms = terms_of(expr)
    inside = [term for term in terms if gate in term[1] or not term[1]]
    if not involves(condition, *MEASURES) or not any(len(own) > 1 for _, own in inside):
        return
    outside = [term for term in terms if term not in inside]
    sides = (substitute(sum_of(inside), gate, [(value.value, ())]) for value in values)
    yield join("add", call("if", condition, *sides), sum_of(outside, outermost=True))


def _other_references(expr: Expr, gate: Expr, words: Vocabulary) -> Iterator[Expr]:
    """Another group of rows as the one that the gate leaves alone."""
    condition, gated, plain = gate.args
    if condition.op != "is":
        if plain == ZERO:
            new = [(1.0, ()), (-1.0, (call("if", negated(condition), 1, 0),))]
            yield substitute(expr, gate, new)
        elif gated.value:
            flipped = call("if", negated(condition), param(1 / gated.value), 1)
            yield substitute(expr, gate, [(gated.value, (flipped,))])
        return
    gated_levels = {each.args[0] for each in factors_of(expr) if each.op == "if"}
    unused = [each for each in words.categories.get(condition.name, ()) if each not in gated_levels]
    if len(unused) == 1:
        yield replace(expr, {condition: unused[0]})
