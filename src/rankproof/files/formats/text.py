"""Text files, decompressed and decoded, in chunks of whole lines."""

import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from importlib import import_module
from typing import Any

from rankproof.contract import InvalidInput
from rankproof.files.options import BATCH_BYTES, MAX_ROW_BYTES
from rankproof.files.sources import is_local, open_binary, suffixes

STREAM_MODULES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_ARROW_CODECS = {".zst": "zstd", ".lz4": "lz4"}


def text_chunks(path: str, line_limit: int = MAX_ROW_BYTES) -> Iterator[str]:
    """Each chunk ends where a line does, and every line ending becomes "\\n"."""
    with ExitStack() as stack:
        binary = _decompressed(path, stack)
        text = io.TextIOWrapper(binary, json.detect_encoding(binary.peek(4)[:4]))
        while chunk := text.read(BATCH_BYTES):
            pieces, length = [chunk], len(chunk) - chunk.rfind("\n") - 1
            while not pieces[-1].endswith("\n") and (rest := text.readline(BATCH_BYTES)):
                pieces.append(rest)
                length += len(rest)
                if length > line_limit:
                    raise InvalidInput(
                        f": a line is longer than the limit of {line_limit >> 20} MiB."
                    )
            yield "".join(pieces)


def _decompressed(path: str, stack: ExitStack) -> Any:
    compression = suffixes(path)[1]
    file: Any = stack.enter_context(open_binary(path, seekable=compression == ".zip"))
    if compression in STREAM_MODULES:
        return stack.enter_context(import_module(STREAM_MODULES[compression]).open(file))
    if compression == ".zip":
        archive = stack.enter_context(zipfile.ZipFile(file))
        members = [n for n in archive.namelist() if not n.startswith("__MACOSX") and n[-1] != "/"]
        if len(members) != 1:
            raise InvalidInput(f": the archive holds {len(members)} files, not one. Unpack it.")
        return stack.enter_context(archive.open(members[0]))
    if is_local(path) and not compression:
        return file
    import pyarrow as pa

    stream = pa.input_stream(pa.PythonFile(file, "r"), _ARROW_CODECS.get(compression))
    return io.BufferedReader(stream)


def split_lines(chunk: str) -> list[str]:
    """Unlike `str.splitlines`, this leaves U+2028 and its kin inside their lines."""
    if "\n" in chunk[:256]:
        return chunk.removesuffix("\n").split("\n")
    lines, start = [], 0  # `find` passes over long lines many times faster than `split`.
    while (end := chunk.find("\n", start)) >= 0:
        lines.append(chunk[start:end])
        start = end + 1
    return [*lines, chunk[start:]] if start < len(chunk) or not lines else lines
