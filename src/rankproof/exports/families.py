"""Exact stand-ins for the families whose own vectors can't be scored without rounding."""

from collections.abc import Iterator

import numpy as np

from rankproof.checks.cases import Batch, Case, Search, Upsert
from rankproof.checks.catalog import Family
from rankproof.checks.families import edges, features, geometry, numbers, order
from rankproof.checks.plan import Draw
from rankproof.contract import Matrix, Vector, unit_rows
from rankproof.exports.exact_vectors import bits_of


def first_search(draw: Draw) -> Iterator[Case]:
    dim = draw.dim(8)
    vectors = draw.vectors(3, dim)
    yield Case(dim, [draw.fill(vectors), Search(vectors[1], 2)])


def directions(draw: Draw) -> Iterator[Case]:
    """Under l2, a right angle needs sides of 3 and 4."""
    side = 0.75 if draw.metric == "l2" else 1.0
    vectors = np.array([[1, 0], [-1, 0], [0, side], [0, -side]])
    yield Case(2, [draw.fill(vectors), *(Search(query, 4) for query in vectors)])
    dim = draw.dim(8)
    halves = draw.vectors(4, dim)
    searches = [Search(query, k) for query in halves for k in (1, 8)]
    yield Case(dim, [draw.fill([*halves, *-halves]), *searches])


def lengths(draw: Draw) -> Iterator[Case]:
    """Only a vector along an axis can be nearly of length 1, and still be normalised exactly."""
    dim = draw.dim(8)
    factors = 2.0 ** np.arange(-3, 3)
    rows, query = unit_rows(draw.vectors(len(factors), dim)), unit_rows(draw.vector(dim))
    searches = [Search(query * factor, len(factors)) for factor in factors]
    yield Case(dim, [draw.fill(rows * factors[:, None]), *searches])
    steps = 2.0 ** -np.arange(4, bits_of(draw.plan.precision), 3)
    vectors = _on_a_line(np.concatenate([1 + steps, 1 - steps]), 0)
    query = np.array([1.0, 0.0])
    yield Case(2, [draw.fill(vectors), Search(query, len(vectors))])
    yield Case(2, [draw.fill([query]), *(Search(other, 1) for other in vectors)])


def near_ties(draw: Draw) -> Iterator[Case]:
    """Ladders of ever smaller gaps. The better item of each pair has the larger id."""
    is_l2 = draw.metric == "l2"
    # Beside a 1, the squares of these vanish, so each is its own cosine.
    sizes = np.array([0, *2.0 ** np.arange(-60, -26, 3)])
    rows = _on_a_line(sizes[::-1], 0) if is_l2 else _on_a_line(sizes, 1)
    yield _ladder(rows, np.array([float(not is_l2), 0.0]))
    top, nudged = _graded(draw)
    yield _ladder(np.array([*nudged, top]), top)
    if draw.metric != "cosine":
        sizes = 1 + np.array([0, *2.0 ** -np.arange(bits_of(draw.plan.precision) - 1, 0, -3)])
        yield _ladder(_on_a_line(sizes[::-1] if is_l2 else sizes, 0), np.array([1.0 - is_l2, 0.0]))


def similar_queries(draw: Draw) -> Iterator[Case]:
    yield from numbers.similar_queries(draw)
    top, nudged = _graded(draw)
    searches = [Search(query, 1) for query in (top, *nudged)]
    yield Case(len(top), [draw.fill([top]), *searches])


def round_thresholds(draw: Draw) -> Iterator[Case]:
    dim = draw.dim(8)
    axis = np.eye(dim)[0]
    if draw.metric == "l2":
        others = np.outer([0.25, 0.5, 2, 4], axis)
    else:
        others = np.array([np.eye(dim)[1], *draw.patterns(2, dim), *draw.vectors(3, dim)])
    yield edges.cut_at_round_numbers(draw, np.array([axis, *others]))


def mixed_magnitudes(draw: Draw) -> Iterator[Case]:
    """The small elements vanish beside the large one, in every sum that has both."""
    dim = min(4, draw.dim(4))
    for exponent in (30, 100, 900) if draw.metric == "cosine" else (30,):
        sizes = np.where(np.eye(dim), 2.0**exponent, 2.0**-exponent)
        searches = [Search(np.ones(dim), 2 * dim), Search(sizes[0], 1), Search(-sizes[-1], 1)]
        yield numbers.extreme_case(draw, dim, [draw.fill([*sizes, *-sizes]), *searches], exponent)


def unusual(draw: Draw) -> Iterator[Case]:
    """Sparse, constant and summing to zero."""
    dim = min(4, draw.dim(4))
    rows = [*np.diag([-2.0, 1, 4, -1][:dim]), np.ones(dim), np.full(dim, -0.25)]
    rows += [np.resize([1.0, -1.0], dim), *[np.zeros(dim)] * (draw.metric != "cosine")]
    searches = [Search(query, k) for query in rows for k in (1, len(rows))]
    yield Case(dim, [draw.fill(rows), *searches])


def batches(draw: Draw) -> Iterator[Case]:
    yield next(features.batches(draw))
    dim = draw.dim(32)
    queries = np.resize(draw.vectors(19, dim), (draw.count(5_001, dim, least=1_000), dim))
    yield Case(dim, [draw.fill(draw.vectors(40, dim)), Batch(queries, 5)], optional=True)


def _on_a_line(firsts: Vector, second: float) -> Matrix:
    return np.column_stack([firsts, np.full(len(firsts), second)])


def _ladder(rows: Matrix, query: Vector) -> Case:
    """`rows` come worst first."""
    ids = list(range(len(rows)))
    searches = [Search(query, k) for k in (len(ids), *ids[1:])]
    return Case(len(query), [Upsert(ids, rows), *searches])


def _graded(draw: Draw) -> tuple[Vector, list[Vector]]:
    """A unit vector, and others ever closer to it, which each have one sign turned.

    Three each of 1/2, 1/4, 1/8 and so on, and one more of the last, have squares that sum to 1.
    """
    levels = min(bits_of(draw.plan.precision) // 2, (draw.dim(100) - 1) // 3)
    top = 2.0 ** -np.array([*np.repeat(np.arange(1, levels + 1), 3), levels, np.inf])
    top = top[: max(2, len(top) - 1)]
    return top, [np.where(np.arange(len(top)) == 3 * at, -top, top) for at in range(levels)]


STAND_INS: dict[Family, Family] = {
    geometry.first_search: first_search,
    geometry.directions: directions,
    geometry.lengths: lengths,
    order.near_ties: near_ties,
    edges.round_thresholds: round_thresholds,
    numbers.mixed_magnitudes: mixed_magnitudes,
    numbers.unusual: unusual,
    features.batches: batches,
    numbers.similar_queries: similar_queries,
}
