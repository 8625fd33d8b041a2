"""Arrow columns as NumPy arrays, without a Python object for each number."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rankproof.files.batch import Column


def _plain(column: Column) -> Any:
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    return column.storage if isinstance(column, pa.ExtensionArray) else column


def _values(array: Any) -> NDArray[Any] | None:
    """A view of the buffer. Arrow's own `to_numpy` imports pandas, which takes far longer."""
    kind = array.type
    letter = "f" if pa.types.is_floating(kind) else "i" if pa.types.is_signed_integer(kind) else "u"
    if array.null_count or not len(array) or (letter == "u" and not pa.types.is_integer(kind)):
        return None
    size = kind.bit_width // 8
    return np.frombuffer(array.buffers()[1], f"{letter}{size}", len(array), array.offset * size)


def as_rows(column: Column) -> NDArray[Any] | list[Any]:
    """A matrix, if the column is all lists of numbers of one length. Otherwise, its cells."""
    array = _plain(column)
    values = None
    if isinstance(array, pa.FixedSizeListArray) and not array.null_count:
        dim = array.type.list_size
        values = _values(array.values.slice(array.offset * dim, len(array) * dim))
    elif isinstance(array, pa.ListArray | pa.LargeListArray) and not array.null_count:
        offsets = np.asarray(_values(array.offsets))
        if not np.diff(offsets, 2).any():
            values = _values(array.values.slice(offsets[0], offsets[-1] - offsets[0]))
    return array.to_pylist() if values is None else values.reshape(len(array), -1)


def as_numbers(columns: list[Column]) -> NDArray[Any] | None:
    """The columns side by side, if every cell is a number or is plainly written as one."""
    parts = []
    for array in map(_plain, columns):
        try:
            part = _values(array if pa.types.is_floating(array.type) else _as_float64(array))
        except pa.ArrowException:
            return None
        if part is None:
            return None
        parts.append(part)
    return np.ascontiguousarray(np.array(parts).T)


def _as_float64(array: Any) -> Any:
    """Arrow refuses to round an integer, but would make numbers of true and false."""
    return array if pa.types.is_boolean(array.type) else array.cast(pa.float64())
