"""Progress on stderr, shown only once work has turned out to be long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 1.0
_SECONDS_BETWEEN_LOG_LINES = 10.0


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int | None], None]]:
    """Yield a function to call with the work done so far, and the total if it is known."""
    on_terminal = sys.stderr.isatty()
    due = time.monotonic() + _QUIET_SECONDS
    shown = False

    def report(done: int, total: int | None) -> None:
        nonlocal due, shown
        if time.monotonic() < due:
            return
        due = time.monotonic() + (0.1 if on_terminal else _SECONDS_BETWEEN_LOG_LINES)
        shown = True
        amount = f"{done:,} of {total:,} ({done / total:.0%})" if total else f"{done:,}"
        print(f"{label}: {amount}", end="\r" if on_terminal else "\n", file=sys.stderr, flush=True)

    try:
        yield report
    finally:
        if shown and on_terminal:
            print("\x1b[K", end="", file=sys.stderr, flush=True)
