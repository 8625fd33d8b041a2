"""Repeats a witness from `check` through the engine's own API, to show that it is no artefact."""

import inspect
import math
import warnings
from itertools import pairwise

import pytest

from tests.engines import native

_REBUILDS = 20
"""Some engines order ties differently each time that they are built."""


def driver_for(setup):
    """The native driver for a setup such as "qdrant mode=local", or for its engine's default."""
    return getattr(native, setup.split()[0].replace("-", "_") + "_local" * ("=local" in setup))


def is_repeatable(witness):
    """A witness leaves out long inputs. test_native.py confirms those findings one by one."""
    writes_and_searches = all(
        step.call == "open" or step.items or step.query is not None for step in witness.steps
    )
    is_whole = bool(witness.steps) and writes_and_searches and "not shown" not in witness.message
    return is_whole and witness.fault not in ("breakdown", "low-recall")


def is_confirmed(driver, metric, witness):
    with warnings.catch_warnings(action="ignore"):
        runs = (_repeat(driver, metric, witness) for _ in range(_REBUILDS))
        if witness.fault == "tie-unstable":
            orders = (_ids(answer) for run in runs for answer in run)
            return any(one != other for one, other in pairwise(orders))
        answers = (run[-1] for run in runs)
        if witness.fault == "tie-order":
            return any(a[1] == b[1] and a[0] > b[0] for hits in answers for a, b in pairwise(hits))
        if witness.fault == "tie-at-cut":
            return any(set(_ids(hits)) != set(_ids(witness.expected)) for hits in answers)
        if witness.fault == "repeated-id":
            return any(len(dict(hits)) < len(hits) for hits in answers)
        return _agrees(next(answers), witness)


def _repeat(driver, metric, witness):
    """The answers to searches like the last, each with its earlier pages. None is a refusal."""
    upsert, search = driver(witness.dim, metric)
    last, answers, held = witness.steps[-1], [], None
    for step in witness.steps:
        threshold = None if step.threshold is None else float(step.threshold)
        given = {"threshold": threshold, "allowed": step.allowed, "offset": step.offset}
        settings = {name: value for name, value in given.items() if value is not None}
        inspect.signature(search).bind(None, None, **settings)  # Or it would pass for a refusal.
        written = step.items and sorted(_ids(step.items))
        if step.call == "open" or (witness.fault == "tie-unstable" and written and written == held):
            upsert, search = driver(witness.dim, metric)
        try:
            if written:
                held = written
                upsert([(key, list(map(float, vector))) for key, vector in step.items])
            elif step.query is not None and (step.query, step.k) == (last.query, last.k):
                earlier = answers[-1] if step.offset else []
                answers.append(earlier + search(list(map(float, step.query)), step.k, **settings))
            elif step.query is not None:
                search(list(map(float, step.query)), step.k, **settings)
        except Exception:
            if step is last or written:
                return [None]
    return answers or [[]]


def _agrees(answer, witness):
    if answer is None or witness.observed is None or witness.fault == "accepted-bad-input":
        return (answer is None) == ("It refused" in witness.message)
    if witness.fault != "non-finite":  # A witness about the healthy rows shows only those.
        items = (item for step in witness.steps for item in step.items or ())
        bad = {key for key, vector in items if any(isinstance(x, str) for x in vector)}
        answer = [hit for hit in answer if hit[0] not in bad - set(_ids(witness.observed))]
    shown = answer[witness.first_rank - 1 :][: len(witness.observed) or None]
    scores = [math.nan if score is None else score for _, score in shown]
    observed = pytest.approx([float(score) for _, score in witness.observed], 1e-6, 0, nan_ok=True)
    return _ids(shown) == _ids(witness.observed) and scores == observed


def _ids(pairs):
    return [key for key, _ in pairs]
