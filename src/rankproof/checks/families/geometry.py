"""Ordinary searches: directions, lengths, dimensions and sizes."""

from collections.abc import Iterator

import numpy as np

from rankproof.checks.cases import Case, Search, Upsert
from rankproof.checks.plan import Draw
from rankproof.contract import unit_rows

# Either side of the widths of vector registers and of unrolled loops, and those of real models.
_DIMENSIONS = (
    *(1, 2, 3, 5, 7, 9, 14, 15, 16, 17, 24, 31, 32, 33, 44, 64, 100),
    *(128, 129, 256, 257, 384, 512, 768, 1024, 1025, 1536, 3072, 4096),
)
_LARGEST_PLAIN_DIM = 2_000
_LARGEST_PLAIN_K = 1_000


def first_search(draw: Draw) -> Iterator[Case]:
    dim = draw.dim(8)
    axes = np.eye(dim)
    vectors = np.array([axes[0] + axes[1], axes[0], axes[1]])
    yield Case(dim, [Upsert([0, 1, 2], vectors), Search(axes[0], 2)])


def plain_scores(draw: Draw) -> Iterator[Case]:
    """Also the sample from which precision is measured, and a foreign formula is worked out."""
    dim = draw.dim(8)
    searches = [Search(query, 24) for query in draw.vectors(12, dim)]
    yield Case(dim, [draw.fill(draw.vectors(24, dim)), *searches])


def directions(draw: Draw) -> Iterator[Case]:
    axes = [[1, 0], [-1, 0], [0, 1], [0, -1], [1, 1], [1, -1], [-1, -1], [3, 4], [-4, 3]]
    vectors = np.array(axes, float)
    yield Case(2, [draw.fill(vectors), *(Search(query, len(axes)) for query in vectors)])
    dim = draw.dim(6)
    basis = np.linalg.qr(draw.random.standard_normal((dim, dim)))[0]
    searches = [Search(query, k) for query in basis[:3] for k in (1, 2 * dim)]
    yield Case(dim, [draw.fill([*basis, *-basis]), *searches])


def lengths(draw: Draw) -> Iterator[Case]:
    """Lengths close to 1 expose a shortcut that takes them for 1."""
    dim = draw.dim(4)
    nearly_one = [1 + sign * 10.0**-digits for digits in range(1, 13) for sign in (1, -1)]
    for factors in ([0.01, 0.1, 0.5, 1, 2, 3, 10, 100], [1.0, *nearly_one], [1.0] * 8):
        vectors = unit_rows(draw.vectors(len(factors), dim)) * np.array(factors)[:, None]
        query = unit_rows(draw.vector(dim))
        searches = [Search(query * factor, len(factors)) for factor in dict.fromkeys(factors)]
        yield Case(dim, [draw.fill(vectors), *searches, Search(query, 3)])


def one_long_row(draw: Draw) -> Iterator[Case]:
    """A search may judge by a sample that the rows are all of length 1."""
    dim = draw.dim(4)
    vectors = unit_rows(draw.vectors(draw.count(103, dim, least=12), dim))
    vectors[-2] *= 4
    yield Case(dim, [draw.fill(vectors), Search(vectors[0], len(vectors))])


def dimensions(draw: Draw) -> Iterator[Case]:
    widths = [*_DIMENSIONS, int(draw.random.integers(34, 1000))]
    if draw.traits.dim:
        widths = [2, 5, draw.traits.dim]
    for dim in sorted({draw.dim(width) for width in widths}):
        vectors, spiked = draw.vectors(4, dim), draw.spiked(2, dim)
        steps = [draw.fill([*vectors, spiked[0]]), Search(spiked[1], 5), Search(vectors[0], 3)]
        yield Case(dim, steps, optional=dim > _LARGEST_PLAIN_DIM and not draw.traits.dim)


def sizes(draw: Draw) -> Iterator[Case]:
    """The best items stand where a block, a shard or the list begins and ends."""
    small = [(1, 4), (2, 4), (33, 4), (257, 12)]
    large = [] if draw.traits.approximate else [(1_000, 3), (1_100, 72), (2_048, 3), (10_007, 3)]
    dims = {  # Sizes that are cut down to the same count are run once.
        draw.count(wanted, draw.dim(width), least=min(wanted, 1_100)): draw.dim(width)
        for wanted, width in (*small, *large)
    }
    for count, dim in dims.items():
        vectors, query = draw.vectors(count, dim), 4 * unit_rows(draw.vector(dim))
        edges = [2**power for power in range(4, 14)] + [100, 500, 1000, 5000, 10_000, count // 2]
        places = {0, count - 1} | {at + side for at in edges if 0 < at < count for side in (-1, 0)}
        vectors[sorted(places)] = draw.near(query, len(places), 0.02)
        vectors[vectors @ query < 0] *= -1  # The opposite query then has no positive score.
        searches = [Search(query, min(count, len(places) + 3))]
        searches.append(Search(-query, min(count, int(draw.random.choice([1, 10])))))
        if count == max(dims):
            other = draw.vector(dim)
            searches.append(Search(other, 10, draw.cut(other, vectors, 7)))
        yield Case(dim, [draw.fill(vectors), *searches])


def long_rows(draw: Draw) -> Iterator[Case]:
    """The query's weight is in its last elements, which a shortlist by the first ones ignores."""
    if draw.traits.approximate:
        return
    dim = draw.dim(384)
    query = np.array(sorted(draw.vector(dim), key=abs))
    yield Case(dim, [draw.fill(draw.vectors(draw.count(520, dim), dim)), Search(query, 10)])


def neighbours(draw: Draw) -> Iterator[Case]:
    yield _benchmark(draw, k=10, queries=100 if draw.traits.approximate else 3)


def large_k(draw: Draw) -> Iterator[Case]:
    if draw.traits.approximate:
        yield _benchmark(draw, k=100, queries=20)
        return
    dim = draw.dim(4)
    for wanted, ks in ((300, (64, 129, 299, 300)), (1_100, (100, 1_000)), (4_100, (4_100,))):
        count = draw.count(wanted, dim, least=min(wanted, 1_100))
        searches = [Search(draw.vector(dim), min(k, count)) for k in ks]
        # The first search's hits stand together, as related items do, and so share a shard.
        vectors = draw.vectors(count, dim)
        order = np.argsort(draw.goodness(searches[0].query, vectors))
        yield Case(dim, [draw.fill(vectors[order]), *searches], optional=ks[0] > _LARGEST_PLAIN_K)


def _benchmark(draw: Draw, k: int, queries: int) -> Case:
    dim = draw.dim(16)
    if not draw.traits.approximate:
        queries = draw.count(queries, dim)
    vectors = draw.embeddings(2_100 + queries, dim)
    searches = [Search(query, k) for query in vectors[:queries]]
    return Case(dim, [draw.fill(vectors[queries:]), *searches], measures_recall=True)
