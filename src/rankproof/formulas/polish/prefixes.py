"""The lengths that a prefix may have. Under L∞ its last dimension may show in no row."""

from collections.abc import Iterator
from math import gcd

import numpy as np

from rankproof.formulas.expressions import MEASURES, Expr, find, replace
from rankproof.formulas.measures import Array
from rankproof.formulas.table import Table

_FARTHEST = 32


def open_lengths(expr: Expr, table: Table, tolerance: Array) -> Iterator[tuple[Expr, list[int]]]:
    """Each base over a prefix, with the neighbouring lengths that fit every row as well."""
    for base in (each for each in find(expr, *MEASURES) if each.value):
        fitting = []
        for way in (1, -1):
            for length in range(base.value + way, base.value + way * _FARTHEST, way):
                if not 0 < length < table.dim:
                    break
                scores = table.evaluate(_with_length(expr, base, length))
                if not (np.abs(scores - table.scores) <= tolerance).all():
                    break
                fitting.append(length)
        if fitting:
            yield base, sorted(fitting)


def with_roundest_prefixes(expr: Expr, table: Table, tolerance: Array) -> Expr:
    for base, lengths in list(open_lengths(expr, table, tolerance))[:1]:
        roundest = max([base.value, *lengths], key=lambda n: max(gcd(n, 4096), gcd(n, 1000)))
        return _with_length(expr, base, roundest)
    return expr


def _with_length(expr: Expr, base: Expr, length: int) -> Expr:
    return replace(expr, {base: Expr(base.op, base.args, length)})
