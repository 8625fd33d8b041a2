"""One number for each row of a matrix, at any magnitude."""

from collections.abc import Iterator
from functools import cache
from hashlib import shake_128

import numpy as np
from numpy.typing import NDArray

from rankproof.contract import Matrix

Floats = NDArray[np.float64]
Rows = NDArray[np.int64]
Flags = NDArray[np.bool_]
_CACHED_ELEMENTS = 2**16


def cache_sized(rows: int, dim: int) -> Iterator[slice]:
    """Slices of rows that are few enough to stay in the processor's cache."""
    step = max(1, _CACHED_ELEMENTS // max(1, dim))
    return (slice(start, start + step) for start in range(0, rows, step))


def lengths(matrix: Matrix) -> Floats:
    """Euclidean lengths, to about seven digits."""
    working = matrix if matrix.dtype in (np.float32, np.float64) else matrix.astype(np.float32)
    with np.errstate(all="ignore"):
        result: Floats = np.sqrt(np.vecdot(working, working), dtype=np.float64)
        doubtful = np.flatnonzero(~((result > 1e-15) & (result < np.inf)))
        result[doubtful] = np.hypot.reduce(matrix[doubtful], axis=1, dtype=np.float64, initial=0)
    return result


def fingerprints(matrix: Matrix) -> NDArray[np.uint64]:
    """A hash of each row's values, whatever number format holds them.

    It is a multilinear hash of 32-bit words, so two different rows collide with a probability of
    2**-33 at most. Saved runs hold these, so the function is part of the run format.
    """
    dim = matrix.shape[1]
    weights = _weights(3 * dim)
    result = np.empty(len(matrix), np.uint64)
    with np.errstate(all="ignore"):
        for block in cache_sized(*matrix.shape):
            rows = matrix[block]
            narrow = np.add(rows, 0, dtype=np.float32, order="C")  # Adding turns -0.0 into 0.0.
            hashes = np.einsum("ij,j->i", narrow.view(np.uint32), weights[:dim])
            if not np.can_cast(rows.dtype, np.float32):
                rest = np.ascontiguousarray(np.where(narrow == rows, 0, rows), np.float64)
                hashes += np.einsum("ij,j->i", rest.view(np.uint32), weights[dim:])
            result[block] = hashes
    return result


@cache
def _weights(count: int) -> NDArray[np.uint64]:
    return np.frombuffer(shake_128(b"rankproof").digest(8 * count), "<u8")
