"""NumPy's .npy and .npz. Only headers go through NumPy's loader, so nothing is unpickled."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from rankproof.contract import InvalidInput
from rankproof.files.batch import Batch, Scan
from rankproof.files.formats.arrays import (
    Array,
    check_size,
    lone_array,
    named_arrays,
    stored_array,
)
from rankproof.files.sources import file_bytes, is_local, open_binary

_DEFLATE_RATIO = 1032  # No deflate stream expands further.


def read_npy(scan: Scan) -> Iterator[Batch]:
    with open_binary(scan.path) as file:
        yield from lone_array(_array(file, file_bytes(scan.path), is_local(scan.path)), scan)


def read_npz(scan: Scan) -> Iterator[Batch]:
    with open_binary(scan.path) as file, zipfile.ZipFile(file) as archive, ExitStack() as members:
        arrays = {}
        for entry in archive.infolist():
            if entry.filename.endswith(".npy"):
                size = min(entry.file_size, _DEFLATE_RATIO * file_bytes(scan.path))
                member = members.enter_context(archive.open(entry))
                arrays[entry.filename.removesuffix(".npy")] = _array(member, size, mapped=False)
        yield from named_arrays(arrays, scan)


def _array(file: IO[bytes], size: int, mapped: bool) -> Array:
    first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
    shape, column_major, dtype = read_header(file)
    if dtype.hasobject:
        return Array(shape, 8, _refuse_pickle, readable=False)
    offset = file.tell()
    check_size(math.prod(shape) * dtype.itemsize, size - offset)
    if not column_major or len(shape) != 2:
        return stored_array(file, offset, shape, dtype, mapped=mapped)
    count, dim = shape
    flat = stored_array(file, offset, (count * dim,), dtype, mapped=False)

    def read(start: int, stop: int) -> NDArray[Any]:
        if stop - start == count:
            return stored_array(file, offset, (dim, count), dtype, mapped=mapped).read(0, dim).T
        return np.stack([flat.read(at + start, at + stop) for at in range(0, count * dim, count)]).T

    return Array(shape, dtype.itemsize, read)


def _refuse_pickle(start: int, stop: int) -> NDArray[Any]:
    raise InvalidInput(
        ": it holds pickled Python objects, which are never loaded. "
        "Save vectors with np.stack(...), and text with .astype(str)."
    )
