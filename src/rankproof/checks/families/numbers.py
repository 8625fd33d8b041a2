"""Magnitudes at and beyond the limits of each format, and values of unusual make."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from rankproof.checks.cases import Case, Search, Step
from rankproof.checks.plan import CROWD, Draw
from rankproof.contract import Vector

LONG_DIM = 1_096
"""NumPy prints only the ends of a vector this long."""

# Powers of two. A narrow format may refuse a vector once a product of squares leaves its range.
_MUST_HOLD = {"float64": 2_000, "float16": 2, "int8": 2}
_MUST_HOLD_OTHERWISE = 28


def huge(draw: Draw) -> Iterator[Case]:
    yield from _scaled(draw, (10, 20, 40, 66, 127, 200, 300, 520, 1023))
    yield from _in_bulk(draw, (66, 520))


def tiny(draw: Draw) -> Iterator[Case]:
    yield from _scaled(draw, (-83, -120, -146, -200, -300, -530, -600, -1010, -1071))
    yield from _in_bulk(draw, (-83, -600))


def small(draw: Draw) -> Iterator[Case]:
    """Short enough for the usual epsilons to show, and long enough for float32 to square."""
    yield from _scaled(draw, (-8, -14, -24, -45))
    yield from _in_bulk(draw, (-24,))


def _scaled(draw: Draw, exponents: tuple[int, ...]) -> Iterator[Case]:
    dim = draw.dim(4)
    for exponent in exponents:
        exponent = _within_range(draw, exponent)
        plain, query = draw.magnified(4, dim, 0), draw.magnified(1, dim, 0)[0]
        scaled = draw.magnified(4, dim, exponent)
        # A dot product of two such vectors would leave the format that holds them.
        extreme_query = scaled[0] if draw.metric != "dot" else query
        steps: list[Step] = [draw.fill(plain), Search(scaled[0], 4), draw.fill(scaled[:3], 4)]
        steps += [Search(query, 7), Search(query, 7), Search(extreme_query, 7), Search(query, 2)]
        yield extreme_case(draw, dim, [*steps, Search(extreme_query, 3)], exponent)


def _in_bulk(draw: Draw, exponents: tuple[int, ...]) -> Iterator[Case]:
    """A fast path for many rows, or for long ones, may lack the care of the plain one."""
    shapes = [(3, 130), *[(CROWD, 2)] * draw.has_crowds]
    for exponent, (count, width) in product(exponents, shapes):
        dim, exponent = draw.dim(width), _within_range(draw, exponent)
        vectors = draw.magnified(count, dim, exponent)
        query = draw.magnified(1, dim, 0 if draw.metric == "dot" else exponent)[0]
        yield extreme_case(draw, dim, [draw.fill(vectors), Search(query, 3)], exponent)


def _within_range(draw: Draw, exponent: int) -> int:
    """Leave room for the score, which has to be finite too."""
    if draw.metric == "cosine":
        return exponent
    limit = 500 if draw.traits.scale.squared else 1_000
    return max(-limit, min(limit, 120 if exponent == 127 else exponent))


def extreme_case(draw: Draw, dim: int, steps: list[Step], exponent: int) -> Case:
    must_hold = _MUST_HOLD.get(str(draw.plan.precision), _MUST_HOLD_OTHERWISE)
    return Case(dim, steps, extreme=True, optional=abs(exponent) > must_hold)


def mixed_magnitudes(draw: Draw) -> Iterator[Case]:
    """One large element among small ones, in every place and with either sign."""
    dim = draw.dim(4)
    for exponent in (10, 100, 900) if draw.metric == "cosine" else (10,):
        sizes = np.where(np.eye(dim), 2.0**exponent, 2.0**-exponent)
        vectors = np.concatenate([sizes, -sizes]) * draw.random.uniform(1, 2, (2 * dim, dim))
        searches = [Search(query, 2 * dim) for query in (draw.vector(dim), *vectors[[0, -1]])]
        yield extreme_case(draw, dim, [draw.fill(vectors), *searches], exponent)


def negative(draw: Draw) -> Iterator[Case]:
    dim = draw.dim(5)
    vectors, query = -np.abs(draw.vectors(12, dim)), np.abs(draw.vector(dim))
    searches = [Search(sign * query, k) for sign in (1, -1) for k in (1, 5, 12)]
    yield Case(dim, [draw.fill(vectors), *searches, Search(vectors[0], 12)])
    vectors = -np.abs(draw.patterns(3, dim))  # Their largest element is 0, yet they aren't zero.
    yield Case(dim, [draw.fill(vectors), Search(vectors[0], 3)])


def unusual(draw: Draw) -> Iterator[Case]:
    """Sparse, constant, whole-numbered, summing to zero, and in a narrow cone."""
    dim = draw.dim(8)
    sparse = np.eye(dim) * draw.random.choice([-2.5, 1.0], dim)
    whole = draw.random.integers(1, 100, (4, dim)) * draw.random.choice([-1, 1], (4, dim))
    balanced = np.eye(dim)[:2] - np.eye(dim)[1::-1]
    rows = [*sparse, *whole, *balanced, np.ones(dim), np.full(dim, -0.3)]
    rows += [np.zeros(dim)] * (draw.metric != "cosine")
    vectors = np.array(rows)
    yield Case(dim, [draw.fill(vectors), *(Search(query, len(rows)) for query in vectors)])
    dim = draw.dim(48)
    cone = draw.near(np.abs(draw.vector(dim)), 60, 0.3)
    cone[:, dim // 2] *= 20
    yield Case(dim, [draw.fill(cone[2:]), Search(cone[0], 10), Search(cone[1], 58)])


def long_and_sparse(draw: Draw) -> Iterator[Case]:
    """An index by non-zero element never meets the items that score 0."""
    dim = draw.dim(64)
    axes = np.eye(dim)[[0, 1, dim // 2, dim - 1]]
    yield Case(dim, [draw.fill([*axes, -axes[0]]), Search(axes[0], 4)])


def edits_of_long(draw: Draw, vector: Vector) -> list[Vector]:
    """A key made from the ends of a long vector, or from a sample of it, misses one of these."""
    return [draw.edited(vector, place) for place in (len(vector) - 1, (len(vector) - 1) // 2)]


def similar_queries(draw: Draw) -> Iterator[Case]:
    """Each would share a carelessly made cache key with the first."""
    dim = draw.dim(40)
    vectors, query = draw.vectors(6, dim), draw.vector(dim)
    nudged = [draw.near(query, 1, 10.0**-digits)[0] for digits in range(1, 13)]
    edited = [draw.edited(query, place) for place in (0, dim // 2, dim - 1)]
    others = [*nudged, *edited, query[::-1].copy(), -query, 2 * query, np.abs(query)]
    searches = [Search(other, 6) for other in (query, *others)]
    yield Case(dim, [draw.fill(vectors), *searches], fixed_steps=2)
    dim = draw.dim(LONG_DIM)
    query = draw.vector(dim)
    searches = [Search(other, 2) for other in (query, *edits_of_long(draw, query))]
    yield Case(dim, [draw.fill(draw.vectors(2, dim)), *searches], fixed_steps=2)
    dim = draw.dim(3)  # Short queries round to the same key, at any number of decimals.
    for size in (2.0**-10, 2.0**-23) if draw.plan.precision in ("float64", "float32") else ():
        searches = [Search(query * size, 6) for query in draw.vectors(4, dim)]
        yield Case(dim, [draw.fill(draw.vectors(6, dim)), *searches], optional=True, fixed_steps=2)
