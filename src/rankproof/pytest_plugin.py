"""Each check as a pytest test of its own. pytest loads this at start-up, so it imports little."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

import pytest


def suite(
    engine: Any,
    *,
    options: Mapping[str, Any] | None = None,
    data: Any = None,
    rehearse: bool = True,
    **settings: Any,
) -> Callable[..., None]:
    """A test for each check: `test_search = suite(search)`. Arguments are as for `rankproof.check`.

    An inconclusive check fails. An expected failure, and under the core contract any failure of
    the strict one, is an xfail.
    """
    from rankproof.checks.api import settings_for
    from rankproof.checks.session import Session, open_session, selected_checks
    from rankproof.checks.subject import Subject
    from rankproof.reports import escaped
    from rankproof.reports.check_text import failure_lines

    subject = Subject(engine, options or {}, settings.pop("labels", {}), data, rehearse=rehearse)
    chosen = settings_for(subject, **settings)
    sessions: list[Session] = []

    def test(request: pytest.FixtureRequest, check: Any) -> None:
        if not sessions:
            stack = ExitStack()
            stack.callback(_end, sessions)
            request.node.parent.addfinalizer(stack.close)
            sessions.append(stack.enter_context(open_session(subject, chosen)))
        result = sessions[0].run(check)
        if result.status == "skipped":
            pytest.skip(str(result.reason))
        if result.status != "pass" and chosen.contract == "core" and result.kind == "contract":
            pytest.xfail("the core contract doesn't ask for it")
        if result.expected_failure:
            request.applymarker(pytest.mark.xfail(reason=result.expected_failure))
        if result.status == "inconclusive":
            pytest.fail(escaped(f"inconclusive: {result.reason}"), pytrace=False)
        if result.status == "fail":
            pytest.fail("\n".join(map(escaped, failure_lines(None, result))), pytrace=False)

    each = pytest.mark.parametrize("check", selected_checks(chosen), ids=lambda check: check.id)
    tests: Callable[..., None] = each(test)
    return tests


def _end(sessions: list[Any]) -> None:
    with warnings.catch_warnings(action="always"):  # A note is no failure, even under -W error.
        for note in sorted(sessions.pop().notes) if sessions else ():
            warnings.warn(f"rankproof: {note}", stacklevel=1)
