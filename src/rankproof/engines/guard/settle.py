"""Asks an engine for more and more candidates, until no row that it left out could be a hit.

An exact engine leaves out only rows that it scores no better than the last one it returns. Its
scores lie within the published tolerance of the true ones. So the list is settled once the true
score at the cut, moved by that tolerance the wrong way, still beats that last score.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from rankproof.contract import Hit, Id, Request, SetupError, Vector, direction, reference, unit_rows
from rankproof.engines.answers import as_pairs
from rankproof.engines.guard.rows import Rows
from rankproof.engines.protocol import Answer, Breakdown, Store
from rankproof.engines.traits import Capability, Traits
from rankproof.exact import Index, pair_scores
from rankproof.judging.tolerance import Tolerance, lengths

_SPARE = 6  # Rows beyond k in the first request. Most searches need no second.
_GROWTH = 4
_COMMON_CAP = 4096  # Some engines refuse a larger k.
_FEW = 256  # Rows that cost less to fetch than a filter, or a miss by an index, would.


class Unsettled(RuntimeError):
    """The guard can't prove which rows belong in the result, so it returns none."""


@dataclass
class Search:
    """One validated search. `limit` is how many rows beyond k it may look at."""

    store: Store
    traits: Traits
    rows: Rows
    query: Vector
    request: Request
    allowed: list[Id] | None
    where: Mapping[str, Any] | None
    limit: int
    asked_engine: bool = False

    def run(self) -> list[Hit]:
        k = self.request.k
        pool = self._pool()
        is_small = pool is not None and len(pool) <= k + self.limit
        ceiling = k + self.limit if pool is None else min(k + self.limit, len(pool))
        if is_small:
            ceiling = min(ceiling, self._worth_asking(ceiling))
        asked, doubt = k + max(_SPARE, k // 4), ""
        while not (is_small and asked >= ceiling):
            asked = min(asked, ceiling)
            answer = self._ask(asked, may_fail=is_small)
            hits, doubt = self._weigh(answer)
            ran_dry = len(answer) < asked
            if not doubt or (ran_dry and pool is None and not self._holds_more_than(answer)):
                return hits
            if ran_dry or asked == ceiling:
                break
            asked = min(asked * _GROWTH, _COMMON_CAP) if asked < _COMMON_CAP else asked * _GROWTH
        if pool is not None and is_small:
            return self._search_all(pool)
        raise Unsettled(f"The guard can't settle the top {k:,} of {self.traits.name}: {doubt}")

    def _pool(self) -> Collection[Id] | None:
        """Every id that could be a hit, if that is known."""
        if self.where:
            return None
        return self.rows.known if self.allowed is None else self.allowed

    def _holds_more_than(self, answer: Answer) -> bool:
        """Whether a short list is known to be cut off, as by a cap on k."""
        if self.where or Capability.READ not in self.traits.capabilities:
            return False
        return next(islice(self.store.read(), len(answer), None), None) is not None

    def _worth_asking(self, size: int) -> int:
        """From this k on, scoring the whole of a small pool takes the engine's place."""
        is_filtered = self.allowed is not None
        if size <= _FEW and (is_filtered or self.traits.approximate):
            return 0
        return 0 if is_filtered and self.rows.keeps_copy else _COMMON_CAP

    def _ask(self, count: int, may_fail: bool) -> Answer:
        query = unit_rows(self.query) if self.request.metric == "cosine" else self.query.copy()
        self.asked_engine = True
        allowed = self.allowed if Capability.FILTER in self.traits.capabilities else None
        try:
            return self.store.search(query, count, allowed=allowed, where=self.where)
        except (Breakdown, SetupError):
            raise
        except Exception:
            if may_fail and self.traits.approximate:  # hnswlib raises when it can't fill a list.
                return []
            raise

    def _weigh(self, answer: Answer) -> tuple[list[Hit], str]:
        """The best of `answer`, and why they may not be the best of all. No reason: settled."""
        reported = dict(as_pairs(answer))
        ids, matrix = self.rows.vectors(reported)
        rows, metric = np.arange(len(ids)), self.request.metric
        scores = pair_scores(self.query[np.newaxis], matrix, 0 * rows, rows, metric).tolist()
        true = dict(zip(ids, scores, strict=True))
        kept = ids if self.allowed is None else list(true.keys() & self.allowed)
        best = reference.rank([true[item_id] for item_id in kept], kept, self.request)
        hits = [Hit(kept[place], true[kept[place]]) for place in best]
        cut = hits[-1].score if len(hits) == self.request.k else self.request.threshold
        if cut is None or not ids:
            return hits, f"it returned only {len(kept):,} rows. Raise its ef or nprobe, or limit."
        return hits, self._doubt(cut, true, reported)

    def _doubt(self, cut: float, true: dict[Id, float], reported: dict[Id, float | None]) -> str:
        """Why a row that the engine left out might score as well as `cut`."""
        metric, scale = self.request.metric, self.traits.scale
        sign, size = direction(metric), float(lengths(self.query))
        tolerance = Tolerance(metric, len(self.query), self.traits.precision or "float32", scale)
        # A score a little worse than the cut may round to it.
        edge, values = math.nextafter(cut, -sign * math.inf), list(true.values())
        if not self.traits.approximate:  # Otherwise, what it left out is a matter of recall.
            low, high = tolerance.interval(edge, size, self.rows.longest)
            edge, values = low if sign > 0 else high, []
            for item_id, due in true.items():
                score = reported[item_id]
                values.append(math.nan if score is None else tolerance.value(score))
                low, high = tolerance.interval(due, size, self.rows.longest)
                if not low <= values[-1] <= high:
                    return (
                        f"it scored a row {score}, where {scale.report(due):.9g} was due. "
                        "Declare its scale and precision; `rankproof infer` finds them."
                    )
        if any(sign * value < sign * edge for value in values):
            return ""
        return (
            f"all {len(true):,} rows that it returned tie with the last hit, or nearly. "
            "Remove duplicates, or raise limit."
        )

    def _search_all(self, pool: Collection[Id]) -> list[Hit]:
        ids, matrix = self.rows.vectors(pool)
        index = Index(matrix, ids, self.request.metric, max_dim=self.traits.max_dim)
        return index.search(self.query, self.request.k, self.request.threshold)
