"""Gates that the search has written as something else."""

from collections.abc import Iterator
from itertools import chain, permutations

from rankproof.formulas.expressions import ONE, ZERO, Expr, call, walk
from rankproof.formulas.search.growth import indicator, multiplier
from rankproof.formulas.search.sites import all_places, leads
from rankproof.formulas.terms import NUMBERS, factors_of, substitute, sum_of, terms_of, without


def with_plain_gate(expr: Expr) -> Expr | None:
    """The formula with one gate written as a gate, if it has one in disguise."""
    return next(chain(_steps(expr), _multipliers(expr), _offsets(expr)), None)


def _steps(expr: Expr) -> Iterator[Expr]:
    """x / |x| is a step at 0, and so is max(x, 0) to a power of nearly 0."""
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
    for first, second in permutations(terms, 2):
        gates = without(second[1], *first[1])
        if len(gates) == 1 and len(second[1]) > len(first[1]) and leads(first[1]):
            gate, rest = gates[0], [term for term in terms if term not in (first, second)]
            is_shared = any(gate in walk(factor) for _, own in rest for factor in own)
            if _is_gate(gate) and not is_shared:
                held, plain = (first[0] + second[0] * side.value for side in gate.args[1:])
                if abs(plain) > 1e-6 * abs(held):
                    new = multiplier(gate.args[0], held / plain)
                    yield sum_of([*rest, (plain, (*first[1], new))], outermost=True)


def _offsets(expr: Expr) -> Iterator[Expr]:
    """A factor that multiplies no base only adds, and its constants would run away."""
    terms = terms_of(expr)
    for gate in dict.fromkeys(factor for _, own in terms for factor in own):
        is_multiplier = _is_gate(gate) and gate.args[1].op == "param"
        if is_multiplier and not any(gate in own and leads(own) for _, own in terms):
            offset = (gate.args[1].value - 1, (indicator(gate.args[0]),))
            yield substitute(expr, gate, [(1.0, ()), offset])


def _is_gate(factor: Expr) -> bool:
    return factor.op == "if" and all(side.op in NUMBERS for side in factor.args[1:])
