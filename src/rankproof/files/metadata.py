"""The columns beside the ids and vectors, as plain Python values."""

import ast
import json
from typing import Any

from rankproof.contract import InvalidInput, describe_id
from rankproof.files import names
from rankproof.files.batch import INDEX, Batch, cells, is_arrow, is_blank
from rankproof.files.ids import PLAIN_INTEGER
from rankproof.files.numerals import ambiguous_number, is_number, parse_cell, ungrouped

_CANONICAL = {"filter": "filter", "filters": "filter", "contenthash": "content_hash"}
_TRUTHS = {"true": True, "false": False}
_LONGEST_LITERAL = 1 << 16


def read_metadata(batches: list[Batch]) -> dict[str, list[Any]]:
    """Every column of `batches`, end to end. The keys of a `metadata` object become columns."""
    columns = {}
    untyped = all(batch.untyped for batch in batches)
    for name in dict.fromkeys(name for batch in batches for name in batch.columns):
        if name == INDEX:
            continue
        values = [cell for batch in batches for cell in _cells(batch, name)]
        key = names.key(name)
        if _CANONICAL.get(key) == "filter":
            places = [(batch, row) for batch in batches for row in range(batch.size)]
            values = [
                _as_filter(value, *place) for value, place in zip(values, places, strict=True)
            ]
        elif key in names.METADATA:
            values = [_as_object(value) or value or None for value in values]
        elif untyped and all(value is None or isinstance(value, str) for value in values):
            values = [None if is_blank(value) else value.strip() for value in values]
            if key != "contenthash":
                values = _typed(values, any(batch.decimal_comma for batch in batches))
        columns[_CANONICAL.get(key, name)] = values
    for name in [name for name in columns if names.key(name) in names.METADATA]:
        if all(value is None or isinstance(value, dict) for value in columns[name]):
            objects = [value or {} for value in columns.pop(name)]
            for field in dict.fromkeys(field for value in objects for field in value):
                columns.setdefault(field, [value.get(field) for value in objects])
    return columns


def _cells(batch: Batch, name: str) -> list[Any]:
    column = batch.column(name)
    return (
        list(map(_from_arrow, cells(column)))
        if is_arrow(column)
        else list(map(_text, cells(column)))
    )


def _text(value: Any) -> Any:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value


def _from_arrow(value: Any) -> Any:
    """A struct has the fields of all the rows, and a map comes as pairs."""
    if isinstance(value, list) and value and isinstance(value[0], tuple):
        value = dict(value)
    if isinstance(value, dict):
        return {key: _from_arrow(inner) for key, inner in value.items() if inner is not None}
    return value


def _typed(texts: list[Any], decimal_comma: bool) -> list[Any]:
    """Numbers or booleans, if that is what the whole column surely holds."""
    filled = [text for text in texts if text is not None]
    if all(map(PLAIN_INTEGER.fullmatch, filled)):
        return [text and int(text) for text in texts]
    if all(map(_is_amount, filled)) and not ambiguous_number(filled, decimal_comma):
        return [text and parse_cell(text) for text in texts]
    if all(text.lower() in _TRUTHS for text in filled):
        return [text and _TRUTHS[text.lower()] for text in texts]
    return texts


def _is_amount(text: str) -> bool:
    """A leading zero marks a code, and so do more digits than a float keeps."""
    is_code = (text[0] == "0" and text[1:2].isdigit()) or (
        text.isdecimal() and int(text[:20]) > 2**53
    )
    return is_number(ungrouped(text)) and not is_code


def _as_object(value: Any) -> dict[str, Any] | None:
    """A cell's object, written as JSON or, as pandas saves it, in Python's notation."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        for parse in (json.loads, ast.literal_eval)[: 1 + (len(value) < _LONGEST_LITERAL)]:
            try:
                value = parse(value.strip())
                break
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return value if isinstance(value, dict) else None


def _as_filter(value: Any, batch: Batch, row: int) -> dict[str, Any] | None:
    if is_blank(value) or value == []:
        return None
    if (found := _as_object(value)) is None:
        raise InvalidInput(
            f"{batch.place(row)}: the filter {describe_id(value)} is not an object, "
            'such as {"tenant": "a"}.'
        )
    return found or None
