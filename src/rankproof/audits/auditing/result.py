"""What an audit found. Plain data: `--json` prints it as it is."""

from typing import Any, Literal

import msgspec

from rankproof.audits.engine_scores.reading import ScoreStatus
from rankproof.contract import Id, Metric

Verdict = Literal["pass", "fail", "inconclusive"]


class Fault(msgspec.Struct, frozen=True):
    query: Id
    id: Id | None
    detail: str


class FaultGroup(msgspec.Struct, kw_only=True):
    """Every fault of one kind."""

    kind: str
    fatal: bool
    """False for what `min_recall` tolerates."""
    count: int
    queries: int
    ids: list[Id]
    """The items involved, most often first."""
    examples: list[Fault]


class ListedHit(msgspec.Struct, frozen=True):
    id: Id
    score: float | None


class WorstQuery(msgspec.Struct, kw_only=True):
    query: Id
    recall: float
    faults: list[str]
    expected: list[ListedHit]
    got: list[ListedHit]


class Scores(msgspec.Struct, kw_only=True):
    """How the engine's scores relate to the vectors."""

    status: ScoreStatus
    formula: str | None = None
    max_error: float | None = None


class Health(msgspec.Struct, kw_only=True):
    """The state of the corpus. It never changes the verdict. Lists hold the first few cases."""

    invalid: int
    invalid_examples: list[str]
    duplicates: int
    """Rows that repeat an earlier row's vector."""
    duplicate_examples: list[list[Id]]
    median_length: float
    outlying_lengths: int
    outlier_examples: list[tuple[Id, float]]


class Audit(msgspec.Struct, kw_only=True):
    verdict: Verdict
    summary: str
    recall: float | None
    """The mean of `recalls`. None if no query has a true neighbour."""
    interval: tuple[float, float] | None
    """A 95% confidence interval for the recall of other queries like these."""
    overlap_recall: float | None
    """The plain share of true ids that came back, with no allowance for ties."""
    min_recall: float | None
    source: str
    """The engine's name, or "results"."""
    metric: Metric
    k: int
    threshold: float | None
    precision: str
    items: int
    dim: int
    query_count: int
    recalls: list[float]
    """Tie-aware recall, for each query that has a true neighbour."""
    worst: list[WorstQuery]
    faults: list[FaultGroup]
    scores: Scores
    health: Health
    notes: list[str]
    labels: dict[str, str]
    evidence: dict[str, Any]
    run: str | None = None
    """Where the run is saved."""
