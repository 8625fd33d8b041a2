"""What PostgreSQL's catalog says of an existing table: its columns, and its vector indexes."""

from collections.abc import Callable
from typing import Any, NamedTuple

from rankproof.contract import SetupError

CLASSES = {"cosine": "cosine_ops", "dot": "ip_ops", "l2": "l2_ops"}

_RELATION = """
SELECT c.oid, c.oid::regclass::text FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')
  AND (c.relname = $1 AND pg_table_is_visible(c.oid) OR n.nspname || '.' || c.relname = $1)"""
_COLUMNS = """
SELECT attname, quote_ident(attname), typname, atttypid::regtype::text,
  (attrelid, 'p', ARRAY[attnum]) IN (SELECT conrelid, contype, conkey FROM pg_constraint)
FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
# An index on a column, or on a cast of it. Any other expression has other neighbours.
_INDEXES = """
SELECT col.attname, amname, opcname, typname,
  CASE WHEN indexprs IS NULL THEN '' ELSE '::' || shown END
FROM pg_index
JOIN pg_opclass o ON o.oid = indclass[0] JOIN pg_am m ON m.oid = opcmethod
JOIN pg_attribute indexed ON indexed.attrelid = indexrelid AND indexed.attnum = 1
JOIN pg_type t ON t.oid = indexed.atttypid
CROSS JOIN format_type(indexed.atttypid, indexed.atttypmod) AS shown
JOIN pg_attribute col ON col.attrelid = indrelid AND (col.attnum = indkey[0]
  OR pg_get_expr(indexprs, indrelid) = format('(%I)::%s', col.attname, shown))
WHERE indrelid = $1 AND indisvalid
  AND amname IN ('hnsw', 'ivfflat') AND typname IN ('vector', 'halfvec')
ORDER BY indpred IS NOT NULL, indexprs IS NOT NULL, amname, opcname"""


class Column(NamedTuple):
    quoted: str
    type: str
    sql_type: str
    is_key: bool


class VectorIndex(NamedTuple):
    column: str
    kind: str
    metric: str
    type: str
    cast: str
    """What a query must append to the column to use the index, such as `::halfvec(768)`."""


class Table(NamedTuple):
    quoted: str
    columns: dict[str, Column]
    indexes: list[VectorIndex]
    """Those of all the rows come first, and among them those with no cast."""


def describe_table(run: Callable[..., list[Any]], name: str) -> Table:
    relations = run(_RELATION, name)
    if not relations:
        raise SetupError(f"pgvector: the database has no table {name!r}.")
    oid, quoted = relations[0]
    indexes = [
        VectorIndex(column, method.removesuffix("flat"), metric, kind, cast)
        for column, method, operators, kind, cast in run(_INDEXES, oid)
        for metric, suffix in CLASSES.items()
        if operators.endswith(suffix)
    ]
    return Table(quoted, {name: Column(*rest) for name, *rest in run(_COLUMNS, oid)}, indexes)
