"""The true answer to a search, and how far a sound engine may stray from it."""

import math
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Collection
from typing import NamedTuple

from rankproof.checks.cases import Search
from rankproof.checks.findings import Breach
from rankproof.checks.model import Model
from rankproof.contract import Id, direction
from rankproof.exports.schema import Answer, Expected
from rankproof.judging import Tolerance

_LARGEST = sys.float_info.max
_CLOSE_ONES = 30
"""How many items past the cut are scored at first, in the search for near misses."""


class _Row(NamedTuple):
    """An item, and what an engine may make of its score. Larger is better in every metric."""

    id: Id
    true: float
    worst: float
    best: float


def expected_answer(
    model: Model, search: Search, tolerance: Tolerance, rules: Collection[Breach]
) -> Answer:
    """What `search` may return. `rules` are those of the contract that it has to keep as well."""
    sign, k = direction(model.metric), search.k
    rows = _contenders(model, search, tolerance)
    worsts, bests = sorted(row.worst for row in rows), sorted(row.best for row in rows)
    # Without a threshold an engine may be given the loosest, and may treat that as exclusive.
    loosest = -1.0 if model.metric == "cosine" else -math.inf
    cut = loosest if search.threshold is None else sign * search.threshold
    is_sharp = Breach.EXCLUSIVE in rules or Breach.BLURRED in rules

    answer = Answer([], 0, [], Breach.TIE_ORDER in rules)
    for rank, row in enumerate(rows):
        must, may = row.worst >= cut, row.best >= cut
        if is_sharp:
            may = row.true >= cut
            must = row.true > cut or (may and Breach.EXCLUSIVE in rules)
        must |= Breach.EXCLUSIVE in rules and cut == loosest  # No score may fall short of -1.
        answer.fewest = min(k, answer.fewest + must)
        if Breach.TIE_AT_CUT in rules:
            must, may = must and rank < k, may and rank < k
        else:
            must &= len(rows) - bisect_left(bests, row.worst) <= k
            may &= len(rows) - bisect_right(worsts, row.best) < k
        low, high = _bounds(row, sign)
        if Breach.OUT_OF_RANGE in rules:
            low, high = (max(low, -1), min(high, 1)) if sign > 0 else (max(low, 0), high)
        if rank < k and row.true >= cut:
            answer.hits.append(Expected(row.id, sign * row.true + 0.0, low, high, not must))
        elif may:
            answer.near_misses.append(Expected(row.id, sign * row.true + 0.0, low, high))
    return answer


def without_scores(answer: Answer, model: Model, rules: Collection[Breach]) -> Answer:
    """Asks only for the number of hits and, if that is the rule, for scores within their range."""
    low, high = -_LARGEST, _LARGEST
    if Breach.OUT_OF_RANGE in rules:
        low, high = (-1, 1) if model.metric == "cosine" else (0, high)
    possible = [Expected(hit.id, None, low, high) for hit in answer.hits + answer.near_misses]
    return Answer([], answer.fewest, possible)


def tolerate_invalid_item(answer: Answer, model: Model, search: Search, bad_id: Id) -> None:
    """Let an accepted bad item take one place, with a finite score below a perfect match's."""
    low, high = -_LARGEST, _LARGEST
    for hit in answer.hits:
        if (model.items[hit.id] == search.query).all():
            low, high = (low, hit.low) if direction(model.metric) > 0 else (hit.high, high)
    if answer.hits and len(answer.hits) == search.k:
        last = answer.hits[-1]
        for hit in answer.hits:
            hit.optional |= hit.low <= last.high and last.low <= hit.high
    answer.near_misses.append(Expected(bad_id, None, low, high))


def _contenders(model: Model, search: Search, tolerance: Tolerance) -> list[_Row]:
    """The best items, in order: at least all that could be taken for one of the top k."""
    sign, depth = direction(model.metric), search.k + _CLOSE_ONES
    while True:
        truth = model.truth(search.query, depth, (), search.allowed)
        rows = []
        for item_id in truth.best:
            score, length = truth.scores[item_id], (truth.lengths or {})[item_id]
            ends = tolerance.interval(score, truth.query_length, length)
            rows.append(_Row(item_id, sign * score, *sorted(sign * end for end in ends)))
        # Only under cosine is the tolerance the same for all, so that the rest can be ruled out.
        is_clear = (
            model.metric == "cosine" and rows and rows[-1].best < rows[: search.k or 1][-1].worst
        )
        if len(rows) < depth or is_clear:
            return rows
        depth *= 8


def _bounds(row: _Row, sign: float) -> tuple[float, float]:
    """The ends of its interval, rounded outward to the few digits that matter."""
    low, high = sorted((sign * row.worst, sign * row.best))
    if 1e-30 < high - low < 1e30:
        digits = 2 - math.floor(math.log10(high - low))
        low, high = round(low - 10.0**-digits, digits), round(high + 10.0**-digits, digits)
    return max(low, -_LARGEST), min(high, _LARGEST)
