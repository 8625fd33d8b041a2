"""Search without Numba, for small inputs: a float64 filter, then the reference's own scoring."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rankproof.contract import Matrix, Metric, Request, Vector, direction, reference, unit_rows
from rankproof.exact.limbs import limb_scores
from rankproof.exact.scope import Rows

Floats = NDArray[np.float64]

_LIMBS_FROM = 256  # Elements. Fewer are scored sooner one by one.
_BLOCK_ELEMENTS = 2**16


class PlainScorer:
    """Searches one matrix. It holds a copy, so it must not outlive a change to the vectors."""

    def __init__(self, vectors: Matrix, metric: Metric) -> None:
        self.vectors = vectors
        self.metric = metric
        self.working = unit_rows(vectors) if metric == "cosine" else vectors.astype(np.float64)

    @cached_property
    def _magnitudes(self) -> Floats:
        return np.abs(self.working)

    def survivors(self, query: Vector, request: Request, rows: Rows) -> Rows:
        """Those of `rows` that the bounds can't rule out."""
        sign = direction(self.metric)
        with np.errstate(all="ignore"):
            estimate, error = (part[rows] for part in self.estimate(query))
            bounded = np.isfinite(estimate + error)
            worst = np.where(bounded, estimate - sign * error, -sign * np.inf)
            best = np.where(bounded, estimate + sign * error, sign * np.inf)
            if request.threshold is not None:
                possible = sign * best >= sign * request.threshold
                rows, worst, best = rows[possible], worst[possible], best[possible]
            if len(rows) <= request.k:
                return rows
            cut = -np.partition(-order_keys(worst, request), request.k - 1)[request.k - 1]
            return rows[order_keys(best, request) >= cut]  # type: ignore[no-any-return]

    def estimate(self, query: Vector) -> tuple[Floats, Floats]:
        """Each score in float64, and a bound on its error (docs/proof.md)."""
        relative = (len(query) + 8) * 2.0**-51
        if self.metric == "cosine":
            return self.working @ unit_rows(query), np.full(len(self.working), relative)
        if self.metric == "dot":
            sizes = self._magnitudes @ np.abs(query)
            return self.working @ query, relative * sizes + len(query) * 2.0**-1070
        gaps = self.working - query
        distances = np.sqrt(np.vecdot(gaps, gaps))
        return distances, relative * distances + len(query) * 2.0**-530


def exact_scores(query: Vector, vectors: Matrix, metric: Metric) -> list[float]:
    """The reference's score for each row."""
    if vectors.size < _LIMBS_FROM:
        return _one_by_one(query, vectors, metric)
    step, scores = _BLOCK_ELEMENTS // len(query) + 1, []
    for start in range(0, len(vectors), step):
        block = vectors[start : start + step]
        scores += limb_scores(query, block, metric) or _one_by_one(query, block, metric)
    return scores


def _one_by_one(query: Vector, vectors: Matrix, metric: Metric) -> list[float]:
    """Identical rows are scored once."""
    exact_query = reference.exact(query)
    known: dict[bytes, float] = {}
    scores = []
    for vector in vectors:
        key = vector.tobytes()
        if key not in known:
            known[key] = reference.score(metric, exact_query, reference.exact(vector))
        scores.append(known[key])
    return scores


def order_keys(scores: Floats, request: Request) -> Floats:
    """What hits are ordered by before their ids: larger is better."""
    if request.buckets:
        with np.errstate(all="ignore"):
            scores = np.floor(scores * float(request.buckets))
    return direction(request.metric) * scores
