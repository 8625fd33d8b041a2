"""Ways in which an engine's score may follow from the vectors."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from rankproof.audits.row_measures import Floats, lengths
from rankproof.audits.true_scores import Pairs
from rankproof.contract import Metric
from rankproof.engines.traits import SCALES, ScoreScale
from rankproof.judging import Precision, Tolerance

if TYPE_CHECKING:
    from rankproof.formulas import Inference

_CHUNK = 4096


class Scale(Protocol):
    @property
    def formula(self) -> str: ...

    def expect(self, pairs: Pairs, precision: Precision) -> tuple[Floats, Floats]:
        """The score of each pair, and how far from it a sound engine may be."""


@dataclass(frozen=True)
class Plain:
    """The metric itself, on one of the scales that engines document."""

    metric: Metric
    scale: ScoreScale

    @property
    def formula(self) -> str:
        offset, slope = self.scale.offset, self.scale.slope
        term = f"{self.metric}(q, c)" + "^2" * self.scale.squared
        term = term if abs(slope) == 1 else f"{abs(slope):g} * {term}"
        if not offset:
            return "-" * (slope < 0) + term
        return f"{offset:g} {'-' if slope < 0 else '+'} {term}"

    def expect(self, pairs: Pairs, precision: Precision) -> tuple[Floats, Floats]:
        tolerance = Tolerance(self.metric, pairs.queries.shape[1], precision, self.scale)
        expected = self.scale.report(pairs.scores)
        ends = self.scale.report(pairs.intervals(tolerance))
        return expected, np.abs(ends - expected).max(axis=0)


def plain_scales(metric: Metric, declared: ScoreScale | None) -> list[Plain]:
    names = ("score", "score^2", "-score") if metric == "l2" else ("score", "1-score", "-score")
    scales = [SCALES[name] for name in names]
    if metric != "l2":
        scales += [SCALES["(1+score)/2"], ScoreScale(2.0, -2.0)]  # The last is l2² of unit vectors.
    return [Plain(metric, scale) for scale in dict.fromkeys([declared or scales[0], *scales])]


@dataclass(frozen=True)
class Inferred:
    inference: "Inference"

    @property
    def formula(self) -> str:
        return self.inference.formula

    def expect(self, pairs: Pairs, precision: Precision) -> tuple[Floats, Floats]:
        # A formula may look at a whole list, as min-max normalisation does, so none is cut.
        starts = np.unique(np.searchsorted(pairs.query_rows, pairs.query_rows[::_CHUNK]))
        chunks = np.split(np.arange(len(pairs)), starts[1:])
        parts = [self._expect(pairs.take(chunk), precision) for chunk in chunks]
        expected, slack = np.concatenate(parts, axis=1)
        return expected, slack

    def _expect(self, pairs: Pairs, precision: Precision) -> Floats:
        """The slack is what the formula makes of a cosine and a length that are a rounding off."""
        queries, items = pairs.vectors()
        error = Tolerance("cosine", queries.shape[1], precision).relative
        expected = self.inference.predict(queries, items)
        slack = error * np.abs(expected) + (0 if isinstance(precision, str) else precision)
        # The ends of a list move apart from the rest, or normalising it would hide the move.
        edges = np.diff(pairs.query_rows, prepend=-1, append=-1) != 0
        is_end, turned = (edges[:-1] | edges[1:])[:, np.newaxis], _turned(items, queries, error)
        parts = np.where(is_end, turned, items), np.where(is_end, items, turned)
        for nudged in (*parts, items * (1 + error)):
            slack += np.nan_to_num(np.abs(self.inference.predict(queries, nudged) - expected))
        if self.inference.verdict != "approximate":  # Fitted constants have an error of their own.
            slack += 6 * self.inference.noise
        return np.stack([expected, slack])


@dataclass(frozen=True, eq=False)
class Monotone:
    """A curve with no name: the better the true score, the higher (or lower) the engine's."""

    metric: Metric
    true: Floats
    reported: Floats

    @classmethod
    def through(cls, pairs: Pairs, scores: Floats) -> "Monotone":
        order = np.argsort(pairs.scores)
        rising = scores[order[-1]] > scores[order[0]]
        return cls(pairs.metric, pairs.scores[order], np.sort(scores)[:: 1 if rising else -1])

    @property
    def formula(self) -> str:
        trend = "rising" if self.reported[-1] > self.reported[0] else "falling"
        return f"a {trend} function of {self.metric}(q, c), from " + " to ".join(
            f"{self.reported[end]:.4g} at {self.true[end]:.4g}" for end in (0, -1)
        )

    def expect(self, pairs: Pairs, precision: Precision) -> tuple[Floats, Floats]:
        low, high = pairs.intervals(Tolerance(self.metric, pairs.queries.shape[1], precision))
        places = [np.searchsorted(self.true, low) - 1, np.searchsorted(self.true, high, "right")]
        ends = self.reported.take(places, mode="clip")
        expected = np.interp(pairs.scores, self.true, self.reported)
        outside = (low < self.true[0]) | (high > self.true[-1])
        return expected, np.where(outside, np.inf, np.abs(ends - expected).max(axis=0))


def rounding_error(scores: Floats) -> Floats:
    """How much each score may have lost by being printed with few decimals or few digits."""
    sizes = np.abs(np.where(np.isfinite(scores), scores, 0))
    decades = 10.0 ** np.floor(np.log10(np.clip(sizes, 1e-290, None)))
    error = np.zeros(len(scores))
    for unit in (np.ones(len(scores)), decades):
        for digits in range(2, 8):
            steps = sizes / unit * 10.0**digits
            # The allowance is for a rounded score that was then stored as float32.
            if np.all(np.abs(steps - np.rint(steps)) <= np.minimum(steps * 2.0**-23, 0.1)):
                error = np.maximum(error, unit * 10.0**-digits / 2)
                break
    return error


def _turned(items: Floats, queries: Floats, error: float) -> Floats:
    """Each item, turned so that its cosine with the query falls by about `error`."""
    sizes = lengths(items)[:, np.newaxis]
    units = np.nan_to_num(items / sizes)
    targets = np.nan_to_num(queries / lengths(queries)[:, np.newaxis])
    away = units * np.vecdot(units, targets)[:, np.newaxis] - targets
    sines = lengths(away)[:, np.newaxis]
    away = np.where(sines > 1e-7, away / sines, np.roll(units, 1, axis=1))
    angles = np.minimum(np.sqrt(2 * error), error / sines)
    return sizes * (units * np.cos(angles) + away * np.sin(angles))  # type: ignore[no-any-return]
