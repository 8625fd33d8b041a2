"""Holds an approximate index to a mean recall, separately for each kind of search in a case."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from rankproof.checks.findings import Hits
from rankproof.judging import Judgement

FEWEST_ROWS = 200
"""In a smaller store one unlucky item decides the mean, so only finding nothing at all fails."""
_MARGIN_DEVIATIONS = 6
"""Of a binomial count. Generous, since the misses of one query are not independent."""
_ALLOWED_DAMAGE = 0.01


class Group(NamedTuple):
    k: int
    allowed: int | None
    is_large: bool
    after_bad_write: bool


@dataclass
class Sum:
    found: int = 0
    wanted: int = 0
    worst: float = math.inf
    calls: int = 0
    """How many calls had been made by the time of the worst answer."""
    expected: Hits | None = None
    observed: Hits | None = None

    @property
    def recall(self) -> float:
        return self.found / self.wanted


class RecallTally:
    def __init__(self, minimum: float, is_benchmark: bool) -> None:
        self.sums: dict[Group, Sum] = {}
        self._minimum = minimum
        self._is_benchmark = is_benchmark

    def add(self, group: Group, judged: Judgement, calls: int, expected: Hits, hits: Hits) -> None:
        if not judged.wanted:
            return
        total = self.sums.setdefault(group, Sum())
        total.found += judged.found
        total.wanted += judged.wanted
        if judged.recall < total.worst:
            total.worst, total.calls = judged.recall, calls
            total.expected, total.observed = expected, hits

    def shortfalls(self) -> Iterator[tuple[str, Sum]]:
        for group, total in self.sums.items():
            floor, standard = self._minimum, f"the minimum is {self._minimum:g}"
            control = self.sums.get(group._replace(after_bad_write=False))
            if group.after_bad_write and control and control.recall - _ALLOWED_DAMAGE > floor:
                floor = control.recall - _ALLOWED_DAMAGE
                standard = f"without the one invalid row it is {control.recall:.3f}"
            if self._falls_short(group, total, floor):
                among = "" if group.allowed is None else f" among {group.allowed:,} allowed ids"
                recall = math.floor(total.recall * 1000) / 1000
                yield f"Mean recall at k={group.k}{among} is {recall:.3f}, and {standard}.", total

    def _falls_short(self, group: Group, total: Sum, floor: float) -> bool:
        if self._is_benchmark:
            return total.recall < floor
        if not group.is_large:
            return not total.found and total.wanted * floor >= 4
        margin = _MARGIN_DEVIATIONS * math.sqrt(total.wanted * floor * (1 - floor))
        return total.found < total.wanted * floor - margin
