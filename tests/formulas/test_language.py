"""Every part of the language is recovered from a log, alone and in combination."""

import json
from pathlib import Path

import numpy as np
import pytest

import rankproof as rp
from benchmarks.compositions import BASES, cos, documented, dot, min_max, sigmoid, size
from benchmarks.infer import attempt, attempt_composition, attempt_recorded
from tests.formulas.sources import assert_predicts, cosine, infer_from, pairs_of

LOGS = Path(__file__).parent / "logs"
WEIGHTS = np.array([1, 0.5, 2, 0.25, 1.5, 1, 3, 0.75])
KIND_BOOSTS = {"news": 1.5, "blog": 0.8, "faq": 1.0, "wiki": 1.2}


def l2(p):
    return size(p.q - p.c)


def boosts(p):
    return np.array([KIND_BOOSTS[kind] for kind in p.columns["kind"]])


def branched(x):
    return np.where(x < 0.2, 0.3 * x, x + 0.5)


def lucene(x):
    return np.where(x < 0, 1 / (1 + abs(x)), 1 + x)


PARTS = {
    "prefix": lambda p: cos(p.q[:, :5], p.c[:, :5]),
    "prefix of a distance, in a link": lambda p: 1 / (1 + size(p.q[:, :3] - p.c[:, :3], 1)),
    "weighted dot": lambda p: dot(p.q * WEIGHTS, p.c),
    "weighted cosine": lambda p: cos(p.q * WEIGHTS, p.c * WEIGHTS),
    "weighted l2, in a link": lambda p: np.exp(-size((p.q - p.c) * WEIGHTS)),
    "epsilon": lambda p: dot(p.q, p.c) / (size(p.q) * size(p.c) + 1e-8),
    "epsilon in each norm": lambda p: dot(p.q, p.c) / (size(p.q) + 0.01) / (size(p.c) + 0.01),
    "power": lambda p: ((1 + cosine(p)) / 2) ** 3,
    "log": lambda p: -np.log(0.5 + l2(p)),
    "acos": lambda p: 1 - np.arccos(cosine(p)) / np.pi,
    "clamp at both ends": lambda p: np.clip(dot(p.q, p.c), -0.3, 0.8),
    "clamp under a factor": lambda p: np.maximum(cosine(p), 0) / size(p.c),
    "clamp under a gate": lambda p: np.maximum(l2(p), 1.2) + (size(p.c) < 0.9),
    "rounding": lambda p: cosine(p).round(2),
    "rounding under a factor": lambda p: cosine(p).round(2) / size(p.q, 1),
    "rounded link under a decay": lambda p: (
        0.7 * sigmoid(3 * cosine(p)).round(2) * 0.5 ** (p.columns["age"] / 45)
    ),
    "link of a base over a norm": lambda p: np.exp(-(l2(p) ** 2) / size(p.c)),
    "branch on a weighted base": lambda p: branched(size((p.q - p.c) * WEIGHTS, 1) - 4),
    "branch on a cosine with an epsilon": lambda p: branched(
        dot(p.q, p.c) / (size(p.q) * size(p.c) + 0.1)
    ),
    "branch": lambda p: np.where(cosine(p) < 0.3, 0.2 * cosine(p), cosine(p) + 1),
    "two terms": lambda p: 0.7 * cosine(p) + 0.3 / (1 + size(p.q - p.c, 1)),
    "powers of norms": lambda p: BASES["signs"](p.q, p.c) * size(p.q) ** 2 / size(p.c, 1) ** 0.5,
    "dot over another norm": lambda p: dot(p.q, p.c) / size(p.c, 1),
    "element as a factor": lambda p: cosine(p) * p.q[:, 3],
    "size of an element": lambda p: cosine(p) / (1 + abs(p.q[:, 3])) * 0.99 ** p.columns["age"],
    "element that flips a whole term": lambda p: (1 - dot(p.q, p.c)) * p.q[:, 2] + p.c[:, 2],
    "gates that flip the sign": lambda p: (
        (1 - l2(p) * p.q[:, 4])
        * np.where(p.c[:, 5] > 0.1, -1, 1)
        * np.sign(p.columns["age"] - 40.05)
    ),
    "clamp at 0 under a gate": lambda p: (
        np.maximum(dot(p.q, p.c), 0) / size(p.q, np.inf) * np.where(p.c[:, 5] > 0, -1, 1)
    ),
    "Lucene's inner product under a factor": lambda p: (
        size(p.c) * lucene(dot(p.q, p.c)) + (size(p.c) < 1)
    ),
    "element as an offset": lambda p: l2(p) - 0.25 * p.c[:, 6],
    "factor inside a link": lambda p: sigmoid(3 * cosine(p) / size(p.q, 1)),
    "log boost": lambda p: cosine(p) * (1 + 0.1 * np.log1p(p.columns["views"])),
    "category as a factor": lambda p: boosts(p) / (1 + l2(p)),
    "category as an offset": lambda p: cosine(p) + boosts(p),
    "gate to zero": lambda p: cosine(p) * (p.c[:, 2] > 0),
    "two gates": lambda p: np.exp(-l2(p)) * np.where(size(p.c) > 1.5, 2, 1) + (p.c[:, 4] < -0.1),
    "gate on metadata": lambda p: dot(p.q, p.c) * np.where(p.columns["age"] > 30, 0.5, 1),
    "min-max of a gated score": lambda p: p.by_list(min_max, cosine(p) + 0.3 * (p.c[:, 1] > 0)),
    "scores across 100 decades": lambda p: np.exp(-20 * l2(p) ** 2) * (1 + (p.c[:, 0] < 0)),
}


@pytest.mark.parametrize("name", PARTS)
def test_part_is_recovered(name):
    pairs = pairs_of()
    found = infer_from(pairs, PARTS[name](pairs), metadata=True)
    assert found.verdict == "exact", found.formula
    assert_predicts(found, PARTS[name])


@pytest.mark.parametrize("formula", documented(), ids=lambda formula: formula.name)
def test_documented_formula_is_recovered(formula):
    outcome = attempt(formula, seed=7)
    assert (outcome.verdict, outcome.right) == ("exact", True)


@pytest.mark.parametrize("path", sorted(LOGS.glob("*.gz")), ids=lambda path: path.name)
def test_log_of_a_real_engine_is_explained(path):
    truth = json.loads((LOGS / "truth.json").read_text())[path.stem]
    outcome = attempt_recorded(path)
    is_noisy = truth["quantised"] and "max_abs_error" in truth
    assert (outcome.verdict, outcome.right) == ("approximate" if is_noisy else "exact", True)


@pytest.mark.parametrize(
    ("log", "formula", "engine"),
    [
        ("hnswlib-cosine", "1 - cosine(q, c)", "hnswlib"),
        ("redis_q8-cosine", "(1 + cosine(q, c)) / 2", "Redis"),
        ("usearch_default-l2sq", "l2sq(q, c)", "USearch"),
        ("langchain_relevance_faiss-l2", "1 - l2sq(q, c) / sqrt(2)", "LangChain"),
    ],
)
def test_formula_is_written_simply_and_named(log, formula, engine):
    found = rp.infer(LOGS / f"{log}.jsonl.gz")
    assert found.formula == formula
    assert engine in found.known_as[0]


@pytest.mark.parametrize("seed", [10130, 20007, 20038])
def test_composition_with_awkward_constants_or_lookalike_norms(seed):
    assert attempt_composition(seed, "full").right


@pytest.mark.parametrize("seed", [40082, 40191])
def test_a_clamp_under_a_gate(seed):
    outcome = attempt_composition(seed, "full")
    assert (outcome.verdict, outcome.right) == ("exact", True)


def test_a_gate_that_either_of_two_norms_explains_is_ambiguous():
    assert attempt_composition(40156, "full").verdict == "ambiguous"


HARD_COMPOSITIONS = {
    "ratio of norms": 40130,
    "roots of norms": 20033,
    "two query gates": 40165,
    "min-max": 40115,
    "two prefixes": 50015,
    "rare gate under a decay": 90099,
    "rare gate on a whole sum": 90126,
    "rare overlap of two gates": 90108,
    "rounding times a constant": 90145,
    "fine rounding under a gate": 90166,
    "rounding last of all": 90017,
    "rounding under offsets that cancel": 90022,
    "a rounded logarithm": 110395,
    "two gates on one norm": 200059,
    "a rare gate under rounding": 200350,
    "an offset that is really a factor": 200144,
    "a logarithm under rounding": 110177,
    "a link of a base over a norm": 200200,
    "a clamped second term": 110160,
    "a branch on a guarded cosine": 210123,
    "weights under L∞": 200080,
    "a faint rank that is not noise": 140025,
    "a decay that leaves most scores at 0": 140030,
    "a rounded branch": 130319,
    "a rounded branch whose lines cross at no simple place": 160126,
    "a clamp on a guarded cosine": 120350,
    "min-max of a gated link": 110150,
    "min-max of few values": 200361,
    "min-max with free weights": 200239,
    "weights that are really a prefix": 180167,
    "a prefix under L∞ and min-max": 180179,
    "a prefix over the norm of the whole vector": 180183,
    "free weights that suit only a later structure": 180013,
}


@pytest.mark.parametrize("name", HARD_COMPOSITIONS)
def test_composition_that_a_greedy_search_misses(name):
    outcome = attempt_composition(HARD_COMPOSITIONS[name], "full")
    assert (outcome.verdict, outcome.right) == ("exact", True)


@pytest.mark.parametrize("seed", [60107, 60050, 90132])
def test_of_two_gates_that_fit_the_one_with_the_rounder_edge_is_shown(seed):
    outcome = attempt_composition(seed, "full")
    assert (outcome.verdict, outcome.right) == ("ambiguous", True)


def test_two_links_of_one_base():
    def score(p):
        return 0.2 * np.exp(0.75 * cosine(p)) + 0.8 / (3 - cosine(p))

    pairs = pairs_of(16, 40, 20)
    found = infer_from(pairs, score(pairs))
    assert found.verdict == "exact"
    assert_predicts(found, score)


def test_a_decay_that_ends_at_zero_is_not_taken_for_a_clamp_of_the_score():
    def score(p):
        return (l2(p) + 0.1 * p.c[:, 2] - 0.1) * np.maximum(0, 1 - p.columns["age"] / 60)

    pairs = pairs_of(32, 30, 15)
    assert (score(pairs) >= 0).all()
    found = infer_from(pairs, score(pairs), metadata=True)
    same = np.ones((1, 32)) * -0.1
    assert found.predict(same, same, [{"age": 30.0}]) == pytest.approx([-0.055])


@pytest.mark.parametrize(
    ("score", "formula"),
    [
        (lambda p: BASES["signs"](p.q, p.c), "sign_agreement(q, c)"),
        (lambda p: 1.0 * (cosine(p) > 0.3), "1 if cosine(q, c) > 0.3 else 0"),
    ],
)
def test_few_values_from_zero_to_one_are_not_taken_for_min_max(score, formula):
    pairs = pairs_of(4, 12, 150)
    found = infer_from(pairs, score(pairs))
    assert (found.verdict, found.formula) == ("exact", formula)


def test_a_gate_whose_rows_all_lie_on_a_clamp_is_not_exact():
    outcome = attempt_composition(120086, "full")
    assert not outcome.wrong_on_domain


def test_two_rules_that_meet_only_on_a_clamp_are_outside_the_domain():
    def score(p):
        boosted = cosine(p) + 0.6 * (p.columns["age"] > 50) + 0.7 * (p.columns["kind"] == "faq")
        return np.minimum(boosted, 0.2)

    pairs = pairs_of(8, 50, 20)
    found = infer_from(pairs, score(pairs), metadata=True)
    assert found.verdict == "exact"
    assert (
        'not both metadata["age"] >' in found.domain
        or '"faq" and metadata["age"] >' in found.domain
    )


def test_a_prefix_whose_last_dimension_shows_in_no_row_is_ambiguous():
    pairs = pairs_of(256, 20, 10)
    pairs.c[:, 125:130] = pairs.q[:, 125:130]
    found = infer_from(pairs, size(pairs.q[:, :127] - pairs.c[:, :127], np.inf))
    assert (found.verdict, found.formula) == ("ambiguous", "linf(q[:128], c[:128])")


@pytest.mark.parametrize("seed", [200225, 140248])
def test_weights_that_rounding_cannot_settle_are_not_exact(seed):
    outcome = attempt_composition(seed, "full")
    assert (outcome.verdict, outcome.wrong_on_domain) == ("ambiguous", False)


def test_min_max_with_a_list_that_lies_wholly_on_a_clamp():
    assert attempt_composition(100386, "full").right


def test_a_norm_of_the_query_that_both_scales_and_gates():
    def score(p):
        return (1 - dot(p.q, p.c)) / size(p.q, 1) * np.where(size(p.q, 1) < 13, 1 / 3, 1)

    pairs = pairs_of(256, 40, 20)
    assert infer_from(pairs, score(pairs)).formula.startswith("(1 - dot(q, c)) / sum_abs(q) * (")


def test_decay_of_a_timestamp():
    pairs = pairs_of()
    pairs.columns["age"] = 1.7e9 - pairs.columns["age"] * 86400
    scores = cosine(pairs) * 0.5 ** ((1.7e9 - pairs.columns["age"]) / 86400 / 30)
    found = infer_from(pairs, scores, metadata=True)
    assert found.verdict == "exact"
    assert "1700000000" in found.formula
    assert "2592000" in found.formula


def test_weights_along_a_curve_need_few_rows():
    def score(p):
        return dot(p.q * 0.99 ** np.arange(768), p.c)

    pairs = pairs_of(768, 20, 10)
    assert_predicts(infer_from(pairs, score(pairs)), score)
