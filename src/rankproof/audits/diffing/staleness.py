"""Whether an engine's errors come from serving vectors that are no longer current.

A score proves it. But a stale item that should have come back and didn't leaves no score, and
looks like any other miss. It is suspected when earlier vectors account for nearly all the errors,
or when the lists mostly keep the earlier order where the new vectors reverse it.
"""

from functools import cached_property

import numpy as np

from rankproof.audits.diffing.run_pair import RunPair
from rankproof.audits.diffing.sides import NOTHING, Side, Slips, flagged
from rankproof.audits.pool import Lists, inversions
from rankproof.audits.row_measures import Flags
from rankproof.audits.true_scores import Ranges

_OTHER_ERRORS = 0.1
_KEPT_ORDER = 0.6
_ENOUGH_REVERSALS = 5
_IS_PREFERRED = np.array([[False], [True]])


class Staleness:
    """`earlier` is given for the later run, which may be serving the earlier run's vectors."""

    def __init__(self, side: Side, other: Side, earlier: RunPair | None) -> None:
        self._side, self._other, self._earlier, self._pool = side, other, earlier, side.pool
        table = earlier.new_queries_only if earlier is not None else None
        self._old = side.run.ranges(side.precision, table) if table else None
        """Today's queries against the earlier documents."""
        self.proven = self._pool.by_item(side.outdated | side.unexplained)
        shown = self._risen(self._old) if self._old and not side.has_scores else side.sound
        self._fresh = self._pool.by_item(shown) & ~self.proven
        self._unseen = self._pool.by_item(side.unexplained)
        """Items served from a vector that neither run holds."""

    def suspects(self, slips: Slips) -> Flags:
        """Which entries of each slip, if stale, would make it the right answer."""
        earlier, query = self._earlier, self._pool.query
        known, is_new, is_cached = self.proven, *np.zeros((2, len(query)), bool)
        by_old_vectors = np.zeros(slips.shape, bool)
        if earlier is not None:
            is_new = ~self._other.holds
            # The query's vector moved, and its answer is the earlier one, unconfirmed by scores.
            is_unconfirmed = self._pool.counts(self._side.sound) == 0
            is_cached = (earlier.query_moved & ~earlier.changed & is_unconfirmed)[query]
        if earlier is not None and self._old:
            # Where the served vector is known, it must also explain the error.
            known = np.where(earlier.query_moved[query], self.proven, self._unseen)
            may_be_old = flagged(earlier.item_moved & ~self._fresh, slips)
            by_old_vectors = self._helped(slips, may_be_old, self._old)
        may_be_lost = ~self._fresh & (is_new | self._unseen.any())
        lost = flagged(may_be_lost, slips) & ~_IS_PREFERRED
        reasons = [flagged(known, slips), flagged(is_cached, slips), lost]
        applies = [reason.any(axis=0) for reason in reasons]
        return np.asarray(np.select(applies, reasons, by_old_vectors))

    def _helped(self, slips: Slips, may_be_old: Flags, old: Ranges) -> Flags:
        """Those of `may_be_old` whose earlier vectors would make the slip right."""
        now, (passed_over, preferred) = self._side.ranges, slips
        lowest, highest = now.worst[passed_over], now.best[preferred]
        lowest = np.where(may_be_old[0], np.minimum(lowest, old.worst[passed_over]), lowest)
        highest = np.where(may_be_old[1], np.maximum(highest, old.best[preferred]), highest)
        helps = (highest >= lowest) & ((old.true[slips] > now.true[slips]) == _IS_PREFERRED)
        lacking = [preferred == NOTHING, passed_over == NOTHING]
        return may_be_old & np.select(lacking, [now.cuts(lowest), ~now.cuts(highest)], helps)

    @property
    def is_evident(self) -> bool:
        return bool(self.proven.any()) or self.is_suspected

    @cached_property
    def is_suspected(self) -> bool:
        if not self._accounted.any():
            return False
        # An index that erred about as often before needs no new explanation.
        is_new = self.is_only_fault and len(self._accounted) > 2 * self._other.slips.shape[1]
        return is_new or self._keeps_old_order()

    @cached_property
    def is_only_fault(self) -> bool:
        return bool((~self._accounted).sum() <= _OTHER_ERRORS * self._accounted.sum())

    @cached_property
    def _accounted(self) -> Flags:
        """Whether staleness would account for each of the run's errors."""
        return np.asarray(self.suspects(self._side.slips).any(axis=0))

    def _keeps_old_order(self) -> bool:
        run = self._side.run
        reversals = inversions(self._old_best(), run.best)[::-1]
        new_place, old_place = run.hits.ranks[reversals]
        is_decided = (new_place != old_place) & self._side.ranges.beats(*reversals)
        kept = self.suspects(reversals[:, is_decided & (old_place < new_place)]).any(axis=0)
        count = int(is_decided.sum())
        return count >= _ENOUGH_REVERSALS and int(kept.sum()) >= _KEPT_ORDER * count

    def _old_best(self) -> Lists:
        """What today's queries would find among the earlier vectors."""
        side, other, pool = self._side, self._other, self._pool
        if self._old is None:
            return other.run.best.only(side.may_see)
        mentioned = other.run.best.has | side.run.best.has | side.returned
        known = np.flatnonzero(mentioned & side.may_see & other.holds)
        ranked = Lists(pool, known[np.lexsort((-self._old.true[known], pool.query[known]))])
        return ranked.only(ranked.ranks < side.run.best.sizes[pool.query])

    def _risen(self, old: Ranges) -> Flags:
        """Hits that deserve their place, and that their earlier vectors would leave far behind."""
        side, other, pool = self._side, self._other, self._pool
        best, true = side.run.best.has, side.ranges.true
        rivals = (best | other.run.best.has) & ~side.returned & other.holds & side.may_see
        first, last = pool.largest(true, best), -pool.largest(-true, best)
        bar = np.minimum(last - (first - last), pool.largest(old.true, rivals))
        return np.asarray(side.returned & best & (old.true < bar[pool.query]))
