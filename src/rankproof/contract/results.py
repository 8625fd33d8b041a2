"""What a search returns."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from rankproof.contract.errors import InvalidInput
from rankproof.contract.ids import Id, describe_id


class Hit(NamedTuple):
    id: Id
    score: float


def as_hits(ids: Iterable[Id], scores: Iterable[float]) -> list[Hit]:
    # tuple.__new__ skips the named tuple's Python-level constructor, which is most of its cost.
    return list(map(tuple.__new__, repeat(Hit), zip(ids, scores, strict=False)))


def overflow_error(query: str, item_id: Id) -> InvalidInput:
    return InvalidInput(
        f"{query}: its score against id {describe_id(item_id)} is beyond the largest float64. "
        "Scale the vectors down.",
        8,
    )


class Results(Sequence[list[Hit]]):
    """The hits of many queries. `results[i]` is the list of hits for query `i`.

    `ids` and `scores` have a row per query, as wide as the longest list. Row `i` holds
    `counts[i]` hits; the rest of it is padding: a NaN score, and the id -1 (None among strings).
    """

    def __init__(
        self, ids: NDArray[Any], scores: NDArray[np.float64], counts: NDArray[np.int64]
    ) -> None:
        self.ids = ids
        self.scores = scores
        self.counts = counts

    def __len__(self) -> int:
        return len(self.counts)

    @overload
    def __getitem__(self, query: int) -> list[Hit]: ...
    @overload
    def __getitem__(self, query: slice) -> "Results": ...
    def __getitem__(self, query: int | slice) -> "list[Hit] | Results":
        if isinstance(query, slice):
            return Results(self.ids[query], self.scores[query], self.counts[query])
        count = self.counts[query]
        return as_hits(self.ids[query, :count].tolist(), self.scores[query, :count].tolist())

    def only(self) -> list[Hit]:
        """The hits of a search for one query, unless a score is beyond float64."""
        scores = self.scores.tolist()[0][: self.counts.item()]
        if not math.isfinite(sum(scores)):
            self.without_overflow(lambda _: "query")
        return as_hits(self.ids.tolist()[0], scores)

    def without_overflow(self, name: Callable[[int], str] = "query {:,}".format) -> "Results":
        """These results, unless a hit's score is beyond float64. `name` names a query."""
        if np.isinf(self.scores).any():
            query, position = np.argwhere(np.isinf(self.scores))[0].tolist()
            raise overflow_error(name(query), self[query][position].id)
        return self

    def __eq__(self, other: object) -> bool:
        return list(self) == list(other) if isinstance(other, Sequence) else NotImplemented

    def __repr__(self) -> str:
        return f"<Results: {len(self):,} queries, {int(self.counts.sum()):,} hits>"
