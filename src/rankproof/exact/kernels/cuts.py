"""Between scores and merits, always rounding toward keeping an item.

Scores here are signed, so that larger is better under every metric. A query's `state` relates
the two: constant + merit is, within `slack`, the cosine, a scaled dot product, or minus half a
scaled squared distance.
"""

import math
import sys
from typing import Any

import numpy as np

from rankproof.exact.kernels.compiling import inline, routine
from rankproof.exact.kernels.encoding import COSINE, DOT, L2

_MARGIN = 2.0**-50  # Eight roundings.
_LARGEST = sys.float_info.max


@inline
def order_key(score: float, metric: int, buckets: float) -> float:
    """What hits are ordered by before their ids."""
    if not buckets:
        return score
    return float(np.ceil(score * buckets) if metric == L2 else np.floor(score * buckets))


@routine
def score_at_least(merit: float, metric: int, state: Any) -> float:
    """A score that every item with this merit or more attains."""
    value = state.constant + merit - state.slack
    value -= (abs(state.constant) + abs(merit) + state.slack) * _MARGIN
    if metric == COSINE:
        return float(value)
    if metric == DOT:
        return math.ldexp(value / state.factor, state.exponent)
    return -math.ldexp(math.sqrt(max(-2 * value, 0.0)), state.exponent)


@inline
def restated(upper: float, constant: float, slack: float, state: Any) -> float:
    """An `upper` that held with another constant and slack, as one that float32 rounds no lower."""
    value = upper + constant + slack - state.constant
    value += (abs(upper) + abs(constant) + slack + abs(state.constant)) * _MARGIN
    return float(value + abs(value) * 2.0**-23 + 2.0**-120)


@routine
def merit_to_tie(score: float, metric: int, buckets: float, state: Any) -> float:
    """A merit below which an item is sure to rank strictly after one with this score."""
    limit = _LARGEST / (2 * max(buckets, 1.0))  # Beyond it, keys overflow and then all tie.
    if score < -limit:
        return -np.inf
    score = min(score, limit)
    if buckets:
        score = (order_key(score, metric, buckets) - (metric == L2)) / buckets
    score -= abs(score) * _MARGIN + 2.0**-1073

    if metric != COSINE:
        score = math.ldexp(score, -state.exponent)
    if metric == DOT:
        score *= state.factor
    elif metric == L2:
        score *= 0.5 * abs(score)
    value = min(score, 2.0**120)
    margin = (abs(value) + abs(state.constant) + state.slack) * _MARGIN + 2.0**-120
    return float(value - state.constant - state.slack - margin)
