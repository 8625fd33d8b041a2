"""Give each changed query its causes.

A change is broken into events: an item that only one run could return, two items that traded
places, a list that ends sooner. For each, the true scores are recomputed under each run's vectors
and settings. If exact search agrees with both lists, the data did it, and the swap that reverses
the pair says which part. If it contradicts one, that run's engine did it.
"""

from collections import defaultdict
from functools import cached_property

import numpy as np

from rankproof.audits.diffing.corpus_edits import Origin
from rankproof.audits.diffing.result import CAUSES, CauseName
from rankproof.audits.diffing.run_pair import RunPair
from rankproof.audits.diffing.sides import NOTHING, Events, Side, Slips, alone, flagged
from rankproof.audits.diffing.staleness import Staleness
from rankproof.audits.pool import Lists, inversions
from rankproof.audits.row_measures import Flags, Rows
from rankproof.contract import Id

_CAUSES_OF: dict[Origin, tuple[CauseName, ...]] = {
    Origin.MODEL: ("model",),
    Origin.EDITED: ("corpus",),
    Origin.RENUMBERED: ("corpus",),
    Origin.UNCLEAR: ("model", "corpus"),
}


class _Unexplained:
    """Works as `if` and `elif` do, on many cases at once: each goes to the first test it meets."""

    def __init__(self, cases: Flags) -> None:
        self.rest = cases

    def take(self, test: Flags | np.bool_ | bool) -> Flags:
        taken, self.rest = self.rest & test, self.rest & np.logical_not(test)
        return taken


class Attribution:
    def __init__(self, runs: RunPair) -> None:
        self.runs, self._pool = runs, runs.pool
        self.before, self.after = Side(runs.before, runs.after), Side(runs.after, runs.before)
        self.staleness = {
            self.before: Staleness(self.before, self.after, None),
            self.after: Staleness(self.after, self.before, runs),
        }
        self.queries = {cause: np.zeros(len(runs), bool) for cause in CAUSES}
        self.undecided: set[CauseName] = set()
        """Causes that were named together with a look-alike."""
        self._culprits: dict[CauseName, list[Rows]] = defaultdict(list)
        self._changed = runs.changed[self._pool.query]
        self._moved = runs.query_moved[self._pool.query] | runs.item_moved
        self._explain()

    def culprits(self, cause: CauseName) -> list[Id]:
        """The items to blame, most often first."""
        entries = np.concatenate([np.empty(0, np.int64), *self._culprits[cause]])
        counts = np.bincount(self._pool.item[entries[entries != NOTHING]])
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        return [self._pool.ids[item] for item in order.tolist()]

    def _explain(self) -> None:
        self._explain_scores()
        self._explain_lingering()
        first = self._contenders(self.before, self.after)
        second = self._contenders(self.after, self.before)
        self._explain_swaps(inversions(first, second))
        self._explain_tails(first, self.before, self.after)
        self._explain_tails(second, self.after, self.before)
        count = np.sum(list(self.queries.values()), axis=0)
        self.queries["retrieval"] |= self.runs.changed & (count == 0)  # Repeated or unknown ids.
        self.queries["ties"] &= count == 1

    def _blame(self, cause: CauseName, events: Events, culprits: Rows | None = None) -> None:
        self.queries[cause][self._pool.query[events[events != NOTHING]]] = True
        if culprits is not None:
            self._culprits[cause].append(culprits)

    def _blame_items(self, cause: CauseName, flags: Flags) -> None:
        self._blame(cause, alone(flags), np.flatnonzero(flags))

    def _explain_scores(self) -> None:
        """Scores can show a change that the ranks don't."""
        before, after, runs = self.before, self.after, self.runs
        was, now = before.run.scores, after.run.scores
        rescored = (was != now) & ~(np.isnan(was) & np.isnan(now))
        newly_wrong = after.unexplained & before.sound
        mended = before.unexplained & after.sound & rescored
        self._blame_items("stale", after.outdated | newly_wrong | mended)
        old, new = before.run.reading, after.run.reading
        if old is None or new is None:
            return
        if runs.formula_changed:
            self._blame("scoring", alone(rescored))
        elif not runs.same_metric:
            error = 2 * after.ranges.tolerance.relative * np.maximum(1, np.abs(was))
            if old.formula != new.formula:
                self._blame("settings", alone(rescored & ~(np.abs(was - now) <= error)))
        elif (old.formula is None) != (new.formula is None):
            self._blame("unknown", alone(rescored))

    def _explain_lingering(self) -> None:
        """What the later lists owe to the earlier corpus, whether or not they changed."""
        before, after, staleness = self.before, self.after, self.staleness[self.after]
        is_gone = before.may_see & ~after.may_see & (~after.holds | ~self._refiltered)
        self._blame_items("stale", after.returned & is_gone)
        if staleness.is_suspected:
            slips = after.slips
            is_news = flagged(~before.holds, slips[0]) | self._any_moved(slips)
            self._blame_engine(after, slips[:, is_news & staleness.suspects(slips).any(axis=0)])

    def _contenders(self, side: Side, other: Side) -> Lists:
        """The hits that both runs could have returned. The rest are explained here."""
        repeats = [each.run.hits.sizes - each.run.hits.distinct.sizes for each in (side, other)]
        self.queries["retrieval"] |= repeats[0] > repeats[1]
        is_open_to_both = side.may_see & other.may_see
        hits = _Unexplained(side.returned & ~other.returned & ~is_open_to_both)
        strays = hits.take(~side.may_see)
        if side is self.after:
            strays &= ~self.queries["stale"][self._pool.query]
        self._blame_items("retrieval", strays)
        self._blame("settings", alone(hits.take(other.holds & self._refiltered)))
        self._blame_items("corpus", hits.rest)
        return side.run.hits.distinct.only(is_open_to_both & self._changed)

    def _explain_swaps(self, swaps: Events) -> None:
        was, now, (fallen, risen) = self.before.ranges, self.after.ranges, swaps
        wrong_before, wrong_after = was.beats(risen, fallen), now.beats(fallen, risen)
        self._blame_engine(self.before, swaps[::-1, wrong_before])
        self._blame_engine(self.after, swaps[:, wrong_after])
        gaps = was.true[fallen] - was.true[risen], now.true[risen] - now.true[fallen]
        moved = self._any_moved(swaps)
        is_reversed = moved & (np.minimum(*gaps) >= 0) & (np.maximum(*gaps) > 0)
        is_real = is_reversed | was.beats(fallen, risen) | now.beats(risen, fallen)
        sound = _Unexplained(~(wrong_before | wrong_after))
        self._blame("ties", swaps[:, sound.take(~is_real)])
        if not self.runs.same_metric:
            if table := self.runs.new_metric_only:
                by_metric = now.sign * (table.scores[risen] - table.scores[fallen]) >= 0
                self._blame("settings", swaps[:, sound.take(by_metric | ~moved)])
            else:
                self._blame("settings", swaps[:, sound.rest])
                sound.take(~moved)
        self._blame_vectors(swaps[:, sound.rest])

    def _explain_tails(self, contenders: Lists, side: Side, other: Side) -> None:
        """Hits that the other list lacks, though nothing there took their place."""
        here, there, k = side.ranges, other.ranges, other.settings.k
        if side.settings.k > k:
            self.queries["settings"] |= self.runs.changed & (side.run.hits.sizes > k)
        hits = _Unexplained((contenders.ranks < k) & other.has_room & ~other.returned)
        self._blame_engine(other, alone(hits.take(there.is_due)))
        self._blame_engine(side, alone(hits.take(here.cuts(here.best)))[::-1])
        by_threshold = (here.threshold != there.threshold) & there.cuts(here.worst)
        self._blame("settings", alone(hits.take(by_threshold | (not self.runs.same_metric))))
        self._blame_vectors(alone(hits.take(self._moved)))
        self._blame("ties", alone(hits.rest))

    def _blame_vectors(self, events: Events) -> None:
        runs = self.runs
        moved = flagged(runs.item_moved, events)
        served = moved & ~self.staleness[self.after].proven[events]
        by_query = runs.query_moved[self._pool.query[events.max(axis=0)]] | ~moved.any(axis=0)
        self._blame("model", events[:, by_query])
        # The engine never saw their new vectors, so those didn't move them.
        self._blame("retrieval", events[:, ~by_query & ~served.any(axis=0)])
        for origin, causes in _CAUSES_OF.items():
            entries = events[served & (runs.origins[events] == origin)]
            for cause in causes:
                self._blame(cause, entries, entries)
            if len(entries) and len(causes) > 1:
                self.undecided.update(causes)

    def _blame_engine(self, side: Side, slips: Slips) -> None:
        other = self.after if side is self.before else self.before
        staleness, left = self.staleness[side], _Unexplained(np.ones(slips.shape[1], bool))
        suspects, is_proven = staleness.suspects(slips), staleness.proven.any()
        stale = left.take((suspects & staleness.proven[slips]).any(axis=0))
        self._blame("stale", slips[:, stale], slips[suspects & stale])
        if side.run.follows_another_formula:
            self._blame("scoring", slips[:, left.take(self.runs.formula_changed)])
            self._blame("settings", slips[:, left.take(not self.runs.same_metric)])
            self._blame_vectors(slips[:, left.take(self._any_moved(slips))])
            self._blame("unknown", slips[:, left.rest])
            return
        self._blame("ties", slips[:, left.take(self._are_ties_to_engine(side, other, slips))])
        is_unread = bool(side.run.reading and not side.run.formula and other.run.formula)
        self._blame("unknown", slips[:, left.take(is_unread)])
        has_suspects = suspects.any(axis=0)
        if is_proven and staleness.is_only_fault:
            self._blame("stale", slips[:, left.take(has_suspects)])
        self._blame("retrieval", slips[:, left.rest], slips[0, left.rest])
        if side.has_scores:
            doubtful = left.take(has_suspects & staleness.is_evident)
        else:
            doubtful = left.take(has_suspects | self.staleness[self.after].is_suspected)
        if doubtful.any():
            named = None if is_proven else slips[suspects & doubtful]
            self._blame("stale", slips[:, doubtful], named)
            self.undecided.update(("stale", "retrieval"))

    def _are_ties_to_engine(self, side: Side, other: Side, slips: Slips) -> Flags:
        """Whether the engine's own scores, though sound, can't tell the two items apart."""
        scores, reach = side.run.scores[slips], 0.0
        if side.is_coarse and not self.runs.formula_changed:
            borrowed = ~side.returned[slips] & ~self._any_moved(slips)
            scores, reach = np.where(borrowed, other.run.scores[slips], scores), 2 * self._jitter
        is_pair = (slips != NOTHING).all(axis=0)
        return np.asarray(side.has_scores & is_pair & (np.abs(scores[0] - scores[1]) <= reach))

    @cached_property
    def _jitter(self) -> float:
        """How much the engine's score for the same two vectors varies from run to run."""
        steady = self.before.sound & self.after.sound & ~self._moved
        return float(np.abs(self.before.run.scores - self.after.run.scores)[steady].max(initial=0))

    @cached_property
    def _refiltered(self) -> Flags:
        return self.runs.filter_changed[self._pool.query]

    def _any_moved(self, events: Events) -> Flags:
        return np.asarray(flagged(self._moved, events).any(axis=0))
