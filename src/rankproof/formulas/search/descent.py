"""From a first guess to the shortest description, one move at a time."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from rankproof.formulas.expressions import MEASURES, Expr, find
from rankproof.formulas.fitting import Fit, Sample, standard_errors
from rankproof.formulas.measures import Array
from rankproof.formulas.noise import assess
from rankproof.formulas.search import exchanges, gates, growth, mergers, rebuilding
from rankproof.formulas.search.disguises import plainer_forms
from rankproof.formulas.search.link_pairs import link_pairs
from rankproof.formulas.search.query_parts import query_parts
from rankproof.formulas.search.screening import Screen
from rankproof.formulas.search.sites import Sites
from rankproof.formulas.search.staircases import staircases
from rankproof.formulas.search.vocabulary import Vocabulary
from rankproof.formulas.terms import (
    contrivances,
    cost,
    depth,
    entanglements,
    sum_of,
    terms_of,
    weights_cost,
)

_WORTHWHILE = 2.0
"""The least fall in description length for which a move is made."""
_DECISIVE = 60.0
"""A fall for which the dearer moves aren't looked at."""
_HALVED_VARIANCE, _NEARLY_ALL = 70.0, 200.0
_MOST_COST = 170.0
_MOST_DEPTH = 4
_PATIENCE = 10_000
_OVERDRAFT = 0.25
"""Of the effort, for finishing a descent and for mending the formula that the restarts end on."""
_MOST_WEIGHTS_RACED = 16


class Manner(NamedTuple):
    """How a descent chooses its moves. Each manner gets past some of the others' dead ends."""

    limits: tuple[Callable[[Expr], int], ...]
    """Measures of a formula that no move may raise."""
    thrift: float
    """Any added part gains something. Its cost counts this many times more, so that an exchange
    that gains less may go first."""


THRIFTY = Manner((contrivances, entanglements), 2.5)
GREEDY = Manner((contrivances,), 0)
FREE = Manner((), 0)


class Descent:
    def __init__(self, sample: Sample, misses: Callable[[Fit], Array]) -> None:
        """`misses` says which rows a fit leaves unexplained."""
        self.sample = sample
        self.words = Vocabulary(sample.table)
        self.misses = misses
        self.manner = THRIFTY
        self.path: list[Fit] = []
        """Every formula that a run has passed through."""
        self._detours: list[tuple[float, Fit]] = []
        """Moves that lost their race, and by what share of the winner's gain."""

    def run(self, fit: Fit, patience: float = _PATIENCE) -> Fit:
        """After `patience` units of work, only for as long as each move gains much."""
        effort = self.sample.effort
        limit, is_gaining = effort.spent + patience, True
        self.path.append(fit := self.settle(fit))
        while np.isfinite(fit.loss) and self.misses(fit).any():
            if effort.left < -_OVERDRAFT * effort.limit or (
                effort.spent > limit and not is_gaining
            ):
                break
            better = self._move(fit)
            if better is None:
                break
            is_gaining = fit.length - better.length > 4 * _DECISIVE
            self.path.append(fit := better)
        return fit

    def next_detour(self) -> Fit | None:
        """The nearest loser that wasn't just the winner in another form."""
        self._detours = sorted((d for d in self._detours if d[0] > 0.1), key=lambda d: d[0])
        return self._detours.pop(0)[1] if self._detours else None

    def _move(self, fit: Fit) -> Fit | None:
        screen = Screen(fit)
        sites = Sites(fit.expr, screen.trace)
        finalists: list[Fit] = []
        self.sample.effort.spent += 60 + self.sample.table.dim / 3  # What screening costs.

        def gain() -> float:
            finalists.sort(key=lambda each: self._rank(each, fit))
            return fit.length - finalists[0].length if finalists else 0.0

        if screen.has_exact_majority:
            finalists += self.race(self._splits(screen, sites, 2))
            screen.attend_to_outliers()
        if gain() < _DECISIVE:
            finalists += self.race(
                chain(self._splits(screen, sites, 1), self._likely(screen, sites))
            )
        # Near the end any added curve gains much, and would bury the right exchange.
        if gain() < _DECISIVE or (screen.is_close and self.misses(finalists[0]).any()):
            finalists += self.race(self._exchanges(screen, sites))
            finalists += self.race(self._collapses(screen, sites))
        if gain() < _NEARLY_ALL and self._leaves_noise(fit, gain()):
            # Rows that share a vector share its quantisation error, which spare parts would fit.
            return next(
                (f for f in finalists if f.cost <= fit.cost and f.length < fit.length - 5), None
            )
        if gain() < _DECISIVE / 2:
            finalists += self.race(
                chain(self._splits(screen, sites, 2), self._unlikely(screen, sites))
            )
        if gain() < _WORTHWHILE:
            return next((each for each in finalists if not self.misses(each).any()), None)
        self._detours += [
            (abs(each.length - finalists[0].length) / gain(), each) for each in finalists[1:]
        ]
        return self._plainest(self.shorten(finalists[0]))

    def _rank(self, trial: Fit, fit: Fit) -> tuple[bool, float]:
        thrift = self.manner.thrift
        is_idle = trial.length > fit.length - (_WORTHWHILE + 5 * thrift)
        return is_idle, trial.length + thrift * trial.cost * (not is_idle)

    def _leaves_noise(self, fit: Fit, gain: float) -> bool:
        noise = assess(fit.expr, self.sample.table)
        is_noisy = noise.precision and noise.precision.quantisation and not noise.missed.any()
        return noise.is_replayed or bool(is_noisy and gain < _HALVED_VARIANCE)

    def _splits(self, screen: Screen, sites: Sites, breadth: int) -> Iterator[Fit]:
        for expr in self._plausible(
            screen,
            gates.outlier_gates(screen, sites, self.words),
            gates.new_gates(screen, sites, self.words, breadth),
            gates.other_conditions(screen.fit, self.words),
            gates.new_branches(screen, sites, breadth),
            growth.category_parts(screen, sites, self.words),
            rebuilding.clamped_bases(screen, sites, self.words),
            query_parts(screen, self.words),
        ):
            weights = self.sample.trust(expr) if screen.has_exact_majority else screen.mild_weights
            yield Fit(expr, self.sample, weights, _held(screen))
        for expr in gates.twin_gates(screen, sites, self.words):
            yield Fit(expr, self.sample, held=_held(screen)).advance(8)  # It starts from afar.

    def _likely(self, screen: Screen, sites: Sites) -> Iterator[Fit]:
        return self._fits(
            screen,
            growth.new_parts(screen, sites, self.words, 1),
            growth.new_links(screen, sites, 1),
            growth.regroupings(screen, sites, 1),
            gates.moved_gates(screen, sites),
            exchanges.other_quantities(screen, self.words, 1),
            exchanges.other_links(screen, 1),
            growth.norm_ratios(screen, sites, self.words),
            exchanges.other_prefixes(screen),
            exchanges.curved_weights(screen),
        )

    def _exchanges(self, screen: Screen, sites: Sites) -> Iterator[Fit]:
        rows, dim = len(screen.table), screen.table.dim
        return self._fits(
            screen,
            exchanges.epsilons(screen.expr),
            exchanges.fadings(screen),
            exchanges.revived_weights(screen.expr),
            exchanges.free_weights(screen) if dim <= min(rows / 4, 64) else (),
            exchanges.other_quantities(screen, self.words, 2),
            exchanges.other_links(screen, 2),
            rebuilding.other_lengths(screen, self.words),
            rebuilding.factorings(screen.expr),
            growth.widenings(screen.expr),
            staircases(screen, sites),
            rebuilding.plain_scalings(screen.expr, self.words),
        )

    def _collapses(self, screen: Screen, sites: Sites) -> Iterator[Fit]:
        """These start from afar, and would lose a race with moves that keep the present fit."""
        return self._fits(
            screen,
            rebuilding.collapses(screen, sites, self.words),
            exchanges.other_weighted_bases(screen)
            if screen.table.dim <= _MOST_WEIGHTS_RACED
            else (),
            mergers.merged_scalings(screen, self.words),
            mergers.merged_offsets(screen, sites, self.words),
            link_pairs(screen, sites) if screen.is_close else (),
        )

    def _unlikely(self, screen: Screen, sites: Sites) -> Iterator[Fit]:
        return self._fits(
            screen,
            growth.new_parts(screen, sites, self.words, 2),
            growth.new_links(screen, sites, 2),
            growth.regroupings(screen, sites, 2),
            growth.signed_products(screen, self.words),
            exchanges.removals(screen),
        )

    def _fits(self, screen: Screen, *moves: Iterable[Expr]) -> Iterator[Fit]:
        held = _held(screen)
        return (Fit(e, self.sample, screen.weights, held) for e in self._plausible(screen, *moves))

    def _plausible(self, screen: Screen, *moves: Iterable[Expr]) -> Iterator[Expr]:
        limits = [(measure, measure(screen.expr)) for measure in self.manner.limits]
        limits.append((depth, _MOST_DEPTH))
        return (e for e in chain(*moves) if all(measure(e) <= most for measure, most in limits))

    def race(self, entrants: Iterable[Fit]) -> list[Fit]:
        """Give every entrant a few iterations, and only the leaders the rest."""
        dearest = _MOST_COST + weights_cost(self.sample.table.dim) * 2 / 3
        field = [fit.advance(1) for fit in entrants if fit.cost < dearest]
        for places, iterations in ((16, 2), (7, 4)):
            field = [fit.advance(iterations) for fit in _leaders(field, places, self.manner.thrift)]
        return [
            self.settle(fit)
            for fit in _leaders(field, 4, self.manner.thrift)
            if np.isfinite(fit.loss)
        ]

    def settle(self, fit: Fit) -> Fit:
        """Fit to the end, moving thresholds and dropping idle terms along the way."""
        if fit.is_partial:
            fit = Fit(fit.expr, self.sample, self.sample.weights(fit.residual))
        fit.advance(25)
        for _ in range(6):
            moved = gates.with_better_edges(fit) if np.isfinite(fit.loss) else None
            trial = moved and Fit(moved, self.sample, self.sample.weights(fit.residual)).advance(12)
            if not trial or trial.length > fit.length - 1e-3:
                break
            fit = trial
        return self._trim(self._plainest(fit)) if np.isfinite(fit.loss) else fit

    def _plainest(self, fit: Fit) -> Fit:
        for plain in plainer_forms(fit.expr):
            trial = Fit(plain, self.sample, self.sample.weights(fit.residual)).advance(6)
            if trial.loss < fit.loss + 5 or not self.misses(trial).any():
                return self._plainest(trial)
        return fit

    def _trim(self, fit: Fit) -> Fit:
        """Drop the outer terms whose weights are within noise of 0."""
        while len(terms := terms_of(fit.expr)) > 1:
            weights = self.sample.weights(fit.residual)
            errors = standard_errors(fit.jacobian() * weights)[: len(terms)]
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
            cheaper = [
                e for e in exchanges.removals(screen) if cost(e, screen.table.dim) < fit.cost
            ]
            trials = [Fit(expr, self.sample, screen.weights) for expr in cheaper]
            trials.sort(key=lambda trial: trial.length)
            best = min((t.advance(3) for t in trials[:3]), key=lambda t: t.length, default=fit)
            if best.length >= fit.length:
                return fit
            fit = best.advance(10)


def _leaders(field: list[Fit], places: int, thrift: float) -> list[Fit]:
    """The closest fit keeps a place. A part that explains a last few rows gains less than its
    cost, and may still be what makes the formula exact."""
    leaders = sorted(field, key=lambda fit: fit.length)[:places]
    closest = sorted(field, key=lambda fit: fit.loss)[:1]
    thrifty = sorted(field, key=lambda fit: fit.length + thrift * fit.cost)[: places // 2]
    return list(dict.fromkeys([*leaders, *closest, *thrifty]))


def _held(screen: Screen) -> list[Expr]:
    """Many weights are dear to fit and a move changes them little, so they sit out its race."""
    if screen.table.dim <= _MOST_WEIGHTS_RACED:
        return []
    return [each for base in find(screen.expr, *MEASURES) for each in find(base, "param")]
