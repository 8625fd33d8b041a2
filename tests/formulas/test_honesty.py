"""A verdict claims no more than the data shows."""

import numpy as np
import pytest

from benchmarks.compositions import Pairs, dot, min_max, size
from rankproof.formulas import explain_scores, logs
from rankproof.formulas.expressions import COS, DOT, Expr, call, element, find, param
from rankproof.formulas.fitting import Effort
from rankproof.formulas.noise import assess
from rankproof.formulas.polish.polisher import without_spikes
from rankproof.formulas.search.disguises import plainer_forms
from rankproof.formulas.table import Table
from tests.formulas.sources import (
    assert_predicts,
    cosine,
    infer_from,
    mystery,
    pairs_of,
    top_hits,
    unit_pairs,
)

MYSTERY = "cosine(q, c) / max_abs(q) * (1 / 3 if c[0] < 0 else 1)"


def test_huge_terms_that_cancel_do_not_excuse_a_miss():
    pairs = pairs_of()
    table = Table.of(pairs.q, pairs.c, (cosine(pairs) + 1e-4 * (pairs.c[:, 0] > 0)).round(6))
    padded = (COS / 2 + 15_000) * 2 - 30_000
    assert (assess(padded, table).missed == (pairs.c[:, 0] > 0)).all()


@pytest.mark.parametrize(
    "curve",
    [lambda x: call("min", call("max", x, param(0)), param(1)), lambda x: call("sigmoid", x - 0.5)],
    ids=["clamps", "sigmoid"],
)
def test_a_ramp_on_an_element_is_also_tried_as_a_gate(curve):
    """A gate has an interval in which nothing is claimed, and a ramp has none."""
    gated = next(plainer_forms(COS * curve(param(-40) * element("c", 6) + param(4.5))))
    assert find(gated, "<") == [call("<", element("c", 6), 0.1)]


def test_one_candidate_in_a_gates_interval_takes_its_rescaled_list_out_of_the_domain():
    pairs = pairs_of()
    scores = pairs.by_list(min_max, cosine(pairs) + 0.3 * (pairs.c[:, 1] > 0.1))
    found = infer_from(pairs, scores)
    found.bounds, (gate,) = [], found.gates
    pairs.c[0, 1] = (gate.low + gate.high) / 2
    assert np.array_equal(found.covers(pairs.q, pairs.c), pairs.lists != 0)


def test_no_steep_curve_is_kept_for_one_stray_row():
    pairs = pairs_of()
    x, top = cosine(pairs), cosine(pairs).max()
    table = Table.of(pairs.q, pairs.c, x + 0.03 * (x == top))
    spiked = COS + param(0.03) * call("exp", param(1e5) * (COS - top))
    assert not assess(spiked, table).missed.any()
    assert np.array_equal(assess(without_spikes(spiked, table), table).missed, x == top)


def test_largest_element_always_last_is_ambiguous_and_the_probe_decides():
    pairs = pairs_of(4)
    pairs.q = np.take_along_axis(pairs.q, np.argsort(abs(pairs.q), axis=1), axis=1)
    found = infer_from(pairs, mystery(pairs))
    assert found.verdict == "ambiguous"
    assert any("abs(q[3])" in each for each in [found.formula, *found.alternatives])
    rival = found.rivals[0]
    truth = mystery(Pairs(np.array([rival.query]), np.array([rival.candidate]), np.zeros(1), {}))[0]
    assert [np.isclose(truth, x) for x in (rival.expected, rival.rival_expected)].count(True) == 1


@pytest.mark.parametrize("decimals", [16, 4])
def test_unit_vectors_are_exact_there_with_the_coinciding_forms(decimals):
    pairs = unit_pairs(64, 30, 40)
    pairs = top_hits(pairs, cosine(pairs), 10)
    found = infer_from(pairs, (1 - dot(pairs.q, pairs.c)).round(decimals))
    assert found.verdict == "exact"
    assert found.domain.startswith("unit vectors")
    assert {found.formula, *found.alternatives} == {
        "1 - cosine(q, c)",
        "1 - dot(q, c)",
        "0.5 * l2sq(q, c)",
    }
    assert not found.covers(2 * pairs.q, pairs.c).any()


def test_branch_that_top_hits_never_reach_is_outside_the_domain():
    def score(p):
        return np.where(cosine(p) < 0, 5 * cosine(p), cosine(p))

    pairs = pairs_of(16, 30, 40)
    hits = top_hits(pairs, score(pairs), 5)
    found = infer_from(hits, score(hits))
    assert (found.verdict, found.formula) == ("exact", "cosine(q, c)")
    assert not found.covers(pairs.q, pairs.c)[cosine(pairs) < 0].any()
    assert "cosine(q, c) from 0." in found.domain


def test_gate_is_given_as_the_interval_between_its_nearest_rows():
    pairs = pairs_of()
    x = pairs.c[:, 2]
    found = infer_from(pairs, cosine(pairs) * np.where(x < 0.123456, 0.5, 1))
    [gate] = found.gates
    assert (gate.low, gate.high) == (x[x < 0.123456].max(), x[x >= 0.123456].min())
    assert not gate.edge_tested
    assert "c[2] not between" in found.domain


def test_two_gates_that_never_met_claim_nothing_about_meeting():
    def score(p):
        return (cosine(p) + (p.c[:, 0] > 0.4)) * np.where(p.c[:, 1] > 0.4, 2, 1)

    pairs = pairs_of()
    meet = (pairs.c[:, :2] > 0.4).all(axis=1)
    apart = pairs.take(~meet)
    found = infer_from(apart, score(apart))
    assert found.verdict == "exact"
    assert "not both" in found.domain
    assert meet.any()
    assert not found.covers(pairs.q, pairs.c)[meet].any()


def test_rare_gate_on_one_of_1536_dimensions():
    pairs = pairs_of(1536, 40, 15)
    rare = pairs.c[:, 1234] > np.quantile(pairs.c[:, 1234], 0.98)
    found = infer_from(pairs, cosine(pairs) * np.where(rare, 0.5, 1))
    assert found.verdict == "exact"
    assert "c[1234] >" in found.formula


@pytest.mark.parametrize("odd_rows", [[3], [3, 17], [3, 8, 17, 30]])
def test_chance_split_in_a_short_log_is_not_exact(odd_rows):
    pairs = pairs_of(1536, 8, 5)
    scores = cosine(pairs)
    scores[odd_rows] *= 2
    assert explain_scores(pairs.q, pairs.c, scores).verdict in ("ambiguous", "unknown")


def test_stray_rows_are_listed_and_rule_out_exact():
    pairs = pairs_of()
    scores = mystery(pairs)
    scores[[5, 300, 411]] += [0.3, -0.2, 0.5]
    scores[7] = np.nan
    found = infer_from(pairs, scores)
    assert (found.verdict, found.formula) == ("unknown", MYSTERY)
    assert [row.row for row in found.unexplained] == [7, 411, 5, 300]


@pytest.mark.parametrize(
    "score",
    [
        lambda p: size(p.q - p.c, 3),
        lambda p: cosine(p) + 1e-3 * np.sin(40 * p.c[:, 3]),
        lambda p: cosine(p) + 1e-3 * np.sin(1e9 * p.q[:, 0]),
        lambda p: np.random.default_rng(0).random(len(p.q)),
    ],
    ids=["L3", "a ripple", "a boost for each query", "random"],
)
def test_score_outside_the_language_is_unknown(score):
    pairs = pairs_of(32)
    found = explain_scores(pairs.q, pairs.c, score(pairs))
    assert found.verdict == "unknown"
    assert any("left over" in step for step in found.steps)


@pytest.mark.parametrize("queries", [1, 2])
def test_too_few_queries_are_never_exact(queries):
    pairs = pairs_of(8, queries, 60)
    assert infer_from(pairs, mystery(pairs)).verdict == "ambiguous"


def test_equal_scores_and_tiny_logs_settle_nothing():
    pairs = pairs_of()
    assert infer_from(pairs, np.ones(len(pairs.q))).verdict == "ambiguous"
    few = pairs.take(np.arange(0, 90, 15))
    assert infer_from(few, cosine(few)).verdict == "unknown"


@pytest.mark.parametrize(
    ("printed", "precision", "noise"),
    [
        (lambda s: s.round(4), "4 decimals", 1e-4 / 12**0.5),
        (lambda s: s.astype(np.float32), "float32", None),
        (lambda s: np.array([float(f"{x:.5g}") for x in s]), "5 significant digits", None),
    ],
)
def test_printed_precision_is_found(printed, precision, noise):
    pairs = pairs_of()
    found = infer_from(pairs, printed(mystery(pairs)))
    assert (found.verdict, found.formula, found.precision) == ("exact", MYSTERY, precision)
    assert noise is None or found.noise == pytest.approx(noise, rel=0.1)


def test_quantised_vectors_give_approximate_and_the_noise():
    pairs = pairs_of(128)
    step = abs(pairs.c).max(axis=1, keepdims=True) / 127
    scores = mystery(
        Pairs(pairs.q, np.rint(pairs.c / step) * step + 1e-12 * pairs.c, pairs.lists, {})
    )
    found = infer_from(pairs, scores)
    assert (found.verdict, found.formula) == ("approximate", MYSTERY)
    assert found.noise == pytest.approx(np.std(scores - mystery(pairs)), rel=0.1)


def on_grid(vectors, step):
    return np.rint(vectors / step) * step


@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        (lambda c: c.astype(np.float16).astype(float), "float16 vectors"),
        (lambda c: on_grid(c, size(c, np.inf)[:, None] / 127), "int8 vectors"),
        (lambda c: on_grid(c, size(c, np.inf)[:, None] / 7), "int4 vectors"),
        (lambda c: on_grid(c, abs(c).max() / 120), "vectors of about 8 bits"),
    ],
)
def test_the_quantisation_is_stated(stored, cause):
    pairs = pairs_of(64)
    found = infer_from(pairs, 1 - dot(pairs.q, stored(pairs.c)))
    assert (found.verdict, found.formula) == ("approximate", "1 - dot(q, c)")
    assert cause in found.precision


@pytest.mark.parametrize(
    "score",
    [
        lambda p: dot(p.q * np.random.default_rng(0).uniform(0.8, 1.2, 512), p.c),
        lambda p: cosine(p) / size(p.c, 3),
        lambda p: size(p.q - p.c, 1.9),
        lambda p: cosine(p) + p.c.mean(axis=1),
    ],
    ids=["mild weights", "another norm", "another distance", "the mean element"],
)
def test_small_misfit_does_not_pass_for_quantisation(score):
    pairs = pairs_of(512)
    assert explain_scores(pairs.q, pairs.c, score(pairs)).verdict == "unknown"


@pytest.mark.parametrize(("dim", "steepness"), [(4, 2.5), (8, 2.5), (8, 4), (16, 4), (16, 40)])
def test_fine_rounding_within_a_formula_does_not_pass_for_quantisation(dim, steepness):
    pairs, weight = pairs_of(dim, 50, 20), 0.4 / steepness
    scores = weight * (steepness * np.log(2 + cosine(pairs))).round(2) + np.exp(cosine(pairs) / 2)
    smooth = 0.4 * call("log", 2 + COS) + call("exp", COS / 2)
    assert assess(smooth, Table.of(pairs.q, pairs.c, scores)).precision is None


@pytest.mark.parametrize("blur", ["min-max", "free weights"])
def test_errors_of_a_blurred_shape_are_not_judged_by_their_size(blur):
    pairs, weights = pairs_of(64, 50, 20), np.linspace(1, 2, 64)
    stored = (
        pairs.c
        + np.random.default_rng(0).normal(0, 1e-3, pairs.c.shape) * size(pairs.c)[:, None] / 8
    )
    plain = Table.of(pairs.q, pairs.c, dot(pairs.q, stored))
    assert "judged by its size" in assess(DOT, plain).precision.cause
    expr = call("minmax", DOT) if blur == "min-max" else Expr("dot", (param(tuple(weights)),))
    scores = Table.of(pairs.q, stored).evaluate(expr)
    assert assess(expr, Table.of(pairs.q, pairs.c, scores)).precision is None


def test_scores_that_follow_nothing_in_a_branch_raise_no_error():
    pairs = pairs_of(16)
    noise = np.random.default_rng(0).normal(0, 0.02, len(pairs.q))
    scores = dot(pairs.q, pairs.c) + (cosine(pairs) > 0.3) + noise
    assert explain_scores(pairs.q, pairs.c, scores).verdict == "unknown"


def test_rows_on_a_clamp_do_not_widen_the_domain():
    pairs = pairs_of()
    pairs.c[cosine(pairs) < 0] *= 10
    found = infer_from(pairs, np.maximum(cosine(pairs), 0))
    assert found.verdict == "exact"
    assert next(bound.high for bound in found.bounds if bound.quantity == "norm(c)") < 2.5


def test_giving_up_takes_bounded_work(monkeypatch):
    efforts = []
    monkeypatch.setattr(logs, "Effort", lambda limit: efforts.append(Effort(limit)) or efforts[0])
    pairs = pairs_of(64)
    found = explain_scores(pairs.q, pairs.c, size(pairs.q - pairs.c, 3) * np.sin(pairs.c[:, 0]))
    assert found.verdict == "unknown"
    assert efforts[0].limit < efforts[0].spent < 3 * efforts[0].limit


def test_log_in_which_every_row_has_its_own_query():
    pairs = pairs_of(8, 300, 1)
    assert_predicts(infer_from(pairs, mystery(pairs)), mystery)


def test_rule_in_a_large_log_that_the_sample_lacks():
    pairs = pairs_of(8, 400, 50)
    rare = pairs.c[:, 5] > np.sort(pairs.c[:, 5])[-25]
    found = infer_from(pairs, cosine(pairs) + 0.5 * rare)
    assert found.verdict == "exact"
    assert "c[5] >" in found.formula
