"""Ids as files hold them. Whether text means integers depends on every row of every shard."""

import re
from collections.abc import Callable, Mapping
from typing import Any, Literal
from uuid import UUID

from rankproof.contract import Id, InvalidInput, as_ids
from rankproof.files.batch import INDEX, Batch, cells

Kind = Literal["absent", "counter", "digits", "text", "int", "str"]
"""What one batch holds: no ids; a pandas index that only counts the rows; untyped text that is
all plain integers, or isn't; or values that the format types."""
IdType = Literal["rows", "int", "str"]

PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,38}")
_HALF_PAIR = re.compile("[\ud800-\udfff]")  # JSON can escape one, but nothing can print it.
_AS_TEXT = re.compile(r'="([^"]*)"')  # How exports keep a spreadsheet from reading a number.


def batch_ids(batch: Batch, column: str | None) -> tuple[list[Any], Kind]:
    """The validated ids of a batch, though not yet known to be unique."""
    if column is None:
        return [], "absent"
    ids = plain_ids(
        cells(batch.columns.get(column, [None] * batch.size)), batch.untyped, batch.place
    )
    kind = kind_of(ids, batch.untyped)
    if column == INDEX and kind in ("digits", "int"):
        counted = list(map(int, ids)) == list(range(batch.start, batch.start + batch.size))
        return ids, "counter" if counted else kind
    return ids, kind


def plain_ids(values: list[Any], untyped: bool, place: Callable[[int], str]) -> list[Any]:
    types = set(map(type, values))
    if types == {str} and untyped:
        values = [value.strip(" \t") for value in values]
        values = [m[1] if v[:1] == "=" and (m := _AS_TEXT.fullmatch(v)) else v for v in values]
    elif types not in ({str}, {int}):
        values = [_plain_id(value, row, place) for row, value in enumerate(values)]
    ids: list[Any] = as_ids(values, place, unique=False)
    if ids and isinstance(ids[0], str) and not "".join(ids).isascii():
        for row in (row for row, text in enumerate(ids) if _HALF_PAIR.search(text)):
            raise InvalidInput(f"{place(row)}: the id holds half of a surrogate pair.", 4)
    return ids


def _plain_id(value: Any, row: int, place: Callable[[int], str]) -> Any:
    if value is None:
        raise InvalidInput(f"{place(row)}: the id is missing. Give every item an id.", 4)
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return value  # Which the contract refuses.
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)  # pandas makes floats of an integer column that once had a gap.
    return str(value) if isinstance(value, UUID) else value


def kind_of(ids: list[Any], untyped: bool) -> Kind:
    if ids and isinstance(ids[0], int):
        return "int"
    if not untyped:
        return "str"
    return "digits" if all(map(PLAIN_INTEGER.fullmatch, ids)) else "text"


def id_type(kinds: Mapping[Kind, str]) -> IdType:
    """The one type for all the batches. `kinds` has the place where each was first seen."""
    if kinds.keys() <= {"absent", "counter"}:
        return "rows"
    named = next(place for kind, place in kinds.items() if kind not in ("absent", "counter"))
    if "absent" in kinds:
        raise InvalidInput(f"{kinds['absent']} has no id, but {named} has one.", 4)
    strings = kinds.get("str") or kinds.get("text")
    if strings and "int" in kinds:
        raise InvalidInput(
            f"{strings} has a string id, but {kinds['int']} has an integer. "
            "Ids must be all strings or all integers.",
            4,
        )
    return "str" if strings else "int"


def as_type(ids: list[Any], wanted: IdType) -> list[Id]:
    convert: Any = int if wanted == "int" else str
    return ids if not ids or type(ids[0]) is convert else list(map(convert, ids))
