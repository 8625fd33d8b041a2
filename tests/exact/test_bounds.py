"""The claims of docs/proof.md, one by one, against exact arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest
from numba import njit

from rankproof.contract import METRICS, direction
from rankproof.exact.codes import Codes
from rankproof.exact.frame import fit_frame
from rankproof.exact.kernels import encoding, scoring
from rankproof.exact.kernels.workspace import STATE
from rankproof.exact.plain import PlainScorer
from tests.exact.data import FAMILIES, ORDINARY, draw
from tests.exact.merits import bounds_of, signed_scores, translate


@njit
def best_possible(query, vector, metric):
    product, squares = scoring.plain_sums(query, vector, vector, metric)
    return scoring.best_possible(product, squares, scoring.query_length(query), len(query), metric)


def intervals(vectors, query, metric, shape):
    """Per item: its true score, the least score claimed for it, its upper merit and its cut."""
    codes = Codes(vectors, metric, len(vectors))
    codes.encode_all(vectors, 1)
    uppers, lowers, states = bounds_of(query, codes.coding, codes.panels, shape)
    for score, upper, lower in zip(
        signed_scores(query, vectors, metric), uppers, lowers, strict=False
    ):
        least, cut = translate(float(lower), score, METRICS.index(metric), states)
        yield score, -math.inf if math.isnan(lower) else least, float(upper), cut


@pytest.mark.parametrize("metric", METRICS)
def test_the_8_bit_interval_holds_the_true_score(each_cpu, metric):
    for seed, family in enumerate(FAMILIES):
        for dim, *shape in (
            (1, 1, 2),
            (2, 0, 1),
            (5, 6, 1),
            (8, 0, 2),
            (9, 1, 2),
            (12, 1, 1),
            (20, 3, 2),
            (37, 6, 1),
        ):
            vectors, queries = draw(family, seed, 40, dim, 2)
            for query in queries:
                for score, least, upper, cut in intervals(vectors, query, metric, tuple(shape)):
                    assert least <= score, (family, dim)
                    assert upper >= cut, (family, dim)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_interval_is_nearly_reached_when_the_query_lies_along_the_residual(tuned, sign):
    """Cauchy-Schwarz is tight here, so a bound that is even 2% too small would fail."""
    item = np.full(200, sign * 0.49)
    item[0] = 127
    query = np.ones(200)
    query[0] = 0
    vectors = item[np.newaxis]
    codes = Codes(0 * vectors, "dot", 1)  # A frame that changes nothing.
    codes.encode_all(vectors, 1)
    uppers, lowers, _ = bounds_of(query, codes.coding, codes.panels, (1, 2))
    merit = query @ item / np.linalg.norm(query)
    assert lowers[0] <= merit <= uppers[0]
    assert min(uppers[0] - merit, merit - lowers[0]) < 0.01 * (uppers[0] - lowers[0])


@njit
def finer_upper(query, frame, terms, finer, upper):
    centred, coded = np.empty((2, frame.origins.shape[1]))
    words = np.zeros((2, len(centred) // 4 + 1), np.int32)
    weights, state = np.zeros(len(terms), np.float32), np.zeros(1, STATE)[0]
    encoding.encode_query(query, frame, 0, 2, centred, coded, words, weights, state)
    return encoding.finer_upper(upper, terms, coded, state, finer, finer)


@pytest.mark.parametrize("residual", [-0.5, -0.4376, -0.0001, 0.1249, 0.4999])
def test_the_finer_bound_is_nearly_reached_when_every_element_is_rounded_down(tuned, residual):
    item, query = np.full(1600, residual), np.ones(1600)
    item[0], query[0] = 127, 0
    query *= -1 if residual == -0.5 else 1
    codes = Codes(0 * item[np.newaxis], "dot", 1)
    codes.encode_all(item[np.newaxis], 1)
    uppers, lowers, _ = bounds_of(query, codes.coding, codes.panels, (1, 2))
    upper = finer_upper(
        query, codes.coding, codes.panels.terms[0, :, 0], codes.panels.finer[0], uppers[0]
    )
    merit = query @ item / np.linalg.norm(query)
    assert lowers[0] <= merit <= upper < merit + 0.05


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    "family", ["gaussian", "narrow cone", "far from the origin", "outlier dimensions"]
)
def test_the_interval_is_narrow_enough_to_be_of_use(tuned, family, metric):
    vectors, queries = draw(family, 0, 64, 96, 2)
    scores, least, _, _ = np.array(list(intervals(vectors, queries[1], metric, (6, 1)))).T
    if (family, metric) != ("far from the origin", "cosine"):  # There, float64 itself is the limit.
        assert np.median(scores - least) < 0.25 * scores.std()
    assert np.isfinite(least).all()


@pytest.mark.parametrize("metric", ["cosine", "l2"])
def test_the_interval_tells_the_members_of_a_tight_cluster_apart(tuned, monkeypatch, metric):
    monkeypatch.setenv("RANKPROOF_CPU_PATH", "portable")  # On AVX2 a query's digit has 7 bits.
    vectors, queries = draw("tight clusters", 0, 64, 96, 2)
    scores, least, _, _ = np.array(list(intervals(vectors, queries[1], metric, (6, 1)))).T
    own = np.linalg.norm(vectors - queries[1], axis=1) < 1
    assert own.sum() > 5
    assert (scores - least)[own].max() < scores[own].std()


@pytest.mark.parametrize(("each", "origins", "directions"), [(1023, 9, 0), (127, 1, 7)])
def test_clusters_that_take_turns_are_all_found(each, origins, directions):
    centres, _ = draw("gaussian", 0, 8, 200, 1)
    vectors = np.tile(centres, (each, 1)) + 0.02 * draw("gaussian", 1, 8 * each, 200, 1)[0]
    frame = fit_frame(vectors, "l2")
    assert (len(frame.origins), len(frame.directions)) == (origins, directions)


@njit
def twofold_sum(query, vector, metric):
    squares = scoring.plain_sums(query, vector, vector, metric)[1]
    if metric == encoding.L2:
        return scoring._squared_distance(query, vector, vector, squares)
    size = scoring.query_length(query)[0] * np.sqrt(squares)
    return scoring._products(query, vector, vector, size, 0.0)[0]


@pytest.mark.parametrize("metric", ["dot", "l2"])
@pytest.mark.parametrize("family", ORDINARY)
def test_a_twofold_sum_is_within_its_error(family, metric):
    for dim in 1, 2, 17, 300:
        vectors, (_, query) = draw(family, dim, 6, dim, 2)
        for vector in np.vstack([vectors, 3 * query, -query]):
            pairs = zip(map(Fraction, query), map(Fraction, vector), strict=True)
            true = sum(a * b if metric == "dot" else (a - b) ** 2 for a, b in pairs)
            high, low, error = map(Fraction, twofold_sum(query, vector, METRICS.index(metric)))
            assert abs(high + low - true) <= error


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("family", FAMILIES)
def test_the_float64_bounds_hold_the_true_score(family, metric):
    for dim in 1, 3, 40:
        vectors, queries = draw(family, dim, 40, dim, 2)
        for query in queries:
            scores = signed_scores(query, vectors, metric)
            with np.errstate(all="ignore"):
                estimates, errors = PlainScorer(vectors, metric).estimate(query)
            for vector, score, estimate, error in zip(
                vectors, scores, estimates, errors, strict=True
            ):
                assert not best_possible(query, vector, METRICS.index(metric)) < score
                if np.isfinite(estimate + error if abs(estimate) < 1e308 else np.inf):
                    assert abs(Fraction(direction(metric) * estimate) - Fraction(score)) <= error
