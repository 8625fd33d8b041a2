"""The true score of one pair, rounded once.

Sums are kept as (high, low, error): the true value is within `error` of high + low.
A loop over one vector fetches an `upcoming` one as it goes, so as never to wait for memory.
"""

import math
from typing import Any

import numpy as np
from numba import objmode

from rankproof.contract import METRICS
from rankproof.exact.kernels.compiling import calls_python, inline, kernel, routine, variable
from rankproof.exact.kernels.encoding import COSINE, DOT, L2
from rankproof.exact.kernels.lanes import (
    WIDTH,
    Array,
    Lanes,
    fused,
    lane,
    load,
    load_pairs,
    magnitude,
    prefetch,
    total,
    where_less,
    zeros,
)
from rankproof.exact.plain import exact_scores

Sum = tuple[float, float, float]
_SMALL, _LARGE = 2.0**-400, 2.0**400  # Products of values between these keep all their bits.


@kernel
def score_pairs(
    queries: Array, query_rows: Array, vectors: Array, metric: int, scores: Array
) -> None:
    length = (0.0, 0.0, 0.0)
    for row in range(len(vectors)):
        query = queries[query_rows[row]]
        if row == 0 or query_rows[row] != query_rows[row - 1]:
            length = query_length(query)
        vector = vectors[row]
        squares = plain_sums(query, vector, vector, metric)[1]
        scores[row] = exact_score(query, length, vector, squares, vector, metric)


@routine
def query_length(query: Array) -> Sum:
    squares = plain_sums(query, query, query, variable(DOT))[1]
    return _square_root(_products(query, query, query, squares, 0.0)[0])


@inline
def plain_sums(query: Array, vector: Array, upcoming: Array, metric: int) -> tuple[float, float]:
    """In float64: query · vector, and the squared length of vector or, under l2, of their gap."""
    products = next_products = squares = next_squares = zeros()
    for start in range(0, len(query), 2 * WIDTH):
        _fetch(upcoming, start)
        left, right, next_left, next_right = load_pairs(query, start, vector)
        if metric == L2:
            right, next_right = right - left, next_right - next_left
        else:
            products = fused(left, right, products)
            next_products = fused(next_left, next_right, next_products)
        squares = fused(right, right, squares)
        next_squares = fused(next_right, next_right, next_squares)
    return total(products + next_products), total(squares + next_squares)


@inline
def best_possible(product: float, squares: float, length: Sum, dim: int, metric: int) -> float:
    """An upper bound on the signed score, from `plain_sums`."""
    error, size = (dim + 8) * 2.0**-51, math.sqrt(squares)
    if not _SMALL < size < _LARGE:
        return np.inf
    if metric == L2:
        return -size * (1 - error)
    size *= length[0]  # NaN if the query's length is out of range, and then nothing is ruled out.
    return product / size + error if metric == COSINE else product + error * size


@inline
def exact_score(
    query: Array, length: Sum, vector: Array, squares: float, upcoming: Array, metric: int
) -> float:
    """`squares` is from `plain_sums`."""
    if not _SMALL**2 < squares < _LARGE**2:
        squares = np.nan
    if metric == L2:
        value = _square_root(_squared_distance(query, vector, upcoming, squares))
    else:
        size = length[0] * math.sqrt(squares)
        value, own = _products(query, vector, upcoming, size, squares * (metric == COSINE))
        if metric == COSINE:
            value = _quotient(value, length, _square_root(own))
    high, low, error = value
    error = 2 * error + abs(low) * 2.0**-51
    score = high + (low - error)
    if score == high + (low + error) and abs(score) < np.inf:
        return score
    # Exact zeros and exact midpoints are common, and no error bound can settle them.
    score = _lossless_sum(query, vector, metric)
    if score == 0 or (metric == DOT and abs(score) < np.inf):
        return score + 0.0
    return _by_integers(query, vector, metric)


@calls_python
def _by_integers(query: Array, vector: Array, metric: int) -> float:
    with objmode(score="float64"):
        score = _reference_score(query, vector, metric)
    return score


def _reference_score(query: Array, vector: Array, metric: int) -> float:
    return exact_scores(query, vector[np.newaxis], METRICS[metric])[0]


@inline
def _two_sum(left: Any, right: Any) -> tuple[Any, Any]:
    """The rounded sum, and exactly what the rounding lost."""
    rounded = left + right
    part = rounded - left
    return rounded, (left - (rounded - part)) + (right - part)


@inline
def _two_product(left: Any, right: Any) -> tuple[Any, Any]:
    rounded = left * right
    return rounded, fused(left, right, rounded * -1.0)


@inline
def _fetch(upcoming: Array, start: int) -> None:
    prefetch(upcoming, start)
    prefetch(upcoming, start + WIDTH)


@inline
def _start(size: float) -> tuple[Lanes, Lanes]:
    """A sum of products whose sizes total about `size` at most.

    It starts so high that it never doubles or halves, which makes each of its steps exact.
    """
    return zeros() + 4 * size, zeros()


@inline
def _add_product(sums: Any, left: Lanes, right: Lanes) -> tuple[Lanes, Lanes]:
    high = fused(left, right, sums[0])
    return high, sums[1] + fused(left, right, sums[0] - high)


@inline
def _finish(even: Any, odd: Any, size: float, dim: int) -> Sum:
    high = total((even[0] - 4 * size) + (odd[0] - 4 * size))
    high, low = _two_sum(high, total(even[1] + odd[1]))
    return high, low, size * (dim + 16) ** 2 * 2.0**-105 + 2.0**-1000  # The last is for underflow.


@inline
def _products(
    query: Array, vector: Array, upcoming: Array, size: float, squares: float
) -> tuple[Sum, Sum]:
    """query · vector and, unless `squares` is 0, vector · vector."""
    even = odd = _start(size)
    own_even = own_odd = _start(squares)
    for start in range(0, len(query), 2 * WIDTH):
        _fetch(upcoming, start)
        left, right, next_left, next_right = load_pairs(query, start, vector)
        even, odd = _add_product(even, left, right), _add_product(odd, next_left, next_right)
        if squares:
            own_even = _add_product(own_even, right, right)
            own_odd = _add_product(own_odd, next_right, next_right)
    return _finish(even, odd, size, len(query)), _finish(own_even, own_odd, squares, len(query))


@inline
def _squared_distance(query: Array, vector: Array, upcoming: Array, squares: float) -> Sum:
    even = odd = _start(squares)
    for start in range(0, len(query), 2 * WIDTH):
        _fetch(upcoming, start)
        left, right, next_left, next_right = load_pairs(query, start, vector)
        even, odd = _add_gap(even, left, right), _add_gap(odd, next_left, next_right)
    return _finish(even, odd, squares, len(query))


@inline
def _add_gap(sums: Any, left: Lanes, right: Lanes) -> tuple[Lanes, Lanes]:
    gap, rest = _two_sum(left, right * -1.0)
    high, low = _add_product(sums, gap, gap)
    return high, low + rest * fused(gap, 2.0, rest)


@inline
def _square_root(value: Sum) -> Sum:
    high, low, error = value
    if not _SMALL < high < _LARGE:
        return np.nan, np.nan, np.nan
    root = math.sqrt(high)
    return root, (fused(-root, root, high) + low) / (2 * root), error / root + root * 2.0**-100


@inline
def _quotient(value: Sum, left: Sum, right: Sum) -> Sum:
    """value / (left * right)."""
    if not abs(value[0]) > _SMALL:
        return np.nan, np.nan, np.nan
    divisor, divisor_low = _two_product(left[0], right[0])
    divisor_low += left[0] * right[1] + left[1] * right[0]
    high = value[0] / divisor
    low = (fused(-high, divisor, value[0]) + value[1] - high * divisor_low) / divisor
    relative = left[2] / left[0] + right[2] / right[0] + 2.0**-98
    return high, low, value[2] / divisor + abs(high) * relative


@routine
def _lossless_sum(query: Array, vector: Array, metric: int) -> float:
    """The dot product, rounded once, or NaN if any bit was lost on the way to it.

    Under l2 it is that of the rounded differences, which is 0 just when the vectors are equal.
    """
    high = low = lost = zeros()
    for start in range(0, len(query), WIDTH):
        left, right = load(query, start), load(vector, start)
        if metric == L2:
            left = right = left - right
        product, product_rest = _two_product(left, right)
        high, rest = _two_sum(high, product)
        low, rest = _two_sum(low, rest)
        left, right = magnitude(left), magnitude(right)
        smaller = where_less(left, right, left, right)
        underflow = where_less(magnitude(product), _SMALL**2, smaller, 0.0)
        lost += magnitude(rest) + magnitude(product_rest) + underflow
    sum_high, sum_low, sum_lost = 0.0, 0.0, total(lost)
    for position in range(2 * WIDTH):
        sum_high, carry = _two_sum(
            sum_high, lane(high if position < WIDTH else low, position % WIDTH)
        )
        sum_low, carry = _two_sum(sum_low, carry)
        sum_lost += abs(carry)
    return float(sum_high + sum_low) if sum_lost == 0 else np.nan
