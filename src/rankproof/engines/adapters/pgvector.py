"""PostgreSQL with pgvector.

The scratch table is temporary, so the server removes it even if this process is killed. An
existing table is read in one read-only, repeatable-read transaction.
"""

import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from rankproof.contract import SetupError
from rankproof.engines.adapters.base import (
    INDEX_FROM,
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
    pages,
    scratch_name,
)
from rankproof.engines.adapters.pgvector_catalog import CLASSES, VectorIndex, describe_table
from rankproof.engines.adapters.server import CONNECT_SECONDS, reaching, server_url
from rankproof.engines.protocol import Item
from rankproof.extras import require

psycopg = require("psycopg", "pgvector")

_OPERATORS = {"cosine": "<=>", "dot": "<#>", "l2": "<->"}
_SCALES = {"cosine": "1-score", "dot": "-score", "l2": "score"}
_TYPES = {"float32": "vector", "float16": "halfvec"}
_MAX_HNSW_DIM = {"vector": 2000, "halfvec": 4000}
_INTEGERS = ("int2", "int4", "int8")
_CASTS = dict.fromkeys((*_INTEGERS, "bool", "float8", "text"), "") | {
    "float4": "::numeric::float8",
    "numeric": "::float8",
}
"""Metadata is read and compared as numbers, truth values or, failing that, text."""

_EXTENSION = """
SELECT extversion, extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'"""


class _VectorDumper(psycopg.adapt.Dumper):  # type: ignore[misc, name-defined]
    """pgvector's binary format: the dimension, two unused bytes, then big-endian floats."""

    format = psycopg.pq.Format.BINARY

    def dump(self, vector: Any) -> bytes:
        return struct.pack(">HH", len(vector), 0) + bytes(vector.astype(">f4"))


class Pgvector(Adapter):
    title = "PostgreSQL"

    def __init__(
        self,
        dim: int | None = None,
        metric: str | None = None,
        url: str | None = None,
        index: str | None = None,
        dtype: str = "float32",
        table: str | None = None,
        column: str | None = None,
        id_column: str | None = None,
        ef: Number = None,
        m: Number = None,
        nlist: Number = None,
        nprobe: Number = None,
        iterative_scan: str | None = None,
    ) -> None:
        super().__init__()
        self._settings = self._numbers(ef=ef, m=m, nlist=nlist, nprobe=nprobe)
        self._kind = index and self._choose("index", index, ("flat", "hnsw", "ivf"))
        self.metric = metric and self._choose("metric", metric, _OPERATORS)
        self.capabilities = ["arrays", "filter", "paging", "read", "fetch", "index-proof"]
        if table is None and (column or id_column):
            raise SetupError("pgvector: a column needs its table. Pass -O table=NAME.")
        self._url = server_url("pgvector", url, "postgresql://USER@HOST/DATABASE")
        with reaching(self.title, self._url):
            self._connect(read_only=table is not None)
        try:
            if table is None:
                self._create(dim, self._choose("dtype", dtype, _TYPES))
            else:
                self._open(table, column, id_column)
            self._only_for(str(self._kind), "hnsw", ef=ef, m=m)
            self._only_for(str(self._kind), "ivf", nlist=nlist, nprobe=nprobe)
            self._configure(iterative_scan)
        except psycopg.errors.DataError as error:
            if table is None and ef is nprobe is iterative_scan is None:
                raise  # The engine refuses this dimension.
            raise SetupError(f"pgvector: {error.diag.message_primary}.") from None
        except (psycopg.ProgrammingError, psycopg.InternalError) as error:
            raise SetupError(f"pgvector: {error.diag.message_primary}.") from None
        self.scale = _SCALES[str(self.metric)]
        self.approximate = self._kind != "flat"
        self.max_dim = _MAX_HNSW_DIM[self._type] if self._kind == "hnsw" else 16_000

    def upsert(self, items: Sequence[Item]) -> None:
        for rows in pages(items):
            values = ", ".join(f"(${2 * at + 1}, ${2 * at + 2}::vector)" for at in range(len(rows)))
            self._run(
                f"INSERT INTO {self._table} VALUES {values} "
                "ON CONFLICT (id) DO UPDATE SET embedding = excluded.embedding",
                *(value for row in rows for value in (row[0], floats(row[1]))),
            )

    def delete(self, ids: Sequence[str]) -> None:
        self._run(f"DELETE FROM {self._table} WHERE id = ANY($1)", list(ids))

    def search(
        self,
        query: Any,
        k: int,
        threshold: float | None = None,
        allowed: Allowed = None,
        where: Where = None,
        offset: int = 0,
    ) -> Hits:
        self._build_index()
        values: list[Any] = [floats(query), k, offset]

        def bind(value: Any) -> str:
            values.append(value)
            return f"${len(values)}"

        operator = _OPERATORS[str(self.metric)]
        distance = f"({self._column}{self._cast} {operator} $1::vector::{self._type})"
        conditions = [f"{self._column} IS NOT NULL"]
        if threshold is not None:
            conditions.append(f"{distance} <= {bind(float(threshold))}")
        if allowed is not None:
            conditions.append(f"{self._id} = ANY({bind(list(allowed))}::{self._id_type}[])")
        for name, options in choices(where):
            field = self._fields[self._one_of("filter column", name, self._fields)]
            tests = ("IS NULL" if value is None else f"= {bind(value)}" for value in options)
            conditions.append(any_of(f"{field} {test}" for test in tests))
        self._last: tuple[Any, ...] = (
            f"SELECT {self._shown_id}, {distance} AS distance FROM {self._table} "
            f"WHERE {' AND '.join(conditions)} ORDER BY 2 LIMIT $2 OFFSET $3",
            *values,
        )
        return self._run(*self._last)

    def read(self) -> Iterator[Item]:
        cursor, rows_wanted = scratch_name(), self._select(*self._fields.values())
        self._run(f"DECLARE {cursor} NO SCROLL CURSOR WITH HOLD FOR {rows_wanted}")
        while rows := self._run(f"FETCH {PAGE} FROM {cursor}"):
            for item_id, vector, *fields in rows:
                metadata = dict(zip(self._fields, fields, strict=True))
                yield self._item(item_id, _decode(vector), metadata)
        self._run(f"CLOSE {cursor}")

    def fetch(self, ids: Sequence[Any]) -> list[Item]:
        rows = self._run(f"{self._select()} AND {self._id} = ANY($1::{self._id_type}[])", list(ids))
        return [(item_id, _decode(vector)) for item_id, vector in rows]

    def index_used(self) -> bool:
        statement, *values = self._last
        # Only the scan of a vector index has an "Order By" of its own.
        return any("Order By:" in line for (line,) in self._run(f"EXPLAIN {statement}", *values))

    def _connect(self, read_only: bool) -> None:
        defaults = {"connect_timeout": CONNECT_SECONDS, "application_name": "rankproof"}
        self._connection = psycopg.connect(
            **{**defaults, **psycopg.conninfo.conninfo_to_dict(self._url)},
            autocommit=not read_only,
            cursor_factory=psycopg.RawCursor,  # It leaves a "%" in a name alone.
            prepare_threshold=None,  # A cached plan might not be the one that EXPLAIN shows.
        )
        self._cleanup.callback(self._connection.close)
        self._connection.adapters.register_dumper(np.ndarray, _VectorDumper)
        self.read_only = self._connection.read_only = read_only
        if read_only:
            self._connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        found = self._connection.execute(_EXTENSION).fetchone()
        if found is None:
            raise SetupError("pgvector: the database lacks it. Run there: CREATE EXTENSION vector")
        self.version = f"{found[0]} (PostgreSQL {self._connection.info.server_version // 10_000})"
        self._set("search_path", f"{self._run('SHOW search_path')[0][0]}, {found[1]}")

    def _create(self, dim: int | None, dtype: str) -> None:
        self.dim, self.precision = dim, dtype
        self.metric, self._kind = self.metric or "cosine", self._kind or "flat"
        self._table, self._type = f"pg_temp.{scratch_name()}", _TYPES[dtype]
        self._id = self._shown_id = "id"
        self._column, self._cast, self._id_type = "embedding", "", "text"
        self._fields: dict[str, str] = {}
        self._index_missing = self._kind != "flat"
        self._cleanup.callback(_drop, self._connection, self._table)
        self._run(
            f"CREATE TABLE {self._table} (id text PRIMARY KEY, embedding {self._type}({dim}))"
        )
        if self._index_missing:
            self._set("enable_sort", "off")  # Or the planner would scan so small a table.

    def _open(self, name: str, column: str | None, id_column: str | None) -> None:
        self._table, columns, indexes = describe_table(self._run, name)
        indexed = {index.column for index in indexes}  # An array of floats may be, through a cast.
        vectors = [n for n, each in columns.items() if each.type in _TYPES.values() or n in indexed]
        column = self._one_of("column", column, vectors)
        key = next((n for n, each in columns.items() if each.is_key), None)
        id_column = self._id_column(id_column, columns, key)
        self._column, self._type, _, _ = columns[column]
        self._id, id_type, self._id_type, _ = columns[id_column]
        self.id_type = "int" if id_type in _INTEGERS else "str"
        self._shown_id = self._id if self.id_type == "int" else f"{self._id}::text"
        self._fields = {
            field: each.quoted + _CASTS.get(each.type, "::text")
            for field, each in columns.items()
            if field not in (*vectors, id_column)
        }
        self.capabilities.append("where")
        first = self._run(f"{self._select()} LIMIT 1")
        self.dim = len(_decode(first[0][1])) if first else None
        self._use_index(name, [index for index in indexes if index.column == column])
        self.precision = name_of(self._type, _TYPES)

    def _use_index(self, table: str, indexes: list[VectorIndex]) -> None:
        """Search as the best index that fits the options needs, or else scan."""
        of_kind = [index for index in indexes if self._kind in (None, "flat", index.kind)]
        self.metric = self.metric or (of_kind[0].metric if of_kind else "cosine")
        index = next((index for index in of_kind if index.metric == self.metric), None)
        self._index_missing = False
        if index is not None and self._kind != "flat":
            self._kind, self._type, self._cast = index.kind, index.type, index.cast
            return
        if self._kind not in (None, "flat"):
            raise SetupError(f"pgvector: {table} has no {self._kind} index for {self.metric}.")
        if index is not None:
            self._set("enable_indexscan", "off")
        self._kind, self._type = "flat", "halfvec" if self._type == "halfvec" else "vector"
        self._cast = f"::{self._type}"

    def _configure(self, iterative_scan: str | None) -> None:
        self._run("SELECT '[1]'::vector")  # Loads the library, which then validates its settings.
        for option, setting in (("ef", "hnsw.ef_search"), ("nprobe", "ivfflat.probes")):
            if option in self._settings:
                self._set(setting, self._settings[option])
        if iterative_scan is not None:
            self._set(
                f"{'ivfflat' if self._kind == 'ivf' else 'hnsw'}.iterative_scan", iterative_scan
            )

    def _build_index(self) -> None:
        """After the first rows, as the manual advises: IVFFlat trains on them."""
        rows = self._index_missing and self._run(f"SELECT count(*) FROM {self._table}")[0][0]
        if rows < (INDEX_FROM if self._kind == "ivf" else 1):
            return
        method, setting = "hnsw", f"m = {self._settings.get('m', 16)}"
        if self._kind == "ivf":
            method, setting = "ivfflat", f"lists = {self._settings.get('nlist', math.isqrt(rows))}"
        operators = f"{self._type}_{CLASSES[str(self.metric)]}"
        self._run(
            f"CREATE INDEX ON {self._table} USING {method} (embedding {operators}) WITH ({setting})"
        )
        self._index_missing = False

    def _select(self, *fields: str) -> str:
        shown = ", ".join([self._shown_id, f"vector_send({self._column}::vector)", *fields])
        return f"SELECT {shown} FROM {self._table} WHERE {self._column} IS NOT NULL"

    def _set(self, setting: str, value: Any) -> None:
        self._run("SELECT set_config($1, $2, $3)", setting, str(value), self.read_only)

    def _run(self, statement: str, *values: Any) -> list[Any]:
        with (
            reaching(self.title, self._url, lambda _: self._connection.closed),
            # Inside the snapshot this is a savepoint, so that one refusal doesn't end it.
            self._connection.transaction(),
        ):
            cursor = self._connection.execute(statement, values or None, binary=True)
            return list(cursor.fetchall()) if cursor.description else []


def _decode(binary: bytes) -> Any:
    return np.frombuffer(binary, ">f4", offset=4).astype(np.float32)


def _drop(connection: Any, table: str) -> None:
    with suppress(psycopg.Error):  # The end of the session drops it too, only later.
        connection.execute(f"DROP TABLE IF EXISTS {table}")
