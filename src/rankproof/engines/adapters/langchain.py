"""Any LangChain `VectorStore`, driven through its text methods with vectors of our choosing."""

import math
import uuid
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from rankproof.contract import METRICS, SetupError
from rankproof.engines.adapters.base import REPLACES_BY_DELETING, Adapter, Hits
from rankproof.engines.adapters.qdrant_backends import DISTANCES
from rankproof.engines.loading import resolve
from rankproof.engines.protocol import Item
from rankproof.engines.traits import ScoreScale
from rankproof.extras import require

embeddings = require("langchain_core.embeddings", "langchain")
vectorstores = require("langchain_core.vectorstores", "langchain")

_EUCLIDEAN = -1 / math.sqrt(2)
# What each store's source says that it returns. A relevance must rise with the inner product.
_SCALES: dict[tuple[str, str], dict[str, Any]] = {
    ("memory", "raw"): {"cosine": "score"},
    ("faiss", "raw"): {"cosine": ScoreScale(2, -2), "dot": "score", "l2": "score^2"},
    ("faiss", "relevance"): {
        "cosine": ScoreScale(-1, 2),
        "dot": "score",
        "l2": ScoreScale(1, _EUCLIDEAN, squared=True),
    },
    ("qdrant", "raw"): dict.fromkeys(METRICS, "score"),
    ("qdrant", "relevance"): {
        "cosine": "(1+score)/2",
        "dot": "score",
        "l2": ScoreScale(1, _EUCLIDEAN),
    },
}


class _Lookup(embeddings.Embeddings):  # type: ignore[misc, name-defined]
    """An embedding model that returns what it was told to."""

    def __init__(self, dim: int) -> None:
        self.query: Any = [1.0] * dim
        self.documents: list[Any] = []

    def embed_query(self, text: str) -> Any:
        return self.query

    def embed_documents(self, texts: list[str]) -> list[Any]:
        # Some stores embed a sample text to learn the dimension.
        taken, self.documents = self.documents[: len(texts)], self.documents[len(texts) :]
        return taken or [self.query] * len(texts)


class Langchain(Adapter):
    title = "LangChain"
    version = version("langchain-core")
    precision = None

    def __init__(
        self,
        dim: int | None = None,
        metric: str = "cosine",
        store: Any = "memory",
        scores: str = "raw",
        scale: str | None = None,
        index: str = "flat",
        ids: str = "text",
        existing: str | bool = False,
    ) -> None:
        super().__init__()
        self.dim, self.metric = dim, self._choose("metric", metric, METRICS)
        self.approximate = self._choose("index", index, ("flat", "approximate")) != "flat"
        self.read_only = (
            self._choose("existing", str(existing).lower(), ("true", "false")) == "true"
        )
        self._as_uuids = self._choose("ids", ids, ("text", "uuid")) == "uuid" or store == "qdrant"
        if self._choose("scores", scores, ("raw", "relevance")) == "relevance":
            self.search = self._search_by_relevance  # type: ignore[method-assign]
        warnings.filterwarnings("ignore", "Relevance scores must be|Normalizing L2|Local mode")
        self._lookup = _Lookup(dim or 1)
        self._written: set[str] = set()
        self._replaces = store != "faiss"
        self.emulated = {} if self._replaces else REPLACES_BY_DELETING
        self.scale = scale
        if store in _READY_MADE:
            scales = _SCALES.get((store, scores))
            if scales is None:
                raise SetupError("LangChain's in-memory store has no relevance scores.")
            self.scale = scale or scales[self._choose("metric", metric, scales)]
            self._store = _READY_MADE[store](self._lookup, metric)
            return
        self._store = (resolve(store) if isinstance(store, str) else store)(self._lookup)
        if not isinstance(self._store, vectorstores.VectorStore):
            raise SetupError("LangChain: store must take an Embeddings, and return a VectorStore.")
        self._cleanup.callback(_remove, self._store, self._written)

    def upsert(self, items: Sequence[Item]) -> None:
        ids = [item[0] for item in items]
        if not self._replaces:
            self.delete(ids)
        self._lookup.documents = [item[1] for item in items]
        self._written.update(map(self._key, ids))
        self._store.add_texts(ids, ids=list(map(self._key, ids)))

    def delete(self, ids: Sequence[str]) -> None:
        # Some stores refuse an unknown id, and take an empty list to mean everything.
        if keys := self._written.intersection(map(self._key, ids)):
            self._store.delete(sorted(keys))
            self._written -= keys

    def search(self, query: Any, k: int) -> Hits:
        self._lookup.query = query
        return self._hits(self._store.similarity_search_with_score("query", k=k))

    def _search_by_relevance(self, query: Any, k: int, threshold: float | None = None) -> Hits:
        self._lookup.query = query
        cut = {} if threshold is None else {"score_threshold": threshold}
        return self._hits(self._store.similarity_search_with_relevance_scores("query", k=k, **cut))

    def _hits(self, found: Any) -> Hits:
        return [(hit.id if self.read_only else hit.page_content, score) for hit, score in found]

    def _key(self, item_id: str) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, item_id)) if self._as_uuids else item_id


def _memory(lookup: _Lookup, metric: str) -> Any:
    return vectorstores.InMemoryVectorStore(lookup)


def _faiss(lookup: _Lookup, metric: str) -> Any:
    """As `FAISS.from_texts` sets it up, which needs a text to begin with."""
    with warnings.catch_warnings(action="ignore"):
        module = require("langchain_community.vectorstores.faiss", "langchain-stores")
    require("faiss", "langchain-stores")
    strategy = {"cosine": "COSINE", "dot": "MAX_INNER_PRODUCT", "l2": "EUCLIDEAN_DISTANCE"}[metric]
    store = module.FAISS.from_texts(
        ["first"],
        lookup,
        ids=["first"],
        distance_strategy=module.DistanceStrategy(strategy),
        normalize_L2=metric == "cosine",
    )
    store.delete(["first"])
    return store


def _qdrant(lookup: _Lookup, metric: str) -> Any:
    module = require("langchain_qdrant", "langchain-stores")
    distance = module.qdrant.models.Distance(DISTANCES[metric])
    return module.QdrantVectorStore.construct_instance(
        lookup, client_options={"location": ":memory:"}, distance=distance
    )


def _remove(store: Any, keys: set[str]) -> None:
    for batch in [sorted(keys)] if keys else ():
        try:
            store.delete(batch)
        except Exception:  # A write that was refused left ids that the store doesn't know.
            for key in batch:
                with suppress(Exception):
                    store.delete([key])


_READY_MADE = {"memory": _memory, "faiss": _faiss, "qdrant": _qdrant}
