"""Two links in the place of a pile. Each of the two hides the other from a greedy search."""

from collections.abc import Iterator

from rankproof.formulas.expressions import COS, MEASURES, Expr, find
from rankproof.formulas.search.gates import guarded_cosines
from rankproof.formulas.search.links import PAIRED, line
from rankproof.formulas.search.rebuilding import piles
from rankproof.formulas.search.screening import Screen
from rankproof.formulas.search.sites import Sites
from rankproof.formulas.terms import cost, sum_of, terms_of

_MOST_PAIRS = 14
_COST_OF_A_LINK = 18


def link_pairs(screen: Screen, sites: Sites) -> Iterator[Expr]:
    costs = [(cost(sum_of(site.inner), screen.table.dim), site) for site in piles(sites)]
    dear = [(own, site) for own, site in costs if own > _COST_OF_A_LINK]
    # The pile of the most terms, with as many factors as can be kept outside it.
    for _, site in sorted(dear, key=lambda each: (-len(each[1].inner), each[0]))[:1]:
        pile = sum_of(site.inner)
        guarded = guarded_cosines(pile)[:1]
        bases = [each for each in find(pile, *MEASURES) if not (guarded and each.op == "dot")]
        inputs = list(dict.fromkeys([*guarded, *[COS] * len(guarded), *bases]))[:3]
        screen.fit.sample.effort.spent += 30 * len(inputs) ** 2
        columns = [screen.table.evaluate(each) for each in inputs]
        for pair in screen.pair_replacements(site.slope, site.value, columns, PAIRED)[:_MOST_PAIRS]:
            lines = [line(m.link.at(inputs[at], m.start), m.slope, m.intercept) for at, m in pair]
            yield site.replaced([term for each in lines for term in terms_of(each)])
