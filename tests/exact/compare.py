import numpy as np
import pytest

import rankproof as rp
from rankproof.contract import reference
from rankproof.exact import pair_scores


def bits(hits):
    return [(hit.id, hit.score.hex()) for hit in hits]


def best_rows(vectors, ids, query, rows, request):
    scores = pair_scores(query[np.newaxis], vectors, 0 * rows, rows, request.metric).tolist()
    names = [ids[row] for row in rows]
    return [(names[at], scores[at]) for at in reference.rank(scores, names, request)]


def assert_matches_reference(index, ids, vectors, queries, k, threshold=None, buckets=None):
    """Both `search` and `search_many` give the reference's ids and bits, or its error."""
    items = list(zip(ids, vectors, strict=True))
    answered, expected = [], []
    for query in queries:
        try:
            hits = reference.search(
                query, items, k, threshold, metric=index.metric, buckets=buckets
            )
        except rp.InvalidInput:
            with pytest.raises(rp.InvalidInput, match="beyond the largest float64"):
                index.search(query, k, threshold, buckets=buckets)
            continue
        assert bits(index.search(query, k, threshold, buckets=buckets)) == bits(hits)
        answered.append(query)
        expected.append(bits(hits))
    batch = index.search_many(np.array(answered * 3), k, threshold, buckets=buckets)
    assert [bits(hits) for hits in batch] == expected * 3
