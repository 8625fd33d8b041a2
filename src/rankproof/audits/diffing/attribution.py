"""Give each changed query its causes.

A change is broken into events: an item that only one run could return, two items that traded
places, a list that ends sooner. For each, the true scores are recomputed under each run's vectors
and settings. If exact search agrees with both lists, the data did it, and the swap that reverses
the pair says which part. If it contradicts one, that run's engine did it.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from rankproof.audits.diffing.corpus_edits import Origin
from rankproof.audits.diffing.result import CauseName
from rankproof.audits.diffing.run_pair import RunPair
from rankproof.audits.diffing.sides import Side, Slip, inversions
from rankproof.audits.diffing.staleness import Staleness
from rankproof.contract import Id, direction
from rankproof.exact.filters import filter_key

_CAUSES_OF: dict[Origin, tuple[CauseName, ...]] = {
    Origin.MODEL: ("model",),
    Origin.EDITED: ("corpus",),
    Origin.RENUMBERED: ("corpus",),
    Origin.UNCLEAR: ("model", "corpus"),
}


class Attribution:
    def __init__(self, runs: RunPair) -> None:
        self.runs = runs
        self.before, self.after = Side(runs.before, runs.after), Side(runs.after, runs.before)
        self.staleness = {
            self.before: Staleness(self.before, self.after, None),
            self.after: Staleness(self.after, self.before, runs),
        }
        self.causes: dict[int, set[CauseName]] = defaultdict(set)
        self.culprits: dict[CauseName, list[Id | None]] = defaultdict(list)
        self.undecided: set[CauseName] = set()
        """Causes that were named together with a look-alike."""
        for query in range(len(runs)):
            self._explain(query)

    def _explain(self, query: int) -> None:
        self._explain_scores(query)
        self._explain_lingering(query)
        was, now = self.before.answers[query].ids, self.after.answers[query].ids
        if was == now:
            return
        first = self._contenders(query, self.before, self.after)
        second = self._contenders(query, self.after, self.before)
        for fallen, risen in inversions(first, second):
            self._explain_swap(query, fallen, risen)
        self._explain_tail(query, first, self.before, self.after)
        self._explain_tail(query, second, self.after, self.before)
        if not self.causes[query]:  # Only repeated or unknown ids moved.
            self._blame(query, "retrieval")
        elif len(self.causes[query]) > 1:
            self.causes[query].discard("ties")

    def _blame(self, query: int, cause: CauseName, items: Iterable[Id | None] = ()) -> None:
        self.causes[query].add(cause)
        self.culprits[cause].extend(items)

    def _explain_scores(self, query: int) -> None:
        """Scores can show a change that the ranks don't."""
        before, after, runs = self.before, self.after, self.runs
        newly_wrong = after.unexplained[query] & before.sound[query]
        mended = before.unexplained[query] & after.sound[query]
        if stale := after.outdated[query] | newly_wrong | mended:
            self._blame(query, "stale", sorted(stale))
        readings = before.run.reading, after.run.reading
        if (
            readings[0] is None
            or readings[1] is None
            or before.scores[query] == after.scores[query]
        ):
            return
        if runs.formula_changed:
            self._blame(query, "scoring")
        elif not runs.same_metric:
            if readings[0].formula != readings[1].formula and self._scores_differ(query):
                self._blame(query, "settings")
        elif (readings[0].formula is None) != (readings[1].formula is None):
            self._blame(query, "unknown")

    def _scores_differ(self, query: int) -> bool:
        was, now = self.before.scores[query], self.after.scores[query]
        error = 2 * self.after.tolerance.relative
        return was.keys() != now.keys() or any(
            abs((score or 0) - (now[item] or 0)) > error * max(1, abs(score or 0))
            for item, score in was.items()
        )

    def _explain_lingering(self, query: int) -> None:
        """What the later list owes to the earlier corpus, whether or not the list changed."""
        before, after, staleness = self.before, self.after, self.staleness[self.after]
        if gone := [
            item
            for item in after.answers[query].ids
            if before.may_see(query, item)
            and not after.may_see(query, item)
            and (not after.holds(item) or self._same_filter(query))
        ]:
            self._blame(query, "stale", gone)
        for slip in after.slips[query] if staleness.is_suspected else ():
            is_new = slip[0] is not None and not before.holds(slip[0])
            if (is_new or self._any_moved(query, slip)) and staleness.accounts_for(query, slip):
                self._blame_engine(query, after, slip)

    def _contenders(self, query: int, side: Side, other: Side) -> list[Id]:
        """The hits that both runs could have returned. The rest are explained here."""
        hits, other_hits = side.answers[query].ids, other.scores[query]
        if len(hits) - len(side.scores[query]) > len(other.answers[query].ids) - len(other_hits):
            self._blame(query, "retrieval")  # More repeats.
        contenders = []
        for item in dict.fromkeys(hits):
            if side.may_see(query, item) and other.may_see(query, item):
                contenders.append(item)
            elif item in other_hits:
                continue
            elif not side.may_see(query, item):
                if side is self.before or "stale" not in self.causes[query]:
                    self._blame(query, "retrieval", [item])
            elif other.holds(item) and not self._same_filter(query):
                self._blame(query, "settings")
            else:
                self._blame(query, "corpus", [item])
        return contenders

    def _explain_swap(self, query: int, fallen: Id, risen: Id) -> None:
        was, now = self.before.panels[query], self.after.panels[query]
        slips = [(self.before, (risen, fallen))] * was.beats(risen, fallen)
        slips += [(self.after, (fallen, risen))] * now.beats(fallen, risen)
        for side, slip in slips:
            self._blame_engine(query, side, slip)
        if slips:
            return
        gaps = was[fallen].true - was[risen].true, now[risen].true - now[fallen].true
        moved = self._any_moved(query, (fallen, risen))
        is_reversed = moved and min(gaps) >= 0 < max(gaps)
        if not (is_reversed or was.beats(fallen, risen) or now.beats(risen, fallen)):
            self._blame(query, "ties")
        elif self.runs.same_metric:
            self._blame_vectors(query, (fallen, risen))
        else:
            table = self.runs.new_metric_only
            gap = table.scores[query][risen] - table.scores[query][fallen] if table else None
            by_metric = gap is None or direction(self.after.settings.metric) * gap >= 0
            if by_metric or not moved:
                self._blame(query, "settings")
            if moved and (gap is None or not by_metric):
                self._blame_vectors(query, (fallen, risen))

    def _explain_tail(self, query: int, contenders: list[Id], side: Side, other: Side) -> None:
        """Hits that the other list lacks, though nothing there took their place."""
        if len(side.answers[query].ids) > other.settings.k and side.settings.k > other.settings.k:
            self._blame(query, "settings")
        here, there = side.panels[query], other.panels[query]
        for item in () if other.is_full(query) else contenders[: other.settings.k]:
            if item in other.scores[query]:
                continue
            if there.is_due(item):
                self._blame_engine(query, other, (item, None))
            elif side.cuts(here[item].best):
                self._blame_engine(query, side, (None, item))
            elif not self.runs.same_metric or (
                side.settings.threshold != other.settings.threshold and other.cuts(here[item].worst)
            ):
                self._blame(query, "settings")
            elif self._any_moved(query, (item,)):
                self._blame_vectors(query, (item,))
            else:
                self._blame(query, "ties")

    def _blame_vectors(self, query: int, items: tuple[Id | None, ...]) -> None:
        moved = [item for item in items if item in self.runs.origins]
        served = [item for item in moved if item not in self.staleness[self.after].proven]
        if self.runs.query_moved[query] or not moved:
            self._blame(query, "model")
        elif not served:  # The engine never saw their new vectors, so those didn't move them.
            self._blame(query, "retrieval")
        for item in served:
            causes = _CAUSES_OF[self.runs.origins[item]]
            for cause in causes:
                self._blame(query, cause, [item])
            self.undecided.update(causes * (len(causes) > 1))

    def _blame_engine(self, query: int, side: Side, slip: Slip) -> None:
        other = self.after if side is self.before else self.before
        staleness = self.staleness[side]
        suspects = staleness.accounts_for(query, slip)
        if staleness.proven.intersection(suspects):
            self._blame(query, "stale", suspects)
        elif side.run.follows_another_formula:
            if self.runs.formula_changed:
                self._blame(query, "scoring")
            elif not self.runs.same_metric:
                self._blame(query, "settings")
            elif self._any_moved(query, slip):
                self._blame_vectors(query, slip)
            else:
                self._blame(query, "unknown")
        elif self._is_tie_to_engine(query, side, slip):
            self._blame(query, "ties")
        elif side.run.reading and not side.run.formula and other.run.formula:
            self._blame(query, "unknown")
        elif suspects and staleness.proven and staleness.is_only_fault:
            self._blame(query, "stale")
        elif self._could_be_stale(side, bool(suspects)):
            self._blame(query, "stale", () if staleness.proven else suspects)
            self._blame(query, "retrieval", slip[:1])
            self.undecided.update(("stale", "retrieval"))
        else:
            self._blame(query, "retrieval", slip[:1])

    def _could_be_stale(self, side: Side, has_suspects: bool) -> bool:
        if not side.has_scores:
            return has_suspects or self.staleness[self.after].is_suspected
        staleness = self.staleness[side]
        return has_suspects and (staleness.is_suspected or bool(staleness.proven))

    def _is_tie_to_engine(self, query: int, side: Side, slip: Slip) -> bool:
        """Whether the engine's own scores, though sound, can't tell the two items apart."""
        if slip[0] is None or slip[1] is None:
            return False
        scores = side.scores[query]
        if side.is_coarse and not self.runs.formula_changed and not self._any_moved(query, slip):
            scores = self.before.scores[query] | self.after.scores[query] | scores
        first, second = scores.get(slip[0]), scores.get(slip[1])
        if first is None or second is None or not side.has_scores:
            return False
        return abs(first - second) <= (2 * self._jitter if side.is_coarse else 0)

    @cached_property
    def _jitter(self) -> float:
        """How much the engine's score for the same two vectors varies from run to run."""
        gaps = [
            abs(was[item] - now[item])  # type: ignore[operator]
            for query, (was, now) in enumerate(zip(self.before.scores, self.after.scores))  # noqa: B905
            for item in self.before.sound[query] & self.after.sound[query]
            if not self._any_moved(query, (item,))
        ]
        return 0.0 if self.runs.formula_changed else max(gaps, default=0.0)

    def _any_moved(self, query: int, items: tuple[Id | None, ...]) -> bool:
        return bool(self.runs.query_moved[query]) or any(i in self.runs.origins for i in items)

    def _same_filter(self, query: int) -> bool:
        was, now = self.before.answers[query].filter, self.after.answers[query].filter
        return was == now or filter_key(was) == filter_key(now)
