"""The simplest number in an interval."""

import math
from collections.abc import Iterator
from fractions import Fraction

from rankproof.formulas.expressions import DIM, ONE, PI, Expr, call, join, lift

_PER_DIGIT = 2.3
Form = tuple[float, Expr, float]
"""What a constant costs to write, how it is written, and its value."""


def digits_cost(value: float) -> float:
    if abs(value) in (0, 1):
        return abs(value) * 0.3
    mantissa = f"{abs(value):.16e}" if len(repr(value)) > 17 else repr(abs(value))
    digits = mantissa.partition("e")[0].replace(".", "").strip("0")
    is_binary = abs(value) in (0.5, 2) or (abs(value) > 100 and math.log2(abs(value)).is_integer())
    return 1.5 if is_binary else _PER_DIGIT * len(digits)


def shortest_decimal(low: float, high: float) -> float:
    """The number from `low` to `high` with the fewest digits, nearest to their middle."""
    if low <= 0 <= high:
        return 0.0
    middle = low / 2 + high / 2
    for digits in range(17):
        rounded = float(f"{middle:.{digits}e}")
        if low <= rounded <= high:
            return rounded
    return middle


def simplest(value: float, margin: float, dim: int, *, is_rate: bool = False) -> Form:
    """The cheapest way to write a number within `margin` of `value`.

    A rate, which multiplies the argument of an exponential, may also be a logarithm.
    """
    if abs(value) <= margin:
        return 0.0, lift(0), 0.0
    if abs(abs(value) - 1) <= margin:
        return digits_cost(1), lift(math.copysign(1, value)), math.copysign(1, value)
    forms = []
    for extra, symbol, size in _units(dim, is_rate):
        for cost, expr, number in _rationals(value / size, margin / abs(size)):
            # A multiple of an odd constant is too likely to match by chance.
            cost += 4 * (symbol != ONE and abs(number) != 1 and symbol.op != "log")
            forms.append((cost + extra, join("mul", expr, symbol), number * size))
    if is_rate and abs(value) + margin < 30:
        base = shortest_decimal(math.exp(value - margin), math.exp(value + margin))
        forms.append((digits_cost(base) + 1, call("log", base), math.log(base)))
    return min(forms, key=lambda form: form[0])


def _rationals(value: float, margin: float) -> Iterator[Form]:
    low, high = value - margin, value + margin
    decimal = shortest_decimal(low, high)
    yield digits_cost(decimal), lift(decimal), decimal
    if digits_cost(decimal) <= _PER_DIGIT:
        return
    divisor = shortest_decimal(1 / high, 1 / low)
    if abs(divisor) > 0.01:
        extra = 0.7 if divisor.is_integer() else 3
        yield (
            digits_cost(divisor) + extra,
            lift(math.copysign(1, value)) / abs(divisor),
            1 / divisor,
        )
    if 0.01 < abs(value) < 100:
        ratio = Fraction(value).limit_denominator(99)
        if low <= ratio <= high:
            cost = math.log(abs(ratio.numerator) * ratio.denominator) + 3
            yield cost, lift(ratio.numerator) / ratio.denominator, float(ratio)


def _units(dim: int, is_rate: bool) -> Iterator[Form]:
    yield 0.0, ONE, 1.0
    for extra, symbol, size in (
        (4.0, lift(2) ** 0.5, math.sqrt(2)),
        (4.0, PI, math.pi),
        (5.0, call("log", 2), math.log(2)),
        (5.0, call("log", 10), math.log(10)),
        (3.5, DIM, dim),
        (3.5, DIM**0.5, math.sqrt(dim)),
    ):
        yield extra, symbol**-1, 1 / size
        yield extra + 0.1, symbol, size
    if is_rate:
        for tenths in range(1, 10):
            yield 2.0 if tenths == 5 else 5.0, call("log", tenths / 10), math.log(tenths / 10)
