"""One engine under test, with the settings and the evidence of its run."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from rankproof.checks.catalog import CHECKS, Check
from rankproof.checks.config import require_known
from rankproof.checks.plan import Plan, UserData
from rankproof.checks.report import (
    CheckReport,
    CheckResult,
    DataSummary,
    Evidence,
    Settings,
    Verdict,
)
from rankproof.checks.starting import start
from rankproof.checks.steps import Runner
from rankproof.checks.subject import Subject
from rankproof.checks.suite import Suite
from rankproof.checks.user_data import load_data
from rankproof.contract import MAX_DIM, InvalidInput, as_metric
from rankproof.engines.secrets import public_options
from rankproof.runs.evidence import digest, environment

DEFAULT_MIN_RECALL = 0.9


def selected_checks(settings: Settings) -> list[Check]:
    require_known(settings.only, "only")
    return [check for check in CHECKS if not settings.only or check.id in settings.only]


@contextmanager
def open_session(subject: Subject, settings: Settings) -> Iterator["Session"]:
    _validate(settings)
    selected_checks(settings)
    notes: set[str] = set()
    with ExitStack() as stack:
        yield Session(start(subject, settings, stack, notes), subject, settings, notes)


def _validate(settings: Settings) -> None:
    if settings.metric is not None:
        as_metric(settings.metric)
    for name, value, is_valid, rule in (
        ("contract", settings.contract, lambda v: v in ("strict", "core"), "strict or core"),
        ("seed", settings.seed, lambda v: type(v) is int and v >= 0, "a whole number of 0 or more"),
        ("dim", settings.dim, lambda v: v is None or 2 <= v <= MAX_DIM, f"from 2 to {MAX_DIM:,}"),
        ("min_recall", settings.min_recall, lambda v: v is None or 0 < v <= 1, "above 0, up to 1"),
        ("k", settings.k, lambda v: type(v) is int and v > 0, "a whole number above 0"),
    ):
        if not is_valid(value):
            raise InvalidInput(f"{name}: {value!r} is not {rule}.")


class Session:
    def __init__(
        self, runner: Runner, subject: Subject, settings: Settings, notes: set[str]
    ) -> None:
        self.notes = notes
        """Complete once the session has ended: a process may hold its output back until then."""
        self._subject = subject
        self._settings = settings
        traits = runner.engine.traits
        self._data: UserData | None = load_data(subject.data, subject.reading, traits, settings)
        plan = Plan(
            traits,
            settings.seed,
            traits.precision or "float32",
            min_recall=settings.min_recall or DEFAULT_MIN_RECALL,
            data=self._data,
        )
        selected = [check.id for check in selected_checks(settings)]
        self._suite = Suite(runner, plan, selected)

    def run(self, check: Check) -> CheckResult:
        result = self._suite.run(check)
        result.expected_failure = self._settings.expected_failures.get(check.id)
        if result.status == "fail":
            result.again = self._subject.command(self._settings, check.id)
        return result

    def report(self, results: list[CheckResult]) -> CheckReport:
        plan, data = self._suite.plan, self._data
        evidence = Evidence(
            environment=environment(),
            engine=plan.traits,
            options=public_options(self._subject.options),
            labels=public_options(self._subject.labels),
            settings=self._settings,
            precision=plan.precision,
            sample_digest=self._suite.sample_digest,
            data=None if data is None else _summary(data),
            samples=self._suite.samples,
        )
        report = CheckReport(
            engine=plan.traits.name,
            verdict="inconclusive",
            checks=results,
            formula=self._suite.formula,
            notes=sorted(self.notes),
            evidence=evidence,
        )
        report.verdict = _verdict(report)
        return report


def _summary(data: UserData) -> DataSummary:
    rows, dim = data.vectors.shape
    return DataSummary(rows=rows, dim=dim, digest=digest([data.vectors]))


def _verdict(report: CheckReport) -> Verdict:
    against = {result.status for result in report.checks if report.counts_against(result)}
    if "fail" in against:
        return "fail"
    is_strict = report.evidence.settings.contract == "strict"
    in_scope = [result for result in report.checks if is_strict or result.kind == "result"]
    judged = any(result.status in ("pass", "fail") for result in in_scope)
    return "pass" if judged and not against else "inconclusive"
