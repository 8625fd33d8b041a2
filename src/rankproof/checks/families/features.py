"""What only some engines have: batches, filters and pages. And the user's own data."""

from collections.abc import Iterator

import numpy as np

from rankproof.checks.cases import Batch, Case, Delete, Pages, Search, Step, Upsert
from rankproof.checks.plan import CROWD, Draw
from rankproof.engines import Capability

DATA_QUERIES = 100
_HOLD_OUT_FROM = 1_000
_ELEMENTS_FOR_A_FUNCTION = 20_000_000
"""A function is handed the whole corpus for each query, so that bounds the number of queries."""


def batches(draw: Draw) -> Iterator[Case]:
    dim = draw.dim(6)
    vectors, queries = draw.vectors(20, dim), draw.vectors(40, dim)
    steps: list[Step] = [draw.fill(vectors), *(Batch(queries[:size], 5) for size in (1, 2, 3, 20))]
    steps += [Batch(queries[:dim], 1), Batch(queries, 20, draw.cut(queries[0], vectors, 4))]
    steps += [Batch(draw.near(queries[0], 3, spread), 2) for spread in (1e-3, 1e-7)]
    # The query whose best score is the lowest gets no hit, and must keep its place in the batch.
    worst = min(queries, key=lambda query: draw.goodness(query, vectors).max())
    steps.append(Batch(np.array([worst, *queries[:5]]), 3, draw.cut(worst, vectors, 0)))
    steps += [Batch(queries[draw.random.integers(40, size=n)], 3) for n in (65, 257, 1_025)]
    steps += [draw.fill(draw.vectors(20, dim)), Batch(queries[:3], 5)]
    if draw.can(Capability.DELETE):
        steps += [Delete(list(range(15))), Batch(queries[:3], 5)]
    yield Case(dim, steps)
    steps = [Batch(queries[:2], 1), draw.fill(vectors[:3]), Batch(queries[:3], 5)]
    if draw.has_crowds:
        steps += [draw.fill(draw.vectors(CROWD, dim)), Batch(queries[:3], 10)]
    yield Case(dim, steps, optional=True)
    # Libraries change their formula, and their precision, once a batch is large enough.
    dim = draw.dim(32)
    is_l2 = draw.metric == "l2"
    points = draw.random.standard_normal((60, dim)) + 1_000 * is_l2
    queries = points[draw.random.integers(20, size=draw.count(5_001, dim, least=1_000))]
    steps = [draw.fill(points[20:]), Batch(queries, 5, like_singles=is_l2)]
    yield Case(dim, steps, optional=True)


def batched_ties(draw: Draw) -> Iterator[Case]:
    if not draw.can(Capability.BATCH):
        return
    dim = draw.dim(4)
    steps = [
        draw.fill(draw.patterns(40, dim)),
        *(Batch(draw.patterns(30, dim), k) for k in (3, 40)),
    ]
    yield Case(dim, steps, exact=True)


def filters(draw: Draw) -> Iterator[Case]:
    dim = draw.dim(4)
    vectors, query = draw.vectors(12, dim), draw.vector(dim)
    groups = ([0, 1, 2, 3], [4, 5, 6, 7], [11], [7, 2, 9], list(range(12)), None)
    steps: list[Step] = [Upsert(list(range(12)), vectors)]
    steps += [Search(query, min(3, len(ids or vectors)), allowed=ids) for ids in groups]
    steps.append(Search(query, 6, draw.cut(query, vectors[:6], 3), allowed=list(range(6))))
    again = Search(query, 4, allowed=groups[0])
    steps += [Search(query, 5, allowed=[3, 8]), again, draw.fill(draw.vectors(14, dim)), again]
    yield Case(dim, steps)
    steps = [steps[0], Search(query, 3, allowed=[]), Search(query, 2, allowed=[5, 99, 1])]
    steps += [Search(query, 3, allowed=[2, 7, 2, 4, 7]), Upsert([99], draw.vectors(1, dim))]
    steps.append(again := Search(query, 3, allowed=[5, 99, 1]))
    if draw.can(Capability.DELETE):
        steps += [Delete([0, 5]), again, Upsert([12, 5], draw.vectors(2, dim)), again]
    yield Case(dim, steps, optional=True)
    dim = draw.dim(16)
    count = 20 if draw.traits.approximate else 1
    vectors = draw.embeddings(2_000 + count, dim)
    steps = [write := draw.fill(vectors[count:])]
    for size in (1_900, 1_000, 200, 20):
        for query in vectors[:count]:
            allowed = draw.random.choice(2_000, size, replace=False).tolist()
            steps.append(Search(query, 10, allowed=allowed))
    if not draw.traits.approximate:  # The allowed items may all be far from the query.
        worst = np.argsort(draw.goodness(query, vectors[count:]))[:1_000]
        steps.append(Search(query, 10, allowed=[write.ids[at] for at in worst]))
    yield Case(dim, steps, measures_recall=True)


def pages(draw: Draw) -> Iterator[Case]:
    dim = draw.dim(4)
    for vectors in (draw.vectors(23, dim), draw.patterns(23, dim), draw.patterns(300, dim)):
        query = vectors[0]
        steps = [Pages(query, size, count) for size, count in ((5, 5), (1, 4), (10, 12))]
        yield Case(dim, [draw.fill(vectors), *steps])
    vectors, query = draw.vectors(20, dim), draw.vector(dim)
    write, plain = draw.fill(vectors), Pages(query, 4, 5)
    yield Case(dim, [write, plain, draw.fill(draw.vectors(20, dim)), plain])
    if draw.can(Capability.THRESHOLD):
        yield Case(dim, [write, Pages(query, 4, 3, draw.cut(query, vectors, 6))])
    if draw.can(Capability.FILTER):
        yield Case(dim, [write, Pages(query, 3, 3, allowed=list(range(0, 18, 2)))])
    if not draw.traits.approximate:
        yield Case(dim, [write, Pages(query, 10, 3), Pages(query, 5, 2, first=3)], optional=True)
        deep = [draw.fill(draw.vectors(1_200, dim)), Pages(query, 200, 6)]
        yield Case(dim, deep, optional=True)


def user_data(draw: Draw) -> Iterator[Case]:
    """Rows go by their numbers, so the user's ids reach neither the engine nor the evidence."""
    data = draw.plan.data
    if data is None:
        return
    total, dim = data.vectors.shape
    count = min(total, DATA_QUERIES)
    if draw.traits.stateless:
        count = min(count, max(5, _ELEMENTS_FOR_A_FUNCTION // data.vectors.size))
    chosen = draw.random.choice(total, count, replace=False)
    # A query that is in the corpus finds itself, which flatters recall.
    kept = np.setdiff1d(np.arange(total), chosen if total >= _HOLD_OUT_FROM else [])
    width = len(str(data.rows[-1]))
    rows = [data.rows[at] for at in kept]
    ids = rows if draw.traits.id_type == "int" else [f"{row:0{width}}" for row in rows]
    k = min(data.k, len(kept))
    steps: list[Step] = [Upsert(ids, np.asarray(data.vectors[kept]))]
    for at in chosen:
        steps.append(Search(data.vectors[at].astype(float), k, data.threshold, row=data.rows[at]))
    yield Case(dim, steps, literal_ids=True, measures_recall=True, private=True)
