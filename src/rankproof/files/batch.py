"""What passes between the formats, which know bytes, and the readers, which know meaning."""

import os
from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rankproof.contract import describe_id
from rankproof.files.options import BATCH_BYTES, ReadOptions

Column = Any
"""A list, a NumPy array or an Arrow array, with an entry for each row."""

_MOST_THREADS = 8
SAMPLE_ROWS = 64
INDEX = "__index_level_0__"
"""The name of a pandas index that has none of its own."""
INDEXES = ("index", INDEX)
"""The first is what `reset_index` makes of it."""


@dataclass(frozen=True)
class Scan:
    """One pass over one file."""

    path: str
    options: ReadOptions
    block_bytes: int | None = None
    """None when the caller will keep every row."""
    only: list[str] | None = None
    """The columns needed. A format may give more."""

    def threads(self, bytes_each: int = 4 * BATCH_BYTES) -> int:
        """How many batches may be worked on at once, within about a block's worth of memory."""
        most = min(os.cpu_count() or 1, _MOST_THREADS)
        return most if self.block_bytes is None else min(most, self.block_bytes // bytes_each)


@dataclass
class Batch:
    """Consecutive rows of a file, as stored."""

    columns: dict[str, Column]
    size: int
    untyped: bool = False
    """The format has no types, so "12" may be a number."""
    settled: bool = False
    """The format fixes what each column means, so the column options don't apply."""
    from_text: bool = False
    """The width of its numbers is the parser's choice, and not the file's."""
    headerless: bool = False
    decimal_comma: bool = False
    """The file's dialect says that "1,234" is a fraction."""
    total: int | None = None
    """The rows in the whole file, if its header tells."""
    likely_total: int = 0
    file: str = ""
    start: int = 0

    def place(self, row: int, item_id: object = None) -> str:
        known = "" if item_id is None else f" (id {describe_id(item_id)})"
        return f"{self.file}, row {self.start + row:,}{known}"

    def column(self, name: str) -> Column:
        """In JSON Lines, a column that the first batch had may be missing from a later one."""
        return self.columns[name] if name in self.columns else [None] * self.size

    def without(self, used: Container[str | None]) -> "Batch":
        return replace(self, columns={n: c for n, c in self.columns.items() if n not in used})

    def sample(self, name: str) -> list[Any]:
        """The filled cells among a column's first."""
        return [cell for cell in cells(self.columns[name][:SAMPLE_ROWS]) if not is_blank(cell)]


def cells(column: Column) -> list[Any]:
    if isinstance(column, list):
        return column
    values: list[Any] = column.tolist() if isinstance(column, np.ndarray) else column.to_pylist()
    return values


def is_arrow(column: Column) -> bool:
    return not isinstance(column, list | np.ndarray)


def is_blank(cell: object) -> bool:
    """PostgreSQL and MySQL write a null as \\N."""
    return cell is None or (isinstance(cell, str) and cell.strip() in ("", "\\N"))
