"""The result of `check`, as plain data. All of it is safe to publish."""

from typing import Literal

import msgspec

from rankproof.contract import Id, Metric
from rankproof.engines.traits import Traits
from rankproof.runs.evidence import Environment

Kind = Literal["result", "contract"]
Status = Literal["pass", "fail", "skipped", "inconclusive"]
Verdict = Literal["pass", "fail", "inconclusive"]
Contract = Literal["strict", "core"]
Number = float | Literal["nan", "inf", "-inf"]
"""JSON has no non-finite numbers, so they are text."""
Ranking = list[tuple[Id, Number]]


class Event(msgspec.Struct, kw_only=True, omit_defaults=True):
    """One call to the engine. Long vectors and long lists of items are left out, and counted."""

    call: Literal["open", "upsert", "delete", "search", "search_many"]
    count: int = 1
    """Items written, ids deleted or queries asked."""
    items: list[tuple[Id, list[Number]]] | None = None
    ids: list[Id] | None = None
    query: list[Number] | None = None
    queries: list[list[Number]] | None = None
    k: int | None = None
    threshold: Number | None = None
    allowed: list[Id] | None = None
    allowed_count: int | None = None
    offset: int | None = None


class Witness(msgspec.Struct, kw_only=True):
    """The smallest failing input that was found. The last call in `steps` shows the fault."""

    fault: str
    message: str
    dim: int
    steps: list[Event] = []
    expected: Ranking | None = None
    observed: Ranking | None = None
    first_rank: int = 1
    """The rank at which `expected` and `observed` start, when they are part of a long list."""


class CheckResult(msgspec.Struct, kw_only=True):
    id: str
    kind: Kind
    status: Status
    witness: Witness | None = None
    promise: str
    reason: str | None = None
    """Why it was skipped or inconclusive, or what was measured."""
    expected_failure: str | None = None
    """The user's reason for tolerating a failure. With status `pass`, an unexpected pass."""
    again: str | None = None
    """The command that reproduces a failure."""


class Settings(msgspec.Struct, kw_only=True, frozen=True):
    """What was asked for, and what `replay` repeats."""

    contract: Contract = "strict"
    seed: int = 0
    only: list[str] = []
    metric: Metric | None = None
    dim: int | None = None
    precision: str | float | None = None
    scale: str | None = None
    id_type: str | None = None
    min_recall: float | None = None
    guard: bool = False
    k: int = 10
    threshold: float | None = None
    """Like `k`, it is for the searches on the user's data."""
    timeout: float = 15.0
    expected_failures: dict[str, str] = {}


class Sample(msgspec.Struct, kw_only=True):
    """One search of a check: the failing one, or else the first. User's rows go by number."""

    check: str
    dim: int
    k: int
    threshold: Number | None
    expected: list[Id]
    observed: list[Id]
    answers: str
    """A digest of every answer that the check received."""


class DataSummary(msgspec.Struct, kw_only=True):
    rows: int
    dim: int
    digest: str


class Evidence(msgspec.Struct, kw_only=True):
    environment: Environment
    engine: Traits
    options: dict[str, str]
    labels: dict[str, str]
    settings: Settings
    precision: str | float
    """What the engine was held to: declared, or else measured."""
    sample_digest: str
    """A digest of every input that the checks made."""
    data: DataSummary | None = None
    samples: list[Sample] = []


class CheckReport(msgspec.Struct, kw_only=True):
    engine: str
    verdict: Verdict
    checks: list[CheckResult]
    formula: str | None = None
    """What the scores are, when they aren't the declared metric."""
    notes: list[str] = []
    """What the user should know about the run. They don't bear on the verdict."""
    evidence: Evidence

    def __bool__(self) -> bool:
        """So that `if not rankproof.check(engine)` can't let a failure through."""
        return self.verdict == "pass"

    def __getitem__(self, check_id: str) -> CheckResult:
        return {result.id: result for result in self.checks}[check_id]

    def counts_against(self, result: CheckResult) -> bool:
        """Whether `result` bears on the verdict, under this run's contract and expectations."""
        in_scope = result.kind == "result" or self.evidence.settings.contract == "strict"
        return (
            in_scope and result.status in ("fail", "inconclusive") and not result.expected_failure
        )


class Comparison(msgspec.Struct):
    """The reports of several engines. Its verdict is the worst of theirs."""

    verdict: Verdict
    engines: list[CheckReport]

    @classmethod
    def of(cls, reports: list[CheckReport]) -> "Comparison":
        verdicts = [report.verdict for report in reports]
        return cls(min(verdicts, key=("fail", "inconclusive", "pass").index), reports)
