"""safetensors. Its library has no bfloat16 for NumPy, and can't read part of a remote file."""

import math
from collections.abc import Iterator
from typing import IO, Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from rankproof.contract import InvalidInput, describe_id
from rankproof.files.batch import Batch, Scan
from rankproof.files.formats.arrays import Array, check_size, named_arrays, stored_array
from rankproof.files.options import MAX_ROW_BYTES
from rankproof.files.sources import file_bytes, is_local, open_binary

_TYPES = {"BF16": "<u2", "BOOL": "?", "F16": "<f2", "F32": "<f4", "F64": "<f8"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)
}
_Count = Annotated[int, msgspec.Meta(ge=0)]


class _Entry(msgspec.Struct):
    dtype: str
    shape: tuple[_Count, ...]
    data_offsets: tuple[_Count, _Count]


def read_safetensors(scan: Scan) -> Iterator[Batch]:
    size = file_bytes(scan.path)
    with open_binary(scan.path) as file:
        length = int.from_bytes(file.read(8), "little")
        if length > min(size - 8, MAX_ROW_BYTES):
            raise InvalidInput(
                f": it promises a header of {length:,} bytes, in a file of {size:,}. "
                f"The limit is {MAX_ROW_BYTES >> 20} MiB."
            )
        header = msgspec.json.decode(file.read(length), type=dict[str, Any])
        header.pop("__metadata__", None)
        entries = msgspec.convert(header, dict[str, _Entry])
        end = max((entry.data_offsets[1] for entry in entries.values()), default=0)
        check_size(end, size - 8 - length)
        arrays = {name: _array(file, 8 + length, entry, scan) for name, entry in entries.items()}
        yield from named_arrays(arrays, scan)


def _array(file: IO[bytes], offset: int, entry: _Entry, scan: Scan) -> Array:
    if entry.dtype not in _TYPES:
        raise InvalidInput(f": the type {describe_id(entry.dtype)} isn't read. Save it as F32.")
    dtype, (begin, end) = np.dtype(_TYPES[entry.dtype]), entry.data_offsets
    check_size(math.prod(entry.shape) * dtype.itemsize, end - begin)
    stored = stored_array(file, offset + begin, entry.shape, dtype, mapped=is_local(scan.path))

    def widened(start: int, stop: int) -> NDArray[Any]:
        """A bfloat16 is the upper half of a float32."""
        return np.asarray(stored.read(start, stop).astype(np.uint32) << 16).view(np.float32)

    return Array(entry.shape, 4, widened) if entry.dtype == "BF16" else stored
