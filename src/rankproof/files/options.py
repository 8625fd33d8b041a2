"""What a caller can ask of a reader, and the limits that every reader keeps."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from rankproof.contract import MAX_DIM, Id, Metric

MAX_ROW_BYTES = 16 << 20
MAX_JSON_ROW_BYTES = 64 << 20  # A line may be a whole API response.
MAX_DOCUMENT_BYTES = 512 << 20
MAX_CONTAINERS = 4_000_000
MAX_COLUMNS = 65_536
MAX_NESTING = 64
BATCH_BYTES = 4 << 20
WORTH_ARROW = 2 << 20
"""Less text than this is parsed sooner than Arrow is imported."""
ROW_NUMBERS = "#"
"""As `id_column`: number the rows, whatever columns there are."""

Role = Literal["corpus", "queries", "results", "log"]


class Skipped(NamedTuple):
    """A row that was left out. `row` counts from 0 within `file`."""

    file: str
    row: int
    id: Id | None
    message: str

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. `keep_invalid` keeps zero and non-finite vectors, to look at them."""

    id_column: str | None = None
    vector_column: str | None = None
    skip_invalid: bool = False
    metric: Metric = "cosine"
    on_skip: Callable[[Skipped], object] | None = None
    keep_invalid: bool = False
    role: Role = "corpus"
    max_dim: int = MAX_DIM


DEFAULTS = ReadOptions()


def worth_arrow(characters: int) -> bool:
    return characters >= (WORTH_ARROW >> 6 if "pyarrow" in sys.modules else WORTH_ARROW)
