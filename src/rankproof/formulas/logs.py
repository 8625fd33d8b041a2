"""Inference from recorded scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rankproof.formulas.explaining import EFFORT, Explanation, explain, hold_out, usable_rows
from rankproof.formulas.fitting import Effort
from rankproof.formulas.reading import aligned_table
from rankproof.formulas.results import Inference
from rankproof.formulas.summary import summarise
from rankproof.formulas.table import Metadata, Table

FEWEST_ROWS = 8


def explain_scores(
    queries: Any, candidates: Any, scores: Any, metadata: Sequence[Metadata] | None = None
) -> Inference:
    """The formula behind `scores`, given the query, the candidate and any metadata of each.

    It gives up sooner than `infer` does, which suits a caller that only wants a likely cause.
    """
    return explain_log(aligned_table(queries, candidates, scores, metadata), EFFORT // 15)[0]


def explain_log(whole: Table, effort: int = EFFORT) -> tuple[Inference, Explanation | None]:
    with np.errstate(all="ignore"):
        usable = usable_rows(whole)
        if len(usable) < FEWEST_ROWS:
            return too_few_rows(whole.dim, len(usable)), None
        table = whole if len(usable) == len(whole) else whole.take(usable)
        found = explain(table, hold_out(table), effort=Effort(effort))
        inference = summarise(found, whole, usable)
    inference.unprobed = [*unobserved(inference), "any gate that no logged row triggers"]
    return inference, found


def unobserved(inference: Inference) -> list[str]:
    seen = inference.behaviour
    outcomes = {
        "ties": seen.ties,
        "zero queries": seen.zero_query,
        "zero candidates": seen.zero_candidate,
    }
    return [name for name, outcome in outcomes.items() if outcome is None]


def too_few_rows(dim: int, rows: int) -> Inference:
    reason = (
        f"{rows} rows have a score and non-zero vectors. A formula takes at least {FEWEST_ROWS}."
    )
    return Inference(verdict="unknown", formula="", dim=dim, rows=rows, steps=[reason])
