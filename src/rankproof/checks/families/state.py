"""Writes between searches: nothing may outlive the vector that it was made from."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from rankproof.checks.cases import Case, Delete, Reopen, Search, Step, Upsert
from rankproof.checks.families.numbers import LONG_DIM, edits_of_long
from rankproof.checks.plan import CROWD, Draw
from rankproof.contract import Vector
from rankproof.engines import Capability


def additions(draw: Draw) -> Iterator[Case]:
    """One at a time past the sizes at which a buffer grows, and then in bulk."""
    dim = draw.dim(4)
    query = draw.vector(dim)
    steps: list[Step] = []
    count = 0
    for size in (*[1] * 10, 7, 16, 100):
        steps += [draw.fill(draw.vectors(size, dim), count), Search(query, min(count + size, 4))]
        count += size
        steps.append(Search(query, count))
    yield Case(dim, steps)


def replacements(draw: Draw) -> Iterator[Case]:
    """Each new vector has something in common with the last: length, direction, ends or values."""
    dim = draw.dim(12)
    vectors, query = draw.vectors(4, dim), draw.vector(dim)
    vectors[1] = vectors[0]  # Equal vectors may share their storage.
    steps: list[Step] = [Upsert([0, 1, 2, 3], vectors), Search(query, 4)]
    swapped = Upsert([2, 3], vectors[[3, 2]])
    steps += [swapped, Search(query, 4), swapped, Search(query, 4), Search(draw.vector(dim), 4)]
    steps += [Upsert([0, 4, 3], draw.vectors(3, dim)), Search(query, 5)]
    for vector in _changes(draw, dim):
        steps += [Upsert([1], vector[None]), Search(query, 5), Search(query, 1)]
    yield Case(dim, steps)
    # A cache that belongs to the class, or to the module, outlives the store itself.
    first, second = (draw.fill(draw.vectors(3, dim)) for _ in range(2))
    yield Case(dim, [first, Search(query, 3), Reopen(), second, Search(query, 3)], fixed_steps=2)
    dim = draw.dim(LONG_DIM)
    vector, query = draw.vectors(2, dim)
    steps = []
    for version in (vector, *edits_of_long(draw, vector)):
        steps += [Upsert([0], version[None]), Search(vector, 1), Search(query, 1)]
    yield Case(dim, steps)


def late_changes(draw: Draw) -> Iterator[Case]:
    """Small writes to a store that is large enough to have been indexed, sealed or cached."""
    if draw.traits.approximate or (draw.traits.stateless and not draw.has_crowds):
        return
    dim = draw.dim(3)
    count = draw.count(2_100, dim, least=CROWD)
    vectors, query = draw.vectors(count, dim), draw.vector(dim)
    ranked = np.argsort(-draw.goodness(query, vectors))
    search, (best, worst) = Search(query, 10), (ranked[:5], ranked[-5:])
    swap = Upsert([*best.tolist(), *worst.tolist()], vectors[[*worst, *best]])
    steps = [Upsert(list(range(count)), vectors), search, swap, search]
    yield Case(dim, [*steps, Upsert([count], vectors[best[:1]]), search])


def _changes(draw: Draw, dim: int) -> Iterator[Vector]:
    vector = draw.vector(dim)
    yield from (vector, -vector, vector := -4 * vector)
    for place in (dim - 1, dim // 2, 0):
        yield (vector := draw.edited(vector, place))
    for spread in (1e-3, 1e-7):
        yield (vector := draw.near(vector, 1, spread)[0])
    yield vector[::-1].copy()


def deletions(draw: Draw) -> Iterator[Case]:
    """From the front, middle and end; then everything; then the same ids come back."""
    dim = draw.dim(4)
    query = draw.vector(dim)
    vectors = draw.vectors(9, dim)
    vectors[6] *= draw.metric == "cosine"  # A row of zeros may be taken for a free slot.
    steps: list[Step] = [Upsert(list(range(9)), vectors), Search(query, 9)]
    left = 9
    for ids in ([0], [8], [4], [1, 2], [7, 3]):
        left -= len(ids)
        steps += [Delete(ids), Search(query, left), Search(query, 1), Search(query, 9)]
    steps += [Delete([5]), Upsert([9], draw.vectors(1, dim)), Search(query, 2)]
    steps += [Delete([6, 9]), Search(query, 1)]
    yield Case(dim, [*steps, Upsert([4, 0, 6], draw.vectors(3, dim)), Search(query, 3)])
    absent = [draw.fill(draw.vectors(3, dim)), Delete([7]), Delete([]), Search(query, 3)]
    absent += [Upsert([7], draw.vectors(1, dim)), Search(query, 4)]
    yield Case(dim, [*absent, Delete([1]), Delete([1]), Search(query, 3)], optional=True)
    for ids in ([9, 1], [1, 1, 2]):  # An id that isn't held, and one that is named twice.
        steps = [draw.fill(draw.vectors(4, dim)), Delete(ids), Search(query, 4)]
        steps += [draw.fill(draw.vectors(4, dim), 4), Search(query, 8)]
        yield Case(dim, steps, optional=True)


def sequences(draw: Draw) -> Iterator[Case]:
    dim, random = draw.dim(4), draw.random
    for pool in (6, 16):
        queries = draw.vectors(3, dim)
        held: dict[int, Vector] = {}
        steps: list[Step] = []
        for _ in range(35):
            if len(held) > 2 and draw.can(Capability.DELETE) and random.random() < 0.35:
                gone = random.choice(list(held), random.integers(1, 3), replace=False).tolist()
                steps.append(Delete(gone))
                held = {label: vector for label, vector in held.items() if label not in gone}
            else:
                ids = random.choice(pool, random.integers(1, 4), replace=False).tolist()
                steps.append(write := Upsert(ids, draw.vectors(len(ids), dim)))
                held.update(zip(ids, write.vectors, strict=True))
            for query in queries[random.integers(3, size=random.integers(3))]:
                k = int(random.choice([1, min(3, len(held)), len(held)]))
                cut = draw.cut(
                    query, np.array(list(held.values())), int(random.integers(len(held)))
                )
                steps.append(Search(query, k, cut if random.random() < 0.3 else None))
        yield Case(dim, [*steps, Search(queries[0], len(held))])


def churn(draw: Draw) -> Iterator[Case]:
    """Most of a store is deleted, replaced and refilled, as happens before a compaction."""
    dim, random = draw.dim(8), draw.random
    size = draw.count(400, dim, least=250)
    held, fresh = random.permutation(size).tolist(), size
    steps: list[Step] = [Upsert(held, draw.vectors(size, dim))]
    for share in (0.1, 0.8, 0.5):
        cut = int(size * share)
        held = random.permutation(held).tolist()
        steps += [Delete(held[:cut]), Search(draw.vector(dim), 10)]
        returning, new = held[: cut // 2], list(range(fresh, fresh + cut - cut // 2))
        written = [*returning, *new, *held[cut : cut + 30]]
        held, fresh = [*returning, *new, *held[cut:]], fresh + len(new)
        steps += [Upsert(written, draw.vectors(len(written), dim)), Search(draw.vector(dim), 10)]
    if draw.traits.approximate:
        steps += [Search(query, 10) for query in draw.vectors(50, dim)]
    else:
        steps.append(Search(draw.vector(dim), size))
    yield Case(dim, steps)


def bulk_writes(draw: Draw) -> Iterator[Case]:
    """A full store outgrows 1,024 and 2,048 rows, and then loses over 1,024 in one call."""
    if draw.traits.stateless or draw.traits.approximate:
        return
    dim = draw.dim(4)
    query = draw.vector(dim)
    writes = [
        draw.fill(draw.vectors(end - start, dim), start)
        for start, end in pairwise((0, 1_000, 1_100, 2_100))
    ]
    gone = Delete(draw.random.permutation(2_100)[:1_100].tolist())
    steps = [*writes, Search(query, 2_100), gone, Search(query, 1_000)]
    back = draw.fill(draw.vectors(1_100, dim))  # Half of these ids return, and half are replaced.
    yield Case(dim, [*steps, back, Search(query, 100)], optional=True)
