"""The TEXMEX files (.fvecs, .ivecs, .bvecs) and big-ann's (.fbin, .u8bin, .i8bin, .ibin)."""

import struct
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from rankproof.contract import InvalidInput
from rankproof.files.batch import Batch, Scan
from rankproof.files.formats.arrays import Array, check_size, lone_array, stored_array
from rankproof.files.sources import file_bytes, is_local, open_binary, suffixes

_TYPES = {
    ".fvecs": "<f4",
    ".ivecs": "<i4",
    ".bvecs": "u1",
    ".fbin": "<f4",
    ".u8bin": "u1",
    ".i8bin": "i1",
    ".ibin": "<i4",
}


def read_vecs(scan: Scan) -> Iterator[Batch]:
    """Each row is its length, as an int32, and then its elements."""
    dtype, size = np.dtype(_TYPES[suffixes(scan.path)[0]]), file_bytes(scan.path)
    if not size:
        return
    with open_binary(scan.path) as file:
        (dim,) = _header(file, "<I")
        lead, row_bytes = 4 // dtype.itemsize, 4 + dim * dtype.itemsize
        count = -(-size // row_bytes)
        check_size(count * row_bytes, size)
        stored = stored_array(file, 0, (count, lead + dim), dtype, mapped=is_local(scan.path))

        def read(start: int, stop: int) -> NDArray[Any]:
            rows = stored.read(start, stop)
            lengths = np.ascontiguousarray(rows[:, :lead]).view("<u4")[:, 0]
            for row in np.flatnonzero(lengths != dim)[:1]:
                raise InvalidInput(
                    f", row {start + row:,}: the vector has dimension {lengths[row]:,}, "
                    f"but the others have {dim:,}.",
                    1,
                )
            return rows[:, lead:]

        yield from lone_array(Array((count, dim), dtype.itemsize, read), scan)


def read_bin(scan: Scan) -> Iterator[Batch]:
    """The number of rows and their length, as uint32, and then the elements."""
    suffix = suffixes(scan.path)[0]
    dtype, held = np.dtype(_TYPES[suffix]), file_bytes(scan.path) - 8
    with open_binary(scan.path) as file:
        count, dim = _header(file, "<II")
        promised = count * dim * dtype.itemsize
        # Ground truth goes on with a distance for each id, in a convention that it doesn't state.
        if suffix != ".ibin" or held != 2 * promised:
            check_size(promised, held)
        if dim:
            array = stored_array(file, 8, (count, dim), dtype, mapped=is_local(scan.path))
            yield from lone_array(array, scan)


def _header(file: IO[bytes], layout: str) -> tuple[int, ...]:
    data = file.read(struct.calcsize(layout))
    if len(data) < struct.calcsize(layout):
        raise InvalidInput(": the file is too short to hold a header.")
    return struct.unpack(layout, data)
