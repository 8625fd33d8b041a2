"""DuckDB's array functions, with `ORDER BY ... LIMIT`."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow.compute import list_value_length

from rankproof.contract import SetupError
from rankproof.engines.adapters.base import (
    PAGE,
    Adapter,
    Allowed,
    Hits,
    Where,
    any_of,
    choices,
    floats,
    quoted,
    unrounded,
)
from rankproof.engines.protocol import Item
from rankproof.extras import require

duckdb = require("duckdb", "duckdb")

_FUNCTIONS = {"cosine": "cosine_similarity", "dot": "inner_product", "l2": "distance"}
_TYPES = {"float32": "FLOAT", "float64": "DOUBLE"}
_OFFLINE = {"autoinstall_known_extensions": False}
_COLUMNS = """
SELECT table_name, column_name, data_type FROM duckdb_columns()
WHERE NOT internal AND schema_name = current_schema() ORDER BY column_index"""


class Duckdb(Adapter):
    title = "DuckDB"
    version = duckdb.__version__

    def __init__(
        self,
        dim: int | None = None,
        metric: str = "cosine",
        index: str = "flat",
        dtype: str = "float32",
        path: str | None = None,
        table: str | None = None,
        column: str | None = None,
        id_column: str | None = None,
    ) -> None:
        super().__init__()
        self._choose("index", index, ("flat",))
        self.metric = self._choose("metric", metric, _FUNCTIONS)
        self.capabilities = ["arrays", "filter", "paging", "read", "fetch"]
        self.read_only = path is not None or table is not None
        self._fields: list[str] = []
        if self.read_only:
            with self._opening(path) as file:
                # While it is open read-only, no process can write to it.
                self._db = self._cleanup.enter_context(duckdb.connect(file, True, _OFFLINE))
                self._open(table, column, id_column)
            return
        self.dim, self.precision = dim, self._choose("dtype", dtype, _TYPES)
        self._table, self._id, self._column = "items", "id", "embedding"
        self._type = f"{_TYPES[dtype]}[{dim}]"
        self._db = self._cleanup.enter_context(duckdb.connect(config=_OFFLINE))
        self._db.execute(f"CREATE TABLE items (id VARCHAR PRIMARY KEY, embedding {self._type})")

    def upsert(self, items: Sequence[Item]) -> None:
        vectors = unrounded([item[1] for item in items])
        cells = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        self._db.register("batch", pa.table({"id": [item[0] for item in items], "vector": cells}))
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
        order, within = ("ASC", "<=") if self.metric == "l2" else ("DESC", ">=")
        terms: dict[str, list[Any]] = {}
        if threshold is not None:
            terms[f"rankproof_score {within} ?"] = [threshold]
        if allowed is not None:
            terms[f"{self._id} IN (SELECT unnest(?))"] = [list(allowed)]
        for name, values in choices(where):
            field = quoted(self._one_of("filter column", name, self._fields))
            terms[any_of([f"{field} IS NOT DISTINCT FROM ?"] * len(values))] = values
        family = "list" if self._type.endswith("[]") else "array"
        score = f"{family}_{_FUNCTIONS[self.metric]}({self._column}, ?::DOUBLE[]::{self._type})"
        statement = (
            f"SELECT {self._id}, {score} AS rankproof_score FROM {self._table} "
            f"WHERE {' AND '.join([f'{self._column} IS NOT NULL', *terms])} "
            f"ORDER BY 2 {order} LIMIT ? OFFSET ?"
        )
        # Sent as text: DuckDB binds a NaN in a list as NULL, and each element slowly.
        vector = str(floats(query, np.float64).tolist())
        bound = [vector, *chain.from_iterable(terms.values()), k, offset]
        return list(self._db.execute(statement, bound).fetchall())

    def read(self) -> Iterator[Item]:
        return self._scan(self._fields if self.read_only else None)

    def fetch(self, ids: Sequence[Any]) -> Iterator[Item]:
        return self._scan(None, f"AND {self._id} IN (NULL{', ?' * len(ids)})", list(ids))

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

    def _scan(
        self, fields: list[str] | None, condition: str = "", values: Any = None
    ) -> Iterator[Item]:
        shown = ", ".join([self._id, self._column, *map(quoted, fields or ())])
        statement = (
            f"SELECT {shown} FROM {self._table} WHERE {self._column} IS NOT NULL {condition}"
        )
        with self._db.cursor() as cursor:
            for batch in cursor.sql(statement, params=values).to_arrow_reader(PAGE):
                cells = batch[1].flatten().to_numpy(zero_copy_only=False)
                ends = np.cumsum(list_value_length(batch[1]))
                parts = [batch[0].to_pylist(), np.split(cells, ends)[:-1]]
                if fields is not None:
                    parts.append(batch.select(fields).to_pylist() or [{}] * len(batch))
                yield from zip(*parts, strict=True)
