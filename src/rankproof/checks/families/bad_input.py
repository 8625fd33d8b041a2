"""Input that must be refused, as a query and as an item, and the healthy rows around it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rankproof.checks.cases import BadSearch, BadUpsert, Case, Reopen, Search, Step, Upsert
from rankproof.checks.plan import CROWD, Draw
from rankproof.contract import MAX_DIM, Vector, unit_rows
from rankproof.engines import Capability

Flaws = list[tuple[str, Vector]]
_DIM = 5
_ROWS = 5


def _wrong_shapes(base: Vector) -> Flaws:
    return [
        ("that is one element short", base[:-1]),
        ("that is one element too long", np.append(base, 0.5)),
        ("with an extra zero", np.append(base, 0.0)),
        ("of twice the length", np.tile(base, 2)),
        ("of one element", base[:1]),
        ("that is empty", base[:0]),
    ]


def _non_finite(base: Vector) -> Flaws:
    def with_element(place: int, value: float) -> Vector:
        return np.where(np.arange(len(base)) == place, value, base)

    places = (0, len(base) // 2, len(base) - 1)
    flaws = [
        (f"that holds {v}", with_element(at, v)) for v in (np.nan, np.inf, -np.inf) for at in places
    ]
    return [*flaws, ("that is all nan", base * np.nan)]


def _zero(base: Vector) -> Flaws:
    return [("that is all zeros", np.zeros(len(base))), ("that is all -0.0", -np.zeros(len(base)))]


class _Scene:
    """A query, and healthy rows that include it. A bad vector is made from its opposite."""

    def __init__(self, draw: Draw, width: int = _DIM) -> None:
        self.draw = draw
        self.dim = draw.dim(width)
        self.query = 4 * unit_rows(draw.vector(self.dim))
        self.rows = draw.fill([self.query, *draw.vectors(_ROWS - 1, self.dim)])
        self.control = Search(self.query, _ROWS)
        self.base = -self.query / 8

    def bad_queries(self, flaws: Flaws, k: int = _ROWS) -> Case:
        steps: list[Step] = [self.rows, self.control]
        for what, query in flaws:
            steps.append(BadSearch(f"a query {what}" + " at k=0" * (not k), query, k))
        if self.draw.can(Capability.BATCH) and k:
            what, query = flaws[0]
            steps.append(BadSearch(f"a query {what}, in a batch", query, k, beside=self.query))
        return Case(self.dim, [*steps, self.control])

    def bad_items(self, flaws: Flaws, ks: tuple[int, ...] = (2, _ROWS + 1)) -> Iterator[Case]:
        named = [(f"an item {what}" + " at k=0" * (ks == (0,)), vector) for what, vector in flaws]
        if self.draw.traits.stateless:
            for what, vector in named:
                for position in (0, 2, _ROWS):
                    for k in ks:
                        write = self.write(what, _ROWS, vector, position, self.rows, k)
                        yield Case(self.dim, [write, self.control])
            return
        # Opening a store can be slow, so one serves for all of them.
        steps: list[Step] = [self.rows, self.control]
        for number, (what, vector) in enumerate(named):
            positions = (number % 3,) if len(named) > 3 else (0, 1, 2)
            for position, others in (*((at, 2) for at in positions), (0, 0)):
                first_id = 10 * len(steps)
                beside = self.draw.vectors(others, self.dim)
                company = self.draw.fill(beside, first_id + 1)
                k = ks[0] if others else ks[-1] and 1_000
                steps += [
                    self.write(what, first_id, vector, position, company, k),
                    self.control,
                ]
        yield Case(self.dim, steps)
        if ks != (0,) and "upsert" not in self.draw.traits.emulated:
            what, vector = named[0]
            write = BadUpsert(what, [self.rows.ids[1]], [vector], 0, [self.query], 2)
            yield Case(self.dim, [self.rows, write, self.control])

    def write(
        self, what: str, bad_id: Any, vector: Vector, position: int, company: Upsert, k: int
    ) -> BadUpsert:
        ids, vectors = list(company.ids), list(company.vectors)
        ids.insert(position, bad_id)
        vectors.insert(position, vector)
        return BadUpsert(what, ids, vectors, position, [self.query], k)

    def first_write(self, what: str, vector: Vector) -> Case:
        """An empty store has nothing to compare it with, and must not learn anything from it."""
        query = self.query if len(vector) else vector
        write = BadUpsert(f"an item {what}", [_ROWS], [vector], 0, [query], 1)
        has_way_back = self.draw.can(Capability.DELETE) and len(vector)
        return Case(self.dim, [write, *([self.rows, self.control] if has_way_back else [])])

    def cancelling_items(self) -> Case:
        """Validation that counts the elements of a whole write misses these two."""
        vectors = [*self.rows.vectors, self.base[:-1], np.append(self.base, 0.5)]
        what = "an item one element short, beside one that is one too long"
        write = BadUpsert(what, range(_ROWS + 2), vectors, _ROWS, [self.query], 2)
        return Case(self.dim, [write])

    def late_item(self, what: str, vector: Vector) -> Case:
        """Validation that looks at a sample, or only at the first rows, misses this one."""
        rows = self.draw.vectors(self.draw.count(1_100, self.dim, least=300), self.dim)
        rows[0] = self.query
        company = self.draw.fill(rows, 1)
        return Case(self.dim, [self.write(f"an item {what}", 0, vector, len(rows) - 3, company, 5)])


def shapes(draw: Draw) -> Iterator[Case]:
    scene = _Scene(draw)
    flaws = _wrong_shapes(scene.base)
    yield scene.bad_queries(flaws)
    yield from scene.bad_items(flaws)
    yield scene.first_write(*flaws[-1])
    yield scene.cancelling_items()
    yield scene.late_item(*flaws[0])


def non_finite(draw: Draw) -> Iterator[Case]:
    scene = _Scene(draw)
    flaws = _non_finite(scene.base)
    yield scene.bad_queries(flaws)
    yield from scene.bad_items(flaws)
    yield scene.first_write(*flaws[0])
    yield scene.late_item(*flaws[0])
    wide = _Scene(draw, draw.traits.dim or 131)
    yield wide.bad_queries(_non_finite(wide.base)[1:3])
    yield Case(
        wide.dim,
        [
            wide.write(
                "an item that holds nan", _ROWS, _non_finite(wide.base)[2][1], 3, wide.rows, 2
            )
        ],
    )


def zeros(draw: Draw) -> Iterator[Case]:
    scene = _Scene(draw)
    flaws = _zero(scene.base)
    yield scene.bad_queries(flaws)
    yield from scene.bad_items(flaws)
    yield scene.first_write(*flaws[0])
    yield scene.late_item(*flaws[0])


def before_the_cut(draw: Draw) -> Iterator[Case]:
    """Bad input, where a short cut to an empty answer would skip the validation."""
    scene = _Scene(draw)
    values = _non_finite(scene.base)[2:4] + _zero(scene.base)[:1] * (draw.metric == "cosine")
    flaws = values + _wrong_shapes(scene.base)[:2]
    yield scene.bad_queries(flaws, k=0)
    yield from scene.bad_items(flaws, ks=(0,))
    steps = [BadSearch(f"a query {what}, with no items", query, 1) for what, query in values]
    yield Case(scene.dim, [*steps, scene.rows, scene.control])


def empty_ids(draw: Draw) -> Iterator[Case]:
    if draw.traits.id_type == "int":
        return
    scene = _Scene(draw)
    for position, k in ((0, 2), (2, 0), (_ROWS, 2)):
        write = scene.write("an empty id", "", scene.base, position, scene.rows, k)
        yield Case(scene.dim, [write, scene.control] if draw.can(Capability.DELETE) else [write])


def repeated_ids(draw: Draw) -> Iterator[Case]:
    scene = _Scene(draw)
    same, other = scene.query, draw.vector(scene.dim)
    for vector, position, k in ((other, 1, 2), (other, _ROWS, 2), (same, 3, 2), (other, 2, 0)):
        write = scene.write("an id twice", scene.rows.ids[0], vector, position, scene.rows, k)
        yield Case(scene.dim, [write])
    if draw.has_crowds:  # The two are then in different blocks.
        crowd = draw.crowd(scene.query, 0)
        yield Case(scene.dim, [scene.write("an id twice", crowd.ids[0], same, CROWD, crowd, 2)])


def dimension_limit(draw: Draw) -> Iterator[Case]:
    if draw.traits.dim:
        return
    dim = min(draw.traits.max_dim, MAX_DIM)
    vectors = draw.patterns(2, dim)
    vectors[:, -3:] = 2
    yield Case(dim, [draw.fill(vectors), Search(vectors[0], 2)], extreme=True)
    dim = draw.traits.max_dim + 1
    vector = np.ones(dim)
    what = f"dimension {dim:,}, which is above the limit (max_dim)"
    yield Case(dim, [BadUpsert(what, [0], [vector], 0, [vector], 1)], optional=True)


def poisoned_index(draw: Draw) -> Iterator[Case]:
    """An index is built around a bad row. The same build without it is the control."""
    dim = draw.dim(16)
    count = 50 if draw.traits.approximate else draw.count(3, dim)
    vectors = draw.vectors(300 + count, dim)
    queries, rows = vectors[:count], draw.fill(vectors[count:], 1)
    flaws = _non_finite(-queries[0] / 8)[1:5:3] + _zero(queries[0])[:1] * (draw.metric == "cosine")
    steps: list[Step] = [rows, *(Search(query, 10) for query in queries)]
    for what, vector in flaws:
        for position in (0, 150) if draw.traits.approximate else (150,):
            ids = [*rows.ids[:position], 0, *rows.ids[position:]]
            items = [*rows.vectors[:position], vector, *rows.vectors[position:]]
            steps += [
                Reopen(),
                BadUpsert(f"an item {what}", ids, items, position, list(queries), 10),
            ]
    yield Case(dim, steps)
