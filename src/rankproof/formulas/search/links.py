"""The functions that a quantity may pass through, and where to start each one's constants."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from rankproof.formulas.expressions import Expr, call, join, param
from rankproof.formulas.measures import Array
from rankproof.formulas.operations import VALUES
from rankproof.formulas.terms import sum_of, terms_of, times

Starts = Sequence[tuple[float, ...]]


class Span:
    """Where the values of a quantity lie."""

    def __init__(self, values: Array) -> None:
        ordered = np.sort(values)
        self.low, self.high = float(ordered[0]), float(ordered[-1])
        self.width = self.high - self.low or 1.0
        shares = np.array([0.01, 0.04, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.96, 0.99])
        self.quantiles: list[float] = ordered[(shares * len(values)).astype(int)].tolist()
        self.middle = self.quantiles[5]
        self.spread = (self.quantiles[8] - self.quantiles[2]) / 2.5 or self.width
        self.is_remote = abs(self.middle) > 200 * self.spread

    def rates(self) -> list[float]:
        return [sign * k / self.spread for k in (0.03, 0.15, 0.5, 1.2, 3) for sign in (1, -1)]

    def positive_lines(self) -> list[tuple[float, float]]:
        """Slopes and intercepts that keep the values above 0, by a little or by a lot."""
        slope = 1 / self.width
        margins = (0.003, 0.03, 0.2, 1, 6)
        rising = [(slope, margin - self.low * slope) for margin in margins]
        falling = [(-slope, margin + self.high * slope) for margin in margins]
        lines = rising + falling + [(1.001, 1.0)] * (self.low > -1)
        # An intercept of 1 stays fixed. The outer weight does its job, and it costs nothing.
        return [(k / m, 1.0) if m > 0.1 else (k, m) for k, m in lines]


@dataclass(frozen=True)
class Link:
    form: Callable[..., Expr]
    starts: Callable[[Span], Starts]

    def at(self, x: Expr, start: Sequence[float]) -> Expr:
        return self.form(x, *start)

    def values(self, x: Array, starts: Starts) -> Array:
        """A row for each start."""
        columns = np.array(starts).T[:, :, None]
        return _evaluate(self._template, x, columns) * np.ones((len(starts), 1))  # type: ignore[no-any-return]

    @cached_property
    def _template(self) -> Expr:
        # Each constant holds 2 more than its own position, so that none is the neutral 0 or 1.
        return self.form(Expr("x"), *range(2, 1 + self.form.__code__.co_argcount))


def _evaluate(expr: Expr, x: Array, constants: Array) -> Any:
    if expr.op == "x":
        return x
    if expr.op in ("const", "param"):
        return expr.value if expr.op == "const" else constants[int(expr.value) - 2]
    return VALUES[expr.op](*(_evaluate(child, x, constants) for child in expr.args))


def line(x: Expr, slope: float, intercept: float = 0.0) -> Expr:
    return sum_of(times(terms_of(x), slope) + [(intercept, ())] * bool(intercept))


def _gap(x: Expr, centre: float) -> Expr:
    return join("add", x, param(centre))


def _only_if(condition: Callable[[Span], bool]) -> Callable[[Span], Starts]:
    return lambda span: [()] * condition(span)


def _powers(condition: Callable[[Span], bool], *powers: float) -> Callable[[Span], Starts]:
    return lambda span: [(power,) for power in powers] * condition(span)


def _peaks(power: int) -> Callable[[Span], Starts]:
    return lambda span: [
        (-k / span.spread**power, -centre)
        for k in (0.1, 0.4, 1.5)
        for centre in (span.low, *span.quantiles[2:9], span.high)
    ]


def _tents(span: Span) -> Starts:
    """Each reaches 0 within the span, or else nothing would pull its foot into place."""
    return [
        (-1 / (share * (max(centre - span.low, span.high - centre) or 1)), -centre)
        for share in (0.2, 0.4, 0.65, 0.9)
        for centre in (span.low, *span.quantiles[2:9], span.high)
    ]


_POWERS = (-2, -1, -0.5, -0.2, 0.2, 0.5, 1.5, 2, 3, 5)
IDENTITY = Link(lambda x: x, _only_if(lambda s: True))
POWER = Link(lambda x, p: x ** param(p), _powers(lambda s: s.low >= 0, *_POWERS))
SIGMOID = Link(
    lambda x, k, m: call("sigmoid", line(x, k, m)),
    lambda s: [
        (k / s.spread, -k / s.spread * centre + 1e-6)
        for k in (0.01, 0.05, 0.3, 1, 3)
        for centre in (0, s.middle - 2 * s.spread, s.middle, s.middle + 2 * s.spread)
    ],
)
SMOOTH = (
    POWER,
    Link(
        lambda x, k: call("exp", line(x, k)),
        lambda s: [(k,) for k in s.rates() if not s.is_remote],
    ),
    Link(
        lambda x, k, m: call("exp", param(k) * _gap(x, m)),
        lambda s: [(k, -s.high) for k in s.rates() if s.is_remote],
    ),
    Link(lambda x, k, m: line(x, k, m) ** -1, Span.positive_lines),
    Link(lambda x, k, m: call("log", line(x, k, m)), Span.positive_lines),
    Link(
        lambda x, k, m, p: line(x, k, m) ** param(p),
        lambda s: [(k, m, p) for k, m in s.positive_lines() for p in (-2, 0.5, 2, 3.5)],
    ),
    # The usual shift, fixed: with a free one, the fit crawls along a valley and loses its race.
    Link(lambda x, p: (1 + x) ** param(p), _powers(lambda s: s.low > -1, *_POWERS)),
    SIGMOID,
    Link(lambda x: call("log", x), _only_if(lambda s: s.low > 0)),
    Link(lambda x: call("acos", x), _only_if(lambda s: s.low >= -1 and s.high <= 1)),
    Link(lambda x: x**2, _only_if(lambda s: s.low < 0)),
    Link(lambda x: x**3, _only_if(lambda s: s.low < 0)),
    Link(lambda x: x**-1, _only_if(lambda s: s.low < 0)),
    Link(lambda x: call("abs", x), _only_if(lambda s: s.low < 0 < s.high)),
    Link(lambda x: call("log", call("abs", x)), _only_if(lambda s: s.low < 0 < s.high)),
    Link(lambda x, p: call("abs", x) ** param(p), _powers(lambda s: s.low < 0, *_POWERS)),
    Link(
        lambda x, k: line(call("abs", x), k, 1) ** -1,
        lambda s: [(k / s.spread,) for k in (0.2, 1, 4)] * (s.low < 0 < s.high),
    ),
)
_SIGNED_POWERS = (
    Link(
        lambda x, p: x * call("abs", x) ** param(p),
        _powers(lambda s: s.low < 0 < s.high, -0.7, -0.4, 0.4, 1, 3),
    ),
    Link(
        lambda x, p: call("max", x, 0) ** param(p),
        _powers(lambda s: s.low < 0 < s.high, 0.5, 1.5, 3),
    ),
)
CLAMPS = (
    Link(lambda x, t: call("max", x, param(t)), lambda s: [(t,) for t in s.quantiles[:-1]]),
    Link(lambda x, t: call("min", x, param(t)), lambda s: [(t,) for t in s.quantiles[1:]]),
    Link(
        lambda x, low, high: call("min", call("max", x, param(low)), param(high)),
        lambda s: list(product(s.quantiles[1:5], s.quantiles[6:-1])),
    ),
)
DECAYS = (
    Link(lambda x, k, m: call("exp", line(_gap(x, m) ** 2, k)), _peaks(2)),
    Link(lambda x, k, m: call("exp", line(call("abs", _gap(x, m)), k)), _peaks(1)),
    Link(lambda x, k, m: call("max", line(call("abs", _gap(x, m)), k, 1), 0), _tents),
)
_ALWAYS_POSITIVE = Link(
    lambda x: call("if", call("<", x, 0), (1 - x) ** -1, 1 + x),
    _only_if(lambda s: s.low < 0 < s.high),
)
"""Lucene's. Its halves join so smoothly that no search for a branch finds the edge."""
LINKS = (*SMOOTH, *_SIGNED_POWERS, *CLAMPS, _ALWAYS_POSITIVE)
COMMON = (IDENTITY, *SMOOTH[:8], _ALWAYS_POSITIVE)
PAIRED = (IDENTITY, *SMOOTH[:2], *SMOOTH[3:5], *SMOOTH[6:8], SMOOTH[9], *CLAMPS[:2])
GENTLE = tuple(link for link in SMOOTH if link is not SIGMOID)
"""For anything but a base, where a steep sigmoid would only be a gate in disguise."""
