"""Vectors that are hard on a filter or on rounding. A family maps (random, count, dim) to rows."""

import sys

import numpy as np

LARGEST = sys.float_info.max


def _gaussian(random, count, dim):
    return random.standard_normal((count, dim))


def _permutations(random, count, dim):
    """Exact ties for the all-ones query, which float sums would break."""
    vectors = random.permuted(np.tile(random.standard_normal(dim), (count, 1)), axis=1)
    vectors[-2:] = 1
    return vectors


def _outlier_dimensions(random, count, dim):
    scales = np.ones(dim)
    scales[random.integers(dim, size=3)] = 300, 4000, 50
    return _gaussian(random, count, dim) * scales


def _sparse(random, count, dim):
    return _gaussian(random, count, dim) * (random.random((count, dim)) < 2 / dim)


def _two_clusters(random, count, dim):
    centres = _gaussian(random, 2, dim)[random.integers(2, size=count)]
    return centres + 1e-7 * _gaussian(random, count, dim)


def _tight_clusters(random, count, dim):
    centres = _gaussian(random, 4, dim)[random.integers(4, size=count)]
    return centres + 0.02 * _gaussian(random, count, dim)


def _scaled(low, high, per_element=False):
    def family(random, count, dim):
        exponents = random.integers(low, high + 1, (count, dim if per_element else 1))
        return np.ldexp(random.uniform(-1, 1, (count, dim)), exponents)

    return family


ORDINARY = {
    "gaussian": _gaussian,
    "small integers": lambda random, count, dim: random.integers(-2, 3, (count, dim)) * 1.0,
    "bytes": lambda random, count, dim: random.integers(0, 256, (count, dim)) * 1.0,
    "signs": lambda random, count, dim: random.choice([-1, 1], (count, dim)) / np.sqrt(dim),
    "permutations": _permutations,
    "duplicates": lambda random, count, dim: random.choice(_gaussian(random, 3, dim), count),
    "near duplicates": _two_clusters,
    "tight clusters": _tight_clusters,
    "low rank": lambda random, count, dim: _gaussian(random, count, 3) @ _gaussian(random, 3, dim),
    "narrow cone": lambda random, count, dim: 1 + 0.05 * _gaussian(random, count, dim),
    "far from the origin": lambda random, count, dim: 1e6 + _gaussian(random, count, dim),
    "outlier dimensions": _outlier_dimensions,
    "heavy tails": lambda random, count, dim: random.standard_cauchy((count, dim)),
    "sparse": _sparse,
    "mixed lengths": _scaled(-60, 60),
    "float32 subnormals": _scaled(-149, -130),
}
EXTREME = {
    "subnormals": _scaled(-1074, -1060),
    "underflowing products": _scaled(-545, -530),
    "overflowing products": _scaled(505, 515),
    "largest": lambda random, count, dim: random.choice([-1, 0, 0.5, 1], (count, dim)) * LARGEST,
    "any length": _scaled(-1074, 1023),
    "any element": _scaled(-1074, 1023, per_element=True),
}
FAMILIES = ORDINARY | EXTREME


def draw(family, seed, count, dim, queries, dtype=np.float64):
    """(items, queries) without zero vectors. The first query is also an item."""
    random = np.random.default_rng(seed)
    vectors = FAMILIES[family](random, count + queries, dim)
    vectors = vectors.astype(dtype if family in ORDINARY else np.float64)
    vectors[~vectors.any(axis=1), 0] = 1
    vectors[count] = vectors[0]
    return vectors[:count], vectors[count:]
