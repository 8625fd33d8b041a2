"""Every path returns the reference's ids and score bits."""

import hashlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import rankproof as rp
from rankproof.contract import METRICS, Request, reference
from rankproof.exact import blocks, pair_scores, search_array
from tests.exact.compare import assert_matches_reference, best_rows, bits
from tests.exact.data import EXTREME, FAMILIES, ORDINARY, draw

every_metric = pytest.mark.parametrize("metric", METRICS)


def exact_scores(query, vectors, metric):
    query = reference.exact(query.tolist())
    return [reference.score(metric, query, reference.exact(row)) for row in vectors.tolist()]


@every_metric
@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=5)
@given(seed=st.integers(0, 2**32))
def test_hard_families(either_path, family, metric, seed):
    random = np.random.default_rng([seed, *family.encode()])
    count, dim = random.integers(1, 200), random.choice([1, 2, 3, 8, 9, 17, 31, 40])
    vectors, queries = draw(family, seed, count, dim, 3, random.choice(["f4", "f8"]))
    ids = [f"id{number}" for number in random.permutation(count)]
    threshold = random.choice(exact_scores(queries[1], vectors, metric))
    assert_matches_reference(
        rp.Index(vectors, ids, metric, threads=int(random.integers(1, 5))),
        ids,
        vectors,
        queries,
        k=int(random.choice([1, 2, 10, 70, 1000])),
        threshold=threshold if np.isfinite(threshold) and random.random() < 0.4 else None,
        buckets=random.choice([None, None, None, 1, 10, 10**6, 2**53]),
    )


@every_metric
@settings(max_examples=120)
@given(data=st.data(), dim=st.integers(1, 10), k=st.integers(0, 4))
def test_any_floats(either_path, metric, data, dim, k):
    floats = st.floats(allow_nan=False, allow_infinity=False)
    vectors = data.draw(arrays(np.float64, (7, dim), elements=floats))
    vectors[~vectors.any(axis=1) & (metric == "cosine")] = 1
    assert_matches_reference(rp.Index(vectors, metric=metric), range(7), vectors, vectors[:2], k)


@every_metric
@pytest.mark.parametrize("dim", [1, 7, 9, 63, 65, 130, 385, 1537, 16_383, 16_384])
@pytest.mark.parametrize("digits", [1, 2])
def test_each_cpu_path_and_dimension(each_cpu, monkeypatch, metric, dim, digits):
    """Signs make every code as large as it can be, which would show any saturation."""
    monkeypatch.setattr("rankproof.exact.plans.digits", lambda *_: digits)
    count = 150 if dim < 100 else 70 if dim < 2000 else 5
    for family in ("signs", "gaussian"):
        vectors, queries = draw(family, dim, count, dim, 7, np.float32)
        found = rp.Index(vectors, metric=metric).search_many(queries, 3)
        scores = pair_scores(queries, vectors, *np.indices((7, count)).reshape(2, -1), metric)
        for hits, row in zip(found, scores.reshape(7, count).tolist(), strict=True):
            best = reference.rank(row, range(count), Request(metric, 3))
            assert hits == [(item, row[item]) for item in best]
        items = [hit.id for hit in found[1]][:1]
        assert exact_scores(queries[1], vectors[items], metric) == [found[1][0].score]


@every_metric
@pytest.mark.parametrize("family", FAMILIES)
def test_every_pair_is_rounded_correctly(tuned, family, metric):
    for dim, dtype in (1, "f8"), (2, "f4"), (3, "f8"), (4, "f4"), (13, "f4"), (50, "f8"):
        vectors, queries = draw(family, dim, 60 if family in EXTREME else 250, dim, 2, dtype)
        scores = pair_scores(
            queries, vectors, *np.indices((2, len(vectors))).reshape(2, -1), metric
        )
        expected = [score for query in queries for score in exact_scores(query, vectors, metric)]
        assert scores.tobytes() == np.array(expected).tobytes()


@every_metric
@pytest.mark.parametrize("family", ORDINARY)
def test_thousands_of_items_in_any_order_batch_and_thread_count(tuned, family, metric):
    count, queries = 9000, 50
    vectors, queries = draw(family, 5, count, 43, queries, np.float32)
    pairs = np.indices((len(queries), count)).reshape(2, -1)
    scores = pair_scores(queries, vectors, *pairs, metric).reshape(len(queries), count)
    best = np.argsort(scores if metric == "l2" else -scores, axis=1, kind="stable")
    shuffled = np.random.default_rng(0).permutation(count)
    worst_first = best[1, ::-1]
    for rows, threads, batch, k in (
        (shuffled, 1, 50, 10),
        (worst_first, 3, 7, 100),
        (shuffled, 2, 1, 1),
    ):
        index = rp.Index(vectors[rows], rows, metric, threads=threads)
        for start in range(0, min(len(queries), 4 * batch), batch):
            chosen = slice(start, start + batch)
            found = index.search_many(queries[chosen], k)
            assert found.ids.tolist() == best[chosen, :k].tolist()
            assert (
                found.scores.tobytes() == np.take_along_axis(scores[chosen], found.ids, 1).tobytes()
            )


@every_metric
@pytest.mark.parametrize("buckets", [None, 4])
@pytest.mark.parametrize("family", ["gaussian", "small integers", "duplicates"])
def test_blocks_give_the_result_of_one_pass(either_path, monkeypatch, family, buckets, metric):
    vectors, queries = draw(family, 1, 400, 12, 4)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 5000)
    names = [str(number) for number in np.random.default_rng(1).permutation(400)]
    huge = [number << 55 for number in range(400)]
    for ids, k in (None, 5), (names, 5), (huge, 90), (names, 500):
        allowed = (ids or range(400))[::2] if k == 90 or not ids else None
        found = search_array(vectors, queries, Request(metric, k, None, buckets), ids, allowed)
        whole = rp.Index(vectors, ids, metric).search_many(
            queries, k, buckets=buckets, allowed=allowed
        )
        assert list(map(bits, found)) == list(map(bits, whole))


@every_metric
@pytest.mark.parametrize("family", ORDINARY)
def test_long_vectors_before_and_after_they_outgrow_their_room(tuned, family, metric):
    vectors, queries = draw(family, 4, 400, 1541, 8, np.float32)
    index = rp.Index(vectors[:300], metric=metric)
    for count in 300, 400:
        index.upsert(enumerate(vectors[300:count], 300))
        rows, request = np.arange(count), Request(metric, 20)
        due = [best_rows(vectors, range(count), query, rows, request) for query in queries]
        assert index.search_many(queries, 20) == due


@every_metric
@pytest.mark.parametrize("threshold", [None, 0.0])
def test_sparse_vectors_that_mostly_tie_at_zero(tuned, metric, threshold):
    random = np.random.default_rng(0)
    vectors = random.standard_normal((310, 48))
    # Some queries just fit the list of their non-zero places, and some just don't.
    vectors *= vectors.argsort() < random.choice([1, 2, 12, 13], (310, 1))
    ids = [f"id{number}" for number in random.permutation(300)]
    index = rp.Index(vectors[:300], ids, metric)
    assert_matches_reference(index, ids, vectors[:300], vectors[300:], 100, threshold)


@pytest.mark.parametrize("metric", ["cosine", "dot"])
@pytest.mark.parametrize("name", [None, str, lambda row: -row])
@pytest.mark.parametrize("threads", [1, 3])
def test_ties_at_zero_follow_ids_filters_buckets_and_writes(tuned, metric, name, threads):
    vectors, queries = draw("sparse", 1, 3000, 200, 4, np.float32)
    ids = [name(row) if name else row for row in range(3000)]
    index = rp.Index(vectors, name and ids, metric, threads=threads)
    random = np.random.default_rng(0)
    for _ in range(2):
        for size, buckets in (3000, None), (3000, 2), (1500, None), (120, None), (120, 3):
            rows = random.choice(3000, size, replace=False)
            allowed = [ids[row] for row in rows] if size < 3000 else None
            request = Request(metric, 80, None, buckets)
            due = [best_rows(vectors, ids, query, rows, request) for query in queries]
            assert any(hits[-1][1] == 0 for hits in due)
            assert index.search(queries[0], 80, buckets=buckets, allowed=allowed) == due[0]
            assert index.search_many(queries, 80, buckets=buckets, allowed=allowed) == due
        vectors[:400] = vectors[:400][::-1]
        index.upsert(zip(ids[:400], vectors[:400], strict=True))


@every_metric
@pytest.mark.parametrize("family", FAMILIES)
def test_a_narrow_filter_on_hard_families(tuned, family, metric):
    vectors, queries = draw(family, 3, 800, 19, 3)
    index, rows = rp.Index(vectors, metric=metric), np.arange(0, 800, 20)
    for query, k in zip(queries, (1, 7, 50), strict=True):
        scores = exact_scores(query, vectors[rows], metric)
        best = reference.rank(scores, rows.tolist(), Request(metric, k))
        if np.isfinite([scores[at] for at in best]).all():
            assert index.search(query, k, allowed=rows) == [(rows[at], scores[at]) for at in best]
        else:
            with pytest.raises(rp.InvalidInput, match="beyond the largest float64"):
                index.search(query, k, allowed=rows)


@every_metric
@pytest.mark.parametrize("family", ["gaussian", "small integers", "duplicates"])
def test_filters_of_any_size_for_one_query_and_many(tuned, family, metric):
    """These sizes reach each way of applying a filter: a list, a copy and a bit set."""
    vectors, queries = draw(family, 2, 6000, 6, 120, np.float32)
    random = np.random.default_rng(0)
    ids = [f"doc {number}" for number in random.permutation(6000)]
    index = rp.Index(vectors, ids, metric)
    for size, k, buckets in (0, 5, None), (3, 5, None), (90, 20, 8), (700, 300, None), (3000, 5, 2):
        rows = random.choice(6000, size, replace=False)
        allowed, request = (
            [ids[row] for row in rows] * 2 + ["gone"],
            Request(metric, k, None, buckets),
        )
        due = [best_rows(vectors, ids, query, rows, request) for query in queries[:3]]
        assert index.search(queries[0], k, buckets=buckets, allowed=allowed) == due[0]
        for count in 3, 120:
            assert (
                index.search_many(queries[:count], k, buckets=buckets, allowed=allowed)[:3] == due
            )


@pytest.mark.parametrize("name", [int, str])
def test_masses_of_copies_follow_writes(tuned, name):
    vectors, queries = draw("duplicates", 3, 900, 10, 3)
    vectors[5::9] = draw("gaussian", 0, 100, 10, 1)[0]
    random = np.random.default_rng(0)
    model = dict(zip(map(name, random.permutation(900).tolist()), vectors, strict=True))
    index = rp.Index(vectors, list(model))
    for step in range(12):
        ids, stored = list(model), np.array(list(model.values()))
        for k in 4, 4, 7:
            due = best_rows(stored, ids, queries[0], np.arange(len(ids)), Request("cosine", k))
            assert index.search(queries[0], k) == due
        first, second, third = (item for item, _ in due[:3])
        index.delete([first, ids[-1]])
        for item in {first, ids[-1]}:
            del model[item]
        written = {second: queries[1] + step, name(1000 + step): queries[2], third: -queries[0]}
        index.upsert(written)
        model |= written


def test_a_threshold_alone_returns_short_and_long_lists(tuned):
    vectors, queries = draw("gaussian", 0, 3000, 10, 4)
    queries[1] = 0.01
    index = rp.Index(vectors, metric="l2")
    assert_matches_reference(index, range(3000), vectors, queries, 10**30, threshold=3.3)
    counts = index.search_many(queries, 10**30, 3.3).counts
    assert counts.min() < 1024 < counts.max()


@every_metric
def test_items_and_queries_far_outside_the_frame(tuned, metric):
    vectors, queries = draw("gaussian", 0, 700, 20, 4)
    vectors[[1, 400]] *= 1e100
    vectors[[2, 401]] *= 1e-200
    queries *= [[1], [1e100], [1e-200], [1e13]]
    assert_matches_reference(rp.Index(vectors, metric=metric), range(700), vectors, queries, 5)


def test_the_bits_are_the_same_on_every_machine(each_cpu):
    """The input is made from integers alone. The digest was taken on x86-64."""
    numbers = np.arange(1, 310 * 50 + 1).reshape(310, 50) ** 3 % 10_007
    vectors, queries = np.split(((numbers - 5003) / 997).astype(np.float32), [303])
    found, expected = [], []
    for metric in METRICS:
        found += map(bits, rp.Index(vectors, metric=metric).search_many(queries, 20))
        expected += (
            bits(reference.search(q, enumerate(vectors), 20, metric=metric)) for q in queries
        )
    assert found == expected
    assert hashlib.sha256(repr(found).encode()).hexdigest()[:16] == "27c5276e6511cc1c"
