"""Validation of a local search against a log, or against what a live engine answered."""

from dataclasses import replace

import numpy as np

from rankproof.engines import Engine
from rankproof.formulas.behaviour import sorts_downward
from rankproof.formulas.explaining import Explanation
from rankproof.formulas.live import habits
from rankproof.formulas.live.designs import Designer
from rankproof.formulas.live.recorder import Batch, Recorder
from rankproof.formulas.measures import Array
from rankproof.formulas.precision import FLOAT32, ROUNDING_SHARE, evident_precision
from rankproof.formulas.results import Comparison, Inference, ZeroVector
from rankproof.formulas.summary import listed
from rankproof.formulas.table import Table

_NO_LIMIT = 2**62


def compare(
    local: Engine, table: Table, inference: Inference, found: Explanation | None
) -> Comparison:
    """Replay every list. The local search may be off by as much as the source's own noise."""
    recorder = Recorder(local, table.dim, _NO_LIMIT)
    scores, order = np.full(len(table), np.nan), []
    for rows in table.groups:
        part = table.take(rows)
        for hits in recorder.search(
            Batch(part.q.vectors(slice(1)), part.c.vectors(), part.metadata)
        ):
            for position, score in hits or ():
                scores[rows[position]] = score
                order.append(rows[position])
    gaps = np.abs(scores - table.scores)
    both_undefined = ~np.isfinite(scores) & ~np.isfinite(table.scores)
    differing = np.flatnonzero(~(gaps <= _tolerance(table, found)) & ~both_undefined)
    differing = differing[np.argsort(-np.nan_to_num(gaps[differing], nan=np.inf), kind="stable")]
    others = [f"It refused some lists: {recorder.refusal}"] * bool(recorder.refusal)
    replayed = replace(table.take(np.array(order, int)), scores=scores[order])
    others += _order_differences(table, replayed, inference)
    others += _habit_differences(recorder, table, inference, found)
    worst = listed(table, differing, scores)
    return Comparison(local.traits.name, len(table), len(differing), worst, others)


def _tolerance(table: Table, found: Explanation | None) -> Array:
    sizes = np.nan_to_num(np.abs(table.scores), posinf=0)
    if found and found.noise.precision:
        tolerance = replace(found.noise.precision, arithmetic=FLOAT32).tolerance(found.expr, table)
        return np.nan_to_num(tolerance, posinf=0)
    rounding = evident_precision(table.scores).rounding(table.scores)
    return ROUNDING_SHARE * rounding + 32 * FLOAT32 * (sizes + np.median(sizes))  # type: ignore[no-any-return]


def _order_differences(source: Table, replayed: Table, inference: Inference) -> list[str]:
    downward = sorts_downward(source)
    if downward is None or len(replayed) < len(source) / 2:
        return []
    if inference.behaviour.ordered_by is not None:
        key = replayed.evaluate(inference.behaviour.ordered_by)
        replayed, downward = replace(replayed, scores=key), True
    steps = np.diff(replayed.scores)[np.diff(replayed.lists) == 0] * (1 if downward else -1)
    slack = (
        1e-5 * np.nanmean(np.abs(replayed.scores)) * (inference.behaviour.ordered_by is not None)
    )
    if (steps > slack).any():
        return [f"It doesn't sort as the source does, {'highest' if downward else 'lowest'} first."]
    return []


def _habit_differences(
    recorder: Recorder, table: Table, inference: Inference, found: Explanation | None
) -> list[str]:
    seen, differences = inference.behaviour, []
    designer = Designer(table.dim, table.metadata and table.metadata[:500], None)
    if seen.ties not in (None, "no order"):
        ties = habits.tie_order(recorder, designer)
        # A log's ids may be in input order too, so they can't rule that out.
        if ties not in (None, seen.ties) and (inference.calls or ties != "input order"):
            differences.append(f"Its ties come in {ties}, and the source's in {seen.ties}.")
    if inference.calls and found:
        local = habits.zero_vectors(recorder, designer, found.expr, found.noise.precision)
        for side, ours, theirs in zip(
            ("query", "candidate"), local, (seen.zero_query, seen.zero_candidate), strict=True
        ):
            if ours and theirs and not _alike(ours, theirs):
                differences.append(f"A zero {side} {ours}, but in the source it {theirs}.")
    return differences


def _alike(ours: ZeroVector, theirs: ZeroVector) -> bool:
    if ours.outcome == theirs.outcome == "constant":
        return bool(np.isclose(ours.score or 0, theirs.score or 0))
    return ours.outcome == theirs.outcome
