"""Recovery of a black box's scoring formula."""

from typing import Any

import numpy as np

from rankproof.formulas.expressions import MEASURES, Expr
from rankproof.formulas.printing import show
from rankproof.formulas.results import Inference
from rankproof.formulas.table import Table

__all__ = ["Inference", "explain_scores"]


def explain_scores(queries: Any, candidates: Any, scores: Any) -> Inference:
    """The formula behind `scores`, given the query and the candidate of each."""
    table = Table.of(np.asarray(queries), np.asarray(candidates), scores)
    fits = []
    for base in map(Expr, MEASURES):
        design = np.column_stack([np.nan_to_num(table.evaluate(base)), np.ones(len(table))])
        slope, offset = np.linalg.lstsq(design, table.scores)[0].round(5).tolist()
        errors = np.abs(design @ [slope, offset] - table.scores)
        fits.append((float(errors.max()), slope * base + offset))
    error, expr = min(fits, key=lambda fit: fit[0])
    return Inference(
        verdict="exact" if error < 1e-5 * np.abs(table.scores).max() else "unknown",
        formula=show(expr),
        max_error=error,
        noise=error,
        tolerance=error,
        dim=table.dim,
        rows=len(table),
        expression=expr,
    )
