"""LanceDB. An existing table is pinned to the version that it had when it was opened."""

import math
import os
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from rankproof.engines.adapters.arrow import as_table, items_of
from rankproof.engines.adapters.base import (
    INDEX_FROM,
    PAGE,
    Adapter,
    Allowed,
    Hits,
    Number,
    Where,
    choices,
    columns,
    floats,
    mostly_indexed,
)
from rankproof.engines.protocol import Item
from rankproof.extras import require

os.environ.setdefault("LANCEDB_LOG", "error")
lancedb = require("lancedb", "lancedb")
col = require("lancedb.expr", "lancedb").col

_METRICS = ("cosine", "dot", "l2")


class Lancedb(Adapter):
    title = "LanceDB"
    version = lancedb.__version__

    def __init__(
        self,
        dim: int | None = None,
        metric: str | None = None,
        index: str | None = None,
        path: str | None = None,
        table: str | None = None,
        column: str | None = None,
        id_column: str | None = None,
        ef: Number = None,
        m: Number = None,
        nlist: Number = None,
        nprobe: Number = None,
        refine: Number = None,
    ) -> None:
        super().__init__()
        self._settings = self._numbers(ef=ef, m=m, nlist=nlist, nprobe=nprobe, refine=refine)
        self._kind = index and self._choose("index", index, ("flat", "hnsw", "ivf"))
        self.metric = metric and self._choose("metric", metric, _METRICS)
        self.capabilities = ["arrays", "batch", "filter", "paging", "read", "fetch", "index-proof"]
        self.read_only = path is not None or table is not None
        self._unindexed = 0
        if self.read_only:
            with self._opening(path) as folder:
                self._open(lancedb.connect(folder), table, column, id_column)
        else:
            self.dim, self._id, self._column = dim, "id", "vector"
            self._fields: list[str] = []
            schema = pa.schema({"id": pa.string(), "vector": pa.list_(pa.float32(), dim)})
            self._table = lancedb.connect(self._scratch_folder()).create_table("t", schema=schema)
        self.metric, self._kind = self.metric or "cosine", self._kind or "flat"
        self._only_for(self._kind, "hnsw", ef=ef, m=m)
        self.approximate = self._kind != "flat"
        if not self.approximate:
            self._only_for(self._kind, "ivf", nlist=nlist, nprobe=nprobe, refine=refine)
        self.scale = "score^2" if self.metric == "l2" else "1-score"
        self._ids: set[str] = set()

    def upsert(self, items: Sequence[Item]) -> None:
        ids, vectors = columns(items)
        rows = as_table(ids, vectors)
        if self._ids.isdisjoint(ids):  # A merge would join against the whole table.
            self._table.add(rows)
        else:
            merge = self._table.merge_insert("id")
            merge.when_matched_update_all().when_not_matched_insert_all().execute(rows)
        self._ids.update(ids)
        self._unindexed += len(ids)

    def delete(self, ids: Sequence[str]) -> None:
        self._table.delete(col("id").isin(list(ids)))
        self._ids.difference_update(ids)

    def search(
        self,
        query: Any,
        k: int,
        threshold: float | None = None,
        allowed: Allowed = None,
        where: Where = None,
        offset: int = 0,
    ) -> Hits:
        request = self._request(floats(query), k, threshold).offset(offset)
        if allowed is not None:
            request.where(col(self._id).isin(list(allowed)))
        for name, values in choices(where):
            request.where(col(self._one_of("filter column", name, self._fields)).isin(values))
        found = request.to_arrow().to_pydict()
        return list(zip(found[self._id], found["_distance"], strict=True))

    def search_many(self, queries: Any, k: int, threshold: float | None = None) -> list[Hits]:
        answers: list[Hits] = [[] for _ in queries]
        for start in range(0, len(answers), 64):  # Each query is a branch of one plan.
            vectors = list(floats(queries[start : start + 64]))
            for row in self._request(vectors, k, threshold).to_list():
                answers[start + row.get("query_index", 0)].append((row[self._id], row["_distance"]))
        return answers

    def read(self) -> Iterator[Item]:
        return self._scan(self._table.search(), self._fields if self.read_only else None)

    def fetch(self, ids: Sequence[Any]) -> Iterator[Item]:
        return self._scan(self._table.search().where(col(self._id).isin(list(ids))))

    def index_used(self) -> bool:
        if not self.approximate or "ANN" not in self._last.explain_plan():
            return False
        return mostly_indexed(self._index().num_unindexed_rows, self._table.count_rows())

    def _open(self, db: Any, table: str | None, column: str | None, id_column: str | None) -> None:
        self._table = db.open_table(self._one_of("table", table, db.list_tables().tables))
        self._table.checkout(self._table.version)  # This also makes it refuse writes.
        types = {field.name: field.type for field in self._table.schema}
        vectors = [name for name, kind in types.items() if pa.types.is_fixed_size_list(kind)]
        self._column = self._one_of("column", column, vectors)
        self._id = self._id_column(id_column, types)
        self._fields = [name for name in types if name not in (*vectors, self._id)]
        self.dim = types[self._column].list_size
        self.id_type = "int" if pa.types.is_integer(types[self._id]) else "str"
        self.precision = "float16" if types[self._column].value_type == pa.float16() else "float32"
        self.capabilities.append("where")
        index = self._index()
        if index is not None and self._kind != "flat":
            self.metric = self._stored_metric(index.distance_type, self.metric)
            self._kind = "hnsw" if "HNSW" in index.index_type else "ivf"
            if not index.index_type.endswith("FLAT") and "refine" not in self._settings:
                self.precision = "int8" if index.index_type.endswith("SQ") else None
        else:
            self._choose("index", self._kind or "flat", ("flat",))

    def _index(self) -> Any:
        names = (each.name for each in self._table.list_indices() if self._column in each.columns)
        return next(map(self._table.index_stats, names), None)

    def _request(self, vectors: Any, k: int, threshold: float | None) -> Any:
        if self.approximate and self._unindexed >= INDEX_FROM and len(self._ids) >= INDEX_FROM:
            self._build_index()
        request = self._table.search(vectors, self._column, "vector").distance_type(self.metric)
        request.select([self._id, "_distance"]).limit(k)
        if threshold is not None:
            request.distance_range(upper_bound=threshold)
        if not self.approximate:
            request.bypass_vector_index()
        for option, method in (("ef", "ef"), ("nprobe", "nprobes"), ("refine", "refine_factor")):
            if option in self._settings:
                getattr(request, method)(self._settings[option])
        self._last = request
        return request

    def _build_index(self) -> None:
        if self._kind == "ivf":
            lists = self._settings.get("nlist", math.isqrt(len(self._ids)))
            config = lancedb.index.IvfFlat(self.metric, lists)
        else:
            lists = self._settings.get("nlist", 1)
            config = lancedb.index.HnswFlat(self.metric, lists, m=self._settings.get("m", 20))
        self._table.create_index("vector", config=config, replace=True)
        self._unindexed = 0

    def _scan(self, request: Any, fields: list[str] | None = None) -> Iterator[Item]:
        wanted = [self._id, self._column, *(fields or ())]
        for batch in request.select(wanted).limit(None).to_batches(PAGE):
            yield from items_of(batch.select(wanted), fields)
