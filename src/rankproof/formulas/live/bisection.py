"""Closing in on the edge of a gate, by varying only the quantity that it tests."""

import numpy as np

from rankproof.formulas.explaining import Explanation
from rankproof.formulas.expressions import MEASURES, NORMS, Expr, find, replace
from rankproof.formulas.live.recorder import RESERVE, Batch, ReadOnlyRecorder, Recorder
from rankproof.formulas.measures import Array
from rankproof.formulas.polish.edges import Edge, find_edge
from rankproof.formulas.polish.numbers import shortest_decimal
from rankproof.formulas.precision import FLOAT64, Precision
from rankproof.formulas.search.gates import outcomes
from rankproof.formulas.table import Table
from rankproof.formulas.tape import finite

_POINTS = 120
_CLEARANCE = 1e-5
"""A computed quantity is kept this far from a likely edge: our rounding isn't the engine's."""


class Bisection:
    """A gate on the candidate takes many values in one call; one on the query, a call for each."""

    def __init__(self, found: Explanation, edge: Edge, recorder: Recorder) -> None:
        self._found, self._edge, self._recorder = found, edge, recorder
        self._quantity = edge.condition.args[0]
        self._leaf = find(self._quantity, *MEASURES, *NORMS, "element", "field")[0]
        self._on_query = self._leaf.name == "q" and self._leaf.op != "field"
        precision = found.noise.precision
        self._format = np.float64 if precision and precision.arithmetic == FLOAT64 else np.float32
        self._is_direct = self._leaf.op in ("element", "field")
        self._tried: set[float] = set()
        clarity = self._clarity(found.table)
        self._ends = [int(rows[np.argmax(clarity[rows])]) for rows in (edge.below, edge.above)]
        self._start_from(max(self._ends, key=lambda row: clarity[row]))

    def run(self) -> None:
        if isinstance(self._recorder, ReadOnlyRecorder) and not self._on_query:
            return
        edge: Edge | None = self._edge
        if self._leaf.op not in MEASURES:
            # The rows on either side differ in much else. Only changing the quantity alone, in
            # both directions, shows that it is the cause.
            chosen = self._row
            beyond = 0 if self._is_direct else _CLEARANCE
            across = (self._edge.high * (1 + beyond), self._edge.low * (1 - beyond))
            for row, value in zip(self._ends, across, strict=True):
                self._start_from(row)
                edge = edge and self._ask([value])
            self._start_from(chosen)
        for _ in range(40):
            values = self._values(edge.low, edge.high) if edge else []
            if not values:
                return
            edge = self._ask(values)

    def _start_from(self, row: int) -> None:
        """If a candidate that moves alone fades out of sight, its query moves along."""
        table = self._found.table
        self._row, self._q, self._c = row, table.q.vectors(row), table.c.vectors(row)
        self._metadata = dict(table.metadata[row]) if table.metadata else None
        self._moves_both = False
        if self._leaf.op == "element" and not find(self._found.expr, "minmax", "rank"):
            for batch in (self._batches([end])[0] for end in (self._edge.low, self._edge.high)):
                trial = Table.of(batch.queries, batch.candidates, metadata=batch.metadata)
                trial.scores = trial.evaluate(self._found.expr)
                self._moves_both |= bool(self._clarity(trial)[0] < 10)

    def _clarity(self, table: Table) -> Array:
        """How many tolerances apart the two outcomes are."""
        held, failed = outcomes(self._found.expr, self._edge.condition, table)
        return finite(np.abs(held - failed) / self._tolerance(table))

    def _tolerance(self, table: Table) -> Array:
        return (self._found.noise.precision or Precision()).tolerance(self._found.expr, table)

    def _ask(self, values: list[float]) -> Edge | None:
        """The edge as it is now known. None if there is no going on, or the gate is disproved."""
        self._tried.update(values)
        if self._recorder.calls_left <= RESERVE:
            return None
        added = sum(self._recorder.ask(batch) for batch in self._batches(values))
        table, expr = self._recorder.table()[0], self._found.expr
        tolerance = self._tolerance(table)
        edge = find_edge(expr, self._edge.condition, table, tolerance)
        if not added or edge is None:
            return None
        moved = replace(expr, {edge.condition: edge.simplest_condition})
        errors = np.abs(table.evaluate(moved) - table.scores)
        return None if (errors > 8 * tolerance)[-added:].any() else edge

    def _values(self, low: float, high: float) -> list[float]:
        """The simplest number that the edge may be, its neighbours, and then an even spread."""
        simple = shortest_decimal(low, high)
        gap = _CLEARANCE * (abs(simple) or 1)
        if self._is_whole_number():
            wanted = np.unique(np.rint([simple, *np.linspace(low, high, _POINTS)])).tolist()
        else:
            exact = self._format(simple)
            beside = [np.nextafter(exact, self._format(way)) for way in (np.inf, -np.inf)]
            # Some hardware takes the very smallest numbers for 0.
            beside = beside if simple else [self._format(1e-37), self._format(-1e-37)]
            wanted = [simple - gap, simple + gap]
            if self._is_direct or self._leaf.op in NORMS:
                wanted = [float(each) for each in (exact, *beside)] + wanted * (not self._is_direct)
            if high - low > (2.5 * gap if not self._is_direct else 1e-30):
                shares = [0.5137] if self._is_slow else np.linspace(0.0037, 0.9963, _POINTS)
                wanted += [float(self._format(low + share * (high - low))) for share in shares]
        wanted = [each for each in wanted if low < each < high and each not in self._tried]
        return wanted[: 1 if self._is_slow else self._recorder.width]

    @property
    def _is_slow(self) -> bool:
        return self._on_query or self._moves_both

    def _is_whole_number(self) -> bool:
        cells = self._found.table.cells(self._leaf.name) if self._leaf.op == "field" else [0.5]
        return all(isinstance(cell, int | None) for cell in cells)

    def _batches(self, values: list[float]) -> list[Batch]:
        metadata = [self._metadata] * len(values) if self._metadata else None
        if self._leaf.op == "field":
            kind = int if self._is_whole_number() else float
            metadata = [{**(self._metadata or {}), self._leaf.name: kind(v)} for v in values]
            vectors = np.tile(self._c, (len(values), 1))
        elif self._leaf.op in MEASURES:
            return self._along_base(np.array(values))
        else:
            vectors = np.array([self._with_value(value) for value in values])
        others = np.array([self._c if self._on_query else self._q])
        if self._moves_both:  # Now above and now below, so that it can't pass for the cause.
            others[0, self._leaf.value] = values[0] + 0.1 * (-1) ** self._recorder.calls
        queries, candidates = (vectors, others) if self._on_query else (others, vectors)
        return [self._with_company(Batch(queries, candidates, metadata))]

    def _with_value(self, value: float) -> Array:
        own, other = (self._q, self._c) if self._on_query else (self._c, self._q)
        vector = own.copy()
        if self._leaf.op == "element":
            vector[self._leaf.value] = value
            return vector
        simple = shortest_decimal(value * (1 - 1e-6), value * (1 + 1e-6))
        if len(f"{simple:.15g}") < 7 and not find(self._found.expr, "signs"):
            # Only a vector with one non-zero element has a norm that is free of rounding.
            vector[:] = 0
            vector[0] = np.copysign(value, other[0])
            return vector
        return vector * value / Table.of(own[None], own[None]).evaluate(self._leaf)[0]  # type: ignore[no-any-return]

    def _along_base(self, values: Array) -> list[Batch]:
        """Candidates on the line between two that one query has on either side of the edge."""
        table, edge = self._found.table, self._edge
        shared = np.intersect1d(table.q.rows[edge.below], table.q.rows[edge.above])
        if not len(shared):
            return []
        below, above = (rows[table.q.rows[rows] == shared[0]] for rows in (edge.below, edge.above))
        query, start, end = (
            table.q.vectors(below[0]),
            table.c.vectors(below[-1]),
            table.c.vectors(above[0]),
        )
        queries = np.tile(query, (len(values), 1))
        low, high = np.zeros(len(values)), np.ones(len(values))
        for _ in range(36):
            middle = (low + high) / 2
            candidates = start + middle[:, None] * (end - start)
            is_below = Table.of(queries, candidates).evaluate(self._quantity) < values
            low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
        metadata = [self._metadata] * len(values) if self._metadata else None
        batches = [Batch(query[None], candidates, metadata)]
        if (
            self._quantity in (Expr("cos"), Expr("dot"))
            and edge.low < 0 < edge.high
            and 0 not in self._tried
        ):
            self._tried.add(0)
            across = np.eye(
                1, table.dim
            )  # Exactly orthogonal to a query without its first element.
            batches.append(Batch(query[None] * (1 - across), across, metadata and metadata[:1]))
        return [self._with_company(batch) for batch in batches]

    def _with_company(self, batch: Batch) -> Batch:
        """A score that depends on its list needs other rows beside it."""
        if not find(self._found.expr, "minmax", "rank"):
            return batch
        others = self._found.table.take(self._found.table.groups[0][::8])
        metadata = batch.metadata and [*batch.metadata, *(others.metadata or ())]
        return Batch(batch.queries, np.vstack([batch.candidates, others.c.vectors()]), metadata)
