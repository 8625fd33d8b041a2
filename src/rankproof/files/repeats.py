"""Finding a repeated id among more ids than fit in memory, by their fingerprints."""

import tempfile
from collections.abc import Iterator
from typing import IO

import numpy as np
from numpy.typing import NDArray

from rankproof.files.fingerprints import Fingerprints

_HELD = 1 << 21
_PARTS = 1 << 10


class Ledger:
    """Fingerprints, kept in sorted runs in a temporary file once there are more than `held`."""

    def __init__(self, held: int = _HELD) -> None:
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
