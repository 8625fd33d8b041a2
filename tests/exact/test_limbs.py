"""Scores from limbs have the reference's bits."""

import numpy as np
import pytest

from rankproof.contract import METRICS, reference
from rankproof.exact.limbs import limb_scores


def assert_same_bits(query, vectors, metric):
    due = [reference.score(metric, reference.exact(query), reference.exact(v)) for v in vectors]
    assert list(map(float.hex, limb_scores(query, vectors, metric))) == list(map(float.hex, due))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dim", [1, 2, 31, 384])
def test_at_any_magnitude(metric, dim):
    random = np.random.default_rng(dim)
    for power in (-1060, -540, -20, 0, 70, 511, 1015):
        query, *others = np.ldexp(random.normal(size=(5, dim)), power)
        far = np.ldexp(random.normal(size=(4, dim)), random.integers(-1060, 1015, (4, 1)))
        assert_same_bits(query, np.array([query, -query, *others, *far]), metric)
    assert_same_bits(random.normal(size=dim), np.float32(random.normal(size=(9, dim))), metric)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dim", [511, 2047, 16_384])
def test_the_largest_sums_stay_exact(metric, dim):
    full = np.full(dim, np.nextafter(1, 0))
    assert_same_bits(full, np.array([full, -full, np.resize([1, -1], dim)]), metric)


@pytest.mark.parametrize("metric", ["dot", "l2"])
def test_zero_vectors(metric):
    assert_same_bits(np.zeros(3), np.zeros((2, 3)), metric)
    assert_same_bits(np.ones(3), np.zeros((2, 3)), metric)


@pytest.mark.parametrize("row", [[1, 1e-60], [1e300, 1e-300], [1e300, 1.1e-20]])
def test_elements_that_differ_too_much_are_declined(row):
    assert limb_scores(np.ones(2), np.array([row]), "dot") is None
