"""The shapes that a user's Python engine may have, and what it declares."""

import sys
from functools import partial

import numpy as np
import pytest

import rankproof as rp
from rankproof.engines import load_engine
from tests.checks.sound import Approximate, Distance, Recipe
from tests.checks.store_mutants import MUTANTS

check = partial(rp.check, rehearse=False)
recipe = Recipe()
BASICS = "directions,k-limits-hits,threshold-cuts"


def positional_only(a, b, c, d=None, /):
    return recipe(a, b, c, d)


def keyword_only(q, docs, *, score_threshold=None, top_k=5, verbose=False):
    return recipe(q, docs, top_k, score_threshold)


def unusual_names(needle, haystack, how_many, floor):
    return recipe(needle, haystack, how_many, floor)


def hidden(*arguments, **keywords):
    return recipe(*arguments, **keywords)


@pytest.mark.parametrize("engine", [keyword_only, unusual_names, hidden, rp.search])
def test_k_and_threshold_are_found_under_other_names(engine):
    assert [result.status for result in check(engine, only=BASICS).checks] == ["pass"] * 3


def test_an_unknown_optional_parameter_is_left_alone():
    report = check(positional_only, only=BASICS)
    assert [result.status for result in report.checks] == ["pass", "pass", "skipped"]


def test_a_function_without_k_has_those_checks_skipped():
    report = check(lambda q, docs: recipe(q, docs, len(docs)), only="directions,k-negative")
    assert report.verdict == "pass"
    assert report["k-negative"].reason.startswith("emulated")


def test_a_run_that_judged_nothing_is_no_pass():
    report = check(recipe, only="filters")
    assert report.verdict == "inconclusive"
    assert not report


async def coroutine(query, candidates): ...


@pytest.mark.parametrize(
    ("engine", "message"),
    [
        (lambda query, k: [], "read-only"),
        (lambda query, candidates, k, threshold, model: [], "needs an argument 'model'"),
        (coroutine, "async"),
        (42, "neither a search function"),
    ],
)
def test_an_unusable_engine_is_a_setup_error(engine, message):
    with pytest.raises(rp.SetupError, match=message):
        check(engine)


def test_a_file_may_use_dataclasses_and_its_package(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    package = tmp_path / "a_users_package"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "maths.py").write_text("from rankproof import search")
    (package / "engine.py").write_text(
        "from __future__ import annotations\nfrom dataclasses import dataclass\n"
        "from .maths import search\n@dataclass\nclass Hit:\n    id: str\n"
    )
    assert load_engine(f"{package}/engine.py:search").traits.stateless


def test_cases_are_padded_to_the_one_dimension():
    seen = set()

    def search(query, candidates, k):
        seen.update([len(query), *(len(vector) for _, vector in candidates)])
        return recipe(query, candidates, k)

    assert check(search, dim=48, only="directions,any-dimension,ties-at-cut,overflow")
    assert seen == {48}


@pytest.mark.parametrize("dim", [2, 3])
def test_the_smallest_dimensions_work(dim):
    assert check(recipe, dim=dim)


def test_foreign_scores_are_explained_and_fail_one_check():
    distance = Distance()
    report = check(lambda query, candidates, k: distance(query, candidates, k))
    assert [r.id for r in report.checks if r.status == "fail"] == ["scores-match-metric"]
    assert report.formula == "1 - cosine(q, c)"
    assert "--scale '1-score'" in report["scores-match-metric"].witness.message


def test_a_coarse_engine_passes_once_it_says_so():
    engine, only = MUTANTS["rounds-to-4"].make(), "scores-match-metric,near-ties"
    assert "--precision" in check(engine, only=only).checks[0].witness.message
    assert check(engine, only=only, precision=5e-5)


@pytest.mark.parametrize(("used", "verdict"), [(True, "pass"), (False, "inconclusive")])
def test_a_verdict_on_an_index_needs_proof_that_it_was_used(used, verdict):
    engine = type("Planner", (Approximate,), {"index_used": lambda self: used})
    assert check(engine, only="finds-neighbours").verdict == verdict


def test_min_recall_is_the_standard():
    assert check(Approximate, only="finds-neighbours", min_recall=0.99).verdict == "fail"


def test_the_guard_mends_a_convention():
    engine, only = MUTANTS["stable-ties"].make(), "ties-at-cut,rejects-wrong-shape,k-negative"
    assert not check(engine, only=only)
    assert check(engine, only=only, guard=True)


def test_the_users_data_shows_faults_that_need_it():
    vectors = np.random.default_rng(0).standard_normal((60, 21)).astype(np.float32)
    vectors[7] = vectors[40]
    only = "data-matches-exact,data-ties-follow-id"
    assert check(recipe, data=vectors, only=only, k=60, threshold=0.1)
    report = check(MUTANTS["reversed-ties"].make(), data=vectors, only=only)
    assert [result.status for result in report.checks] == ["pass", "fail"]
    assert [item_id for item_id, _ in report.checks[1].witness.observed] == ["40", "07"]


def test_batches_far_from_the_origin_expose_faiss():
    pytest.importorskip("faiss")
    report = check("faiss", metric="l2", only="batch-equals-single,finds-neighbours")
    assert report["finds-neighbours"].status == "pass"
    assert report["batch-equals-single"].witness.fault == "batch-differs"
