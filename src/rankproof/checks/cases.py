"""Cases as plain data: a list of steps for one new store. They hold no answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from string import ascii_lowercase
from typing import Any
from zlib import crc32

import numpy as np

from rankproof.contract import Id, Matrix, Vector


@dataclass(frozen=True)
class Step:
    """One thing to do to a store."""


@dataclass(frozen=True)
class Upsert(Step):
    ids: Sequence[Any]
    vectors: Matrix


@dataclass(frozen=True)
class Delete(Step):
    ids: Sequence[Any]


@dataclass(frozen=True)
class Reopen(Step):
    """Go on in a new, empty store."""


@dataclass(frozen=True)
class Search(Step):
    query: Vector
    k: int
    threshold: float | None = None
    """On the metric's scale, as in every step."""
    allowed: Sequence[Any] | None = None
    row: int | None = None
    """The row of the user's data that the query is."""


@dataclass(frozen=True)
class Batch(Step):
    queries: Matrix
    k: int
    threshold: float | None = None
    like_singles: bool = False
    """Under l2, hold it to the precision that the same queries reach one at a time."""


@dataclass(frozen=True)
class Pages(Step):
    query: Vector
    k: int
    """The size of a page."""
    count: int
    threshold: float | None = None
    allowed: Sequence[Any] | None = None
    first: int | None = None
    """A smaller size for the first page, after which no offset is a multiple of `k`."""


@dataclass(frozen=True)
class Thresholds(Step):
    """Search at, just above and just below the scores that the engine itself reports."""

    query: Vector
    k: int | None = None
    """Only those of the best `k` items."""


@dataclass(frozen=True)
class BadSearch(Step):
    """A request that must be refused. `what` completes "It accepted ..."."""

    what: str
    query: Vector
    k: int
    threshold: float | None = None
    beside: Vector | None = None
    """A valid query, to send before it in one batch."""


@dataclass(frozen=True)
class BadUpsert(Step):
    """A write that must be refused: at once or, as by a function, by every search that follows."""

    what: str
    ids: Sequence[Any]
    vectors: Sequence[Vector]
    position: int
    """Of the bad item. Another may have the wrong length too."""
    queries: Sequence[Vector]
    k: int

    def healthy(self) -> dict[Any, Vector]:
        bad_id, dim = self.ids[self.position], len(self.queries[0])
        items = zip(self.ids, self.vectors, strict=True)
        return {name: vector for name, vector in items if name != bad_id and len(vector) == dim}


@dataclass(frozen=True)
class Case:
    """Its ids are small integers, which `relabel` turns into real ones, unless `literal_ids`."""

    dim: int
    steps: Sequence[Step] = field(repr=False)
    exact: bool = False
    """Every float format computes its scores exactly, so true ties must come out as ties."""
    literal_ids: bool = False
    extreme: bool = False
    """Valid, but at a limit: a refusal breaks the contract, and is no wrong result."""
    optional: bool = False
    """The engine may refuse it."""
    measures_recall: bool = False
    """It is large enough to hold an approximate index to the minimum itself, with no margin."""
    fixed_steps: int = 0
    """How many leading steps every witness keeps, since the engine may remember them anyway."""
    private: bool = False
    """It holds the user's vectors, which no witness may show."""


def arrays(case: Case) -> Iterator[Matrix]:
    """Every vector of a case, as 2-D arrays."""
    for step in case.steps:
        for name in ("vectors", "queries", "query"):
            found = getattr(step, name, ())
            yield from map(np.atleast_2d, [found] if isinstance(found, np.ndarray) else found)


def relabel(case: Case, id_type: str, tag: str) -> Case:
    """Give the items new ids, in the same order.

    With a different `tag` for each run, a cache that is keyed by id can't carry one case's vectors
    into another, so each witness stands alone.
    """
    if case.literal_ids:
        return case
    used: set[Any] = set()
    for step in case.steps:
        used.update(getattr(step, "ids", ()), getattr(step, "allowed", None) or ())
    labels = sorted(used - {""})
    names: dict[Any, Id] = dict(zip(labels, _names(len(labels), id_type, tag), strict=True))

    def renamed(step: Any) -> Step:
        changes = {
            name: [names.get(label, label) for label in getattr(step, name)]
            for name in ("ids", "allowed")
            if getattr(step, name, None) is not None
        }
        return replace(step, **changes) if changes else step  # type: ignore[no-any-return]

    return replace(case, steps=[renamed(step) for step in case.steps])


def _names(count: int, id_type: str, tag: str) -> Sequence[Id]:
    if id_type == "int":
        first = 1 + (crc32(tag.encode()) % 1_000_000 if tag else 0)
        return range(first, first + count)
    names = [tag]
    while len(names) < count or names == [tag]:
        names = [letter + name for letter in ascii_lowercase for name in names]
    return names[:count]
