"""`rankproof infer`, and the input that `rp.infer` takes."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import rankproof as rp
from tests.formulas.sources import cosine, mystery, pairs_of, write_log

EXAMPLE = Path(__file__).parents[2] / "examples" / "mystery.py"
MYSTERY = "cosine(q, c) / max_abs(q) * (1 / 3 if c[0] < 0 else 1)"


@pytest.fixture
def log(tmp_path):
    pairs = pairs_of()
    return write_log(tmp_path / "log.jsonl", pairs, mystery(pairs))


def test_engine_to_emitted_code_and_back(cli, tmp_path):
    engine, ranker = f"{EXAMPLE}:search", tmp_path / "ranker.py"
    done = cli("infer", engine, "--dim", 8, "--json", "--emit", ranker)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report.keys() >= {"verdict", "formula", "domain", "alternatives", "max_error", "calls"}
    assert (report["verdict"], report["formula"]) == ("exact", MYSTERY)
    assert rp.infer(engine, dim=8, against=f"{ranker}:search").against.agrees


def test_report_gives_the_derivation_and_the_page_is_written(cli, log, tmp_path):
    done = cli("infer", log, "--html", tmp_path / "page.html")
    assert done.returncode == 0, done.stderr
    text = " ".join(done.stdout.split())
    for step in (
        "EXACT",
        MYSTERY,
        "plain cosine is off",
        "Rejected",
        "edge lies between",
        "held-out",
    ):
        assert step in text
    assert "max_abs(q)" in (tmp_path / "page.html").read_text()


def test_against_exits_1_with_the_worst_rows(cli, log):
    done = cli("infer", log, "--against", "exact")
    assert done.returncode == 1, done.stderr
    assert "DIFFERS" in done.stdout
    assert '(id "c' in done.stdout


def test_unknown_exits_3_and_emits_nothing(cli, tmp_path):
    pairs = pairs_of()
    scores = cosine(pairs)
    scores[11] = 7
    done = cli(
        "infer", write_log(tmp_path / "log.jsonl", pairs, scores), "--emit", tmp_path / "r.py"
    )
    assert done.returncode == 3
    assert 'row 11 (id "c11"): score 7' in done.stdout
    assert not (tmp_path / "r.py").exists()


@pytest.mark.parametrize(("target", "cause"), [("engine.py", "is an input"), ("r.js", "neither")])
def test_bad_target_is_refused_before_any_work(cli, tmp_path, target, cause):
    shutil.copy(EXAMPLE, tmp_path / "engine.py")
    done = cli("infer", "engine.py:search", "--emit", target, cwd=tmp_path)
    assert done.returncode == 2
    assert cause in done.stderr
    assert (tmp_path / "engine.py").read_text() == EXAMPLE.read_text()


def test_credentials_are_not_printed(cli, tmp_path):
    source = (
        "class Store:\n"
        "    def __init__(self, url): self.url = url\n"
        "    def upsert(self, items): raise OSError('cannot use ' + self.url)\n"
        "    def search(self, query, k): return []\n"
    )
    (tmp_path / "store.py").write_text(source)
    done = cli("infer", "store.py:Store", "-O", "url=db://me:hunter2@db.invalid", cwd=tmp_path)
    assert done.returncode == 2
    assert "cannot use" in done.stderr
    assert "hunter2" not in done.stdout + done.stderr


def test_results_with_corpus_and_queries(tmp_path):
    pairs = pairs_of()
    scores = cosine(pairs) * 0.5 ** (pairs.columns["age"] / 30)

    def write(name, header, rows):
        with (tmp_path / name).open("w", newline="") as file:
            csv.writer(file).writerows([header, *rows])
        return tmp_path / name

    ids = [f"d{at}" for at in range(len(scores))]
    documents = zip(ids, pairs.c.tolist(), pairs.columns["age"].tolist(), strict=True)
    corpus = write("corpus.csv", ["id", "vector", "age"], documents)
    queries = write("queries.csv", ["id", "vector"], enumerate(pairs.q[::15].tolist()))
    hits = list(zip(pairs.lists.tolist(), ids, scores.tolist(), strict=True))
    results = write("results.csv", ["query_id", "id", "score"], hits)
    found = rp.infer(results, corpus=corpus, queries=queries)
    assert found.formula == 'cosine(q, c) * 0.5^(metadata["age"] / 30)'
    write("results.csv", ["query_id", "id", "score"], [*hits, (0, "lost", 1)])
    with pytest.raises(rp.InvalidInput, match='"lost" is not in the corpus'):
        rp.infer(results, corpus=corpus, queries=queries)


def test_logged_rank_is_not_taken_for_metadata():
    pairs = pairs_of()
    pairs = pairs.take(np.lexsort((-cosine(pairs), pairs.lists)))
    rows = [
        {"query": q, "candidate": c, "rank": at % 15 + 1, "score": 1 / (61 + at % 15)}
        for at, (q, c) in enumerate(zip(pairs.q, pairs.c, strict=True))
    ]
    assert rp.infer(rows).formula == "1 / (rank(cosine(q, c)) + 60)"


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ([], {}, "no scores"),
        ([([1], [1])], {}, "row 0: expected a query"),
        ([([1, 2], [1, 2], 0.5), ([1, 2], [1], 0.5)], {}, "row 1, candidate"),
        ([([1, np.nan], [1, 2], 0.5)], {}, "row 0, query: element 1"),
        ([([1], [1], "high")], {}, "scores"),
        (7, {}, "Expected a log"),
        ("exact", {"dim": 0}, "dim"),
        ("exact", {"budget": 1}, "budget"),
        ("results.csv", {"corpus": "corpus.csv"}, "both"),
    ],
)
def test_bad_input_is_named(source, options, cause):
    with pytest.raises(rp.InvalidInput, match=cause):
        rp.infer(source, **options)
