"""`check`, `infer` and the guard on real engines. benchmarks/engine_matrix.py runs every setup."""

from functools import partial

import numpy as np
import pytest

import rankproof as rp
from benchmarks import engine_matrix
from rankproof.contract import METRICS
from tests.engines import native
from tests.engines.confirming import driver_for, is_confirmed, is_repeatable
from tests.engines.setups import gaussian, load

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
KNOWN_FAULTS = {
    "faiss": "ties-are-stable threshold-is-inclusive overflow underflow",
    "hnswlib": "ties-are-stable underflow k-above-count",
    "usearch": "ties-follow-id threshold-cuts",
    "chroma": "ties-follow-id underflow",
    "qdrant": "ties-are-stable no-epsilon threshold-is-inclusive",
    "qdrant mode=local": "underflow",
    "lancedb": "ties-at-cut underflow threshold-is-inclusive",
    "milvus": "ties-at-cut overflow",
    "milvus metric=l2": "rejects-wrong-shape",
    "sqlite-vec": "ties-are-stable underflow survives-zero-vector filters",
    "duckdb": "ties-at-cut survives-zero-vector",
    "pgvector": "ties-are-stable survives-zero-vector pages-join-up",
    "redis": "ties-follow-id",
}


def failures(report):
    return {check.id: check.witness for check in report.checks if check.status == "fail"}


@pytest.mark.parametrize("setup", KNOWN_FAULTS)
def test_known_faults_are_found_and_the_engines_own_api_repeats_the_witness(setup):
    engine, faults = load(setup), KNOWN_FAULTS[setup].split()
    found = failures(rp.check(engine, only=[*faults, "scores-match-metric", "directions"]))
    assert sorted(found) == sorted(faults)
    for check_id, witness in found.items():
        assert is_repeatable(witness), check_id
        assert is_confirmed(driver_for(setup), engine.traits.metric, witness), check_id


def test_pgvectors_hnsw_orders_near_ties_against_its_own_distances():
    (witness,) = failures(rp.check(load("pgvector index=hnsw"), only=["near-ties"])).values()
    assert is_confirmed(partial(native.pgvector, hnsw=True), "cosine", witness)


def test_a_witness_that_the_engine_does_not_repeat_is_not_confirmed():
    (witness,) = failures(rp.check(load("faiss"), only=["overflow"])).values()
    assert not is_confirmed(native.usearch, "cosine", witness)


@pytest.mark.parametrize(
    ("setup", "check_id"),
    [
        ("faiss metric=l2", "batch-equals-single"),
        *((name, "index-survives-bad-row") for name in ("hnswlib", "usearch", "redis")),
        ("faiss index=hnsw", "filters"),
        ("pgvector index=hnsw", "filters"),
        ("pgvector index=hnsw", "large-k"),
        ("langchain store=faiss scores=relevance metric=dot", "scores-match-metric"),
        ("langchain store=qdrant scores=relevance metric=dot", "scores-match-metric"),
    ],
)
def test_faults_with_long_witnesses_are_found(setup, check_id):
    """test_native.py confirms them."""
    assert list(failures(rp.check(load(setup), only=[check_id]))) == [check_id]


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
    outcome = engine_matrix.Outcome("faiss index=ivf", {"cosine": report}, inferences, report)
    wrong, conventions = engine_matrix.page([outcome], 0).split("## Conventions")
    assert "| overflow | **c** |\n" in wrong
    assert "| finds-neighbours | (c) |\n" in wrong
    assert "| ties-follow-id | **c** |\n" in conventions


@pytest.mark.parametrize("metric", ["cosine", "dot"])
def test_infer_in_few_dimensions_where_rounding_is_biased_and_a_graph_has_gaps(metric):
    pytest.importorskip("hnswlib")
    assert rp.infer("hnswlib", dim=8, metric=metric).formula == f"1 - {metric}(q, c)"
