"""DuckDB's array functions, with `ORDER BY ... LIMIT`, and the HNSW of its `vss` extension."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from rankproof.contract import SetupError
from rankproof.engines.adapters.arrow import as_table, items_of
from rankproof.engines.adapters.base import (
    PAGE,
    Adapter,
    Allowed,
    Hits,
    Number,
    Where,
    any_of,
    choices,
    floats,
    name_of,
    quoted,
    unrounded,
)
from rankproof.engines.protocol import Item
from rankproof.extras import require

duckdb = require("duckdb", "duckdb")

_SCANNED = {"cosine": "cosine_similarity", "dot": "inner_product", "l2": "distance"}
_INDEXED = {"cosine": "cosine_distance", "dot": "negative_inner_product", "l2": "distance"}
_INDEXED_SCALES = {"cosine": "1-score", "dot": "-score", "l2": "score"}
_INDEX_METRICS = {"cosine": "cosine", "dot": "ip", "l2": "l2sq"}
_TYPES = {"float32": "FLOAT", "float64": "DOUBLE"}
_OFFLINE = {"autoinstall_known_extensions": False}
_COLUMNS = """
SELECT table_name, column_name, data_type FROM duckdb_columns()
WHERE NOT internal AND schema_name = current_schema() ORDER BY column_index"""
_GRAPHS = """
SELECT index_name FROM duckdb_indexes()
WHERE schema_name = current_schema() AND table_name = ? AND sql ILIKE '%USING HNSW%'
  AND (expressions::VARCHAR[])[1] IN (?, ?)"""
_GRAPH_METRICS = """
SELECT metric FROM pragma_hnsw_index_info()
WHERE schema_name = current_schema() AND list_contains(?, index_name)"""


class Duckdb(Adapter):
    title = "DuckDB"
    version = duckdb.__version__

    def __init__(
        self,
        dim: int | None = None,
        metric: str | None = None,
        index: str | None = None,
        dtype: str = "float32",
        path: str | None = None,
        table: str | None = None,
        column: str | None = None,
        id_column: str | None = None,
        ef: Number = None,
        m: Number = None,
    ) -> None:
        super().__init__()
        self._settings = self._numbers(ef=ef, m=m)
        self._kind = index and self._choose("index", index, ("flat", "hnsw"))
        self.metric = metric and self._choose("metric", metric, _SCANNED)
        self.capabilities = ["arrays", "filter", "paging", "read", "fetch", "index-proof"]
        self.read_only = path is not None or table is not None
        self._fields: list[str] = []
        if self.read_only:
            with self._opening(path) as file:
                # While it is open read-only, no process can write to it.
                self._db = self._cleanup.enter_context(duckdb.connect(file, True, _OFFLINE))
                self._open(table, column, id_column)
        else:
            self._db = self._cleanup.enter_context(duckdb.connect(config=_OFFLINE))
            self._create(dim, self._choose("dtype", dtype, _TYPES))
        self._only_for(str(self._kind), "hnsw", ef=ef, m=m)
        self.approximate = self._kind == "hnsw"
        self.scale = _INDEXED_SCALES[str(self.metric)] if self.approximate else "score"
        if ef is not None:
            self._db.execute("SET hnsw_ef_search = ?", [self._settings["ef"]])

    def upsert(self, items: Sequence[Item]) -> None:
        ids, vectors = [item[0] for item in items], unrounded([item[1] for item in items])
        self._db.register("batch", as_table(ids, vectors))
        self._db.execute("INSERT OR REPLACE INTO items FROM batch")

    def delete(self, ids: Sequence[str]) -> None:
        self._db.execute("DELETE FROM items WHERE id IN (SELECT unnest(?))", [list(ids)])

    def search(
        self,
        query: Any,
        k: int,
        threshold: float | None = None,
        allowed: Allowed = None,
        where: Where = None,
        offset: int = 0,
    ) -> Hits:
        function = (_INDEXED if self.approximate else _SCANNED)[str(self.metric)]
        is_distance = self.approximate or self.metric == "l2"
        order, within = ("ASC", "<=") if is_distance else ("DESC", ">=")
        terms: dict[str, list[Any]] = {}
        if threshold is not None:
            terms[f"rankproof_score {within} ?"] = [threshold]
        if allowed is not None:
            # The subquery is faster, but it is a join, and a join can't use the index.
            among = "IN ?" if self.approximate else "IN (SELECT unnest(?))"
            terms[f"{self._id} {among}"] = [list(allowed)]
        for name, values in choices(where):
            field = quoted(self._one_of("filter column", name, self._fields))
            terms[any_of([f"{field} IS NOT DISTINCT FROM ?"] * len(values))] = values
        family = "list" if self._type.endswith("[]") else "array"
        score = f"{family}_{function}({self._column}, ?::DOUBLE[]::{self._type})"
        statement = (
            f"SELECT {self._id}, {score} AS rankproof_score FROM {self._table} "
            f"WHERE {' AND '.join([f'{self._column} IS NOT NULL', *terms])} "
            f"ORDER BY 2 {order} LIMIT ? OFFSET ?"
        )
        # Sent as text: DuckDB binds a NaN in a list as NULL, and each element slowly.
        vector = str(floats(query, np.float64).tolist())
        self._last = statement, [vector, *chain.from_iterable(terms.values()), k, offset]
        return list(self._db.execute(*self._last).fetchall())

    def read(self) -> Iterator[Item]:
        return self._scan(self._fields if self.read_only else None)

    def fetch(self, ids: Sequence[Any]) -> Iterator[Item]:
        return self._scan(None, f"WHERE {self._id} IN (NULL{', ?' * len(ids)})", list(ids))

    def index_used(self) -> bool:
        statement, values = self._last
        ((_, plan),) = self._db.execute(f"EXPLAIN {statement}", values).fetchall()
        return "HNSW_INDEX_SCAN" in plan

    def _create(self, dim: int | None, dtype: str) -> None:
        self.dim, self.precision = dim, dtype
        self.metric, self._kind = self.metric or "cosine", self._kind or "flat"
        self._table, self._id, self._column = "items", "id", "embedding"
        self._type = f"{_TYPES[dtype]}[{dim}]"
        self._db.execute(f"CREATE TABLE items (id VARCHAR PRIMARY KEY, embedding {self._type})")
        if self._kind == "hnsw":
            self._choose("with index=hnsw, dtype", dtype, ("float32",))
            self._load_vss()
            self._db.execute(
                "CREATE INDEX graph ON items USING HNSW (embedding) WITH "
                f"(metric = '{_INDEX_METRICS[self.metric]}', m = {self._settings.get('m', 16)})"
            )

    def _load_vss(self) -> None:
        try:
            self._db.execute("LOAD vss")
        except duckdb.Error:
            raise SetupError(
                "DuckDB: an HNSW index needs the vss extension, which can't be loaded. "
                "Run INSTALL vss once in this version of DuckDB, or pass -O index=flat."
            ) from None

    def _open(self, table: str | None, column: str | None, id_column: str | None) -> None:
        described = self._db.execute(_COLUMNS).fetchall()
        table = self._one_of("table", table, {owner: None for owner, _, _ in described})
        types = {name: kind for owner, name, kind in described if owner == table}
        vectors = [name for name, kind in types.items() if kind.startswith(("FLOAT[", "DOUBLE["))]
        column, key = self._one_of("column", column, vectors), self._id_column(id_column, types)
        self._table, self._column, self._type = quoted(table), quoted(column), types[column]
        self.id_type = "int" if types[key].endswith(("INT", "INTEGER")) else "str"
        self._id = quoted(key) + ("" if self.id_type == "int" else "::VARCHAR")
        self._fields = [name for name in types if name not in (*vectors, key)]
        self.precision = "float32" if self._type.startswith("FLOAT") else "float64"
        self.capabilities.append("where")
        (self.dim,) = self._db.execute(
            f"SELECT any_value(len({self._column})) FROM {self._table}"
        ).fetchone()
        if self.dim is None:
            raise SetupError(f"DuckDB: {table} holds no vectors.")
        indexed = [] if self._kind == "flat" else self._indexed_metrics(table, column)
        self.metric = self.metric or min(indexed, default="cosine")
        if self._kind == "hnsw" and self.metric not in indexed:
            raise SetupError(f"DuckDB: {table} has no hnsw index for {self.metric}.")
        self._kind = "hnsw" if self.metric in indexed else "flat"
        # It is an extension's optimiser that would turn a scan into a search of the index.
        self._db.execute("SET disabled_optimizers = ?", ["extension" * (self._kind == "flat")])

    def _indexed_metrics(self, table: str, column: str) -> list[str]:
        graphs = self._db.execute(_GRAPHS, [table, column, quoted(column)]).fetchall()
        names = [name for (name,) in graphs]
        if not names:
            return []
        self._load_vss()
        found = self._db.execute(_GRAPH_METRICS, [names]).fetchall()
        return [str(name_of(metric, _INDEX_METRICS)) for (metric,) in found]

    def _scan(
        self, fields: list[str] | None, condition: str = "", values: Any = None
    ) -> Iterator[Item]:
        shown = ", ".join([self._id, self._column, *map(quoted, fields or ())])
        with self._db.cursor() as cursor:
            rows = cursor.sql(f"SELECT {shown} FROM {self._table} {condition}", params=values)
            for batch in rows.to_arrow_reader(PAGE):
                yield from items_of(batch, fields)
