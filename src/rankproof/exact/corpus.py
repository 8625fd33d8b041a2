"""Rows of vectors, searched by whichever path is cheaper. Both give the same bits."""

import threading
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from rankproof.contract import Matrix, Metric, Request, Results, Vector, check_values, reference
from rankproof.contract.ids import Place
from rankproof.exact import costs
from rankproof.exact.copies import Copies
from rankproof.exact.id_table import grown
from rankproof.exact.merging import concatenate, no_hits
from rankproof.exact.pairs import pair_scores, storage_type
from rankproof.exact.plain import PlainScorer
from rankproof.exact.scope import Rows, Scope

if TYPE_CHECKING:
    from rankproof.exact.codes import Codes

_LARGE_ROWS = 10_000
_LARGE_ELEMENTS = 2**22
_ENCODING = threading.Lock()


@cache
def _tuned() -> Any:
    return import_module("rankproof.exact.tuned")


class Corpus:
    def __init__(self, vectors: Matrix, metric: Metric, threads: int) -> None:
        """`vectors` is valid, contiguous and of a storage type. It is not copied."""
        self.metric, self.threads = metric, threads
        self.vectors = self._storage = vectors
        self._codes: Codes | None = None
        self._copies: Copies | None = None
        self._plain: PlainScorer | None = None
        self._plain_seconds = 0.0
        self._writes_since_fit = 0

    @classmethod
    def copied(cls, source: Matrix, metric: Metric, threads: int, place: Place) -> "Corpus":
        """Validate and copy `source`. A large one is encoded in the same pass."""
        corpus = cls(np.empty(source.shape, storage_type(source)), metric, threads)
        if corpus._is_large():
            suspects = corpus._encode(source)
        else:
            corpus.vectors[:], suspects = source, len(source)
        if suspects:
            check_values(corpus.vectors, metric, place)
        return corpus

    def __getstate__(self) -> dict[str, Any]:
        """Codes are made for one CPU, so a copy makes its own."""
        return Corpus(self.vectors, self.metric, self.threads).__dict__

    def search(
        self, queries: Matrix, request: Request, scope: Scope, *, kept: bool = False
    ) -> Results:
        """Hits as row numbers. A corpus that is `kept` for more searches is encoded sooner."""
        if not (request.k and len(self.vectors) and len(queries)):
            return no_hits(len(queries))
        if self._codes is None:
            large = self._is_large() if kept else self.vectors.size > _LARGE_ELEMENTS
            groups = [] if large else list(self._search_plainly(queries, request, scope))
            if len(groups) == len(queries):
                return concatenate(groups)
        codes = self._codes or self._encoded()
        if self._copies:
            scope = self._copies.narrowed(scope, request.k)
        found: Results = _tuned().search(codes, queries, request, scope, self.threads)
        return found

    def search_briefly(
        self, query: Vector, request: Request, id_ranks: Rows | None, rows: Rows | None
    ) -> tuple[Rows, list[float]] | None:
        """See `tuned.search_briefly`. None leaves the query to `search`."""
        if self._codes is None:
            return None
        if self._copies and request.k:
            rows = self._copies.narrowed(Scope(id_ranks, rows), request.k).rows
        return _tuned().search_briefly(self._codes, query, request, id_ranks, rows, self.threads)  # type: ignore[no-any-return]

    def write(self, rows: Rows, vectors: Matrix, count: int) -> None:
        """Set `rows` to valid `vectors`, leaving `count` rows in all."""
        used, storage = len(self.vectors), self._storage
        if not used:
            storage = np.empty((0, vectors.shape[1]), storage_type(vectors))
        elif vectors.dtype != storage.dtype and not _fits(vectors, storage.dtype):
            storage = self.vectors.astype(np.float64)
        storage = grown(storage, used, count)
        storage[rows] = vectors
        self._storage, self.vectors, self._plain = storage, storage[:count], None

        # Refitting after half the rows have changed keeps the frame apt, at O(1) a write.
        self._writes_since_fit += len(rows)
        codes, self._codes = self._codes, None
        if codes and 2 * self._writes_since_fit < count:
            codes.update(self.vectors, rows, len(storage))
            if self._copies:
                self._copies.forget(rows, count)
            self._codes = codes

    def _is_large(self) -> bool:
        return len(self.vectors) >= _LARGE_ROWS or self.vectors.size > _LARGE_ELEMENTS

    def _encoded(self) -> "Codes":
        with _ENCODING:
            if self._codes is None:
                self._encode()
        return self._codes  # type: ignore[return-value]

    def _encode(self, source: Matrix | None = None) -> int:
        from rankproof.exact.codes import Codes

        codes = Codes(self.vectors if source is None else source, self.metric, len(self._storage))
        suspects = codes.encode_all(self.vectors, self.threads, source)
        self._copies = Copies.among(self.vectors)
        self._codes, self._plain, self._writes_since_fit = codes, None, 0
        costs.loaded.add(("scan", self.vectors.dtype))
        return suspects

    def _search_plainly(self, queries: Matrix, request: Request, scope: Scope) -> Iterator[Results]:
        """One query after another, stopping early once the tuned path would be quicker."""
        count, dim = self.vectors.shape
        budget = costs.of_starting("scan", self.vectors.dtype)
        filtering = costs.of_plain_filter(count, dim)
        if self._plain_seconds + len(queries) * filtering > budget:
            return
        scorer = self._plain = self._plain or PlainScorer(self.vectors, self.metric)
        eligible = np.arange(count) if scope.rows is None else scope.rows
        for done, query in enumerate(np.asarray(queries, np.float64)):
            rows = scorer.survivors(query, request, eligible)
            cost = filtering + costs.of_plain_scores(len(rows), dim)
            if self._plain_seconds + cost * (len(queries) - done) > budget:
                return
            self._plain_seconds += cost
            scores = pair_scores(query[np.newaxis], self.vectors, 0 * rows, rows, self.metric)
            ranks = rows if scope.id_ranks is None else scope.id_ranks[rows]
            best = reference.rank(scores.tolist(), ranks.tolist(), request)
            yield Results(rows[best], scores[best], np.array([len(best)]))
            if scope.progress:
                scope.progress(done + 1, len(queries))


def _fits(vectors: Matrix, dtype: np.dtype[Any]) -> bool:
    with np.errstate(all="ignore"):
        return bool((vectors.astype(dtype) == vectors).all())
