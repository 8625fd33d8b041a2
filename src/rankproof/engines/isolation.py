"""An `Engine` whose misbehaviour is an exception, and whose scratch collections never stay behind.

Its stores return plain (id, score) pairs, and raise only `Refusal`, `Breakdown` or `SetupError`,
with no credentials in the message.
"""

import logging
import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from contextvars import ContextVar
from typing import Any

import msgspec
import numpy as np

from rankproof.contract import Id, InvalidInput, SetupError
from rankproof.engines.host import Host
from rankproof.engines.protocol import (
    Answer,
    Breakdown,
    Crash,
    Engine,
    FailedStart,
    Hang,
    Item,
    Refusal,
)
from rankproof.engines.python import new_scratch_name
from rankproof.engines.secrets import redact, remember_secrets
from rankproof.engines.traits import Traits
from rankproof.engines.worker import Worker

TIMEOUT = 15.0
_LOADING_FACTOR = 4
# A call gets the timeout once more for each of these in the store, or in its batch.
_ELEMENTS_PER_TIMEOUT = 2_000_000
_QUERIES_PER_TIMEOUT = 2_000
_ELEMENTS_PER_ROW = 200
_SHARE_OF_TIMEOUT = ContextVar("share of the timeout", default=1.0)


@contextmanager
def hurried(share: float) -> Iterator[None]:
    """Give writes and searches only this share of their timeout."""
    token = _SHARE_OF_TIMEOUT.set(share)
    try:
        yield
    finally:
        _SHARE_OF_TIMEOUT.reset(token)


@contextmanager
def isolated(
    engine: Any,
    options: Mapping[str, Any] | None = None,
    *,
    timeout: float = TIMEOUT,
    on_noise: Callable[[], None] = lambda: None,
    **overrides: Any,
) -> Iterator[Engine]:
    """`load_engine`, with `timeout` seconds for each call.

    An engine that is named by a string, or given as a pickle, runs in another process, and
    `on_noise` is called once that has ended, if it printed. An object runs here, where a crash or a
    loop in C is beyond help.
    """
    if not 0 < timeout < math.inf:
        raise InvalidInput(f"timeout: {timeout} is not a positive number of seconds.")
    supervisor = _Supervisor(engine, dict(options or {}), overrides, timeout)
    try:
        traits = supervisor.start()
        yield Engine(traits, lambda dim: _IsolatedStore(supervisor, dim))
    finally:
        supervisor.stop()
        if any(worker.has_printed for worker in supervisor.workers):
            on_noise()


class _Supervisor:
    """Keeps a host running, and drops the collections that a dead one left behind."""

    def __init__(
        self, engine: Any, options: dict[str, Any], overrides: dict[str, Any], timeout: float
    ) -> None:
        self.timeout = timeout
        self.host: Host | Worker = Host()
        self.workers: list[Worker] = []
        self.open_stores: dict[str, int | None] = {}
        self._engine = engine
        self._options = options
        self._overrides = overrides
        self._is_program = isinstance(engine, str) and engine.startswith("exec:")
        self._has_collections = False
        remember_secrets({**options, "engine": engine if isinstance(engine, str) else ""})

    def start(self) -> Traits:
        if isinstance(self._engine, str | bytes) and not self._is_program:
            self.host = Worker()
            self.workers.append(self.host)
        seconds = max(self.timeout * _LOADING_FACTOR, 10)
        try:
            traits: Traits = self.call(
                seconds, "load", self._engine, self._options, self._overrides, self.timeout
            )
        except (Refusal, Breakdown) as error:
            name = redact(self._engine) if isinstance(self._engine, str) else "The engine"
            kind = FailedStart if self._is_fault(error) else SetupError
            raise kind(f"{name} can't be started. {error}") from None
        self._has_collections = not (traits.stateless or traits.read_only)
        return msgspec.structs.replace(traits, name=redact(traits.name))

    def _is_fault(self, error: Exception) -> bool:
        """A built-in engine that hangs as it loads is waiting for a server, which is set-up."""
        is_built_in = isinstance(self._engine, str) and ":" not in self._engine
        faults = Breakdown if self._is_program else Hang | Crash
        return not is_built_in and isinstance(error, faults)

    def call(self, seconds: float, operation: str, *arguments: Any) -> Any:
        if isinstance(self.host, Worker):
            return self.host.call(seconds, operation, *arguments)
        with redirect_stdout(sys.stderr):
            # A program's own deadline comes first, since it can say more about what went wrong.
            grace = min(seconds, 2) * self._is_program
            return self.host.call(seconds + grace, operation, *arguments)

    @property
    def is_running(self) -> bool:
        return not isinstance(self.host, Worker) or self.host.alive

    def revive(self) -> None:
        if not self.is_running:
            self.start()
            self._drop_leftovers()

    def stop(self) -> None:
        try:
            if self.open_stores and self._has_collections:
                with suppress(SetupError):
                    self.revive()
                self._drop_leftovers()
        finally:
            self.host.stop()

    def _drop_leftovers(self) -> None:
        """An engine finds its collection again by name, and closing it drops it."""
        leftovers, self.open_stores = self.open_stores, {}
        for name, dim in leftovers.items() if self._has_collections else ():
            try:
                if not self.is_running:
                    raise Breakdown("The engine is not running.")
                self.call(self.timeout, "close", name)
                if isinstance(self.host, Worker):
                    self.call(self.timeout, "open", name, dim)
                    self.call(self.timeout, "close", name)
            except (Refusal, Breakdown, SetupError) as error:
                logging.getLogger("rankproof").warning(
                    "The scratch collection %s, if it was made, could not be removed. %s",
                    name,
                    error,
                )


class _IsolatedStore:
    def __init__(self, supervisor: _Supervisor, dim: int | None) -> None:
        supervisor.revive()
        self._supervisor = supervisor
        self._host = supervisor.host
        self._name = new_scratch_name()
        self._elements = 0
        supervisor.open_stores[self._name] = dim
        try:
            self._call("open", dim)
        except (Refusal, SetupError):
            del supervisor.open_stores[self._name]
            raise

    def upsert(self, items: Sequence[Item]) -> None:
        vectors: Any = [item[1] for item in items]
        self._elements += sum(map(len, vectors)) + _ELEMENTS_PER_ROW * len(vectors)
        if all(isinstance(v, np.ndarray) and v.shape == vectors[0].shape for v in vectors):
            vectors = np.array(vectors)  # One array travels far faster than its rows.
        self._call("upsert", [item[0] for item in items], vectors, [item[2:] for item in items])

    def delete(self, ids: Sequence[Id]) -> None:
        self._call("delete", list(ids))

    def search(self, query: Any, k: int, threshold: float | None = None, **more: Any) -> Answer:
        return list(self._call("search", (query, k, threshold), more))

    def search_many(self, queries: Any, k: int, threshold: float | None = None) -> list[Answer]:
        return list(self._call("search_many", queries, k, threshold, queries=len(queries)))

    def read(self) -> Iterator[Item]:
        page = self._call("read", True)
        while page:
            yield from page
            page = self._call("read", False)

    def fetch(self, ids: Sequence[Id]) -> list[Item]:
        return list(self._call("fetch", list(ids)))

    def index_used(self) -> bool:
        return bool(self._call("index_used"))

    def close(self) -> None:
        if self._is_lost or self._name not in self._supervisor.open_stores:
            return
        with suppress(Refusal):  # It stays on the list, for another try at the end.
            self._call("close")
            del self._supervisor.open_stores[self._name]

    @property
    def _is_lost(self) -> bool:
        return self._host is not self._supervisor.host or not self._supervisor.is_running

    def _call(self, operation: str, *arguments: Any, queries: int = 0) -> Any:
        if self._is_lost:
            raise Breakdown("The store was lost when the engine broke down.")
        size = (1 + self._elements // _ELEMENTS_PER_TIMEOUT) * (1 + queries // _QUERIES_PER_TIMEOUT)
        share = 1 if operation in ("open", "close") else _SHARE_OF_TIMEOUT.get()
        seconds = self._supervisor.timeout * size * share
        return self._supervisor.call(seconds, operation, self._name, *arguments)
