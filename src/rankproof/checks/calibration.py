"""Learns from one plain case what the engine's scores are: their precision, or their formula."""

import math
import statistics
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rankproof.checks.cases import Case, Upsert
from rankproof.checks.findings import Breach, Finding, Outcome
from rankproof.checks.model import Model
from rankproof.contract import Vector
from rankproof.engines import Traits
from rankproof.engines.traits import SCALES
from rankproof.judging import Precision, Tolerance

_FOREIGN_SHARE = 0.1
"""With this share of wrong scores they are another formula, and not an occasional fault."""
_COARSE_DECIMALS = 6
_FEWEST_SCORES = 20


@dataclass(frozen=True)
class _Score:
    query: Vector
    item: Vector
    true: float
    reported: float


class Calibration:
    def __init__(self, traits: Traits, case: Case, outcome: Outcome) -> None:
        self._traits = traits
        self._case = case
        self._outcome = outcome
        model = Model(traits.metric)
        for step in case.steps:
            if isinstance(step, Upsert):
                model.upsert(step.ids, step.vectors)
        self._scores = []
        for call, hits in outcome.answers:
            query = call.vectors[0]
            true = model.truth(query, 0, (item_id for item_id, _ in hits)).scores
            self._scores += [
                _Score(query, model.items[item_id], true[item_id], score)
                for item_id, score in hits
                if item_id in true and math.isfinite(score)
            ]

    @cached_property
    def precision(self) -> Precision:
        """Most scores decide, so that a fault in a few can't buy a wider tolerance."""
        if self._traits.precision is not None:
            return self._traits.precision
        return "float64" if self._wrong_share("float64") < 0.5 else "float32"

    @property
    def is_foreign(self) -> bool:
        return self._wrong_share(self._traits.precision or "float32") >= _FOREIGN_SHARE

    def rounding(self) -> Finding | None:
        """Six decimals pass for float32 noise, though they are several times coarser."""
        if len(self._scores) < _FEWEST_SCORES or self._traits.precision not in (None, "float32"):
            return None
        for decimals in range(_COARSE_DECIMALS + 1):
            if all(round(score.reported, decimals) == score.reported for score in self._scores):
                message = (
                    f"Every score is rounded to {decimals} decimals. If that is meant, declare it: "
                    f"--precision {0.5 * 10.0**-decimals:g}."
                )
                return Finding(
                    Breach.ROUNDED,
                    message,
                    self._case,
                    0,
                    [],
                    None,
                    self._outcome.answers[0][1][:3],
                )
        return None

    def explain(self) -> tuple[str | None, str]:
        """The formula of scores that aren't the declared ones, and a sentence or two about it."""
        from rankproof.formulas import explain_scores

        metric = self._traits.metric
        if self._wrong_share("bfloat16") == 0:
            error = max(abs(s.reported - self._traits.scale.report(s.true)) for s in self._scores)
            return None, (
                f"The scores are within {error:.2g} of the true ones, which is coarser than "
                f"{self.precision}. If that is meant, declare it with --precision."
            )
        if len(self._scores) < _FEWEST_SCORES:
            return None, ""
        found = explain_scores(
            np.array([score.query for score in self._scores]),
            np.array([score.item for score in self._scores]),
            np.array([score.reported for score in self._scores]),
        )
        if found.verdict == "unknown":
            return None, "No formula that was tried fits the scores. `rankproof infer` probes more."
        verb = "are" if found.verdict == "exact" else "fit"
        advice = [
            f" If that is meant, declare it: --scale '{name}'."
            for name, scale in SCALES.items()
            if all(
                math.isclose(scale.report(s.true), s.reported, rel_tol=1e-4, abs_tol=1e-4)
                for s in self._scores
            )
        ]
        return (
            found.formula,
            f"The scores {verb} {found.formula}, not the declared {metric}.{''.join(advice)}",
        )

    def _wrong_share(self, precision: Precision) -> float:
        tolerance = Tolerance(self._traits.metric, self._case.dim, precision, self._traits.scale)
        wrong = []
        for score in self._scores:
            low, high = tolerance.interval(
                score.true, math.hypot(*score.query), math.hypot(*score.item)
            )
            wrong.append(not low <= tolerance.value(score.reported) <= high)
        return statistics.fmean(wrong) if wrong else 0.0
