"""Moves that exchange one part of a formula for another, or take a part out."""

from collections.abc import Iterator

import numpy as np

from rankproof.formulas import measures
from rankproof.formulas.expressions import (
    ANGLE,
    CHORD,
    COMPARISONS,
    COS,
    DIM,
    MEASURES,
    NORMS,
    POSITION,
    Expr,
    call,
    find,
    norm,
    param,
    replace,
)
from rankproof.formulas.fitting import same_split
from rankproof.formulas.search.gates import negated
from rankproof.formulas.search.growth import links_for
from rankproof.formulas.search.links import IDENTITY, LINKS
from rankproof.formulas.search.screening import Screen
from rankproof.formulas.search.sites import all_places
from rankproof.formulas.search.vocabulary import Vocabulary
from rankproof.formulas.tape import finite
from rankproof.formulas.terms import (
    Term,
    factors_of,
    involves,
    substitute,
    sum_of,
    terms_of,
    times,
    without,
)

_LEAVES = (*MEASURES, *NORMS, "element", "field", "rank")
_DISTANCES = ("l2", "l2sq", "l1", "linf")
_FEWEST_FADING = 64
"""With no more dimensions than this, free weights cover it."""


def other_quantities(screen: Screen, words: Vocabulary, breadth: int) -> Iterator[Expr]:
    """Another base, norm or rank in the place of one that is there."""
    for old in factors_of(screen.expr):
        is_base = old.op in MEASURES or old in (ANGLE, CHORD)
        if is_base:
            options = words.bases + words.prefixes * (breadth > 1 or old.value is not None)
            options += [Expr(op, old.args, old.value) for op in MEASURES if old.op in MEASURES]
        elif old.op in NORMS:
            options = [each for each in words.norms if each.name == old.name]
        else:
            options = words.ranks if old.op == "rank" else words.fields * (old.op == "field")
        matches = [
            (match, new)
            for new in dict.fromkeys(options)
            if new != old
            for match in screen.replacements(
                screen.trace.slope(old),
                screen.trace.value(old),
                screen.table.evaluate(new),
                [IDENTITY],
                shift=is_base,
            )
        ]
        matches.sort(key=lambda each: -each[0].gain)
        for match, new in matches[: 3 * breadth]:
            if is_base and match.gain > 0.3 / breadth:
                expr = _with_branches_on(screen, old, new) if match.slope else screen.expr
                yield substitute(expr, old, [(match.slope, (new,)), (match.intercept, ())])
            elif not is_base:
                yield from _rescaled(screen.expr, old, new, match.slope)


def _with_branches_on(screen: Screen, old: Expr, new: Expr) -> Expr:
    """A branch on a base goes with it, and keeps its share of the rows."""
    changes = {}
    for condition in find(screen.expr, *COMPARISONS):
        if condition.args[0] == old and new.op in MEASURES:
            if np.cov(screen.table.evaluate(old), screen.table.evaluate(new))[0, 1] > 0:
                changes[condition] = same_split(condition, new, screen.table)
            else:
                mirrored = call(negated(condition).op, -old, -condition.args[1].value)
                changes[condition] = same_split(mirrored, new, screen.table)
    return replace(screen.expr, changes)


def _rescaled(expr: Expr, old: Expr, new: Expr, scale: float) -> Iterator[Expr]:
    """A power takes no weight inside, as the one outside does the same job."""
    powers = [node for node in factors_of(expr) if node.op == "pow" and node.args[0] == old]
    if powers and scale > 0:
        exponent = powers[0].args[1]
        yield substitute(expr, powers[0], [(scale**exponent.value, (new**exponent,))])
    else:
        yield substitute(expr, old, [(scale, (new,))])


def other_links(screen: Screen, breadth: int) -> Iterator[Expr]:
    """Another link in the place of one that is there, over the same input."""
    for old in factors_of(screen.expr):
        is_bare = old.op in (*NORMS, "element", "field") and breadth > 1
        if old.op == "minmax" or (old.op in _LEAVES and not is_bare):
            continue
        inner = _branch_base(old) if old.op == "if" else _input(old)
        if inner is None:
            continue
        leaf = inner.args[0] if inner.op == "abs" else inner
        links = links_for(leaf) if leaf.op in _LEAVES else (IDENTITY, *LINKS)
        is_led = involves(old, *MEASURES)
        slope, value, x = (
            screen.trace.slope(old),
            screen.trace.value(old),
            screen.table.evaluate(inner),
        )
        for match in screen.replacements(slope, value, x, links)[: (6 if is_led else 2) * breadth]:
            new = times(terms_of(match.link.at(inner, match.start)), match.slope)
            new.append((match.intercept, ()))
            yield substitute(screen.expr, old, new if is_led else [(1.0, (sum_of(new),))])
            if not is_led and breadth > 1:
                yield substitute(screen.expr, old, new)
        if not is_led:
            for match in screen.replacements(slope, value, x, links, shift=False)[: 2 * breadth]:
                new = times(terms_of(match.link.at(inner, match.start)), match.slope)
                yield substitute(screen.expr, old, new)


def _branch_base(choice: Expr) -> Expr | None:
    """A branch on a base is a link of it, and may be a clamp or a curve in disguise."""
    bases = find(choice, *_LEAVES)
    return bases[0] if len(bases) == 1 and involves(choice, *MEASURES) else None


def _input(factor: Expr) -> Expr | None:
    """What a link is applied to, without the slope and intercept that are the link's own."""
    if factor.op in _LEAVES:
        return factor
    if not find(factor, *_LEAVES):
        return None
    total = factor if factor.op == "add" else factor.args[0]
    terms = [term for term in terms_of(total) if term[1]]
    if not terms or not terms[0][0]:
        return None
    inner = sum_of([*times(terms, 1 / terms[0][0])[1:], (1.0, terms[0][1])])
    only = find(inner, *_LEAVES)
    if len(only) != 1 or find(inner, *MEASURES, "if") or inner == call("abs", only[0]):
        return inner
    return only[0]  # Nested links of a norm, an element or a field are exchanged whole.


def removals(screen: Screen) -> Iterator[Expr]:
    """The formula without one term, one factor or one link."""
    expr = screen.expr
    for place in all_places(expr):
        terms = place.terms
        for at, (weight, factors) in enumerate(terms):
            rest = terms[:at] + terms[at + 1 :]
            if rest and (place.holder is None or any(own for _, own in rest)):
                yield place.put(rest)
            for factor in factors if len(factors) > 1 and len(terms) > 1 else ():
                typical = weight * float(np.median(screen.trace.value(factor)))
                yield place.put([*rest, (typical, without(factors, factor))])
    for old in factors_of(expr):
        slope, value = screen.trace.slope(old), screen.trace.value(old)
        yield substitute(expr, old, [(float(np.median(finite(value))), ())])
        if old.op in ("min", "max"):
            yield substitute(expr, old, terms_of(old.args[0]))
        if old.op == "if":
            for branch in old.args[1:]:
                if branch.args:
                    yield substitute(expr, old, terms_of(branch))
        elif old.op == "add":
            yield substitute(expr, old, terms_of(old))
        elif old.op not in _LEAVES and (inner := _input(old)) is not None:
            x = screen.table.evaluate(inner)
            for match in screen.replacements(slope, value, x, [IDENTITY]):
                straight = [*times(terms_of(inner), match.slope), (match.intercept, ())]
                yield substitute(expr, old, straight)
        elif old.op in MEASURES and (old.args or old.value):
            yield substitute(expr, old, [(1.0, (Expr(old.op),))])
            if _has_free_weights(old):  # Those that start out equal may stand for a prefix.
                weights = np.array(old.args[0].value)
                length = int(np.argmax(np.abs(weights - weights[0]) > 0.02 * abs(weights[0])))
                if length > 1:
                    yield from _exchanged(screen, old, Expr(old.op, value=length))


def other_prefixes(screen: Screen) -> Iterator[Expr]:
    """Each base over the prefix that suits it best, found by a scan of every length."""
    q, c = screen.table.pairs
    for old in factors_of(screen.expr):
        if old.op not in MEASURES:
            continue
        for near in _lengths_near(old) if old.value else ():  # The scan may just miss.
            if 0 < near < screen.table.dim and near != old.value:
                yield replace(screen.expr, {old: Expr(old.op, value=near)})
        slope, value = screen.trace.slope(old), screen.trace.value(old)
        rows = slice(max(200, 2**18 // screen.table.dim))
        scale = (slope * screen.weights)[rows]
        target = finite(scale * value[rows]) + screen.residual[rows]
        columns = finite(measures.over_prefixes(old.op, q[rows], c[rows]))
        means = scale**2 @ columns / (scale @ scale + 1e-300)
        columns -= means
        along = (target * scale) @ columns
        slopes = finite(along / (scale**2 @ np.square(columns)))
        best = int(np.argmax(slopes * along))
        length = best + 1 if best + 1 < screen.table.dim else None
        if length != old.value:
            level = target @ scale / (scale @ scale + 1e-300) - slopes[best] * means[best]
            new = Expr(old.op, value=length)
            expr = _with_branches_on(screen, old, new)
            yield substitute(expr, old, [(slopes[best], (new,)), (level, ())])


def _lengths_near(base: Expr) -> list[int]:
    """Under L∞, one dimension more or less may change no row. The nearest round lengths do."""
    steps = (16, 64) if base.op == "linf" else ()
    rounded = (step * round(base.value / step) for step in steps)
    return list(dict.fromkeys([base.value - 1, base.value + 1, *rounded]))


def epsilons(expr: Expr) -> Iterator[Expr]:
    """The usual ways to keep a cosine from dividing by zero."""
    for old in factors_of(expr):
        if old.op == "cos" and not old.args:
            q, c, epsilon = norm("q", prefix=old.value), norm("c", prefix=old.value), param(1e-12)
            for divisors in (
                [(q * c + epsilon) ** -1],
                [(q + epsilon) ** -1, (c + epsilon) ** -1],
                [(q**2 + epsilon) ** -0.5, (c**2 + epsilon) ** -0.5],
                [(q**2 * c**2 + epsilon) ** -0.5],
            ):
                yield substitute(expr, old, [(1.0, (Expr("dot", value=old.value), *divisors))])


def curved_weights(screen: Screen) -> Iterator[Expr]:
    """Weights on the dimensions of a base that follow a line, an exponential or a power."""
    for old in factors_of(screen.expr):
        if old.op in MEASURES and not old.args and not old.value and _trends(screen, old):
            yield from _weighted(screen, old, 1 + param(1e-3) * POSITION / DIM)
            yield from _weighted(screen, old, call("exp", param(-1e-6) * POSITION))
            yield from _weighted(screen, old, (1 + POSITION) ** param(-1e-3))


def fadings(screen: Screen) -> Iterator[Expr]:
    """Weights that fade, in the place of a prefix or another curve that resembles them."""
    for old in factors_of(screen.expr):
        is_curved = bool(old.args) and old.args[0].op not in ("param", "exp")
        if old.op in MEASURES and (old.value or is_curved) and screen.table.dim > _FEWEST_FADING:
            slope, value = screen.trace.slope(old), screen.trace.value(old)
            options, reach = [], old.value or screen.table.dim / 3
            for rate in (-share / reach for share in (0.03, 0.1, 0.3, 1, 2)):
                x = screen.table.evaluate(Expr(old.op, (call("exp", rate * POSITION),)))
                options += [(m, rate) for m in screen.replacements(slope, value, x, [IDENTITY])]
            for match, rate in sorted(options, key=lambda each: -each[0].gain)[:2]:
                new = Expr(old.op, (call("exp", param(rate) * POSITION),))
                terms: list[Term] = [(match.slope, (new,)), (match.intercept, ())]
                yield substitute(_with_branches_on(screen, old, new), old, terms)


def free_weights(screen: Screen) -> Iterator[Expr]:
    for old in factors_of(screen.expr):
        if old.op in MEASURES and not old.value and not _has_free_weights(old):
            yield from _weighted(screen, old, param((1.0,) * screen.table.dim))


def other_weighted_bases(screen: Screen) -> Iterator[Expr]:
    """Free weights in the place of a prefix or a curve, or of the weights of another distance."""
    dim = screen.table.dim
    for old in factors_of(screen.expr):
        if old.op in MEASURES and (old.value or old.args) and old.op != "signs":
            shape = screen.table.value(old.args[0]) if old.args else np.arange(dim) < old.value
            gaps = np.abs(shape * np.ones(dim)) ** (0.5 if old.op in ("l2", "l2sq") else 1)
            gaps = np.maximum(gaps / gaps.max(), 0.35)
            for op in _DISTANCES if old.op in _DISTANCES else (old.op,):
                if op != old.op or not _has_free_weights(old):
                    weights = gaps ** (2 if op in ("l2", "l2sq") else 1)
                    yield from _exchanged(screen, old, Expr(op, (param(tuple(weights.tolist())),)))


def _exchanged(screen: Screen, old: Expr, new: Expr) -> Iterator[Expr]:
    slope, value = screen.trace.slope(old), screen.trace.value(old)
    for match in screen.replacements(slope, value, screen.table.evaluate(new), [IDENTITY]):
        terms: list[Term] = [(match.slope, (new,)), (match.intercept, ())]
        yield substitute(_with_branches_on(screen, old, new), old, terms)


def _has_free_weights(base: Expr) -> bool:
    return bool(base.args) and base.args[0].op == "param"


def revived_weights(expr: Expr) -> Iterator[Expr]:
    """Under L∞, a weight that has sunk too low shows in no row, so nothing pulls it back up."""
    for base in find(expr, "linf"):
        if _has_free_weights(base):
            weights = np.array(base.args[0].value)
            for share in 0.25, 0.5:
                raised = np.maximum(weights, share * weights.mean())
                if (raised > weights).any():
                    yield replace(expr, {base.args[0]: param(tuple(raised.tolist()))})


def _weighted(screen: Screen, old: Expr, weights: Expr) -> Iterator[Expr]:
    new = Expr(old.op, (weights,))
    yield substitute(_with_branches_on(screen, old, new), old, [(1.0, (new,))])
    if old == COS:
        factors = Expr("dot", (weights,)), norm("q") ** -1, norm("c") ** -1
        yield substitute(screen.expr, old, [(1.0, factors)])


def _trends(screen: Screen, base: Expr) -> bool:
    """Whether the early dimensions seem to count more than the late ones, or less."""
    q, c = screen.table.pairs
    position = np.arange(screen.table.dim) / screen.table.dim
    tilts = (1 + position / 20, (1 + position * screen.table.dim) ** -0.05)
    columns = np.array([measures.measure(base.op, q, c, tilt) for tilt in tilts])
    return bool(screen.gains(screen.trace.slope(base), finite(columns))[0].max() > 0.1)
