"""Items as users hold them: a mapping from id to vector, or (id, vector) pairs."""

import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

from rankproof.contract.errors import InvalidInput
from rankproof.contract.ids import Id, Place, as_ids, describe_id, row_number

Candidates = Mapping[Any, Any] | Iterable[tuple[Any, Any]]


def split_items(items: Candidates) -> tuple[list[Id], list[Any]]:
    """The validated ids of `items`, and their vectors as given."""
    if isinstance(items, Mapping):
        return as_ids(items.keys()), list(items.values())
    if not isinstance(items, Iterable):
        raise InvalidInput(f"Expected a mapping or (id, vector) pairs, got {reprlib.repr(items)}.")
    ids, vectors = [], []
    for row, item in enumerate(items):
        if not isinstance(item, tuple | list) or len(item) != 2:
            raise InvalidInput(
                f"{row_number(row)}: expected an (id, vector) pair, got {reprlib.repr(item)}. "
                "To search a bare array of vectors, use rankproof.Index."
            )
        ids.append(item[0])
        vectors.append(item[1])
    return as_ids(ids), vectors


def item_place(ids: list[Id] | None) -> Place:
    """Name a row by its number and, if it has one, its id."""
    if ids is None:
        return row_number
    return lambda row: row_number(row) + (f" (id {describe_id(ids[row])})" * (row < len(ids)))
