"""An expression seen as a weighted sum of products, and rewritten in that form."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from math import log

from rankproof.formulas.expressions import (
    CHORD,
    COMPARISONS,
    MEASURES,
    NORMS,
    ONE,
    QUANTITIES,
    Expr,
    find,
    join,
    param,
    parts,
    walk,
    with_args,
)

Term = tuple[float, tuple[Expr, ...]]
"""A weight, and the factors that it multiplies."""
NUMBERS = ("const", "param")
_CURVES = ("pow", "exp", "log", "sigmoid", "acos", "abs")
_FUNCTIONS = (*_CURVES, "min", "max", "minmax")
_remembered = lru_cache(2048)  # The moves from one formula share most of their parts.


def terms_of(total: Expr) -> list[Term]:
    found = []
    for term in parts(total, "add"):
        weight, factors = 1.0, []
        for factor in parts(term, "mul"):
            if factor.op in NUMBERS:
                weight *= factor.value
            else:
                factors.append(factor)
        found.append((weight, tuple(factors)))
    return found


def level_and_rest(total: Expr) -> tuple[float, list[Term]]:
    """The constant of a sum, and its other terms."""
    terms = terms_of(total)
    return sum(weight for weight, own in terms if not own), [term for term in terms if term[1]]


def sum_of(terms: Iterable[Term], *, outermost: bool = False) -> Expr:
    """Merge like terms and free their weights. Inside a function, a weight of 1 stays fixed."""
    merged: dict[tuple[int, ...], Term] = {}
    for weight, factors in terms:
        key = tuple(sorted(map(hash, factors)))
        earlier, factors = merged.get(key, (0.0, factors))
        merged[key] = earlier + weight, factors
    return join(
        "add",
        *(
            join("mul", ONE if weight == 1 and not outermost else param(weight), *factors)
            for weight, factors in merged.values()
        ),
    )


def times(terms: Iterable[Term], weight: float = 1.0, *factors: Expr) -> list[Term]:
    return [(weight * own, (*others, *factors)) for own, others in terms]


def without(factors: tuple[Expr, ...], *unwanted: Expr) -> tuple[Expr, ...]:
    return tuple([factor for factor in factors if factor not in unwanted])


def sum_positions(factor: Expr) -> tuple[int, ...]:
    """Which arguments of a factor are sums in their own right."""
    if factor.op == "if":
        return tuple(at for at in (1, 2) if factor.args[at].op not in NUMBERS)
    return (0,) if factor.op in _FUNCTIONS else ()


def places(total: Expr) -> Iterator[tuple[Expr, int | None]]:
    """Every sum within `total`: a factor and an argument's position, or None for the factor."""
    for factor in factors_of(total):
        if factor.op == "add":
            yield factor, None
        for at in sum_positions(factor):
            yield factor, at


def factors_of(total: Expr) -> list[Expr]:
    """The distinct factors at every depth, outermost first."""
    found = list(dict.fromkeys(factor for _, factors in terms_of(total) for factor in factors))
    for factor in found:
        inner = [factor] if factor.op == "add" else [factor.args[i] for i in sum_positions(factor)]
        for each in inner:
            fresh = [f for _, factors in terms_of(each) for f in factors if f not in found]
            found.extend(dict.fromkeys(fresh))
    return found


def substitute(total: Expr, old: Expr, new: list[Term]) -> Expr:
    """Put the sum `new` in place of the factor `old`, at every depth, and multiply out."""
    done: dict[Expr, Expr] = {}

    def in_sum(expr: Expr, outermost: bool = False) -> Expr:
        terms: list[Term] = []
        for weight, factors in terms_of(expr):
            rest = [in_factor(factor) for factor in without(factors, old)]
            terms += times(new, weight, *rest) if old in factors else [(weight, tuple(rest))]
        return sum_of(terms, outermost=outermost)

    def in_factor(factor: Expr) -> Expr:
        if not factor.args or old not in walk(factor):
            return factor
        if factor not in done:
            inner = sum_positions(factor)
            args = [in_sum(arg) if at in inner else arg for at, arg in enumerate(factor.args)]
            done[factor] = in_sum(factor) if factor.op == "add" else with_args(factor, tuple(args))
        return done[factor]

    return in_sum(total, True)


def involves(expr: Expr, *ops: str) -> bool:
    """Whether the value of `expr` is computed from one of `ops`, its conditions apart."""
    return not _operations(expr).isdisjoint(ops)


@_remembered
def _operations(expr: Expr) -> frozenset[str]:
    inner = expr.args[1:] if expr.op == "if" else expr.args
    return frozenset([expr.op]).union(*map(_operations, inner))


def has_weights(expr: Expr) -> bool:
    """Whether it holds a number for each dimension."""
    return any(isinstance(node.value, tuple) for node in find(expr, *NUMBERS))


def sides_of(expr: Expr) -> set[str]:
    """What it reads: "q" or "c" for one vector alone, and "" for a base or metadata."""
    leaves = find(expr, *QUANTITIES)
    return {leaf.name if leaf.op in (*NORMS, "element") else "" for leaf in leaves}


@_remembered
def depth(expr: Expr) -> int:
    """How many links lie one inside another, at most."""
    if expr.op in MEASURES:
        return 0
    inner = expr.args[1:] if expr.op == "if" else expr.args
    return max(map(depth, inner), default=0) + (expr.op in (*_FUNCTIONS, "if"))


def contrivances(expr: Expr) -> int:
    """Parts that engines seldom have, and that a pile of approximations is made of."""
    every = [node for node in find(expr, *_CURVES) if not _is_monomial(node)]
    curves = [node for node in every if involves(node, *MEASURES)]
    others = [node for node in every if node not in curves and find(node, "field", "element")]
    branches = [node for node in find(expr, *COMPARISONS) if find(node, *MEASURES)]
    count = max(len(branches) - len({node.args[0] for node in branches}), len(branches) - 2, 0)
    for curve in curves:
        inside = set(walk(curve)) - {curve}
        count += len(find(curve, *MEASURES)) > 1 or not inside.isdisjoint(branches)
        count += any(each in inside and not _is_angular(each) for each in curves)
    count += sum(depth(node) > 2 for node in others)
    return count + max(len(curves) - 3, 0) + max(len(others) - 4, 0)


def entanglements(expr: Expr) -> int:
    """Parts that mix what engines mostly keep apart: two links in one product, or a curve of
    more than one quantity. A base over a norm is one quantity, as is a guarded cosine."""
    products = [set(node.args) for node in find(expr, "mul")]
    count = sum(sum(involves(each, *MEASURES) for each in own) > 1 for own in products)
    for curve in find(expr, *_CURVES):
        if involves(curve, *MEASURES):
            count += len(level_and_rest(curve.args[0])[1]) > 1
            count += involves(curve, "if", "element", "field")
        elif not involves(curve, "position"):
            leaves = find(curve, *NORMS, "element", "field", "if")
            count += len({"length" if each.op == "norm2" else each for each in leaves}) > 1
            count += depth(curve) > 1 + involves(curve, "field", "element", "norm2")
    return count


def _is_monomial(curve: Expr) -> bool:
    return curve.op == "pow" and curve.args[0].op in MEASURES and curve.args[1].op == "const"


def _is_angular(curve: Expr) -> bool:
    """An angle or a chord is a base in its own right."""
    return curve.op == "acos" or curve == CHORD


_COSTS = {
    **dict.fromkeys(MEASURES, 3.0),
    **dict.fromkeys(NORMS, 4.0),
    **dict.fromkeys(COMPARISONS, 6.0),
    **{"cos": 2.5, "dot": 2.75, "norm2": 3.5, "is": 4.0, "field": 3.0, "param": 4.0},
    **{"const": 0.0, "add": 0.0, "mul": 0.0, "if": 1.0},
}


def weights_cost(dim: int) -> float:
    """About what a free weight for each dimension gains on any residual, by fitting it."""
    return 12 + min(1.5 * dim, 12 * dim**0.5)


def cost(expr: Expr, dim: int) -> float:
    """Roughly the logarithm of the number of formulas that are as simple as this one."""
    total = 0.0
    for node in walk(expr):
        if node.op == "element":
            total += 4 + log(dim)
        elif node.op == "param" and isinstance(node.value, tuple):
            total += weights_cost(dim)
        else:
            total += _COSTS.get(node.op, 2.0)
            total += 4 * (node.op in MEASURES and node.value is not None)
            total += len(node.args) / 2 * (node.op == "mul")
    return total
