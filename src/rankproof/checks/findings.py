"""What running a case produces: the calls that were made, and what was wrong with the answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from rankproof.checks.cases import Case
from rankproof.contract import Id, Vector, describe_id
from rankproof.judging import Fault, FaultKind

Hits = list[tuple[Id, float]]


class Breach(StrEnum):
    """Faults that break the contract only. Every other fault is a wrong result."""

    TIE_ORDER = "tie-order"
    TIE_AT_CUT = "tie-at-cut"
    TIE_UNSTABLE = "tie-unstable"
    OUT_OF_RANGE = "score-out-of-range"
    ROUNDED = "rounded-scores"
    K_ZERO = "k-zero"
    K_ABOVE_COUNT = "k-above-count"
    EXCLUSIVE = "exclusive-threshold"
    BLURRED = "blurred-threshold"
    ACCEPTED = "accepted-bad-input"
    REFUSED_EXTREME = "refused-extreme"


class Mishap(StrEnum):
    """Wrong results that are not about one hit."""

    REFUSED = "refused"
    BREAKDOWN = "breakdown"
    NOT_EMPTY = "not-empty"
    BAD_HIT = "invalid-item-first"
    BATCH_SIZE = "batch-size"
    BATCH_DIFFERS = "batch-differs"
    LOW_RECALL = "low-recall"


class Call(NamedTuple):
    """One call as the engine got it, less the padding."""

    name: str
    ids: Sequence[Id] | None = None
    vectors: Sequence[Vector] | Any = ()
    """The items, or the queries."""
    k: int | None = None
    threshold: float | None = None
    offset: int | None = None


@dataclass(frozen=True)
class Finding:
    fault: FaultKind | Breach | Mishap
    message: str
    case: Case
    step: int
    calls: list[Call]
    expected: Hits | None = None
    observed: Hits | None = None
    suspects: Sequence[Id] = ()
    """The ids that the fault is about."""


@dataclass
class Outcome:
    """Of one case, or of a whole family."""

    findings: dict[str, Finding] = field(default_factory=dict)
    """The first of each fault."""
    cut_short: bool = False
    hung: bool = False
    crashed: bool = False
    index_unused: bool = False
    recalls: list[float] = field(default_factory=list)
    answers: list[tuple[Call, Hits]] = field(default_factory=list)
    first_expected: Hits | None = None

    def absorb(self, other: "Outcome") -> None:
        self.findings |= {f: found for f, found in other.findings.items() if f not in self.findings}
        self.cut_short |= other.cut_short
        self.hung |= other.hung
        self.crashed |= other.crashed
        self.index_unused |= other.index_unused
        self.recalls += other.recalls
        if not self.answers:
            self.first_expected = other.first_expected
        self.answers += other.answers


_SCORE = "The score of item {item} is {observed!r}, and should be {expected!r}."
_MESSAGES = {
    FaultKind.NON_FINITE: _SCORE,
    FaultKind.WRONG_SCORE: _SCORE,
    FaultKind.UNKNOWN_ID: "It returned item {item}, which is not among those that it may return.",
    FaultKind.REPEATED_ID: "It returned item {item} more than once.",
    FaultKind.THRESHOLD: "It returned item {item}, whose score {expected!r} misses the threshold.",
    FaultKind.WRONG_ORDER: "It ranked item {item} after an item with a worse score.",
    FaultKind.LONG_LIST: "It returned {observed:,} hits for k={expected}.",
    FaultKind.SHORT_LIST: "It returned {observed:,} of the {expected:,} hits that were due.",
    FaultKind.MISSED: "It left out item {item}, which is true neighbour {rank:,}.",
}


def describe(fault: Fault) -> str:
    return _MESSAGES[fault.kind].format(
        item=describe_id(fault.id),
        rank=(fault.position or 0) + 1,
        expected=fault.expected,
        observed=fault.observed,
    )
