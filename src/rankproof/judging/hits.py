"""Judge one hit list. The work grows with its length, never with the size of the corpus."""

import math
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple

import msgspec

from rankproof.contract import Id, direction
from rankproof.judging.tolerance import Tolerance


class FaultKind(StrEnum):
    NON_FINITE = "non-finite"
    UNKNOWN_ID = "unknown-id"
    REPEATED_ID = "repeated-id"
    WRONG_SCORE = "wrong-score"
    THRESHOLD = "threshold"
    WRONG_ORDER = "wrong-order"
    LONG_LIST = "long-list"
    SHORT_LIST = "short-list"
    MISSED = "missed-neighbour"


class Fault(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: FaultKind
    id: Id | None = None
    position: int | None = None
    """From 0: in the answer or, for a missed neighbour, in the exact list."""
    expected: float | None = None
    """The true score on the engine's scale or, for a short or long list, the right length."""
    observed: float | None = None


class Truth(NamedTuple):
    """What exact search knows about one query."""

    best: Sequence[Id]
    """The exact top k, best first, with or without the threshold applied."""
    scores: Mapping[Id, float]
    """The true score of every id in `best`, and of every returned id that the query may see."""
    lengths: Mapping[Id, float] | None = None
    """The length of each of those vectors. Needed for dot and l2, like `query_length`."""
    query_length: float = 1.0


class Judgement(msgspec.Struct, frozen=True):
    faults: list[Fault]
    wanted: int
    """How many hits were due."""
    found: int
    """How many of those came back, or were replaced by an item within the tolerance."""
    shared: int
    """How many of those came back themselves."""

    @property
    def recall(self) -> float:
        return self.found / self.wanted if self.wanted else 1.0

    @property
    def overlap(self) -> float:
        return self.shared / self.wanted if self.wanted else 1.0


class Range(NamedTuple):
    """A true score, and what a sound engine may make of it. Larger is better in every metric."""

    true: float
    worst: float
    best: float


def judge(
    hits: Sequence[tuple[Id, float | None]],
    truth: Truth,
    tolerance: Tolerance,
    k: int,
    threshold: float | None = None,
) -> Judgement:
    """Find every fault in `hits`, whose scores are on the engine's scale, or None if unknown.

    `threshold` is on the metric's scale. The order of ties is no fault here.
    """
    panel = Panel(truth, tolerance, threshold)
    faults: list[Fault] = []
    positions: dict[Id, int] = {}
    for position, (item_id, score) in enumerate(hits):
        if item_id not in truth.scores:
            faults.append(Fault(FaultKind.UNKNOWN_ID, item_id, position))
        elif positions.setdefault(item_id, position) != position:
            faults.append(Fault(FaultKind.REPEATED_ID, item_id, position))
        else:
            faults.extend(panel.hit_faults(item_id, position, score))
    faults.extend(panel.order_faults(hits, positions))
    if len(hits) > k:
        faults.append(Fault(FaultKind.LONG_LIST, expected=k, observed=len(hits)))

    returned = {item_id: None for item_id, position in positions.items() if position < k}
    due = {item_id: at for at, item_id in enumerate(truth.best[:k]) if panel.is_due(item_id)}
    omitted = [item_id for item_id in due if item_id not in returned]
    missed = panel.unreplaced(omitted, [item_id for item_id in returned if item_id not in due])
    is_short = len(hits) < len(due)
    if is_short:
        faults.append(Fault(FaultKind.SHORT_LIST, expected=len(due), observed=len(hits)))
    last = min(returned, key=lambda item_id: panel[item_id].true, default=None) if missed else None
    faults.extend(
        Fault(FaultKind.MISSED, item_id, due[item_id], panel.expected(item_id))
        for item_id in missed
        if not is_short or (last is not None and panel.beats(item_id, last))
    )
    return Judgement(faults, len(due), len(due) - len(missed), len(due) - len(omitted))


class Panel(dict[Id, Range]):
    """The range of each id, worked out when it is first needed."""

    def __init__(self, truth: Truth, tolerance: Tolerance, threshold: float | None) -> None:
        self._truth = truth
        self._tolerance = tolerance
        self._sign = direction(tolerance.metric)
        self._cut = -math.inf if threshold is None else self._sign * threshold

    def __missing__(self, item_id: Id) -> Range:
        truth, score = self._truth, self._truth.scores[item_id]
        length = truth.lengths[item_id] if truth.lengths else 1.0
        low, high = self._tolerance.interval(score, truth.query_length, length)
        self[item_id] = Range(score, low, high) if self._sign > 0 else Range(-score, -high, -low)
        return self[item_id]

    def expected(self, item_id: Id) -> float:
        return float(self._tolerance.scale.report(self._truth.scores[item_id]))

    def is_due(self, item_id: Id) -> bool:
        return self._cut == -math.inf or self[item_id].worst >= self._cut

    def beats(self, winner: Id, loser: Id) -> bool:
        ahead, behind = self[winner], self[loser]
        if self._tolerance.is_absolute:  # A declared error may be used up by each of the two.
            return ahead.worst > behind.best
        return ahead.worst > behind.true and ahead.true > behind.best

    def hit_faults(self, item_id: Id, position: int, score: float | None) -> Iterator[Fault]:
        allowed = self[item_id]
        if score is not None:
            if not math.isfinite(score):
                yield Fault(FaultKind.NON_FINITE, item_id, position, self.expected(item_id), score)
            elif not allowed.worst <= self._sign * self._tolerance.value(score) <= allowed.best:
                yield Fault(FaultKind.WRONG_SCORE, item_id, position, self.expected(item_id), score)
        if allowed.best < self._cut:
            yield Fault(FaultKind.THRESHOLD, item_id, position, self.expected(item_id), score)

    def order_faults(
        self, hits: Sequence[tuple[Id, float | None]], positions: dict[Id, int]
    ) -> Iterator[Fault]:
        """Order follows the engine's own scores strictly. Without any, it follows the true ones."""
        scored = [(i, score) for i, at in positions.items() if (score := hits[at][1]) is not None]
        if len(scored) == len(positions):
            sign = math.copysign(1, self._sign * self._tolerance.scale.slope)
            for (_, before), (item_id, score) in pairwise(scored):
                if sign * score > sign * before:
                    expected = self.expected(item_id)
                    yield Fault(FaultKind.WRONG_ORDER, item_id, positions[item_id], expected, score)
            return
        weakest = next(iter(positions))
        for item_id, position in positions.items():
            if self.beats(item_id, weakest):
                yield Fault(FaultKind.WRONG_ORDER, item_id, position, self.expected(item_id))
            elif self[item_id].true < self[weakest].true:
                weakest = item_id

    def unreplaced(self, omitted: list[Id], substitutes: list[Id]) -> list[Id]:
        """Pair omitted items with substitutes that they don't beat, and return those left over.

        One substitute excuses one omission, so ties at the cut can't hide a lost best hit.
        """
        left = list(omitted)
        if left:
            for substitute in sorted(substitutes, key=lambda item_id: self[item_id].true):
                if left and not self.beats(left[-1], substitute):
                    left.pop()
        return left
