"""sqlite-vec's `vec0` tables, which are always scanned in full."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rankproof.engines.adapters.base import (
    REPLACES_BY_DELETING,
    Adapter,
    Allowed,
    Hits,
    Where,
    choices,
    floats,
    quoted,
)
from rankproof.engines.protocol import Item
from rankproof.extras import require

sqlite_vec = require("sqlite_vec", "sqlite-vec")
apsw = require("apsw", "sqlite-vec")  # Many builds of sqlite3 can't load extensions.

_SCALES = {"cosine": "1-score", "l2": "score"}
# SQLite doesn't know a virtual table's column types. They are only in its CREATE statement.
_VECTOR = re.compile(r"(\w+)\s+(?:float|f32)\w*\s*\[\s*(\d+)\s*\]([^,)]*)", re.IGNORECASE)
_METRIC = re.compile(r"distance_metric\s*=\s*(\w+)", re.IGNORECASE)
_AMONG = "IN (SELECT value FROM json_each(?))"


class SqliteVec(Adapter):
    title = "sqlite-vec"
    version = sqlite_vec.__version__
    max_dim = 8192
    emulated = REPLACES_BY_DELETING

    def __init__(
        self,
        dim: int | None = None,
        metric: str | None = None,
        index: str = "flat",
        path: str | None = None,
        table: str | None = None,
        column: str | None = None,
    ) -> None:
        super().__init__()
        self._choose("index", index, ("flat",))
        self.capabilities = ["arrays", "filter", "read", "fetch"]
        self.read_only = path is not None or table is not None
        self._fields: list[str] = []
        if self.read_only:
            with self._opening(path) as file:
                self._connect(file, apsw.SQLITE_OPEN_READONLY)
                self._db.execute("BEGIN")  # One snapshot, from the first read to the last search.
                self._open(table, column, metric)
        else:
            self.dim, self.metric = dim, self._choose("metric", metric or "cosine", _SCALES)
            self._table, self._id, self._column = "items", "id", "embedding"
            self._connect(":memory:", apsw.SQLITE_OPEN_READWRITE)
            self._db.execute(
                "CREATE VIRTUAL TABLE items USING vec0"
                f"(id text primary key, embedding float[{dim}] distance_metric={self.metric})"
            )
        self.scale = _SCALES[self.metric]

    def upsert(self, items: Sequence[Item]) -> None:
        rows = ((item[0], floats(item[1]).tobytes()) for item in items)
        with self._db:
            self.delete([item[0] for item in items])
            self._db.executemany("INSERT INTO items VALUES (?, ?)", rows)

    def delete(self, ids: Sequence[str]) -> None:
        self._db.executemany("DELETE FROM items WHERE id = ?", [(item_id,) for item_id in ids])

    def search(
        self,
        query: Any,
        k: int,
        threshold: float | None = None,
        allowed: Allowed = None,
        where: Where = None,
    ) -> Hits:
        terms = {f"{self._column} MATCH ?": floats(query).tobytes(), "k = ?": k}
        if threshold is not None:
            terms["distance <= ?"] = threshold
        if allowed is not None:
            terms[f"{self._id} {_AMONG}"] = json.dumps(list(allowed))
        for name, values in choices(where):
            field = quoted(self._one_of("filter column", name, self._fields))
            if len(values) == 1:  # Not every kind of column takes IN.
                terms[f"{field} = ?"] = values[0]
            else:
                terms[f"{field} {_AMONG}"] = json.dumps(values)
        statement = f"SELECT {self._id}, distance FROM {self._table} WHERE {' AND '.join(terms)}"
        return list(self._db.execute(statement, list(terms.values())))

    def read(self) -> Iterator[Item]:
        shown = ", ".join([self._id, self._column, *map(quoted, self._fields)])
        for item_id, vector, *fields in self._db.execute(f"SELECT {shown} FROM {self._table}"):
            metadata = dict(zip(self._fields, fields, strict=True))
            yield self._item(item_id, np.frombuffer(vector, np.float32), metadata)

    def fetch(self, ids: Sequence[Any]) -> list[Item]:
        statement = f"SELECT {self._id}, {self._column} FROM {self._table} WHERE {self._id} = ?"
        rows = self._db.executemany(statement, [(item_id,) for item_id in ids])
        return [(item_id, np.frombuffer(vector, np.float32)) for item_id, vector in rows]

    def _connect(self, file: str, flags: int) -> None:
        self._db = apsw.Connection(file, flags)
        self._cleanup.callback(self._db.close)
        self._db.enable_load_extension(True)
        self._db.load_extension(sqlite_vec.loadable_path())
        self._db.enable_load_extension(False)

    def _open(self, table: str | None, column: str | None, metric: str | None) -> None:
        tables = dict(
            self._db.execute("SELECT name, sql FROM sqlite_master WHERE sql LIKE '%using%vec0%'")
        )
        table = self._one_of("table", table, tables)
        vectors = {name: rest for name, *rest in _VECTOR.findall(tables[table])}
        column = self._one_of("column", column, vectors)
        size, options = vectors[column]
        stored = next(iter(_METRIC.findall(options)), "l2").lower()
        self.metric = self._stored_metric(stored if stored in _SCALES else None, metric)
        names = self._db.execute("SELECT name FROM pragma_table_info(?)", [table])
        key, *others = (name for (name,) in names)
        self._table, self._id, self._column = quoted(table), quoted(key), quoted(column)
        self._fields = [name for name in others if name not in vectors]
        is_text = re.search(r"text\s+primary\s+key", tables[table], re.IGNORECASE)
        self.dim, self.id_type = int(size), "str" if is_text else "int"
        self.capabilities.append("where")
