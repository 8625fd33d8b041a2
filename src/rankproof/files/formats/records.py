"""Decoded JSON values as rows of a table."""

from itertools import chain
from typing import Any

from rankproof.files.batch import INDEX, Batch, Scan


def unwrap_response(record: Any) -> list[Any]:
    """The rows in an OpenAI embeddings response or line of batch output. Others are one row."""
    if not isinstance(record, dict):
        return [record]
    if "custom_id" in record and ("response" in record or "error" in record):
        body = (record.get("response") or {}).get("body") or {}
        rows, name = _embeddings(body) or [{"embedding": None}], record["custom_id"]
        if len(rows) == 1:
            return [{"id": name, "embedding": rows[0]["embedding"]}]
        return [
            {"id": f"{name}:{at}", "embedding": row["embedding"]} for at, row in enumerate(rows)
        ]
    return _embeddings(record) or [record]


def _embeddings(response: dict[str, Any]) -> list[dict[str, Any]]:
    data = response.get("data")
    if not isinstance(data, list) or not all(
        isinstance(r, dict) and "embedding" in r for r in data
    ):
        return []
    return in_input_order(data)


def in_input_order(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A response's `index` is the position of the input, and may come out of order."""
    return sorted(rows, key=lambda row: row.get("index", 0))


def record_batch(records: list[Any], scan: Scan, index: list[str] | None = None) -> Batch:
    rows = [row if isinstance(row, dict) else _as_record(row, scan) for row in records]
    keys = dict.fromkeys(chain.from_iterable(rows))
    columns = {name: [row.get(name) for row in rows] for name in keys}
    if index is not None:
        plain = all(
            label.isascii() and label.isdigit() and str(int(label)) == label for label in index
        )
        columns[INDEX] = list(map(int, index)) if plain else index
    return Batch(columns, len(rows), settled=not any(isinstance(row, dict) for row in records))


def _as_record(value: Any, scan: Scan) -> dict[str, Any]:
    """A bare vector, an [id, vector] pair, or one query's list of ids."""
    if scan.options.role == "results":
        return {"ids": value}
    if isinstance(value, list) and len(value) == 2 and isinstance(value[1], list):
        return {"id": value[0], "vector": value[1]}
    return {"vector": value}
