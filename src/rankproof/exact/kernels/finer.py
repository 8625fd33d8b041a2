"""Four more bits of each code, for vectors so long that fetching one is dear.

In thousands of dimensions scores crowd together, and several items survive the tile for each hit.
These bits rule most of those out, at an eighth of the bytes. They are stored row by row, eight to
a word, as sixteenths of the item's scale.
"""

import math

import numpy as np

from rankproof.exact.kernels.compiling import routine
from rankproof.exact.kernels.lanes import (
    WIDTH,
    Array,
    as_nibbles,
    from_nibbles,
    fused,
    load,
    nearest_integer,
    prefetch,
    total,
    where_less,
    zeros,
)

_MIDDLE = 7.5


@routine
def encode_finer(residual: Array, scale: float, words: Array) -> None:
    for word in range(len(words)):
        steps = nearest_integer(fused(load(residual, WIDTH * word), 16 / scale, _MIDDLE))
        steps = where_less(steps, 0.0, 0.0, where_less(15.0, steps, 15.0, steps))
        words[word] = as_nibbles(steps)


@routine
def most_from_residual(
    coded: Array, length: float, scale: float, words: Array, upcoming: Array
) -> float:
    """An upper bound on `coded` · the item's residual. `length` is at least that of `coded`."""
    for word in range(0, len(words), 16):
        prefetch(upcoming, word)
    sums = (zeros(), zeros(), zeros(), zeros())  # Four take turns, so that none waits for itself.
    for word in range(len(words)):
        steps = from_nibbles(words[np.uint64(word)]) - _MIDDLE
        sums = sums[1], sums[2], sums[3], fused(load(coded, WIDTH * word), steps, sums[0])
    product = total(sums[0] + sums[1] + sums[2] + sums[3])
    return float(scale / 16 * (product + 0.501 * length * math.sqrt(len(coded))))
