"""Search without an index: blocks of vectors pass once through a running top-k."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rankproof.contract import (
    MAX_DIM,
    Candidates,
    Hit,
    Id,
    Matrix,
    Metric,
    Request,
    Results,
    as_matrix,
    as_vector,
    check_values,
    direction,
    split_items,
)
from rankproof.contract.ids import as_allowed
from rankproof.contract.items import item_place
from rankproof.exact.corpus import Corpus
from rankproof.exact.id_table import IdTable
from rankproof.exact.merging import merge, no_hits
from rankproof.exact.pairs import storage_type
from rankproof.exact.scope import Progress, Scope
from rankproof.exact.workers import thread_count

BLOCK_BYTES = 2**27


class RunningSearch:
    """The best hits of valid `queries` among the blocks added so far."""

    def __init__(self, queries: Matrix, request: Request, threads: int | None = None) -> None:
        self._queries, self._request, self._threads = queries, request, thread_count(threads)
        self._parts = [no_hits(len(queries))]
        self._kth_scores: Any = None

    def add(
        self,
        vectors: Matrix,
        ids: Sequence[Id] | None = None,
        start: int = 0,
        *,
        allowed: Sequence[Id] | None = None,
        progress: Progress | None = None,
    ) -> None:
        """Search valid `vectors`, whose ids are new. Without `ids`, they count up from `start`."""
        if not len(vectors):
            return
        stored = np.require(vectors, storage_type(vectors), ["C", "A", "E"])
        table = IdTable(len(vectors), ids)
        if allowed is not None and ids is None:
            allowed = [int(item_id) - start for item_id in allowed]
        rows = None if allowed is None else table.rows_among(allowed)
        scope = Scope(table.ranks(), rows, self._kth_scores, progress)
        corpus = Corpus(stored, self._request.metric, self._threads)
        found = table.named(corpus.search(self._queries, self._request, scope))
        if ids is None:
            found.flat_ids += start
        self.include(found)

    def include(self, found: Results) -> None:
        """Take in hits for the same queries from other items."""
        if not len(found.flat_ids):
            return
        self._parts.append(found)
        # Merging only once the new hits outnumber the old keeps a huge k from being quadratic.
        if 2 * len(self._parts[0].flat_ids) <= sum(len(part.flat_ids) for part in self._parts):
            best, k = self.results(), self._request.k
            if 0 < k <= len(best.flat_ids):
                full = best.counts == k
                kth = direction(self._request.metric) * best.flat_scores[best.starts[full] + k - 1]
                self._kth_scores = np.full(len(best), -np.inf)
                self._kth_scores[full] = kth

    def results(self) -> Results:
        parts = [part for part in self._parts if len(part.flat_ids)] or self._parts[-1:]
        self._parts = [merge(parts, self._request)]
        return self._parts[0]


def search_array(
    vectors: Matrix,
    queries: Matrix,
    request: Request,
    ids: Sequence[Id] | None = None,
    allowed: Sequence[Id] | None = None,
) -> Results:
    """Search input that is already valid, without copying more of it than a block."""
    return _search_blocks(vectors, queries, request, ids, allowed).without_overflow()


def search(
    query: Any,
    candidates: Candidates,
    k: int = 10,
    threshold: float | None = None,
    *,
    metric: Metric = "cosine",
    buckets: int | None = None,
    allowed: Iterable[Id] | None = None,
    max_dim: int = MAX_DIM,
) -> list[Hit]:
    """The best `k` of `candidates`, a mapping from id to vector or (id, vector) pairs.

    See `Index.search`, which is faster when the same candidates are searched again.
    """
    request = Request(metric, k, threshold, buckets)
    ids, vectors = split_items(candidates)
    matrix = as_matrix(vectors, item_place(ids), max_dim=max_dim)
    check_values(matrix, metric, item_place(ids))
    vector = as_vector(query, metric, dim=matrix.shape[1], max_dim=max_dim)
    wanted = as_allowed(allowed)
    return _search_blocks(matrix, vector[np.newaxis], request, ids, wanted).only()


def _search_blocks(
    vectors: Matrix,
    queries: Matrix,
    request: Request,
    ids: Sequence[Id] | None,
    allowed: Sequence[Id] | None,
) -> Results:
    running = RunningSearch(queries, request)
    step = BLOCK_BYTES // (4 * vectors.shape[1] + 64) + 1
    for start in range(0, len(vectors), step):
        block = slice(start, start + step)
        running.add(vectors[block], None if ids is None else ids[block], start, allowed=allowed)
    return running.results()
