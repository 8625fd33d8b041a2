"""Moves that undo several earlier ones at once.

Without noise, any added curve gains something, so a descent can pile up an approximation of a
part that is simple. These moves put a simple part in the place of the pile.
"""

from collections.abc import Iterator

import numpy as np

from rankproof.formulas.expressions import (
    COS,
    DOT,
    MEASURES,
    NORMS,
    Expr,
    call,
    find,
    norm,
    param,
)
from rankproof.formulas.search.gates import guarded_cosines
from rankproof.formulas.search.links import COMMON, IDENTITY, line
from rankproof.formulas.search.screening import Screen
from rankproof.formulas.search.sites import Site, Sites, all_places, leads
from rankproof.formulas.search.vocabulary import Vocabulary
from rankproof.formulas.terms import (
    Term,
    factors_of,
    involves,
    level_and_rest,
    sides_of,
    substitute,
    sum_of,
    terms_of,
    times,
    without,
)


def piles(sites: Sites) -> list[Site]:
    """The sites whose terms are more than one bare base, and read no element or field."""
    found = [site for site in sites.link if not site.place.is_in_curve]
    found = [site for site in found if len(site.inner) > 1 or any(f.args for f in site.inner[0][1])]
    return [site for site in found if not involves(sum_of(site.inner), "element", "field")]


def collapses(screen: Screen, sites: Sites, words: Vocabulary) -> Iterator[Expr]:
    """One link of one base, in the place of terms that are more than that."""
    for site in piles(sites):
        used = find(sum_of(site.inner), *MEASURES)
        alike = [Expr(op, each.args, each.value) for each in used for op in MEASURES]
        inputs = list(dict.fromkeys([*alike, *words.bases]))
        if involves(sum_of(site.inner), *NORMS):  # The link may be of a base over a norm.
            norms = find(sum_of(site.inner), *NORMS)[:2]
            scales = [each ** param(power) for each in norms for power in (-1, 1)]
            inputs = [base * scale for base in dict.fromkeys(alike) for scale in scales]
            inputs += guarded_cosines(sum_of(site.inner))
        options = []
        for base in inputs:
            x = screen.table.evaluate(base)
            if matches := screen.replacements(site.slope, site.value, x, COMMON):
                options.append((matches, base))
        options.sort(key=lambda each: -each[0][0].gain)
        for matches, base in options[:2]:
            for match in matches:
                linked = times(terms_of(match.link.at(base, match.start)), match.slope)
                yield site.replaced([*linked, (match.intercept, ())])
            if base.op in MEASURES:
                yield from _two_lines(screen, site, base)


def _two_lines(screen: Screen, site: Site, base: Expr) -> Iterator[Expr]:
    """A branch with a straight line on each side, at the edge that suits it best."""
    x, scale = screen.table.evaluate(base), site.slope * screen.weights
    order = np.argsort(x)
    u, mass = (x - x.mean())[order], np.square(scale)[order]
    y = (site.value + screen.residual / np.where(scale == 0, np.inf, scale))[order]
    below = np.cumsum([mass, mass * u, mass * u * u, mass * y, mass * u * y], axis=1)
    explained = 0
    for n, su, suu, sy, suy in (below[:, 4:-5], below[:, -1:] - below[:, 4:-5]):
        explained += sy**2 / n + (suy - su * sy / n) ** 2 / (suu - su**2 / n)
    if len(x) > 12:
        cut = int(np.argmax(np.nan_to_num(explained, posinf=0))) + 4
        condition = call("<", base, x[order[cut : cut + 2]].mean())
        holds = screen.table.evaluate(condition)
        sides = [
            line(base, match.slope, match.intercept)
            for rows in (holds, 1 - holds)
            for match in screen.replacements(site.slope * rows, site.value, x, [IDENTITY])
        ]
        if len(sides) == 2:
            yield site.replaced([(1.0, (call("if", condition, *sides),)), (0.0, ())])


def clamped_bases(screen: Screen, sites: Sites, words: Vocabulary) -> Iterator[Expr]:
    """Each base clamped where the rows that the formula misses begin."""
    is_missed = screen.outliers
    used = [each for each in factors_of(screen.expr) if each.op in MEASURES]
    for base in dict.fromkeys([*used, *words.measures]) if is_missed.any() else ():
        x = screen.table.evaluate(base)
        for way, kept, added in ((1, "max", "min"), (-1, "min", "max")):
            limit = way * (way * x[is_missed]).max()
            if base in used:
                yield substitute(screen.expr, base, [(1.0, (call(kept, base, param(limit)),))])
            elif is_missed[way * x <= way * limit].mean() > 0.9:  # Most rows are on its clamp.
                for site in sites.addition:
                    yield site.replaced([(1e-9, (call(added, base, param(limit)),)), (0.0, ())])


def other_lengths(screen: Screen, words: Vocabulary) -> Iterator[Expr]:
    """The cosine and the dot product differ by two norms, which other norms can mimic."""
    for guarded in guarded_cosines(screen.expr):
        dot, *divisors = guarded.args
        plain = substitute(screen.expr, dot, [(1.0, (Expr("cos", dot.args, dot.value),))])
        for divisor in divisors:
            plain = substitute(plain, divisor, [(1.0, ())])
        yield plain
    for old in factors_of(screen.expr):
        if old.op == "cos" and old.value:  # The norms may be those of the whole vectors.
            whole = [each ** param(-1) for each in words.norms if each in (norm("q"), norm("c"))]
            yield substitute(screen.expr, old, [(1.0, (Expr("dot", value=old.value), *whole))])
    for old, new, power in ((COS, DOT, -1.0), (DOT, COS, 1.0)):
        if old in factors_of(screen.expr):
            lengths = [norm(side) ** param(power) for side in "qc" if norm(side) in words.norms]
            yield substitute(screen.expr, old, [(1.0, (new, *lengths))])
            for other in words.norms if old == COS else ():
                if other.op != "norm2":
                    kept = [each for each in lengths if not is_norm_power(each, other.name)]
                    yield substitute(screen.expr, old, [(1.0, (new, other ** param(-1), *kept))])
            if find(screen.expr, "min", "max"):  # The two norms may stand outside a clamp at 0.
                terms = terms_of(substitute(screen.expr, old, [(1.0, (new,))]))
                bare = [(w, tuple(f for f in own if not _is_length(f))) for w, own in terms]
                yield sum_of(bare, outermost=True)
            for side in "qc":
                proxies = [f for f in factors_of(screen.expr) if is_norm_power(f, side)]
                if proxies:
                    expr = substitute(screen.expr, proxies[0], [(1.0, ())])
                    kept = [each for each in lengths if not is_norm_power(each, side)]
                    yield substitute(expr, old, [(1.0, (new, *kept))])


def plain_scalings(expr: Expr, words: Vocabulary) -> Iterator[Expr]:
    """A power of one norm, in the place of all that depends on the query, or on the candidate."""
    for side in "qc":
        own = [factor for factor in factors_of(expr) if sides_of(factor) == {side}]
        if not any(not is_norm_power(factor, side) and factor.op not in NORMS for factor in own):
            continue
        terms = [(weight, without(factors, *own)) for weight, factors in terms_of(expr)]
        for each in words.norms:
            if each.name == side:
                yield sum_of(times(terms, 1.0, each ** param(-0.5)), outermost=True)


def factorings(expr: Expr) -> Iterator[Expr]:
    """1 + a + b passes for (1 + a) * (1 + b), whether it stands as one factor or multiplied out."""
    for old in factors_of(expr):
        if old.op == "add" and not leads((old,)):
            for weight, factors in _as_product(old):
                yield substitute(expr, old, [(weight, factors)])
    for place in all_places(expr):
        for shared in dict.fromkeys(own for _, own in place.terms if leads(own)):
            group = [term for term in place.terms if set(term[1]) >= set(shared)]
            rest = [term for term in place.terms if term not in group]
            for product in _as_product(sum_of((w, without(own, *shared)) for w, own in group)):
                yield place.put([*rest, *times([product], 1.0, *shared)])


def _as_product(total: Expr) -> Iterator[Term]:
    level, varying = level_and_rest(total)
    if level and len(varying) == 2:
        yield level, tuple([sum_of([(w / level, own), (1.0, ())]) for w, own in varying])


def _is_length(factor: Expr) -> bool:
    return (factor.args[0] if factor.op == "pow" else factor).op == "norm2"


def is_norm_power(factor: Expr, side: str) -> bool:
    return factor.op == "pow" and factor.args[0].op in NORMS and factor.args[0].name == side
