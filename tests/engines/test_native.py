"""The wrong answers that `check` reports, confirmed through each engine's own API.

If one of these fails, the engine has been fixed: generate the engine matrix again.
"""

import math

import numpy as np
import pytest

from tests.engines import native
from tests.engines.setups import gaussian

need = pytest.importorskip
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
ALL = ["faiss", "hnswlib", "usearch", "chroma", "qdrant", "lancedb", "milvus", "sqlite_vec", "duckdb", "pgvector", "redis"]


def ids_of(hits):
    return [key for key, _ in hits]


@pytest.mark.parametrize("name", ALL)
def test_ties_do_not_follow_ids(name):
    rows = [(key, [1.0, 0.0]) for key in range(10, 40)]
    tops = [ids_of(getattr(native, name)(each, 2)([1.0, 0.0], 3)) for each in (rows, rows[::-1])]
    assert tops != [[10, 11, 12]] * 2


@pytest.mark.parametrize("name", ["hnswlib", "usearch", "redis"])
def test_one_nan_row_spoils_the_healthy_ones(name):
    rows, queries = list(enumerate(gaussian(30, 8), 1)), gaussian(50, 8, seed=1)
    clean = getattr(native, name)(rows, 8)
    spoiled = getattr(native, name)([(0, [math.nan] * 8), *rows], 8)
    assert any(
        [key for key in ids_of(spoiled(query, 11)) if key][:10] != ids_of(clean(query, 11))[:10]
        for query in queries
    )


@pytest.mark.parametrize("name", ["hnswlib", "chroma", "lancedb", "sqlite_vec"])
def test_a_tiny_vector_has_a_cosine_distance_far_below_zero(name):
    ((_, distance),) = getattr(native, name)([(1, [3e-25, 4e-25])], 2)([3.0, 4.0], 1)
    assert distance < -1e5


def test_qdrant_edge_leaves_a_short_vector_unnormalised():
    assert native.qdrant([(1, [3e-4, 0.0])], 2)([1.0, 0.0], 1) == [(1, pytest.approx(3e-4))]


def test_qdrant_local_mode_answers_a_repeated_query_differently():
    search = native.qdrant_local([(1, [1e-25, 0.0])], 2)
    scores = [search([1.0, 0.0], 1)[0][1] for _ in range(3)]
    assert scores[0] < 1e-6
    assert scores[-1] == pytest.approx(1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("store", ["faiss", "qdrant"])
def test_langchains_inner_product_relevance_is_inverted(store):
    class Signs(need("langchain_core.embeddings").Embeddings):
        def embed_query(self, text):
            return [-1.0 if text == "opposite" else 1.0, 0.0]

        def embed_documents(self, texts):
            return list(map(self.embed_query, texts))

    texts = ["same", "opposite"]
    if store == "faiss":
        api = need("langchain_community.vectorstores")
        made = api.FAISS.from_texts(texts, Signs(), distance_strategy="MAX_INNER_PRODUCT")
    else:
        api, dot = need("langchain_qdrant"), need("qdrant_client").models.Distance.DOT
        made = api.QdrantVectorStore.from_texts(texts, Signs(), location=":memory:", distance=dot)
    found = made.similarity_search_with_relevance_scores("same")
    assert {hit.page_content: score for hit, score in found} == {"same": 0, "opposite": 1}


@pytest.mark.parametrize(
    ("name", "metric", "query"), [("hnswlib", "cosine", [1.0] * 5), ("milvus", "l2", [1.0])]
)
def test_a_query_of_the_wrong_dimension_is_answered(name, metric, query):
    assert getattr(native, name)(list(enumerate(gaussian(5, 4))), 4, metric)(query, 2)


def test_faiss_l2_depends_on_the_batch_size():
    index = need("faiss").IndexFlatL2(32)
    index.add(gaussian(200, 32) + 1000)
    queries = gaussian(5000, 32, seed=1) + 1000
    assert (index.search(queries, 10)[1][:10] != index.search(queries[:10], 10)[1]).mean() > 0.5


def test_a_narrow_filter_starves_faiss_hnsw():
    faiss = need("faiss")
    index = faiss.IndexHNSWFlat(16, 32)
    index.add(gaussian(2000, 16))
    allowed = faiss.SearchParametersHNSW(sel=faiss.IDSelectorBatch(np.arange(0, 2000, 100)))
    _, found = index.search(gaussian(20, 16, seed=1), 10, params=allowed)
    assert (found != -1).sum(axis=1).mean() < 7


def test_pgvector_hnsw_gives_short_lists():
    search = native.pgvector(list(enumerate(gaussian(1000, 8))), 8, hnsw=True)
    assert len(search([1.0] * 8, 100)) == 40
    assert len(search([1.0] * 8, 10, where="mod(id, 100) = 0")) < 5


def test_usearch_ignores_its_radius():
    assert native.usearch([(1, [-1.0, 0.0])], 2)([1.0, 0.0], 1, 0.1) == [(1, 2.0)]
