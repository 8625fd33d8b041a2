"""Gates and links that the search has written as something else."""

from collections.abc import Iterator
from math import copysign, exp, log

from rankproof.formulas.expressions import (
    COMPARISONS,
    MEASURES,
    ONE,
    ZERO,
    Expr,
    call,
    find,
    param,
    replace,
)
from rankproof.formulas.search.growth import indicator, multiplier
from rankproof.formulas.search.sites import all_places, leads
from rankproof.formulas.terms import (
    NUMBERS,
    factors_of,
    level_and_rest,
    substitute,
    sum_of,
    terms_of,
    times,
    without,
)

_STEEP = 50
_LOW_POWER, _HIGH_POWER = 0.02, 7
_SIGMOID_TAIL = 5


def plainer_forms(expr: Expr) -> Iterator[Expr]:
    """The formula with one such part written as what it is."""
    gates = _steps, _ramps, _multipliers, _exponents, _offsets, _faint_multipliers
    for forms in *gates, _limits, _zero_clamps, _hinges:
        yield from forms(expr)


def _limits(expr: Expr) -> Iterator[Expr]:
    """A power that grows tends to an exponential, as do the tails of a sigmoid. A power that
    vanishes tends to a logarithm."""
    for factor in factors_of(expr):
        if factor.op == "sigmoid":
            level, varying = level_and_rest(factor.args[0])
            if varying and _SIGMOID_TAIL < abs(level) < 200:
                way = -copysign(1, level)
                tail = way * exp(-abs(level)), (call("exp", sum_of(times(varying, way))),)
                yield substitute(expr, factor, [tail] + [(1.0, ())] * (level > 0))
        if factor.op == "pow" and factor.args[1].op == "param":
            (level, varying), power = level_and_rest(factor.args[0]), factor.args[1].value
            if abs(power) > _HIGH_POWER and level > 0 and abs(power * log(level)) < 600:
                growth = call("exp", sum_of(times(varying, power / level)))
                yield substitute(expr, factor, [(level**power, (growth,))])
            elif abs(power) < _LOW_POWER and _is_offset(factor, expr):
                yield substitute(expr, factor, [(power, (call("log", factor.args[0]),)), (1.0, ())])


def _zero_clamps(expr: Expr) -> Iterator[Expr]:
    """A fitted limit only comes close to 0, and a score of 0 has no tolerance for the rest."""
    for clamp in find(expr, "min", "max"):
        if clamp.args[1].op == "param" and abs(clamp.args[1].value) < 1e-9:
            yield replace(expr, {clamp: call(clamp.op, clamp.args[0], 0)})


def _hinges(expr: Expr) -> Iterator[Expr]:
    """A branch on a base, with one side flat, is a clamp if the two sides meet."""
    for condition in find(expr, *COMPARISONS):
        base, edge = condition.args
        if base.op not in MEASURES:
            continue
        below, above = (_on_side(expr, condition, at) for at in (1, 2))
        if condition.op.startswith(">"):
            below, above = above, below
        for op, sloping, flat in ("min", below, above), ("max", above, below):
            if base in factors_of(sloping) and base not in factors_of(flat):
                yield substitute(sloping, base, [(1.0, (call(op, base, param(edge.value)),))])


def _on_side(expr: Expr, condition: Expr, at: int) -> Expr:
    """The formula where the condition holds, if `at` is 1, or else where it fails."""
    while choices := [f for f in factors_of(expr) if f.op == "if" and f.args[0] == condition]:
        side = choices[0].args[at]
        simpler = substitute(expr, choices[0], [] if side == ZERO else terms_of(side))
        if simpler == expr:
            break
        expr = simpler
    return expr


def _is_offset(factor: Expr, expr: Expr) -> bool:
    return any(own == (factor,) for place in all_places(expr) for _, own in place.terms)


def _steps(expr: Expr) -> Iterator[Expr]:
    """x / |x| is a step, and so is max(x, 0) to a power of nearly 0."""
    for place in all_places(expr):
        terms = place.terms
        for at, (weight, own) in enumerate(terms):
            for power in own:
                is_inverse = power.op == "pow" and abs(power.args[1].value + 1) < 1e-3
                if is_inverse and power.args[0].op == "abs" and (x := power.args[0].args[0]) in own:
                    rest = without(own, power, x)
                    step = [(2 * weight, (*rest, indicator(call(">", x, 0)))), (-weight, rest)]
                    yield place.put([*terms[:at], *step, *terms[at + 1 :]])
    for factor in factors_of(expr):
        is_flat = factor.op == "pow" and abs(factor.args[1].value) < 1e-3
        if is_flat and factor.args[0].op == "max":
            gate = indicator(call(">", factor.args[0].args[0], 0))
            yield substitute(expr, factor, [(1.0, (gate,))])


def _ramps(expr: Expr) -> Iterator[Expr]:
    """A sigmoid or a clamp at both ends is a step, if no row lies on its slope."""
    for factor in factors_of(expr):
        if factor.op == "sigmoid":
            inner, middle, low, high = factor.args[0], 0.0, 0.0, 1.0
        elif {factor.op, *(each.op for each in factor.args[:1])} == {"min", "max"}:
            inner = factor.args[0].args[0]
            low, high = sorted(each.args[1].value for each in (factor, factor.args[0]))
            middle = (low + high) / 2
        else:
            continue
        level, varying = level_and_rest(inner)
        if [len(own) for _, own in varying] == [1]:
            rate, (x,) = varying[0]
            if abs(rate) > _STEEP * (high - low) or (rate and not leads((x,))):
                gate = indicator(call(">" if rate > 0 else "<", x, (middle - level) / rate))
                yield substitute(expr, factor, [(high - low, (gate,)), (low, ())])


def _multipliers(expr: Expr) -> Iterator[Expr]:
    """a + b * gate is one factor with two values, and so it is with a base in both terms."""
    for factor in factors_of(expr):
        terms = terms_of(factor) if factor.op == "add" else []
        sides = sorted(terms, key=lambda term: len(term[1]))
        if [len(own) for _, own in sides] == [0, 1] and sides[1][1][0].args[1:] == (ONE, ZERO):
            plain, extra, gate = sides[0][0], sides[1][0], sides[1][1][0]
            if plain:
                new = multiplier(gate.args[0], 1 + extra / plain)
                yield substitute(expr, factor, [(plain, (new,))])
    terms = terms_of(expr)
    weights = {frozenset(own): weight for weight, own in terms}
    for gate in filter(_is_gate, dict.fromkeys(f for _, own in terms for f in own)):
        twins = {frozenset(own) - {gate}: weight for weight, own in terms if gate in own}
        led = [twin for twin in twins if leads(tuple(twin))]
        if led and weights.keys() >= twins.keys():
            held, plain = (weights[led[0]] + twins[led[0]] * side.value for side in gate.args[1:])
            if abs(plain) > 1e-6 * abs(held):
                new, ungated = multiplier(gate.args[0], held / plain), gate.args[2].value
                kept = [(w, own, twins.get(frozenset(own))) for w, own in terms if gate not in own]
                merged = [
                    (weight, own) if twin is None else (weight + twin * ungated, (*own, new))
                    for weight, own, twin in kept
                ]
                yield sum_of(merged, outermost=True)


def _exponents(expr: Expr) -> Iterator[Expr]:
    """A gate that adds to an exponent multiplies the power."""
    for factor in factors_of(expr):
        terms = terms_of(factor.args[0]) if factor.op == "exp" else []
        for at, (size, own) in enumerate(terms if len(terms) > 1 else ()):
            if [each.args[1:] for each in own] == [(ONE, ZERO)] and abs(size) < 200:
                rest = call("exp", sum_of(terms[:at] + terms[at + 1 :]))
                yield substitute(
                    expr, factor, [(1.0, (rest, multiplier(own[0].args[0], exp(size))))]
                )


def _offsets(expr: Expr) -> Iterator[Expr]:
    """A factor that multiplies no base only adds, and its constants would run away."""
    terms = terms_of(expr)
    for gate in dict.fromkeys(factor for _, own in terms for factor in own):
        is_multiplier = _is_gate(gate) and gate.args[1].op == "param"
        if is_multiplier and not any(gate in own and leads(own) for _, own in terms):
            offset = (gate.args[1].value - 1, (indicator(gate.args[0]),))
            yield substitute(expr, gate, [(1.0, ()), offset])


def _faint_multipliers(expr: Expr) -> Iterator[Expr]:
    """A factor of nearly 1 on a huge constant is an offset."""
    terms = terms_of(expr)
    gates = [each for each in factors_of(expr) if _is_gate(each) and each.args[2] == ONE]
    faint = [gate for gate in gates if abs(gate.args[1].value - 1) < 1e-3]
    offsets = [
        (weight * (own[0].args[1].value - 1), (indicator(own[0].args[0]),))
        for weight, own in terms
        if len(own) == 1 and own[0] in faint
    ]
    if offsets:
        yield sum_of([*((w, without(own, *faint)) for w, own in terms), *offsets], outermost=True)


def _is_gate(factor: Expr) -> bool:
    return factor.op == "if" and all(side.op in NUMBERS for side in factor.args[1:])
