"""Where in a formula something can be added, multiplied in or passed through a link."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from rankproof.formulas.expressions import MEASURES, Expr, find, replace, with_args
from rankproof.formulas.measures import Array
from rankproof.formulas.tape import Trace, finite
from rankproof.formulas.terms import Term, involves, places, sum_of, terms_of, times, without


@dataclass
class Place:
    """One sum within `root`: all of it, the factor `holder`, or that factor's argument `at`."""

    root: Expr
    holder: Expr | None
    at: int | None

    @property
    def terms(self) -> list[Term]:
        owner = self.holder or self.root
        return terms_of(owner if self.at is None else owner.args[self.at])

    @property
    def is_in_curve(self) -> bool:
        return self.holder is not None and self.holder.op not in ("add", "min", "max", "minmax")

    def put(self, terms: list[Term]) -> Expr:
        """The whole formula, with this sum changed."""
        if self.holder is None:
            return sum_of(terms, outermost=True)
        new = sum_of(terms)
        if self.at is not None:
            args = self.holder.args
            new = with_args(self.holder, (*args[: self.at], new, *args[self.at + 1 :]))
        return sum_of(terms_of(replace(self.root, {self.holder: new})), outermost=True)


@dataclass
class Site:
    """Some terms of a sum, as `inner` times the factors `outer`. `inner` may be empty."""

    place: Place
    inner: list[Term]
    outer: tuple[Expr, ...]
    others: list[Term]
    slope: Array
    """Of the score, by the value of `inner`."""
    value: Array

    def replaced(self, terms: list[Term]) -> Expr:
        return self.place.put(times(terms, 1.0, *self.outer) + self.others)

    def multiplied(self, weight: float, *factors: Expr) -> Expr:
        """A constant that goes with the terms is set free, as it may belong inside or out."""
        terms = times(self.inner, weight, *factors)
        if self.place.holder is None:
            terms += [(0.0, (*without(own, *leads(own)), *factors)) for _, own in self.inner[:1]]
            return self.place.put([*terms, *self.others, (0.0, ())])
        return self.replaced(terms)


def leads(factors: tuple[Expr, ...]) -> list[Expr]:
    """The factors that hold a base measure. The others only scale it."""
    return [factor for factor in factors if involves(factor, *MEASURES)]


def all_places(root: Expr) -> list[Place]:
    return [Place(root, None, None), *(Place(root, holder, at) for holder, at in places(root))]


def surroundings(expr: Expr, factor: Expr) -> tuple[float, float]:
    """`weight * factor + constant`, as the factor first occurs."""
    for place in all_places(expr):
        for weight, factors in place.terms:
            if factor in factors:
                rest = set(without(factors, factor))
                return weight or 1.0, sum(w for w, own in place.terms if set(own) == rest)
    return 1.0, 0.0


class Sites:
    def __init__(self, root: Expr, trace: Trace) -> None:
        self._trace = trace
        self.addition: list[Site] = []
        self.product: list[Site] = []
        self.link: list[Site] = []
        # While each list has its own line, nothing outside the rescaling can be told.
        is_rescaled = trace.table.fits_lists and involves(root, "minmax")
        for place in all_places(root)[is_rescaled:]:
            if place.holder is None or involves(place.holder, *MEASURES, "minmax"):
                self._add(place)

    @cached_property
    def for_parts(self) -> tuple[list[tuple[Site, bool]], Array]:
        """Each site at which a part may add or, if True, scale, and the score's slope by it."""
        options = [(site, False) for site in self.addition] + [(s, True) for s in self.product]
        slopes = [finite(s.slope * s.value) if scales else s.slope for s, scales in options]
        return options, np.array(slopes)

    def _add(self, place: Place) -> None:
        terms = place.terms
        slope = np.ones(len(self._trace.table))
        if place.holder is not None and place.at is None:
            slope = self._trace.slope(place.holder)
        elif place.holder is not None and place.at is not None:
            slope = self._trace.slope_by_argument(place.holder, place.at)

        def site(chosen: tuple[int, ...], outer: tuple[Expr, ...] = ()) -> Site:
            inner = [(terms[at][0], without(terms[at][1], *outer)) for at in chosen]
            others = [term for at, term in enumerate(terms) if at not in chosen]
            value = sum((self._product(*term) for term in inner), np.zeros(len(slope)))
            return Site(place, inner, outer, others, finite(slope * self._product(1, outer)), value)

        has_base = any(leads(factors) for _, factors in terms)
        scalers = [
            without(factors, *leads(factors))
            for _, factors in terms
            if leads(factors) or not has_base
        ]
        singles = [(factor,) for factors in scalers for factor in factors]
        self.addition += [site((), outer) for outer in dict.fromkeys([(), *scalers, *singles])]
        for chosen in dict.fromkeys(_subsets(terms)):
            self.product.append(site(chosen))
            shared = [f for f in terms[chosen[0]][1] if all(f in terms[at][1] for at in chosen)]
            scaling = without(tuple(shared), *leads(tuple(shared)))
            if all(terms[at][1] for at in chosen):
                outers = dict.fromkeys([scaling, (), *((factor,) for factor in scaling)])
                self.link += [site(chosen, outer) for outer in outers]

    def _product(self, weight: float, factors: tuple[Expr, ...]) -> Array:
        return prod(map(self._trace.value, factors), start=np.full(len(self._trace.table), weight))


def _subsets(terms: list[Term]) -> Iterator[tuple[int, ...]]:
    """The groups of terms that could share a factor."""
    everything = tuple(range(len(terms)))
    led = tuple(at for at in everything if leads(terms[at][1]))
    yield everything
    if not led:
        return
    yield led
    yield tuple(at for at in everything if terms[at][1])
    for at in led:
        scaling = without(terms[at][1], *leads(terms[at][1]))
        yield (at,)
        yield tuple(i for i in everything if i == at or set(terms[i][1]) == set(scaling))
        for factor in scaling:
            yield tuple(i for i in everything if factor in terms[i][1])
        bases = set(find(sum_of([terms[at]]), *MEASURES))
        yield tuple(i for i in led if set(find(sum_of([terms[i]]), *MEASURES)) == bases)
    for at in everything:
        if at not in led:
            yield tuple(i for i in everything if i != at)
