"""One descent after another over one sample, until a formula explains it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rankproof.formulas.expressions import Expr, call, find
from rankproof.formulas.fitting import Fit, Sample
from rankproof.formulas.known import KNOWN
from rankproof.formulas.measures import Array
from rankproof.formulas.noise import assess
from rankproof.formulas.precision import Precision
from rankproof.formulas.search import rebuilding, seeds
from rankproof.formulas.search.descent import Descent
from rankproof.formulas.table import Table
from rankproof.formulas.terms import sum_of, terms_of

_DESCENT_EFFORT = 10_000
_ROUNDING_LEEWAY = 1.3
"""Fitted constants miss a rounded score by more than the true ones, which come later."""


class Restarts:
    def __init__(self, table: Table, precision: Precision, effort: int) -> None:
        self._precision = precision
        self._effort = effort
        sizes = np.abs(table.scores)
        self._one_sign = abs(np.sign(table.scores).sum()) == len(table)
        self._relative = self._one_sign and np.quantile(sizes, 0.9) > 300 * np.quantile(sizes, 0.1)
        units = np.full(len(table), np.median(sizes[sizes > 0]) if sizes.any() else 1.0)
        if self._relative:
            units = sizes + precision.rounding(sizes) + 1e-130
        self.sample = Sample(table, table.scores, units, precision.floor(table.scores, units))
        goal = replace(precision, step=precision.step * _ROUNDING_LEEWAY)

        def misses(fit: Fit) -> Array:
            return ~(np.abs(fit.residual) <= goal.tolerance(fit.expr, table))

        self.descent = Descent(self.sample, misses)

    def descend(self, start: Expr) -> Fit:
        """From a formula whose constants are about right."""
        return self._run(Fit(start, self.sample, self.sample.trust(start)))

    def attempts(self, start: Expr | None) -> Iterator[Fit]:
        """The end of each descent, likeliest first, for as long as the effort lasts."""
        for fit in self._attempts(start):
            yield fit
            if self.sample.work >= self._effort:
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
        yield (fit := self._run(first[0]))
        with_all, with_gates = self._skeletons(fit)
        yield self._run(with_all)
        if self._one_sign and not self._relative:
            yield self._through_logarithm(quantities)
        by_rank = seeds.lines(seeds.reciprocal_ranks(words), sample)[0]
        if by_rank.loss < first[0].loss - 5:
            yield self._run(by_rank)
        yield self._run(with_gates)
        for seed in first[1:7]:
            yield (fit := self._run(seed))
            if detour := self.descent.next_detour():
                yield self._run(detour)
            yield self._run(self._skeletons(fit)[0])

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

    def _run(self, fit: Fit) -> Fit:
        return self.descent.run(fit, min(self._effort, _DESCENT_EFFORT))

    def _through_logarithm(self, quantities: list[Expr]) -> Fit:
        """Factors and exponentials are a plain sum there, however wide their range."""
        scores = self.sample.target
        sizes = np.abs(scores)
        floor = self._precision.floor(scores, sizes) / sizes * 30
        logs = Sample(self.sample.table, np.log(sizes), np.ones(len(sizes)), floor)
        descent = Descent(logs, lambda fit: np.abs(fit.residual) > 10 * floor)
        found = descent.run(
            seeds.lines(quantities, logs)[0], min(self._effort, _DESCENT_EFFORT) // 2
        )
        self.sample.work += logs.work
        return self.descend(seeds.exponential(found.expr, float(np.sign(scores[0]))))
