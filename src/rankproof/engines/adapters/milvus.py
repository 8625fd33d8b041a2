"""Milvus: Milvus Lite in this process, or a server at `url`."""

import atexit
import json
import logging
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from rankproof.contract import InvalidInput
from rankproof.engines.adapters.base import (
    INDEX_FROM,
    Adapter,
    Allowed,
    Hits,
    Number,
    Where,
    any_of,
    choices,
    floats,
    mostly_indexed,
    name_of,
    one_query,
    pages,
    scratch_name,
)
from rankproof.engines.adapters.server import CONNECT_SECONDS, Watched, reaching
from rankproof.engines.protocol import Item
from rankproof.extras import require

pymilvus = require("pymilvus", "milvus")

_METRICS = {"cosine": "COSINE", "dot": "IP", "l2": "L2"}
_INDEXES = {"flat": "FLAT", "hnsw": "HNSW", "ivf": "IVF_FLAT"}
_SERVER_INDEXES_FROM = 1024  # Rows. A server scans a smaller segment, yet reports it as indexed.
_PER_REQUEST = 1024
_LARGEST_PAGE = 16_384
_OUTAGE = re.compile(r"Fail connecting to server|UNAVAILABLE|UNAUTHENTICATED|PERMISSION_DENIED")


class Milvus(Adapter):
    title = "Milvus"

    def __init__(
        self,
        dim: int | None = None,
        metric: str | None = None,
        index: str = "flat",
        url: str | None = None,
        token: str | None = None,
        path: str | None = None,
        collection: str | None = None,
        column: str | None = None,
        ef: Number = None,
        nprobe: Number = None,
        scratch: str | None = None,
    ) -> None:
        super().__init__()
        self._settings = self._numbers(ef=ef, nprobe=nprobe)
        self.capabilities = ["arrays", "batch", "filter", "paging", "read", "fetch", "index-proof"]
        self.read_only = collection is not None or path is not None
        self._url, self._is_server = url, url is not None
        self._unindexed, self._released = 0, False
        for logger in ("pymilvus", "milvus_lite"):  # They log each error that they also raise.
            logging.getLogger(logger).setLevel(logging.CRITICAL)
        if url is not None:
            with reaching(self.title, url):
                client, self.version = _server(url, token)
            self._client: Any = self._watched(client)
        else:
            self._client = self._embedded(path)
            self.version = f"Lite {version('milvus-lite')}"
        if self.read_only:
            self._open(collection, column, metric)
        else:
            self.metric = self._choose("metric", metric or "cosine", _METRICS)
            self._kind = self._choose("index", index, _INDEXES)
            self._create(scratch_name(scratch), dim)
        self._only_for(self._kind, "hnsw", ef=ef)
        self._only_for(self._kind, "ivf", nprobe=nprobe)
        self.approximate = self._kind != "flat"
        self.scale = "score^2" if self.metric == "l2" else "score"

    def upsert(self, items: Sequence[Item]) -> None:
        self._unindexed += len(items)
        if self._unindexed >= (INDEX_FROM if self.approximate else _LARGEST_PAGE):
            # Before writing: in Milvus Lite, a load can trip over indexing in the background.
            self._client.release_collection(self._name)
            self._released = True
        for page in pages(items, _PER_REQUEST):
            rows = [{"id": item[0], "vector": floats(item[1])} for item in page]
            self._client.upsert(self._name, rows)

    def delete(self, ids: Sequence[str]) -> None:
        for page in pages(list(ids), _PER_REQUEST):
            self._client.delete(self._name, filter=self._among(page))

    def search_many(
        self,
        queries: Any,
        k: int,
        threshold: float | None = None,
        allowed: Allowed = None,
        where: Where = None,
        offset: int = 0,
    ) -> list[Hits]:
        self._seal()
        terms = [any_of(_equals(name, v) for v in values) for name, values in choices(where)]
        if allowed is not None:
            terms.append(self._among(allowed))
        settings: dict[str, Any] = dict(self._settings)
        if threshold is not None:
            settings["radius"] = threshold
        found = self._client.search(
            self._name,
            [floats(query).tolist() for query in queries],
            " and ".join(terms),
            k,
            search_params={"metric_type": _METRICS[self.metric], "params": settings},
            anns_field=self._column,
            offset=offset,
            consistency_level="Strong",
        )
        return [list(zip(hits.ids, hits.distances, strict=True)) for hits in found]

    search = one_query(search_many)

    def read(self) -> Iterator[Item]:
        self._seal()
        # The iterator reads every page at the timestamp of the first.
        rows = self._client.query_iterator(self._name, _LARGEST_PAGE, output_fields=["*"])
        rows = self._watched(rows)
        try:
            while page := rows.next():
                for row in map(dict, page):
                    item_id, vector = row.pop(self._id), row.pop(self._column)
                    if vector is not None:
                        yield self._item(item_id, floats(vector), row)
        finally:
            rows.close()

    def fetch(self, ids: Sequence[Any]) -> Iterator[Item]:
        self._seal()
        for page in pages(list(ids), _PER_REQUEST):
            rows = self._client.query(
                self._name, self._among(page), [self._column], consistency_level="Strong"
            )
            yield from ((row[self._id], floats(row[self._column])) for row in rows)

    def index_used(self) -> bool:
        index = self._index()
        rows = index["total_rows"]
        if not self.approximate or (self._is_server and rows < _SERVER_INDEXES_FROM):
            return False
        return mostly_indexed(max(self._unindexed, rows - index["indexed_rows"]), rows)

    def _watched(self, client: Any) -> Any:
        return client if self._url is None else Watched(client, self.title, self._url, _is_outage)

    def _embedded(self, path: str | None) -> Any:
        manager = require("milvus_lite.server_manager", "milvus").server_manager_instance
        if not self.read_only:
            return _shared_lite(manager)
        with self._opening(path) as folder:
            copy = self._private_copy(folder)
            self._cleanup.callback(manager.release_server, copy)
            client = pymilvus.MilvusClient(copy)
        self._cleanup.callback(client.close)
        return client

    def _create(self, name: str, dim: int | None) -> None:
        self.dim, self._name, self._id, self._column = dim, name, "id", "vector"
        self._cleanup.callback(self._client.drop_collection, name)
        if self._client.has_collection(name):
            return
        schema = self._client.create_schema()
        schema.add_field("id", pymilvus.DataType.VARCHAR, is_primary=True, max_length=65_535)
        schema.add_field("vector", pymilvus.DataType.FLOAT_VECTOR, dim=dim)
        self._client.create_collection(name, schema=schema)
        index = self._client.prepare_index_params()
        index.add_index("vector", _INDEXES[self._kind], "", metric_type=_METRICS[self.metric])
        # The client waits by sleeping for half a second, and Milvus Lite has no need of it.
        self._client.create_index(name, index, sync=self._is_server)
        self._client.load_collection(name)

    def _open(self, collection: str | None, column: str | None, metric: str | None) -> None:
        self._name = self._one_of("collection", collection, self._client.list_collections())
        fields = {f["name"]: f for f in self._client.describe_collection(self._name)["fields"]}
        types = pymilvus.DataType
        vectors = [name for name, field in fields.items() if field["type"] == types.FLOAT_VECTOR]
        self._column = self._one_of("column", column, vectors)
        self._id = next(name for name, field in fields.items() if field.get("is_primary"))
        self.id_type = "int" if fields[self._id]["type"] == types.INT64 else "str"
        self.dim = int(fields[self._column]["params"]["dim"])
        self.capabilities.append("where")
        if not self._is_server:  # On the private copy. Loading would change a server's state.
            self._client.flush(self._name)
            self._client.load_collection(self._name)
        index = self._index()
        self.metric = self._stored_metric(name_of(index["metric_type"], _METRICS), metric)
        kind = index["index_type"]
        self._kind = "flat" if kind == "FLAT" else "ivf" if kind.startswith("IVF") else "hnsw"
        if kind not in _INDEXES.values():
            self.precision = "int8" if "SQ" in kind else None

    def _index(self) -> Any:
        names = self._client.list_indexes(self._name, self._column)
        return self._client.describe_index(self._name, self._one_of("index", None, names))

    def _seal(self) -> None:
        """Only sealed segments are indexed, or quick to scan. Loading waits for their indexes."""
        if self._released:
            self._client.flush(self._name)
            self._client.load_collection(self._name)
            self._unindexed, self._released = 0, False

    def _among(self, ids: Sequence[Any]) -> str:
        return f"{self._id} in {_literal(list(ids))}"


def _is_outage(error: Exception) -> bool:
    """The client has one class of error for everything, and puts gRPC's status in the text."""
    return bool(_OUTAGE.search(str(error)))


def _literal(value: Any) -> str:
    """Milvus Lite can't bind values. Its expressions take JSON's literals."""
    return json.dumps(value, ensure_ascii=False)


def _equals(name: str, value: Any) -> str:
    if not (name.isascii() and name.isidentifier()):
        raise InvalidInput(f"filter: {name!r} is not the name of a Milvus field.")
    return f"{name} is null" if value is None else f"{name} == {_literal(value)}"


@cache
def _server(url: str, token: str | None) -> tuple[Any, str]:
    if "://" not in url:  # pymilvus would take it for a file, and create it.
        raise ValueError("missing scheme")
    client = pymilvus.MilvusClient(url, token=token or "", timeout=CONNECT_SECONDS)
    return client, client.get_server_version()


@cache
def _shared_lite(manager: Any) -> Any:
    folder = tempfile.mkdtemp(prefix="rankproof-")
    database = str(Path(folder, "scratch.db"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    atexit.register(manager.release_server, database)
    return pymilvus.MilvusClient(database)
