"""Replays what `check` found through the engine's own API, to show that no adapter caused it."""

from dataclasses import replace
from unittest.mock import patch

from msgspec.structs import replace as replace_traits

import rankproof as rp
from rankproof.checks.steps import Runner
from rankproof.checks.suite import SCORES_CHECK, Suite
from rankproof.engines import Capability, Engine, isolated
from tests.engines.native import DRIVERS

TIMEOUT = 120
_TRIES = 200
"""Some engines build another graph each time, and only one in thirty shows the fault."""
_OF_ADAPTERS = {Capability.READ, Capability.FETCH, Capability.INDEX_PROOF}


def check_and_keep(engine, **settings):
    """The report, and for each failed check its plan and its finding.

    A witness leaves long inputs out, but a finding has its whole case. It is left unshrunk, which
    saves much of the time.
    """
    findings = {}

    def keep(suite, check, finding, _):
        scored = suite.plan.scored or check.id == SCORES_CHECK
        findings[check.id] = replace(suite.plan, scored=scored), finding
        return finding

    with patch.object(Suite, "_shrunk", keep):
        return rp.check(engine, timeout=TIMEOUT, **settings), findings


def unconfirmed(name, options, findings, may_crash=True):
    """The checks whose case doesn't show the same fault when a native driver runs it."""
    if not findings:
        return []
    options = {key: value for key, value in options.items() if key != "metric"}
    driver = DRIVERS["qdrant-local" if options.pop("mode", None) else name]
    target = f"{driver.__module__}:{driver.__name__}" if may_crash else driver
    traits = next(iter(findings.values()))[0].traits
    traits = replace_traits(traits, capabilities=traits.capabilities - _OF_ADAPTERS)
    with isolated(target, options, timeout=TIMEOUT, metric=traits.metric) as native:
        runner = Runner(Engine(traits, native.connect), TIMEOUT)
        return [
            check_id
            for check_id, (plan, finding) in findings.items()
            if not _recurs(runner, replace(plan, traits=traits), finding)
        ]


def _recurs(runner, plan, finding):
    case = replace(finding.case, steps=finding.case.steps[: finding.step + 1])
    again = (runner.run(plan, case).findings.get(finding.fault) for _ in range(_TRIES))
    # Some faults, such as k-zero, are shown by an answer or by a refusal. It must be the same one.
    return any(found and (found.observed is None) == (finding.observed is None) for found in again)
