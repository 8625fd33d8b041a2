import copy
import os
import pickle
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rankproof as rp
from rankproof.contract import METRICS, reference
from rankproof.exact import corpus
from tests.exact.compare import assert_matches_reference, bits
from tests.exact.data import draw


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f4", "i1", "u1", "i2", "i4", "i8", "u8"])
def test_any_number_type_and_memory_order(either_path, dtype):
    vectors = np.random.default_rng(0).integers(1, 100, (80, 22)).astype(dtype)
    views = (
        vectors,
        np.asfortranarray(vectors),
        np.repeat(vectors, 2, axis=1)[:, ::2],
        vectors.tolist(),
    )
    for view in views:
        assert_matches_reference(rp.Index(view), range(80), vectors.tolist(), vectors[:2], 4)


def test_large_integers_are_not_rounded(either_path):
    index = rp.Index(np.array([[2**24], [2**24 + 1]], np.int32), metric="dot")
    assert index.search([1], 1) == [(1, 2**24 + 1)]


def test_an_index_owns_its_data(either_path):
    vectors, ids = np.eye(3, dtype=np.float32), ["a", "b", "c"]
    index = rp.Index(vectors, ids)
    added = np.array([1.0, 1.0, 0.0])
    index.upsert({"d": added})
    before = index.search([1, 0.1, 0], 4)
    vectors[:], added[:], ids[0] = 7, -1, "z"
    found = index.search_many([[1, 0.1, 0]], 4)
    found.ids[:], found.scores[:] = "z", 0
    assert index.search([1, 0.1, 0], 4) == before


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("make_id", [int, str, lambda number: number - 9 << 57])
def test_writes_and_searches_follow_a_model(either_path, make_id, metric):
    random = np.random.default_rng(3)
    vectors, _ = draw("small integers", 3, 150, 9, 1, np.float32)
    model = {make_id(row): vector for row, vector in enumerate(vectors)}
    index = rp.Index(vectors, None if make_id is int else model, metric)
    for step in range(50):
        chosen = random.choice(300, random.choice([1, 1, 3, 40]), replace=False)
        ids = [make_id(number) for number in chosen.tolist()]
        fresh, queries = draw("small integers", step, len(ids), 9, 2)
        if random.random() < 0.4 or step == 40:
            ids += list(model) * (step == 40)
            index.delete(ids)
            model = {key: vector for key, vector in model.items() if key not in ids}
        else:
            items = dict(zip(ids, fresh * (1.1 if step > 25 else 1), strict=True))
            index.upsert(items)
            model |= items
        assert len(index) == len(model)
        assert_matches_reference(index, model, model.values(), queries[:1], 12)


def test_a_failed_upsert_changes_nothing(either_path):
    index = rp.Index([[1, 0], [0, 1]], ["a", "b"])
    for bad in [0, 0], [1, np.nan], [1, 2, 3]:
        with pytest.raises(rp.InvalidInput, match='"c"'):
            index.upsert([("a", [-1, 0]), ("c", bad)])
    with pytest.raises(rp.InvalidInput, match="all strings or all integers"):
        index.upsert({1: [1, 1]})
    assert index.search([1, 0]) == [("a", 1.0), ("b", 0.0)]


def test_an_empty_index_takes_its_dimension_and_id_type_from_the_first_upsert(either_path):
    index = rp.Index()
    assert (index.dim, index.search([1, 2]), list(index.search_many([[1]]))) == (None, [], [[]])
    index.upsert({"a": [3, 4]})
    assert (index.dim, index.search([3, 4])) == (2, [("a", 1.0)])


@pytest.mark.parametrize("ids", [None, [f"n{row}" for row in range(500)]])
def test_a_filter_equals_a_search_of_the_allowed_items(either_path, ids):
    vectors, queries = draw("gaussian", 0, 500, 16, 2)
    items = list(zip(ids or range(500), vectors, strict=True))
    index = rp.Index(vectors, ids)
    for subset in items[:0], items[7:8], items[::100], items[63:130], items[::2]:
        allowed = [item_id for item_id, _ in subset] * 2 + (["absent"] if ids else [-1, 500, 2**70])
        expected = reference.search(queries[1], subset, 10)
        assert index.search(queries[1], allowed=iter(allowed)) == expected
        assert index.search_many(queries, allowed=set(allowed))[1] == expected
        assert index.search(queries[1], allowed=np.array(allowed[:-1])) == expected
        assert rp.search(queries[1], items, allowed=allowed) == expected
    with pytest.raises(rp.InvalidInput, match="all strings or all integers"):
        index.search(queries[0], allowed=[1] if ids else ["1"])


@pytest.mark.parametrize(("ids", "padding"), [(None, -1), ([5, 6], -1), (["a", "b"], None)])
def test_results_are_padded_to_the_longest_list(either_path, ids, padding):
    found = rp.Index([[1, 0], [0, 1]], ids).search_many([[1, 1], [1, 0], [-1, -1]], 9, 0.5)
    first, second = ids or (0, 1)
    assert found.counts.tolist() == [2, 1, 0]
    assert found.ids.tolist() == [[first, second], [first, padding], [padding, padding]]
    assert np.isnan(found.scores).tolist() == [[False, False], [False, True], [True, True]]
    assert found[1:] == [[(first, 1.0)], []]
    assert rp.Index([[1, 0]]).search_many([[-1, 0]], 9, 0.5).ids.shape == (1, 0)


def test_searches_see_all_of_a_write_or_none_of_it():
    vectors, queries = draw("gaussian", 0, 12_000, 24, 2, np.float32)
    index = rp.Index(vectors, [f"n{row}" for row in range(len(vectors))])
    twins = {"x": queries[1], "y": queries[1]}
    without = index.search(queries[1])
    index.upsert(twins)
    states, stop = [without, index.search(queries[1])], threading.Event()

    def write():
        while not stop.is_set():
            index.delete(twins)
            index.upsert(twins)

    with ThreadPoolExecutor(5) as pool:
        writer = pool.submit(write)
        seen = list(pool.map(lambda _: index.search_many(queries[[1] * 30]), range(200)))
        stop.set()
        writer.result()
    assert all(hits in states for batch in seen for hits in batch)


def test_an_index_can_be_copied_and_pickled(either_path):
    vectors, queries = draw("gaussian", 0, 100, 12, 1)
    index = rp.Index(vectors)
    expected = bits(index.search(queries[0]))
    for twin in copy.deepcopy(index), pickle.loads(pickle.dumps(index)):
        assert bits(twin.search(queries[0])) == expected
        twin.delete([0])
        assert bits(twin.search(queries[0], 9)) == expected[1:]
    assert bits(index.search(queries[0])) == expected


def test_progress_counts_up_to_the_number_of_queries(either_path):
    vectors, queries = draw("gaussian", 0, 100, 12, 150)
    reports = []
    rp.Index(vectors).search_many(queries, 1, progress=lambda *report: reports.append(report))
    assert reports == sorted(reports)
    assert reports[-1] == (150, 150)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 0])
def test_a_large_index_refuses_a_bad_query_and_then_answers_as_before(bad):
    vectors, (query,) = draw("gaussian", 0, corpus._LARGE_ROWS, 3, 1, np.float32)
    index = rp.Index(vectors)
    due = index.search(query)
    for wrong in np.full(3, bad, np.float32), [bad] * 3, query[:1], query[np.newaxis]:
        with pytest.raises(rp.InvalidInput, match=r"^query: "):
            index.search(wrong)
    assert index.search(query.astype(float) * 2.0**700) == index.search(query) == due


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dim", [2, 20])
def test_lone_queries_from_many_threads_equal_a_batch(metric, dim):
    vectors, queries = draw("gaussian", 0, corpus._LARGE_ROWS, dim, 200, np.float32)
    vectors[::997] *= 1e4  # Their errors are the worst of their panels.
    index = rp.Index(vectors, np.arange(len(vectors))[::-1], metric)
    filters = None, np.arange(0, 9000, 300), np.arange(0, 9000, 30), np.arange(5000)
    asks = [(k, allowed) for k in (1, 3, 100) for allowed in filters]
    due = [index.search_many(queries, k, allowed=allowed) for k, allowed in asks]

    def is_right(turn):
        ask, query = turn // 7 % len(asks), turn % len(queries)
        k, allowed = asks[ask]
        return index.search(queries[query], k, allowed=allowed) == due[ask][query]

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(1000)))


@pytest.mark.parametrize("bad", [np.nan, np.inf, 0])
def test_a_large_index_finds_a_bad_row_anywhere(bad):
    vectors = np.ones((corpus._LARGE_ROWS + 3, 10), np.float32)
    vectors[-1] = bad
    with pytest.raises(rp.InvalidInput, match="row 10,002"):
        rp.Index(vectors)


@pytest.mark.parametrize("family", ["gaussian", "near duplicates", "duplicates", "sparse"])
def test_peak_memory_is_within_the_stated_limit(family):
    vectors, queries = draw(family, 0, 40_000, 256, 12, np.float32)
    rp.Index(vectors[:10_000]).search(queries[0])  # Loads the kernels.
    tracemalloc.start()
    rp.Index(vectors).search_many(queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.4 * vectors.nbytes


def test_one_long_list_does_not_cost_every_query_its_length():
    vectors, queries = draw("gaussian", 0, 20_000, 32, 2000, np.float32)
    vectors[:8000] = queries[0]
    index = rp.Index(vectors)
    index.search(queries[1])
    tracemalloc.start()
    found = index.search_many(queries, len(vectors), 0.99)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(found[0]), found.counts.sum()) == (8000, 8000)
    assert peak < 2000 * 8000 * 16 / 3


@pytest.mark.parametrize("write", [lambda i: i.upsert({7: [-1, 0]}), lambda i: i.delete([0])])
def test_a_write_is_never_left_halfway(monkeypatch, write):
    real_write = corpus.Corpus.write

    def interrupted(*arguments):
        real_write(*arguments)
        signal.raise_signal(signal.SIGINT)

    index, twin, torn = (rp.Index([[1, 0], [0, 1], [1, 1]]) for _ in range(3))
    write(twin)
    monkeypatch.setattr(corpus.Corpus, "write", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(index)
    assert index.search([2, 1]) == twin.search([2, 1])

    monkeypatch.setattr(corpus.Corpus, "write", lambda *_: np.empty(2**60, np.uint8))
    with pytest.raises(MemoryError):
        write(torn)
    with pytest.raises(RuntimeError, match="failed halfway"):
        torn.search([2, 1])


def test_ctrl_c_stops_a_search_that_the_filter_cannot_shorten():
    vectors, queries = draw("near duplicates", 0, 100_000, 64, 40_000)  # Most of a minute's work.
    index = rp.Index(vectors, threads=1)
    index.search(queries[0])
    reports = []
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        index.search_many(queries, progress=lambda *report: reports.append(report))
    assert len(reports) <= 1
    assert index.search(queries[0], 1) == [(0, 1.0)]


def test_queries_may_come_from_code_that_writes_to_the_index():
    index = rp.Index([[1, 0]])
    assert index.search_many(index.upsert({5: v}) or v for v in [[0, 1]])[0][0] == (5, 1.0)


@pytest.mark.parametrize("metric", METRICS)
def test_numpy_may_be_set_to_raise(either_path, metric):
    vectors, queries = draw("gaussian", 0, 100, 16, 2)
    vectors[:, :12] *= 1e-170
    with np.errstate(all="raise"):
        index = rp.Index(vectors, metric=metric)
        assert_matches_reference(index, range(100), vectors, queries * 1e-150, 3, buckets=7)


def run_python(code, **environment):
    command = [sys.executable, "-c", "import sys, numpy as np, rankproof as rp\n" + code]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done


def test_small_inputs_never_load_numba():
    code = """
vectors = np.random.default_rng(0).standard_normal((2000, 64))
for metric in "cosine", "dot", "l2":
    rp.Index(vectors, metric=metric).search_many(vectors[:100])
    rp.search(vectors[0], enumerate(vectors), metric=metric)
print("numba" in sys.modules)"""
    assert run_python(code).stdout == "False\n"


def test_the_first_compile_says_so_and_is_cached(tmp_path):
    code = "print(rp.Index(np.ones((10_000, 12), np.float32)).search([1] * 12, 1))"
    first, second = (run_python(code, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert first.stdout == second.stdout == "[Hit(id=0, score=1.0)]\n"
    assert (first.stderr.count("compiling"), second.stderr) == (1, "")


def test_a_forked_child_can_search():
    code = """
import os
index = rp.Index(np.ones((50_000, 128), np.float32), threads=2)
if os.fork() == 0:
    os._exit(index.search(np.arange(128), 3)[2].id)
print(os.waitstatus_to_exitcode(os.wait()[1]))"""
    assert run_python(code).stdout == "2\n"
