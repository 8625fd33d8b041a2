"""A verdict needs evidence: no pass from a fit that suits anything, or from an unused index."""

import numpy as np
import pytest

import rankproof as rp
from rankproof.audits import replay_audit
from rankproof.files import read_queries, read_vectors, write_results
from tests.audits.worlds import unit
from tests.servers import postgres_url  # noqa: F401


def audited(scale, queries, k=10, offset=0.0, stale=0.0):
    """Exact ranks, with each list's cosines put through `scale`. `offset` crowds the cosines."""
    rng = np.random.default_rng(queries)
    corpus, asked = (unit(rng.standard_normal((n, 48)) + offset) for n in (300, queries))
    found = rp.Index(corpus).search_many(asked, k)
    cosines = found.scores.copy()
    cosines[cosines[:, 0].argmax(), 0] += stale
    results = [
        list(zip(ids.tolist(), scale(row), strict=True))
        for ids, row in zip(found.ids, cosines, strict=True)
    ]
    return rp.audit(corpus, asked, results=results, k=k)


@pytest.mark.parametrize(("queries", "offset"), [(1, 0), (2, 3), (3, 0), (3, 3), (25, 3)])
def test_lists_divided_by_their_best_score_are_inconclusive(queries, offset):
    audit = audited(lambda s: s / s[0], queries, offset=offset)
    assert (audit.verdict, audit.faults) == ("inconclusive", [])


@pytest.mark.parametrize("queries", [1, 3, 25])
def test_no_branch_is_invented_for_a_stale_hit(queries):
    assert audited(lambda s: 100 * s + 7, queries, stale=0.03).verdict != "pass"


def test_few_queries_still_confirm_a_real_formula():
    audit = audited(lambda s: 100 * s + 7, 3)
    assert audit.verdict == "pass" and "100" in audit.scores.formula


def test_one_sorted_list_is_no_curve():
    made_up = np.sort(50 * np.random.default_rng(0).random(40))[::-1]
    assert audited(lambda s: made_up, 1, k=40).verdict == "inconclusive"


def test_min_max_scores_pass_however_many_hits_there_are():
    audit = audited(lambda s: (s - s[-1]) / (s[0] - s[-1]), 150, k=30)
    assert (audit.verdict, audit.scores.formula) == ("pass", "minmax(cosine(q, c))")


def test_ground_truth_is_judged_by_the_metric_that_it_names(tmp_path):
    pytest.importorskip("h5py")
    rng, path = np.random.default_rng(0), tmp_path / "truth.hdf5"
    np.save(tmp_path / "c.npy", rng.standard_normal((200, 8)))
    np.save(tmp_path / "q.npy", rng.standard_normal((5, 8)))
    corpus, queries = read_vectors(tmp_path / "c.npy"), read_queries(tmp_path / "q.npy")
    truth = rp.Index(corpus.vectors, metric="l2").search_many(queries.vectors)
    write_results(path, queries.id_list(), truth, metric="l2", queries=queries, corpus=[corpus])
    for results in (path, truth):
        audit = rp.audit(path, path, results=results)
        assert (audit.verdict, audit.metric) == ("pass", "l2")
    assert rp.audit(path, path, results=path, metric="cosine").verdict == "fail"
    assert "pass -k 10" in rp.audit(path, path, results=path, k=20).notes[0]


def test_a_full_scan_is_not_the_recall_of_an_index(postgres_url, tmp_path):  # noqa: F811
    psycopg = pytest.importorskip("psycopg")
    vectors = np.random.default_rng(0).standard_normal((3000, 8))
    options = {"url": postgres_url, "table": "cast_index"}
    with psycopg.connect(postgres_url, autocommit=True) as database:
        database.execute("CREATE TABLE cast_index (id serial PRIMARY KEY, v vector(8))")
        with database.cursor().copy("COPY cast_index (v) FROM STDIN") as copy:
            for vector in vectors:
                copy.write_row([str(vector.tolist())])
        index = "CREATE INDEX ON cast_index USING hnsw ({}_ops) WITH (m = 8)"
        database.execute(index.format("(binary_quantize(v)::bit(8)) bit_hamming"))

        def verdict(**standard):
            found = rp.audit(None, vectors[:5], engine="pgvector", options=options, **standard)
            return found.verdict

        assert (verdict(min_recall=0.5), verdict()) == ("inconclusive", "pass")
        verdict(min_recall=0.5, output=tmp_path / "run")
        assert replay_audit(tmp_path / "run").verdict == "inconclusive"
        # It orders by normalised halves, and so a little unlike the distances that it reports.
        database.execute(index.format("(v::halfvec(8)) halfvec_cosine"))
        assert verdict(min_recall=0.5) == "pass"
        database.execute("DROP TABLE cast_index")
