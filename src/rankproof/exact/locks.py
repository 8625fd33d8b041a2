"""A lock for many searches or one write."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class SharedLock:
    """`with lock:` is shared. A waiting writer holds new readers back, so it never starves."""

    def __init__(self) -> None:
        self._entrance = threading.Lock()
        self._readers: list[None] = []  # Appending and popping are atomic.
        self._emptied = threading.Event()
        self._is_torn = False

    def __enter__(self) -> None:
        with self._entrance:
            self._refuse_if_torn()
            self._readers.append(None)

    def __exit__(self, *_: object) -> None:
        self._readers.pop()
        if self._entrance.locked():
            self._emptied.set()

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        with self._entrance:
            self._refuse_if_torn()
            while self._readers:
                self._emptied.wait()
                self._emptied.clear()
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Changes that must happen together. Ctrl-C waits for them; after any other failure
        among them, such as running out of memory, the lock can never be taken again.
        """
        handler = signal.getsignal(signal.SIGINT)
        defers = callable(handler) and threading.current_thread() is threading.main_thread()
        interrupts: list[int] = []
        if defers:
            signal.signal(signal.SIGINT, lambda number, _: interrupts.append(number))
        try:
            self._is_torn = True
            yield
            self._is_torn = False
        finally:
            if defers:
                signal.signal(signal.SIGINT, handler)
            if interrupts:
                signal.raise_signal(signal.SIGINT)

    def _refuse_if_torn(self) -> None:
        if self._is_torn:
            raise RuntimeError("A write to this index failed halfway. Build the index again.")

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return SharedLock, ()
