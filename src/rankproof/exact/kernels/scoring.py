"""The true score of one pair, rounded once.

Sums are kept as (high, low, error): the true value is within `error` of high + low.
"""

import math
from typing import Any

import numpy as np
from numba import objmode

from rankproof.contract import METRICS
from rankproof.exact.kernels.compiling import calls_python, inline, kernel, routine
from rankproof.exact.kernels.encoding import COSINE, DOT, L2, Array
from rankproof.exact.kernels.lanes import (
    WIDTH,
    Lanes,
    fused,
    lane,
    load,
    magnitude,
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
        scores[row] = exact_score(query, length, vectors[row], metric)


@routine
def query_length(query: Array) -> Sum:
    return _square_root(_products(query, query, np.bool_(False))[0])


@routine
def best_possible(query: Array, length: Sum, vector: Array, metric: int) -> float:
    """An upper bound on the signed score, from plain float64."""
    products = squares = zeros()
    for start in range(0, len(query), WIDTH):
        left, right = load(query, start), load(vector, start)
        products = fused(left, right, products)
        if metric == L2:
            right = right - left
        squares = fused(right, right, squares)
    error = (len(query) + 8) * 2.0**-51
    size = math.sqrt(total(squares))
    if not _SMALL < size < _LARGE:
        return np.inf
    if metric == L2:
        return -size * (1 - error)
    size *= length[0]  # NaN if the query's length is out of range, and then nothing is ruled out.
    return float(
        total(products) / size + error if metric == COSINE else total(products) + error * size
    )


@routine
def exact_score(query: Array, length: Sum, vector: Array, metric: int) -> float:
    if metric == L2:
        value = _square_root(_squared_distance(query, vector))
    else:
        value, squares = _products(query, vector, metric == COSINE)
        if metric == COSINE:
            value = _quotient(value, length, _square_root(squares))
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
def _add_product(sums: Any, left: Lanes, right: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Add left * right to (high, low, the total size of everything in low)."""
    product, product_rest = _two_product(left, right)
    high, rest = _two_sum(sums[0], product)
    rest += product_rest
    return high, sums[1] + rest, sums[2] + magnitude(rest)


@inline
def _fold(sums: Any, dim: int) -> Sum:
    high, low, size = 0.0, total(sums[1]), total(sums[2])
    for position in range(WIDTH):
        high, rest = _two_sum(high, lane(sums[0], position))
        low += rest
        size += abs(rest)
    high, low = _two_sum(high, low)
    return high, low, size * (dim + 16) * 2.0**-52 + 2.0**-1000  # The last part is for underflow.


@routine
def _products(query: Array, vector: Array, with_squares: Any) -> tuple[Sum, Sum]:
    """query · vector, and if it is wanted, vector · vector."""
    products = squares = (zeros(), zeros(), zeros())
    for start in range(0, len(query), WIDTH):
        values = load(vector, start)
        products = _add_product(products, load(query, start), values)
        if with_squares:
            squares = _add_product(squares, values, values)
    return _fold(products, len(query)), _fold(squares, len(query))


@routine
def _squared_distance(query: Array, vector: Array) -> Sum:
    sums = (zeros(), zeros(), zeros())
    for start in range(0, len(query), WIDTH):
        gap, gap_rest = _two_sum(load(query, start), load(vector, start) * -1.0)
        high, low, size = _add_product(sums, gap, gap)
        cross = gap_rest * fused(gap, 2.0, gap_rest)
        sums = high, low + cross, size + magnitude(cross)
    return _fold(sums, len(query))


@routine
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
