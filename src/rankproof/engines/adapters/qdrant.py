"""Qdrant: embedded as Qdrant Edge, a server at `url`, or the client's Python imitation."""

from collections.abc import Iterator, Sequence
from typing import Any

from rankproof.contract import SetupError
from rankproof.engines.adapters.base import (
    INDEX_FROM,
    Adapter,
    Allowed,
    Hits,
    Number,
    Where,
    choices,
    floats,
    mostly_indexed,
    name_of,
    one_query,
    pages,
    scratch_name,
)
from rankproof.engines.adapters.qdrant_backends import DISTANCES, Client, Edge, Graph
from rankproof.engines.adapters.server import reaching
from rankproof.engines.protocol import Item

_DTYPES = ("float32", "float16")


class Qdrant(Adapter):
    title = "Qdrant"
    id_type = "int"

    def __init__(
        self,
        dim: int | None = None,
        metric: str | None = None,
        index: str | None = None,
        dtype: str = "float32",
        mode: str = "edge",
        url: str | None = None,
        api_key: str | None = None,
        path: str | None = None,
        collection: str | None = None,
        column: str | None = None,
        ef: Number = None,
        m: Number = None,
        scratch: str | None = None,
    ) -> None:
        super().__init__()
        settings = self._numbers(ef=ef, m=m)
        self._ef, self._unindexed = settings.get("ef"), 0
        self.read_only = collection is not None or path is not None
        self.capabilities = ["arrays", "batch", "filter", "paging", "read", "fetch", "index-proof"]
        is_local = self._choose("mode", mode, ("edge", "local")) == "local" and url is None
        usual = "hnsw" if self.read_only and not is_local else "flat"
        index = self._choose("index", index or usual, ("flat",) if is_local else ("flat", "hnsw"))
        self._only_for(index, "hnsw", ef=ef, m=m)
        self.approximate = index == "hnsw"

        self._backend: Client | Edge
        if url is not None:
            with reaching(self.title, url):
                self._backend = Client(self._cleanup, url=url, api_key=api_key)
        elif self.read_only:
            with self._opening(path) as folder:
                copy = self._private_copy(folder)
                self._backend = (Client if is_local else Edge.load)(self._cleanup, path=copy)
        elif is_local:
            self._backend = Client(self._cleanup)
        else:
            self._backend = Edge(self._cleanup, self._scratch_folder())
        self.version = self._backend.version

        if self.read_only:
            self._open(collection, column, metric)
            return
        self.dim = dim
        self.metric = self._choose("metric", metric or "cosine", DISTANCES)
        self.precision = self._choose("dtype", dtype, _DTYPES)
        # The smallest thresholds that it takes, in kB, so that Qdrant builds and uses the graph.
        graph = Graph(settings.get("m", 16), 100, 10 if url else 0, 1) if self.approximate else None
        self._backend.create(scratch_name(scratch), dim, DISTANCES[self.metric], dtype, graph)

    def upsert(self, items: Sequence[Item]) -> None:
        for page in pages(items, 256):  # A server takes at most 32 MB in a request.
            self._backend.upsert([(item[0], _numbers(item[1])) for item in page])
        self._unindexed += len(items)

    def delete(self, ids: Sequence[int]) -> None:
        self._backend.delete(list(ids))

    def search_many(
        self,
        queries: Any,
        k: int,
        threshold: float | None = None,
        allowed: Allowed = None,
        where: Where = None,
        offset: int = 0,
    ) -> list[Hits]:
        if self.approximate and self._unindexed >= INDEX_FROM:
            self._backend.build_index()
            self._unindexed = 0
        api = self._backend.api
        terms = [
            api.FieldCondition(
                key=name,
                match=api.MatchValue(value=values[0])
                if len(values) == 1
                else api.MatchAny(any=values),
            )
            for name, values in choices(where)
        ]
        if allowed is not None:
            terms.append(self._backend.has_id(allowed))
        self._filtered = bool(terms)
        found = self._backend.query(
            [_numbers(query) for query in queries],
            limit=k,
            offset=offset,
            score_threshold=threshold,
            filter=api.Filter(must=terms) if terms else None,
            params=api.SearchParams(hnsw_ef=self._ef, exact=not self.approximate),
        )
        return [[(self._id(point), point.score) for point in points] for points in found]

    search = one_query(search_many)

    def read(self) -> Iterator[Item]:
        records, start = self._backend.scroll(None)
        yield from self._items(records)
        while start is not None:
            records, start = self._backend.scroll(start)
            yield from self._items(records)

    def fetch(self, ids: Sequence[Any]) -> Iterator[Item]:
        return (item[:2] for item in self._items(self._backend.retrieve(list(ids))))

    def index_used(self) -> bool:
        """Qdrant scans a segment, or a filter's matches in it, if they are below a set size."""
        rows, indexed, segments, scan_below_kb = self._backend.state()
        kb_searched = 0 if self._filtered else rows * (self.dim or 0) * 4 / 1024 / segments
        is_built = mostly_indexed(max(rows - indexed, self._unindexed), rows)
        return self.approximate and is_built and kb_searched >= scan_below_kb

    def _open(self, collection: str | None, column: str | None, metric: str | None) -> None:
        if isinstance(self._backend, Client):
            self._backend.name = self._one_of("collection", collection, self._backend.collections())
        vectors = self._backend.vectors()
        self._backend.using = self._one_of("column", column, vectors) or None
        self.dim, distance, dtype = vectors[self._backend.using or ""]
        self.metric = self._stored_metric(name_of(distance, DISTANCES), metric)
        self.precision = dtype if dtype in _DTYPES else None
        self.capabilities.append("where")
        records, _ = self._backend.scroll(None)
        if not records:
            raise SetupError("Qdrant: the collection is empty.")
        self.id_type = "int" if isinstance(records[0].id, int) else "str"

    def _id(self, point: Any) -> int | str:
        return point.id if self.id_type == "int" else str(point.id)

    def _items(self, records: Any) -> Iterator[Item]:
        for record in records:
            vector = record.vector
            if isinstance(vector, dict):  # Named vectors, which a point may lack.
                vector = vector.get(self._backend.using or "")
            if vector is not None:
                yield self._item(self._id(record), floats(vector), record.payload)


def _numbers(vector: Any) -> Any:
    return vector.tolist() if hasattr(vector, "tolist") else vector
