"""Parquet, and Arrow's own file and stream formats."""

import mmap
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from rankproof.contract import InvalidInput
from rankproof.files import names
from rankproof.files.batch import INDEX, SAMPLE_ROWS, Batch, Scan
from rankproof.files.options import BATCH_BYTES, MAX_ROW_BYTES
from rankproof.files.sources import file_bytes, is_local, open_binary
from rankproof.files.threads import map_ahead, read_ahead


@contextmanager
def _open(path: str) -> Iterator[Any]:
    """Not mapped: the pages of a map stay resident."""
    if is_local(path):
        with pa.OSFile(path) as file:
            yield file
    else:
        with open_binary(path) as remote:
            yield pa.PythonFile(remote, "r")


def read_parquet(scan: Scan) -> Iterator[Batch]:
    from pyarrow.parquet import ParquetFile

    with _open(scan.path) as file:
        parquet = ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        schema, total = parquet.schema_arrow, parquet.metadata.num_rows
        only = scan.only and [name for name in scan.only if name in schema.names]
        if only == []:
            rows = BATCH_BYTES // 8
            parts = ((start, min(rows, total - start)) for start in range(0, total, rows))
            yield from (_batch({}, size, schema, start, total) for start, size in parts)
            return
        # Small batches decode within the processor's cache, which is faster than one large read.
        row_bytes, group_bytes = _largest(parquet.metadata, only)
        rows = max(SAMPLE_ROWS, BATCH_BYTES // row_bytes)
        start, local = 0, is_local(scan.path)

        def read_group(group: int) -> list[Any]:
            own = ParquetFile(file, metadata=parquet.metadata, pre_buffer=False)
            return list(own.iter_batches(rows, [group], only))

        batches: Iterator[Any]
        groups, threads = range(parquet.num_row_groups), scan.threads(2 * group_bytes)
        if local and min(len(groups), threads) > 1:
            batches = chain.from_iterable(map_ahead(read_group, groups, threads))
        else:
            batches = parquet.iter_batches(rows, columns=only, use_threads=local)
            if local and total > 2 * rows and scan.threads() > 1:
                batches = read_ahead(batches)
        for part in batches:
            part.validate(full=True)  # Parquet's reader takes any bytes for a string.
            yield _batch(_columns(part), len(part), schema, start, total)
            start += len(part)
        if start != total:
            raise InvalidInput(
                f": the footer promises {total:,} rows, but the file holds {start:,}."
            )


def _largest(metadata: Any, only: list[str] | None) -> tuple[int, int]:
    """About the most bytes that a row takes once decoded, and that a row group does."""
    largest = group_bytes = 64
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        chunks = map(group.column, range(group.num_columns))
        size = sum(
            max(chunk.total_uncompressed_size, 4 * chunk.num_values)
            for chunk in chunks
            if only is None or chunk.path_in_schema in only
        )
        largest = max(largest, size // max(group.num_rows, 1))
        group_bytes = max(group_bytes, size)
    if largest > MAX_ROW_BYTES:
        raise InvalidInput(
            f": a row takes {largest:,} bytes, above the limit of {MAX_ROW_BYTES >> 20} MiB."
        )
    return largest, group_bytes


def read_arrow(scan: Scan) -> Iterator[Batch]:
    """One record batch may be the whole file, so it is mapped, and its pages given back in turn."""
    with ExitStack() as stack:
        pages = None
        if is_local(scan.path) and file_bytes(scan.path):
            with open_binary(scan.path) as stored:
                pages = mmap.mmap(stored.fileno(), 0, access=mmap.ACCESS_READ)
        file = pa.BufferReader(pages) if pages else stack.enter_context(_open(scan.path))
        is_stream = file.read(6) != b"ARROW1"
        file.seek(0)
        reader = pa.ipc.open_stream(file) if is_stream else pa.ipc.open_file(file)
        parts = reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
        start = 0
        for part in filter(len, parts):
            part.validate()
            step = max(
                SAMPLE_ROWS, len(part) * (scan.block_bytes or part.nbytes) // (part.nbytes or 1)
            )
            for at in range(0, len(part), step):
                rows = part.slice(at, step)
                rows.validate(full=True)  # Offsets come straight from the file.
                batch = _batch(_columns(rows), len(rows), reader.schema, start, None)
                batch.likely_total = 0 if is_stream else len(part) * reader.num_record_batches
                yield batch
                start += len(rows)
                if pages and scan.block_bytes and hasattr(mmap, "MADV_DONTNEED"):
                    pages.madvise(mmap.MADV_DONTNEED)


def _columns(part: Any) -> dict[str, Any]:
    names.check_distinct(part.schema.names)
    return dict(zip(part.schema.names, part.columns, strict=True))


def _batch(columns: dict[str, Any], size: int, schema: Any, start: int, total: int | None) -> Batch:
    """pandas stores an evenly spaced index as a range, in the schema. It is a column too."""
    for index in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict):
            labels = range(index["start"], index["stop"], index["step"])
            if total in (None, len(labels)) and start + size <= len(labels):
                own = labels[start : start + size]
                name = str(index["name"] or INDEX)
                columns.setdefault(name, np.arange(own.start, own.stop, own.step))
    return Batch(columns, size, total=total)
