"""The edges of k, of the threshold and of the score's range."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from rankproof.checks.cases import BadSearch, Case, Search, Step, Thresholds
from rankproof.checks.plan import CROWD, Draw
from rankproof.contract import Matrix


def every_k(draw: Draw) -> Iterator[Case]:
    dim = draw.dim(4)
    query = draw.vector(dim)
    searches = [Search(query, int(k)) for k in 1 + draw.random.permutation(20)]
    yield Case(dim, [draw.fill(draw.vectors(20, dim)), *searches])


def k_edges(draw: Draw) -> Iterator[Case]:
    dim = draw.dim(4)
    vectors, query = draw.vectors(3, dim), draw.vector(dim)
    # An index may allocate k slots, so only a function is asked for a huge number.
    ks = (3, 0, 4, 10, 1_000, *[1_000_000] * draw.traits.stateless)
    steps: list[Step] = [draw.fill(vectors), *(Search(query, k) for k in ks)]
    steps += [Search(query, k, draw.cut(query, vectors, 2)) for k in (0, 10)]
    yield Case(dim, steps)
    yield Case(dim, [Search(query, 1), Search(query, 0), steps[0], Search(query, 3)])
    for count, k in ((300, 301), (CROWD, 0)) if draw.has_crowds else ():
        yield Case(dim, [draw.fill(draw.vectors(count, dim)), Search(query, k), Search(query, 1)])


def negative_k(draw: Draw) -> Iterator[Case]:
    dim = draw.dim(4)
    good = Search(draw.vector(dim), 3)
    bad = [BadSearch(f"k={k}", good.query, k) for k in (-1, -2, -100)]
    yield Case(dim, [draw.fill(draw.vectors(3, dim)), good, *bad, good])


def round_thresholds(draw: Draw) -> Iterator[Case]:
    yield cut_at_round_numbers(draw, np.array([[1, 0], [0, 1], [3, 4], [3, -4], [1, 8]], float))


def cut_at_round_numbers(draw: Draw, halves: Matrix) -> Case:
    """The items are `halves` and their opposites. The first is the query."""
    axes = np.concatenate([halves, -halves])
    fixed = {
        "cosine": (0.0, 1.0, -1.0, 0.5, -0.5, 0.9, 0.05, -0.05),
        "dot": (0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 100.0),
        "l2": (0.0, 0.5, 1.0, 1.2, 1.7, 3.0, 5.0, 100.0),
    }[draw.metric]
    searches = [Search(axes[0], k, threshold) for threshold in fixed for k in (len(axes), 2)]
    return Case(axes.shape[1], [draw.fill(axes), *searches, Thresholds(axes[0])])


def thresholds(draw: Draw) -> Iterator[Case]:
    dim = draw.dim(7)
    vectors = draw.vectors(6, dim)
    yield Case(dim, [draw.fill(vectors), Thresholds(draw.vector(dim)), Thresholds(vectors[0])])
    few = list(product((1, 2, 12), (0, 1, 6, 11)))
    many = [(1, 0), (10, 5), (10, 200), *[(250, 230)] * (not draw.traits.approximate)]
    long_list = draw.count(1_100, dim, least=300)
    # In a long vector, a search may give up on an item by a bound from its first elements.
    for count, width, cuts in (
        (12, 7, few),
        (12, 40, few),
        (12, 200, few[9:11]),
        (long_list, 7, many),
    ):
        dim = draw.dim(width)
        vectors, query = draw.vectors(count, dim), draw.vector(dim)
        searches = [Search(query, k, draw.cut(query, vectors, keep)) for k, keep in cuts]
        yield Case(dim, [draw.fill(vectors), *searches])
    if draw.has_crowds:
        writes = [draw.fill(draw.near(query, 1, 0.5)), draw.crowd(query, 1)]
        yield Case(dim, [*writes, Search(query, 5, 0.0), Thresholds(query, 1)])


def invalid_thresholds(draw: Draw) -> Iterator[Case]:
    dim = draw.dim(4)
    good = Search(draw.vector(dim), 3)
    values = [math.nan, math.inf, *[-math.inf] * (not draw.traits.scale.squared)]
    if draw.metric == "cosine":
        values += [1.5, -1.5, 1 + 2.0**-20, -1 - 2.0**-20]
    bad = [
        BadSearch(f"the threshold {draw.traits.scale.report(value)!r}", good.query, k, value)
        for k in (3, 0)
        for value in values
    ]
    yield Case(dim, [draw.fill(draw.vectors(3, dim)), good, *bad, good])


def parallel_vectors(draw: Draw) -> Iterator[Case]:
    """Rounding takes a few of these a hair past 1, past -1 or, under l2, below 0."""
    opposite = np.array([[-1.0, 0.0]])  # No score is worse than the best one here.
    yield Case(2, [draw.fill(opposite), Search(-opposite[0], 1)])
    for width in (3, 24):
        dim = draw.dim(width)
        vectors = draw.vectors(20, dim)
        searches = [Search(factor * query, 1) for query in vectors for factor in (1, 3, 0.7)]
        searches += [Search(-query, 20) for query in vectors[:10]]
        yield Case(dim, [draw.fill(vectors), *searches[: draw.count(len(searches), dim, 30)]])
    for count, width in ((30, 70), *[(CROWD, 5)] * draw.has_crowds):
        query = draw.vector(dim := draw.dim(width))
        yield Case(dim, [draw.fill(draw.near(query, count, 1e-9)), Search(query, 1)])
