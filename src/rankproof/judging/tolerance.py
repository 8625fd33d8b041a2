"""How far a sound engine's score may lie from the true one. docs/checks.md publishes the table."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from rankproof.contract import InvalidInput, Matrix, Metric
from rankproof.judging.scales import ScoreScale

Floats = NDArray[np.float64]
Number = TypeVar("Number", float, Floats)
Format = Literal["float64", "float32", "float16", "bfloat16", "int8"]
Precision = Format | float
"""A number format, or an absolute error of the reported score."""

EPSILON: dict[Format, float] = {
    "float64": 2.0**-52,
    "float32": 2.0**-23,
    "float16": 2.0**-10,
    "bfloat16": 2.0**-7,
    "int8": 1 / 127,
}


def as_precision(value: str | float | None) -> Precision | None:
    """Parse `--precision`."""
    if value is None:
        return None
    for name in EPSILON:
        if value == name:
            return name
    try:
        error = float(value)
    except ValueError:
        error = math.nan
    if not 0 < error < math.inf:
        raise InvalidInput(
            f"precision: {value!r} is neither one of {', '.join(EPSILON)} nor a positive number."
        )
    return error


def lengths(vectors: Matrix) -> Floats:
    """The Euclidean length of a vector or of each row, at any magnitude."""
    rows = np.asarray(vectors, np.float64)
    _, exponents = np.frexp(np.abs(rows).max(axis=-1, keepdims=True, initial=0))
    with np.errstate(over="ignore", under="ignore"):
        scaled = np.ldexp(rows, -exponents)
        return np.asarray(np.ldexp(np.sqrt(np.vecdot(scaled, scaled)), exponents[..., 0]))


@dataclass(frozen=True)
class Tolerance:
    metric: Metric
    dim: int
    precision: Precision = "float32"
    scale: ScoreScale = ScoreScale()  # noqa: RUF009 (frozen)
    subtracts_first: bool = False
    """Under l2, leave no room for the cancellation in ‖q‖² + ‖c‖² − 2q·c."""

    @property
    def is_absolute(self) -> bool:
        return not isinstance(self.precision, str)

    @cached_property
    def relative(self) -> float:
        """The error allowed in a cosine; for the other metrics, per unit of magnitude."""
        summing = (self.dim + 8) * self._arithmetic
        if self.precision == "int8":
            return summing + 4 * self._storage + self.dim * self._storage**2 / 4
        return summing + (3 * self._storage if self._storage > self._arithmetic else 0)

    @cached_property
    def _arithmetic(self) -> float:
        """Formats narrower than float32 are for storage: engines sum them in float32."""
        return EPSILON["float64" if self.precision == "float64" else "float32"]

    @cached_property
    def _storage(self) -> float:
        return EPSILON[self.precision] if isinstance(self.precision, str) else self._arithmetic

    @cached_property
    def _underflow(self) -> float:
        """What elements and products that are too small for the format can add up to."""
        return self.dim * (math.ulp(0.0) if self.precision == "float64" else 2.0**-126)

    def value(self, reported: float) -> float:
        """The metric value that a reported score stands for. A negative square stays negative."""
        value = (reported - self.scale.offset) / self.scale.slope
        return _signed_root(value) if self.scale.squared else value

    @overload
    def interval(
        self, score: float, query_length: float = ..., item_length: float = ...
    ) -> tuple[float, float]: ...
    @overload
    def interval(
        self, score: Floats, query_length: Floats, item_length: Floats
    ) -> tuple[Floats, Floats]: ...
    def interval(self, score: Any, query_length: Any = 1.0, item_length: Any = 1.0) -> Any:
        """The least and the greatest value that a sound engine may give for a true `score`."""
        if self.metric == "l2":
            low, high = self._distances(score, query_length, item_length)
        else:
            error = self.relative
            if self.metric == "dot":
                error *= query_length * item_length
                error += self._underflow * (1 + query_length + item_length)
            low, high = score - error, score + error
        # An offset such as the 1 of `1 - score` costs a rounding at its own size.
        margin = self._arithmetic * abs(self.scale.offset)
        if not isinstance(self.precision, str):
            margin += self.precision
        if not margin:
            return low, high
        margin /= abs(self.scale.slope)
        if self.scale.squared:
            return _signed_root(low * abs(low) - margin), _signed_root(high * abs(high) + margin)
        return low - margin, high + margin

    def _distances(self, score: Any, query_length: Any, item_length: Any) -> tuple[Any, Any]:
        """l2 is judged squared, in units of the longer vector so that nothing overflows."""
        if isinstance(score, np.ndarray):
            sizes = np.maximum.reduce([query_length, item_length, score])
            ends = self._in_units(sizes, score, query_length, item_length)
            low, high = np.where((sizes > 0) & (sizes < math.inf), ends, [-sizes, sizes])
            return low, high
        size = max(query_length, item_length, score)
        if not 0 < size < math.inf:
            return -size, size
        return self._in_units(size, score, query_length, item_length)

    def _in_units(
        self, size: Any, score: Any, query_length: Any, item_length: Any
    ) -> tuple[Any, Any]:
        distance, reach = score / size, (query_length / size + item_length / size)
        if self.subtracts_first:
            moved = self._storage * reach
            error = self.relative * distance**2 + moved * (2 * distance + moved)
        else:
            error = self.relative * reach**2
        low, high = _signed_root(distance**2 - error), _signed_root(distance**2 + error)
        floor = self._underflow if self.precision == "float64" else math.sqrt(self._underflow)
        return low * size - floor, high * size + floor


def _signed_root(square: Number) -> Number:
    if isinstance(square, np.ndarray):
        return np.asarray(np.copysign(np.sqrt(np.abs(square)), square))
    return math.copysign(math.sqrt(abs(square)), square)
