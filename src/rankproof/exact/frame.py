"""The coordinates in which vectors are quantised.

The frame affects only speed. The bounds hold in any frame, but are tight when vectors are
centred, of a size near 1, and spread evenly over their dimensions.
"""

from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rankproof.contract import Matrix, Metric, invalid_rows, unit_rows

_SAMPLE = 256
_FEW_DIMENSIONS = 8  # Up to here, neighbours are too close for 8 bits to tell apart.


class Frame(NamedTuple):
    exponent: int
    """Under dot and l2, items are divided by 2**exponent. Under cosine they are normalised."""
    origin: NDArray[np.float64]
    """Subtracted next. It takes out the common part of a narrow cone or of offset data."""
    heavy: NDArray[np.int64]
    """Dimensions that would swamp the codes of the others, and are kept as float32 instead."""
    spread: float
    """The standard deviation of the cosine between two centred items, without those dimensions."""


@np.errstate(under="ignore")
def fit_frame(vectors: Matrix, metric: Metric) -> Frame:
    """Fit to a sample of `vectors`, which need not be valid yet."""
    dim = vectors.shape[1]
    sample = np.asarray(vectors[:: len(vectors) // _SAMPLE + 1], np.float64)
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
    origin, spread = sample.mean(axis=0), sample.std(axis=0)
    if dim <= _FEW_DIMENSIONS:
        return Frame(exponent, origin, np.arange(dim), 1.0)
    widest = np.argsort(-spread)[: min(max(dim // 24, 2), 16) + 1]
    heavy = widest[spread[widest] > 2.5 * spread[widest[-1]]]
    some = sample[:: len(sample) // 32 + 1] - origin
    some[:, heavy] = 0
    directions = unit_rows(some[some.any(axis=1)])
    cosines = np.vecdot(directions[:, np.newaxis], directions)[np.triu_indices(len(directions), 1)]
    return Frame(exponent, origin, heavy, float(cosines.std()) if len(cosines) > 1 else 1.0)


@lru_cache(64)
def survivors_saved(spread: float, share_wanted: float) -> float:
    """The share of items that a query's second digit would rule out, if scores were normal.

    Each 8-bit side widens a cosine's interval by about 0.008, whatever the dimension, while the
    scores themselves crowd together as the dimension grows.
    """
    scores = NormalDist(0, max(spread, 1e-4))
    cut = scores.inv_cdf(1 - min(share_wanted, 0.5))
    return scores.cdf(cut - 0.008) - scores.cdf(cut - 0.016)
