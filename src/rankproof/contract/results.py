"""What a search returns."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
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

    `flat_ids` and `flat_scores` hold all the hits end to end, `counts[i]` of them for query `i`.
    `ids` and `scores` have a row per query, padded to the longest list with a NaN score and the
    id -1 (None among strings). They are made on first use, since one long list makes them large.
    """

    def __init__(
        self, flat_ids: NDArray[Any], flat_scores: NDArray[np.float64], counts: NDArray[np.int64]
    ) -> None:
        self.flat_ids = flat_ids
        self.flat_scores = flat_scores
        self.counts = counts

    @cached_property
    def ids(self) -> NDArray[Any]:
        return self._padded(self.flat_ids, None if self.flat_ids.dtype.hasobject else -1)

    @cached_property
    def scores(self) -> NDArray[np.float64]:
        return self._padded(self.flat_scores, np.nan)

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """Where each query's hits begin in the flat arrays."""
        starts: NDArray[np.int64] = self.counts.cumsum() - self.counts
        return starts

    def _padded(self, flat: NDArray[Any], padding: Any) -> NDArray[Any]:
        shape = len(self.counts), max(self.counts.tolist(), default=0)
        if len(flat) == math.prod(shape):
            return flat.reshape(shape)
        table = np.full(shape, padding, flat.dtype)
        table[np.arange(shape[1]) < self.counts[:, np.newaxis]] = flat
        return table

    def __len__(self) -> int:
        return len(self.counts)

    @overload
    def __getitem__(self, query: int) -> list[Hit]: ...
    @overload
    def __getitem__(self, query: slice) -> "Results": ...
    def __getitem__(self, query: int | slice) -> "list[Hit] | Results":
        if isinstance(query, slice):
            return self.take(query)
        own = slice(self.starts[query], self.starts[query] + self.counts[query])
        return as_hits(self.flat_ids[own].tolist(), self.flat_scores[own].tolist())

    def take(self, queries: Any) -> "Results":
        """The results of the queries that a slice or an array of positions picks."""
        counts = self.counts[queries]
        hits = (self.starts[queries] - counts.cumsum() + counts).repeat(counts)
        hits += np.arange(len(hits))
        return Results(self.flat_ids[hits], self.flat_scores[hits], counts)

    def only(self) -> list[Hit]:
        """The hits of a search for one query, unless a score is beyond float64."""
        scores = self.flat_scores.tolist()
        if not math.isfinite(sum(scores)):
            self.without_overflow(lambda _: "query")
        return as_hits(self.flat_ids.tolist(), scores)

    def without_overflow(self, name: Callable[[int], str] = "query {:,}".format) -> "Results":
        """These results, unless a hit's score is beyond float64. `name` names a query."""
        for hit in np.isinf(self.flat_scores).nonzero()[0][:1].tolist():
            query = int(np.searchsorted(self.starts, hit, side="right")) - 1
            raise overflow_error(name(query), self.flat_ids.item(hit))
        return self

    def __eq__(self, other: object) -> bool:
        return list(self) == list(other) if isinstance(other, Sequence) else NotImplemented

    def __repr__(self) -> str:
        return f"<Results: {len(self):,} queries, {len(self.flat_ids):,} hits>"
