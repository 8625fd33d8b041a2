"""The base measures. Each is a sum or a maximum of one contribution per dimension."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def contributions(op: str, q: Array, c: Array) -> Array:
    if op in ("cos", "dot"):
        return q * c
    if op == "signs":
        return ((q > 0) == (c > 0)) / q.shape[1]  # type: ignore[no-any-return]
    gaps = q - c
    return np.abs(gaps, out=gaps) if op in ("l1", "linf") else np.square(gaps, out=gaps)  # type: ignore[no-any-return]


def measure(op: str, q: Array, c: Array, weights: Array | None = None) -> Array:
    """The measure of each row of `q` with the same row of `c`. A zero vector's cosine is 0."""
    total: Array
    if op in ("cos", "dot"):
        weighted = c if weights is None else c * weights
        total = np.vecdot(q, weighted)
        if op == "cos":
            query_squares = np.vecdot(q, q if weights is None else q * weights)
            lengths = np.sqrt(query_squares) * np.sqrt(np.vecdot(c, weighted))
            total = np.where(lengths == 0, 0.0, np.clip(total / lengths, -1, 1))
        return total
    each = contributions(op, q, c)
    if op == "linf":
        total = (each if weights is None else each * weights).max(axis=1)
    else:
        total = each.sum(axis=1) if weights is None else each @ weights
    return np.sqrt(total) if op == "l2" else total


def weight_slopes(op: str, q: Array, c: Array, weights: Array, value: Array) -> Array:
    """The derivative of a weighted measure by each weight: a row per pair."""
    each = contributions(op, q, c)
    if op == "l2":
        each /= 2 * value[:, None]
    elif op == "linf":
        each *= each * weights == value[:, None]
    elif op == "cos":
        qq, cc = q * q, c * c
        q_total, c_total = (qq @ weights)[:, None], (cc @ weights)[:, None]
        each /= np.sqrt(q_total * c_total)
        each -= value[:, None] / 2 * (qq / q_total + cc / c_total)
    return each


def over_prefixes(op: str, q: Array, c: Array) -> Array:
    """The measure over the first 1, 2, ... dimensions: a column for each."""
    each = contributions(op, q, c)
    running: Array = (np.maximum if op == "linf" else np.add).accumulate(each, axis=1)
    if op == "cos":
        running /= np.sqrt(np.cumsum(q * q, axis=1) * np.cumsum(c * c, axis=1))
    elif op == "signs":
        running *= q.shape[1] / np.arange(1, q.shape[1] + 1)
    return np.sqrt(running) if op == "l2" else running


def length(op: str, vectors: Array) -> Array:
    if op == "norm2":
        return np.sqrt(np.vecdot(vectors, vectors))  # type: ignore[no-any-return]
    sizes = np.abs(vectors)
    return sizes.sum(axis=1) if op == "norm1" else sizes.max(axis=1)  # type: ignore[no-any-return]
