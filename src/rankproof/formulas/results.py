"""What inference found. Plain data, so it can be saved, printed and plotted."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec
import numpy as np

from rankproof.contract import InvalidInput, as_matrix
from rankproof.formulas.expressions import LIST_OPERATIONS, ZERO, Expr, find, norm
from rankproof.formulas.measures import Array
from rankproof.formulas.table import Metadata, Table

Verdict = Literal["exact", "approximate", "ambiguous", "unknown"]
Ties = Literal["input order", "reverse input order", "ascending id", "descending id", "no order"]


class Bound(msgspec.Struct):
    """The range of one quantity that the data covers."""

    quantity: str
    low: float
    high: float
    expression: Expr
    is_rule: bool = False
    """`quantity` is a whole condition, such as the values that a category takes."""


class Gate(msgspec.Struct):
    """A condition. Its edge is known only to lie between `low` and `high`."""

    condition: str
    low: float
    high: float
    edge_tested: bool
    """A score was seen at the edge itself, which tells < from <=."""
    expression: Expr
    """The quantity that the condition tests."""


class Rival(msgspec.Struct):
    """Another formula that fits, and a pair on which it disagrees with the one reported."""

    formula: str
    query: list[float]
    candidate: list[float]
    metadata: dict[str, Any]
    expected: float
    """The pair's score under the formula reported."""
    rival_expected: float


class Row(msgspec.Struct):
    """An observation and what was expected of it. Rows are numbered from 0."""

    row: int
    id: str | int | None
    score: float | None
    expected: float | None


class Point(msgspec.Struct):
    """One observation to plot. Its residual is `score - fitted`."""

    cosine: float
    base: float
    """The value of `Inference.base`."""
    score: float
    fitted: float
    branch: int
    """A position in `Inference.branches`."""


class ZeroVector(msgspec.Struct):
    outcome: Literal["formula", "constant", "nan", "dropped", "refused", "other"]
    score: float | None = None
    """Set if it was the same on every row."""

    def __str__(self) -> str:
        if self.score is not None:
            return f"scores {self.score:g}"
        return {
            "formula": "follows the formula",
            "nan": "has no finite score",
            "dropped": "is left out",
            "refused": "is refused",
        }.get(self.outcome, "scores by some other rule")


class Behaviour(msgspec.Struct):
    """What the engine does apart from scoring. None means that it wasn't observed."""

    higher_is_better: bool = True
    ordered_by: Expr | None = None
    """Set if the lists follow this quantity, greatest first, and not their own scores."""
    ties: Ties | None = None
    zero_query: ZeroVector | None = None
    zero_candidate: ZeroVector | None = None


class Comparison(msgspec.Struct):
    """How a local search differs from the source. `Row.expected` is the local score."""

    engine: str
    rows: int
    differing: int
    worst: list[Row]
    other_differences: list[str]
    """In order, ties or zero vectors."""

    @property
    def agrees(self) -> bool:
        return not self.differing and not self.other_differences


class Inference(msgspec.Struct, kw_only=True):
    verdict: Verdict
    formula: str
    """One line. Under `unknown` it is only the best partial fit."""
    domain: str = ""
    alternatives: list[str] = []
    """Forms that coincide on the domain or, under `ambiguous`, the rivals."""
    max_error: float | None = None
    """The largest error on held-out rows."""
    calls: int = 0
    source: str = ""
    dim: int = 0
    rows: int = 0
    held_out_rows: int = 0
    rows_written: int = 0
    noise: float = 0.0
    """The root mean square error over the rows that the formula explains."""
    tolerance: float = 0.0
    """The largest error that passed for noise."""
    precision: str = ""
    """What the noise amounts to, such as "float32" or "4 decimals"."""
    steps: list[str] = []
    """The derivation, in sentences."""
    known_as: list[str] = []
    bounds: list[Bound] = []
    gates: list[Gate] = []
    rivals: list[Rival] = []
    unexplained: list[Row] = []
    """The worst of the `unexplained_count` rows that the formula misses."""
    unexplained_count: int = 0
    behaviour: Behaviour = msgspec.field(default_factory=Behaviour)
    unprobed: list[str] = []
    base: str = ""
    """The formula's first base measure."""
    branches: list[str] = []
    """The combinations of gate conditions that occur in `sample`."""
    sample: list[Point] = []
    expression: Expr = ZERO
    against: Comparison | None = None

    @property
    def headline(self) -> str:
        if self.verdict == "exact":
            return f"The formula matches held-out queries exactly ({self.precision})."
        if self.verdict == "approximate":
            return f"The formula matches held-out queries, with noise of {self.noise:.2g} (rms)."
        if self.verdict == "ambiguous":
            return "The formula fits, but the data can't tell it from others."
        if self.precision:
            return (
                f"The formula leaves {self.unexplained_count:,} of {self.rows:,} rows unexplained."
            )
        return "No formula fits. This is the best partial fit."

    def predict(
        self, queries: Any, candidates: Any, metadata: Sequence[Metadata] | None = None
    ) -> Array:
        """The formula's score for each row of `queries` with the same row of `candidates`."""
        table = self._table(queries, candidates, metadata)
        scores = table.evaluate(self.expression).copy()
        for side, zero in (("c", self.behaviour.zero_candidate), ("q", self.behaviour.zero_query)):
            if zero and zero.outcome != "formula":
                is_zero = table.evaluate(norm(side, "norminf")) == 0
                scores[is_zero] = zero.score if zero.outcome == "constant" else np.nan
        return scores

    def covers(
        self, queries: Any, candidates: Any, metadata: Sequence[Metadata] | None = None
    ) -> Array:
        """Which pairs lie within `bounds` and outside the interval of every gate.

        A score that depends on its list is covered only if all the pairs of its query are.
        """
        table = self._table(queries, candidates, metadata)
        inside = within(table, self.bounds, self.gates)
        if find(self.expression, *LIST_OPERATIONS):
            return ~np.isin(table.lists, table.lists[~inside])
        return inside

    def _table(self, queries: Any, candidates: Any, metadata: Sequence[Metadata] | None) -> Table:
        left, right = as_matrix(queries, dim=self.dim), as_matrix(candidates, dim=self.dim)
        if len(left) != len(right) or (metadata is not None and len(metadata) != len(left)):
            raise InvalidInput("Give one query, one candidate and any metadata for each pair.")
        return Table.of(left, right, metadata=metadata)


def within(table: Table, bounds: Sequence[Bound], gates: Sequence[Gate]) -> Array:
    inside = np.ones(len(table), bool)
    for bound in bounds:
        values = table.evaluate(bound.expression)
        slack = 1e-12 * max(abs(bound.low), abs(bound.high))
        inside &= (values >= bound.low - slack) & (values <= bound.high + slack)
    for gate in gates:
        values = table.evaluate(gate.expression)
        inside &= (values <= gate.low) | (values >= gate.high)
    return inside
