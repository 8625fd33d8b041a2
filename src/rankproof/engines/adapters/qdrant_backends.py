"""Qdrant's two Python packages, which spell the same operations differently."""

import json
import time
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from rankproof.engines.adapters.base import PAGE, pages
from rankproof.engines.adapters.server import CONNECT_SECONDS, HTTP_OUTAGES, Watched
from rankproof.extras import require

DISTANCES = {"cosine": "Cosine", "dot": "Dot", "l2": "Euclid"}
Points = list[tuple[Any, Any]]
Vectors = dict[str, tuple[int, str, str]]
"""The dimension, distance and number format of each named vector. The usual one is named ""."""

_REQUEST_SECONDS = 120


class Graph(NamedTuple):
    m: int
    ef_construct: int
    full_scan_threshold: int
    indexing_threshold: int


class State(NamedTuple):
    rows: int
    indexed: int
    segments: int
    scan_below_kb: int


class Edge:
    """The server's own Rust code, as one shard in this process."""

    using: str | None = None

    def __init__(self, cleanup: ExitStack, path: str) -> None:
        self.api = require("qdrant_edge", "qdrant")
        self.version = f"Edge {version('qdrant-edge-py')}"
        self._cleanup, self._path = cleanup, path

    @classmethod
    def load(cls, cleanup: ExitStack, path: str) -> "Edge":
        edge = cls(cleanup, path)
        edge._hold(edge.api.EdgeShard.load(path))
        return edge

    def create(self, _: str, dim: Any, distance: str, dtype: str, graph: Graph | None) -> None:
        api = self.api
        datatype = getattr(api.VectorStorageDatatype, dtype.title())
        config = api.EdgeConfig(
            api.EdgeVectorParams(dim, getattr(api.Distance, distance), datatype=datatype),
            hnsw_config=graph and api.HnswIndexConfig(*graph[:3]),
            optimizers=graph and api.EdgeOptimizersConfig(indexing_threshold=graph[3]),
            wal_enabled=False,
        )
        self._hold(api.EdgeShard.create(self._path, config))

    def vectors(self) -> Vectors:
        stored = self._config()["vectors"]
        return {
            name: (each["size"], each["distance"], each.get("datatype") or "float32")
            for name, each in stored.items()
        }

    def upsert(self, points: Points) -> None:
        written = [self.api.Point(*point) for point in points]
        self._shard.update(self.api.UpdateOperation.upsert_points(written))

    def delete(self, ids: list[Any]) -> None:
        self._shard.update(self.api.UpdateOperation.delete_points(ids))

    def build_index(self) -> None:
        self._shard.optimize()

    def state(self) -> State:
        info = self._shard.info()
        scan_below = (self._config().get("hnsw_config") or {}).get("full_scan_threshold", 10_000)
        return State(info.points_count, info.indexed_vectors_count, info.segments_count, scan_below)

    def has_id(self, ids: Sequence[Any]) -> Any:
        return self.api.HasIdCondition(set(ids))

    def query(self, vectors: list[Any], **request: Any) -> Any:
        nearest = (self.api.Query.Nearest(vector, self.using) for vector in vectors)
        requests = [self.api.QueryRequest(query=query, **request) for query in nearest]
        return self._shard.query_batch(self.api.QueryBatchRequest(requests))

    def scroll(self, start: Any) -> Any:
        request = self.api.ScrollRequest(start, PAGE, with_payload=True, with_vector=True)
        return self._shard.scroll(request)

    def retrieve(self, ids: list[Any]) -> Any:
        return self._shard.retrieve(ids, with_payload=False, with_vector=True)

    def _config(self) -> Any:
        return json.loads(Path(self._path, "edge_config.json").read_text())

    def _hold(self, shard: Any) -> None:
        self._shard = shard
        self._cleanup.callback(shard.close)


class Client:
    """qdrant-client: a server if there is a `url`, and otherwise its imitation in Python."""

    name: str
    using: str | None = None

    def __init__(
        self,
        cleanup: ExitStack,
        url: str | None = None,
        api_key: str | None = None,
        path: str | None = None,
    ) -> None:
        package = require("qdrant_client", "qdrant")
        self.api, self._cleanup = package.models, cleanup
        if url is not None:
            self._client, self.version = _server(url, api_key)
            return
        warnings.filterwarnings("ignore", "Local mode", UserWarning)
        self._client = package.QdrantClient(path=path or ":memory:")
        self.version = f"local mode {version('qdrant-client')}"
        cleanup.callback(self._client.close)

    def create(self, name: str, dim: Any, distance: str, dtype: str, graph: Graph | None) -> None:
        self.name = name
        self._cleanup.callback(self._client.delete_collection, name)
        if self._client.collection_exists(name):
            return
        settings = graph._asdict() if graph else {"indexing_threshold": 0}
        optimizers = {"indexing_threshold": settings.pop("indexing_threshold")}
        self._client.create_collection(
            name,
            self.api.VectorParams(size=dim, distance=distance, datatype=dtype),
            optimizers_config=self.api.OptimizersConfigDiff(**optimizers),
            hnsw_config=self.api.HnswConfigDiff(**settings),
        )

    def collections(self) -> list[str]:
        names = [each.name for each in self._client.get_collections().collections]
        return names + [each.alias_name for each in self._client.get_aliases().aliases]

    def vectors(self) -> Vectors:
        stored = self._client.get_collection(self.name).config.params.vectors
        return {
            name: (each.size, each.distance.value, getattr(each.datatype, "value", "float32"))
            for name, each in (stored if isinstance(stored, dict) else {"": stored}).items()
        }

    def upsert(self, points: Points) -> None:
        written = [self.api.PointStruct(id=key, vector=vector) for key, vector in points]
        self._client.upsert(self.name, written, wait=True)

    def delete(self, ids: list[Any]) -> None:
        self._client.delete(self.name, self.api.PointIdsList(points=ids), wait=True)

    def build_index(self) -> None:
        """A server builds it in the background. It is green before it starts, and once done."""
        time.sleep(0.2)
        while self._client.get_collection(self.name).status == self.api.CollectionStatus.YELLOW:
            time.sleep(0.1)

    def state(self) -> State:
        info = self._client.get_collection(self.name)
        counts = info.points_count or 0, info.indexed_vectors_count or 0, info.segments_count
        return State(*counts, info.config.hnsw_config.full_scan_threshold)

    def has_id(self, ids: Sequence[Any]) -> Any:
        return self.api.HasIdCondition(has_id=list(ids))

    def query(self, vectors: list[Any], **request: Any) -> Any:
        requests = [self.api.QueryRequest(query=v, using=self.using, **request) for v in vectors]
        answers = (
            self._client.query_batch_points(self.name, page) for page in pages(requests, 256)
        )
        return [answer.points for page in answers for answer in page]

    def scroll(self, start: Any) -> Any:
        return self._client.scroll(self.name, limit=PAGE, offset=start, with_vectors=True)

    def retrieve(self, ids: list[Any]) -> Any:
        return self._client.retrieve(self.name, ids, with_payload=False, with_vectors=True)


@cache
def _server(url: str, api_key: str | None) -> tuple[Any, str]:
    """A client, and the server's version. The first request gives up early."""
    connect = require("qdrant_client", "qdrant").QdrantClient
    options = {"url": url, "api_key": api_key, "check_compatibility": False}
    impatient = connect(**options, timeout=CONNECT_SECONDS)
    impatient.get_collections()  # Unlike the version, this needs the key.
    client = Watched(connect(**options, timeout=_REQUEST_SECONDS), "Qdrant", url, _is_outage)
    return client, impatient.info().version


def _is_outage(error: Exception) -> bool:
    """The client wraps a failed request as it does a reply that it can't parse, such as a NaN."""
    throttled = require("qdrant_client.common.client_exceptions", "qdrant")
    return (
        isinstance(getattr(error, "source", None), require("httpx", "qdrant").TransportError)
        or isinstance(error, throttled.ResourceExhaustedResponse)
        or getattr(error, "status_code", None) in HTTP_OUTAGES
    )
