"""The definition of a right answer: exact integer arithmetic, rounded once, then a plain sort.

Every faster path is tested against this one, and falls back on `score` when in doubt.
"""

import math
from collections.abc import Sequence
from operator import lshift, mul
from typing import Any

import numpy as np

from rankproof.contract.ids import Id
from rankproof.contract.items import Candidates, item_place, split_items
from rankproof.contract.request import Metric, Request, direction
from rankproof.contract.results import Hit, overflow_error
from rankproof.contract.vectors import as_matrix, as_vector, check_values

Exact = tuple[list[int], int]
"""A vector as integer numerators over one common denominator."""


def search(
    query: Any,
    candidates: Candidates,
    k: int = 10,
    threshold: float | None = None,
    *,
    metric: Metric = "cosine",
    buckets: int | None = None,
) -> list[Hit]:
    request = Request(metric, k, threshold, buckets)
    ids, vectors = split_items(candidates)
    matrix = as_matrix(vectors, item_place(ids))
    check_values(matrix, metric, item_place(ids))
    exact_query = exact(as_vector(query, metric, dim=matrix.shape[1]))

    scores = [score(metric, exact_query, exact(vector)) for vector in matrix]
    hits = [Hit(ids[position], scores[position]) for position in rank(scores, ids, request)]
    for hit in hits:
        if math.isinf(hit.score):
            raise overflow_error("query", hit.id)
    return hits


def rank(scores: Sequence[float], ids: Sequence[Id], request: Request) -> list[int]:
    """The positions of the hits: those that meet the threshold, best first, ties by id."""
    sign = direction(request.metric)

    def qualifies(position: int) -> bool:
        return request.threshold is None or sign * scores[position] >= sign * request.threshold

    def order(position: int) -> tuple[float, Id]:
        value = scores[position]
        if request.buckets:
            value *= request.buckets
            value = value if math.isinf(value) else math.floor(value)
        return -sign * value, ids[position]

    return sorted(filter(qualifies, range(len(scores))), key=order)[: request.k]


def exact(vector: Any) -> Exact:
    # Each element is an integer of 53 bits, divided by a power of two.
    fractions, exponents = np.frexp(np.asarray(vector, np.float64))
    integers, powers = (fractions * 2**53).astype(np.int64), 53 - exponents
    common = max(0, *powers.tolist())
    return list(map(lshift, integers.tolist(), (common - powers).tolist())), 2**common


def score(metric: Metric, query: Exact, candidate: Exact) -> float:
    """The true score, rounded to the nearest float64; infinite if it is beyond the largest."""
    (q, q_denominator), (c, c_denominator) = query, candidate
    denominator = q_denominator * c_denominator
    if metric == "l2":
        gaps = [a * c_denominator - b * q_denominator for a, b in zip(q, c, strict=True)]
        return square_root(_dot(gaps, gaps), denominator**2)
    product = _dot(q, c)
    if metric == "dot":
        size = quotient(abs(product), denominator)
    else:
        size = square_root(product**2, _dot(q, q) * _dot(c, c))
    return size if product >= 0 else 0.0 - size  # Never -0.0.


def _dot(left: list[int], right: list[int]) -> int:
    return int(sum(map(mul, left, right)))


def quotient(numerator: int, denominator: int) -> float:
    try:
        return numerator / denominator  # Python rounds this correctly, subnormals included.
    except OverflowError:
        return math.inf


def square_root(numerator: int, denominator: int) -> float:
    # Take the root to 64 bits or more, and set its last bit if anything was cut off. It then lies
    # on the same side of every 53-bit rounding boundary as the true root.
    shift = max(0, 65 + (denominator.bit_length() - numerator.bit_length()) // 2)
    scaled = numerator << 2 * shift
    root = math.isqrt(scaled // denominator)
    if root * root * denominator != scaled:
        root |= 1
    return quotient(root, 1 << shift)
