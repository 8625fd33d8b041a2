"""`rankproof search` and `search_files`, in one process."""

import json
import subprocess
import sys

import numpy as np
import pytest

import rankproof as rp
from benchmarks.datasets import FASHION_MNIST, fashion_mnist
from rankproof.contract import METRICS, reference
from rankproof.exact.streaming import block_bytes
from tests.exact.compare import bits
from tests.exact.data import draw


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture
def small(tmp_path):
    items = {"b": [2, 0], "a": [1, 0], "c\x1b[2J": [0, 1], "d": [-1, 0]}
    rows = [{"id": key, "vector": vector, "tenant": len(key)} for key, vector in items.items()]
    queries = write_lines(tmp_path / "queries.jsonl", [{"id": "q", "vector": [1, 0]}])
    return write_lines(tmp_path / "corpus.jsonl", rows), queries


def test_json_output(cli, small):
    done = cli("search", *small, "-k", 2, "--json")
    hits = [{"id": "a", "score": 1.0}, {"id": "b", "score": 1.0}]
    assert json.loads(done.stdout) == {"results": [{"query": "q", "hits": hits}]}
    assert (done.returncode, done.stderr) == (0, "")


def test_terminal_output_keeps_ids_as_text(cli, small):
    printed = cli("search", *small, "--threshold", 0, "--metric", "DOT").stdout
    assert printed.split() == [
        r"query",
        r"q",
        r"1",
        r"b",
        r"2.0",
        r"2",
        r"a",
        r"1.0",
        r"3",
        r"c\x1b[2J",
        r"0.0",
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-k", -1], "rule 6"),
        (["--threshold", 2], "rule 5"),
        (["--memory", "lots"], "not a size"),
        (["-o", "hits.ivecs"], "only integer ids"),
        (["-o", "corpus.jsonl"], "one of the inputs"),
    ],
)
def test_bad_arguments_exit_2_and_change_nothing(cli, small, tmp_path, arguments, cause):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = cli("search", *small, *arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_skipped_rows_are_listed_once_and_keep_the_row_numbers(cli, tmp_path):
    np.save(tmp_path / "corpus.npy", [[1.0, 0], [0, 0], [1, 1]])
    np.save(tmp_path / "queries.npy", [[1.0, 1]])
    command = "search", "corpus.npy", "queries.npy", "-o", "hits.ivecs"
    assert "all zeros" in cli(*command, "-k", 0, cwd=tmp_path).stderr
    assert cli(*command, "--skip-invalid", cwd=tmp_path).stderr.count("all zeros") == 1
    assert np.fromfile(tmp_path / "hits.ivecs", np.int32).tolist() == [2, 2, 0]


def test_a_closed_pipe_is_not_a_verdict(tmp_path):
    np.save(tmp_path / "v.npy", draw("gaussian", 0, 120, 4, 1)[0])
    command = [sys.executable, "-m", "rankproof", "search", "v.npy", "v.npy", "-k", "99"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as child:
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 141)


def test_an_ann_benchmarks_file_brings_its_metric(cli, tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "set.hdf5", "w") as file:
        file["train"], file["test"] = [[9.0, 0], [1, 1]], [[1.0, 0]]
        file.attrs["distance"] = "euclidean"
        path = file.filename
    assert rp.search_files(path, path, 1) == [[(1, 1.0)]]
    assert rp.search_files(path, path, 1, metric="cosine") == [[(0, 1.0)]]
    assert cli("search", path, path, "-k", 1).stdout.split() == ["query", "0", "1", "1", "1.0"]


def test_queries_of_another_dimension(small):
    with pytest.raises(rp.InvalidInput, match="queries have dimension 3, but the corpus has 2"):
        rp.search_files(small[0], [[1, 2, 3]], 0)


def test_each_query_keeps_its_filter(small, tmp_path):
    filters = {"tenant": 1}, None, {"tenant": [5, 7]}, {"tenant": "nobody"}
    queries = write_lines(tmp_path / "q.jsonl", [{"vector": [0, 1], "filter": f} for f in filters])
    found = rp.search_files(small[0], queries, 2, memory=1)
    odd = "c\x1b[2J"
    assert [[hit.id for hit in hits] for hits in found] == [["a", "b"], [odd, "a"], [odd], []]
    write_lines(queries, [{"vector": [0, 1], "filter": {"tennant": 1}}])
    with pytest.raises(rp.InvalidInput, match="no such column"):
        rp.search_files(small[0], queries)


@pytest.mark.parametrize("metric", METRICS)
def test_shards_streamed_in_small_blocks_equal_the_reference(either_path, tmp_path, metric):
    vectors, queries = draw("small integers", 0, 600, 10, 3, np.float32)
    for number, shard in enumerate(np.array_split(vectors, 11)):
        np.save(tmp_path / f"part-{number}.npy", shard)
    reports = []
    found = rp.search_files(
        tmp_path, queries, 25, metric=metric, memory="20kB", progress=lambda *r: reports.append(r)
    )
    expected = [reference.search(query, enumerate(vectors), 25, metric=metric) for query in queries]
    assert list(map(bits, found)) == list(map(bits, expected))
    assert reports == sorted(reports)
    assert (len(set(reports)) > 11, reports[-1]) == (True, (600, 600))


def test_memory_sizes():
    assert block_bytes("160MB") == block_bytes("0.16 gb") == block_bytes(160_000_000) == 10**7
    assert block_bytes("16MiB") == 2**20
    for bad in "0", "-1GB", "GB", "2 GB RAM":
        with pytest.raises(rp.InvalidInput, match="not a size"):
            block_bytes(bad)


@pytest.mark.skipif(not FASHION_MNIST.exists(), reason="needs Debian's dataset-fashion-mnist")
def test_the_top_10_of_every_fashion_mnist_test_image(cli, tmp_path):
    train, test = fashion_mnist()
    np.save(tmp_path / "train.npy", train)
    np.save(tmp_path / "test.npy", test)
    done = cli("search", "train.npy", "test.npy", "--metric", "l2", "--json", cwd=tmp_path)
    hits = [result["hits"] for result in json.loads(done.stdout)["results"]]
    ids, scores = (np.array([[hit[key] for hit in row] for row in hits]) for key in ("id", "score"))

    # Centred on 128, every partial sum is an integer below 2**24, so float32 is exact.
    items, queries = (images.astype(np.float32) - 128 for images in (train, test))
    item_squares, query_squares = (np.vecdot(x, x).astype(np.int32) for x in (items, queries))
    for rows in np.array_split(np.arange(10_000), 20):
        squares = item_squares - 2 * (queries[rows] @ items.T).astype(np.int32)
        tenth = squares[np.arange(len(rows)), ids[rows, -1]]
        for query, own, limit in zip(rows, squares, tenth, strict=True):
            near = np.flatnonzero(own <= limit)
            best = near[np.argsort(own[near], kind="stable")][:10]
            assert ids[query].tolist() == best.tolist()
            assert scores[query].tolist() == np.sqrt(own[best] + query_squares[query]).tolist()
