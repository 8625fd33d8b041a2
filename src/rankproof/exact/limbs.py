"""Exact scores from a few matrix products, without Numba.

Each vector is cut into limbs: whole numbers so short that float64 sums their products exactly, in
any order. Only those few sums are then put together as Python integers.
"""

from typing import Any

import numpy as np

from rankproof.contract import Matrix, Metric, Vector, reference

_MOST_LIMBS = 6


def limb_scores(query: Vector, vectors: Matrix, metric: Metric) -> list[float] | None:
    """The reference's score for each row, or None if one vector's elements differ too much."""
    rows = np.concatenate([query[np.newaxis], vectors], dtype=np.float64)
    bits = (53 - len(query).bit_length()) // 2
    _, exponents = np.frexp(np.abs(rows).max(axis=1, keepdims=True))
    with np.errstate(under="ignore"):
        rest = np.ldexp(rows, -exponents)
    if np.count_nonzero(rest) != np.count_nonzero(rows):
        return None
    parts: list[Matrix] = []
    while not parts or rest.any():
        if len(parts) == _MOST_LIMBS:
            return None
        rest *= 2.0**bits
        parts.append(np.trunc(rest))
        rest -= parts[-1]
    limbs = np.stack(parts, axis=1)
    products = _joined(limbs @ limbs[0].T, bits)
    squares = _joined(limbs @ limbs.transpose(0, 2, 1), bits)
    powers = (exponents[:, 0] - bits * len(parts)).tolist()
    return [
        _score(metric, squares[0], product, square, powers[0], power)
        for product, square, power in zip(products[1:], squares[1:], powers[1:], strict=True)
    ]


def _joined(sums: Any, bits: int) -> list[int]:
    """For each row, the integer whose limb-by-limb products are `sums[row]`."""
    places = range(sums.shape[1])[::-1]
    weights = np.array([1 << bits * (i + j) for i in places for j in places], object)
    return list(sums.astype(np.int64).reshape(len(sums), -1).astype(object) @ weights)


def _score(metric: Metric, qq: int, qc: int, cc: int, q_power: int, c_power: int) -> float:
    """From the inner products of integer vectors q and c, which stand for q·2^power, c·2^power."""
    if metric == "cosine":
        size = reference.square_root(qc**2, qq * cc)
    else:
        unit = min(q_power, c_power, 0)
        q_shift, c_shift, denominator = q_power - unit, c_power - unit, 1 << -2 * unit
        qc <<= q_shift + c_shift
        if metric == "l2":
            square = (qq << 2 * q_shift) - 2 * qc + (cc << 2 * c_shift)
            return reference.square_root(square, denominator)
        size = reference.quotient(abs(qc), denominator)
    return size if qc >= 0 else 0.0 - size  # Never -0.0.
