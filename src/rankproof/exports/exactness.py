"""Whether a score is exactly computable, which every exported one has to be.

It is, if multiplying, summing in any order, dividing and taking roots reach it to the last bit, in
any format that has `bits` bits or more and holds the vectors.
"""

import math

import numpy as np

from rankproof.contract import Metric, Vector

_LOST = 2.0**-54
"""A term this much smaller than another leaves no trace in their sum, even in float64."""


def is_exact(metric: Metric, query: Vector, item: Vector, score: float, bits: int) -> bool:
    """`score` is the true one."""
    if (np.ldexp(np.frexp([query, item])[0], bits) % 1).any():
        return False
    if metric == "l2":
        gaps, shift = _scaled(query - item)
        return _is_root(gaps, math.ldexp(score, -shift), bits)
    (query, query_shift), (item, item_shift) = _scaled(query), _scaled(item)
    product = _exact_sum(query * item, bits)
    if metric == "dot":
        return product == math.ldexp(score, -query_shift - item_shift)
    return product == score * _exact_length(query, bits) * _exact_length(item, bits)


def _scaled(vector: Vector) -> tuple[Vector, int]:
    _, shift = math.frexp(abs(vector).max())
    return np.ldexp(vector, -shift), shift


def _exact_sum(terms: Vector, bits: int) -> float:
    """NaN unless every partial sum fits in `bits` bits."""
    terms = terms[abs(terms) > _LOST * abs(terms).max()]
    fraction, exponent = math.frexp(abs(terms).sum())
    steps = np.ldexp(terms, bits - exponent + (fraction == 0.5))
    return math.nan if (steps % 1).any() else float(terms.sum())


def _is_root(vector: Vector, length: float, bits: int) -> bool:
    fits = not math.ldexp(math.frexp(length)[0], bits // 2 + 1) % 1
    return fits and _exact_sum(vector * vector, bits) == length * length


def _exact_length(vector: Vector, bits: int) -> float:
    """NaN unless dividing by the length, or by the largest element, loses nothing."""
    largest, length = float(abs(vector).max()), math.hypot(*vector.tolist())
    if np.count_nonzero(vector * vector > _LOST * largest**2) == 1:
        return largest if length == largest else math.nan  # The root of a rounded square is exact.
    are_powers_of_two = math.frexp(largest)[0] == math.frexp(length)[0] == 0.5
    return length if are_powers_of_two and _is_root(vector, length, bits) else math.nan
