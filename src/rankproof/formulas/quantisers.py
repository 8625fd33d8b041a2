"""The ways in which engines store vectors coarsely, and the errors that each would leave."""

from collections.abc import Callable
from functools import partial

import numpy as np

from rankproof.formulas.expressions import Expr, norm
from rankproof.formulas.measures import Array, length
from rankproof.formulas.table import Table
from rankproof.formulas.tape import Trace, finite

_MOST_LEFT = 0.2
"""The share of the residual's variance that a quantiser may leave, and still be its cause."""
_FEWEST_ROWS = 20


def _float16(vectors: Array) -> Array:
    return vectors.astype(np.float16).astype(np.float64)


def _bfloat16(rounding: Callable[[Array], Array], vectors: Array) -> Array:
    fractions, exponents = np.frexp(vectors)
    return np.ldexp(rounding(fractions * 256) / 256, exponents)


def _by_norm(op: str, levels: int, rounding: Callable[[Array], Array], vectors: Array) -> Array:
    step = length(op, vectors)[:, None] / levels
    return finite(rounding(vectors / step) * step)


def _by_range(vectors: Array) -> Array:
    low, step = vectors.min(axis=1, keepdims=True), np.ptp(vectors, axis=1, keepdims=True) / 255
    return finite(np.rint((vectors - low) / step) * step) + low  # type: ignore[no-any-return]


def _by_largest_of_all(vectors: Array) -> Array:
    step = np.abs(vectors).max() / 127
    return finite(np.rint(vectors / step) * step)


QUANTISERS: dict[str, Callable[[Array], Array]] = {
    "float16 vectors": _float16,
    "bfloat16 vectors": partial(_bfloat16, np.rint),
    "vectors truncated to bfloat16": partial(_bfloat16, np.trunc),
    "int8 vectors, each scaled by its largest element": partial(_by_norm, "norminf", 127, np.rint),
    "int4 vectors, each scaled by its largest element": partial(_by_norm, "norminf", 7, np.rint),
    "8-bit vectors, each scaled to its own range": _by_range,
    "unit vectors rounded to int8": partial(_by_norm, "norm2", 127, np.rint),
    "unit vectors truncated to int8": partial(_by_norm, "norm2", 127, np.trunc),
}
"""Those that can be replayed, since they need nothing but the one vector."""


def errors_of(quantiser: Callable[[Array], Array], expr: Expr, table: Table) -> Array:
    """What storing the queries would do to each score, and what storing the candidates would."""
    scores = table.stored(None, "").evaluate(expr)
    return finite(np.array([table.stored(quantiser, s).evaluate(expr) - scores for s in "qc"]))


def eight_bit_errors(expr: Expr, table: Table) -> Array:
    """Their size is that of any 8-bit grid over all the vectors, wherever exactly it lies."""
    return errors_of(_by_largest_of_all, expr, table).sum(axis=0)  # type: ignore[no-any-return]


def blur(quantity: Expr, table: Table, cause: str) -> float:
    """How far storage moves a quantity that a gate tests, on any of these rows."""
    quantiser = QUANTISERS.get(cause, _by_largest_of_all)
    return float(np.abs(errors_of(quantiser, quantity, table)).sum(axis=0).max())


def replayed(expr: Expr, table: Table, scale: Array, tolerance: Array) -> str | None:
    """The quantiser whose errors are, row by row, most of what `tolerance` doesn't cover."""
    trace = Trace(expr, table)
    fitted = trace.value(expr)
    residual = table.scores - fitted
    # An engine that normalises first divides by the lengths from before it quantised.
    through_cosines = sum(trace.slope(n) * trace.value(n) for n in trace.nodes if n.op == "cos")
    for name, quantiser in QUANTISERS.items():
        stretches = [
            table.stored(quantiser, side).evaluate(norm(side)) / table.evaluate(norm(side)) - 1
            for side in "qc"
        ]
        columns = [residual, np.ones(len(table)), fitted, *errors_of(quantiser, expr, table)]
        columns += [through_cosines * stretch for stretch in stretches]
        if _explains(np.array(columns).T / scale[:, None], tolerance / scale):
            return name
    return None


def _explains(columns: Array, tolerance: Array) -> bool:
    """The columns: the residual, two that take up a quantiser's bias, and its errors."""
    sizes = np.abs(columns[:, [0, 3, 4]]).max(axis=1)
    kept = np.isfinite(columns).all(axis=1) & (sizes < 8 * np.nanmedian(sizes))  # No gate crossed.
    if kept.sum() < max(_FEWEST_ROWS, len(kept) / 2):
        return False
    residual, causes = columns[kept, 0], columns[kept, 1:]
    excess = []
    for width in (0, 2, causes.shape[1]):
        weights = np.linalg.lstsq(causes[:, :width], residual)[0]
        left = np.abs(residual - causes[:, :width] @ weights)
        excess.append(np.square(np.maximum(left - tolerance[kept], 0)).sum())
    is_to_scale = (np.abs(weights[2:4] - 1) < 0.3).any()
    return bool(is_to_scale and excess[2] < _MOST_LEFT * excess[1] and excess[0] < 8 * excess[1])
