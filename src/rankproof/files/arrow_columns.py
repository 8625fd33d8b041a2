"""Arrow columns as NumPy arrays, without a Python object for each number."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rankproof.files.batch import SAMPLE_ROWS, Column
from rankproof.files.numerals import BRACKETS, has_plain_commas


def _plain(column: Column) -> Any:
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column.storage if isinstance(column, pa.ExtensionArray) else column


def as_array(array: Any) -> NDArray[Any] | None:
    """A view of the buffer. Arrow's own `to_numpy` imports pandas, which takes far longer."""
    kind = array.type
    letter = "f" if pa.types.is_floating(kind) else "i" if pa.types.is_signed_integer(kind) else "u"
    if array.null_count or not len(array) or (letter == "u" and not pa.types.is_integer(kind)):
        return None
    size = kind.bit_width // 8
    return np.frombuffer(array.buffers()[1], f"{letter}{size}", len(array), array.offset * size)


def as_integers(column: Column) -> NDArray[Any] | None:
    return as_array(_plain(column)) if pa.types.is_integer(column.type) else None


def as_texts(column: Column) -> tuple[bytes, NDArray[Any]] | None:
    """The strings end to end and the offsets between them, unless one is missing or empty."""
    array = _plain(column)
    if array.type not in (pa.string(), pa.large_string()) or array.null_count or not len(array):
        return None
    _, bounds, data = array.buffers()
    size = 4 if array.type == pa.string() else 8
    offsets = np.frombuffer(bounds, f"i{size}", len(array) + 1, array.offset * size)
    if not np.diff(offsets).all():
        return None
    return data[offsets[0] : offsets[-1]].to_pybytes(), offsets - offsets[0]


def as_rows(column: Column) -> NDArray[Any] | list[Any]:
    """A matrix, if the column is all lists of numbers of one length. Otherwise, its cells."""
    array = _plain(column)
    values = None
    if isinstance(array, pa.FixedSizeListArray) and not array.null_count:
        dim = array.type.list_size
        values = as_array(array.values.slice(array.offset * dim, len(array) * dim))
    elif isinstance(array, pa.ListArray | pa.LargeListArray) and not array.null_count:
        offsets = np.asarray(as_array(array.offsets))
        if not np.diff(offsets, 2).any():
            values = as_array(array.values.slice(offsets[0], offsets[-1] - offsets[0]))
    return array.to_pylist() if values is None else values.reshape(len(array), -1)


def as_numbers(columns: list[Column], decimal_comma: bool) -> NDArray[Any] | None:
    """The columns side by side, if every cell is a number or is plainly written as one."""
    arrays = list(map(_plain, columns))
    kinds = {array.type for array in arrays}
    if pa.bool_() in kinds:
        return None
    try:
        if kinds == {pa.string()}:
            joined = _parsed(pa.concat_arrays(arrays), decimal_comma)
        elif len(kinds) == 1 and pa.types.is_floating(arrays[0].type):
            joined = pa.concat_arrays(arrays)
        else:  # Arrow refuses to round an integer.
            joined = pa.concat_arrays([array.cast(pa.float64()) for array in arrays])
    except pa.ArrowException:
        return None
    values = as_array(joined)
    return None if values is None else np.ascontiguousarray(values.reshape(len(arrays), -1).T)


def _parsed(texts: Any, decimal_comma: bool = False) -> Any:
    import pyarrow.compute as pc

    if decimal_comma and not pc.any(pc.match_substring(texts, ".")).as_py():
        texts = pc.replace_substring(texts, ",", ".")
    try:  # A failing cast is slow, so a sample goes first.
        texts[:SAMPLE_ROWS].cast(pa.float64())
    except pa.ArrowInvalid:
        texts = pc.ascii_trim_whitespace(texts)
        texts[:SAMPLE_ROWS].cast(pa.float64())
    return texts.cast(pa.float64())


def count_lines(data: bytes) -> int:
    return 1 + int(np.count_nonzero(np.frombuffer(data, np.uint8)[:-1] == ord("\n")))


def split_cells(chunk: str, delimiter: str, width: int, *, quoted: bool) -> list[Column]:
    """Columns of text, if every line of `chunk` is one row of `width` cells. Otherwise, none."""
    from pyarrow import csv

    data, numbers = chunk.encode(), list(map(str, range(width)))
    try:
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=numbers, block_size=len(data) + 1, use_threads=False),
            csv.ParseOptions(
                delimiter=delimiter, quote_char=quoted and '"', ignore_empty_lines=False
            ),
            csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(numbers, pa.string())),
        )
    except pa.ArrowInvalid:
        return []
    return table.columns if len(table) == count_lines(data) else []


def parse_vectors(texts: list[str]) -> NDArray[Any] | None:
    """Cells as a matrix, if all are plain numbers, bracketed and separated as the first is."""
    import pyarrow.compute as pc

    ends = texts[0][:1] + texts[0][-1:]
    if ends in BRACKETS:
        if any(text[:1] + text[-1:] != ends for text in texts):
            return None
        texts = [text[1:-1] for text in texts]
    data = "".join(texts).encode(errors="replace")
    offsets = np.cumsum([0, *map(len, texts)])
    if len(data) != offsets[-1] or not all(map(has_plain_commas, texts)):
        return None
    array = pa.LargeStringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(data))
    if "," in texts[0]:
        fields = pc.split_pattern(array, ", " if ", " in texts[0] else ",")
    else:
        fields = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(array))
    if np.diff(np.asarray(as_array(fields.offsets)), 2).any():
        return None
    try:
        return np.asarray(as_array(_parsed(fields.values))).reshape(len(texts), -1)
    except pa.ArrowInvalid:
        return None
