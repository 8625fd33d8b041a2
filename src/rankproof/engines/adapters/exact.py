"""rankproof's own `Index`, as the engine that every check must pass."""

from collections.abc import Sequence
from typing import Any

from rankproof import __version__
from rankproof.contract import Hit, Id, Metric, Results
from rankproof.engines.adapters.base import Allowed
from rankproof.engines.protocol import Item
from rankproof.exact import Index


class Exact:
    version = __version__
    precision = "float64"
    capabilities = ("arrays", "batch", "filter")

    def __init__(self, metric: Metric = "cosine") -> None:
        self.metric = metric
        self._index = Index(metric=metric)

    def upsert(self, items: Sequence[Item]) -> None:
        self._index.upsert(items)

    def delete(self, ids: Sequence[Id]) -> None:
        self._index.delete(ids)

    def search(
        self, query: Any, k: int, threshold: float | None = None, allowed: Allowed = None
    ) -> list[Hit]:
        return self._index.search(query, k, threshold, allowed=allowed)

    def search_many(self, queries: Any, k: int, threshold: float | None = None) -> Results:
        return self._index.search_many(queries, k, threshold)
