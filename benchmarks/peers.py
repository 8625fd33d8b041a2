"""Exact searches to race. Each is built from (vectors, metric) and returns search(queries, k).

Peers work in float32, return row numbers and validate nothing.
"""

import faiss
import numpy as np

import rankproof as rp


def rankproof(vectors, metric):
    index = rp.Index(vectors, metric=metric)

    def search(queries, k):
        return (
            index.search(queries[0], k) if len(queries) == 1 else index.search_many(queries, k).ids
        )

    return search


def _normalised(vectors):
    copy = np.array(vectors, np.float32, order="C")
    faiss.normalize_L2(copy)
    return copy


def faiss_flat(vectors, metric):
    count, dim = vectors.shape
    index = faiss.IndexFlatL2(dim) if metric == "l2" else faiss.IndexFlatIP(dim)
    index.add(vectors)
    if metric == "cosine":  # In place, which saves a copy.
        faiss.fvec_renorm_L2(dim, count, index.get_xb())
    return lambda queries, k: index.search(
        _normalised(queries) if metric == "cosine" else queries, k
    )[1]


def least(costs, k):
    """The positions of the k least of one query's costs, in order."""
    if k == 1:
        return costs.argmin(keepdims=True)
    best = costs.argpartition(k - 1)[:k]
    return best[costs[best].argsort()]


def numpy_blas(vectors, metric):
    """A matrix product and a partial sort. It searches the caller's array, without a copy."""
    vectors = np.asarray(vectors, np.float32)
    squares = None if metric == "dot" else np.vecdot(vectors, vectors)
    per_item = {"cosine": lambda: squares**-0.5, "dot": lambda: None, "l2": lambda: squares / 2}[
        metric
    ]()

    def costs_of(queries):
        costs = -queries @ vectors.T
        if metric == "cosine":
            costs *= per_item
        elif metric == "l2":
            costs += per_item
        return costs

    def search_batch(queries, k):
        costs = costs_of(queries)
        if k == 1:
            return costs.argmin(axis=1)[:, None]
        best = costs.argpartition(k - 1, axis=1)[:, :k]
        return np.take_along_axis(best, np.take_along_axis(costs, best, 1).argsort(axis=1), 1)

    def search(queries, k):
        if len(queries) == 1:
            return least(costs_of(queries[0]), k)[None]
        step = min(250, 250_000_000 // len(vectors))  # At most 3 GB of scores and positions.
        batches = (queries[at : at + step] for at in range(0, len(queries), step))
        return np.concatenate([search_batch(batch, k) for batch in batches])

    return search


def scikit_learn(vectors, metric):
    """Its fast path is Euclidean, which ranks unit vectors by cosine. It has no dot product."""
    from sklearn.neighbors import NearestNeighbors

    prepare = _normalised if metric == "cosine" else np.asarray
    model = NearestNeighbors(algorithm="brute").fit(prepare(vectors))
    return lambda queries, k: model.kneighbors(prepare(queries), k, return_distance=False)


def usearch_exact(vectors, metric):
    from usearch.index import MetricKind, search

    kind = {"cosine": MetricKind.Cos, "dot": MetricKind.IP, "l2": MetricKind.L2sq}[metric]
    return lambda queries, k: search(vectors, queries, k, kind, exact=True).keys
