"""Probes a threshold at the engine's own reported scores, stepping in its own precision."""

import math
import sys

import numpy as np

from rankproof.checks.answers import judge_answer
from rankproof.checks.cases import Search, Thresholds
from rankproof.checks.findings import Breach, Hits
from rankproof.checks.trial import Trial
from rankproof.contract import describe_id
from rankproof.engines import Refusal
from rankproof.judging.tolerance import EPSILON

_STEPS_PAST_TOLERANCE = 16
"""Per dimension. That far off, a hit on the wrong side of the threshold is a wrong result."""
SMALLEST_SIZE = 2.0**-20
"""Steps around a score of zero are those at this size, since a CPU may flush subnormals."""


def probe_thresholds(trial: Trial, step: Thresholds) -> None:
    uncut = Search(step.query, min(step.k or sys.maxsize, len(trial.model.items)))
    if not uncut.k:
        return
    everything = trial.search(uncut.query, uncut.k)
    if not judge_answer(trial, uncut, everything):
        return
    far = _STEPS_PAST_TOLERANCE * (trial.case.dim + 8)
    low, high = trial.traits.score_range
    for score in dict.fromkeys(score for _, score in everything):
        for threshold in (score, *_neighbours(trial, score, 1), *_neighbours(trial, score, far)):
            if not low <= threshold <= high:
                continue
            try:
                hits = trial.search(uncut.query, uncut.k, threshold)
            except Refusal as refusal:
                if not refused_end_of_range(trial, refusal):
                    raise
                continue
            search = Search(uncut.query, uncut.k, trial.tolerance.value(threshold))
            if judge_answer(trial, search, hits):
                _judge_edge(trial, uncut, everything, threshold, hits)


def refused_end_of_range(trial: Trial, refusal: Refusal) -> bool:
    """Report a refusal of the very best or worst score as a threshold, if that is what it was."""
    threshold = trial.calls[-1].threshold
    if threshold is None or threshold not in trial.traits.score_range:
        return False
    trial.report(Breach.EXCLUSIVE, f"It refused the threshold {threshold}. {refusal}")
    return True


def _judge_edge(
    trial: Trial, uncut: Search, everything: Hits, threshold: float, hits: Hits
) -> None:
    sign = 1 if trial.traits.higher_is_better else -1
    due = [hit for hit in everything if sign * hit[1] >= sign * threshold]
    for item_id, score in hits:
        if sign * score < sign * threshold:
            message = f"It returned item {describe_id(item_id)} at {score!r}, past the threshold."
            trial.report(Breach.BLURRED, message, due, hits, [item_id])
    returned = dict(hits)
    dropped = next((hit for hit in due if hit[0] not in returned), None)
    if dropped is None:
        return
    # A sound engine's last bit may vary between calls, so see that the score holds still.
    again = trial.search(uncut.query, uncut.k)
    confirmation = trial.search(uncut.query, uncut.k, threshold)
    del trial.calls[-2:]
    if dropped in again and dropped[0] not in dict(confirmation):
        item_id, score = dropped
        breach, relation = (
            (Breach.EXCLUSIVE, "equals") if score == threshold else (Breach.BLURRED, "beats")
        )
        message = f"It dropped item {describe_id(item_id)}, whose score {relation} the threshold."
        trial.report(breach, message, due, confirmation, [item_id])


def _neighbours(trial: Trial, score: float, steps: int) -> tuple[float, float]:
    precision = trial.plan.precision
    size = max(abs(score), abs(trial.traits.scale.offset), SMALLEST_SIZE)
    if precision == "float64":
        step = math.ulp(size)
    elif precision == "float32":
        score, step = float(np.float32(score)), float(np.spacing(np.float32(size)))
    elif isinstance(precision, str):
        step = EPSILON[precision] * max(size, 1)
    else:
        step = 2 * precision
    return score - steps * step, score + steps * step
