"""Moves that add a part to a formula: a term, a factor or a link."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from rankproof.formulas.expressions import MEASURES, NORMS, Expr, call, param
from rankproof.formulas.measures import Array
from rankproof.formulas.search.links import (
    CLAMPS,
    DECAYS,
    GENTLE,
    IDENTITY,
    LINKS,
    POWER,
    Link,
    line,
)
from rankproof.formulas.search.screening import Screen
from rankproof.formulas.search.sites import Site, Sites, leads
from rankproof.formulas.search.vocabulary import Vocabulary
from rankproof.formulas.tape import finite
from rankproof.formulas.terms import Term, sum_of, terms_of, times, without


def links_for(quantity: Expr) -> tuple[Link, ...]:
    if quantity.op == "field":
        return IDENTITY, *GENTLE, *CLAMPS, *DECAYS
    return IDENTITY, *(LINKS if quantity.op in MEASURES else GENTLE)


def new_parts(screen: Screen, sites: Sites, words: Vocabulary, breadth: int) -> Iterator[Expr]:
    """The most promising pairs of a site and a quantity, each through its best links."""
    options, slopes = sites.for_parts
    elements = _likely_elements(screen, slopes, words)
    quantities = [*words.measures, *words.norms, *words.fields, *elements]
    quantities += words.prefixes * (breadth > 1)
    quantities += words.ranks * (breadth > 1 or any(n.op == "rank" for n in screen.trace.nodes))
    columns = np.vstack([_profiles(screen.table.evaluate(each)) for each in quantities])
    gains = np.array([screen.gains(slope, columns)[0] for slope in slopes])
    gains = gains.reshape(len(options), len(quantities), -1).max(axis=2)
    # An element is the best of many by chance, and a query's has few distinct values.
    gains *= [0.7 if each.op == "element" else 1.0 for each in quantities]
    taken: dict[str, int] = {}
    for flat in np.argsort(-gains, axis=None)[: 60 * breadth].tolist():
        option, column = divmod(flat, len(quantities))
        quantity, (site, scales) = quantities[column], options[option]
        kind = "base" if quantity.op in MEASURES else f"{quantity.op in NORMS}{quantity.name}"
        if gains[option, column] < gains.max() / (3 * breadth) or sum(taken.values()) > 5 * breadth:
            break
        if taken.get(kind, 0) < 3 * breadth:
            taken[kind] = taken.get(kind, 0) + 1
            yield from (_factors if scales else _terms)(screen, site, quantity, breadth)


def _profiles(x: Array) -> Array:
    """A few curves of `x`, one of which resembles almost any link of it."""
    ranks = np.searchsorted(np.sort(x), x) / len(x) - 0.5
    logs = np.log(np.abs(x) + 1e-3 * np.abs(x).mean())
    curves = np.array([x, logs, ranks, ranks * ranks])
    return finite(curves - curves.mean(axis=1, keepdims=True))


def _likely_elements(screen: Screen, slopes: Array, words: Vocabulary) -> list[Expr]:
    pulls = slopes * screen.weights
    pulls /= np.sqrt(np.vecdot(pulls, pulls))[:, None] + 1e-150
    pulls = (pulls * screen.residual).astype(np.float32)
    likely = []
    for matrix in (words.elements, words.element_sizes):
        sides = np.abs(pulls @ matrix).max(axis=0).reshape(2, -1)
        for side, strengths in enumerate(sides):
            likely += [
                words.element(side * len(strengths) + at) for at in np.argsort(-strengths)[:2]
            ]
    return list(dict.fromkeys(likely))


def _terms(screen: Screen, site: Site, quantity: Expr, breadth: int) -> Iterator[Expr]:
    matches = screen.additions(site.slope, screen.table.evaluate(quantity), links_for(quantity))
    for position, match in enumerate(matches):
        if position < breadth or match.link is IDENTITY:
            added = times(terms_of(match.link.at(quantity, match.start)), match.slope)
            yield site.replaced([*added, (match.intercept, ())])


def _factors(screen: Screen, site: Site, quantity: Expr, breadth: int) -> Iterator[Expr]:
    x, links = screen.table.evaluate(quantity), links_for(quantity)
    slope = finite(site.slope * site.value)
    if quantity.op in NORMS:
        logs = np.log(x)
        power = screen.gains(slope, logs[None] - logs.mean())[1][0]
        power = float(np.clip(power, -2.5, 2.5))
        yield site.multiplied(np.exp(-power * logs.mean()), POWER.at(quantity, (power,)))
        if breadth == 1:
            return
    for match in screen.replacements(slope, np.ones(len(x)), x, links, shift=False)[:breadth]:
        yield site.multiplied(match.slope, match.link.at(quantity, match.start))
    for position, match in enumerate(screen.additions(slope, x, links)):
        if position < breadth or match.link is IDENTITY:
            boost = line(match.link.at(quantity, match.start), match.slope, 1 + match.intercept)
            yield site.multiplied(1.0, boost)


def signed_products(screen: Screen, words: Vocabulary) -> Iterator[Expr]:
    """Add a line in a base, times an element. Where that changes sign, neither shows alone."""
    for base in words.measures:
        x = screen.table.evaluate(base)
        pulls = screen.residual * screen.weights * np.array([x - np.median(x), np.ones(len(x))])
        pulls = (pulls / np.abs(pulls).max(axis=1, keepdims=True)).astype(np.float32)
        for column in set(np.abs(finite(pulls) @ words.elements).argmax(axis=1).tolist()):
            added = times([(0.0, (base,)), (0.0, ())], 1.0, words.element(column))
            yield sum_of([*terms_of(screen.expr), *added], outermost=True)


def norm_ratios(screen: Screen, sites: Sites, words: Vocabulary) -> Iterator[Expr]:
    """In many dimensions the norms of a vector move together, so neither alone shows a ratio."""
    pairs = [(a, b) for a, b in combinations(words.norms, 2) if a.name == b.name]
    if not pairs:
        return
    logs = np.log([screen.table.evaluate(a / b) for a, b in pairs])
    levels = logs.mean(axis=1)
    found = []
    for site in sites.product:
        gains, powers = screen.gains(finite(site.slope * site.value), logs - levels[:, None])
        at = int(np.argmax(gains))
        found.append((gains[at], site, at, float(np.clip(powers[at], -2.5, 2.5))))
    for gain, site, at, power in sorted(found, key=lambda each: -each[0])[:3]:
        if gain > 0.15:
            terms = times(site.inner, np.exp(-power * levels[at]))
            yield site.replaced(_raised(_raised(terms, pairs[at][0], power), pairs[at][1], -power))


def _raised(terms: list[Term], quantity: Expr, power: float) -> list[Term]:
    """The terms times a power of `quantity`, which takes in any that they had."""
    powers: dict[float, Expr] = {}
    raised: list[Term] = []
    for weight, own in terms:
        old = [f for f in own if f == quantity or (f.op == "pow" and f.args[0] == quantity)]
        total = power + sum(each.args[1].value if each.args else 1 for each in old)
        raised.append(
            (weight, (*without(own, *old), powers.setdefault(total, quantity ** param(total))))
        )
    return raised


def new_links(screen: Screen, sites: Sites, breadth: int) -> Iterator[Expr]:
    """Pass some terms through a link."""
    found = []
    for site in sites.link:
        weight = site.inner[0][0]
        x = site.value / weight
        centred = finite(x - np.median(x))
        squashed = centred / (np.abs(centred) + 2 * np.abs(centred).mean() + 1e-300)
        curves = np.array([centred**2, np.abs(centred), squashed, squashed**2, squashed**3])
        curves -= curves.mean(axis=1, keepdims=True)
        found.append((screen.gains(site.slope, curves)[0].max(), site, weight))
    found.sort(key=lambda each: -each[0])
    for position, (gain, site, weight) in enumerate(found[: 2 * breadth]):
        if gain > 0.02 / breadth**2 and weight:
            inner = sum_of(times(site.inner, 1 / weight))
            matches = screen.replacements(site.slope, site.value, site.value / weight, LINKS)
            for match in matches[: (2 if position else 4) * breadth]:
                linked = times(terms_of(match.link.at(inner, match.start)), match.slope)
                yield site.replaced([*linked, (match.intercept, ())])


def regroupings(screen: Screen, sites: Sites, breadth: int) -> Iterator[Expr]:
    """Let a factor that is there already cover one more term, or stand as a term itself."""
    for place in {id(site.place): site.place for site in sites.addition}.values():
        terms = place.terms
        slope = next(site.slope for site in sites.addition if site.place is place)
        factors = dict.fromkeys(factor for _, own in terms for factor in own)
        movable = [factor for factor in factors if not leads((factor,))]
        options: list[tuple[int, tuple[Expr, ...]]] = []
        for at, (_, own) in enumerate(terms):
            options += [(at, (*own, factor)) for factor in movable if factor not in own]
            options += [(at, without(own, factor)) for factor in own]
        present = {frozenset(own) for _, own in terms}
        options = [option for option in options if frozenset(option[1]) not in present]
        if not options:
            continue
        ones = np.ones(len(slope))
        columns = [np.prod([ones, *map(screen.trace.value, own)], axis=0) for _, own in options]
        gains, weights = screen.gains(slope, finite(np.array(columns)))
        for best in np.argsort(-gains)[: 2 * breadth]:
            if gains[best] > 0.02 / breadth:
                added: Term = (weights[best] if place.holder is None else 1e-9, options[best][1])
                yield place.put([*terms, added])


def widenings(expr: Expr) -> Iterator[Expr]:
    """Let a factor of some terms cover all of them. One term at a time may gain nothing."""
    terms = terms_of(expr)
    for factor in dict.fromkeys(f for _, own in terms if leads(own) for f in own):
        lacking = [term for term in terms if term[1] and factor not in term[1]]
        if len(lacking) > 1 and not leads((factor,)):
            widened = times(((w, without(own, factor)) for w, own in terms), 1.0, factor)
            yield sum_of([*widened, (0.0, ())], outermost=True)


def category_parts(screen: Screen, sites: Sites, words: Vocabulary) -> Iterator[Expr]:
    """A factor or an offset for every level of a category at once."""
    for conditions in words.categories.values():
        if len(conditions) < 3:
            continue
        columns = np.array([screen.table.evaluate(each) for each in conditions[1:]])
        adding = max(sites.addition, key=lambda s: screen.gains(s.slope, columns)[0].sum())
        yield adding.replaced([(1e-9, (indicator(each),)) for each in conditions[1:]])
        scaling = sorted(
            sites.product, key=lambda s: -screen.gains(finite(s.slope * s.value), columns)[0].sum()
        )
        for site in scaling[:2]:
            yield site.multiplied(1.0, *(multiplier(each, 1.0) for each in conditions[1:]))


def indicator(condition: Expr) -> Expr:
    return call("if", condition, 1, 0)


def multiplier(condition: Expr, value: float) -> Expr:
    return call("if", condition, param(value), 1)
