"""The guard as an application uses it. test_findings.py runs the whole suite through it."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rankproof as rp
from rankproof.engines import Breakdown
from rankproof.engines.guard import Unsettled
from tests.engines.setups import gaussian, ids_for, parse

EXACT = [
    "faiss",
    "hnswlib index=flat",
    "usearch index=flat",
    "qdrant",
    "lancedb",
    "milvus",
    "sqlite-vec",
    "duckdb",
    "pgvector",
    "redis index=flat",
    "langchain",
]


def guarded(setup, **settings):
    name, options = parse(setup)
    return rp.guard(name, options=options, **settings)


def ids_of(hits):
    return [hit.id for hit in hits]


def careless(query, candidates, k):
    """float32, an epsilon in the denominator, and ties in reverse order."""
    matrix, vector = np.float32([row for _, row in candidates]), np.float32(query)
    scores = matrix @ vector / (np.linalg.norm(matrix, axis=1) * np.linalg.norm(vector) + 1e-8)
    return [(candidates[row][0], scores[row]) for row in np.argsort(scores)[::-1][:k]]


class Store:
    """A user's own store, which keeps float32."""

    def __init__(self):
        self.rows, self.asked = {}, []

    def upsert(self, items):
        self.rows.update((item_id, np.float32(vector)) for item_id, vector in items)

    def delete(self, ids):
        for item_id in ids:
            self.rows.pop(item_id, None)

    def search(self, query, k):
        self.asked.append(k)
        return careless(query, list(self.rows.items()), k) if self.rows else []


class ReadableStore(Store):
    capabilities = ("read", "fetch")

    def read(self):
        return self.rows.items()

    def fetch(self, ids):
        return [(item_id, self.rows[item_id]) for item_id in ids if item_id in self.rows]


@pytest.mark.parametrize("setup", EXACT)
def test_ties_across_the_cut_and_extreme_lengths_come_out_as_in_exact_search(setup):
    vectors = gaussian(500, 16).astype(np.float64)
    query = vectors[0] + 0.1
    vectors[5::9] = vectors[0]
    vectors *= 2.0 ** np.random.default_rng(0).integers(-1000, 1000, (500, 1))
    with guarded(setup, limit=200) as store:  # Too low a limit for reading all the rows instead.
        items = list(zip(ids_for(store, 500), vectors, strict=True))
        store.upsert(items[::-1])
        for k in (1, 10, 70):
            hits, truth = store.search(query * 1e-30, k), rp.search(query, items, k)
            assert ids_of(hits) == ids_of(truth)
            assert [hit.score for hit in hits] == pytest.approx([t.score for t in truth], abs=1e-6)
        assert store.search(query * 1e-30, 99, threshold=hits[-1].score) == hits
        assert store.search(query * 1e-30, 5, offset=52) == hits[52:57]
        allowed = [item_id for item_id, _ in items[100:]]
        wanted = rp.search(query, items, 3, allowed=allowed)
        assert ids_of(store.search(query, 3, allowed=allowed)) == ids_of(wanted)


@pytest.mark.parametrize("metric", ["dot", "l2"])
@pytest.mark.parametrize("setup", ["faiss", "duckdb"])
def test_other_metrics_are_exact_over_the_stored_values(setup, metric):
    vectors = np.random.default_rng(0).integers(-2, 3, (2000, 5)).astype(np.float32)
    with guarded(setup, metric=metric, limit=500) as store:
        items = list(zip(ids_for(store, 2000), vectors, strict=True))
        store.upsert(items[::-1])
        for query in vectors[:10]:
            assert store.search(query, 7) == rp.search(query, items, 7, metric=metric)
        with pytest.raises(rp.InvalidInput, match=r"its length, 1e\+30, is outside"):
            store.search([1e30, 0, 0, 0, 0])


@pytest.mark.parametrize("setup", ["pgvector index=hnsw", "faiss index=hnsw", "hnswlib"])
def test_a_starved_approximate_index_still_gives_full_lists(setup):
    with guarded(setup) as store:
        ids = ids_for(store, 1000)
        store.upsert(zip(ids, gaussian(1000, 8), strict=True))
        assert len(store.search([1.0] * 8, 100)) == 100
        assert len(store.search([1.0] * 8, 10, allowed=ids[::100])) == 10
        assert len(store.search([1.0] * 8, 10**12)) == 1000


@settings(max_examples=60)
@given(
    st.lists(st.tuples(*[st.integers(-2, 2)] * 3).filter(any), min_size=30, max_size=90),
    st.integers(0, 12),
    st.sampled_from([None, -1.0, 0.0, 0.5, 1.0]),
)
def test_a_guarded_function_equals_exact_search(vectors, k, threshold):
    items = [(f"id{row}", vector) for row, vector in enumerate(vectors)]
    search = rp.guard(careless)
    assert search(vectors[0], items, k, threshold) == rp.search(vectors[0], items, k, threshold)


@pytest.mark.parametrize(
    ("bad", "rule"),
    [
        (("x", [np.nan, 1]), 2),
        (("x", [0, 0]), 3),
        (("x", [1]), 1),
        (("ok", [1, 2]), 4),
        (("", [1, 2]), 4),
        ((7, [1, 2]), 4),
    ],
)
def test_a_batch_with_a_bad_row_never_reaches_the_engine(bad, rule):
    inner = Store()
    with pytest.raises(rp.InvalidInput) as refusal:
        rp.guard(inner).upsert([("ok", [1, 1]), bad])
    assert (refusal.value.rule, inner.rows) == (rule, {})


def test_a_refused_first_write_does_not_fix_the_dimension():
    with guarded("faiss") as store:
        with pytest.raises(rp.InvalidInput, match="all zeros"):
            store.upsert({1: [0, 0, 0]})
        with pytest.raises(rp.InvalidInput, match="integer ids"):
            store.upsert({"a": [1, 0, 0]})
        assert store.search([1, 0]) == []
        store.upsert({1: [3, 0]})
        assert store.search([1, 0]) == [(1, 1.0)]


@pytest.mark.parametrize(
    "arguments",
    [
        {"query": [0, 0]},
        {"query": [1, 2, 3], "k": 0},
        {"query": [1, 0], "k": -1},
        {"query": [1, 0], "threshold": 1.5},
        {"query": [1, 0], "offset": -1},
        {"query": [1, 0], "where": {"tenant": "a"}},
    ],
)
def test_a_bad_search_is_refused(arguments):
    store = rp.guard(Store)
    store.upsert({"a": [1, 0]})
    with pytest.raises(rp.InvalidInput):
        store.search(**arguments)


def test_an_ordinary_search_asks_once_and_a_tie_asks_again():
    inner = ReadableStore()
    store = rp.guard(inner)
    store.upsert(enumerate(gaussian(1000, 8)))
    store.search([1.0] * 8, 10)
    assert inner.asked == [16]
    store.upsert((number, [1.0] * 8) for number in range(1000, 1040))
    assert ids_of(store.search([1.0] * 8, 10)) == list(range(1000, 1010))
    assert inner.asked == [16, 16, 64]


def test_a_tie_wider_than_the_limit_raises():
    items = dict(enumerate(permutations([1.0, 2, 3, 4, 5])))
    with pytest.raises(Unsettled, match="all 53 rows that it returned tie"):
        rp.guard(careless, limit=50)([1] * 5, items, 3)
    assert ids_of(rp.guard(careless)([1] * 5, items, 3)) == [0, 1, 2]


def test_an_engine_whose_scores_are_off_is_not_believed():
    def by_first_element(query, candidates, k):
        return sorted(((i, row[0]) for i, row in candidates), key=lambda hit: -hit[1])[:k]

    items, query = dict(enumerate(gaussian(200, 4))), [1, 1, 1, 1]
    assert rp.guard(by_first_element)(query, items) == rp.search(query, items)
    with pytest.raises(Unsettled, match="Declare its scale and precision"):
        rp.guard(by_first_element, limit=50)(query, items)


def test_rows_written_without_the_guard_are_scanned_and_left_alone():
    inner = ReadableStore()
    inner.upsert(enumerate(gaussian(100, 4)))
    before = dict(inner.rows)
    with rp.guard(inner) as store:
        assert store.search([1, 0, 0, 0], 5) == rp.search([1, 0, 0, 0], before, 5)
        inner.upsert([(100, [1, 0, 0, 0])])
        with pytest.raises(rp.InvalidInput, match=r"id 100, which the guard has not validated"):
            store.search([1, 0, 0, 0], 5)
        assert store.scan() == 101
        assert store.search([1, 0, 0, 0], 1) == [(100, 1.0)]
        store.upsert({101: [0, 5, 0, 0]})
    assert all(inner.rows[item_id] is vector for item_id, vector in before.items())
    assert inner.rows[101].tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize(
    ("vector", "message"),
    [([np.nan, 1], "is not finite"), ([0, 0], "all zeros"), ([1e-25, 0], "Write it again")],
)
def test_the_scan_names_a_bad_row_which_can_then_be_mended(vector, message):
    inner = ReadableStore()
    inner.upsert([("good", [1, 0]), ("bad", vector)])
    with pytest.raises(rp.InvalidInput, match=f'stored row with id "bad": .*{message}'):
        rp.guard(inner).search([1, 0])
    rp.guard(inner, scan=False).upsert({"bad": [0, 1e-25]})
    assert rp.guard(inner).search([1, 0]) == [("good", 1.0), ("bad", 0.0)]


def test_without_a_scan_other_guards_may_write_too():
    inner = ReadableStore()
    first, second = rp.guard(inner, scan=False), rp.guard(inner, scan=False)
    first.upsert((f"{number:02}", [1, 1]) for number in range(30))
    second.upsert({"!": [2, 2]})
    assert ids_of(first.search([1, 1], 2)) == ["!", "00"]


def test_a_capped_list_is_not_taken_for_all_the_rows():
    class Capped(ReadableStore):
        def search(self, query, k):
            return super().search(query, min(k, 20))

    inner = Capped()
    inner.upsert((number, [1, 1]) for number in range(50))
    assert ids_of(rp.guard(inner).search([1, 1], 2)) == [0, 1]
    with pytest.raises(Unsettled):
        rp.guard(inner, scan=False).search([1, 1], 2)


def test_rows_that_cannot_be_read_cannot_be_guarded():
    inner = Store()
    inner.upsert([("a", [1, 0])])
    with pytest.raises(rp.SetupError, match="has no read"):
        rp.guard(inner).upsert({"b": [0, 1]})
    with pytest.raises(rp.SetupError, match="has no read"):
        rp.guard(lambda query, k: [])
    assert list(inner.rows) == ["a"]


def test_an_existing_collection_is_guarded_read_only(tmp_path):
    faiss = pytest.importorskip("faiss")
    index, vectors = faiss.IndexFlatL2(4), np.tile(gaussian(50, 4), (4, 1))
    index.add(vectors)
    faiss.write_index(index, str(tmp_path / "index"))
    with rp.guard("faiss", options={"path": tmp_path / "index"}) as store:
        assert store.search(vectors[3], 6) == rp.Index(vectors, metric="l2").search(vectors[3], 6)
        with pytest.raises(rp.SetupError, match="read-only"):
            store.delete([3])


def test_a_breakdown_is_not_papered_over():
    class Dying(Store):
        approximate = True

        def search(self, query, k):
            if self.rows:
                raise Breakdown("it died")
            return []

    store = rp.guard(Dying)
    store.upsert(enumerate(gaussian(300, 4)))
    with pytest.raises(Breakdown):
        store.search([1, 0, 0, 0])
