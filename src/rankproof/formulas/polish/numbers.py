"""The simplest number in an interval."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache

import numpy as np

from rankproof.formulas.expressions import DIM, ONE, PI, Expr, call, join, lift

_PER_DIGIT = 2.3
_DENOMINATORS = np.arange(2.0, 100)
Form = tuple[float, Expr, float]
"""What a constant costs to write, how it is written, and its value."""


def digits_cost(value: float) -> float:
    if abs(value) in (0, 1):
        return abs(value) * 0.3
    is_binary = abs(value) in (0.5, 2) or (abs(value) > 100 and math.log2(abs(value)).is_integer())
    return 1.5 if is_binary else _PER_DIGIT * len(_digits(value))


def rarity(value: float) -> float:
    """Minus the logarithm of the chance that a narrow interval holds a number as round as this.

    Unlike the count of digits, it tells 13, which has neighbours 8% away, from 83.
    """
    return math.log1p(int(_digits(value) or 0))


def _digits(value: float) -> str:
    return repr(float(abs(value))).partition("e")[0].replace(".", "").strip("0")


def shortest_decimal(low: float, high: float) -> float:
    """The number from `low` to `high` with the fewest digits, nearest to their middle."""
    if low <= 0 <= high:
        return 0.0
    middle = low / 2 + high / 2
    digits = bisect_left(range(16), True, key=lambda n: low <= float(f"{middle:.{n}e}") <= high)
    return float(f"{middle:.{digits}e}")


def simplest(value: float, margin: float, dim: int, *, is_rate: bool = False) -> Form:
    """The cheapest way to write a number within `margin` of `value`.

    A rate, which multiplies the argument of an exponential, may also be a logarithm.
    """
    if abs(value) <= margin:
        return 0.0, lift(0), 0.0
    if abs(abs(value) - 1) <= margin:
        return digits_cost(1), lift(math.copysign(1, value)), math.copysign(1, value)
    best: Form = (math.inf, lift(value), value)
    for extra, symbol, size in _units(dim, is_rate):
        if extra >= best[0]:
            continue
        for cost, above, below in _ratios(value / size, margin / abs(size)):
            # A multiple of an odd constant is too likely to match by chance.
            cost += extra + 4 * (symbol != ONE and abs(above / below) != 1 and symbol.op != "log")
            if cost < best[0]:
                ratio = lift(above) if below == 1 else lift(above) / below
                best = cost, join("mul", ratio, symbol), above / below * size
    if is_rate and abs(value) + margin < 30:
        base = shortest_decimal(math.exp(value - margin), math.exp(value + margin))
        if digits_cost(base) + 1 < best[0]:
            best = digits_cost(base) + 1, call("log", base), math.log(base)
    return best


def _ratios(value: float, margin: float) -> Iterator[tuple[float, float, float]]:
    """A cost, a numerator and a denominator."""
    low, high = value - margin, value + margin
    decimal = shortest_decimal(low, high)
    yield (cost := digits_cost(decimal)), decimal, 1.0
    if cost <= _PER_DIGIT:
        return
    divisor = abs(shortest_decimal(*sorted((1 / high, 1 / low))))
    if divisor > 0.01:
        extra = 0.7 if divisor.is_integer() else 3
        yield digits_cost(divisor) + extra, math.copysign(1, value), divisor
    if 0.01 < abs(value) < 100:
        fits = np.flatnonzero(np.ceil(low * _DENOMINATORS) <= high * _DENOMINATORS)
        for below in _DENOMINATORS[fits[:1]].tolist():
            above = math.ceil(low * below)
            yield math.log(abs(above) * below) + 3, above, below


@cache
def _units(dim: int, is_rate: bool) -> list[Form]:
    units = [(0.0, ONE, 1.0)]
    for extra, symbol, size in (
        (4.0, lift(2) ** 0.5, math.sqrt(2)),
        (4.0, PI, math.pi),
        (5.0, call("log", 2), math.log(2)),
        (5.0, call("log", 10), math.log(10)),
        (3.5, DIM, dim),
        (3.5, DIM**0.5, math.sqrt(dim)),
    ):
        units += [(extra, symbol**-1, 1 / size), (extra + 0.1, symbol, size)]
    for tenths in range(1, 10) if is_rate else ():
        units.append((2.0 if tenths == 5 else 5.0, call("log", tenths / 10), math.log(tenths / 10)))
    return units
