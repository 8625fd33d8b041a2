"""`rankproof.check`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from rankproof.checks.config import configured_failures, require_reasons
from rankproof.checks.report import CheckReport, Contract, Settings
from rankproof.checks.session import open_session, selected_checks
from rankproof.checks.subject import Subject
from rankproof.contract import Metric
from rankproof.engines.isolation import TIMEOUT

Progress = Callable[[int, int | None], None]


def check(
    engine: Any,
    *,
    options: Mapping[str, Any] | None = None,
    data: Any = None,
    labels: Mapping[str, str] | None = None,
    contract: Contract = "strict",
    only: str | Iterable[str] = (),
    seed: int = 0,
    metric: Metric | None = None,
    dim: int | None = None,
    precision: str | float | None = None,
    scale: str | None = None,
    id_type: str | None = None,
    min_recall: float | None = None,
    guard: bool = False,
    k: int = 10,
    threshold: float | None = None,
    timeout: float = TIMEOUT,
    expected_failures: Mapping[str, str] | None = None,
    rehearse: bool = True,
) -> CheckReport:
    """Run the acceptance suite on a function, a class, or an engine named as on the command line.

    The arguments are the command's options (docs/check.md). `data` is a path or an array.
    With `rehearse`, an object's cases run first on a copy, which meets any crash in its place.
    The report is true only if its verdict is "pass".
    """
    subject = Subject(engine, options or {}, labels or {}, data, rehearse=rehearse)
    settings = settings_for(
        subject,
        contract=contract,
        only=only,
        seed=seed,
        metric=metric,
        dim=dim,
        precision=precision,
        scale=scale,
        id_type=id_type,
        min_recall=min_recall,
        guard=guard,
        k=k,
        threshold=threshold,
        timeout=timeout,
        expected_failures=expected_failures,
    )
    return run_checks(subject, settings)


def settings_for(
    subject: Subject,
    *,
    only: str | Iterable[str] = (),
    expected_failures: Mapping[str, str] | None = None,
    **settings: Any,
) -> Settings:
    """Without `expected_failures`, those of the project's configuration apply."""
    if expected_failures is None:
        expected = configured_failures(subject.name)
    else:
        expected = require_reasons(dict(expected_failures), "expected_failures")
    groups = [only] if isinstance(only, str) else only
    check_ids = [check_id.strip() for group in groups for check_id in group.split(",")]
    return Settings(only=check_ids, expected_failures=expected, **settings)


def run_checks(
    subject: Subject, settings: Settings, progress: Progress | None = None
) -> CheckReport:
    checks = selected_checks(settings)
    with open_session(subject, settings) as session:
        results = []
        for one in checks:
            results.append(session.run(one))
            if progress and len(results) < len(checks):
                progress(len(results), len(checks))
    return session.report(results)
