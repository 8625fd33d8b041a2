"""Vectors that have been read and validated."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankproof.contract import Id, Matrix
from rankproof.files.batch import Batch
from rankproof.files.metadata import read_metadata
from rankproof.files.options import Skipped


@dataclass
class VectorTable:
    """A whole source, or one block of it. Row numbers run on across shards and skipped rows."""

    vectors: Matrix
    ids: list[Id] | None = None
    """None when they are `start`, `start + 1` and so on."""
    skipped: list[Skipped] = field(default_factory=list)
    start: int = 0
    numbered: bool = True
    """Whether the ids are row numbers."""
    kept: NDArray[np.intp] | None = field(default=None, repr=False)
    """Which of the rows read are in `vectors`, if any were skipped."""
    other_columns: list[Batch] = field(default_factory=list, repr=False)

    def __len__(self) -> int:
        return len(self.vectors)

    @property
    def count(self) -> int:
        """The rows read, whether kept or skipped."""
        return len(self.vectors) + len(self.skipped)

    def rows(self) -> NDArray[np.intp]:
        """The row number of each vector."""
        return self.start + (np.arange(len(self)) if self.kept is None else self.kept)

    def id_list(self) -> list[Id]:
        return self.rows().tolist() if self.ids is None else self.ids

    @cached_property
    def columns(self) -> dict[str, list[Any]]:
        """Metadata, `content_hash` and `filter`: for each, a value or None for every vector."""
        columns = read_metadata(self.other_columns)
        if self.kept is None:
            return columns
        return {name: [values[row] for row in self.kept] for name, values in columns.items()}


def join(tables: list[VectorTable]) -> VectorTable:
    """Consecutive tables as one."""
    first = tables[0]
    if len(tables) == 1:
        return first
    parts = [table.vectors for table in tables if len(table)] or [first.vectors]
    joined = VectorTable(np.concatenate(parts), start=first.start, numbered=first.numbered)
    joined.skipped = [row for table in tables for row in table.skipped]
    joined.other_columns = [batch for table in tables for batch in table.other_columns]
    if joined.skipped:
        joined.kept = np.concatenate([table.rows() for table in tables]) - first.start
    if joined.skipped or not first.numbered:
        joined.ids = []
        for table in tables:
            joined.ids += table.id_list()
    return joined


class GrowingMatrix:
    """Rows gathered without being held twice. A lone part is kept as it is, so a map stays one."""

    def __init__(self) -> None:
        self._rows: Matrix = np.empty((0, 0))
        self._count = 0
        self._owned = False

    def add(self, part: Matrix, expected: int) -> None:
        """`expected` is a guess at the final number of rows, which saves growing."""
        if not self._count:
            self._rows, self._count = part, len(part)
            return
        end, dtype = self._count + len(part), np.result_type(self._rows, part)
        if not self._owned or dtype != self._rows.dtype:
            rows = np.empty((max(end, expected), self._rows.shape[1]), dtype)
            rows[: self._count] = self._rows[: self._count]
            self._rows, self._owned = rows, True
        elif end > len(self._rows):  # The system moves a large allocation without copying it.
            self._rows.resize((end + end // 8, self._rows.shape[1]), refcheck=False)
        self._rows[self._count : end] = part
        self._count = end

    def finish(self) -> Matrix:
        if self._owned:
            self._rows.resize((self._count, self._rows.shape[1]), refcheck=False)
        return self._rows
