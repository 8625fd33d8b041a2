"""One engine under test: loaded and isolated, with the settings and the evidence of its run."""

import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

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
from rankproof.checks.suite import Suite
from rankproof.checks.user_data import load_data
from rankproof.contract import MAX_DIM, InvalidInput, SetupError, as_metric
from rankproof.engines import Engine, isolated
from rankproof.engines.secrets import public_options, redact
from rankproof.judging import as_precision
from rankproof.runs.evidence import digest, environment

DEFAULT_MIN_RECALL = 0.9
_CALLS_PER_GUARDED_CALL = 10


@dataclass(frozen=True)
class Subject:
    """What is private about a run. Only a redacted form of it goes into the evidence."""

    engine: Any
    options: Mapping[str, Any] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    data: Any = None
    reading: Mapping[str, Any] = field(default_factory=dict)
    """`ReadOptions` for `data`."""

    @property
    def name(self) -> str:
        """What the command line would call the engine."""
        if isinstance(self.engine, str):
            return redact(self.engine)
        source = getattr(self.engine, "__module__", "MODULE")
        file = Path(getattr(sys.modules.get(source), "__file__", None) or "/")
        if file.is_relative_to(Path.cwd()) and "site-packages" not in file.parts and file.name:
            source = file.relative_to(Path.cwd()).as_posix()
        return f"{source}:{getattr(self.engine, '__qualname__', 'ENGINE')}"


def selected_checks(settings: Settings) -> list[Check]:
    require_known(settings.only, "only")
    return [check for check in CHECKS if not settings.only or check.id in settings.only]


@contextmanager
def open_session(subject: Subject, settings: Settings) -> Iterator["Session"]:
    _validate(settings)
    selected_checks(settings)
    with (
        isolated(
            subject.engine,
            subject.options,
            timeout=settings.timeout,
            metric=settings.metric,
            dim=settings.dim,
            precision=as_precision(settings.precision),
            scale=settings.scale,
            id_type=settings.id_type,
            approximate=None if settings.min_recall is None else True,
        ) as engine,
        ExitStack() as stack,
    ):
        if engine.traits.read_only:
            raise SetupError(
                f"{engine.traits.name} is read-only, and check needs an engine that it can fill: "
                "search(query, candidates, k), or a class with upsert. Try `rankproof audit`."
            )
        if settings.guard:
            from rankproof.engines.guard import guard_engine

            # One guarded search may be many calls to the engine, each with its own timeout.
            patience = settings.timeout * _CALLS_PER_GUARDED_CALL
            engine = stack.enter_context(isolated(guard_engine(engine), timeout=patience))
        yield Session(engine, subject, settings)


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
    def __init__(self, engine: Engine, subject: Subject, settings: Settings) -> None:
        self._subject = subject
        self._settings = settings
        traits = engine.traits
        self._data: UserData | None = load_data(subject.data, subject.reading, traits, settings)
        plan = Plan(
            traits,
            settings.seed,
            traits.precision or "float32",
            min_recall=settings.min_recall or DEFAULT_MIN_RECALL,
            data=self._data,
        )
        selected = [check.id for check in selected_checks(settings)]
        self._suite = Suite(engine, plan, settings.timeout, selected)

    def run(self, check: Check) -> CheckResult:
        result = self._suite.run(check)
        result.expected_failure = self._settings.expected_failures.get(check.id)
        if result.status == "fail":
            result.again = self._command(check)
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
            evidence=evidence,
        )
        report.verdict = _verdict(report)
        return report

    def _command(self, check: Check) -> str:
        words = ["rankproof", "check", self._subject.name]
        for name, value in public_options(self._subject.options).items():
            words += ["-O", f"{name}={value}"]
        on_data = check.id.startswith("data-")
        for setting in msgspec.structs.fields(Settings):
            value = getattr(self._settings, setting.name)
            if (
                setting.name in ("only", "expected_failures", "contract")
                or value == setting.default
            ):
                continue
            if on_data or setting.name not in ("k", "threshold"):
                flag = "-k" if setting.name == "k" else f"--{setting.name.replace('_', '-')}"
                words += [flag] if value is True else [flag, str(value)]
        if on_data:
            source = self._subject.data
            words += [
                "--data",
                redact(str(source)) if isinstance(source, str | os.PathLike) else "CORPUS",
            ]
            for name, value in self._subject.reading.items():
                if value and name != "on_skip":
                    words += [f"--{name.replace('_', '-')}", *[str(value)] * (value is not True)]
        return shlex.join([*words, "--only", check.id])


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
