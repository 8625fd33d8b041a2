"""Decoded JSON values as the rows of a table."""

from itertools import chain
from typing import Any

from rankproof.files import names
from rankproof.files.batch import Batch, Scan
from rankproof.files.formats.json_values import check_nesting


def record_batch(records: list[Any], scan: Scan, *, untyped: bool = False) -> Batch:
    plain = are_plain(records)
    rows = records if plain else [row for record in records for row in _as_rows(record, scan)]
    columns = {name: [row.get(name) for row in rows] for name in keys_of(rows)}
    for name, column in columns.items():
        if names.key(name) not in names.VECTORS:  # A vector's own check refuses any nesting.
            check_nesting(column)
    return Batch(
        columns, len(rows), untyped, settled=dict not in map(type, records), from_text=True
    )


def are_plain(records: list[Any]) -> bool:
    """Whether each is an object that is one row, as an OpenAI response is not."""
    return set(map(type, records)) == {dict} and not any(map(_is_response, records))


def _is_response(record: dict[str, Any]) -> bool:
    return _is_batch_output(record) or ("data" in record and bool(_embeddings(record)))


def _is_batch_output(record: dict[str, Any]) -> bool:
    return "custom_id" in record and ("response" in record or "error" in record)


def keys_of(rows: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(rows)))


def _as_rows(record: Any, scan: Scan) -> list[dict[str, Any]]:
    if isinstance(record, dict):
        if _is_batch_output(record):
            return _batch_output(record)
        return _embeddings(record) or [record]
    if scan.options.role == "results":
        return [{"ids": record}]
    if isinstance(record, list) and len(record) == 2 and isinstance(record[1], list):
        return [{"id": record[0], "vector": record[1]}]
    return [{"vector": record}]


def _batch_output(line: dict[str, Any]) -> list[dict[str, Any]]:
    """One of OpenAI's lines. A request that failed is a row without a vector."""
    body = (line.get("response") or {}).get("body") or {}
    rows, name = _embeddings(body) or [{"embedding": None}], line["custom_id"]
    if len(rows) == 1:
        return [rows[0] | {"id": name}]
    return [row | {"id": f"{name}:{position}"} for position, row in enumerate(rows)]


def is_embedding(row: Any) -> bool:
    return isinstance(row, dict) and "embedding" in row and "index" in row


def _embeddings(response: dict[str, Any]) -> list[dict[str, Any]]:
    """The rows of an OpenAI response, in the order of the inputs."""
    data = response.get("data")
    if not isinstance(data, list) or not all(map(is_embedding, data)):
        return []
    ordered = sorted(data, key=lambda row: row["index"])
    return [{"embedding": row["embedding"]} for row in ordered]
