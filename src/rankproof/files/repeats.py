"""Finding a repeated id among more ids than fit in memory.

Each id leaves a 64-bit fingerprint. Equal fingerprints only raise a suspicion, which the caller
settles by looking at the ids themselves.
"""

import tempfile
from collections.abc import Callable, Iterator
from hashlib import blake2b
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from rankproof.files.ids import PLAIN_INTEGER

Fingerprints = NDArray[np.uint64]
_HELD = 1 << 21
_PARTS = 1 << 10
_SPREAD = np.uint64(0x9E3779B97F4A7C15)  # Odd, so multiplying by it merges no two integers.
_MASK = 2**64 - 1


def fingerprints(ids: list[Any]) -> Fingerprints:
    """The same in every process, and the same for 12 as for "12"."""
    if ids and isinstance(ids[0], int):
        numbers = [item & _MASK for item in ids]
    else:
        numbers = list(map(_text_number, ids))
    return np.array(numbers, np.uint64) * _SPREAD


def local_fingerprints(ids: list[Any]) -> Fingerprints:
    """Much faster, but only good within one process and for ids of one type."""
    return np.fromiter(map(hash, ids), np.int64, len(ids)).view(np.uint64) * _SPREAD


def _text_number(text: str) -> int:
    if text[-1].isdigit() and PLAIN_INTEGER.fullmatch(text):
        return int(text) & _MASK
    return int.from_bytes(blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest())


class Ledger:
    """Fingerprints, kept in sorted runs in a temporary file once there are many."""

    def __init__(self, fingerprint: Callable[[list[Any]], Fingerprints], held: int = _HELD) -> None:
        self.fingerprint = fingerprint
        self._held = held
        self._pending: list[Fingerprints] = []
        self._pending_count = 0
        self._file: IO[bytes] | None = None
        self._runs: list[NDArray[np.intp]] = []

    def add(self, prints: Fingerprints) -> None:
        self._pending.append(prints)
        self._pending_count += len(prints)
        if self._pending_count >= self._held:
            self._spill()

    def _take_pending(self) -> Fingerprints:
        run = np.concatenate([np.empty(0, np.uint64), *self._pending])
        self._pending, self._pending_count = [], 0
        run.sort()
        return run

    def _spill(self) -> None:
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        run = self._take_pending()
        edges = np.arange(_PARTS, dtype=np.uint64) * np.uint64(2**64 // _PARTS)
        self._runs.append(self._file.tell() + 8 * np.append(run.searchsorted(edges), len(run)))
        self._file.write(run.data)

    def _parts(self) -> Iterator[Fingerprints]:
        """Sorted arrays, such that equal fingerprints are in the same one."""
        if self._file is None:
            yield self._take_pending()
            return
        self._spill()
        with self._file as file:
            for part in range(_PARTS):
                data = bytearray()
                for offsets in self._runs:
                    file.seek(offsets[part])
                    data += file.read(offsets[part + 1] - offsets[part])
                yield np.sort(np.frombuffer(data, np.uint64))

    def suspects(self) -> Iterator[Fingerprints]:
        """The fingerprints that were added more than once, a bounded number at a time."""
        for part in self._parts():
            repeated = np.unique(part[1:][part[1:] == part[:-1]])
            for start in range(0, len(repeated), 1 << 16):
                yield repeated[start : start + (1 << 16)]
