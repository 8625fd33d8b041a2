"""Running work on every core. Kernels release the GIL, so threads are enough."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from numbers import Integral
from typing import TypeVar

from rankproof.contract import InvalidInput

Task = TypeVar("Task")


def thread_count(wanted: int | None = None) -> int:
    """`wanted`, validated, or else the number of cores that this process may use."""
    if wanted is not None:
        if not isinstance(wanted, Integral) or wanted < 1:
            raise InvalidInput(f"threads: {wanted!r} is not a whole number of 1 or more.")
        return int(wanted)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(thread_count(), 8), thread_name_prefix="rankproof")


if hasattr(os, "register_at_fork"):  # A child process inherits the pool, but not its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


def run_all(
    work: Callable[[Task], object],
    tasks: Sequence[Task],
    threads: int,
    abort: Callable[[], object] | None = None,
) -> None:
    """Call `work` on each task. The caller's thread works too, which saves waking another.

    A kernel can't see Ctrl-C. So for long tasks the caller only waits, and then calls `abort`.
    """
    pending = list(reversed(tasks))

    def drain() -> None:
        try:
            while True:
                try:
                    task = pending.pop()
                except IndexError:
                    return
                work(task)
        finally:
            pending.clear()  # After an error or Ctrl-C, the other threads stop too.

    helpers: list[Future[None]] = []
    try:
        for _ in range(min(threads, len(tasks)) - (abort is None)):
            helpers.append(_pool().submit(drain))
        if abort is None:
            drain()
        for helper in helpers:
            if abort or not helper.cancel():
                helper.result()
    except BaseException:
        pending.clear()
        if abort:
            abort()
        wait([helper for helper in helpers if not helper.cancel()])
        raise
