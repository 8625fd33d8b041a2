"""An expression laid out as a list of steps, to run again and again and to differentiate."""

from collections.abc import Container, Iterable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from rankproof.formulas import measures
from rankproof.formulas.expressions import COMPARISONS, MEASURES, Expr
from rankproof.formulas.operations import SLOPES, VALUES
from rankproof.formulas.table import Table


class Tape:
    """What doesn't depend on a parameter is computed once, unless `every_node` is set."""

    def __init__(
        self,
        outputs: Sequence[Expr],
        table: Table,
        *,
        every_node: bool = False,
        held: Container[Expr] = (),
    ) -> None:
        """The parameters in `held` count as constants."""
        self.table = table
        self._held = held
        self.slots: dict[Expr, int] = {}
        self.params: list[Expr] = []
        self.values: list[Any] = []
        self._every_node = every_node
        self._varies: list[bool] = []
        self._steps: list[tuple[int, Any, Any, list[int]]] = []
        self.outputs = [self._add(output) for output in outputs]

    @cached_property
    def work(self) -> float:
        """What a run and its share of the derivatives cost, in the units of `Effort`."""
        rows = len(self.table)
        weighted = sum(n.op in MEASURES and self._varies[at] for n, at in self.slots.items())
        arithmetic = (0.6 + len(self._steps) / 25) * (0.7 + rows / 1500)
        return arithmetic + weighted * rows * self.table.dim / 4e4

    def run(self, settings: Sequence[Any] | None = None) -> list[Any]:
        """The value of every node, with the parameters at `settings` or as written."""
        values = self.values.copy()
        for node, setting in zip(self.params, settings or (), strict=False):
            values[self.slots[node]] = setting
        for slot, function, _, inputs in self._steps:
            values[slot] = function(*[values[at] for at in inputs])
        return values

    def slopes(self, values: list[Any], weights: Iterable[tuple[int, float]]) -> list[Any]:
        """Row by row, the derivative by every node of a weighted sum of the nodes in some slots."""
        slopes: list[Any] = [None] * len(values)
        for slot, weight in weights:
            slopes[slot] = weight if slopes[slot] is None else slopes[slot] + weight
        for slot, _, slope_of, inputs in reversed(self._steps):
            outer = slopes[slot]
            if outer is None or slope_of is None:
                continue
            arguments = [values[at] for at in inputs]
            for position, at in enumerate(inputs):
                if self._varies[at]:
                    local = slope_of(position, values[slot], *arguments)
                    # A measure's weights have a slope for each row and each dimension.
                    share = (local.T * outer).T if getattr(local, "ndim", 0) == 2 else outer * local
                    slopes[at] = share if slopes[at] is None else slopes[at] + share
        return slopes

    def _add(self, node: Expr) -> int:
        if node in self.slots:
            return self.slots[node]
        is_leaf = node.op in COMPARISONS or node.op == "rank"
        inputs = [] if is_leaf else [self._add(child) for child in node.args]
        slot = self.slots[node] = len(self.values)
        value = None
        varies = any(self._varies[at] for at in inputs)
        if node.op == "param" and node not in self._held:
            self.params.append(node)
            value, varies = np.float64(node.value), True
        elif varies:
            self._steps.append((slot, *self._functions(node), inputs))
        else:
            value = self.table.value(node)
            varies = self._every_node and node.op not in ("const", "position", "dim", "pi")
        self.values.append(value)
        self._varies.append(varies)
        return slot

    def _functions(self, node: Expr) -> tuple[Any, Any]:
        if node.op in VALUES:
            return VALUES[node.op], SLOPES.get(node.op)
        if node.op not in MEASURES:
            return partial(self.table.apply, node), self._rescaling_slope
        if self._every_node:
            return partial(self.table.apply, node), None
        q, c = (side[:, : node.value] for side in self.table.pairs)
        return (
            partial(measures.measure, node.op, q, c),
            lambda _, value, weights: measures.weight_slopes(node.op, q, c, weights, value),
        )

    def _rescaling_slope(self, _: int, value: Any, inner: Any) -> Any:
        """Of min-max scaling, with the list's two ends held still."""
        return self.table.list_line(inner * np.ones(len(self.table)))[1]


class Trace:
    """One evaluation of a formula: each node's values, and the score's slope by that node."""

    def __init__(self, expr: Expr, table: Table) -> None:
        tape = Tape([expr], table, every_node=True)
        self.table = table
        self.nodes = tape.slots
        self._values = tape.run()
        self._slopes = tape.slopes(self._values, [(tape.outputs[0], 1.0)])

    def value(self, node: Expr) -> measures.Array:
        found = self._values[self.nodes[node]] if node in self.nodes else self.table.value(node)
        return found * np.ones(len(self.table))  # type: ignore[no-any-return]

    def slope(self, node: Expr) -> measures.Array:
        found = self._slopes[self.nodes[node]]
        return finite((0.0 if found is None else found) * np.ones(len(self.table)))

    def reaches(self, node: Expr) -> bool:
        return self._slopes[self.nodes[node]] is not None

    def slope_by_argument(self, node: Expr, at: int) -> measures.Array:
        arguments = [self.value(each) for each in node.args]
        if node.op == "minmax":
            return finite(self.slope(node) * self.table.list_line(arguments[0])[1])
        if node.op == "if":
            arguments[0] = arguments[0] > 0
        return finite(self.slope(node) * SLOPES[node.op](at, self.value(node), *arguments))


def finite(values: measures.Array) -> measures.Array:
    """With 0 for anything else, as where a branch that isn't taken is undefined."""
    return np.where(np.isfinite(values), values, 0.0)
