"""Whether an engine's errors come from serving vectors that are no longer current.

A score proves it. But a stale item that should have come back and didn't leaves no score, and
looks like any other miss. It is suspected when earlier vectors account for nearly all the errors,
or when the lists mostly keep the earlier order where the new vectors reverse it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from rankproof.audits.diffing.run_pair import RunPair
from rankproof.audits.diffing.sides import Side, Slip, inversions
from rankproof.contract import Id

_OTHER_ERRORS = 0.1
_KEPT_ORDER = 0.6
_ENOUGH_REVERSALS = 5


@dataclass
class Staleness:
    side: Side
    other: Side
    earlier: RunPair | None
    """Given for the later run, which may be serving the earlier run's vectors."""

    def __post_init__(self) -> None:
        side, table = self.side, self.earlier and self.earlier.new_queries_only
        self._old_panels = side.panels_of(table) if table else None
        self.proven: set[Id] = set().union(*side.outdated, *side.unexplained)
        shown = set().union(*side.sound) if side.has_scores else set(self._risen())
        self._fresh: set[Id] = shown - self.proven
        self._unseen: set[Id] = set().union(*side.unexplained)
        """Items served from a vector that neither run holds."""

    def accounts_for(self, query: int, slip: Slip) -> list[Id]:
        """The items that, if stale, would make this error the right answer."""
        passed_over, preferred = slip
        # Where the served vector is known, it must also explain the error: that is tested below.
        is_testable = self.earlier is not None and not self.earlier.query_moved[query]
        suspect = self._unseen if is_testable and self._old_panels else self.proven
        if proven := [item for item in slip if item is not None and item in suspect]:
            return proven
        if self._is_cached(query):
            return [item for item in slip if item is not None]
        if passed_over is not None and passed_over not in self._fresh:
            is_new = self.earlier is not None and not self.other.holds(passed_over)
            if is_new or self._unseen:
                return [passed_over]
        suspects = [item for item in slip if item is not None and self._may_be_old(item)]
        if not suspects or self._old_panels is None:
            return []
        now, old = self.side.panels[query], self._old_panels[query]

        def scores(item: Id) -> list[float]:
            ranges = [now[item], old[item]] if item in suspects else [now[item]]
            return [end for allowed in ranges for end in (allowed.worst, allowed.best)]

        if passed_over is not None and preferred is not None:
            fits = max(scores(preferred)) >= min(scores(passed_over))
            helping = [i for i in suspects if (old[i].true > now[i].true) == (i == preferred)]
            return helping if fits else []
        if preferred is None:
            return suspects if self.side.cuts(min(scores(suspects[0]))) else []
        return [] if self.side.cuts(max(scores(preferred))) else suspects

    @cached_property
    def is_suspected(self) -> bool:
        explained, others = self._counts
        if not explained:
            return False
        # An index that erred about as often before needs no new explanation.
        is_new = explained + others > 2 * sum(map(len, self.other.slips))
        return (self.is_only_fault and is_new) or self._keeps_old_order()

    @property
    def is_only_fault(self) -> bool:
        explained, others = self._counts
        return others <= _OTHER_ERRORS * explained

    @cached_property
    def _counts(self) -> tuple[int, int]:
        """How many errors staleness would account for, and how many it wouldn't."""
        accounted = [
            bool(self.accounts_for(query, slip))
            for query, slips in enumerate(self.side.slips)
            for slip in slips
        ]
        return sum(accounted), len(accounted) - sum(accounted)

    def _keeps_old_order(self) -> bool:
        kept = reversals = 0
        for query, (was, now) in enumerate(zip(self.other.answers, self.side.answers, strict=True)):
            ranks = {item_id: rank for rank, item_id in enumerate(now.ids)}
            last, panel = len(ranks), self.side.panels[query]
            earlier = [item for item in was.best if self.side.may_see(query, item)]
            if self._old_panels:  # What today's query would find among the earlier vectors.
                old, pool = self._old_panels[query], dict.fromkeys([*earlier, *now.best, *now.ids])
                known = [i for i in pool if self.side.may_see(query, i) and self.other.holds(i)]
                earlier = sorted(known, key=lambda item: -old[item].true)[: len(now.best)]
            for old_winner, new_winner in inversions(earlier, now.best):
                places = ranks.get(old_winner, last), ranks.get(new_winner, last)
                if places[0] != places[1] and panel.beats(new_winner, old_winner):
                    reversals += 1
                    slip = new_winner, old_winner
                    kept += places[0] < places[1] and bool(self.accounts_for(query, slip))
        return reversals >= _ENOUGH_REVERSALS and kept >= _KEPT_ORDER * reversals

    def _risen(self) -> Iterator[Id]:
        """Hits that deserve their place, and that their earlier vectors would leave far behind."""
        for query, old in enumerate(self._old_panels or ()):
            answer, now = self.side.answers[query], self.side.panels[query]
            omitted = {*answer.best, *self.other.answers[query].best}.difference(answer.ids)
            rivals = [i for i in omitted if self.other.holds(i) and self.side.may_see(query, i)]
            if not rivals or not answer.best:
                continue
            first, last = now[answer.best[0]].true, now[answer.best[-1]].true
            bar = min(last - (first - last), max(old[item].true for item in rivals))
            deserving = set(answer.ids).intersection(answer.best)
            yield from (i for i in deserving if self.other.holds(i) and old[i].true < bar)

    def _may_be_old(self, item_id: Id) -> bool:
        moved = self.earlier is not None and item_id in self.earlier.origins
        return moved and item_id not in self._fresh

    def _is_cached(self, query: int) -> bool:
        """The query's vector moved, and its answer is the earlier one, unconfirmed by scores."""
        if self.earlier is None or not self.earlier.query_moved[query] or self.side.sound[query]:
            return False
        return self.side.answers[query].ids == self.other.answers[query].ids
