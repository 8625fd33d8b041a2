"""A lock for many searches or one write."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

Outcome = TypeVar("Outcome")


class SharedLock:
    """A waiting writer holds new readers back, so it never starves.

    Ctrl-C can cut short an `__exit__` that is written in Python, which would leave the lock held
    for ever. So the work is passed in, and only built-in locks are held around it.
    """

    def __init__(self) -> None:
        self._entrance = threading.Lock()
        self._readers: set[threading.Lock] = set()  # Each holds its own while it works.
        self._is_torn = False

    def shared(self, work: Callable[..., Outcome], *arguments: object) -> Outcome:
        own = threading.Lock()
        with own:
            with self._entrance:
                self._refuse_if_torn()
                self._readers.add(own)
            try:
                return work(*arguments)
            finally:
                self._readers.discard(own)

    def exclusive(self, work: Callable[[], None]) -> None:
        with self._entrance:
            self._refuse_if_torn()
            for reader in self._readers.copy():
                with reader:
                    self._readers.discard(reader)
            work()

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
