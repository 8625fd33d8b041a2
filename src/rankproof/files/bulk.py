"""Fast conversions of the usual columns. Each gives None for any other, and never an error."""

from contextlib import suppress
from typing import Annotated, Any

import msgspec
import numpy as np

from rankproof.contract import Matrix
from rankproof.files.batch import SAMPLE_ROWS
from rankproof.files.numerals import could_be_float64, has_plain_commas, is_number
from rankproof.files.options import worth_arrow

_PACKED_FLOAT = np.dtype([("tag", "u1"), ("value", ">f8")])
_FLOAT_TAG = 0xCB
_Exact = Annotated[float, msgspec.Meta(gt=-(2.0**53), lt=2.0**53)]
"""A number that can't be an integer that was rounded."""
_decode_floats = msgspec.json.Decoder(list[float]).decode
_pack = msgspec.msgpack.Encoder().encode


def longest_text(max_dim: int) -> int:
    return 128 * max_dim + 1024


def _as_floats(rows: list[Any]) -> Matrix | None:
    """`rows` as a matrix, if all are lists of floats of one length.

    MessagePack writes each float as a tag and 8 bytes, which checks the types and lays the values
    out in a fraction of the time that NumPy takes over lists.
    """
    if type(rows[0]) is not list or not 0 < len(rows[0]) < 1 << 16:
        return None
    try:
        data = _pack(rows)
    except (OverflowError, TypeError, RecursionError, UnicodeError):
        return None
    outer, inner = (len(_pack([None] * count)) - count for count in (len(rows), len(rows[0])))
    if len(data) != outer + len(rows) * (inner + 9 * len(rows[0])):
        return None
    packed = np.frombuffer(data, np.uint8, offset=outer).reshape(len(rows), -1)
    floats = packed[:, inner:].view(_PACKED_FLOAT)
    if (packed[:, :inner] != packed[0, :inner]).any() or (floats["tag"] != _FLOAT_TAG).any():
        return None
    return floats["value"].astype(np.float64)


def in_bulk(column: list[Any], max_dim: int) -> Matrix | None:
    """The usual columns, in which no cell has a fault, converted all at once."""
    kinds = set(map(type, column))
    if kinds == {list}:
        if (floats := _as_floats(column)) is not None:
            return floats
        with suppress(msgspec.ValidationError):  # Some are integers.
            return _as_floats(msgspec.convert(column, list[list[_Exact]]))
    if kinds != {str}:
        return None
    lengths = list(map(len, column))
    if max(lengths) > longest_text(max_dim):
        return None
    if not any(mark in column[0] for mark in ", "):
        return _from_base64(column) if len(set(lengths)) == 1 else None
    if worth_arrow(sum(lengths)):
        from rankproof.files.arrow_columns import parse_vectors

        return parse_vectors(column)
    decoded = list(map(near_json, column))
    return None if None in decoded else _as_floats(decoded)


def _from_base64(texts: list[str]) -> Matrix | None:
    try:
        rows = msgspec.convert(texts, list[bytes])
    except (msgspec.ValidationError, UnicodeError):
        return None
    size = len(rows[0])
    if not size or size % 4 or set(map(len, rows)) != {size} or is_number(texts[0]):
        return None
    matrix = np.frombuffer(bytearray().join(rows), "<f4").reshape(len(rows), -1)
    return None if could_be_float64(matrix[:SAMPLE_ROWS]) else matrix


def near_json(text: str) -> list[float] | None:
    if has_plain_commas(text) and ("," in text or " " in text):
        inner = text[1:-1] if text[0] + text[-1] in ("[]", "{}") else text
        with suppress(msgspec.DecodeError, UnicodeError):
            return _decode_floats(f"[{inner if ',' in inner else inner.replace(' ', ',')}]")
    return None
