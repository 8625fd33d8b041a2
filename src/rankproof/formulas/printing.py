"""Expressions as text. The emitters change the spelling by subclassing `Printer`."""

import json

from rankproof.formulas.expressions import (
    COMPARISONS,
    MEASURES,
    NORMS,
    ONE,
    Expr,
    join,
    lift,
    parts,
)

CHOICE, SUM, PRODUCT, POWER, ATOM = range(5)
Text = tuple[str, int]
"""Source text, and how tightly it binds."""
_WEIGHTS_SHOWN = 16


class Printer:
    """The one-line form that reports show."""

    def show(self, expr: Expr, binding: int = CHOICE) -> str:
        text, strength = self._text(expr)
        return text if strength >= binding else f"({text})"

    def number(self, value: float) -> str:
        return str(int(value)) if value.is_integer() and abs(value) < 1e15 else repr(value)

    def weights(self, expr: Expr) -> str:
        if not isinstance(expr.value, tuple):
            return self.show(expr)
        shown = [f"{weight:.6g}" for weight in expr.value[:_WEIGHTS_SHOWN]]
        return f"[{', '.join(shown + ['...'] * (len(expr.value) > _WEIGHTS_SHOWN))}]"

    def vector(self, side: str, prefix: int | None) -> str:
        return f"{side}[:{prefix}]" if prefix else side

    def measure(self, expr: Expr) -> str:
        sides = [self.vector(side, expr.value) for side in "qc"]
        weights = [f"weights={self.weights(each)}" for each in expr.args]
        name = {"cos": "cosine", "signs": "sign_agreement"}.get(expr.op, expr.op)
        return f"{name}({', '.join(sides + weights)})"

    def norm(self, expr: Expr) -> str:
        name = {"norm2": "norm", "norm1": "sum_abs", "norminf": "max_abs"}[expr.op]
        return f"{name}({self.vector(expr.name, expr.value)})"

    def literal(self, value: object) -> str:
        return json.dumps(value, ensure_ascii=isinstance(value, str) and not value.isprintable())

    def field(self, name: str) -> str:
        return f"metadata[{self.literal(name)}]"

    def category(self, name: str, level: object) -> str:
        return f"{self.field(name)} == {self.literal(level)}"

    def symbol(self, op: str) -> str:
        return "i" if op == "position" else op

    def power(self, base: Expr, exponent: Expr) -> Text:
        return f"{self.show(base, ATOM)}^{self.show(exponent, ATOM)}", POWER

    def choice(self, condition: str, then: str, otherwise: str) -> str:
        return f"{then} if {condition} else {otherwise}"

    def call(self, expr: Expr) -> str:
        return f"{expr.op}({', '.join(map(self.show, expr.args))})"

    def _text(self, expr: Expr) -> Text:
        op, args = expr.op, expr.args
        if op in ("const", "param"):
            return self.number(expr.value), ATOM if expr.value >= 0 else PRODUCT
        if op in MEASURES:
            return self.measure(expr), ATOM
        if op in NORMS:
            return self.norm(expr), ATOM
        if op == "element":
            return f"{expr.name}[{expr.value}]", ATOM
        if op == "field":
            return self.field(expr.name), ATOM
        if op == "is":
            return self.category(expr.name, expr.value), SUM
        if op in COMPARISONS:
            return f"{self.show(args[0], SUM)} {op} {self.show(args[1], SUM)}", SUM
        if op == "if":
            return self.choice(*(self.show(each, SUM) for each in args)), CHOICE
        if op == "add":
            return self._sum(expr), SUM
        if op == "mul" or _is_divisor(expr):
            return self._product(expr), PRODUCT
        if op == "pow":
            is_root = args[1] == lift(0.5)
            return (self.call(Expr("sqrt", args[:1])), ATOM) if is_root else self.power(*args)
        return (self.call(expr) if args else self.symbol(op)), ATOM

    def _sum(self, expr: Expr) -> str:
        terms = [self.show(term, PRODUCT) for term in parts(expr, "add")]
        first = next((term for term in terms if not term.startswith("-")), terms[0])
        terms.remove(first)
        return first + "".join(f" - {t[1:]}" if t[0] == "-" else f" + {t}" for t in terms)

    def _product(self, expr: Expr) -> str:
        sign, above, below = 1, [], []
        for factor in parts(expr, "mul"):
            if factor.op in ("const", "param") and factor.value < 0:
                sign, factor = -sign, lift(-factor.value)
            if _is_divisor(factor):
                base, exponent = factor.args
                below.append(base if exponent.value == -1 else base**-exponent.value)
            elif factor != ONE:
                above.append(factor)
        # A gate reads best last, after any division.
        gates = [factor for factor in above[1:] if factor.op == "if"]
        shown = [self.show(factor, POWER) for factor in above if factor not in gates]
        text = " * ".join(shown or [self.number(1.0)])
        if below:
            text += f" / {self.show(join('mul', *below), POWER)}"
        return "-" * (sign < 0) + text + "".join(f" * {self.show(g, POWER)}" for g in gates)


def _is_divisor(expr: Expr) -> bool:
    return expr.op == "pow" and expr.args[1].op in ("const", "param") and expr.args[1].value < 0


show = Printer().show
