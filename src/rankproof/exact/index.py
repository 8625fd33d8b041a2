"""A collection of vectors that is searched many times."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from rankproof.contract import (
    MAX_DIM,
    Candidates,
    Hit,
    Id,
    InvalidInput,
    Matrix,
    Metric,
    Request,
    Results,
    as_ids,
    as_matrix,
    as_metric,
    as_queries,
    as_vector,
    check_values,
    split_items,
)
from rankproof.contract.ids import as_allowed
from rankproof.contract.items import item_place
from rankproof.contract.results import as_hits
from rankproof.contract.vectors import as_row
from rankproof.exact.corpus import Corpus
from rankproof.exact.id_table import IdTable
from rankproof.exact.locks import SharedLock
from rankproof.exact.scope import Progress, Rows, Scope
from rankproof.exact.workers import thread_count


class Index:
    """Exact search over its own copy of `vectors`. Ids default to the row numbers.

    Any number of threads may search and write at once. A search sees all of a write or none.
    `threads` limits the cores that one call uses.
    """

    def __init__(
        self,
        vectors: Any = (),
        ids: Iterable[Id] | None = None,
        metric: Metric = "cosine",
        *,
        max_dim: int = MAX_DIM,
        threads: int | None = None,
    ) -> None:
        self._metric, self._max_dim = as_metric(metric), max_dim
        if isinstance(ids, set | frozenset):
            raise InvalidInput("ids: a set has no order to match the vectors by. Pass a list.", 4)
        named = None if ids is None else as_ids(ids)
        matrix = as_matrix(vectors, item_place(named), max_dim=max_dim)
        if named is not None and len(named) != len(matrix):
            raise InvalidInput(f"There are {len(matrix):,} vectors, but {len(named):,} ids.", 4)
        self._corpus = Corpus.copied(matrix, metric, thread_count(threads), item_place(named))
        self._ids = IdTable(len(matrix), named)
        self._ids.ranks()  # So that the first search is as quick as any other.
        self._lock = SharedLock()

    @property
    def metric(self) -> Metric:
        return self._metric

    @property
    def dim(self) -> int | None:
        """The dimension of the vectors, or None before the first one is added."""
        return self._corpus.vectors.shape[1] or None

    def __len__(self) -> int:
        return len(self._corpus.vectors)

    def __repr__(self) -> str:
        return f"<Index: {len(self):,} items, dimension {self.dim}, {self._metric}>"

    def search(
        self,
        query: Any,
        k: int = 10,
        threshold: float | None = None,
        *,
        buckets: int | None = None,
        allowed: Iterable[Id] | None = None,
    ) -> list[Hit]:
        """The best `k` hits that meet `threshold`, best first, with equal scores in id order.

        `allowed` limits the hits to those ids. `buckets=N` ranks by floor(score × N), then by id.
        """
        request = Request(self._metric, k, threshold, buckets)
        return self._lock.shared(self._search_one, query, request, as_allowed(allowed))

    def _search_one(self, query: Any, request: Request, allowed: list[Id] | None) -> list[Hit]:
        vector = as_row(query, "query", self.dim, self._max_dim)
        rows = None if allowed is None else self._ids.rows_among(allowed)
        if found := self._corpus.search_briefly(vector, request, self._ids.ranks(), rows):
            return as_hits(self._ids.at(found[0]).tolist(), found[1])
        vector = as_vector(vector, self._metric, max_dim=self._max_dim)
        return self._search(vector[np.newaxis], request, rows, None).only()

    def search_many(
        self,
        queries: Any,
        k: int = 10,
        threshold: float | None = None,
        *,
        buckets: int | None = None,
        allowed: Iterable[Id] | None = None,
        progress: Progress | None = None,
    ) -> Results:
        """`search` for each query, and much faster. `progress` gets (queries done, queries)."""
        request = Request(self._metric, k, threshold, buckets)
        wanted = as_allowed(allowed)
        if isinstance(queries, Iterator):  # The caller's code must not run under the lock.
            queries = list(queries)

        def read() -> Results:
            matrix = as_queries(queries, self._metric, dim=self.dim, max_dim=self._max_dim)
            rows = None if wanted is None else self._ids.rows_among(wanted)
            return self._search(matrix, request, rows, progress)

        return self._lock.shared(read).without_overflow()

    def _search(
        self, queries: Matrix, request: Request, rows: Rows | None, progress: Progress | None
    ) -> Results:
        scope = Scope(self._ids.ranks(), rows, None, progress)
        return self._ids.named(self._corpus.search(queries, request, scope, kept=True))

    def upsert(self, items: Candidates) -> None:
        """Add items, or replace those whose id is here. If any is invalid, nothing changes."""
        ids, vectors = split_items(items)
        if not ids:
            return

        def write() -> None:
            matrix = as_matrix(vectors, item_place(ids), dim=self.dim, max_dim=self._max_dim)
            check_values(matrix, self._metric, item_place(ids))
            rows = self._ids.rows_of(ids)
            new = np.flatnonzero(rows < 0).tolist()
            rows[new] = range(len(self), len(self) + len(new))
            with self._lock.writing():
                self._corpus.write(rows, matrix, len(self) + len(new))
                if new:
                    self._ids.append([ids[position] for position in new])

        self._lock.exclusive(write)

    def delete(self, ids: Iterable[Id]) -> None:
        """Remove the items with these ids. An id that isn't here is ignored."""
        unwanted = list(dict.fromkeys(as_ids(ids, unique=False)))

        def write() -> None:
            rows = self._ids.rows_of(unwanted)
            rows = rows[rows >= 0]
            if not len(rows):
                return
            with self._lock.writing():
                gaps, moved = self._ids.remove(rows)
                self._corpus.write(gaps, self._corpus.vectors[moved], len(self) - len(rows))

        self._lock.exclusive(write)
