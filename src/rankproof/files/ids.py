"""Ids as files hold them. Whether text means integers depends on every row of every shard."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal
from uuid import UUID

import numpy as np

from rankproof.contract import Id, InvalidInput, as_ids
from rankproof.files.batch import INDEXES, Batch, Column, cells, is_arrow
from rankproof.files.fingerprints import Fingerprints, fingerprints, of_integers, of_texts

Kind = Literal["absent", "counter", "digits", "text", "int", "str"]
"""What one batch holds: no ids; a pandas index that only counts the rows; untyped text that is
all plain integers, or isn't; or values that the format types."""
IdType = Literal["rows", "int", "str"]

PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,38}")
_PLAIN_INTEGERS = re.compile(rf"(?:(?:{PLAIN_INTEGER.pattern}),)*+")
_HALF_PAIR = re.compile("[\ud800-\udfff]")  # JSON can escape one, but nothing can print it.
_AS_TEXT = re.compile(r'="([^"]*)"')  # How exports keep a spreadsheet from reading a number.
_WRAPPING = " \t="


@dataclass
class Ids:
    """The validated ids of a batch, though not yet known to be unique."""

    values: Sequence[Any]
    kind: Kind
    prints: Fingerprints | None = None
    """Of `values`, if they could be had from the stored column, which is much faster."""

    def part(self, rows: slice) -> "Ids":
        return Ids(self.values[rows], self.kind, None if self.prints is None else self.prints[rows])

    def as_type(self, wanted: IdType) -> list[Id]:
        convert: Any = int if wanted == "int" else str
        if self.values and type(self.values[0]) is not convert:
            self.values, self.prints = list(map(convert, self.values)), None
        elif not isinstance(self.values, list):
            self.values = list(self.values)
        return self.values

    def fingerprints(self, wanted: IdType) -> Fingerprints:
        values = self.as_type(wanted)
        return fingerprints(values) if self.prints is None else self.prints


def batch_ids(batch: Batch, name: str | None) -> Ids:
    if name is None:
        return Ids([], "absent")
    column = batch.column(name)
    counted = range(batch.start, batch.start + batch.size)
    if (integers := _integers(column)) is not None:
        if name in INDEXES and np.array_equal(integers, np.arange(counted.start, counted.stop)):
            return Ids(counted, "counter")
        return Ids(integers.tolist(), "int", of_integers(integers))
    texts = _texts(column, batch.untyped)
    values = cells(column) if texts else plain_ids(cells(column), batch.untyped, batch.place)
    kind = kind_of(values, batch.untyped)
    if name in INDEXES and kind in ("digits", "int") and list(map(int, values)) == list(counted):
        return Ids(counted, "counter")
    return Ids(values, kind, of_texts(*texts) if texts and kind != "digits" else None)


def clean_ids(column: Column, untyped: bool) -> list[Any] | None:
    """The cells of a column whose buffers show that each is an id as it stands."""
    if (integers := _integers(column)) is not None:
        return cells(integers)
    return cells(column) if _texts(column, untyped) else None


def _integers(column: Column) -> Any:
    if is_arrow(column):
        from rankproof.files.arrow_columns import as_integers

        return as_integers(column)
    is_flat = isinstance(column, np.ndarray) and column.ndim == 1
    return column if is_flat and column.dtype.kind in "iu" else None


def _texts(column: Column, untyped: bool) -> Any:
    if not is_arrow(column):
        return None
    from rankproof.files.arrow_columns import as_texts

    texts = as_texts(column)
    return None if texts and untyped and any(m in texts[0] for m in _WRAPPING.encode()) else texts


def plain_ids(values: list[Any], untyped: bool, place: Callable[[int], str]) -> list[Any]:
    types = set(map(type, values))
    if types == {int}:
        return values
    if types != {str}:
        values = [_plain_id(value, row, place) for row, value in enumerate(values)]
    elif untyped and any(map("".join(values).__contains__, _WRAPPING)):
        values = [value.strip(" \t") for value in values]
        values = [m[1] if v[:1] == "=" and (m := _AS_TEXT.fullmatch(v)) else v for v in values]
    if types != {str} or not all(values):
        values = as_ids(values, place, unique=False)
    if values and isinstance(values[0], str) and not "".join(values).isascii():
        for row in (row for row, text in enumerate(values) if _HALF_PAIR.search(text)):
            raise InvalidInput(f"{place(row)}: the id holds half of a surrogate pair.", 4)
    return values


def _plain_id(value: Any, row: int, place: Callable[[int], str]) -> Any:
    if value is None:
        raise InvalidInput(f"{place(row)}: the id is missing. Give every item an id.", 4)
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return value  # Which the contract refuses.
    if isinstance(value, Decimal) and value == int(value):
        return int(value)  # As databases export NUMERIC.
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)  # pandas makes floats of an integer column that once had a gap.
    return str(value) if isinstance(value, UUID) else value


def kind_of(ids: list[Any], untyped: bool) -> Kind:
    if ids and isinstance(ids[0], int):
        return "int"
    if not untyped:
        return "str"
    if ids and not PLAIN_INTEGER.fullmatch(ids[0]):
        return "text"
    listed = ",".join([*ids, ""])
    return (
        "digits" if listed.count(",") == len(ids) and _PLAIN_INTEGERS.fullmatch(listed) else "text"
    )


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
