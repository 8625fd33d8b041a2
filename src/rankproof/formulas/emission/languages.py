"""How Python and Swift spell an expression. Text from the data only ever becomes a literal."""

import textwrap

from rankproof.formulas.expressions import COMPARISONS, POSITION, Expr, walk
from rankproof.formulas.printing import ATOM, CHOICE, POWER, Printer, Text

Body = tuple[list[str], str]
"""Statements, and then the expression that uses them."""


class Code(Printer):
    def __init__(self) -> None:
        self.weight_lists: dict[str, str] = {}
        self._columns: dict[Expr, str] = {}
        self._statements: list[str] = []

    def body(self, expr: Expr) -> Body:
        self._statements = []
        return self._statements, self.show(expr)

    def name_column(self, node: Expr) -> str:
        """A list operation is worked out for the whole list first, and then looked up."""
        return self._columns.setdefault(node, f"{node.op}{len(self._columns) + 1}")

    def show(self, expr: Expr, binding: int = CHOICE) -> str:
        return (
            f"{self._columns[expr]}[row]" if expr in self._columns else super().show(expr, binding)
        )

    def weights(self, expr: Expr) -> str:
        if not isinstance(expr.value, tuple):
            return self.by_position(Printer.show(self, expr))
        numbers = textwrap.fill(", ".join(map(self.number, expr.value)), 92)
        return self.weight_lists.setdefault(numbers, f"WEIGHTS_{len(self.weight_lists) + 1}")

    def by_position(self, weight: str) -> str:
        raise NotImplementedError


class Python(Code):
    def by_position(self, weight: str) -> str:
        return f"[{weight} for i in range(len(q))]"

    def literal(self, value: object) -> str:
        return ascii(value)

    def field(self, name: str) -> str:
        return f"number(metadata, {self.literal(name)})"

    def category(self, name: str, level: object) -> str:
        test = "is" if level is None else "=="
        return f"metadata.get({self.literal(name)}) {test} {self.literal(level)}"

    def symbol(self, op: str) -> str:
        return {"dim": "len(q)", "pi": "math.pi"}.get(op) or super().symbol(op)

    def power(self, base: Expr, exponent: Expr) -> Text:
        if exponent.op == "const" and exponent.value.is_integer():
            return f"{self.show(base, ATOM)} ** {self.show(exponent, ATOM)}", POWER
        return f"math.pow({self.show(base)}, {self.show(exponent)})", ATOM

    def call(self, expr: Expr) -> str:
        return "math." * (expr.op in ("exp", "log", "sqrt")) + super().call(expr)


class Swift(Code):
    def show(self, expr: Expr, binding: int = CHOICE) -> str:
        """Long parts get names: the type checker takes exponential time over their literals."""
        text = super().show(expr, binding)
        operators = sum(text.count(f" {sign} ") for sign in "+-*/?")
        can_stand_alone = expr.op not in (*COMPARISONS, "is") and POSITION not in walk(expr)
        if binding == CHOICE or operators < 2 or not can_stand_alone:
            return text
        self._statements.append(f"let part{len(self._statements) + 1}: Double = {text}")
        return f"part{len(self._statements)}"

    def by_position(self, weight: str) -> str:
        return f"q.indices.map {{ at -> Double in let i = Double(at); return {weight} }}"

    def number(self, value: float) -> str:
        return repr(float(value))

    def literal(self, value: object) -> str:
        plain = (
            each if " " <= each <= "~" and each not in '"\\' else f"\\u{{{ord(each):x}}}"
            for each in str(value).encode(errors="replace").decode()
        )
        return f'"{"".join(plain)}"'

    def vector(self, side: str, prefix: int | None) -> str:
        return f"Array({side}.prefix({prefix}))" if prefix else side

    def measure(self, expr: Expr) -> str:
        return (
            super()
            .measure(expr)
            .replace("weights=", "weights: ", 1)
            .replace("sign_agreement", "signAgreement", 1)
        )

    def norm(self, expr: Expr) -> str:
        return super().norm(expr).replace("_abs", "Abs")

    def field(self, name: str) -> str:
        return f"item.numbers[{self.literal(name)}, default: 0]"

    def category(self, name: str, level: object) -> str:
        number, label = (f"item.{kind}[{self.literal(name)}]" for kind in ("numbers", "labels"))
        if level is None:
            return f"({number} == nil && {label} == nil)"
        if isinstance(level, int | float):
            return f"{number} == {self.number(level)}"
        return f"{label} == {self.literal(level)}"

    def symbol(self, op: str) -> str:
        return {"dim": "Double(q.count)", "pi": "Double.pi"}.get(op) or super().symbol(op)

    def power(self, base: Expr, exponent: Expr) -> Text:
        return f"pow({self.show(base)}, {self.show(exponent)})", ATOM

    def choice(self, condition: str, then: str, otherwise: str) -> str:
        return f"{condition} ? {then} : {otherwise}"

    def call(self, expr: Expr) -> str:
        name = {"round": "rounded", "acos": "angle"}.get(expr.op, expr.op)
        return super().call(Expr(name, expr.args))
