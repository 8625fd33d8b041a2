"""Moves that split the rows: gates, branches on the base, and where their edges lie."""

from collections import Counter
from collections.abc import Iterator, Sequence
from copy import copy
from itertools import product

import numpy as np

from rankproof.formulas.expressions import (
    COMPARISONS,
    MEASURES,
    Expr,
    call,
    find,
    join,
    replace,
)
from rankproof.formulas.fitting import Fit
from rankproof.formulas.measures import Array
from rankproof.formulas.search.growth import indicator, multiplier
from rankproof.formulas.search.links import IDENTITY, SMOOTH, Span, line
from rankproof.formulas.search.screening import Screen
from rankproof.formulas.search.sites import Site, Sites, all_places
from rankproof.formulas.search.vocabulary import FEWEST_GATED_ROWS, Vocabulary
from rankproof.formulas.table import Table
from rankproof.formulas.tape import finite
from rankproof.formulas.terms import sides_of, sum_of, terms_of


def new_gates(screen: Screen, sites: Sites, words: Vocabulary, breadth: int) -> Iterator[Expr]:
    options, slopes = sites.for_parts
    # Only the sign and the rough size of a slope count, so that no one row decides.
    levers = slopes / screen.fit.sample.units
    levers = finite(levers / (np.abs(levers) + np.abs(levers).mean(axis=1, keepdims=True)))
    levers /= np.sqrt(np.vecdot(levers, levers))[:, None] + 1e-150
    mass = levers * levers
    pulls = levers * screen.residual
    pulls -= mass * pulls.sum(axis=1, keepdims=True)
    found = []
    for quantity in gate_quantities(pulls, words, 3 * breadth) + find(screen.expr, *MEASURES):
        x = screen.table.evaluate(quantity)
        order = np.argsort(x)
        pulled, share = np.cumsum(pulls[:, order], axis=1), np.cumsum(mass[:, order], axis=1)
        gains = (pulled**2 / (share * (1 - share) + 1e-9))[:, :-1] * _can_cut(x[order])
        for option, cut in enumerate(gains.argmax(axis=1).tolist()):
            found.append((gains[option, cut], option, _condition(quantity, x[order], cut)))
    found.sort(key=lambda each: -each[0])
    uses: Counter[Expr] = Counter()
    for gain, option, condition in found:
        if gain <= found[0][0] / (2 * breadth) or sum(uses.values()) >= 5 * breadth:
            break
        if uses[tested(condition)] >= 2 + breadth:
            continue
        uses[tested(condition)] += 1
        holds = screen.table.evaluate(condition) > 0
        if holds.mean() > 0.5:
            condition, holds = negated(condition), ~holds
        size = float(np.median(finite(screen.fit.residual / slopes[option])[holds]))
        yield _gated(*options[option], condition, size)


def outlier_gates(screen: Screen, sites: Sites, words: Vocabulary) -> Iterator[Expr]:
    """The condition that singles out the outliers, wherever one size would explain them all."""
    if screen.outliers.sum() < FEWEST_GATED_ROWS:
        return
    bases = find(screen.expr, *MEASURES)
    condition = best_condition(screen.outliers * 2.0 - 1, words, bases)[1]
    rows = screen.outliers & (screen.table.evaluate(condition) > 0)
    for site, scales, size in _explaining(screen, sites, rows):
        yield _gated(site, scales, condition, size)
    if find(screen.expr, "minmax"):  # A list's line spreads each error over its rows.
        yield from _where_it_gains(screen, sites, condition)


def twin_gates(screen: Screen, sites: Sites, words: Vocabulary) -> Iterator[Expr]:
    """Two gates that mostly agree pass for one, and the rows on which they differ for outliers."""
    for known in find(screen.expr, *COMPARISONS) if screen.outliers.any() else ():
        holds = screen.table.evaluate(known) > 0
        condition = best_condition((holds ^ screen.outliers) * 2.0 - 1, words)[1]
        differ = holds ^ (screen.table.evaluate(condition) > 0)
        if (differ ^ screen.outliers).sum() < screen.outliers.sum() / 3:
            rows = max(differ & holds, differ & ~holds, key=np.count_nonzero) & screen.outliers
            for site, scales, size in _explaining(screen, sites, rows, 1):
                yield _gated(site, scales, condition, size / 2)


def moved_gates(screen: Screen, sites: Sites) -> Iterator[Expr]:
    """A condition that is there already, at another site. Its first use hides that from a scan."""
    for condition in find(screen.expr, *COMPARISONS, "is"):
        yield from _where_it_gains(screen, sites, condition)


def _where_it_gains(screen: Screen, sites: Sites, condition: Expr) -> Iterator[Expr]:
    options, slopes = sites.for_parts
    gains, sizes = screen.gains(screen.table.evaluate(condition), slopes)
    for at in np.argsort(-gains)[:2].tolist():
        if gains[at] > 0.15:
            site, scales = options[at]
            yield _gated(site, scales, condition, max(sizes[at], -0.9) if scales else sizes[at])


def _explaining(
    screen: Screen, sites: Sites, rows: Array, fewest: int = FEWEST_GATED_ROWS
) -> Iterator[tuple[Site, bool, float]]:
    """Where one size would best explain these rows, whether it scales there, and that size."""
    if rows.sum() >= fewest:
        options, slopes = sites.for_parts
        low, sizes, high = np.quantile(
            finite(screen.fit.residual / slopes)[:, rows], [0.2, 0.5, 0.8], axis=1
        )
        for at in np.argsort((high - low) / np.abs(sizes))[:3].tolist():
            site, scales = options[at]
            yield site, scales, float(sizes[at])


def _gated(site: Site, scales: bool, condition: Expr, size: float) -> Expr:
    if scales:
        return site.multiplied(1.0, multiplier(condition, 1 + size))
    return site.replaced([(size, (indicator(condition),)), (0.0, ())])


def gate_quantities(pulls: Array, words: Vocabulary, count: int) -> list[Expr]:
    """Everything but the elements, and of those the ones that go most with some row of `pulls`."""
    pulls = (pulls / (np.abs(pulls).max() + 1e-300)).astype(np.float32)
    found = [*words.norms, *words.fields]
    found += [condition for conditions in words.categories.values() for condition in conditions]
    for matrix, share in ((words.elements, count), (words.element_sizes, 1)):
        for side, strengths in enumerate(np.abs(pulls @ matrix).max(axis=0).reshape(2, -1)):
            best = [
                words.element(side * len(strengths) + at) for at in np.argsort(-strengths)[:share]
            ]
            found += best if matrix is words.elements else [call("abs", each) for each in best]
    return found


def _can_cut(ordered: Array) -> Array:
    """Whether a threshold may lie after each value but the last."""
    allowed: Array = np.diff(ordered) > 1e-12 * np.abs(ordered[1:])
    allowed[: FEWEST_GATED_ROWS - 1] = allowed[len(allowed) - FEWEST_GATED_ROWS + 1 :] = False
    return allowed


def _condition(quantity: Expr, ordered: Array, cut: int, op: str = "<") -> Expr:
    if quantity.op == "is":
        return quantity
    return call(op, quantity, (ordered[cut] + ordered[cut + 1]) / 2)


def tested(condition: Expr) -> Expr:
    return condition if condition.op == "is" else condition.args[0]


def negated(condition: Expr) -> Expr:
    if condition.op == "is":
        return condition
    opposite = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
    return Expr(opposite[condition.op], condition.args)


def new_branches(screen: Screen, sites: Sites, breadth: int) -> Iterator[Expr]:
    """Give some terms a second form, on one side of a threshold on their own base."""
    found = []
    for site in sites.link:
        bases = find(sum_of(site.inner), *MEASURES)
        if len(bases) != 1 or len(site.inner) != 1:
            continue
        x = screen.trace.value(bases[0])
        span = Span(x)
        edges = np.array([0.0] * (span.low < 0 < span.high) + span.quantiles[1:-1])
        below = x < edges[:, None]
        jumps = screen.gains(site.slope, below * 1.0)[0]
        bends = screen.gains(site.slope, below * (x - edges[:, None]))[0]
        for at in {int(np.argmax(jumps)), int(np.argmax(bends)), 0}:
            found.append((jumps[at] + bends[at], site, call("<", bases[0], edges[at])))
    found.sort(key=lambda each: -each[0])
    for gain, site, condition in found[: 3 * breadth]:
        if gain > 0.1 / breadth**2:
            yield site.replaced([*site.inner, (1e-9, (indicator(condition),)), (0.0, ())])
            holds = screen.table.evaluate(condition)
            sides = [
                _forms(screen, site, tested(condition), m, breadth) for m in (holds, 1 - holds)
            ]
            for first, second in product(*sides):
                yield site.replaced([(1.0, (call("if", condition, first, second),)), (0.0, ())])


def _forms(screen: Screen, site: Site, base: Expr, rows: Array, breadth: int) -> list[Expr]:
    """A straight line for one branch and, on a broad search, the likeliest curves."""
    x, slope = screen.trace.value(base), site.slope * rows
    matches = screen.replacements(slope, site.value, x, [IDENTITY])
    if breadth > 1:
        matches += screen.replacements(slope, site.value, x, SMOOTH)[:2]
    return [line(m.link.at(base, m.start), m.slope, m.intercept or 1e-9) for m in matches]


def outcomes(expr: Expr, condition: Expr, table: Table) -> tuple[Array, Array]:
    """The scores if the condition held on every row, and if it held on none."""
    # Unless the query decides, each row changes alone, and so its list's ends stay.
    for node in find(expr, "minmax")[: sides_of(condition) != {"q"}]:
        names = [Expr("held", name=name) for name in ("zero", "slope", "level")]
        ends = table.list_line(table.evaluate(node.args[0]))
        table = copy(table)
        table.known = table.known | dict(zip(names, ends, strict=True))
        expr = replace(expr, {node: (node.args[0] - names[0]) * names[1] + names[2]})
    held, failed = (replace(expr, {condition: call("<", 0, truth)}) for truth in (1, 0))
    return table.evaluate(held), table.evaluate(failed)


def _preference(fit: Fit, condition: Expr) -> Array:
    """How much better each row is explained if the condition holds."""
    sample = fit.sample
    base = sample.spread(fit.residual) - np.square(fit.residual / sample.units)
    held, failed = (
        np.log(np.nan_to_num(np.square((sample.target - scores) / sample.units), nan=1e300) + base)
        for scores in outcomes(fit.expr, condition, sample.table)
    )
    return np.clip(failed - held, -60, 60)  # type: ignore[no-any-return]


def _best_cut(quantity: Expr, x: Array, preference: Array) -> tuple[float, Expr]:
    order = np.argsort(x)
    below = np.cumsum(preference[order])[:-1]
    above = preference.sum() - below
    gains = np.where(_can_cut(x[order]), [below, above], -np.inf)
    if quantity.op == "is":
        gains[0] = -np.inf
    side, cut = np.unravel_index(np.argmax(gains), gains.shape)
    return gains[side, cut], _condition(quantity, x[order], int(cut), ("<", ">=")[side])


def with_better_edges(fit: Fit) -> Expr | None:
    """The formula with its thresholds moved to where they explain most, if any is to move."""
    changes = {}
    for condition in find(fit.expr, *COMPARISONS):
        preference, table = _preference(fit, condition), fit.sample.table
        gain, moved = _best_cut(condition.args[0], table.evaluate(condition.args[0]), preference)
        if gain > preference @ table.evaluate(condition) + 1e-3:
            changes[condition] = moved
    return replace(fit.expr, changes) if changes else None


def guarded_cosines(expr: Expr) -> list[Expr]:
    """A cosine with an epsilon is written as a product, and a branch may test all of it."""
    found = []
    for place in all_places(expr):
        for _, own in place.terms:
            divisors = [f for f in own if f.op == "pow" and find(f, "norm2") and f.args[0].args]
            found += [join("mul", f, *divisors) for f in own if f.op == "dot" and divisors]
    return list(dict.fromkeys(found))


def best_condition(
    preference: Array, words: Vocabulary, extra: Sequence[Expr] = (), unlike: Expr | None = None
) -> tuple[float, Expr]:
    """The condition whose rows have the greatest sum of `preference`, and that sum."""
    pulls = np.tanh(preference / (np.abs(preference).mean() + 1e-300))
    quantities = [*gate_quantities(pulls[None] - pulls.mean(), words, 4), *extra]
    cuts = [
        _best_cut(each, words.table.evaluate(each), preference)
        for each in quantities
        if each != unlike
    ]
    return max(cuts, key=lambda cut: cut[0])


def other_conditions(fit: Fit, words: Vocabulary) -> Iterator[Expr]:
    """Each gate moved to the other quantity that best tells its rows from the rest."""
    bases = [*find(fit.expr, *MEASURES), *guarded_cosines(fit.expr)]
    for condition in find(fit.expr, *COMPARISONS, "is"):
        preference = _preference(fit, condition)
        gain, best = best_condition(preference, words, bases, unlike=tested(condition))
        if gain > 0.7 * (preference @ fit.sample.table.evaluate(condition)):
            yield sum_of(terms_of(replace(fit.expr, {condition: best})), outermost=True)
