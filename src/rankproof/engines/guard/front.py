"""`rankproof.guard`: a guarded engine for use in an application."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any, Self

from rankproof.contract import (
    Candidates,
    Hit,
    Id,
    InvalidInput,
    Metric,
    Request,
    as_matrix,
    as_vector,
    split_items,
)
from rankproof.contract.items import item_place
from rankproof.engines.guard.store import LIMIT, GuardedStore, guard_engine
from rankproof.engines.loading import load_engine
from rankproof.engines.protocol import Engine
from rankproof.engines.python import PythonStore


def guard(
    engine: Any,
    *,
    options: Mapping[str, Any] | None = None,
    metric: Metric | None = None,
    dim: int | None = None,
    scale: str | None = None,
    precision: str | float | None = None,
    limit: int = LIMIT,
    scan: bool = True,
) -> "Guard":
    """Put `engine` (a name, a class, an instance or a function) behind the contract.

    `limit` is how many rows beyond k a search may look at before it raises `Unsettled`.
    `scan=False` vouches for the rows that an instance already holds.
    """
    if type(limit) is not int or limit < 1:
        raise InvalidInput(f"limit: {limit!r} is not a whole number above 0.")
    loaded = load_engine(engine, options, metric=metric, dim=dim, scale=scale, precision=precision)
    is_instance = hasattr(engine, "search") and not inspect.isclass(engine)
    return Guard(
        loaded, limit, scan, engine if is_instance and not loaded.traits.stateless else None
    )


class Guard(Engine):
    """One guarded collection, opened on first use. Use it from one thread at a time.

    It is an `Engine` too, so `check` accepts it, and works in collections of its own.
    """

    def __init__(self, engine: Engine, limit: int, scan: bool, instance: Any) -> None:
        guarded = guard_engine(engine, limit)
        super().__init__(guarded.traits, guarded.connect)
        self._engine, self._limit, self._scan, self._instance = engine, limit, scan, instance
        self._store: GuardedStore | None = None

    def __call__(
        self, query: Any, candidates: Candidates, k: int = 10, threshold: float | None = None
    ) -> list[Hit]:
        """Search `candidates` alone, as the function that was guarded does."""
        with self.open(self._dim_of(query)) as store:
            store.upsert(candidates)  # type: ignore[arg-type]
            return store.search(query, k, threshold)

    def upsert(self, items: Candidates) -> None:
        """Validate all of `items`, then write them. If one is invalid, none is written."""
        if self._store is not None:
            return self._store.upsert(items)
        rows: Any = list(items.items() if isinstance(items, Mapping) else items)
        ids, vectors = split_items([row[:2] if isinstance(row, tuple) else row for row in rows[:1]])
        if ids:
            first = as_matrix(vectors, item_place(ids), max_dim=self.traits.max_dim)
            try:
                self._opened(first.shape[1]).upsert(rows)
            except InvalidInput:
                self.close()  # Or the dimension of a refused row would be fixed for good.
                raise
        return None

    def delete(self, ids: Iterable[Id]) -> None:
        if self._may_hold_rows:
            self._opened().delete(ids)

    def search(
        self,
        query: Any,
        k: int = 10,
        threshold: float | None = None,
        *,
        allowed: Iterable[Id] | None = None,
        where: Mapping[str, Any] | None = None,
        offset: int = 0,
    ) -> list[Hit]:
        Request(self.traits.metric, k, threshold)
        if self._store is None:
            size = self._dim_of(query)
            if not self._may_hold_rows:
                return []
            self._opened(size)
        store = self._opened()
        return store.search(query, k, threshold, allowed=allowed, where=where, offset=offset)

    def search_many(
        self, queries: Any, k: int = 10, threshold: float | None = None
    ) -> list[list[Hit]]:
        Request(self.traits.metric, k, threshold)
        return [self.search(query, k, threshold) for query in queries]

    def scan(self) -> int:
        """Validate every stored row, as after writes that bypassed the guard. Returns the count."""
        if self._store is None and self._may_hold_rows:
            self._store = self._connected(None)
        return 0 if self._store is None else self._store.rows.scan()

    def close(self) -> None:
        """Close what the guard opened. An instance that it was given stays as it is."""
        store, self._store = self._store, None
        if store is not None and self._instance is None:
            store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _may_hold_rows(self) -> bool:
        return self._store is not None or self._instance is not None or self.traits.read_only

    def _dim_of(self, query: Any) -> int:
        size = len(as_vector(query, self.traits.metric, max_dim=self.traits.max_dim))
        return self.traits.dim or size

    def _connected(self, dim: int | None) -> GuardedStore:
        traits = self._engine.traits
        if self._instance is None:
            store = self._engine.connect(traits.dim or dim)
        else:  # Not the engine's own `connect`, whose store takes back its writes when closed.
            store = PythonStore(self._instance, traits)
        return GuardedStore(store, traits, traits.dim, self._limit)

    def _opened(self, dim: int | None = None) -> GuardedStore:
        if self._store is None:
            store = self._connected(dim)
            if self._scan:
                store.scan_if_filled(dim)
            else:
                store.rows.waive_scan()
            self._store = store
        return self._store
