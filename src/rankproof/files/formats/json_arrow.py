"""JSON Lines through Arrow's parser, which makes no Python objects and frees the GIL.

Arrow's own guesses would make dates of strings, so it is told the types that a sample has. A chunk
that doesn't fit them exactly is left to the general decoder, which also words every error.
"""

from collections.abc import Iterator
from itertools import chain
from types import NoneType
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.json as arrow_json

from rankproof.files.arrow_columns import as_array, count_lines
from rankproof.files.batch import Batch, Scan
from rankproof.files.formats.records import are_plain, keys_of
from rankproof.files.options import BATCH_BYTES
from rankproof.files.threads import map_ahead

_SAMPLE_BYTES = 1 << 13
_MOST_RETRIES = 3
_DEEPEST = 6
_MOST_INNER_KEYS = 100
_SCALARS = {
    frozenset(): pa.null(),
    frozenset({str}): pa.string(),
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
}


def regular_batches(
    first: str, chunks: Iterator[str], scan: Scan
) -> Iterator[tuple[str, Batch | None]]:
    """Each chunk, with its batch if that has a row for every line."""
    schema = _schema(first[: first.find("\n", _SAMPLE_BYTES) + 1] or first, scan)
    retries = _MOST_RETRIES if schema else 0
    parsed = map_ahead(
        lambda chunk: (chunk, _batch(chunk, schema) if schema else None),
        chain([first], chunks),
        scan.threads(),
    )
    for chunk, batch in parsed:
        if batch is None and schema:
            batch = _batch(chunk, schema)  # It may have been tried before the types last changed.
        if batch is None and retries:
            retries, schema = retries - 1, _schema(chunk, scan)
        yield chunk, batch


def _schema(lines: str, scan: Scan) -> Any:
    """None unless the lines are records in which each key has one type."""
    # A struct can't tell null from absent, which matters in a filter or a map of hits.
    objects = scan.options.role in ("corpus", "log")
    try:
        records = msgspec.json.Decoder().decode_lines(lines) if len(lines) < 2 * BATCH_BYTES else []
        return pa.schema(_fields(records, _DEEPEST, objects)) if are_plain(records) else None
    except (ValueError, LookupError, RecursionError):
        return None


def _fields(rows: list[dict[str, Any]], depth: int, objects: bool) -> list[tuple[str, Any]]:
    return [(key, _type([row.get(key) for row in rows], depth, objects)) for key in keys_of(rows)]


def _type(values: list[Any], depth: int, objects: bool) -> Any:
    kinds = frozenset(map(type, values)) - {NoneType}
    if depth and kinds == {list}:
        return pa.list_(_type(list(chain.from_iterable(filter(None, values))), depth - 1, objects))
    if depth and objects and kinds == {dict}:
        rows = list(filter(None, values))
        if len(keys_of(rows)) <= _MOST_INNER_KEYS:
            return pa.struct(_fields(rows, depth - 1, objects))
    return _SCALARS[kinds]


def _batch(chunk: str, schema: Any) -> Batch | None:
    if not 0 < len(chunk) < 2 * BATCH_BYTES:
        return None
    data = chunk.encode()
    exact = arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")
    try:
        table = arrow_json.read_json(pa.BufferReader(data), parse_options=exact)
    except pa.ArrowException:
        return None
    arrays = (array for column in table.columns for array in column.chunks)
    if len(table) != count_lines(data) or any(_is_large(a) for a in arrays if a.type != pa.int64()):
        return None
    return Batch(dict(zip(schema.names, table.columns, strict=True)), len(table), from_text=True)


def _is_large(array: Any) -> bool:
    """Whether a number could be an integer that was rounded, or will be."""
    if isinstance(array, pa.ListArray):
        return _is_large(array.values)
    if isinstance(array, pa.StructArray):
        return any(map(_is_large, array.flatten()))
    if array.type not in (pa.int64(), pa.float64()):
        return False
    values = as_array(array.drop_null() if array.null_count else array)
    return values is not None and not -(2**53) < values.min() <= values.max() < 2**53
