"""One curve of a norm or a field, in the place of several that approximate it together."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress, product

import numpy as np

from rankproof.formulas.expressions import NORMS, QUANTITIES, Expr, find, param
from rankproof.formulas.search.growth import links_for
from rankproof.formulas.search.links import line
from rankproof.formulas.search.screening import Screen
from rankproof.formulas.search.sites import Sites, all_places, leads
from rankproof.formulas.search.vocabulary import Vocabulary
from rankproof.formulas.terms import (
    involves,
    sides_of,
    substitute,
    sum_of,
    terms_of,
    times,
    without,
)


def merged_scalings(screen: Screen, words: Vocabulary) -> Iterator[Expr]:
    """For the factors by which the norms of one side scale a base."""
    for side in "qc":
        scaled = [own for place in all_places(screen.expr) for _, own in place.terms if leads(own)]
        curves = [f for own in scaled for f in without(own, *leads(own)) if f.op != "if"]
        curves = [f for f in dict.fromkeys(curves) if sides_of(f) == {side} and involves(f, *NORMS)]
        if len(curves) < 2:
            continue
        plain, reached = screen.expr, []
        for curve in curves:
            plain = substitute(plain, curve, [(float(np.median(screen.trace.value(curve))), ())])
        for _, own in terms_of(screen.expr):
            reached += [set(without(own, *curves))] * (not set(own).isdisjoint(curves))
        inside = [term for term in terms_of(plain) if leads(term[1]) or set(term[1]) in reached]
        outside = [term for term in terms_of(plain) if term not in inside]
        for each in [each for each in words.norms if each.name == side]:
            for curve in each ** param(-1), (1 + each) ** param(-1):
                yield sum_of([*times(inside, 1.0, curve), *outside], outermost=True)


def merged_offsets(screen: Screen, sites: Sites, words: Vocabulary) -> Iterator[Expr]:
    """For the terms that read one field or norm, and nothing else."""
    for site, quantity in product(sites.addition, [*words.fields, *words.norms]):
        terms = [term for term in site.others if set(term[1]) > set(site.outer)]
        bare = [(weight, without(own, *site.outer)) for weight, own in terms]
        is_own = [find(sum_of([term]), *QUANTITIES) == [quantity] for term in bare]
        if sum(is_own) > 1:
            others = [term for term in site.others if term not in compress(terms, is_own)]
            value = screen.table.evaluate(sum_of(compress(bare, is_own)))
            x = screen.table.evaluate(quantity)
            for match in screen.replacements(site.slope, value, x, links_for(quantity))[:4]:
                curve = line(match.link.at(quantity, match.start), match.slope, match.intercept)
                yield replace(site, others=others).replaced(terms_of(curve))
