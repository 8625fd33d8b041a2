"""From a first guess to the shortest description, one move at a time."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np

from rankproof.formulas.expressions import Expr
from rankproof.formulas.fitting import Fit, Sample, scaled_gram
from rankproof.formulas.measures import Array
from rankproof.formulas.search import exchanges, gates, growth
from rankproof.formulas.search.screening import Screen
from rankproof.formulas.search.sites import Sites
from rankproof.formulas.search.vocabulary import Vocabulary
from rankproof.formulas.terms import sum_of, terms_of

_WORTHWHILE = 2.0
"""The least fall in description length for which a move is made."""
_DECISIVE = 60.0
"""A fall for which the dearer moves aren't looked at."""
_MOST_COST = 170.0


class Descent:
    def __init__(self, sample: Sample, misses: Callable[[Fit], Array], budget: int) -> None:
        """`misses` says which rows a fit leaves unexplained."""
        self.sample = sample
        self.words = Vocabulary(sample.table)
        self.misses = misses
        self.budget = budget
        self.detours: list[tuple[float, Fit]] = []
        """Moves that lost their race, and by what share of the winner's gain."""

    def run(self, fit: Fit) -> Fit:
        fit = self.settle(fit)
        while self.sample.work < self.budget and np.isfinite(fit.loss):
            missed = self.misses(fit)
            if not missed.any():
                break
            better = self._move(fit, float(missed.mean()))
            if better is None:
                break
            fit = better
        return fit

    def _move(self, fit: Fit, missed: float) -> Fit | None:
        screen = Screen(fit)
        sites = Sites(fit.expr, screen.trace)
        finalists: list[Fit] = []
        target = self.sample.target / self.sample.units
        spread = np.median(np.abs(target - np.median(target)))
        is_close = np.median(np.abs(fit.residual / self.sample.units)) < spread / 30
        for entrants in self._heats(screen, sites, missed):
            finalists += self.race(entrants)
            finalists.sort(key=lambda each: each.length)
            if finalists and finalists[0].length < fit.length - _DECISIVE:
                # Near the end any added curve gains much, and would bury the right exchange.
                if not is_close or not self.misses(finalists[0]).any():
                    break
        if not finalists or finalists[0].length > fit.length - _WORTHWHILE:
            return None
        gain = fit.length - finalists[0].length
        self.detours += [
            ((each.length - finalists[0].length) / gain, each) for each in finalists[1:]
        ]
        return self.shorten(finalists[0])

    def _heats(self, screen: Screen, sites: Sites, missed: float) -> Iterator[Iterable[Fit]]:
        """Groups of moves, from the likeliest to the dearest."""
        words, rows = self.words, len(self.sample.target)

        def fits(*moves: Iterable[Expr], mild: bool = False) -> Iterator[Fit]:
            weights = screen.mild_weights if mild else screen.weights
            return (Fit(expr, self.sample, weights) for expr in chain(*moves))

        def splits(breadth: int) -> Iterator[Fit]:
            return fits(
                gates.new_gates(screen, sites, words, breadth),
                gates.other_conditions(screen.fit, words),
                gates.new_branches(screen, sites, breadth),
                growth.category_parts(screen, sites, words),
                mild=True,
            )

        yield chain(
            splits(1),
            fits(
                growth.new_parts(screen, sites, words, 1),
                growth.new_links(screen, sites, 1),
                growth.regroupings(screen, sites, 1),
                exchanges.other_quantities(screen, words, 1),
                exchanges.other_links(screen, 1),
                exchanges.other_prefixes(screen),
                exchanges.weightings(screen, min(rows // 4, 64)),
            )
            if missed > 0.45
            else (),
        )
        if missed <= 0.45:
            # The rest is exact, so only a move that reaches the outliers can help.
            screen.weights = screen.mild_weights
            screen.residual = screen.fit.residual * screen.weights
        yield chain(
            splits(2),
            fits(
                exchanges.epsilons(screen.expr),
                growth.new_parts(screen, sites, words, 2),
                growth.new_links(screen, sites, 2),
                growth.regroupings(screen, sites, 2),
                exchanges.other_quantities(screen, words, 2),
                exchanges.other_links(screen, 2),
                exchanges.other_bases(screen, words),
                exchanges.removals(screen),
            ),
        )

    def race(self, entrants: Iterable[Fit]) -> list[Fit]:
        """Give every entrant a few iterations, and only the leaders the rest."""
        field = [
            fit.advance(1) for fit in entrants if fit.cost < _MOST_COST + self.sample.table.dim
        ]
        for places, iterations in ((16, 2), (7, 4)):
            field.sort(key=lambda fit: fit.length)
            field = [fit.advance(iterations) for fit in field[:places]]
        field.sort(key=lambda fit: fit.length)
        return [self.settle(fit) for fit in field[:4] if np.isfinite(fit.loss)]

    def settle(self, fit: Fit) -> Fit:
        """Fit to the end, moving thresholds and dropping idle terms along the way."""
        fit.advance(25)
        for _ in range(6):
            moved = gates.with_better_edges(fit) if np.isfinite(fit.loss) else None
            trial = moved and Fit(moved, self.sample, self.sample.weights(fit.residual)).advance(12)
            if not trial or trial.length > fit.length - 1e-3:
                break
            fit = trial
        return self._trim(fit) if np.isfinite(fit.loss) else fit

    def _trim(self, fit: Fit) -> Fit:
        """Drop the outer terms whose weights are within noise of 0."""
        while len(terms := terms_of(fit.expr)) > 1:
            weights = self.sample.weights(fit.residual)
            gram, scales = scaled_gram(fit.jacobian() * weights)
            errors = (np.sqrt(np.abs(np.linalg.inv(gram).diagonal())) / scales)[: len(terms)]
            if len(errors) < len(terms):
                break
            strengths = np.abs([weight for weight, _ in terms]) / errors
            for at in np.argsort(strengths)[:2].tolist():
                if strengths[at] < 3:
                    shorter = sum_of(terms[:at] + terms[at + 1 :], outermost=True)
                    trial = Fit(shorter, self.sample, weights).advance(4)
                    if trial.length < fit.length:
                        fit = trial.advance(10)
                        break
            else:
                break
        return fit

    def shorten(self, fit: Fit) -> Fit:
        """Take out what later moves have made needless."""
        while True:
            screen = Screen(fit)
            trials = [Fit(expr, self.sample, screen.weights) for expr in exchanges.removals(screen)]
            trials = sorted((t for t in trials if t.cost < fit.cost), key=lambda t: t.length)
            best = min((t.advance(3) for t in trials[:3]), key=lambda t: t.length, default=fit)
            if best.length >= fit.length:
                return fit
            fit = best.advance(10)
