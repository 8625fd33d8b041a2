"""One descent after another over one sample, until a formula explains it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rankproof.formulas.expressions import Expr, call, find
from rankproof.formulas.fitting import Effort, Fit, Sample
from rankproof.formulas.known import KNOWN
from rankproof.formulas.measures import Array
from rankproof.formulas.noise import assess
from rankproof.formulas.precision import Precision
from rankproof.formulas.search import growth, rebuilding, seeds
from rankproof.formulas.search.descent import Descent
from rankproof.formulas.search.screening import Screen
from rankproof.formulas.table import Table
from rankproof.formulas.terms import sum_of, terms_of

_LOGARITHM_PATIENCE = 5000
_ROUNDING_LEEWAY = 1.3
"""Fitted constants miss a rounded score by more than the true ones, which come later."""


class Restarts:
    def __init__(self, table: Table, precision: Precision, effort: Effort) -> None:
        self._precision = precision
        sizes = np.abs(table.scores)
        self._one_sign = abs(np.sign(table.scores).sum()) == len(table)
        self._relative = self._one_sign and np.quantile(sizes, 0.9) > 300 * np.quantile(sizes, 0.1)
        units = np.full(len(table), np.median(sizes[sizes > 0]) if sizes.any() else 1.0)
        if self._relative:
            units = sizes + precision.rounding(sizes) + 1e-130
        floor = precision.floor(table.scores, units)
        self.sample = Sample(table, table.scores, units, floor, effort)
        goal = replace(precision, step=precision.step * _ROUNDING_LEEWAY)

        def misses(fit: Fit) -> Array:
            return ~(np.abs(fit.residual) <= goal.tolerance(fit.expr, table))

        self.descent = Descent(self.sample, misses)

    def descend(self, start: Expr) -> Fit:
        """From a formula whose constants are about right."""
        return self.descent.run(Fit(start, self.sample, self.sample.trust(start)))

    def attempts(self, start: Expr | None) -> Iterator[Fit]:
        """The end of each descent, likeliest first, for as long as the effort lasts."""
        for fit in self._attempts(start):
            yield fit
            if self.sample.effort.left <= 0:
                return

    def plainest(self) -> Fit:
        """The best partial fit, with parts counted dearly: they only approximate something."""
        return min(self.descent.path, key=lambda fit: fit.loss + 10 * fit.cost)

    def _attempts(self, start: Expr | None) -> Iterator[Fit]:
        sample, words = self.sample, self.descent.words
        if start is not None:
            yield self.descend(start)
        yield from self._documented()
        quantities = seeds.first_quantities(words)
        first = seeds.lines(quantities, sample)
        if self._relative:
            yield self._through_logarithm(quantities)
        has_both_signs = sample.target.min() < 0 < sample.target.max()
        has_both_signs &= not find(first[0].expr, "minmax")
        if has_both_signs:
            products = growth.signed_products(Screen(first[-1]), words)
            product = min(
                (Fit(e, sample).advance(2) for e in [first[0].expr, *products]),
                key=lambda fit: fit.length,
            )
            if find(product.expr, "element"):
                yield self.descent.run(product)
        yield (fit := self.descent.run(first[0]))
        with_all, with_gates, _ = self._skeletons(fit)
        yield self.descent.run(with_all)
        if self._relative:
            yield self._through_plain_units(quantities)
        yield self.descent.run(self._skeletons(self._best())[2])
        self.descent.is_strict = False
        yield self.descent.run(self._best())
        self.descent.is_strict = True
        if len(sample.table) > 6 * len(sample.table.groups) and not find(first[0].expr, "minmax"):
            yield self._within_lists()
        if self._one_sign and not self._relative:
            yield self._through_logarithm(quantities)
        if has_both_signs:
            yield self._through_sizes(quantities)
        by_rank = seeds.lines(seeds.reciprocal_ranks(words), sample)[0]
        if by_rank.loss < first[0].loss - 5:
            yield self.descent.run(by_rank)
        yield self.descent.run(with_gates)
        for turn, seed in enumerate(first[1:7]):
            self.descent.is_strict = turn % 2 == 0
            yield (fit := self.descent.run(seed))
            if detour := self.descent.next_detour():
                yield self.descent.run(detour)
            yield self.descent.run(self._skeletons(fit)[0])

    def _best(self) -> Fit:
        return min(self.descent.path, key=lambda fit: fit.length)

    def _documented(self) -> Iterator[Fit]:
        """Over the narrow range of top hits many curves fit, so those in real use go first."""
        table = self.sample.table
        spread = np.abs(table.scores - np.median(table.scores)).mean()
        for expr, _ in KNOWN:
            if np.abs(table.evaluate(expr) - table.scores).mean() < spread / 2:
                noise = assess(expr, table)
                if noise.precision and not noise.precision.quantisation and not noise.missed.any():
                    yield Fit(sum_of(terms_of(expr), outermost=True), self.sample)

    def _skeletons(self, fit: Fit) -> list[Fit]:
        found = list(rebuilding.skeletons(fit.expr, self.descent.words))
        if self.sample.table.fits_lists or find(fit.expr, "minmax"):
            inner = [[term for term in terms_of(each) if term[1]] for each in found]
            wrapped = [
                sum_of([(1.0 if own[0].op in ("cos", "dot") else 1e-3, own) for _, own in t])
                for t in inner
            ]
            found = [sum_of([(1.0, (call("minmax", each),))], outermost=True) for each in wrapped]
        return [Fit(each, self.sample) for each in found]

    def _through_logarithm(self, quantities: list[Expr]) -> Fit:
        """Factors and exponentials are a plain sum there, however wide their range."""
        scores = self.sample.target
        sizes = np.abs(scores)
        floor = self._precision.floor(scores, sizes) / sizes * 30
        logs = Sample(
            self.sample.table, np.log(sizes), np.ones(len(sizes)), floor, self.sample.effort
        )
        descent = Descent(logs, lambda fit: np.abs(fit.residual) > 10 * floor)
        found = descent.run(seeds.lines(quantities, logs)[0], _LOGARITHM_PATIENCE)
        return self.descend(seeds.exponential(found.expr, float(np.sign(scores[0]))))

    def _through_plain_units(self, quantities: list[Expr]) -> Fit:
        """Scores may span decades because of an offset, which relative errors hide."""
        sizes = np.full(len(self.sample.units), self.sample.units.mean())
        plain = replace(self.sample, units=sizes)
        descent = Descent(plain, self.descent.misses)
        return self.descend(descent.run(seeds.lines(quantities, plain)[0]).expr)

    def _through_sizes(self, quantities: list[Expr]) -> Fit:
        """Without their signs, scores show the parts that a gate of -1 hides."""
        table = replace(self.sample.table, scores=np.abs(self.sample.target))
        search = Restarts(table, self._precision, self.sample.effort)
        first = seeds.lines(quantities, search.sample)[0]
        sizes = search.descent.run(first, _LOGARITHM_PATIENCE).expr
        trials = [Fit(each, self.sample) for each in seeds.with_signs(sizes, self.descent.words)]
        return self.descent.run(min(trials, key=lambda fit: fit.advance(3).length))

    def _within_lists(self) -> Fit:
        """With a line of its own for each list, what the query does can't mislead the search."""
        table = replace(self.sample.table, fits_lists=True, known={})
        search = Restarts(table, self._precision, self.sample.effort)
        first = seeds.lines(seeds.first_quantities(search.descent.words), search.sample)[0]
        found = search.descent.run(first).expr
        terms = terms_of(next((node.args[0] for node in find(found, "minmax")), found))
        return self.descent.run(Fit(sum_of([*terms, (0.0, ())], outermost=True), self.sample))
