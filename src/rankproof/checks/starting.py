"""From a subject to a runner of its cases. A hang or a crash while it loads is a finding too."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from rankproof.checks.report import Settings
from rankproof.checks.steps import Runner
from rankproof.checks.subject import Subject
from rankproof.contract import SetupError
from rankproof.engines import Breakdown, Engine, Store, isolated
from rankproof.engines.protocol import FailedStart
from rankproof.engines.traits import declared_traits
from rankproof.engines.worker import is_worker
from rankproof.judging import as_precision

PRINTED = (
    "The engine printed to stdout or stderr. That is no fault in a Python engine, and the text is "
    "kept out of the report."
)
_CALLS_PER_GUARDED_CALL = 10


def start(subject: Subject, settings: Settings, stack: ExitStack, notes: set[str]) -> Runner:
    """`stack` stops the engine. `notes` is complete only after that."""
    load = partial(_load, subject, settings, stack, lambda: notes.add(PRINTED))
    # A copy may import a module that calls check, and must not make copies in its turn.
    if isinstance(subject.engine, str | Engine) or not subject.rehearse or is_worker():
        return _plain_runner(subject, settings, load)

    from rankproof.checks.rehearsal import COPY_TOOK_OVER, NO_COPY, RehearsingRunner, pickles

    for pickled in pickles(subject.engine):
        try:
            copy = load(pickled)
        except FailedStart as failure:
            notes.add(COPY_TOOK_OVER)
            return _broken_runner(subject, settings, failure)
        except SetupError:
            continue
        return RehearsingRunner(load(subject.engine), copy, settings.timeout, notes)
    notes.add(NO_COPY)
    return _plain_runner(subject, settings, load)


def _plain_runner(subject: Subject, settings: Settings, load: Callable[[Any], Engine]) -> Runner:
    try:
        return Runner(load(subject.engine), settings.timeout)
    except FailedStart as failure:
        return _broken_runner(subject, settings, failure)


def _load(
    subject: Subject, settings: Settings, stack: ExitStack, on_noise: Callable[[], None], what: Any
) -> Engine:
    timeout, overrides = settings.timeout, _overrides(settings)
    engine = stack.enter_context(
        isolated(what, subject.options, timeout=timeout, on_noise=on_noise, **overrides)
    )
    if engine.traits.read_only:
        raise SetupError(
            f"{engine.traits.name} is read-only, and check needs an engine that it can fill: "
            "search(query, candidates, k), or a class with upsert. Try `rankproof audit`."
        )
    if not settings.guard:
        return engine
    from rankproof.engines.guard import guard_engine

    # One guarded search may be many calls to the engine, each with its own timeout.
    patience = timeout * _CALLS_PER_GUARDED_CALL
    return stack.enter_context(isolated(guard_engine(engine), timeout=patience))


def _overrides(settings: Settings) -> dict[str, Any]:
    return {
        "metric": settings.metric,
        "dim": settings.dim,
        "precision": as_precision(settings.precision),
        "scale": settings.scale,
        "id_type": settings.id_type,
        "approximate": None if settings.min_recall is None else True,
    }


def _broken_runner(subject: Subject, settings: Settings, failure: FailedStart) -> Runner:
    """Its engine fails every use at once, without another wait."""

    def connect(_: int | None) -> Store:
        raise Breakdown(*failure.args)

    traits = declared_traits({**_overrides(settings), "name": subject.name})
    return Runner(Engine(traits, connect), settings.timeout)
