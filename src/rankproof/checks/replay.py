"""Saving a run of `check`, repeating it, and saying what differs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from rankproof.checks.api import Progress, run_checks
from rankproof.checks.report import CheckReport, Comparison, Settings, Verdict
from rankproof.checks.subject import Subject
from rankproof.contract import InvalidInput
from rankproof.runs.evidence import environment
from rankproof.runs.folder import new_run, open_run, read_json, write_json

KIND = "check"
REPORT = "report.json"


class Difference(msgspec.Struct):
    what: str
    before: Any
    after: Any


class Replay(msgspec.Struct, kw_only=True):
    verdict: Verdict
    """Of the new run. Without an engine nothing is judged, so it is inconclusive."""
    saved_engine: str
    saved_verdict: Verdict
    results: list[Difference] = []
    setting: list[Difference]
    """What differs around the run: commit, versions, CPU, declarations, options, data."""
    report: CheckReport | None = None


def save_run(path: Path | str, result: CheckReport | Comparison) -> None:
    with new_run(path, KIND) as folder:
        write_json(folder / REPORT, result)


def replay_check(
    path: Path | str, subject: Subject | None, progress: Progress | None = None
) -> Replay:
    """Run the saved settings on `subject`. Neither an engine nor its options come from the file."""
    saved = _saved_report(open_run(path, KIND) / REPORT, subject)
    replay = Replay(
        verdict="inconclusive", saved_engine=saved.engine, saved_verdict=saved.verdict, setting=[]
    )
    if subject is None:
        replay.setting = list(
            _differences(saved.evidence.environment, environment(), "environment")
        )
        return replay
    settings = saved.evidence.settings
    if subject.data is None:
        settings = msgspec.structs.replace(settings, k=Settings().k, threshold=None)
    report = run_checks(subject, settings, progress)
    replay.verdict, replay.report = report.verdict, report
    replay.results = list(_changed_results(saved, report))
    for name in ("environment", "engine", "options", "precision", "sample_digest", "data"):
        before, after = getattr(saved.evidence, name), getattr(report.evidence, name)
        replay.setting += _differences(before, after, name)
    return replay


def _saved_report(path: Path, subject: Subject | None) -> CheckReport:
    if "engines" not in read_json(path, dict):
        return read_json(path, CheckReport)
    reports = read_json(path, Comparison).engines
    names = (subject.name, f"guard({subject.name})") if subject else ()
    for report in reports:
        if report.engine in names:
            return report
    listed = ", ".join(ascii(report.engine) for report in reports)
    raise InvalidInput(f"{path.parent} holds several engines. Name one of them: {listed}.")


def _changed_results(saved: CheckReport, report: CheckReport) -> Iterator[Difference]:
    statuses = [{result.id: result.status for result in run.checks} for run in (saved, report)]
    samples = [{sample.check: sample for sample in run.evidence.samples} for run in (saved, report)]
    for check_id in statuses[0] | statuses[1]:
        before, after = (run.get(check_id) for run in statuses)
        old, new = (run.get(check_id) for run in samples)
        if before != after:
            yield Difference(check_id, before, after)
        elif old and new and old.answers != new.answers:
            if old.expected == new.expected and old.observed != new.observed:
                yield Difference(f"{check_id}: order", old.observed, new.observed)
            else:
                yield Difference(f"{check_id}: digest of the answers", old.answers, new.answers)


def _differences(before: Any, after: Any, path: str) -> Iterator[Difference]:
    before, after = (msgspec.to_builtins(side, order="deterministic") for side in (before, after))
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from _differences(before.get(key), after.get(key), f"{path}.{key}")
    elif before != after and path != "environment.time":
        yield Difference(path, before, after)
