"""The one representation of a formula. It is fitted, evaluated, printed and emitted.

There is no subtraction or division: they are a product with -1 and a power of -1.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import count
from typing import Any

import msgspec

MEASURES = ("cos", "dot", "l2", "l2sq", "l1", "linf", "signs")
"""Of a pair. `value` is the length of a prefix, if any; the argument, if any, holds weights."""
NORMS = ("norm2", "norm1", "norminf")
"""Of the side in `name`, "q" or "c". `value` is the length of a prefix, if any."""
QUANTITIES = (*MEASURES, *NORMS, "element", "field", "is")
"""All that a formula can read of a row."""
COMPARISONS = ("<", "<=", ">", ">=")
LIST_OPERATIONS = ("rank", "minmax")

_serial = count()


class Expr(msgspec.Struct, frozen=True, cache_hash=True, omit_defaults=True):
    op: str
    args: tuple["Expr", ...] = ()
    value: Any = None
    name: str = ""

    def __add__(self, other: "Expr | float") -> "Expr":
        return Expr("add", (self, lift(other)))

    def __radd__(self, other: float) -> "Expr":
        return lift(other) + self

    def __sub__(self, other: "Expr | float") -> "Expr":
        return self + -lift(other)

    def __rsub__(self, other: float) -> "Expr":
        return lift(other) - self

    def __mul__(self, other: "Expr | float") -> "Expr":
        return Expr("mul", (self, lift(other)))

    def __rmul__(self, other: float) -> "Expr":
        return lift(other) * self

    def __truediv__(self, other: "Expr | float") -> "Expr":
        return self * lift(other) ** -1

    def __rtruediv__(self, other: float) -> "Expr":
        return lift(other) / self

    def __pow__(self, other: "Expr | float") -> "Expr":
        return Expr("pow", (self, lift(other)))

    def __neg__(self) -> "Expr":
        return -1 * self


def lift(value: Expr | float) -> Expr:
    return value if isinstance(value, Expr) else Expr("const", value=float(value))


def call(op: str, *args: Expr | float) -> Expr:
    return Expr(op, tuple(map(lift, args)))


def param(value: float | tuple[float, ...]) -> Expr:
    """A constant, or a weight per dimension, that is still to be fitted."""
    return Expr("param", (), value if type(value) is tuple else float(value), str(next(_serial)))  # type: ignore[arg-type]


def norm(side: str, op: str = "norm2", prefix: int | None = None) -> Expr:
    return Expr(op, value=prefix, name=side)


def element(side: str, position: int) -> Expr:
    return Expr("element", value=position, name=side)


def field(name: str) -> Expr:
    """A numeric metadata field. It is 0 where it is missing."""
    return Expr("field", name=name)


def category(name: str, level: str | bool | float | None) -> Expr:
    """The condition that a metadata field has this value."""
    return Expr("is", value=level, name=name)


ZERO, ONE = lift(0), lift(1)
COS, DOT, L2, L2SQ, L1, LINF, SIGNS = map(Expr, MEASURES)
DIM, PI, POSITION = Expr("dim"), Expr("pi"), Expr("position")
ANGLE, CHORD = call("acos", COS), (2 - 2 * COS) ** 0.5


def walk(expr: Expr) -> Iterator[Expr]:
    """Each distinct node once, parents first."""
    seen = {expr}
    stack = [expr]
    while stack:
        node = stack.pop()
        yield node
        for child in reversed(node.args):
            if child not in seen:
                seen.add(child)
                stack.append(child)


def find(expr: Expr, *ops: str) -> list[Expr]:
    return [node for node in walk(expr) if node.op in ops]


def rebuild(expr: Expr, rule: Callable[[Expr], Expr]) -> Expr:
    """Apply `rule` to every node, children first."""
    if expr.args:
        expr = with_args(expr, tuple([rebuild(child, rule) for child in expr.args]))
    return rule(expr)


def replace(expr: Expr, changes: Mapping[Expr, Expr]) -> Expr:
    if expr in changes:
        return changes[expr]
    if not expr.args:
        return expr
    return with_args(expr, tuple([replace(child, changes) for child in expr.args]))


def with_args(expr: Expr, args: tuple[Expr, ...]) -> Expr:
    return Expr(expr.op, args, expr.value, expr.name)


def parts(expr: Expr, op: str) -> tuple[Expr, ...]:
    """The terms of a sum ("add") or the factors of a product ("mul"), however nested."""
    if expr.op != op:
        return (expr,)
    return tuple([part for child in expr.args for part in parts(child, op)])


def join(op: str, *operands: Expr) -> Expr:
    """A flat sum or product, without neutral operands."""
    neutral = ZERO if op == "add" else ONE
    flat = tuple([part for each in operands for part in parts(each, op) if part != neutral])
    if op == "mul" and ZERO in flat:
        return ZERO
    return Expr(op, flat) if len(flat) > 1 else flat[0] if flat else neutral
