"""Parsing the next few batches on other cores. Arrow does its part without the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

_In = TypeVar("_In")
_Out = TypeVar("_Out")


def map_ahead(
    function: Callable[[_In], _Out], inputs: Iterable[_In], threads: int
) -> Iterator[_Out]:
    """Like `map`, with a bounded number of results made early. A lone input needs no thread."""
    remaining = iter(inputs)
    head = deque(islice(remaining, 2 if threads > 1 else 0))
    if len(head) < 2:
        yield from map(function, chain(head, remaining))
        return
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(threads)
    try:
        pending = deque(pool.submit(function, head.popleft()) for _ in range(2))
        for item in remaining:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:  # The collector may run this on any thread, and under any lock, so it must not wait.
        pool.shutdown(wait=False, cancel_futures=True)
