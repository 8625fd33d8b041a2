"""Parsing the next few batches on other cores. Arrow does its part without the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_In = TypeVar("_In")
_Out = TypeVar("_Out")


def map_ahead(
    function: Callable[[_In], _Out], inputs: Iterable[_In], threads: int
) -> Iterator[_Out]:
    """Like `map`, with a bounded number of results made early. The first needs no thread."""
    remaining = iter(inputs)
    for first in remaining:
        yield function(first)
        if threads > 1:
            break
    for second in remaining:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(threads) as pool:
            pending = deque([pool.submit(function, second)])
            for item in remaining:
                pending.append(pool.submit(function, item))
                if len(pending) > threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
