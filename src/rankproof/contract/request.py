"""Rules 5, 6 and 9: what a search may ask for."""

import math
import reprlib
import sys
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, get_args

from rankproof.contract.errors import InvalidInput

Metric = Literal["cosine", "dot", "l2"]
METRICS: tuple[Metric, ...] = get_args(Metric)
MAX_BUCKETS = 2**53


def as_metric(name: object) -> Metric:
    for metric in METRICS:
        if name == metric:
            return metric
    raise InvalidInput(f"metric: {name!r} is not one of {', '.join(METRICS)}.")


def direction(metric: Metric) -> float:
    """1.0 where a larger score is better, -1.0 where a smaller one is."""
    return -1.0 if metric == "l2" else 1.0


@dataclass(slots=True)
class Request:
    """The settings of one search. Making one validates them."""

    metric: Metric
    k: int
    threshold: float | None = None
    buckets: int | None = None

    def __post_init__(self) -> None:
        self.metric = as_metric(self.metric)
        if not _is_integer(self.k) or self.k < 0:
            raise InvalidInput(f"k: {self.k!r} is not a whole number of 0 or more.", 6)
        self.k = int(self.k)
        if self.threshold is not None:
            self.threshold = _as_threshold(self.threshold, self.metric)
        if self.buckets is not None:
            if not _is_integer(self.buckets) or not 1 <= self.buckets <= MAX_BUCKETS:
                raise InvalidInput(
                    f"buckets: {self.buckets!r} is not a whole number from 1 to 2**53.", 9
                )
            self.buckets = int(self.buckets)


def _is_integer(value: object) -> bool:
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def _as_threshold(value: Any, metric: Metric) -> float:
    number: Any = value if isinstance(value, int) or not isinstance(value, Real) else float(value)
    if type(number) not in (int, float) or not abs(number) <= sys.float_info.max:
        raise InvalidInput(f"threshold: {reprlib.repr(value)} is not a finite int or float.", 5)
    if metric == "cosine" and abs(number) > 1:
        raise InvalidInput(f"threshold: {value} is outside [-1, 1], the range of a cosine.", 5)
    rounded, sign = float(number), direction(metric)
    is_looser = rounded < number if sign > 0 else rounded > number  # Only a large integer can be.
    return math.nextafter(rounded, sign * math.inf) if is_looser else rounded
