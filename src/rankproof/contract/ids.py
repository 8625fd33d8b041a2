"""Rule 4: ids are unique and non-empty, and all strings or all integers."""

import json
import reprlib
from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any

import numpy as np

from rankproof.contract.errors import InvalidInput

Id = str | int
Place = Callable[[int], str]
"""Names a row in an error message, given its position."""


def row_number(row: int) -> str:
    return f"row {row:,}"


def allowed_place(position: int) -> str:
    return f"allowed[{position}]"


def describe_id(item_id: object) -> str:
    """An id as messages show it: short, and with control characters escaped."""
    if isinstance(item_id, str):
        shown = item_id if len(item_id) <= 80 else item_id[:77] + "..."
        return json.dumps(shown, ensure_ascii=not shown.isprintable())
    return reprlib.repr(item_id)


def as_ids(ids: Iterable[Any], place: Place = row_number, *, unique: bool = True) -> list[Id]:
    """Validate `ids` and return them as a new list of plain `str` or plain `int`."""
    is_flat = isinstance(ids, Iterable) and getattr(ids, "ndim", 1) == 1
    if isinstance(ids, str | bytes) or not is_flat:
        raise InvalidInput(f"ids: expected a flat collection of ids, got {describe_id(ids)}.", 4)
    plain: list[Any] = ids.tolist() if isinstance(ids, np.ndarray) else list(ids)
    kinds = set(map(type, plain))
    if kinds != {str} and kinds != {int}:
        plain = [_plain_id(item_id, row, place) for row, item_id in enumerate(plain)]
        for row, item_id in enumerate(plain):
            if type(item_id) is not type(plain[0]):
                raise mixed_ids_error(place(row), item_id, plain[0])
    distinct = set(plain)
    if "" in distinct:
        raise InvalidInput(f"{place(plain.index(''))}: the id is empty. Give every item an id.", 4)
    if unique and len(distinct) < len(plain):
        first_rows: dict[Id, int] = {}
        for row, item_id in enumerate(plain):
            if first_rows.setdefault(item_id, row) != row:
                raise repeated_id_error(place(row), item_id, place(first_rows[item_id]))
    return plain


def as_allowed(ids: Any) -> Any:
    """A filter's ids, validated, or None for no filter. An array of integers stays one."""
    is_array = type(ids) is np.ndarray and ids.ndim == 1 and ids.dtype.kind == "i"
    return ids if ids is None or is_array else as_ids(ids, allowed_place, unique=False)


def repeated_id_error(where: str, item_id: Id, first: str) -> InvalidInput:
    return InvalidInput(
        f"{where}: the id {describe_id(item_id)} is already used by {first}. Ids must be unique.", 4
    )


def mixed_ids_error(where: str, item_id: Id, other: Id) -> InvalidInput:
    return InvalidInput(
        f"{where}: the id {describe_id(item_id)} can't be ordered with {describe_id(other)}. "
        "Ids must be all strings or all integers.",
        4,
    )


def _plain_id(item_id: object, row: int, place: Place) -> Id:
    if isinstance(item_id, str):
        return str.__str__(item_id)
    if isinstance(item_id, Integral) and not isinstance(item_id, bool):
        return int(item_id)
    raise InvalidInput(
        f"{place(row)}: the id {describe_id(item_id)} is neither a string nor an integer.", 4
    )
