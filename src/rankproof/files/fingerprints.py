"""64 bits for each id, the same in every process. Equal ones only raise a suspicion."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Fingerprints = NDArray[np.uint64]
_SPREAD = np.uint64(0x9E3779B97F4A7C15)  # Odd, so multiplying by it merges no two integers.
_WIDEST = 128
_WEIGHTS = np.full(_WIDEST // 8, 0xD1342543DE82EF95, np.uint64).cumprod()
_CACHED_ROWS = 1 << 13


def fingerprints(ids: Sequence[Any]) -> Fingerprints:
    """Of ids that are all integers or all strings. 12 and "12" differ."""
    if ids and isinstance(ids[0], int):
        try:
            return of_integers(np.fromiter(ids, np.int64, len(ids)))
        except OverflowError:
            return of_integers(np.array([item % 2**64 for item in ids], np.uint64))
    text = "".join(ids)
    lengths = map(len, ids if text.isascii() else map(str.encode, ids))
    offsets = np.append(0, np.fromiter(lengths, np.int64, len(ids)).cumsum())
    return of_texts(text.encode(), offsets)


def of_integers(ids: NDArray[Any]) -> Fingerprints:
    return ids.astype(np.uint64) * _SPREAD


def of_texts(data: bytes, offsets: NDArray[Any]) -> Fingerprints:
    """Of the strings between `offsets` in `data`: a weighted sum of their scrambled 8-byte words.

    Bytes past a string's end are masked to zero and add nothing, so its neighbours don't matter.
    """
    starts, lengths = offsets[:-1], np.diff(offsets)
    width = min(_WIDEST, -(-int(lengths.max(initial=1)) // 8) * 8)
    windows: Any = np.ndarray(len(data) + 1, f"V{width}", data + bytes(width), strides=(1,))
    masks = (255 * np.tri(width + 1, width, -1, np.uint8)).view(np.uint64)
    prints = of_integers(lengths)
    for at in range(0, len(starts), _CACHED_ROWS):
        rows = slice(at, at + _CACHED_ROWS)
        words = windows[starts[rows]].view(np.uint64).reshape(-1, width // 8)
        words &= masks.take(lengths[rows], axis=0, mode="clip")
        words *= _SPREAD
        words ^= words >> 32
        prints[rows] += words @ _WEIGHTS[: width // 8]
    for row in np.flatnonzero(lengths > _WIDEST).tolist():
        prints[row] ^= zlib.crc32(data[offsets[row] : offsets[row + 1]])
    return prints
