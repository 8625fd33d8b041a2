"""`check`, `infer` and the guard on real engines. benchmarks/engine_matrix.py runs every setup."""

import numpy as np
import pytest

import rankproof as rp
from benchmarks import engine_matrix
from rankproof.contract import METRICS
from tests.engines.confirming import check_and_keep, unconfirmed
from tests.engines.setups import gaussian, load, parse, where_vss_loads

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
KNOWN_FAULTS = {
    "faiss": "ties-are-stable threshold-is-inclusive overflow underflow",
    "hnswlib": "ties-are-stable underflow k-above-count index-survives-bad-row",
    "usearch": "ties-follow-id threshold-cuts index-survives-bad-row",
    "chroma": "ties-follow-id underflow",
    "qdrant": "ties-are-stable no-epsilon threshold-is-inclusive",
    "qdrant mode=local": "underflow",
    "lancedb": "ties-at-cut underflow threshold-is-inclusive",
    "milvus": "ties-at-cut overflow",
    "milvus metric=l2": "rejects-wrong-shape",
    "sqlite-vec": "ties-are-stable underflow survives-zero-vector filters",
    "duckdb": "ties-at-cut survives-zero-vector",
    "pgvector": "ties-are-stable survives-zero-vector pages-join-up",
    "redis": "ties-follow-id index-survives-bad-row",
    "faiss metric=l2": "batch-equals-single",
    "faiss index=hnsw": "filters",
    "pgvector index=hnsw": "near-ties filters large-k",
    **dict.fromkeys(where_vss_loads("duckdb index=hnsw"), "filters pages-join-up"),
}


def failures(report):
    return {check.id: check.witness for check in report.checks if check.status == "fail"}


@pytest.mark.parametrize("setup", KNOWN_FAULTS)
def test_known_faults_are_found_and_the_engines_own_api_repeats_them(setup):
    faults = KNOWN_FAULTS[setup].split()
    _, found = check_and_keep(load(setup), only=[*faults, "scores-match-metric", "directions"])
    assert sorted(found) == sorted(faults)
    assert unconfirmed(*parse(setup), found, may_crash=False) == []


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("store", ["faiss", "qdrant"])
def test_langchains_inverted_relevance_is_found(store):
    setup = f"langchain store={store} scores=relevance metric=dot"
    _, found = check_and_keep(load(setup), only=["scores-match-metric"])
    assert list(found) == ["scores-match-metric"]
    assert unconfirmed(*parse(setup), found, may_crash=False) == []


def test_a_fault_that_the_engine_does_not_repeat_is_not_confirmed():
    _, found = check_and_keep(load("usearch"), only=["k-zero"])
    assert unconfirmed(*parse("hnswlib"), found, may_crash=False) == ["k-zero"]


def test_an_engine_that_reads_past_a_short_query_does_not_take_the_check_down(cli):
    load("hnswlib")
    done = cli("check", "hnswlib", "--only", "rejects-wrong-shape")
    assert done.returncode == 1
    assert "FAIL  rejects-wrong-shape" in done.stdout


@pytest.mark.parametrize("setup", ["faiss", "pgvector index=hnsw"])
def test_behind_the_guard_the_strict_contract_holds(setup):
    report = rp.check(rp.guard(load(setup)))
    assert (report.verdict, failures(report)) == ("pass", {})


def test_behind_the_guard_a_poor_index_fails_on_recall_alone():
    found = failures(rp.check(load("faiss index=ivf"), guard=True))
    assert {witness.fault for witness in found.values()} == {"low-recall"}


@pytest.mark.parametrize(
    "setup",
    [
        *(
            f"{name} metric={metric}"
            for name in ("faiss", "hnswlib", "usearch", "chroma", "qdrant", "lancedb", "milvus")
            for metric in METRICS
        ),
        *(f"{name} metric={metric}" for name in ("duckdb", "pgvector") for metric in METRICS),
        *("sqlite-vec", "sqlite-vec metric=l2", "redis", "langchain"),
    ],
)
def test_infer_recovers_the_documented_formula(setup):
    engine = load(setup)
    inference, traits = rp.infer(engine), engine.traits
    queries, candidates = (gaussian(20, inference.dim, seed) for seed in (1, 2))
    true = [
        rp.search(query, {0: candidate}, metric=traits.metric)[0].score
        for query, candidate in zip(queries, candidates, strict=True)
    ]
    assert inference.verdict == "exact"
    expected = traits.scale.report(np.array(true))
    assert inference.predict(queries, candidates) == pytest.approx(expected, abs=1e-9)


def test_the_matrix_page_names_every_setup_and_keeps_conventions_apart():
    page = engine_matrix.PAGE.read_text()
    assert all(f"| `{setup}` |" in page for setup in engine_matrix.SETUPS)

    only = ["overflow", "ties-follow-id", "finds-neighbours"]
    report = rp.check(load("faiss index=ivf"), only=only)
    inferences = {"cosine": rp.infer(load("faiss"), dim=4)}
    outcome = engine_matrix.Outcome("faiss index=ivf", {"cosine": report}, inferences, report, [])
    wrong, conventions = engine_matrix.page([outcome]).split("## Conventions")
    assert "| overflow | **c** |\n" in wrong
    assert "| finds-neighbours | (c) |\n" in wrong
    assert "| ties-follow-id | **c** |\n" in conventions


@pytest.mark.parametrize("metric", ["cosine", "dot"])
def test_infer_in_few_dimensions_where_rounding_is_biased_and_a_graph_has_gaps(metric):
    pytest.importorskip("hnswlib")
    assert rp.infer("hnswlib", dim=8, metric=metric).formula == f"1 - {metric}(q, c)"
