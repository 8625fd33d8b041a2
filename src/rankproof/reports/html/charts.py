"""The geometry of the charts, in percentages: they stretch, and their text keeps its size."""

import math
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from rankproof.formulas.results import Point

_TICKS = 5
_MOST_RANK_BANDS = 10


@dataclass(frozen=True)
class Axis:
    """Its ticks are `first` to `last` times `step`."""

    first: int
    last: int
    step: float
    margin: float = 0
    """Room at each end, for a bar that is centred there."""

    def at(self, value: float) -> float:
        """How far along `value` lies, from 0 to 100."""
        return self._place(value / self.step)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        steps = range(self.first, self.last + 1)
        return [(self._place(n), f"{n * self.step:.12g}") for n in steps]

    def _place(self, steps: float) -> float:
        share = (steps - self.first) / (self.last - self.first)
        return round(self.margin + (100 - 2 * self.margin) * share, 2)


def axis(values: Iterable[float], *, whole: bool = False) -> Axis:
    """An axis with round ticks that spans `values`."""
    listed = list(values) or [0.0]
    low, high = min(listed), max(listed)
    if high - low <= 1e-9 * abs(high):  # One value, as far as a label can show.
        low, high = (min(low, 0.0), max(high, 0.0)) if high else (0.0, 1.0)
    least = max(high / _TICKS - low / _TICKS, 1 if whole else sys.float_info.min)
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    return Axis(math.floor(low / step), math.ceil(high / step), step)


class Mark(NamedTuple):
    x: float
    y: float
    branch: int


class Scatter(NamedTuple):
    x: Axis
    y: Axis
    marks: list[Mark]
    fitted: list[Mark]
    left_out: int


def score_chart(sample: Sequence["Point"], measure: str) -> Scatter:
    """Scores against a field of each point. A few far-out ones would flatten all the rest."""
    across, points = attrgetter(measure), _drawable(sample, measure)
    scores = sorted(point.score for point in points) or [0.0]
    low, high = scores[len(scores) // 10], scores[-1 - len(scores) // 10]
    reach = 2 * (high - low) or math.inf
    shown = [
        p for p in points if all(low - reach <= v <= high + reach for v in (p.score, p.fitted))
    ]
    x = axis(round(across(point), 12) for point in shown)
    y = axis(value for point in shown for value in (point.score, point.fitted))
    marks = [Mark(x.at(across(point)), y.at(point.score), point.branch) for point in shown]
    fitted = [Mark(x.at(across(point)), y.at(point.fitted), point.branch) for point in shown]
    return Scatter(x, y, marks, fitted, len(sample) - len(shown))


def residual_chart(sample: Sequence["Point"]) -> Scatter:
    points = _drawable(sample, "cosine")
    x = axis(round(point.cosine, 12) for point in points)
    y = axis([0, *(point.score - point.fitted for point in points)])
    marks = [Mark(x.at(p.cosine), y.at(p.score - p.fitted), p.branch) for p in points]
    return Scatter(x, y, marks, [], len(sample) - len(points))


def _drawable(sample: Sequence["Point"], measure: str) -> list["Point"]:
    return [p for p in sample if math.isfinite(getattr(p, measure) + (p.score - p.fitted))]


class Bar(NamedTuple):
    left: float
    width: float
    height: float
    total: int
    label: str


class Histogram(NamedTuple):
    x: Axis
    y: Axis
    bars: list[Bar]


def recall_histogram(recalls: Sequence[float], k: int) -> Histogram:
    """A bar at each multiple of 1/k, or of 1/20. Only complete recall counts toward the last."""
    steps = min(max(k, 1), 20)
    counts = Counter(math.floor(recall * steps + 1e-9) for recall in recalls)
    width = 70 / max(steps, 10)
    x, y = replace(axis([0, 1]), margin=width / 2), axis([0, *counts.values()], whole=True)
    bars = [
        Bar(x.at(n / steps) - width / 2, width, y.at(count), count, f"from {n / steps:.2f}")
        for n, count in sorted(counts.items())
    ]
    return Histogram(x, y, bars)


def drift_histogram(cosines: Sequence[float], bins: int = 40) -> Histogram:
    distances = [max(0.0, 1 - cosine) for cosine in cosines if math.isfinite(cosine)]
    x = axis([0, *distances])
    counts = Counter(min(int(x.at(distance) * bins / 100), bins - 1) for distance in distances)
    y = axis([0, *counts.values()], whole=True)
    bin_size = x.last * x.step / bins
    bars = [
        Bar(100 * n / bins, 90 / bins, y.at(count), count, f"from {n * bin_size:.3g}")
        for n, count in sorted(counts.items())
    ]
    return Histogram(x, y, bars)


class RankGrid(NamedTuple):
    labels: list[str]
    counts: list[list[int]]
    """By band of rank before, then after. The last band is for items that weren't hits."""
    largest: int


def rank_grid(moves: Sequence[tuple[int | None, int | None, int]]) -> RankGrid:
    deepest = max((rank or 1 for move in moves for rank in move[:2]), default=1)
    size = math.ceil(deepest / _MOST_RANK_BANDS)
    labels = [f"{start}{'+' * (size > 1)}" for start in range(1, deepest + 1, size)] + ["out"]
    counts = [[0] * len(labels) for _ in labels]
    for before, after, count in moves:
        row, column = (-1 if rank is None else (rank - 1) // size for rank in (before, after))
        counts[row][column] += count
    return RankGrid(labels, counts, max(map(max, counts)))
