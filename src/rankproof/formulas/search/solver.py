"""The whole search: sampling, restarts, and going back for the rows that a formula misses."""

from collections.abc import Iterable, Iterator

import numpy as np

from rankproof.formulas.expressions import Expr, call, find
from rankproof.formulas.fitting import Effort, Fit
from rankproof.formulas.measures import Array
from rankproof.formulas.noise import Noise, assess
from rankproof.formulas.precision import Precision, evident_precision
from rankproof.formulas.search import clamps, exchanges, seeds
from rankproof.formulas.search.restarts import Restarts
from rankproof.formulas.search.screening import Screen
from rankproof.formulas.table import Table
from rankproof.formulas.terms import contrivances, sum_of, terms_of, times

SAMPLE_ROWS = 500
MOST_FREE_WEIGHTS = 2048
_ROWS_PER_WEIGHT = 1.5
_ADDED_ROWS = 120
_FEWEST_OF_A_LIST = 13
_MUCH_SHORTER = 20
_ROUNDS = 4
_MOST_STRAYS = 0.04
_MOST_MISSTEPS = 0.2
_FAINT_NOISE = 0.003


class Solver:
    """Finds a formula for `table`, with constants that are fitted but not yet simplified."""

    def __init__(self, table: Table, effort: Effort) -> None:
        self.table = table
        self.effort = effort
        self._precision = evident_precision(table.scores)
        self._order = np.random.default_rng(0).permutation(len(table))
        self.rows = self._order[:0]
        """The rows of the sample."""
        self._weights_help = False

    def solve(self, start: Expr | None = None) -> Expr:
        """`start` is a formula to go on from."""
        if seeds.is_rescaled(self.table):
            self.rows = self._from_lists(self.table.groups, SAMPLE_ROWS)
            return self._mend(self._search(start or self._before_rescaling()))
        levels = list(clamps.plateaus(self.table.scores))
        on_slope = ~np.isin(self.table.scores, levels)
        self.rows = self._spread(on_slope)[:SAMPLE_ROWS]
        expr = self._search(start)
        if levels:
            families = (
                clamps.of_score(expr, levels),
                clamps.of_inputs(expr, self.table.take(self.rows)),
            )
            self.rows = np.union1d(self.rows, self._spread(~on_slope)[: len(self.rows) // 3 + 3])
            expr = self._best_clamp(families)
        return self._mend(expr)

    def _best_clamp(self, families: Iterable[Iterator[Expr]]) -> Expr:
        """Descend from the best of each family, until one explains the sample."""
        search, starts, ends = self._restarts(self.rows), [], []
        for family in families:
            trials = [Fit(e, search.sample, search.sample.trust(e)).advance(4) for e in family]
            starts += sorted(trials, key=lambda trial: trial.length)[:1]
        # A decay that ends at 0 passes for a clamp of the score, until the rest is negative.
        starts.sort(
            key=lambda fit: not _stops_a_field(fit.expr) or search.descent.misses(fit).any()
        )
        for start in starts:
            ends.append(search.descend(start.expr))
            if not search.descent.misses(ends[-1]).any():
                return ends[-1].expr
        return min(ends, key=lambda fit: fit.length).expr

    def _restarts(self, rows: Array, *, fits_lists: bool = False) -> Restarts:
        table = self.table.take(rows)
        table.fits_lists = fits_lists
        return Restarts(table, self._precision, self.effort)

    def _search(self, start: Expr | None, *, fits_lists: bool = False) -> Expr:
        search = self._restarts(self.rows, fits_lists=fits_lists)
        table = search.sample.table
        best: Fit | None = None
        suspects: list[Fit] = []
        for attempt, fit in enumerate(search.attempts(start)):
            noise = assess(fit.expr, table)
            if self._settles(noise) or not search.descent.misses(fit).any():
                if not is_suspect(fit.expr, self._precision):
                    return fit.expr
                suspects.append(fit)
                continue
            is_sharp = noise.precision and not noise.precision.quantisation
            if is_sharp and find(fit.expr, "round") and noise.missed.mean() < _MOST_MISSTEPS:
                return fit.expr  # The rows that it misses are a step off, which isn't settled here.
            gain = best.length - fit.length if best else np.inf
            best = best if best and gain <= 1 else fit
            # Once weights have helped, any other structure that is about as good gets its try.
            least = -_MUCH_SHORTER if self._weights_help else 1 if attempt <= 2 else _MUCH_SHORTER
            if gain > least and (weighted := self._with_free_weights(fit, noise, fits_lists)):
                return weighted
            # Noise or stray rows are believed only once the likeliest other causes have failed.
            has_tried_enough = attempt >= (1 if fit.cost < 60 else 4)
            has_tried_enough &= noise.missed.mean() < _MOST_STRAYS
            if noise.precision and has_tried_enough and fit.length < best.length + 10:
                break
        if suspects:
            best = min(suspects, key=lambda fit: fit.cost)
        elif best is None or not (fits_lists or assess(best.expr, table).precision):
            best = search.plainest()
        return best.expr

    def _settles(self, noise: Noise) -> bool:
        is_plain = noise.precision in (self._precision, Precision())
        return noise.is_replayed or (is_plain and not noise.missed.any())

    def _before_rescaling(self) -> Expr | None:
        """An error at either end would spoil a whole list, so each list gets its own line."""
        expr = self._search(None, fits_lists=True)
        table = self._restarts(self.rows, fits_lists=True).sample.table
        for node in find(expr, "minmax")[:1]:
            slope = table.list_line(table.evaluate(node.args[0]))[1]
            inner = sum_of(times(terms_of(node.args[0]), 1.0 if np.median(slope) > 0 else -1.0))
            low, high = float(table.scores.min()), float(table.scores.max())
            return sum_of([(high - low, (call("minmax", inner),)), (low, ())], outermost=True)
        return None

    def _mend(self, expr: Expr) -> Expr:
        """Add the rows that the sample lacks and the formula misses, and go on."""
        for _ in range(_ROUNDS):
            noise = assess(expr, self.table)
            missed = noise.missed
            missed[self.rows] = False
            if noise.precision is None or not missed.any():
                break
            added = self._spread(missed)[:_ADDED_ROWS]
            if find(expr, "minmax"):
                lists = [rows for rows in self.table.groups if missed[rows].any()]
                added = self._from_lists(lists, _ADDED_ROWS)
            rows = np.union1d(self.rows, added)
            mended = self._restarts(rows).descend(expr).expr
            if assess(mended, self.table).missed.sum() >= noise.missed.sum():
                break
            expr, self.rows = mended, rows
        return expr

    def _with_free_weights(self, fit: Fit, noise: Noise, fits_lists: bool) -> Expr | None:
        """A weight for each dimension takes many rows, so it is left for when little else works."""
        dim = self.table.dim
        if (find(fit.expr, "minmax") and not fits_lists) or self.effort.left <= 0:
            return None
        if noise.precision and noise.precision.quantisation < _FAINT_NOISE:
            return None
        spent = self.effort.spent
        more = self._order[: (8 if self._precision.step else 3) * dim]
        rows = self.rows if fits_lists else np.union1d(self.rows, more)
        if dim > min(len(rows) / _ROWS_PER_WEIGHT, MOST_FREE_WEIGHTS):
            return None
        search = self._restarts(rows, fits_lists=fits_lists)
        wider = Fit(fit.expr, search.sample).advance(10)
        options = list(exchanges.free_weights(Screen(wider)))[:4]
        trials = [Fit(expr, search.sample).advance(2) for expr in options]
        best = min(trials, key=lambda trial: trial.loss, default=wider)
        by_chance = -150 * np.log(1 - dim / len(rows))  # What so many weights explain of anything.
        if best.loss > wider.loss - by_chance - 70:
            return None
        is_first, self._weights_help = not self._weights_help, True
        best = min((trial.advance(4) for trial in trials), key=lambda trial: trial.loss)
        expr = search.descend(best.expr).expr
        left = assess(expr, search.sample.table)
        # The weights alone can fit as many rows as there are dimensions.
        if left.precision is None or left.missed.sum() > (len(rows) - dim) / 2:
            if is_first:  # One false lead mustn't use up the whole search.
                self.effort.spent = min(self.effort.spent, spent + self.effort.limit / 4)
            return None
        self.rows = rows
        return expr

    def _spread(self, wanted: Array) -> Array:
        """The wanted rows in random order, taking from each list in turn."""
        rows = self._order[wanted[self._order]]
        by_list = np.argsort(self.table.lists[rows], kind="stable")
        lists = self.table.lists[rows][by_list]
        turns = np.empty(len(rows), int)
        turns[by_list] = np.arange(len(rows)) - np.searchsorted(lists, lists)
        return rows[np.argsort(turns, kind="stable")]

    def _from_lists(self, lists: list[Array], count: int) -> Array:
        """A sample that keeps the two ends of each list, on which its other scores depend."""
        chosen = []
        most = max(_FEWEST_OF_A_LIST, count // len(lists))
        for rows in lists:
            ordered = rows[np.argsort(self.table.scores[rows])]
            kept = np.linspace(0, len(rows) - 1, min(len(rows), most)).astype(int)
            chosen += ordered[kept].tolist()
            if len(chosen) >= count:
                break
        return np.array(chosen)


def _stops_a_field(expr: Expr) -> bool:
    return any(clamp.args[0].op == "field" for clamp in find(expr, "min", "max"))


def is_suspect(expr: Expr, precision: Precision) -> bool:
    """Enough curves approximate anything to the precision of rounded or float32 scores."""
    return precision != Precision() and contrivances(expr) > 1
