"""A lock for many searches or one write."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class SharedLock:
    """`with lock:` is shared. A waiting writer holds new readers back, so it never starves."""

    def __init__(self) -> None:
        self._entrance = threading.Lock()
        self._readers: list[None] = []  # Appending and popping are atomic.
        self._emptied = threading.Event()

    def __enter__(self) -> None:
        with self._entrance:
            self._readers.append(None)

    def __exit__(self, *_: object) -> None:
        self._readers.pop()
        if self._entrance.locked():
            self._emptied.set()

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        with self._entrance:
            while self._readers:
                self._emptied.wait()
                self._emptied.clear()
            yield

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return SharedLock, ()
