"""JSON Lines and JSON documents, told apart by their content."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from rankproof.contract import InvalidInput, describe_id
from rankproof.files import names
from rankproof.files.batch import INDEX, Batch, Scan
from rankproof.files.formats.json_values import (
    check_keys_differ,
    items,
    outline,
    parse,
    parse_lines,
    spans,
    value,
)
from rankproof.files.formats.records import is_embedding, record_batch
from rankproof.files.formats.text import text_chunks
from rankproof.files.ids import kind_of
from rankproof.files.numerals import counts_up
from rankproof.files.options import MAX_DOCUMENT_BYTES, MAX_JSON_ROW_BYTES, worth_arrow
from rankproof.files.sources import suffixes

_ENVELOPES = names.VECTORS | {"data", "results", "items", "records", "rows", "points", "documents"}
_MOST_COLUMNS = 100
"""An object with more keys than this is a map from ids."""


def read_json(scan: Scan) -> Iterator[Batch]:
    named_lines = suffixes(scan.path)[0] != ".json"
    chunks = text_chunks(scan.path, MAX_JSON_ROW_BYTES if named_lines else MAX_DOCUMENT_BYTES)
    head = [next(chunks, ""), next(chunks, "")]
    is_lines = _is_lines(head[0], head[1], named_lines)
    every = chain(filter(None, head), chunks)
    return _read_lines(every, scan) if is_lines else _read_document(_whole(every), scan)


def _is_lines(chunk: str, following: str, named_lines: bool) -> bool:
    first, _, rest = chunk[: MAX_JSON_ROW_BYTES + 1].lstrip().partition("\n")
    if not (named_lines or rest.strip() or following.strip()):
        return False
    with suppress(InvalidInput):
        record = parse(first)
        return not (isinstance(record, list) and dict in map(type, record[:1]))
    return named_lines and first.strip() not in ("[", "{") and not first.startswith("[{")


def _read_lines(chunks: Iterator[str], scan: Scan) -> Iterator[Batch]:
    first, number = next(chunks, ""), 1
    parsed: Iterable[tuple[str, Batch | None]]
    if worth_arrow(len(first)):
        from rankproof.files.formats.json_arrow import regular_batches

        parsed = regular_batches(first, chunks, scan)
    else:
        parsed = ((chunk, None) for chunk in chain([first], chunks))
    for chunk, batch in parsed:
        records, count = ([], batch.size) if batch else parse_lines(chunk, number)
        number += count
        yield batch or record_batch(records, scan)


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
    top = outline(document) if document and not document.isspace() else []
    if isinstance(top, dict):
        return _read_object(top, document, scan)
    if not isinstance(top, list):
        raise InvalidInput(f": expected a JSON array or object, got {describe_id(top)}.")
    is_one_vector = top and isinstance(top[0], int | float)
    return _read_rows([top] if is_one_vector else top, scan)


def _read_rows(rows: list[Any], scan: Scan) -> Iterator[Batch]:
    for span in spans(rows):
        yield record_batch(list(map(value, rows[span])), scan)


def _read_object(top: dict[str, Any], document: bytearray, scan: Scan) -> Iterator[Batch]:
    """An object is an envelope around rows, a table by columns, one record, or a map from ids."""
    if len(top) > _MOST_COLUMNS:
        return _read_map(top, document, scan)
    options, results = scan.options, scan.options.role == "results"
    lists = {name: members for name in top if (members := items(top[name]))}
    firsts = {name: value(members[0]) for name, members in lists.items()}
    tables = [name for name in lists if isinstance(firsts[name], list | dict)]
    if "columns" in lists and "data" in tables:  # pandas' orient="split".
        header = [*map(str, map(value, lists["columns"])), INDEX]
        index = lists.get("index", range(len(lists["data"])))
        rows = zip(map(value, lists["data"]), index, strict=True)
        return _read_rows([dict(zip(header, [*row, at], strict=True)) for row, at in rows], scan)
    if is_embedding(firsts.get("data")):
        return _read_rows(sorted(lists["data"], key=lambda row: value(row)["index"]), scan)
    wrapped = [n for n in tables if isinstance(firsts[n], dict) and names.key(n) in _ENVELOPES]
    own = names.find(tables, names.ARRAYS.get(options.role, frozenset()))
    essential = names.RESULT_QUERIES[0] | {"query"} if results else names.HOLDING_VECTORS
    marks = [name for name in top if names.key(name) in essential or name == options.vector_column]
    bare = [name for name in ([own] if own else tables) if isinstance(firsts[name], list)]
    if len(bare) == 1 and not marks and not results:
        plain = () if own and options.role == "queries" else names.IDS["corpus"]
        if ids := names.find(lists, names.ARRAY_IDS.get(options.role, frozenset()), *plain):
            return _read_columns({"id": lists[ids], "vector": lists[bare[0]]}, "vector", scan)
    if own or (wrapped and not (results and marks)):
        return _read_rows(lists[own or wrapped[0]], scan)
    if len(lists) == len(tables) == 1 and not results:
        return _read_rows(lists[tables[0]], scan)
    if marks and marks[0] in (lists if results else tables):
        return _read_columns(lists, marks[0], scan)
    if marks and (len(top) == 1 or len(lists) < len(top)):
        return _read_record({name: value(member) for name, member in top.items()}, marks[0], scan)
    return _read_map(top, document, scan)


def _read_columns(lists: dict[str, list[Any]], main: str, scan: Scan) -> Iterator[Batch]:
    table = {name: members for name, members in lists.items() if len(members) == len(lists[main])}
    for name in lists.keys() - table.keys():
        if names.key(name) in names.KNOWN or name == scan.options.id_column:
            raise InvalidInput(f": the lists {names.listed([name, main])} differ in length.")
    for span in spans(lists[main]):
        rows = zip(*(map(value, members[span]) for members in table.values()), strict=True)
        yield record_batch([dict(zip(table, row, strict=True)) for row in rows], scan)


def _read_record(record: dict[str, Any], main: str, scan: Scan) -> Iterator[Batch]:
    """One row or, as pandas saves a table by default, a map from its index for each column."""
    if not all(isinstance(column, dict) for column in record.values()):
        return _read_rows([record], scan)
    labels = list(record[main])
    convert = int if kind_of(labels, untyped=True) == "digits" else str
    rows = [{name: column.get(at) for name, column in record.items()} for at in labels]
    return _read_rows([r | {INDEX: convert(at)} for r, at in zip(rows, labels, strict=True)], scan)


def _refuse_either_way(keys: list[str], first: Any) -> None:
    """pandas saves a matrix as a map of maps, by column unless it is asked to go by row."""
    is_numbered = isinstance(first, dict) and len(first) > 1 and all(map(str.isdecimal, first))
    if is_numbered and counts_up([re.sub(r".*\D", "", key) for key in keys]):
        raise InvalidInput(
            f": its keys ({names.listed(keys)}) could be ids or dimensions. Pass --vector-column "
            "'*' if they are ids. If not, save it again with orient='split'."
        )


def _read_map(top: dict[str, Any], document: bytearray, scan: Scan) -> Iterator[Batch]:
    """Keys can only be text, so "12" may be the integer."""
    check_keys_differ(document)
    keys, members = list(top), list(top.values())
    if members and scan.options.role != "results" and not scan.options.vector_column:
        _refuse_either_way(keys, value(members[0]))
    for span in spans(members):
        pairs = zip(keys[span], map(value, members[span]), strict=True)
        if scan.options.role == "results":
            rows = [{"query_id": key, "hits": hits} for key, hits in pairs]
        else:
            rows = [{"id": key} | (v if isinstance(v, dict) else {"vector": v}) for key, v in pairs]
        yield record_batch(rows, scan, untyped=True)
