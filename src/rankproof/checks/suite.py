"""Runs the checks on one engine, each family once, and turns findings into results."""

import time
from collections.abc import Collection
from dataclasses import replace
from hashlib import sha256
from zlib import crc32

from rankproof.checks.calibration import Calibration
from rankproof.checks.cases import Case, arrays, relabel
from rankproof.checks.catalog import THRESHOLD, Check, Family
from rankproof.checks.families import edges, features, geometry
from rankproof.checks.findings import Breach, Finding, Mishap, Outcome
from rankproof.checks.plan import Draw, Plan
from rankproof.checks.report import CheckResult, Sample, Status
from rankproof.checks.shrinking import shrink, shrink_hang
from rankproof.checks.steps import Runner
from rankproof.checks.witness import number, printable, public_id, witness_of
from rankproof.judging import FaultKind
from rankproof.runs.evidence import digest

SCORES_CHECK = "scores-match-metric"
_MOST_HANGS = 3
_SHRINK_SECONDS = 3.0
_SHRINK_SECONDS_FOR_A_HANG = 10.0
_SHRINK_SECONDS_IN_ALL = 30.0
_FATAL = (Mishap.REFUSED, Mishap.BREAKDOWN, Mishap.NOT_EMPTY)
_SAMPLE_IDS = 10


class Suite:
    def __init__(self, runner: Runner, plan: Plan, selected: Collection[str]) -> None:
        self.plan = plan
        self.formula: str | None = None
        self.samples: list[Sample] = []
        self._runner = runner
        self._outcomes: dict[Family, Outcome] = {}
        self._inputs = sha256()
        self._hangs = 0
        self._shrink_seconds = _SHRINK_SECONDS_IN_ALL
        self._halt: str | None = None
        self._explanation = ""
        self._first_plan = plan
        self._prepare(may_drop_scores=SCORES_CHECK in selected)

    @property
    def sample_digest(self) -> str:
        return f"sha256:{self._inputs.hexdigest()}"

    def run(self, check: Check) -> CheckResult:
        def result(status: Status, reason: str | None = None) -> CheckResult:
            return CheckResult(
                id=check.id, kind=check.kind, status=status, promise=check.promise, reason=reason
            )

        if reason := check.reason_to_skip(self.plan):
            return result("skipped", reason)
        needs_scores = THRESHOLD in check.obstacles or Breach.OUT_OF_RANGE in check.breaches
        if needs_scores and not self.plan.scored:
            return result("inconclusive", "the scores aren't the declared metric")
        outcome = Outcome()
        for family in check.families:
            outcome.absorb(self._outcome(family))
        findings = [found for found in outcome.findings.values() if _concerns(check, found)]
        # A spoilt healthy row says more than the NaN score of the row that spoilt it.
        findings.sort(key=lambda found: found.fault == FaultKind.NON_FINITE)
        if check.id == "answers-a-search":  # What the scores are is the next check's business.
            findings = [found for found in findings if found.fault in _FATAL]
        if findings:
            finding = self._shrunk(check, findings[0], outcome)
            self._keep_sample(check, outcome, finding)
            failure = result("fail")
            failure.witness = witness_of(finding, self.plan.traits.dim)
            return failure
        self._keep_sample(check, outcome, None)
        if outcome.cut_short:
            return result("inconclusive", self._why_cut_short(outcome))
        if outcome.index_unused and check.kind == "result":
            return result("inconclusive", "the engine scanned the store, and didn't use its index")
        if outcome.recalls and check.kind == "result":
            return result("pass", f"mean recall {min(outcome.recalls):.3f}")
        return result("pass", None if self.plan.scored else "judged on ranking alone")

    def _prepare(self, may_drop_scores: bool) -> None:
        """See that the engine answers at all, and learn what its scores are."""
        first = self._outcome(geometry.first_search)
        if first.cut_short:
            self._halt = self._why_cut_short(first)
            advice = " If the engine is built for one dimension, pass --dim."
            if (refusal := first.findings.get(Mishap.REFUSED)) and not self.plan.traits.dim:
                first.findings[Mishap.REFUSED] = replace(refusal, message=refusal.message + advice)
            return
        (case,) = self._cases(geometry.plain_scores)
        outcome = self._outcome(geometry.plain_scores)
        calibration = Calibration(self.plan.traits, case, outcome)
        if rounding := calibration.rounding():
            outcome.findings[rounding.fault] = rounding
        self.plan = replace(self.plan, precision=calibration.precision)
        if calibration.is_foreign and may_drop_scores:
            # One cause, one failure: the other checks go on to judge the ranking alone.
            self.plan = replace(self.plan, scored=False)
            self.formula, self._explanation = calibration.explain()
        elif THRESHOLD(self.plan) is None:
            faults = self._outcome(edges.round_thresholds).findings
            self.plan = replace(self.plan, cuts=FaultKind.THRESHOLD not in faults)

    def _cases(self, family: Family) -> list[Case]:
        name, id_type = family.__name__, self.plan.traits.id_type
        cases = enumerate(family(Draw(self.plan, name)))
        return [relabel(case, id_type, f"{crc32(name.encode()) % 1000}-{at}") for at, case in cases]

    def _outcome(self, family: Family) -> Outcome:
        if family in self._outcomes:
            return self._outcomes[family]
        outcome = self._outcomes[family] = Outcome(cut_short=self._halt is not None)
        for case in () if self._halt else self._cases(family):
            self._inputs.update(digest(arrays(case)).encode())
            outcome.absorb(self._runner.run(self.plan, case))
            if Mishap.BREAKDOWN in outcome.findings or Mishap.NOT_EMPTY in outcome.findings:
                break
        self._hangs += outcome.hung
        if self._hangs >= _MOST_HANGS:
            self._halt = f"the engine has hung {_MOST_HANGS} times"
        if Mishap.NOT_EMPTY in outcome.findings:
            self._halt = "a new store is not empty, so nothing more was written"
        return outcome

    def _why_cut_short(self, outcome: Outcome) -> str:
        fatal = [outcome.findings[fault].message for fault in _FATAL if fault in outcome.findings]
        return (
            f"its cases couldn't be finished. {printable(fatal[0])}" if fatal else str(self._halt)
        )

    def _shrunk(self, check: Check, finding: Finding, outcome: Outcome) -> Finding:
        is_about_scores = check.id == SCORES_CHECK
        if is_about_scores:
            finding = outcome.findings.get(FaultKind.WRONG_SCORE, finding)
        if not (self._halt or finding.fault == Breach.ROUNDED):
            started = time.monotonic()
            plan = self._first_plan if is_about_scores else self.plan
            if outcome.hung and finding.fault == Mishap.BREAKDOWN:
                seconds = min(_SHRINK_SECONDS_FOR_A_HANG, self._shrink_seconds)
                finding = shrink_hang(self._runner, plan, finding, seconds)
            else:
                seconds = min(_SHRINK_SECONDS, self._shrink_seconds)
                finding = shrink(self._runner, plan, finding, seconds)
            self._shrink_seconds -= time.monotonic() - started
        if is_about_scores and self._explanation:
            return replace(finding, message=f"{self._explanation} {finding.message}")
        return finding

    def _keep_sample(self, check: Check, outcome: Outcome, finding: Finding | None) -> None:
        if not outcome.answers:
            return
        (call, observed), expected = outcome.answers[0], outcome.first_expected
        if finding and finding.calls and finding.calls[-1].k is not None:
            call, observed, expected = finding.calls[-1], finding.observed or [], finding.expected
        is_private = features.user_data in check.families
        everything = repr([hits for _, hits in outcome.answers]).encode()
        self.samples.append(
            Sample(
                check=check.id,
                dim=self.plan.traits.dim or len(call.vectors[0]),
                k=call.k or 0,
                threshold=None if call.threshold is None else number(call.threshold),
                expected=[item_id for item_id, _ in (expected or [])[:_SAMPLE_IDS]],
                observed=[
                    "?" if is_private and not str(i).isdecimal() else public_id(i)
                    for i, _ in observed[:_SAMPLE_IDS]
                ],
                answers=sha256(everything).hexdigest()[:16],
            )
        )


def _concerns(check: Check, finding: Finding) -> bool:
    return (
        finding.fault in check.breaches if check.breaches else not isinstance(finding.fault, Breach)
    )
