"""One run as a diff questions it: which item truly beats which, and which scores are sound."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from rankproof.audits.engine_scores.reading import Reading
from rankproof.audits.judged_run import JudgedRun
from rankproof.audits.row_measures import Flags
from rankproof.audits.true_scores import ScoreTable
from rankproof.contract import Id, direction
from rankproof.judging import Panel, Tolerance, Truth

Slip = tuple[Id | None, Id | None]
"""An engine's error: the item that it passed over, and the one that it put above that.

The first is None for a hit past the threshold; the second, for a list that ends too soon.
"""


class Side:
    def __init__(self, run: JudgedRun, other: JudgedRun) -> None:
        self.run, self.settings, self.answers = run, run.settings, run.answers
        precisions = {run.settings.precision, other.settings.precision}
        self.is_coarse = len(precisions) == 1 and not precisions & {"float32", "float64"}
        """Both runs declare the same coarse precision."""
        precision = run.settings.precision if len(precisions) == 1 else "float32"
        if self.is_coarse and run.reading and other.reading:
            precision = "float32"  # The scores show what really ties, far inside the worst case.
        dim = run.record.queries.shape[1]
        self.tolerance = Tolerance(run.settings.metric, dim, precision, subtracts_first=True)
        self.panels = self.panels_of(run.table)
        self.scores = [dict(reversed(hits)) for hits in run.lists]

    def panels_of(self, table: ScoreTable) -> list[Panel]:
        lengths, threshold = table.items.length_of, self.settings.threshold
        return [
            Panel(Truth((), scores, lengths, query_length), self.tolerance, threshold)
            for scores, query_length in zip(table.scores, table.query_lengths, strict=True)
        ]

    def holds(self, item_id: Id) -> bool:
        return item_id in self.run.table.items.rows

    def may_see(self, query: int, item_id: Id) -> bool:
        return item_id in self.run.truths[query].scores

    def is_full(self, query: int) -> bool:
        return len(self.answers[query].ids) >= self.settings.k

    def cuts(self, signed_score: float) -> bool:
        """Whether the threshold rules out a score, given with larger as better."""
        threshold = self.settings.threshold
        return threshold is not None and signed_score < direction(self.settings.metric) * threshold

    @property
    def has_scores(self) -> bool:
        return self.run.reading is not None and self.run.reading.status == "recognised"

    @cached_property
    def sound(self) -> list[set[Id]]:
        """For each query, the hits whose scores belong to their current vectors."""
        return self._hits_where(lambda reading: reading.sound)

    @cached_property
    def outdated(self) -> list[set[Id]]:
        """Those whose scores belong to the earlier run's vectors."""
        return self._hits_where(lambda reading: reading.outdated)

    @cached_property
    def unexplained(self) -> list[set[Id]]:
        return self._hits_where(lambda reading: reading.unexplained)

    @cached_property
    def slips(self) -> list[list[Slip]]:
        """Each query's errors against exact search."""
        return [
            list(self._slips(query)) if ranking.faults else []
            for query, ranking in enumerate(self.run.rankings)
        ]

    def _slips(self, query: int) -> Iterator[Slip]:
        answer, panel = self.answers[query], self.panels[query]
        hits = [item for item in dict.fromkeys(answer.ids) if self.may_see(query, item)]
        yield from (pair for pair in inversions(answer.best, hits) if panel.beats(*pair))
        yield from ((None, item) for item in hits if self.cuts(panel[item].best))
        if not self.is_full(query):
            absent = set(answer.best).difference(hits)
            yield from (
                (item, None) for item in answer.best if item in absent and panel.is_due(item)
            )

    def _hits_where(self, flags: Callable[[Reading], Flags]) -> list[set[Id]]:
        found: list[set[Id]] = [set() for _ in self.answers]
        if self.run.reading and self.has_scores:
            for at in np.flatnonzero(flags(self.run.reading)).tolist():
                query, item_id = self.run.scored[at]
                found[query].add(item_id)
        return found


def inversions(first: Sequence[Id], second: Sequence[Id]) -> list[tuple[Id, Id]]:
    """Pairs (a, b) with a above b in `first` and below it in `second`, where absent is last.

    Every item that is in such a pair gets one, with its nearest partner: linear, not quadratic.
    """
    if first == second:
        return []
    pairs = [*_overtaken(first, second), *((a, b) for b, a in _overtaken(second, first))]
    return list(dict.fromkeys(pairs))


def _overtaken(first: Sequence[Id], second: Sequence[Id]) -> Iterator[tuple[Id, Id]]:
    ranks = {item_id: rank for rank, item_id in enumerate(second)}
    members, last = set(first), len(second)
    waiting: list[Id] = []
    for item_id in dict.fromkeys([*first, *second]):
        rank = ranks.get(item_id, last)
        while waiting and ranks.get(waiting[-1], last) > rank:
            yield waiting.pop(), item_id
        if item_id in members:
            waiting.append(item_id)
