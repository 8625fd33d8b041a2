"""Results and score logs: reading, writing, and reading back."""

import json

import numpy as np
import pandas as pd
import pytest

from rankproof import Index, InvalidInput
from rankproof.files import (
    ReadOptions,
    VectorTable,
    align_results,
    atomic_write,
    check_writable,
    read_queries,
    read_results,
    read_score_log,
    write_results,
)
from tests.files.samples import IDS, VECTORS, big_ann, hdf5, json_lines, vecs, write

EXPECTED = {"q": [("b", 0.9), ("007", 0.5)], "r": [("b", 0.25)]}
HITS = {query: [{"id": i, "score": s} for i, s in hits] for query, hits in EXPECTED.items()}
SAME_RESULTS = {
    "plain.csv": "query_id,id,score\nq,b,0.9\nr,b,0.25\nq,007,0.5\n",
    "ranked.csv": "Run 3\nQID;Rank;Doc ID;Similarity\nq;2;007;0,5\nq;1;b;0,9\nr;1;b;0,25\n",
    "lists.csv": "query,ids,scores\nq,['b' '007'],[0.9 0.5]\nr,\"['b']\",[0.25]\n",
    "rows.jsonl": json_lines({"qid": q} | hit for q, hits in HITS.items() for hit in hits),
    "duckdb.csv": 'qid,ids,scores\nq,"[b, 007]","[0.9, 0.5]"\nr,[b],[np.float64(0.25)]\n',
    "postgres.csv": 'qid,ids,scores\nq,"{b,007}","{0.9,0.5}"\nr,{b},{0.25}\n',
    "grouped.csv": "qid;id;score\nq;['b', '007'];[0.9, 0.5]\nr;['b'];[0.25]\n",
    "index.csv": ",id,score\nq,b,0.9\nq,007,0.5\nr,b,0.25\n",
    "header.trec": "qid Q0 docno rank score tag\nq Q0 b 1 .9 x\nq Q0 007 2 .5 x\nr Q0 b 1 .25 x\n",
    "a.trec": "q Q0 007 2 0.5 run\nq\tQ0\tb\t1\t0.9\trun\n\nr Q0 b 1 0.25 run\n",
    "unranked.run": "q Q0 007 0 0.5 run\nq Q0 b 0 0.9 run\nr Q0 b 0 0.25 run\n",
    "hits.jsonl": json_lines({"query_id": q, "hits": hits} for q, hits in HITS.items()),
    "search.json": json.dumps({"results": [{"query": q, "hits": h} for q, h in HITS.items()]}),
    "pairs.json": json.dumps(EXPECTED),
    "ranx.json": '{"q": {"007": 0.5, "b": 0.9}, "r": {"b": 0.25}}',
}
AWKWARD = [
    "007",
    "=1+1",
    "+x",
    "-x",
    "@x",
    "'=x",
    "a,b",
    'say "hi"',
    "é\u2028",
    "a\nb",
    " a ",
    "[1",
]
QUERIES = VectorTable(VECTORS[:3] + 1)


def search(metric="cosine", ids=None, threshold=None):
    return Index(VECTORS[: len(ids or IDS)], ids, metric).search_many(
        QUERIES.vectors, 12, threshold
    )


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize("name", SAME_RESULTS)
def test_every_shape_of_results_reads_alike(tmp_path, name):
    assert read_results(write(tmp_path, name, SAME_RESULTS[name])) == EXPECTED


@pytest.mark.usefixtures("any_size")
def test_results_are_not_repaired(tmp_path):
    content = "query_id,id,score\n1,5,0.1\n1,5,0.9\n1,0,\n2,,\n"
    assert read_results(write(tmp_path, "a.csv", content)) == {
        1: [(5, 0.1), (5, 0.9), (0, None)],
        2: [],
    }


@pytest.mark.parametrize(
    ("cell", "ids"),
    [("5 6", [5, 6]), ("5,6", [5, 6]), ("[ 5 10]", [5, 10]), ("['a b' 'c,d']", ["a b", "c,d"])],
)
def test_a_list_of_hits_in_one_cell(tmp_path, cell, ids):
    hits = read_results(write(tmp_path, "a.csv", f"qid;ids\nq;{cell}\n"))["q"]
    assert [item for item, _ in hits] == ids


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "qid,ids\n1,[5 6 ... 8]\n", r'row 0 .*"\.\.\."'),
        ("a.csv", "qid,ids\n1,[5 6]\n2,timeout\n", "row 1 .*expected a list"),
        ("a.csv", "qid,id,rank\n1,a,2\n1,b,1\n1,c,\n", "row 2: the rank is missing"),
        ("a.csv", "query_id,first,second\nq,a,b\n", "--id-column"),
        ("a.txt", "3 1 2 9 8 7\n0 4 5 6 1 2\n", "need a header row"),
    ],
)
def test_results_that_would_be_misread_are_refused(tmp_path, name, content, message):
    with pytest.raises(InvalidInput, match=message):
        read_results(write(tmp_path, name, content))


def test_a_score_without_an_id_is_refused(tmp_path):
    with pytest.raises(InvalidInput, match="row 1: there is a score, but no id"):
        read_results(write(tmp_path, "a.csv", "query_id,id,score\n1,5,0.1\n1,,0.9\n"))


def test_ground_truth_is_results_without_its_padding(tmp_path):
    rows = np.array([[2, 0], [1, -1], [-1, -1]], np.int32)
    np.save(tmp_path / "a.npy", rows)
    hdf5(tmp_path / "a.hdf5", neighbors=rows)
    write(tmp_path, "a.ivecs", vecs(rows))
    write(tmp_path, "a.ibin", big_ann(rows) + rows.astype("f4").tobytes())
    write(tmp_path, "a.json", json.dumps(rows.tolist()))
    for path in tmp_path.iterdir():
        assert read_results(path) == {0: [(2, None), (0, None)], 1: [(1, None)], 2: []}, path


def test_distances_become_scores_only_under_their_own_metric(tmp_path):
    hdf5(tmp_path / "a.h5", {"distance": "angular"}, neighbors=[[3]], distances=[[0.25]])
    assert read_results(tmp_path / "a.h5") == {0: [(3, 0.75)]}
    assert read_results(tmp_path / "a.h5", ReadOptions(metric="l2")) == {0: [(3, None)]}


def test_ids_are_aligned_with_the_other_files(tmp_path):
    queries = VectorTable(VECTORS[:2], ["1", "x"], numbered=False)
    results = read_results(write(tmp_path, "a.csv", "query_id,id\n1,12\n1,99\n1,-1\n"))
    assert align_results(results, queries, ["12", "007"]) == {"1": [("12", None), ("99", None)]}
    results = read_results(write(tmp_path, "a.jsonl", '{"query_id": "0", "id": "12"}'))
    assert align_results(results, QUERIES, None) == {0: [(12, None)]}
    results = read_results(write(tmp_path, "a.ivecs", vecs(np.array([[1], [0]], np.int32))))
    assert align_results(results, queries, ["a", "b"]) == {"1": [("b", None)], "x": [("a", None)]}


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "tsv", "csv.gz", "parquet", "hdf5"])
def test_written_results_read_back_exactly(tmp_path, suffix):
    results, names = search(ids=AWKWARD), ["=q", "007", "c"]
    queries = VectorTable(QUERIES.vectors, names, numbered=False)
    corpus = [VectorTable(VECTORS[:12], AWKWARD, numbered=False)]
    write_results(tmp_path / f"a.{suffix}", names, results, queries=queries, corpus=corpus)
    found = align_results(read_results(tmp_path / f"a.{suffix}"), queries, AWKWARD)
    assert found == dict(zip(names, results, strict=True))


def test_a_skipped_query_keeps_its_row_in_a_matrix(tmp_path):
    np.save(tmp_path / "q.npy", np.insert(QUERIES.vectors, 1, 0, axis=0))
    queries, results = read_queries(tmp_path / "q.npy", ReadOptions(skip_invalid=True)), search()
    write_results(tmp_path / "a.ivecs", queries.ids, results, queries=queries)
    found = align_results(read_results(tmp_path / "a.ivecs"), queries, None)
    assert {query: hits[0][0] for query, hits in found.items()} == dict(
        zip([0, 2, 3], results.ids[:, 0], strict=True)
    )


@pytest.mark.parametrize(
    "suffix", ["jsonl", "json", "csv", "parquet", "trec", "ivecs", "ibin", "h5"]
)
def test_no_hits_can_be_written_and_read(tmp_path, suffix):
    path, corpus = tmp_path / f"a.{suffix}", [VectorTable(VECTORS)]
    write_results(path, None, search(threshold=1), queries=QUERIES, corpus=corpus)
    assert not any(read_results(path).values())


@pytest.mark.parametrize(
    ("name", "ids", "message"),
    [
        ("a.ivecs", ["a"], "only integer ids"),
        ("a.ibin", [2**31], "only integer ids"),
        ("a.trec", ["a b"], "white space"),
        ("a.parquet", [2**63], "64 bits"),
        ("a.xlsx", range(2**20), "a sheet holds 1,048,575 hits"),
        ("a.xlsx", ["x" * 2**15], "32,767 characters"),
        ("a.xls", None, "no format that can be written"),
        ("gone/a.csv", None, "folder doesn't exist"),
    ],
)
def test_what_a_format_cannot_hold_is_refused_beforehand(tmp_path, name, ids, message):
    with pytest.raises(InvalidInput, match=message):
        check_writable(tmp_path / name, None, ids)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = write(tmp_path, "a.csv", "old")
    path.chmod(0o600)
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    with atomic_write(path) as temporary:
        temporary.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "parquet"])
def test_a_score_log_reads_alike_from_every_table(tmp_path, suffix):
    rows = [
        {"query": [1.0, 2.0], "candidate": [0.0, 0.0], "score": 0.1, "metadata": {"age": 3}},
        {"query": [3.0, 4.0], "candidate": [0.1, 6.0], "score": -2.0, "metadata": {"age": 5}},
    ]
    rows = [row | {"id": "a"} for row in rows]
    path = write(
        tmp_path, f"log.{suffix}", json.dumps(rows) if suffix == "json" else json_lines(rows)
    )
    if "json" not in suffix:
        getattr(pd.DataFrame(rows), f"to_{suffix}")(path)
    log = read_score_log(path)
    assert (log.queries.tolist(), log.candidates.tolist()) == ([[1, 2], [3, 4]], [[0, 0], [0.1, 6]])
    assert (log.scores.tolist(), log.ids) == ([0.1, -2], ["a", "a"])
    assert log.metadata == [{"age": 3}, {"age": 5}]


def test_a_bad_row_of_a_score_log_is_named_or_skipped(tmp_path):
    path = write(tmp_path, "log.csv", "q0,q1,c0,c1,score\n1,2,3,4,nan\n5,6,7,8,0.5\n")
    with pytest.raises(InvalidInput, match=r"log\.csv, row 0, score: .*not finite"):
        read_score_log(path)
    assert read_score_log(path, ReadOptions(skip_invalid=True)).candidates.tolist() == [[7, 8]]
