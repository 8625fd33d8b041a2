"""Keeping the best k: roughly, among bounds, and exactly, among scored hits."""

from typing import NamedTuple

import numpy as np

from rankproof.exact.kernels.compiling import inline, routine, variable
from rankproof.exact.kernels.cuts import order_key
from rankproof.exact.kernels.encoding import Array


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
    for value in values:
        low, high = min(low, value), max(high, value)
    for _ in range(24):
        middle = np.float32(0.5) * (low + high)
        count = np.int32(0)
        for position in range(len(values)):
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
def sink(
    scores: Array, rows: Array, count: int, at: int, score: float, row: int, order: Order
) -> None:
    """Put a hit into a heap that has its worst hit on top, starting from the hole `at`."""
    while 2 * at + 1 < count:
        child = 2 * at + 1
        if child + 1 < count:
            child += ranks_before(
                scores[child], rows[child], scores[child + 1], rows[child + 1], order
            )
        if not ranks_before(score, row, scores[child], rows[child], order):
            break
        scores[at], rows[at] = scores[child], rows[child]
        at = child
    scores[at], rows[at] = score, row


@routine
def make_heap(scores: Array, rows: Array, count: int, order: Order) -> None:
    for at in range(count // 2 - 1, -1, -1):
        sink(scores, rows, count, at, scores[at], rows[at], order)


@routine
def sort_best_first(scores: Array, rows: Array, count: int, order: Order) -> None:
    make_heap(scores, rows, count, order)
    for last in range(count - 1, 0, -1):
        score, row = scores[last], rows[last]
        scores[last], rows[last] = scores[0], rows[0]
        sink(scores, rows, last, variable(0), score, row, order)
