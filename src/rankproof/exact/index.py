"""The public exact search."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from rankproof.contract import (
    MAX_DIM,
    Candidates,
    Hit,
    Id,
    Metric,
    Request,
    Results,
    as_ids,
    as_matrix,
    as_metric,
    as_vector,
    check_values,
    reference,
    split_items,
)
from rankproof.contract.items import item_place
from rankproof.contract.results import overflow_error
from rankproof.exact.plain import PlainScorer, exact_scores


class Index:
    def __init__(
        self,
        vectors: Any = (),
        ids: Iterable[Id] | None = None,
        metric: Metric = "cosine",
        *,
        max_dim: int = MAX_DIM,
    ) -> None:
        self.metric = as_metric(metric)
        named = None if ids is None else as_ids(ids)
        self._vectors = np.array(as_matrix(vectors, item_place(named), max_dim=max_dim))
        check_values(self._vectors, metric, item_place(named))
        self._ids: list[Id] = list(range(len(self._vectors))) if named is None else named
        self._scorer = PlainScorer(self._vectors, metric)

    def __len__(self) -> int:
        return len(self._ids)

    def upsert(self, items: Candidates) -> None:
        merged = dict(zip(self._ids, self._vectors, strict=True))
        merged.update(zip(*split_items(items), strict=True))
        self.__dict__ = Index(list(merged.values()), merged, self.metric).__dict__

    def delete(self, ids: Iterable[Id]) -> None:
        gone = set(ids)
        kept = [row for row, item_id in enumerate(self._ids) if item_id not in gone]
        self.__dict__ = Index(
            self._vectors[kept], [self._ids[r] for r in kept], self.metric
        ).__dict__

    def search(
        self,
        query: Any,
        k: int = 10,
        threshold: float | None = None,
        *,
        buckets: int | None = None,
        allowed: Iterable[Id] | None = None,
    ) -> list[Hit]:
        request = Request(self.metric, k, threshold, buckets)
        vector = as_vector(query, self.metric, dim=self._vectors.shape[1])
        if not k or not self._ids:
            return []
        rows = np.arange(len(self))
        if allowed is not None:
            wanted = set(allowed)
            rows = rows[[item_id in wanted for item_id in self._ids]]
        rows = self._scorer.survivors(vector, request, rows)
        scores = exact_scores(vector, self._vectors[rows], self.metric)
        ids = [self._ids[row] for row in rows]
        hits = [Hit(ids[at], scores[at]) for at in reference.rank(scores, ids, request)]
        for hit in hits:
            if np.isinf(hit.score):
                raise overflow_error("query", hit.id)
        return hits

    def search_many(
        self,
        queries: Any,
        k: int = 10,
        threshold: float | None = None,
        *,
        buckets: int | None = None,
        allowed: Iterable[Id] | None = None,
        progress: Callable[[int], None] | None = None,
    ) -> Results:
        allowed = None if allowed is None else list(allowed)
        lists = [self.search(q, k, threshold, buckets=buckets, allowed=allowed) for q in queries]
        counts = np.array([len(hits) for hits in lists], np.int64)
        shape = (len(lists), counts.max(initial=0))
        ids = (
            np.full(shape, None)
            if self._ids and isinstance(self._ids[0], str)
            else np.full(shape, -1)
        )
        scores = np.full(shape, np.nan)
        for row, hits in enumerate(lists):
            ids[row, : len(hits)] = [hit.id for hit in hits]
            scores[row, : len(hits)] = [hit.score for hit in hits]
        return Results(ids, scores, counts)


def search(
    query: Any,
    candidates: Candidates,
    k: int = 10,
    threshold: float | None = None,
    *,
    metric: Metric = "cosine",
    buckets: int | None = None,
    allowed: Iterable[Id] | None = None,
) -> list[Hit]:
    ids, vectors = split_items(candidates)
    return Index(vectors, ids, metric).search(query, k, threshold, buckets=buckets, allowed=allowed)
