"""One descent after another over one sample, until a formula explains it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from rankproof.formulas.expressions import Expr, find
from rankproof.formulas.fitting import Effort, Fit, Sample
from rankproof.formulas.known import KNOWN
from rankproof.formulas.measures import Array
from rankproof.formulas.noise import assess
from rankproof.formulas.precision import Precision
from rankproof.formulas.search import clamps, growth, rescaling, seeds
from rankproof.formulas.search.descent import FREE, GREEDY, THRIFTY, Descent, Manner
from rankproof.formulas.search.screening import Screen
from rankproof.formulas.search.skeletons import Skeleton
from rankproof.formulas.search.staircases import without_missteps
from rankproof.formulas.table import Table
from rankproof.formulas.terms import sum_of, terms_of

_LOGARITHM_PATIENCE = 5000
_FEWEST_MISSED = 50
_ROUNDING_LEEWAY = 1.3
"""Fitted constants miss a rounded score by more than the true ones, which come later."""


class Restarts:
    def __init__(self, table: Table, precision: Precision, effort: Effort) -> None:
        self._precision = precision
        sizes = np.abs(table.scores)
        self._one_sign = abs(np.sign(table.scores).sum()) == len(table)
        low, high = np.quantile(sizes, [0.1, 0.9])
        self._relative = self._one_sign and high > 300 * low
        self._is_wide = self._one_sign and high > 20 * low
        units = np.full(len(table), np.median(sizes[sizes > 0]) if sizes.any() else 1.0)
        if self._relative:
            units = sizes + precision.rounding(sizes) + 1e-130
        floor = precision.floor(table.scores, units)
        self.sample = Sample(table, table.scores, units, floor, effort)
        goal = replace(precision, step=precision.step * _ROUNDING_LEEWAY)

        def misses(fit: Fit) -> Array:
            return ~(np.abs(without_missteps(fit)) <= goal.tolerance(fit.expr, table))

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
        """The best partial fit, with each part dearer than the last, as they only approximate."""
        return min(self.descent.path, key=lambda fit: fit.loss + fit.cost * (3 + fit.cost / 20))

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
        if find(first[0].expr, "minmax"):
            yield self.descent.run(Fit(rescaling.first_guess(sample), sample))
        yield (fit := self.descent.run(first[0]))
        yield from self._from_missed_rows(fit)
        if self._is_wide and not self._relative:
            yield self._through_logarithm(quantities)
        yield self._rebuilt(fit, lambda skeleton: [skeleton.with_every_base()])
        if self._relative:
            yield self._through_plain_units(quantities)
        yield self._rebuilt(self._best(), lambda skeleton: [skeleton.with_polynomials()])
        yield from self._over_norms()
        if self._best().length < fit.length - 100:
            yield from self._from_missed_rows(self._best())
        yield self._in_manner(FREE, self._best())
        yield (other := self._in_manner(GREEDY, first[0]))
        yield self._rebuilt(other, lambda skeleton: [skeleton.with_every_base()])
        if len(sample.table) > 6 * len(sample.table.groups) and not find(first[0].expr, "minmax"):
            yield self._within_lists()
        if self._one_sign and not self._is_wide:
            yield self._through_logarithm(quantities)
        if has_both_signs:
            yield self._through_sizes(quantities)
        by_rank = seeds.lines(seeds.reciprocal_ranks(words), sample)[0]
        if by_rank.loss < first[0].loss - 5:
            yield self.descent.run(by_rank)
        yield self._rebuilt(fit, lambda skeleton: [skeleton.with_gates_only()])
        for turn, seed in enumerate(first[1:7]):
            yield (fit := self._in_manner((THRIFTY, GREEDY, FREE)[turn % 3], seed))
            if detour := self.descent.next_detour():
                yield self.descent.run(detour)
            yield self._rebuilt(fit, lambda skeleton: [skeleton.with_every_base()])

    def _in_manner(self, manner: Manner, start: Fit) -> Fit:
        self.descent.manner = manner
        end = self.descent.run(start)
        self.descent.manner = THRIFTY
        return end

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

    def _from_missed_rows(self, fit: Fit) -> Iterator[Fit]:
        """Where most rows lie on a clamp and are exact, any step toward the rest looks worse."""
        missed = np.flatnonzero(self.descent.misses(fit))
        table = self.sample.table
        if _FEWEST_MISSED <= len(missed) < 0.6 * len(table) and not find(fit.expr, "minmax"):
            part = Restarts(table.take(missed), self._precision, self.sample.effort)
            found = part.descend(clamps.opened(fit.expr, part.sample.table)).expr
            options = [found, *clamps.of_inputs(found, part.sample.table)]
            trials = [
                Fit(each, self.sample, self.sample.trust(each)).advance(4) for each in options
            ]
            yield self.descend(min(trials, key=lambda trial: trial.length).expr)

    def _rebuilt(self, fit: Fit, forms: Callable[[Skeleton], Iterable[Expr]]) -> Fit:
        return self.descent.run(self._on_skeleton(fit, forms, 0))

    def _over_norms(self) -> Iterator[Fit]:
        best = self._best()
        if any(each.op == "norm2" for each in self.descent.words.norms):
            start = self._on_skeleton(best, Skeleton.over_norms, 8)
            if start.loss < best.loss + 300:
                yield self.descent.run(start)

    def _on_skeleton(
        self, fit: Fit, forms: Callable[[Skeleton], Iterable[Expr]], iterations: int
    ) -> Fit:
        """The best of some new formulas that keep parts of `fit`."""
        rescaled = find(fit.expr, "minmax")
        inner = rescaled[0].args[0] if rescaled else fit.expr
        sample = rescaling.undone(self.sample, inner) if rescaled else self.sample
        options = forms(Skeleton(inner, self.descent.words))
        best = min((Fit(e, sample).advance(iterations) for e in options), key=lambda f: f.loss)
        return Fit(rescaling.around(best.advance(6).expr), self.sample) if rescaled else best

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
