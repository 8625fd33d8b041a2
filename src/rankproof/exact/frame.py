"""The coordinates in which vectors are quantised.

The frame affects only speed. The bounds hold in any frame, but are tight when vectors are
centred, of a size near 1, and spread evenly over their dimensions.
"""

import math
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rankproof.contract import Matrix, Metric, invalid_rows, unit_rows
from rankproof.exact.clumps import Clumps, find_clumps

_SAMPLE = 256
_FEW_DIMENSIONS = 8  # Up to here, neighbours are too close for 8 bits to tell apart.
_MOST_DIRECTIONS = 32
_TERMS_PER_PLACE = 10  # The memory that it takes to place a row among clumps.
_COST_OF_DIRECTION = 0.08  # Each must shrink the filter's error by about this share.


class Frame(NamedTuple):
    exponent: int
    """Under dot and l2, items are divided by 2**exponent. Under cosine they are normalised."""
    origins: NDArray[np.float64]
    """One is subtracted next. The first takes out the common part of a narrow cone or of offset
    data. The others are the centres of `clumps`."""
    clumps: Clumps | None
    heavy: NDArray[np.int64]
    """Dimensions that would swamp the codes of the others, and are kept as float32 instead."""
    directions: NDArray[np.float64]
    """Orthonormal rows, along which vectors are kept as float32 too. What tells the members of a
    tight cluster apart would otherwise be lost beside the distances between the clusters."""
    spread: float
    """The standard deviation of the cosine between what is left of two items."""
    is_sparse: bool
    """Whether many pairs may score 0 for want of a shared dimension."""


def sample_of(vectors: Matrix) -> Matrix:
    """Some rows in random order, the same each time. Every n-th row could miss whole clusters."""
    count = len(vectors)
    return vectors[np.random.default_rng(0).choice(count, min(count, _SAMPLE), replace=False)]


@np.errstate(under="ignore")
def fit_frame(vectors: Matrix, metric: Metric) -> Frame:
    """Fit to a sample of `vectors`, which need not be valid yet."""
    dim = vectors.shape[1]
    sample = np.asarray(sample_of(vectors), np.float64)
    sample = np.delete(sample, invalid_rows(sample, "cosine"), axis=0)
    exponent = 0
    if not len(sample):
        sample = np.zeros((1, dim))
    elif metric == "cosine":
        sample = unit_rows(sample)
    else:
        _, exponents = np.frexp(np.abs(sample).max(axis=1))
        typical = int(np.sort(exponents)[len(exponents) // 2])
        exponent = min(max(typical, -1000), 1000)
        sample = sample[exponents <= typical + 4] * 2.0**-exponent
    is_sparse = metric != "l2" and 4 * int(np.count_nonzero(sample)) <= sample.size
    origins = sample.mean(axis=0, keepdims=True)
    if dim <= _FEW_DIMENSIONS:
        return Frame(exponent, origins, None, np.arange(dim), np.empty((0, dim)), 1.0, is_sparse)
    clumps = None if is_sparse else find_clumps(sample, len(vectors))
    own = clumps.of(sample, 1.0) if clumps else np.zeros(len(sample), np.int64)
    if clumps:
        groups = [sample[own == clump] for clump in range(len(clumps.centres) + 1)]
        origins = np.array([(group if len(group) else sample).mean(axis=0) for group in groups])
    sample = sample - origins[own]
    spread = sample.std(axis=0)
    widest = np.argsort(-spread)[: min(max(dim // 24, 2), 16) + 1]
    heavy = widest[spread[widest] > 2.5 * spread[widest[-1]]]
    rest = sample[:128]
    rest[:, heavy] = 0
    # From dimension 128 up, this keeps an index within 1.4 times its vectors.
    terms = max((dim - 40) // 7, min(dim // 3, 12))
    terms -= _TERMS_PER_PLACE * bool(clumps)
    most = min(terms - len(heavy), _MOST_DIRECTIONS, len(rest) // 4)
    directions = _main_directions(rest, most)
    some = rest[:32]
    some = some - np.einsum("ij,jk", np.vecdot(some[:, np.newaxis], directions), directions)
    units = unit_rows(some[some.any(axis=1)])
    cosines = np.vecdot(units[:, np.newaxis], units)[np.triu_indices(len(units), 1)]
    spread = float(cosines.std()) if len(cosines) > 1 else 1.0
    return Frame(exponent, origins, clumps, heavy, directions, spread, is_sparse)


def _main_directions(sample: Matrix, most: int) -> NDArray[np.float64]:
    """Up to `most` principal directions, if they hold most of the variance between them.

    It calls no threaded BLAS, whose idle threads would spin while the rows are encoded.
    """
    rest = (sample / (np.abs(sample).max() or 1)).astype(np.float32)
    squares = np.vecdot(rest, rest)
    found: list[Matrix] = []
    whole, best, least_cost = float(squares.sum()), 0, -1.0
    while len(found) < most and squares.sum() > 1e-5 * whole:  # Below it, float32 is the limit.
        direction = rest[squares.argmax()]
        for _ in range(2):
            direction = np.einsum("i,ij", np.vecdot(rest, direction), rest)
            direction /= np.sqrt(np.vecdot(direction, direction))
        along = np.vecdot(rest, direction)
        if np.vecdot(along, along) * (most - len(found)) < 0.9 * squares.sum():
            break  # Later ones are smaller, so together they would leave too much.
        found.append(direction)
        rest -= along[:, np.newaxis] * direction
        squares = np.vecdot(rest, rest)
        cost = math.log(squares.sum() / whole + 1e-5) + _COST_OF_DIRECTION * len(found)
        if cost < least_cost:
            best, least_cost = len(found), cost
    if not best:
        return np.empty((0, sample.shape[1]))
    # The bounds need directions that are orthonormal, and not ones that are well chosen.
    return np.linalg.qr(np.array(found[:best], np.float64).T).Q.T


@lru_cache(64)
def survivors_saved(spread: float, share_wanted: float) -> float:
    """The share of items that a query's second digit would rule out, if scores were normal.

    Each 8-bit side widens a cosine's interval by about 0.008, whatever the dimension, while the
    scores themselves crowd together as the dimension grows.
    """
    scores = NormalDist(0, max(spread, 1e-4))
    cut = scores.inv_cdf(1 - min(share_wanted, 0.5))
    return scores.cdf(cut - 0.008) - scores.cdf(cut - 0.016)
