"""The wrong answers that `check` reports, confirmed through each engine's own API.

If one of these fails, the engine has been fixed: generate the engine matrix again.
"""

import math
import signal
import subprocess
import sys

import numpy as np
import pytest

from tests.engines.native import DRIVERS
from tests.engines.setups import gaussian, parse

need = pytest.importorskip
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
INTEGER_IDS = ("faiss", "hnswlib", "usearch", "qdrant", "qdrant-local")
TEXT_IDS = ("chroma", "lancedb", "milvus", "sqlite-vec", "duckdb", "pgvector", "redis")


def filled(name, vectors, metric="cosine", reverse=False, **options):
    """A search of `vectors` whose hits are (row number, score)."""
    as_id = int if name in INTEGER_IDS else "{:04}".format
    rows = [(as_id(row), list(map(float, vector))) for row, vector in enumerate(vectors)]
    _, server = parse(name.removesuffix("-local"))
    store = DRIVERS[name](len(vectors[0]), metric, **options, **server)
    store.upsert(rows[::-1] if reverse else rows)
    return lambda *request, **more: [(int(key), s) for key, s in store.search(*request, **more)]


def ids_of(hits):
    return [key for key, _ in hits]


@pytest.mark.parametrize("name", [*INTEGER_IDS, *TEXT_IDS])
def test_ties_do_not_follow_ids(name):
    searches = [filled(name, [[1, 0]] * 30, reverse=reverse) for reverse in (False, True)]
    assert [ids_of(search([1.0, 0.0], 3)) for search in searches] != [[0, 1, 2]] * 2


@pytest.mark.parametrize("name", ["hnswlib", "usearch", "redis"])
def test_one_nan_row_spoils_the_healthy_ones(name):
    vectors, queries = gaussian(30, 8), gaussian(50, 8, seed=1)
    clean = filled(name, vectors)
    # Redis draws its graph at random, and about one graph in six is unharmed.
    builds = (filled(name, [[math.nan] * 8, *vectors]) for _ in range(12))
    assert any(
        [row - 1 for row in ids_of(spoiled(query, 11)) if row][:10] != ids_of(clean(query, 11))[:10]
        for spoiled in builds
        for query in queries
    )


@pytest.mark.parametrize("name", ["hnswlib", "chroma", "lancedb", "sqlite-vec"])
def test_a_tiny_vector_has_a_cosine_distance_far_below_zero(name):
    ((_, distance),) = filled(name, [[3e-25, 4e-25]])([3.0, 4.0], 1)
    assert distance < -1e5


def test_qdrant_edge_leaves_a_short_vector_unnormalised():
    assert filled("qdrant", [[3e-4, 0]])([1.0, 0.0], 1) == [(0, pytest.approx(3e-4))]


def test_qdrant_local_mode_answers_a_repeated_query_differently():
    search = filled("qdrant-local", [[1e-25, 0]])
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
    assert filled(name, gaussian(5, 4), metric)(query, 2)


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
    search = filled("pgvector", gaussian(1000, 8), index="hnsw")
    assert len(search([1.0] * 8, 100)) == 40
    assert len(search([1.0] * 8, 10, allowed=[f"{row:04}" for row in range(0, 1000, 100)])) < 5


def test_usearch_ignores_its_radius():
    assert filled("usearch", [[-1, 0]])([1.0, 0.0], 1, 0.1) == [(0, 2.0)]


def test_hnswlib_cannot_reach_every_row_under_the_inner_product():
    search = filled("hnswlib", [[length, length] for length in range(50, 0, -1)], "dot")
    with pytest.raises(RuntimeError, match="contiguous 2D array"):
        search([1.0, 1.0], 50)


def test_an_empty_query_crashes_hnswlib():
    need("hnswlib")
    program = (
        "import hnswlib, numpy; index = hnswlib.Index('cosine', 5); index.init_index(1)\n"
        "index.add_items([[1, 2, 3, 4, 5]]); index.knn_query(numpy.float32([[]]))"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGSEGV


def test_hnswlibs_brute_force_index_does_not_normalise_the_query():
    index = need("hnswlib").BFIndex("cosine", 2)
    index.init_index(1)
    index.add_items([[1.0, 0.0]])
    assert index.knn_query([[3.0, 0.0]])[1].tolist() == [[-2.0]]
