"""The whole search: sampling, restarts, and going back for the rows that a formula misses."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rankproof.formulas.expressions import Expr, call, param
from rankproof.formulas.fitting import Fit, Sample
from rankproof.formulas.measures import Array
from rankproof.formulas.noise import assess
from rankproof.formulas.precision import Precision, evident_precision
from rankproof.formulas.search import exchanges, rebuilding, seeds
from rankproof.formulas.search.descent import Descent
from rankproof.formulas.search.screening import Screen
from rankproof.formulas.table import Table
from rankproof.formulas.terms import sum_of, terms_of

SAMPLE_ROWS = 500
MOST_FREE_WEIGHTS = 2048
_ROWS_PER_WEIGHT = 1.5
_ADDED_ROWS = 120
_ROUNDS = 4


class Solver:
    """Finds a formula for `table`, with constants that are fitted but not yet simplified."""

    def __init__(self, table: Table, effort: int) -> None:
        self.table = table
        self.effort = effort
        self.tried = 0
        """How many formulas have been fitted."""
        self._precision = evident_precision(table.scores)
        self._order = np.random.default_rng(0).permutation(len(table))
        self._relative = False
        self.rows = self._order[:0]
        """The rows of the sample."""

    def solve(self, start: Expr | None = None, rows: Array | None = None) -> Fit:
        """`start` is a formula to go on from, and `rows` are to be part of the sample."""
        scores = self.table.scores
        rescaled = seeds.is_rescaled(self.table)
        levels = [] if rescaled else list(seeds.plateaus(scores))
        on_slope = ~np.isin(scores, levels)
        self.rows = self._whole_lists() if rescaled else self._spread(on_slope)[:SAMPLE_ROWS]
        if rows is not None:
            self.rows = np.union1d(self.rows, rows[on_slope[rows]])
        fit = self._search(start)
        if levels:
            self.rows = np.union1d(self.rows, self._spread(~on_slope)[: len(self.rows) // 3 + 3])
            descent = self._descent()
            clamped = [Fit(expr, descent.sample).advance(4) for expr in _clamped(fit.expr, levels)]
            fit = descent.run(min(clamped, key=lambda each: each.length))
        return self._mend(fit)

    def _mend(self, fit: Fit) -> Fit:
        """Add the rows that the sample lacks and the formula misses, and go on."""
        for _ in range(_ROUNDS):
            if len(self.rows) == len(self.table):
                break
            noise = assess(fit.expr, self.table)
            missed = noise.missed.copy()
            missed[self.rows] = False
            if noise.precision is None or not missed.any():
                break
            earlier = self.rows
            self.rows = np.union1d(self.rows, self._spread(missed)[:_ADDED_ROWS])
            descent = self._descent()
            mended = descent.run(Fit(fit.expr, descent.sample, descent.sample.trust(fit.expr)))
            if assess(mended.expr, self.table).missed.sum() >= noise.missed.sum():
                self.rows = earlier
                break
            fit = mended
        return fit

    def _search(self, start: Expr | None) -> Fit:
        best: Fit | None = None
        sample = None
        for attempt, found in enumerate(self._attempts(start)):
            sample = sample or found.sample
            fit = found if found.sample is sample else Fit(found.expr, sample, sample.trust(found.expr))
            noise = assess(found.expr, found.sample.table)
            is_exact = noise.precision and not noise.precision.quantisation and not noise.missed.any()
            if is_exact and (noise.precision == self._precision or noise.precision == Precision()):
                return found
            if best is None or fit.length < best.length - 1:
                best = fit
            # Noise or stray rows are believed only once the likeliest other causes have failed.
            if noise.precision and attempt >= 2 and fit.length < best.length + 10:
                break
            if self.tried >= self.effort:
                break
        return self._with_free_weights(best or found)

    def _attempts(self, start: Expr | None) -> Iterator[Fit]:
        sizes = np.abs(self.table.scores[self.rows])
        one_sign = abs(np.sign(self.table.scores[self.rows]).sum()) == len(sizes)
        self._relative = one_sign and np.quantile(sizes, 0.9) > 300 * np.quantile(sizes, 0.1)
        descent = self._descent()
        if start is not None:
            yield self._run(descent, Fit(start, descent.sample, descent.sample.trust(start)))
        quantities = seeds.first_quantities(descent.words)
        first = seeds.lines(quantities, descent.sample)
        if self._relative:
            yield self._run(descent, self._through_logarithm(quantities, descent))
        fit = self._run(descent, first[0] if quantities else first[-1])
        yield fit
        yield self._with_free_weights(fit)
        restarts = [Fit(each, descent.sample) for each in rebuilding.skeletons(fit.expr, descent.words)]
        yield self._run(descent, restarts[0])
        if one_sign and not self._relative:
            yield self._run(descent, self._through_logarithm(quantities, descent))
        by_rank = seeds.lines(seeds.reciprocal_ranks(descent.words), descent.sample)[0]
        if quantities and by_rank.loss < first[0].loss - 5:
            yield self._run(descent, by_rank)
        for seed in [restarts[1], *first[1:7]]:
            yield (fit := self._run(descent, seed))
            descent.detours.sort(key=lambda detour: detour[0])
            detour = next((each for each in descent.detours if each[0] > 0.1), None)
            if detour and seed is not restarts[1]:
                descent.detours.remove(detour)
                yield self._run(descent, detour[1])
            skeleton = next(rebuilding.skeletons(fit.expr, descent.words))
            yield self._run(descent, Fit(skeleton, descent.sample))

    def _run(self, descent: Descent, fit: Fit) -> Fit:
        before = descent.sample.work
        descent.budget = before + self.effort // 5
        fit = descent.run(fit)
        self.tried += descent.sample.work - before
        return fit

    def _through_logarithm(self, quantities: list[Expr], descent: Descent) -> Fit:
        """Factors and exponentials are a plain sum there, however wide their range."""
        sample = descent.sample
        sizes = np.abs(sample.target)
        floor = self._precision.floor(sample.target, sizes) / sizes * 30
        logs = Sample(sample.table, np.log(sizes), np.ones(len(sizes)), floor)
        inner = Descent(logs, lambda fit: np.abs(fit.residual) > 10 * floor, 0)
        found = self._run(inner, seeds.lines(quantities, logs)[0])
        product = seeds.exponential(found.expr, float(np.sign(sample.target[0])))
        return Fit(product, sample, descent.sample.trust(product))

    def _with_free_weights(self, fit: Fit) -> Fit:
        """A weight for each dimension takes many rows, so it is left for when little else works."""
        dim = self.table.dim
        if dim > min(len(self.table) / _ROWS_PER_WEIGHT, MOST_FREE_WEIGHTS) or self._weighed(fit):
            return fit
        rows = np.union1d(self.rows, self._order[: 3 * dim])
        descent = self._descent(rows)
        wider = Fit(fit.expr, descent.sample).advance(10)
        trials = [Fit(expr, descent.sample) for expr in exchanges.weightings(Screen(wider), dim)]
        best = min((trial.advance(2) for trial in trials), key=lambda t: t.loss, default=wider)
        # So many weights explain a share of any residual by chance.
        by_chance = -1.5 * 100 * np.log(1 - dim / len(rows))
        if best.loss > wider.loss - by_chance - 30:
            return fit
        self.rows = rows
        descent.budget = max(self.effort * 30 // dim, 50)
        return descent.run(best)

    def _weighed(self, fit: Fit) -> bool:
        return any(isinstance(node.value, tuple) for node in fit.params)

    def _descent(self, rows: Array | None = None) -> Descent:
        table = self.table.take(self.rows if rows is None else rows)
        sample = make_sample(table, self._precision, relative=self._relative)
        # On a coarse grid a wrong formula can pass, so the search goes on for as long as it gains.
        coarse = self._precision.step > table.scores.std() / 50
        goal = replace(self._precision, step=0.0) if coarse else self._precision

        def misses(fit: Fit) -> Array:
            return ~(np.abs(fit.residual) <= goal.tolerance(fit.expr, table))

        return Descent(sample, misses, self.effort // 5)

    def _spread(self, wanted: Array) -> Array:
        """The wanted rows in random order, taking from each list in turn."""
        rows = self._order[wanted[self._order]]
        by_list = np.argsort(self.table.lists[rows], kind="stable")
        lists = self.table.lists[rows][by_list]
        turns = np.empty(len(rows), int)
        turns[by_list] = np.arange(len(rows)) - np.searchsorted(lists, lists)
        return rows[np.argsort(turns, kind="stable")]  # type: ignore[no-any-return]

    def _whole_lists(self) -> Array:
        """A sample that keeps the two ends of each list, on which its other scores depend."""
        chosen = []
        most = max(20, SAMPLE_ROWS // len(self.table.groups))
        for rows in self.table.groups:
            ordered = rows[np.argsort(self.table.scores[rows])]
            chosen += ordered[
                np.linspace(0, len(rows) - 1, min(len(rows), most)).astype(int)
            ].tolist()
            if len(chosen) >= SAMPLE_ROWS:
                break
        return np.array(chosen)


def make_sample(table: Table, precision: Precision, *, relative: bool = False) -> Sample:
    sizes = np.abs(table.scores)
    typical = float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0
    units = sizes + precision.rounding(sizes) + 1e-130 if relative else np.full(len(table), typical)
    return Sample(table, table.scores, units, precision.floor(table.scores, units))


def _clamped(expr: Expr, levels: list[float]) -> Iterator[Expr]:
    yield expr
    limits = [(op, level) for op in ("max", "min") for level in levels]
    pairs = [[("max", low), ("min", high)] for low in levels for high in levels if low < high]
    for chosen in [[limit] for limit in limits] + pairs:
        clamped = sum_of(terms_of(expr))
        for op, level in chosen:
            clamped = call(op, clamped, param(level))
        yield sum_of([(1.0, (clamped,))], outermost=True)
