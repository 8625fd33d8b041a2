"""Engines written in Python: a function, a class, an instance or a read-only lookup."""

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from rankproof.contract import Id, SetupError
from rankproof.engines.protocol import Answer, Engine, Item
from rankproof.engines.traits import Capability, Traits, declared_traits

_DECLARED = (
    *("version", "metric", "scale", "dim", "id_type", "precision", "approximate"),
    *("capabilities", "emulated", "read_only"),
)
_SAMPLE_DIM = 4


def python_engine(
    target: Any, name: str, options: Mapping[str, Any], overrides: Mapping[str, Any]
) -> Engine:
    """Wrap `target`. `overrides` are traits from flags, which win over its own attributes."""
    if inspect.isclass(target):
        return _class_engine(target, name, options, overrides)
    if options:
        raise SetupError(f"{name} takes no options: only a class does, in its constructor.")
    if hasattr(target, "search"):
        traits = _traits(target, target.search, name, overrides)
        return Engine(traits, lambda _: _BorrowedStore(target, traits))
    if not callable(target):
        raise SetupError(f"{name} is neither a search function nor a class with a search method.")
    names = list(inspect.signature(target).parameters)
    is_lookup = len(names) < 2 or names[1] in ("k", "top_k", "limit", "n")
    shape = {"read_only": True} if is_lookup else {"stateless": True}
    traits = _traits(target, target, name, {**overrides, **shape})
    return Engine(traits, lambda _: PythonStore(_Function(target, traits), traits, target))


def _class_engine(
    cls: type, name: str, options: Mapping[str, Any], overrides: Mapping[str, Any]
) -> Engine:
    signature = inspect.signature(cls)

    def construct(dim: int | None) -> Any:
        offered = {"dim": dim, "metric": overrides.get("metric")}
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
    with closing(PythonStore(sample, Traits(name=name))):
        traits = _traits(
            sample, sample.search, name, overrides, any_dim="dim" in signature.parameters
        )
    return Engine(traits, lambda dim: PythonStore(construct(dim), traits))


def _traits(
    owner: Any, search: Any, name: str, overrides: Mapping[str, Any], *, any_dim: bool = False
) -> Traits:
    declared = {key: getattr(owner, key, None) for key in _DECLARED}
    if any_dim and not declared["read_only"]:
        declared["dim"] = None
    capabilities = set(declared["capabilities"] or ())
    if "threshold" in inspect.signature(search).parameters:
        capabilities.add(Capability.THRESHOLD)
    if overrides.get("stateless") or hasattr(owner, "delete"):
        capabilities.add(Capability.DELETE)
    if owner is not search and not hasattr(owner, "upsert"):
        declared["read_only"] = True
    return declared_traits({**declared, "capabilities": capabilities, **overrides, "name": name})


class PythonStore:
    """Calls a user's object with the arguments that its signature asks for."""

    def __init__(self, target: Any, traits: Traits, signature_of: Any = None) -> None:
        self._target = target
        self._traits = traits
        self._parameters = inspect.signature(signature_of or target.search).parameters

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
        optional = {"allowed": allowed, "where": where, "offset": offset}
        given = {key: value for key, value in optional.items() if value is not None}
        return list(self._target.search(self._vector(query), k, **self._cut(threshold), **given))

    def search_many(self, queries: Any, k: int, threshold: float | None = None) -> list[Answer]:
        vectors = [self._vector(query) for query in queries]
        return [list(hits) for hits in self._target.search_many(vectors, k, **self._cut(threshold))]

    def read(self) -> Iterable[Item]:
        return iter(self._target.read())

    def index_used(self) -> bool:
        return bool(self._target.index_used())

    def close(self) -> None:
        if hasattr(self._target, "close"):
            self._target.close()

    def _cut(self, threshold: float | None) -> dict[str, float]:
        if threshold is not None:
            return {"threshold": threshold}
        parameter = self._parameters.get("threshold")
        if parameter is None or parameter.default is not parameter.empty:
            return {}
        if self._traits.metric == "cosine":
            return {"threshold": self._traits.scale.report(-1.0)}
        return {"threshold": sys.float_info.max * (-1 if self._traits.higher_is_better else 1)}

    def _vector(self, vector: Any) -> Any:
        """A copy, so that an engine that changes its input can't change our cases."""
        if not isinstance(vector, np.ndarray):
            return list(vector)
        return vector if Capability.ARRAYS in self._traits.capabilities else vector.tolist()

    def _wait(self) -> None:
        if Capability.WAIT in self._traits.capabilities:
            self._target.wait()


class _BorrowedStore(PythonStore):
    """The user's own instance: it stays open, and is left as it was found."""

    def __init__(self, target: Any, traits: Traits) -> None:
        super().__init__(target, traits)
        self._written: set[Id] = set()

    def upsert(self, items: Sequence[Item]) -> None:
        self._written.update(item[0] for item in items)
        super().upsert(items)

    def close(self) -> None:
        if self._written:
            self.delete(list(self._written))


class _Function:
    """A search function as a store: it is handed everything written so far, in that order."""

    def __init__(self, function: Callable[..., Any], traits: Traits) -> None:
        self._function = function
        self._read_only = traits.read_only
        self._items: list[Item] = []
        names = list(inspect.signature(function).parameters)[1 if traits.read_only else 2 :]
        self._k_name = next((name for name in names if name in ("k", "top_k", "limit", "n")), None)

    def upsert(self, items: Sequence[Item]) -> None:
        self.delete([item[0] for item in items])
        self._items.extend(items)

    def delete(self, ids: Sequence[Id]) -> None:
        gone = set(ids)
        self._items = [item for item in self._items if item[0] not in gone]

    def search(self, query: Any, k: int, **arguments: Any) -> Any:
        call = partial(self._function, query)
        if not self._read_only:
            call = partial(call, [(item[0], item[1].copy(), *item[2:]) for item in self._items])
        if self._k_name:
            return call(**{self._k_name: k}, **arguments)
        return list(call(**arguments))[:k]
