"""A corpus as a series of blocks, from files, arrays, a live collection or a saved run."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np

from rankproof.contract import (
    Id,
    InvalidInput,
    as_ids,
    as_matrix,
    invalid_rows,
    split_items,
    value_error,
)
from rankproof.contract.ids import repeated_id_error
from rankproof.contract.items import item_place
from rankproof.engines import Store
from rankproof.exact.filters import Columns
from rankproof.files import ReadOptions, Skipped, VectorTable
from rankproof.runs.audit import SavedRun

_COLLECTION_ROWS = 16_384


class Corpus:
    """It can be read many times. Only one block is held at once."""

    def __init__(self, read: Callable[[], Iterable[VectorTable]]) -> None:
        self._read = read
        self._started: Iterator[VectorTable] | None = None

    def blocks(self) -> Iterator[VectorTable]:
        blocks, self._started = self._started or iter(self._read()), None
        return blocks

    @cached_property
    def sample(self) -> VectorTable:
        """The first valid row, which shows the dimension and the kind of ids."""
        blocks, seen = self.blocks(), []
        for block in blocks:
            seen.append(block)
            if len(block):
                self._started = chain(_drained(seen), blocks)
                ids = block.ids and block.ids[:1]
                return VectorTable(block.vectors[:1].copy(), ids, numbered=block.numbered)
        raise InvalidInput("The corpus has no valid vectors, so there is nothing to audit.")


def ids_of(block: VectorTable, rows: Iterable[int]) -> list[Id]:
    if block.ids is None:
        return [block.start + int(row) for row in rows]
    return [block.ids[row] for row in rows]


def is_path(source: object) -> bool:
    paths = source if isinstance(source, list | tuple) and source else [source]
    return all(isinstance(path, str | os.PathLike) for path in paths)


def memory_table(
    name: str,
    vectors: Any,
    options: ReadOptions,
    ids: Iterable[Id] | None = None,
    columns: Mapping[str, Iterable[Any]] | None = None,
) -> VectorTable:
    """Validate an array of vectors, a mapping from id to vector, or (id, vector) pairs."""
    if not isinstance(vectors, Mapping) and not hasattr(vectors, "__array__"):
        vectors = list(vectors) if isinstance(vectors, Iterable) else vectors
    named = None if ids is None else as_ids(ids)
    if isinstance(vectors, Mapping) or _are_pairs(vectors):
        named, vectors = split_items(vectors)
    place = item_place(named)
    matrix = as_matrix(vectors, lambda row: f"{name}, {place(row)}")
    values: Columns = {key: list(column) for key, column in (columns or {}).items()}
    for key, column in [*values.items(), ("ids", matrix if named is None else named)]:
        if len(column) != len(matrix):
            raise InvalidInput(f"{name}: {len(column):,} {key} for {len(matrix):,} vectors.")
    table = VectorTable(matrix, named, numbered=named is None)
    table.columns = values
    return _without_invalid(table, name, options)


def collection_blocks(store: Store, name: str, options: ReadOptions) -> Iterator[VectorTable]:
    items, seen = iter(store.read()), set[Id]()
    while page := list(islice(items, _COLLECTION_ROWS)):
        metadata: list[Any] = [item[2] if len(item) > 2 and item[2] else {} for item in page]
        names = dict.fromkeys(chain.from_iterable(metadata))
        columns = {key: [fields.get(key) for fields in metadata] for key in names}
        ids = [item[0] for item in page]
        if repeated := seen.intersection(ids):
            raise repeated_id_error(name, min(repeated), "an earlier item")
        seen.update(ids)
        yield memory_table(name, [item[1] for item in page], options, ids, columns)


def saved_blocks(run: SavedRun) -> Iterator[VectorTable]:
    for number, (part, prints) in enumerate(run.parts()):
        vectors = run.vectors(number, len(prints))
        skipped = [Skipped("", 0, item_id, message) for item_id, message in part.skipped]
        table = VectorTable(vectors, part.ids, skipped, part.start, numbered=part.ids is None)
        table.columns = part.columns
        yield table


def _drained(blocks: list[VectorTable]) -> Iterator[VectorTable]:
    while blocks:
        yield blocks.pop(0)


def _are_pairs(vectors: Any) -> bool:
    first = vectors[0] if isinstance(vectors, list) and vectors else None
    return isinstance(first, tuple | list) and len(first) == 2 and isinstance(first[1], Iterable)


def _without_invalid(table: VectorTable, name: str, options: ReadOptions) -> VectorTable:
    invalid = invalid_rows(table.vectors, options.metric).tolist()
    if not invalid:
        return table
    ids, place = table.id_list(), item_place(table.ids)
    if not options.skip_invalid:
        remedy = "Fix the source, or pass --skip-invalid to leave such rows out."
        where = f"{name}, {place(invalid[0])}"
        raise value_error(table.vectors[invalid[0]], where, len(invalid) - 1, remedy)
    skipped = [
        Skipped(name, row, ids[row], str(value_error(table.vectors[row], f"{name}, {place(row)}")))
        for row in invalid
    ]
    kept = np.delete(np.arange(len(table)), invalid)
    valid = VectorTable(
        table.vectors[kept], [ids[row] for row in kept], skipped, 0, table.numbered, kept
    )
    valid.columns = {key: [column[row] for row in kept] for key, column in table.columns.items()}
    return valid
