"""Parsing the next few batches on other cores. Arrow does its part without the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, count, islice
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
    yield from _in_pool(function, chain((head.popleft() for _ in range(2)), remaining), threads)


def read_ahead(items: Iterator[_Out]) -> Iterator[_Out]:
    """The items, of which none is None, made one by one on another thread."""
    for item in _in_pool(lambda _: next(items, None), count(), 1):
        if item is None:
            return
        yield item


def _in_pool(
    function: Callable[[_In], _Out], inputs: Iterable[_In], threads: int
) -> Iterator[_Out]:
    from concurrent.futures import Future, ThreadPoolExecutor

    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[_Out]] = deque()
    try:
        for item in inputs:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:  # The collector may run this on any thread, and under any lock, so it must not wait.
        pool.shutdown(wait=False, cancel_futures=True)
