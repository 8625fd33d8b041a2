"""Exact scores of chosen pairs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankproof.contract import Matrix, Metric
from rankproof.exact import costs
from rankproof.exact.plain import exact_scores

_BLOCK_ELEMENTS = 2**20


def storage_type(vectors: Matrix) -> np.dtype[Any]:
    """float32 if it is sure to hold every element exactly, and float64 otherwise."""
    fits = np.can_cast(vectors.dtype, np.float32) or (
        vectors.dtype.kind != "f" and -(2**24) <= int(vectors.min()) <= int(vectors.max()) <= 2**24
    )
    return np.dtype(np.float32 if fits else np.float64)


def pair_scores(
    queries: Matrix, vectors: Matrix, query_rows: Any, rows: Any, metric: Metric
) -> NDArray[np.float64]:
    """The exact score of `queries[query_rows[i]]` against `vectors[rows[i]]`. All are valid."""
    query_rows, rows = np.array(query_rows, np.int64), np.array(rows, np.int64)
    scores = np.empty(len(rows))
    if not len(rows):
        return scores
    dim, dtype = vectors.shape[1], storage_type(vectors)
    if costs.spend_on_plain_scores(len(rows), dim, dtype):
        for query in set(query_rows.tolist()):
            pairs = query_rows == query
            scores[pairs] = exact_scores(queries[query], vectors[rows[pairs]], metric)
        return scores

    from rankproof.exact import tuned

    own_queries, step = np.array(queries, np.float64, order="C"), _BLOCK_ELEMENTS // dim + 1
    for start in range(0, len(rows), step):
        block = slice(start, start + step)
        items = np.ascontiguousarray(vectors[rows[block]], dtype)
        scores[block] = tuned.pair_scores(own_queries, query_rows[block], items, metric)
    costs.loaded.add(("pairs", dtype))
    return scores
