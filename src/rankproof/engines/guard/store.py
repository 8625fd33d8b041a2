"""A guarded engine as rankproof's own tools see it."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from typing import Any

from msgspec.structs import replace

from rankproof.contract import Hit, Id, InvalidInput, Request, SetupError, as_vector
from rankproof.engines.guard.rows import Rows
from rankproof.engines.guard.settle import Search
from rankproof.engines.protocol import Engine, Item, Store, holds_data
from rankproof.engines.traits import Capability, ScoreScale, Traits

LIMIT = 10_000
_ADDED = {Capability.THRESHOLD, Capability.BATCH, Capability.FILTER, Capability.PAGING}


def guard_engine(engine: Engine, limit: int = LIMIT) -> Engine:
    """`engine` behind a guard. Its scores are the metric's own, whatever the engine's scale."""
    inner = engine.traits
    if inner.read_only and Capability.READ not in inner.capabilities:
        raise SetupError(f"{inner.name} can't be guarded: it has no read() to give its vectors.")
    is_unrounded = Capability.FETCH not in inner.capabilities and inner.metric == "cosine"
    traits = replace(
        inner,
        name=f"guard({inner.name})",
        scale=ScoreScale(),
        precision="float64" if is_unrounded else inner.precision or "float32",
        capabilities=inner.capabilities - {Capability.WAIT} | _ADDED | {Capability.ARRAYS},
        emulated={},
    )

    def connect(dim: int | None) -> Any:
        with ExitStack() as on_failure:
            store = engine.connect(dim)
            on_failure.callback(store.close)
            guarded = GuardedStore(store, inner, dim, limit)
            guarded.scan_if_filled(dim)
            on_failure.pop_all()
        return guarded

    return Engine(traits, connect)


class GuardedStore:
    def __init__(self, store: Store, traits: Traits, dim: int | None, limit: int) -> None:
        self._store, self._traits, self._limit = store, traits, limit
        self.rows = Rows(store, traits, dim)
        self.read, self.close = store.read, store.close
        self._asked_engine = False

    def scan_if_filled(self, dim: int | None) -> None:
        if Capability.READ in self._traits.capabilities or (
            dim and not self._traits.stateless and holds_data(self._store, self._traits, dim)
        ):
            self.rows.scan()

    def upsert(self, items: Any) -> None:
        self._require_writable()
        self.rows.upsert(items)

    def delete(self, ids: Iterable[Id]) -> None:
        self._require_writable()
        self.rows.delete(ids)

    def search(
        self,
        query: Any,
        k: int = 10,
        threshold: float | None = None,
        *,
        allowed: Iterable[Id] | None = None,
        where: Mapping[str, Any] | None = None,
        offset: int | None = None,
    ) -> list[Hit]:
        request = Request(self._traits.metric, k, threshold)
        vector = as_vector(query, request.metric, dim=self.rows.dim, max_dim=self._traits.max_dim)
        if request.metric != "cosine":
            self.rows.check_lengths(vector[None], lambda _: "query")
        if type(offset or 0) is not int or (offset or 0) < 0:
            raise InvalidInput(f"offset: {offset!r} is not a whole number of 0 or more.", 6)
        if where and Capability.WHERE not in self._traits.capabilities:
            raise InvalidInput(f"{self._traits.name} can't filter on metadata. Use allowed=.")
        ids = None if allowed is None else self.rows.among(allowed)
        if not request.k:
            return []
        request.k += offset or 0
        search = Search(
            self._store, self._traits, self.rows, vector, request, ids, where or None, self._limit
        )
        hits = search.run()
        self._asked_engine = search.asked_engine
        return hits[offset:]

    def search_many(
        self, queries: Any, k: int = 10, threshold: float | None = None
    ) -> list[list[Hit]]:
        Request(self._traits.metric, k, threshold)  # Bad settings are an error with no queries too.
        return [self.search(query, k, threshold) for query in queries]

    def fetch(self, ids: Any) -> Iterable[Item]:
        return self._store.fetch(ids)

    def index_used(self) -> bool:
        """A search that the guard answered alone, exactly, has no index to prove."""
        return not self._asked_engine or self._store.index_used()

    def _require_writable(self) -> None:
        if self._traits.read_only:
            raise SetupError(f"{self._traits.name} is read-only.")
