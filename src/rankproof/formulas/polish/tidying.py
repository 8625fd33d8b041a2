"""Algebra on a formula whose constants are fixed, to make it short to read."""

from collections import Counter
from math import prod

from rankproof.formulas.expressions import (
    L2,
    L2SQ,
    MEASURES,
    ONE,
    ZERO,
    Expr,
    call,
    join,
    lift,
    parts,
    rebuild,
    walk,
)
from rankproof.formulas.terms import involves


def tidy(expr: Expr) -> Expr:
    return rebuild(rebuild(rebuild(expr, _simplified), _factored), _simplified)


def is_constant(expr: Expr) -> bool:
    return all(node.args or node.op in ("const", "dim", "pi") for node in walk(expr))


def _simplified(node: Expr) -> Expr:
    args = node.args
    if node.op == "add":
        terms = parts(node, "add")
        total = sum(term.value for term in terms if term.op == "const")
        rest = [term for term in terms if term.op != "const"]
        if total and len(rest) == 1 and rest[0].op == "if" and rest[0].args[1].args:
            condition, *sides = rest[0].args
            return call("if", condition, *(_simplified(side + total) for side in sides))
        rest.sort(key=lambda term: not involves(term, *MEASURES))
        return join("add", lift(total), *rest) if total == 1 else join("add", *rest, lift(total))
    if node.op == "mul":
        return _product(parts(node, "mul"))
    if node.op == "pow":
        return _power(*args)
    if node.op == "if":
        return args[1] if args[1] == args[2] else node
    if node.op == "exp":
        return _exponential(args[0])
    if node.op == "log" and args[0] == ONE:
        return ZERO
    return node


def _product(factors: tuple[Expr, ...]) -> Expr:
    number = prod(factor.value for factor in factors if factor.op == "const")
    counts = Counter(factor for factor in factors if factor.op != "const")
    rest = [
        factor if count == 1 else _power(factor, lift(count)) for factor, count in counts.items()
    ]
    rest.sort(key=lambda each: (not is_constant(each), not involves(each, *MEASURES)))
    varying = [factor for factor in rest if not is_constant(factor)]
    if len(varying) == 1 and varying[0].op == "if" and varying[0].args[1:] == (ONE, ZERO):
        size = join("mul", lift(abs(number)), *rest[:-1] if rest[-1] == varying[0] else ())
        return join("mul", lift(1 if number > 0 else -1), call("if", varying[0].args[0], size, 0))
    if number == 0.5 and [factor.op for factor in rest] == ["add"]:
        return rest[0] / 2
    return join("mul", lift(number), *rest)


def _power(base: Expr, exponent: Expr) -> Expr:
    if exponent == ZERO or base == ONE:
        return ONE
    if exponent == ONE:
        return base
    if (base, exponent) == (L2SQ, lift(0.5)):
        return L2
    return L2SQ if (base, exponent) == (L2, lift(2)) else base**exponent


def _exponential(argument: Expr) -> Expr:
    if argument == ZERO:
        return ONE
    factors = parts(argument, "mul")
    for at, factor in enumerate(factors):
        if factor.op == "log" and factor.args[0].op == "const":
            return factor.args[0] ** join("mul", *factors[:at], *factors[at + 1 :])
    return call("exp", argument)


def _factored(node: Expr) -> Expr:
    """Take out of a sum the factor that most of its terms share, again and again."""
    if node.op != "add":
        return node
    terms = [_signed_factors(term) for term in parts(node, "add")]
    counts = Counter(f for term in terms for f in dict.fromkeys(term) if f != lift(-1))
    shared = [
        factor
        for factor, count in counts.items()
        if count == len(terms) or (count > 1 and not is_constant(factor))
    ]
    if not shared or len(terms) < 2:
        return node
    common = max(shared, key=lambda each: (counts[each], not involves(each, *MEASURES)))
    inside = [
        term[: term.index(common)] + term[term.index(common) + 1 :]
        for term in terms
        if common in term
    ]
    group = _factored(join("add", *(join("mul", *term) for term in inside)))
    taken = group / 2 if common == lift(0.5) else join("mul", group, common)
    return _factored(join("add", taken, *(join("mul", *t) for t in terms if common not in t)))


def _signed_factors(term: Expr) -> list[Expr]:
    factors: list[Expr] = []
    for factor in parts(term, "mul"):
        is_negative = factor.op == "const" and factor.value < 0
        factors += [lift(-1), lift(-factor.value)] if is_negative else [factor]
    return [factor for factor in factors if factor != ONE]
