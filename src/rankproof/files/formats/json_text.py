"""JSON and JSON Lines, told apart by their content, and the shapes that records come in."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import msgspec

from rankproof.contract import InvalidInput, describe_id
from rankproof.files import names
from rankproof.files.batch import Batch, Scan
from rankproof.files.formats.records import record_batch, unwrap_response
from rankproof.files.formats.text import split_lines, text_chunks
from rankproof.files.options import BATCH_BYTES, MAX_DOCUMENT_BYTES, MAX_LINE_BYTES, MAX_NESTING
from rankproof.files.sources import suffixes

_ENVELOPES = names.VECTORS | {"data", "results", "items", "records", "rows", "points", "documents"}
_TOO_DEEP = f"the JSON is nested more than {MAX_NESTING} levels deep, which is the limit."
_decode = msgspec.json.Decoder().decode


def read_json(scan: Scan) -> Iterator[Batch]:
    named_lines = suffixes(scan.path)[0] != ".json"
    chunks = text_chunks(scan.path, MAX_LINE_BYTES if named_lines else MAX_DOCUMENT_BYTES)
    head = next(chunks, "")
    if head.count("\n") < 2:
        head += next(chunks, "")
    first, _, rest = head.lstrip().partition("\n")
    several = bool(rest.strip())
    if named_lines and not first:
        return
    if (several or named_lines) and _is_record(first, scan):
        yield from _read_lines(chain([head], chunks), scan)
    elif several and named_lines and first.strip() not in ("[", "{") and first[:2] != "[{":
        yield from _read_lines(chain([head], chunks), scan)  # To name the line at fault.
    else:
        yield from _read_document(_whole(chain([head], chunks)), scan)


def _is_record(line: str, scan: Scan) -> bool:
    try:
        value = _parse(line, 1)
    except InvalidInput:
        return False
    return not (isinstance(value, list) and value and isinstance(value[0], dict))


def _parse(text: str | msgspec.Raw, line: int) -> Any:
    try:
        try:
            return _decode(text)
        except msgspec.DecodeError:
            # Python writes NaN and Infinity, which only its own parser takes.
            return json.loads(text if isinstance(text, str) else bytes(text))
    except json.JSONDecodeError as error:
        raise InvalidInput(
            f", line {line + error.lineno - 1:,}: not valid JSON: {error.msg} "
            f"(column {error.colno:,})."
        ) from None
    except RecursionError:
        raise InvalidInput(f", line {line:,}: {_TOO_DEEP}") from None


def _read_lines(chunks: Iterable[str], scan: Scan) -> Iterator[Batch]:
    number = 1
    for chunk in chunks:
        lines = split_lines(chunk)
        records = [
            _parse(line.removeprefix("\ufeff"), at)
            for at, line in enumerate(lines, number)
            if line and not line.isspace()
        ]
        number += len(lines)
        yield _batch(records, scan)


def _batch(records: list[Any], scan: Scan, *, untyped: bool = False) -> Batch:
    batch = record_batch([row for record in records for row in unwrap_response(record)], scan)
    batch.untyped = untyped
    for name, column in batch.columns.items():
        if names.key(name) not in names.VECTORS:  # A vector's own check refuses any nesting.
            _check_nesting(column)
    return batch


def _check_nesting(values: list[Any]) -> None:
    for _ in range(MAX_NESTING):
        if {list, dict}.isdisjoint(map(type, values)):
            return
        inner = (v.values() if type(v) is dict else v for v in values if type(v) in (list, dict))
        values = list(chain.from_iterable(inner))
    raise InvalidInput(f": {_TOO_DEEP}")


def _whole(chunks: Iterable[str]) -> bytearray:
    document = bytearray()
    for chunk in chunks:
        document += chunk.encode()
        if len(document) > MAX_DOCUMENT_BYTES:
            raise InvalidInput(
                f": a JSON document is limited to {MAX_DOCUMENT_BYTES >> 20} MiB. "
                "Save it as JSON Lines, which has no limit."
            )
    return document


def _read_document(document: bytearray, scan: Scan) -> Iterator[Batch]:
    """Only the outline is decoded at once: Python's numbers take many times their text."""
    if not document or document.isspace():
        return
    try:
        top = msgspec.json.decode(document, type=list[msgspec.Raw] | dict[str, msgspec.Raw])
    except (msgspec.DecodeError, RecursionError):
        top = _parse(document.decode(), 1)
    if isinstance(top, list):
        yield from _read_items(top, scan)
    elif isinstance(top, dict):
        yield from _read_object(top, document, scan)
    else:
        raise InvalidInput(f": expected a JSON array or object, got {describe_id(top)}.")


def _value(item: Any) -> Any:
    return _parse(item, 1) if isinstance(item, msgspec.Raw) else item


def _items(value: Any) -> list[Any] | None:
    """The elements of an array, still undecoded. None for anything else."""
    if isinstance(value, msgspec.Raw) and memoryview(value)[:1] == b"[":
        return msgspec.json.decode(value, type=list[msgspec.Raw])
    return value if isinstance(value, list) else None


def _is_table(items: list[Any] | None) -> bool:
    return bool(items) and isinstance(_value(items[0]), list | dict)  # type: ignore[index]


def _spans(items: list[Any]) -> Iterator[slice]:
    start = size = 0
    for stop, item in enumerate(items, 1):
        size += len(item) if isinstance(item, msgspec.Raw) else 1000
        if size >= BATCH_BYTES or stop == len(items):
            yield slice(start, stop)
            start, size = stop, 0


def _read_items(items: list[Any], scan: Scan) -> Iterator[Batch]:
    if items and isinstance(_value(items[0]), int | float):
        items = [list(map(_value, items))]  # One bare vector.
    for span in _spans(items):
        yield _batch(list(map(_value, items[span])), scan)


def _read_object(top: dict[str, Any], document: bytearray, scan: Scan) -> Iterator[Batch]:
    """An object is an envelope, a table by columns, one record, or a map from ids."""
    options = scan.options
    asked = {options.vector_column, options.id_column}
    known = [name for name in top if names.key(name) in names.KNOWN or name in asked]
    lists = {name: items for name in top if len(top) < 1000 and (items := _items(top[name]))}
    tables = [name for name, items in lists.items() if _is_table(items)]
    role_names = names.ARRAYS.get(options.role, frozenset())
    if {"columns", "data"} <= set(tables + list(lists)) and "data" in tables:  # pandas' "split".
        header = list(map(str, map(_value, lists["columns"])))
        rows = (dict(zip(header, _value(row), strict=True)) for row in lists["data"])
        yield from _read_items(list(rows), scan)
    elif envelope := _envelope(lists, tables, role_names, scan):
        yield from _read_items(lists[envelope], scan)
    elif known and tables and options.role != "results":
        longest = max(
            (lists[name] for name in tables), key=lambda items: len(str(_value(items[0])))
        )
        table = {name: items for name, items in lists.items() if name in known + tables}
        if any(len(items) != len(longest) for items in table.values()):
            raise InvalidInput(f": the lists {names.listed(table)} differ in length.")
        table |= {name: items for name, items in lists.items() if len(items) == len(longest)}
        for span in _spans(longest):
            rows = zip(*(map(_value, items[span]) for items in table.values()), strict=True)
            yield _batch([dict(zip(table, row, strict=True)) for row in rows], scan)
    else:
        yield from _read_keyed(top, known, document, scan)


def _envelope(
    lists: dict[str, list[Any]], tables: list[str], role_names: names.Tier, scan: Scan
) -> str | None:
    """The key under which the rows lie, if the rest of the object only describes them."""
    if own := names.find(tables, role_names):
        return own
    of_records = [name for name in tables if isinstance(_value(lists[name][0]), dict)]
    if usual := [name for name in of_records if names.key(name) in _ENVELOPES]:
        return usual[0]
    lone = len(lists) == len(tables) == 1 and scan.options.role != "results"
    return tables[0] if lone else None


def _read_keyed(
    top: dict[str, Any], known: list[str], document: bytearray, scan: Scan
) -> Iterator[Batch]:
    results = scan.options.role == "results"
    needed = names.QUERY_IDS | {"query"} if results else names.VECTORS | {"candidate", "values"}
    marks = [
        name for name in known if names.key(name) in needed or name == scan.options.vector_column
    ]
    if marks and len(top) < 1000:
        record = {name: _value(value) for name, value in top.items()}
        if all(isinstance(value, dict) for value in record.values()):  # pandas' default.
            index = record[marks[0]]
            rows = [{name: column.get(at) for name, column in record.items()} for at in index]
            yield record_batch(rows, scan, index=list(index))
            return
        if results or not all(isinstance(value, list) for value in record.values()):
            yield _batch([record], scan)
            return
        if len(top) == 1:
            yield _batch([record], scan)
            return
    _check_keys_differ(document)
    keys, values = list(top), list(top.values())
    id_name, value_name = ("query_id", "hits") if results else ("id", "vector")
    for span in _spans(values):
        rows = [
            {id_name: key}
            | (value if isinstance(value, dict) and not results else {value_name: value})
            for key, value in zip(keys[span], map(_value, values[span]), strict=True)
        ]
        yield _batch(rows, scan, untyped=True)


def _check_keys_differ(document: bytearray) -> None:
    """A decoder keeps only the last of a repeated key, and here the keys are ids."""

    def check(pairs: list[tuple[str, Any]]) -> None:
        seen = set()
        for key, _ in pairs:
            if key in seen:
                raise InvalidInput(f": the id {describe_id(key)} is used twice as a key.", 4)
            seen.add(key)

    outline = re.sub(rb'("(?:[^"\\]++|\\.)*+")|\[[^\[\]{}"]*+\]', lambda m: m[1] or b"0", document)
    json.loads(outline, object_pairs_hook=check)
