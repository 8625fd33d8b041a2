"""What a store ought to hold, and the exact answer to any search of it."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from rankproof.contract import Id, Metric, Request, Vector, reference
from rankproof.exact import Index
from rankproof.exact.plain import PlainScorer
from rankproof.judging import Truth

_SCORE_ALL_UP_TO = 8
_INDEX_FROM_ELEMENTS = 2_000_000
"""Above any generated case: only the user's data is worth the tuned search's start-up."""


class Model:
    def __init__(self, metric: Metric) -> None:
        self.metric = metric
        self.items: dict[Id, Vector] = {}
        self.doubtful: dict[Id, Vector] = {}
        """Valid items of a refused write or deletion. The store may hold them, and need not."""
        self._forms: dict[bytes, tuple[reference.Exact, float]] = {}
        self._searcher: PlainScorer | Index | None = None

    def upsert(self, ids: Iterable[Id], vectors: Iterable[Vector]) -> None:
        self.items.update(zip(ids, vectors, strict=True))
        self._searcher = None

    def delete(self, ids: Iterable[Id]) -> None:
        for item_id in ids:
            self.items.pop(item_id, None)
        self._searcher = None

    def doubt(self, ids: Sequence[Id]) -> None:
        self.doubtful |= {item_id: self.items[item_id] for item_id in self.items.keys() & ids}
        self.delete(ids)

    def eligible(self, allowed: Sequence[Id] | None) -> int:
        return len(self.items if allowed is None else self.items.keys() & allowed)

    def truth(
        self, query: Vector, k: int, returned: Iterable[Id], allowed: Sequence[Id] | None = None
    ) -> Truth:
        """The exact top `k`, with no threshold, and the true scores of what was `returned`."""
        request = Request(self.metric, k)
        visible = None if allowed is None else set(allowed)
        contenders = self._contenders(query, request, visible)
        exact_query = reference.exact(query)
        scores: dict[Id, float] = {}
        lengths: dict[Id, float] = {}
        by_content: dict[bytes, float] = {}
        for item_id in (*contenders, *returned):
            vector = self.items.get(item_id, self.doubtful.get(item_id))
            if item_id in scores or vector is None or not (visible is None or item_id in visible):
                continue
            content = vector.tobytes()
            if content not in self._forms:
                elements = vector.astype(np.float64).tolist()
                self._forms[content] = reference.exact(elements), math.hypot(*elements)
            form, lengths[item_id] = self._forms[content]
            if content not in by_content:
                by_content[content] = reference.score(self.metric, exact_query, form)
            scores[item_id] = by_content[content]
        order = reference.rank([scores[item_id] for item_id in contenders], contenders, request)
        return Truth([contenders[at] for at in order], scores, lengths, math.hypot(*query.tolist()))

    def _contenders(self, query: Vector, request: Request, visible: set[Id] | None) -> list[Id]:
        """Ids that include the top k."""
        if visible is not None:
            ids = [item_id for item_id in self.items if item_id in visible]
        elif len(self.items) > _SCORE_ALL_UP_TO and self._searcher is not None:
            ids = self._ids
        else:
            ids = list(self.items)
        if len(ids) <= max(request.k, _SCORE_ALL_UP_TO) or not request.k:
            return ids
        if self._searcher is None:
            self._ids: list[Id] = list(self.items)
            matrix = np.array(list(self.items.values()))
            if matrix.size < _INDEX_FROM_ELEMENTS:
                self._searcher = PlainScorer(matrix, self.metric)
            else:
                self._searcher = Index(matrix, self._ids, self.metric)
        if isinstance(self._searcher, Index):
            return [hit.id for hit in self._searcher.search(query, request.k, allowed=visible)]
        rows = np.arange(len(self._ids))
        if visible is not None:
            rows = rows[[item_id in visible for item_id in self._ids]]
        return [self._ids[row] for row in self._searcher.survivors(query, request, rows)]
