"""What the array formats share: reading rows from a byte range, and choosing among named arrays."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from rankproof.contract import InvalidInput
from rankproof.files import names
from rankproof.files.batch import Batch, Scan
from rankproof.files.options import ROW_NUMBERS

_READ_BYTES = 16 << 20


@dataclass
class Array:
    """A stored array, of which nothing has been read yet."""

    shape: tuple[int, ...]
    itemsize: int
    read: Callable[[int, int], NDArray[Any]]
    """Gives the rows from `start` up to `stop`."""
    readable: bool = True


def check_size(promised: int, held: int) -> None:
    if promised != held:
        cause = "is cut short" if promised > held else "has more after its data"
        raise InvalidInput(
            f": the header promises {promised:,} bytes of data, but the file holds {held:,}. "
            f"It {cause}, or is not in the format that its name says."
        )


def stored_array(
    file: IO[bytes], offset: int, shape: tuple[int, ...], dtype: np.dtype[Any], *, mapped: bool
) -> Array:
    """A row-major array at `offset`. Each read has its own map, which goes when the rows do."""
    row_bytes = math.prod(shape[1:]) * dtype.itemsize

    def read(start: int, stop: int) -> NDArray[Any]:
        position, part = offset + start * row_bytes, (stop - start, *shape[1:])
        if mapped and row_bytes and position % dtype.alignment == 0:
            return np.asarray(np.memmap(file, dtype, "r", position, part))
        data = np.empty(part[0] * row_bytes, np.uint8)
        file.seek(position)
        for done in range(0, len(data), _READ_BYTES):
            piece = data.data[done : done + _READ_BYTES]
            if file.readinto(piece) != len(piece):  # type: ignore[attr-defined]
                raise InvalidInput(": the data ends before its header says. It is cut short.")
        return data.view(dtype).reshape(part)

    return Array(shape, dtype.itemsize, read)


def lone_array(array: Array, scan: Scan) -> Iterator[Batch]:
    """The batches of a file that is one matrix."""
    if scan.options.role == "log":
        raise InvalidInput(": a score log needs the columns query, candidate and score.")
    name = "ids" if scan.options.role == "results" else "vector"
    return array_batches({name: _as_matrix(array, scan)}, scan)


def named_arrays(arrays: Mapping[str, Array], scan: Scan) -> Iterator[Batch]:
    """The batches of a file of arrays: those that the scan's role calls for."""
    options = scan.options
    arrays = {name: array for name, array in arrays.items() if array.shape}
    if options.role == "log":
        return array_batches(arrays, scan, settled=False)
    if options.role == "results":
        main = names.find(arrays, *names.NEIGHBOURS)
        if main is None:
            raise InvalidInput(f": no array is named neighbors. It has {names.listed(arrays)}.")
        scores = names.find(arrays, names.SCORES)
        query_ids = names.find(arrays, names.ARRAY_IDS["queries"])
        chosen = {"ids": main, "score": scores, "query_id": query_ids}
        return array_batches({to: arrays[name] for to, name in chosen.items() if name}, scan)
    main = _vector_array(arrays, scan)
    columns = {"vector": _as_matrix(arrays[main], scan)}
    lists = {name: _flat(array) for name, array in arrays.items() if array.shape[1:] in ((), (1,))}
    lists.pop(main, None)
    ids = _id_array(lists, arrays, scan)
    if ids:
        columns["id"] = lists.pop(ids)
    for name, array in lists.items():
        aligned = array.shape[0] == columns["vector"].shape[0]
        if aligned and array.readable and names.key(name) not in names.KNOWN:
            columns[name] = array
    return array_batches(columns, scan)


def _flat(array: Array) -> Array:
    return replace(array, shape=array.shape[:1], read=lambda *rows: array.read(*rows).ravel())


def _vector_array(arrays: Mapping[str, Array], scan: Scan) -> str:
    options = scan.options
    asked = names.asked(arrays, options.vector_column, "--vector-column", options.role)
    matrices = [name for name, array in arrays.items() if len(array.shape) > 1] or list(arrays)
    name = names.find(matrices, names.ARRAYS[options.role], names.VECTORS, flag="--vector-column")
    if asked or name or len(matrices) == 1:
        return asked[0] if asked else name or matrices[0]
    raise InvalidInput(
        f": the vectors could be any of its arrays ({names.listed(matrices)}). "
        "Name one with --vector-column."
    )


def _id_array(lists: Mapping[str, Array], arrays: Mapping[str, Array], scan: Scan) -> str | None:
    options = scan.options
    if options.id_column == ROW_NUMBERS:
        return None
    if lists and (asked := names.asked(lists, options.id_column, "--id-column", options.role)):
        return asked[0]
    # Beside a corpus and its queries, a bare `ids` is the corpus's.
    shared = options.role == "queries" and names.find(arrays, names.ARRAYS["corpus"])
    usual = () if shared else names.IDS[options.role]
    return names.find(lists, names.ARRAY_IDS[options.role], *usual, flag="--id-column")


def _as_matrix(array: Array, scan: Scan) -> Array:
    """Check the shape before anything is read. A 1-D array is one vector."""
    shape, limit = array.shape, scan.options.max_dim
    if len(shape) not in (1, 2) or min(shape) < 0:
        raise InvalidInput(f": expected a row for each vector, but the shape is {shape}.", 1)
    if scan.options.role != "results" and shape[-1] > limit:
        raise InvalidInput(f": dimension {shape[-1]:,} is above the limit of {limit:,}.", 1)
    if shape[-1] == 0 and scan.options.role != "results":
        raise InvalidInput(": the vectors are empty.", 1)
    if len(shape) == 2:
        return array
    return Array((1, *shape), array.itemsize, lambda *_: array.read(0, shape[0])[np.newaxis])


def array_batches(
    arrays: Mapping[str, Array], scan: Scan, *, settled: bool = True
) -> Iterator[Batch]:
    counts = {array.shape[0] for array in arrays.values()}
    if len(counts) != 1:
        lengths = ", ".join(f"{name} has {array.shape[0]:,}" for name, array in arrays.items())
        raise InvalidInput(f": the arrays must have one length, but {lengths or 'there is none'}.")
    total = counts.pop()
    wanted = {name: arrays[name] for name in (arrays if scan.only is None else scan.only)}
    row_bytes = sum(math.prod(array.shape[1:]) * array.itemsize for array in wanted.values())
    step = max(1, scan.block_bytes // max(row_bytes, 8) if scan.block_bytes else total)
    for start in range(0, total, step):
        stop = min(start + step, total)
        columns = {name: array.read(start, stop) for name, array in wanted.items()}
        yield Batch(columns, stop - start, settled=settled, total=total)
