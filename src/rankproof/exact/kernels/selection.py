"""Keeping the best k: roughly, among bounds, and exactly, among scored hits."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from rankproof.exact.kernels.compiling import inline, routine, variable
from rankproof.exact.kernels.cuts import order_key
from rankproof.exact.kernels.lanes import Array, least_of, pick

_COUNTED = 256  # Up to here, comparing every two hits is the quickest sort.
Hits = tuple[Array, Array]
"""Signed scores, and their rows."""


class Order(NamedTuple):
    metric: int
    buckets: float
    id_ranks: Array
    """Ascends with each row's id. Empty if the ids are the row numbers."""


@routine
def reached_by(values: Array, k: int) -> float:
    """A value that at least k of `values` reach, and not many more.

    Bisection only counts, which vectorises. Quickselect would mispredict every other branch.
    """
    low = high = values[0]
    for position in range(uint64(len(values))):
        low, high = least_of(low, values[position]), -least_of(-high, -values[position])
    for _ in range(24):
        middle = np.float32(0.5) * (low + high)
        count = np.int32(0)
        for position in range(uint64(len(values))):
            count = np.int32(count + (values[position] >= middle))
        if count < k:
            high = middle
        else:
            low = middle
            if count <= k + k // 16:
                break
    return float(low)


@inline
def ranks_before(score: float, row: int, other: float, other_row: int, order: Order) -> bool:
    key = order_key(score, order.metric, order.buckets)
    other_key = order_key(other, order.metric, order.buckets)
    if key != other_key:
        return not key < other_key  # A bound of NaN rules nothing out.
    if len(order.id_ranks):
        return bool(order.id_ranks[row] < order.id_ranks[other_row])
    return row < other_row


@routine
def sort_best_first(hits: Hits, spare: Hits, count: int, order: Order) -> None:
    """A merge sort, which unlike a heap can do without unpredictable branches."""
    source, target, width, passes = hits, spare, 1, 0
    if count <= _COUNTED and not order.buckets and _place_by_counting(hits, spare, count):
        source, target, width, passes = spare, hits, count, 1
    while width < count:
        for start in range(0, count, 2 * width):
            middle, stop = min(start + width, count), min(start + 2 * width, count)
            _merge(source, target, start, middle, stop, order)
        source, target, width, passes = target, source, 2 * width, passes + 1
    if passes % 2:
        _merge(source, target, variable(0), count, count, order)


@inline
def _place_by_counting(source: Hits, target: Hits, count: int) -> bool:
    """Put each hit after as many as score higher, which vectorises. False if any two tie."""
    scores, places = source[0], 0
    for one in range(count):
        place = 0
        for other in range(uint64(count)):
            place += scores[other] > scores[one]
        _move(source, one, target, place)
        places += place
    return 2 * places == count * (count - 1)


@inline
def _merge(source: Hits, target: Hits, start: int, middle: int, stop: int, order: Order) -> None:
    left, right, at = start, middle, start
    if middle < stop and _is_before(source, middle, middle - 1, order):
        while (left < middle) & (right < stop):
            is_right = _is_before(source, right, left, order)
            _move(source, pick(is_right, right, left), target, at)
            left, right, at = left + 1 - is_right, right + is_right, at + 1
        left = pick(left < middle, left, right)
    for step in range(stop - at):
        _move(source, left + step, target, at + step)


@inline
def _move(source: Hits, one: int, target: Hits, place: int) -> None:
    old, new = uint64(one), uint64(place)  # Unsigned, so that Numba tests for no negative index.
    target[0][new], target[1][new] = source[0][old], source[1][old]


@inline
def _is_before(hits: Hits, one: int, other: int, order: Order) -> bool:
    (scores, rows), first, second = hits, uint64(one), uint64(other)
    return ranks_before(scores[first], rows[first], scores[second], rows[second], order)
