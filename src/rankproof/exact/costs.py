"""Rough times, in seconds, that choose between the plain and the tuned path.

They are estimates and not measurements, so that the same work always takes the same path.
"""

from typing import Any

import numpy as np

_LOADING = 0.5
_PLAIN_SCORING_PER_PROCESS = 3.0

loaded: set[tuple[str, np.dtype[Any]]] = set()
"""The kernels that this process has run, each with its storage type."""
_spent_on_plain_scores = 0.0


def of_starting(kernel: str, dtype: np.dtype[Any]) -> float:
    """The plain work that it takes for a switch to this kernel to pay."""
    return 0.001 if (kernel, dtype) in loaded else _LOADING


def of_plain_filter(count: int, dim: int) -> float:
    return 5e-5 + count * (dim + 32) * 5e-10


def of_plain_scores(pairs: int, dim: int) -> float:
    return 1e-4 + pairs * (dim + 160) * 3e-8


def spend_on_plain_scores(pairs: int, dim: int, dtype: np.dtype[Any]) -> bool:
    """Whether to score these pairs plainly. Very many small jobs add up to a large one."""
    global _spent_on_plain_scores
    cost = of_plain_scores(pairs, dim)
    if ("pairs", dtype) in loaded or cost > of_starting("pairs", dtype):
        return False
    _spent_on_plain_scores += cost
    return _spent_on_plain_scores <= _PLAIN_SCORING_PER_PROCESS
