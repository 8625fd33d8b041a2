"""Engines written in Python: a function, a class, an instance or a read-only lookup."""

import inspect
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import Any
from uuid import uuid4

import numpy as np

from rankproof.contract import Id, SetupError
from rankproof.engines.answers import as_list
from rankproof.engines.protocol import Answer, Engine, Item
from rankproof.engines.signatures import Call, takes_candidates
from rankproof.engines.traits import Capability, Traits, declared_traits

SCRATCH: ContextVar[str | None] = ContextVar("scratch", default=None)
"""The name for the next collection, set by a caller that may have to drop it after a crash."""

_DECLARED = (
    *("version", "metric", "scale", "dim", "max_dim", "id_type", "precision", "approximate"),
    *("capabilities", "emulated", "read_only"),
)
_BY_PARAMETER = {
    "allowed": Capability.FILTER,
    "where": Capability.WHERE,
    "offset": Capability.PAGING,
}
_BY_METHOD = {
    "search_many": Capability.BATCH,
    "wait": Capability.WAIT,
    "index_used": Capability.INDEX_PROOF,
}
_SAMPLE_DIM = 4


def new_scratch_name() -> str:
    return f"rankproof_{uuid4().hex}"


def python_engine(
    target: Any, name: str, options: Mapping[str, Any], overrides: Mapping[str, Any]
) -> Engine:
    """Wrap `target`. `overrides` are traits from flags, which win over its own attributes."""
    if inspect.isclass(target) and hasattr(target, "search"):
        return _class_engine(target, name, options, overrides)
    if options:
        raise SetupError(f"{name} takes no options: only a class does, in its constructor.")
    if hasattr(target, "search"):
        if takes_candidates(target.search) and not hasattr(target, "upsert"):
            return _function_engine(target, target.search, name, overrides)
        traits = _traits(_declarations(target, Call(target.search, 1)), name, overrides)
        return Engine(traits, lambda _: _BorrowedStore(target, traits))
    if inspect.isclass(target) or not callable(target):
        raise SetupError(f"{name} is neither a search function nor a class with a search method.")
    return _function_engine(target, target, name, overrides)


def _function_engine(owner: Any, function: Any, name: str, overrides: Mapping[str, Any]) -> Engine:
    stateless = takes_candidates(function)
    call = Call(function, 2 if stateless else 1)
    declared = _declarations(owner, call)
    declared |= {"stateless": stateless, "read_only": not stateless}
    declared["capabilities"] -= set(_BY_METHOD.values())
    if stateless:
        declared["capabilities"].add(Capability.DELETE)
    traits = _traits(declared, name, overrides)
    return Engine(traits, lambda _: _FunctionStore(None, traits, call))


def _class_engine(
    cls: type, name: str, options: Mapping[str, Any], overrides: Mapping[str, Any]
) -> Engine:
    signature = inspect.signature(cls)

    def construct(dim: int | None) -> Any:
        scratch = SCRATCH.get() or new_scratch_name()
        offered = {"dim": dim, "metric": overrides.get("metric"), "scratch": scratch}
        wanted = {key: v for key, v in offered.items() if v and key in signature.parameters}
        arguments = {**wanted, **options}
        try:
            signature.bind(**arguments)
        except TypeError as error:
            known = ", ".join(key for key in signature.parameters if key not in offered) or "none"
            raise SetupError(f"{name}: {error}. Its options: {known}.") from None
        return cls(**arguments)

    # Traits can depend on the options, so they are read from an instance.
    sample = construct(overrides.get("dim") or _SAMPLE_DIM)
    try:
        declared = _declarations(sample, Call(sample.search, 1))
    finally:
        _close(sample)
    if "dim" in signature.parameters and "dim" not in options and not declared["read_only"]:
        declared["dim"] = None
    traits = _traits(declared, name, overrides)
    return Engine(traits, lambda dim: PythonStore(construct(dim), traits))


def _declarations(owner: Any, call: Call) -> dict[str, Any]:
    """An engine that lists no capabilities has those that its signature and methods show."""
    declared = {key: getattr(owner, key, None) for key in _DECLARED}
    if declared["capabilities"] is None:
        found = {offer for role, offer in _BY_PARAMETER.items() if role in call.roles}
        found |= {offer for method, offer in _BY_METHOD.items() if hasattr(owner, method)}
    else:
        found = set(declared["capabilities"])
    if "threshold" in call.roles:
        found.add(Capability.THRESHOLD)
    if hasattr(owner, "delete"):
        found.add(Capability.DELETE)
    if "k" not in call.roles:
        reason = "the search takes no k, so rankproof cuts its answer"
        declared["emulated"] = {**(declared["emulated"] or {}), "k": reason}
    if not hasattr(owner, "upsert"):
        declared["read_only"] = True
    return declared | {"capabilities": found}


def _traits(declared: dict[str, Any], name: str, overrides: Mapping[str, Any]) -> Traits:
    return declared_traits({**declared, **overrides, "name": name})


def _close(target: Any) -> None:
    if hasattr(target, "close"):
        target.close()


class PythonStore:
    """Calls a user's object with the arguments that its signature asks for."""

    def __init__(self, target: Any, traits: Traits, search: Call | None = None) -> None:
        self._target = target
        self._traits = traits
        self._search = search or Call(target.search, 1)

    def upsert(self, items: Sequence[Item]) -> None:
        self._target.upsert([(item[0], self._vector(item[1]), *item[2:]) for item in items])
        self._wait()

    def delete(self, ids: Sequence[Id]) -> None:
        self._target.delete(list(ids))
        self._wait()

    def search(
        self,
        query: Any,
        k: int,
        threshold: float | None = None,
        *,
        allowed: Sequence[Id] | None = None,
        where: Mapping[str, Any] | None = None,
        offset: int | None = None,
    ) -> Answer:
        returned = self._search(
            *self._leading(query),
            **self._settings(self._search, k, threshold),
            allowed=None if allowed is None else list(allowed),
            where=where,
            offset=offset,
        )
        hits = as_list(returned, k)
        return hits if "k" in self._search.roles else hits[:k]

    def search_many(self, queries: Any, k: int, threshold: float | None = None) -> list[Answer]:
        call = Call(self._target.search_many, 1)
        vectors = [self._vector(query) for query in queries]
        returned = call(vectors, **self._settings(call, k, threshold))
        return [as_list(hits, k) for hits in as_list(returned, len(vectors))]

    def read(self) -> Iterable[Item]:
        yield from self._target.read()

    def fetch(self, ids: Sequence[Id]) -> Iterable[Item]:
        return list(self._target.fetch(list(ids)))

    def index_used(self) -> bool:
        return bool(self._target.index_used())

    def close(self) -> None:
        _close(self._target)

    def _leading(self, query: Any) -> tuple[Any, ...]:
        return (self._vector(query),)

    def _settings(self, call: Call, k: int, threshold: float | None) -> dict[str, Any]:
        traits = self._traits
        if threshold is None and call.requires("threshold"):
            loosest = sys.float_info.max * (-1 if traits.higher_is_better else 1)
            threshold = traits.scale.report(-1.0) if traits.metric == "cosine" else loosest
        known = {"k": k, "metric": traits.metric}
        return {"threshold": threshold} | {
            role: known[role] for role in known if role in call.roles
        }

    def _vector(self, vector: Any) -> Any:
        """A copy, so that an engine that changes its input can't change the caller's."""
        if not isinstance(vector, np.ndarray):
            return list(vector)
        return vector.copy() if Capability.ARRAYS in self._traits.capabilities else vector.tolist()

    def _wait(self) -> None:
        if Capability.WAIT in self._traits.capabilities:
            self._target.wait()


class _BorrowedStore(PythonStore):
    """The user's own instance: it stays open, and is left as it was found."""

    def __init__(self, target: Any, traits: Traits) -> None:
        super().__init__(target, traits)
        self._written: set[Id] = set()

    def upsert(self, items: Sequence[Item]) -> None:
        if Capability.DELETE not in self._traits.capabilities:
            raise SetupError(
                f"{self._traits.name} has no delete method, so it couldn't be emptied again. "
                "Pass its class, not an instance."
            )
        self._written.update(item[0] for item in items)
        super().upsert(items)

    def delete(self, ids: Sequence[Id]) -> None:
        super().delete(ids)
        self._written.difference_update(ids)

    def close(self) -> None:
        try:
            if self._written:
                self.delete(list(self._written))
        except Exception:  # It may object to an id that it had refused to store.
            for item_id in list(self._written):
                with suppress(Exception):
                    self.delete([item_id])


class _FunctionStore(PythonStore):
    """A search function as a store: it is handed everything written so far, in that order.

    Like an application, it keeps its lists and updates them in place. That is what exposes a cache
    keyed by `id()`, and a function that damages its input.
    """

    def __init__(self, target: None, traits: Traits, search: Call) -> None:
        super().__init__(target, traits, search)
        self._items: list[Item] = []
        self._candidates: list[Item] = []
        self._query: list[float] = []
        self._last_query = b""

    def upsert(self, items: Sequence[Item]) -> None:
        positions = {item[0]: position for position, item in enumerate(self._items)}
        for item_id, given, *rest in items:  # An id that is repeated in one call stays repeated.
            vector = self._vector(given)
            if item_id not in positions:
                self._items.append((item_id, vector, *rest))
                continue
            position = positions.pop(item_id)
            kept = self._items[position][1]
            if isinstance(kept, list) and isinstance(vector, list):
                kept[:], vector = vector, kept
            self._items[position] = (item_id, vector, *rest)
        self._candidates[:] = self._items

    def delete(self, ids: Sequence[Id]) -> None:
        gone = set(ids)
        self._candidates[:] = self._items = [item for item in self._items if item[0] not in gone]

    def _leading(self, query: Any) -> tuple[Any, ...]:
        vector = self._vector(query)
        if isinstance(vector, list):
            # A query that is asked again is not written again, so any damage to it stays.
            if (given := np.array(query, float).tobytes()) != self._last_query:
                self._query[:], self._last_query = vector, given
            vector = self._query
        return (vector, self._candidates) if self._traits.stateless else (vector,)
