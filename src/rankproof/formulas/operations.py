"""The arithmetic of expressions on arrays, and its derivatives."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

VALUES: dict[str, Callable[..., Any]] = {
    "add": lambda *terms: reduce(operator.add, terms),
    "mul": lambda *factors: reduce(operator.mul, factors),
    "pow": operator.pow,
    "exp": np.exp,
    "log": np.log,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "acos": lambda x: np.arccos(np.clip(x, -1, 1)),
    "abs": np.abs,
    "min": np.minimum,
    "max": np.maximum,
    "round": lambda x, digits: np.rint(x * 10**digits) / 10**digits,
    "if": np.where,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "pi": lambda: np.float64(np.pi),
}


def _unit_slope(*_: Any) -> float:
    return 1.0


def _power_slope(at: int, value: Any, base: Any, exponent: Any) -> Any:
    if at == 0:
        return exponent * base ** (exponent - 1)
    return value * np.log(np.abs(base) + 1e-300)


def _product_slope(at: int, _: Any, *factors: Any) -> Any:
    return reduce(operator.mul, factors[:at] + factors[at + 1 :])


SLOPES: dict[str, Any] = {
    "add": _unit_slope,
    "mul": _product_slope,
    "pow": _power_slope,
    "exp": lambda at, y, x: y,
    "log": lambda at, y, x: 1 / x,
    "sigmoid": lambda at, y, x: y * (1 - y),
    "acos": lambda at, y, x: -1 / np.sqrt(np.maximum(1 - x * x, 1e-16)),
    "abs": lambda at, y, x: np.sign(x),
    "min": lambda at, y, a, b: a > b if at else a <= b,
    "max": lambda at, y, a, b: a < b if at else a >= b,
    "if": lambda at, y, condition, a, b: (0.0, condition, ~condition)[at],
    # A staircase is given the slope of the line that it follows.
    "round": _unit_slope,
}
"""The derivative by the argument at position `at`, given the value `y`. Others have none."""
