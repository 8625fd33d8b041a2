"""The coordinates in which vectors are quantised.

The frame affects only speed. The bounds hold in any frame, but are tight when vectors are
centred, of a size near 1, and spread evenly over their dimensions.
"""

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
        with np.errstate(under="ignore"):
            sample = sample[exponents <= typical + 4] * 2.0**-exponent
    with np.errstate(under="ignore"):
        origin, spread = sample.mean(axis=0), sample.std(axis=0)
    if dim <= _FEW_DIMENSIONS:
        return Frame(exponent, origin, np.arange(dim))
    widest = np.argsort(-spread)[: min(max(dim // 24, 2), 16) + 1]
    return Frame(exponent, origin, widest[spread[widest] > 2.5 * spread[widest[-1]]])
