"""Chroma, in this process or at `url`. Its only index on one node is HNSW."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import starmap
from typing import Any
from urllib.parse import urlsplit

from rankproof.contract import SetupError
from rankproof.engines.adapters.base import (
    Adapter,
    Allowed,
    Hits,
    Number,
    Where,
    choices,
    columns,
    floats,
    one_query,
    pages,
    scratch_name,
)
from rankproof.engines.adapters.server import CONNECT_SECONDS, HTTP_OUTAGES, Watched, reaching
from rankproof.engines.protocol import Item
from rankproof.extras import require

chromadb = require("chromadb", "chroma")
httpx = require("httpx", "chroma")

_SPACES = {"cosine": "cosine", "dot": "ip", "l2": "l2"}
_SETTINGS = {"ef": "ef_search", "m": "max_neighbors"}
_MAY_SCAN_BELOW = 100  # Rows. A smaller collection is scanned once a fifth of it has been deleted.


class Chroma(Adapter):
    title = "Chroma"
    version = chromadb.__version__
    approximate = True
    _collection: Any

    def __init__(
        self,
        dim: int | None = None,
        metric: str | None = None,
        index: str = "hnsw",
        url: str | None = None,
        api_key: str | None = None,
        path: str | None = None,
        collection: str | None = None,
        ef: Number = None,
        m: Number = None,
        scratch: str | None = None,
    ) -> None:
        super().__init__()
        self._choose("index", index, ("hnsw",))
        settings = {_SETTINGS[key]: value for key, value in self._numbers(ef=ef, m=m).items()}
        self.capabilities = ["arrays", "batch", "filter", "read", "fetch", "index-proof"]
        self.read_only = collection is not None or path is not None
        self.dim = dim
        self._has_deleted = self.read_only
        client: Any
        if url is not None:
            with reaching(self.title, url):
                client = Watched(_remote_client(url, api_key), self.title, url, _is_outage)
            self.version = f"server, client {self.version}"
        elif self.read_only:
            with self._opening(path) as folder:
                client = chromadb.PersistentClient(self._private_copy(folder), _quiet())
            self._cleanup.callback(client.close)
        else:
            client = _embedded_client()
        if self.read_only:
            if url and settings:
                raise SetupError("Chroma keeps ef in the collection, which rankproof won't alter.")
            self._open(client, collection, metric, settings)
        else:
            self.metric = self._choose("metric", metric or "cosine", _SPACES)
            name = scratch_name(scratch)
            self._cleanup.callback(_drop, client, name)
            self._collection = client.get_or_create_collection(
                name,
                configuration={"hnsw": {"space": _SPACES[self.metric], **settings}},
                embedding_function=None,
            )
        if url is not None:
            self._collection = Watched(self._collection, self.title, url, _is_outage)
        self.scale = "score^2" if self.metric == "l2" else "1-score"

    def upsert(self, items: Sequence[Item]) -> None:
        for page in pages(items):
            self._collection.upsert(*columns(page))

    def delete(self, ids: Sequence[str]) -> None:
        self._has_deleted = True
        for page in pages(list(ids)):
            self._collection.delete(page)

    def search_many(
        self, queries: Any, k: int, allowed: Allowed = None, where: Where = None
    ) -> list[Hits]:
        terms = [{name: {"$in": values}} for name, values in choices(where)]
        found = self._collection.query(
            floats(queries),
            ids=None if allowed is None else list(allowed),
            n_results=k,
            where={"$and": terms} if len(terms) > 1 else next(iter(terms), None),
            include=["distances"],
        )
        rows = zip(found["ids"], found["distances"], strict=True)
        return [list(zip(*row, strict=True)) for row in rows]

    search = one_query(search_many)

    def read(self) -> Iterator[Item]:
        # Ids first: paging by offset would skip or repeat rows under concurrent writes.
        for ids in pages(self._collection.get(include=[])["ids"]):
            found = self._collection.get(ids, include=["embeddings", "metadatas"])
            rows = zip(found["ids"], floats(found["embeddings"]), found["metadatas"], strict=True)
            yield from starmap(self._item, rows)

    def fetch(self, ids: Sequence[str]) -> Iterator[Item]:
        for page in pages(list(ids)):
            found = self._collection.get(page, include=["embeddings"])
            yield from zip(found["ids"], floats(found["embeddings"]), strict=True)

    def index_used(self) -> bool:
        is_graph = bool(self._collection.configuration_json.get("hnsw"))
        return is_graph and (not self._has_deleted or self._collection.count() >= _MAY_SCAN_BELOW)

    def _open(self, client: Any, name: str | None, metric: str | None, settings: Any) -> None:
        name = self._one_of("collection", name, [each.name for each in client.list_collections()])
        self._collection = client.get_collection(name, embedding_function=None)
        stored = self._collection.configuration_json
        space = (stored.get("hnsw") or stored["spann"])["space"]
        self.metric = self._stored_metric("dot" if space == "ip" else space, metric)
        if "ef_search" in settings:  # This alters only the private copy.
            self._collection.modify(configuration={"hnsw": {"ef_search": settings["ef_search"]}})
        first = self._collection.get(limit=1, include=["embeddings"])["embeddings"]
        self.dim = len(first[0]) if len(first) else None
        self.capabilities.append("where")


def _quiet() -> Any:
    return chromadb.Settings(anonymized_telemetry=False)


@cache
def _embedded_client() -> Any:
    return chromadb.EphemeralClient(_quiet())


@cache
def _remote_client(url: str, api_key: str | None) -> Any:
    if urlsplit(url).scheme not in ("http", "https"):
        raise ValueError("invalid scheme")
    httpx.get(url, timeout=CONNECT_SECONDS)  # Chroma's own client would wait for ever.
    headers = {"x-chroma-token": api_key, "authorization": f"Bearer {api_key}"} if api_key else None
    return chromadb.HttpClient(url, headers=headers, settings=_quiet())


def _is_outage(error: Exception) -> bool:
    if isinstance(error, chromadb.errors.ChromaError):
        return error.code() in HTTP_OUTAGES
    if isinstance(error.__context__, httpx.HTTPStatusError):  # A proxy answered, and not Chroma.
        return error.__context__.response.status_code in HTTP_OUTAGES
    return isinstance(error, httpx.TransportError)


def _drop(client: Any, name: str) -> None:
    with suppress(chromadb.errors.NotFoundError):
        client.delete_collection(name)
