"""The quantities that a formula may be made of, for one table."""

from collections import Counter
from functools import cached_property

import numpy as np

from rankproof.formulas.expressions import (
    ANGLE,
    CHORD,
    COS,
    MEASURES,
    NORMS,
    Expr,
    call,
    category,
    element,
    field,
    norm,
)
from rankproof.formulas.measures import Array
from rankproof.formulas.table import Table, is_number

MOST_LEVELS = 24
"""A text field with more values than this is a name, and not a category."""
FEWEST_GATED_ROWS = 3
"""Among thousands of elements, some element singles out any one or two rows."""


class Vocabulary:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.measures = self._usable(list(map(Expr, MEASURES)))
        self.norms = self._usable([norm(side, op) for side in "qc" for op in NORMS])
        self.fields: list[Expr] = []
        self.categories: dict[str, list[Expr]] = {}
        """The conditions on each categorical field, the commonest first."""
        for name in dict.fromkeys(name for row in table.metadata or () for name in row):
            self._add_field(name)

    @cached_property
    def bases(self) -> list[Expr]:
        return self.measures + [ANGLE, CHORD] * (COS in self.measures)

    @cached_property
    def prefixes(self) -> list[Expr]:
        """A coarse ladder of prefixes, from which a scan finds the exact length."""
        dim = self.table.dim
        lengths = [length for length in (2, 6, 24, 96, 384, 1536) if length <= dim * 0.6]
        ladder = [Expr(base.op, value=length) for base in self.measures for length in lengths]
        return self._usable(ladder)

    @cached_property
    def ranks(self) -> list[Expr]:
        """Positions in the returned list. Squaring a distance doesn't change them."""
        bases = [base for base in self.measures if base.op != "l2sq"]
        return self._usable([call("rank", by_similarity(base)) for base in bases])

    @cached_property
    def elements(self) -> Array:
        """Every element of the query and then of the candidate, standardised: a column each."""
        both = np.hstack(self.table.pairs)
        both -= both.mean(axis=0)
        both /= np.sqrt(np.einsum("ij,ij->j", both, both) / len(both)) + 1e-150
        return both.astype(np.float32)

    @cached_property
    def element_sizes(self) -> Array:
        """As `elements`, of the absolute values. The root tames vectors of unequal length."""
        both = np.sqrt(np.abs(np.hstack(self.table.pairs, dtype=np.float32)))
        both -= both.mean(axis=0)
        both /= np.sqrt(np.einsum("ij,ij->j", both, both) / len(both)) + np.float32(1e-30)
        return both

    def element(self, column: int) -> Expr:
        side, position = divmod(int(column), self.table.dim)
        return element("qc"[side], position)

    def _usable(self, quantities: list[Expr]) -> list[Expr]:
        """Those that are defined on every row, and that vary by more than float32 rounding."""
        columns = [(each, self.table.evaluate(each)) for each in quantities]
        return [each for each, x in columns if np.isfinite(x).all() and varies(x)]

    def _add_field(self, name: str) -> None:
        cells = self.table.cells(name)
        if not all(is_number(cell) or isinstance(cell, str | None) for cell in cells):
            return
        counts = Counter(cells)
        numeric = all(cell is None or is_number(cell) for cell in counts)
        if numeric and not any(isinstance(cell, bool) for cell in counts):
            if len(counts) > 1:
                self.fields.append(field(name))
            if len(counts) > MOST_LEVELS // 2:
                self.categories[name] = [category(name, None)] * (None in counts)
                return
        if 1 < len(counts) <= MOST_LEVELS:
            levels = [level for level, rows in counts.most_common() if rows >= FEWEST_GATED_ROWS]
            self.categories[name] = [category(name, level) for level in levels]


def varies(values: Array) -> bool:
    return bool(np.ptp(values) > 2e-6 * np.abs(values).max())


def by_similarity(base: Expr) -> Expr:
    """The base, turned so that greater is nearer."""
    return base if base.op in ("cos", "dot", "signs") else -base
