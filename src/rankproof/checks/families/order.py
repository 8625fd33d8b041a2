"""Order: ties, near-ties, and independence of everything but the items themselves."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from rankproof.checks.cases import Case, Delete, Reopen, Search, Step, Upsert
from rankproof.checks.plan import Draw
from rankproof.contract import unit_rows
from rankproof.engines import Capability

# All are NFC. UTF-16 puts the emoji before the full-width letter; code points put it after.
_TEXT_IDS = (
    ["b", "B", "a", "A", "Z", "aB", "Ab"],
    ["10", "9", "2", "1", "01", "1.0", "0", "-1", "doc10", "doc9", "doc09"],
    ["z", "é", "e", "f", "ß", "ss", "Ω", "я", "中", "\uff21", "\U0001f600"],
    ["a", "a b", "a ", "a-b", "a_b", "a.b", "ab", "a/b", "a'b", 'a"b', "a,b", "a\\b", "a%"],
    ["x" * 120 + "b", "x" * 120 + "a", "x" * 36, "y", "None", "null"],
    ["d#2", "d#1", "d:2", "d:1", "d|2", "d|1", "d/2", "d/1", "d?x=1&y", "d*", "<d>", " d", "d"],
    # Each pair shares a key: its stem, or its hash by CRC-32, by 32-bit FNV-1a or in Java.
    ["f.txt", "f.md", "plumless", "buckeroo", "liquid", "costarring", "BB", "Aa"],
)
_TEXT_IDS_AT_LIMITS = ["x" * 300 + "b", "x" * 300 + "a", "a\nb", "a\tb", "a"]
_INTEGER_IDS = ([10, 9, 100, 2, 0, 1, 256, 255],)
_INTEGER_IDS_AT_LIMITS = [2**31, 2**32 + 1, 1, 2**24 + 1, 2**24, 2**53 + 1]


def ties(draw: Draw) -> Iterator[Case]:
    twice = 2.0 if draw.metric == "cosine" else 1.0
    query = np.array([1.0, 0.0])
    for pair in (
        [[twice, 0], [1, 0]],
        [[0, 1], [0, -1]],
        [[0.0, 1], [-0.0, -1]],  # Their products sum to 0.0 and -0.0, which are equal.
    ):
        for ids in ([1, 0], [0, 1]):
            steps = [Upsert(ids, np.array(pair, float)), Search(query, 2), Search(query, 1)]
            yield Case(2, steps, exact=True)
    dim = draw.dim(4)
    for wanted, ks in ((12, range(1, 13)), (70, (1, 5, 10, 17, 33, 70)), (1_500, (10, 150))):
        count = draw.count(wanted, dim, least=min(wanted, 300))
        searches = [Search(draw.patterns(1, dim)[0], k) for k in ks]
        yield Case(dim, [draw.fill(draw.patterns(count, dim)), *searches], exact=True)
    same = np.repeat(draw.patterns(1, dim), 40, axis=0)
    steps = [draw.fill(same), *(Search(same[0], k) for k in (1, 3, 20, 40))]
    if draw.can(Capability.DELETE):  # A slot that is used again keeps its old place in line.
        steps += [Delete([0, 1, 2]), Search(same[0], 37)]
        steps += [Upsert([2, 1, 0], same[:3]), Search(same[0], 5)]
    yield Case(dim, steps, exact=True)
    if draw.can(Capability.FILTER):
        allowed = draw.random.permutation(12).tolist()
        searches = [Search(same[0], 3, allowed=allowed[:size]) for size in (3, 10)]
        yield Case(dim, [draw.fill(same[:12]), *searches], exact=True)
    if draw.can(Capability.THRESHOLD):
        cut = draw.cut(same[0], np.array([same[0], -same[0]]), 1)
        yield Case(dim, [draw.fill(same), Search(same[0], 40, cut)], exact=True)
    dim = draw.dim(19)
    copies = draw.random.permutation(np.repeat(draw.vectors(6, dim), 4, axis=0))
    yield Case(dim, [draw.fill(copies), *(Search(query, 24) for query in draw.vectors(3, dim))])


def awkward_ids(draw: Draw) -> Iterator[Case]:
    at_limits: Any = _INTEGER_IDS_AT_LIMITS if draw.traits.id_type == "int" else _TEXT_IDS_AT_LIMITS
    for ids in (*_id_groups(draw), at_limits):
        same = np.tile([1.0, 0.0], (len(ids), 1))
        steps = [Upsert(ids, same), *(Search(same[0], k) for k in (len(ids), 1, len(ids) // 2))]
        yield Case(2, steps, exact=True, literal_ids=True, optional=ids is at_limits)


def ids_as_arguments(draw: Draw) -> Iterator[Case]:
    """A deletion or a filter that names an id must not take it for a pattern or a prefix."""
    dim = draw.dim(4)
    ids = list(dict.fromkeys(chain(*_id_groups(draw))))
    vectors, query = draw.vectors(len(ids), dim), draw.vector(dim)
    write, halves = Upsert(ids, vectors), (ids[::2], ids[1::2])
    if draw.can(Capability.FILTER):
        searches = [Search(query, len(half), allowed=half) for half in halves]
        yield Case(dim, [write, *searches], literal_ids=True)
    for half in halves if draw.can(Capability.DELETE) else ():
        steps = [write, Delete(half), Search(query, len(ids) - len(half))]
        yield Case(dim, steps, literal_ids=True)


def _id_groups(draw: Draw) -> Sequence[list[Any]]:
    return _INTEGER_IDS if draw.traits.id_type == "int" else _TEXT_IDS


def near_ties(draw: Draw) -> Iterator[Case]:
    """Ladders of ever smaller gaps. The better item of each pair has the larger id."""
    gaps = 10.0 ** -np.arange(1, 17)
    query = np.array([1.0, 0.0])
    for angle in (np.pi / 2, 1.0, 2.5):
        angles = angle - np.array([0, *gaps[::-1]])
        vectors = np.column_stack([np.cos(angles), np.sin(angles)])
        if angle == np.pi / 2:  # Close to zero, every format can tell far smaller gaps apart.
            vectors[:, 0] = [0, *gaps[::-1] ** 1.5]
        ids = list(range(len(vectors)))
        searches = [Search(query, k) for k in (len(ids), *ids[1:])]
        yield Case(2, [Upsert(ids, vectors), *searches])
        if angle == 1 and draw.has_crowds:  # A long list may be shortlisted in a coarser format.
            yield Case(2, [Upsert(ids, vectors), draw.crowd(query, len(ids)), *searches[3:13:3]])
    dim = draw.dim(16)
    for spread in (1e-2, 1e-5):
        centre = draw.vector(dim)
        searches = [Search(q, k) for q in (centre, draw.vector(dim)) for k in (5, 30)]
        yield Case(dim, [draw.fill(draw.near(centre, 30, spread)), *searches])


def input_orders(draw: Draw) -> Iterator[Case]:
    dim = draw.dim(4)
    tied = np.repeat(draw.patterns(2, dim), 6, axis=0)
    for vectors, exact in (
        (tied, True),
        (draw.patterns(24, dim), True),
        (draw.vectors(150, dim), False),
    ):
        query = vectors[0]
        rising = np.argsort(draw.goodness(query, vectors))
        shuffled = draw.random.permutation(len(vectors))
        steps: list[Step] = []
        for order in (rising, rising[::-1], shuffled):
            steps += [Reopen(), Upsert(order.tolist(), vectors[order])]
            steps += [Search(query, k) for k in (3, 10)]
        yield Case(dim, steps[1:], exact=exact)


def rebuilds(draw: Draw) -> Iterator[Case]:
    """The same items: in one write twice over, and then in several."""
    dim = draw.dim(4)
    write, query = draw.fill(draw.patterns(40, dim)), draw.patterns(1, dim)[0]
    searches = [Search(query, k) for k in (3, 12, 3, 12)]
    pieces = [Upsert(write.ids[a:b], write.vectors[a:b]) for a, b in ((0, 1), (1, 8), (8, 40))]
    steps = [write, *searches, Reopen(), write, *searches, Reopen(), *pieces, *searches]
    yield Case(dim, steps, exact=True)


def many_queries(draw: Draw) -> Iterator[Case]:
    """For faults that strike one search in a thousand, or only after a thousand."""
    dim = draw.dim(3)
    count = draw.count(2_500 if draw.traits.stateless else 1_200, dim, least=300)
    pairs = np.repeat(unit_rows(draw.vectors(3, dim)), 2, axis=0)[:5]
    queries = draw.vectors(count, dim)
    searches = [Search(query, 4) for query in (*queries, *queries[:20])]
    yield Case(dim, [draw.fill(draw.random.permutation(pairs)), *searches])
