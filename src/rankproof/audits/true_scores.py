"""The few corpus items that hit lists mention, and their exact scores against the queries."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rankproof.audits.row_measures import CACHE_SIZED, Floats, Rows, lengths
from rankproof.contract import Id, Matrix, Metric
from rankproof.exact import pair_scores
from rankproof.exact.filters import Columns


@dataclass
class Items:
    rows: dict[Id, int]
    vectors: Matrix
    columns: Columns

    @cached_property
    def lengths(self) -> Floats:
        return lengths(self.vectors)

    @cached_property
    def length_of(self) -> dict[Id, float]:
        return dict(zip(self.rows, self.lengths.tolist(), strict=True))


@dataclass(frozen=True)
class Pairs:
    """Pairs of a query and an item, with the true score of each."""

    metric: Metric
    queries: Matrix
    items: Items
    query_rows: Rows
    item_rows: Rows
    scores: Floats

    def __len__(self) -> int:
        return len(self.scores)

    def take(self, positions: Rows) -> "Pairs":
        return replace(
            self,
            query_rows=self.query_rows[positions],
            item_rows=self.item_rows[positions],
            scores=self.scores[positions],
        )

    def lists(self) -> list[Rows]:
        """The positions of each query's pairs, which lie together."""
        return np.split(np.arange(len(self)), np.flatnonzero(np.diff(self.query_rows)) + 1)

    def vectors(self) -> tuple[Floats, Floats]:
        left, right = self.queries[self.query_rows], self.items.vectors[self.item_rows]
        return left.astype(np.float64), right.astype(np.float64)


class ScoreTable:
    """The true score of each query against those ids of its pool that are among `items`.

    Plain float64 is a billion times finer than a float32 engine's tolerance, so the costlier
    `exact` scores are only for judging a float64 engine, and for extreme magnitudes.
    """

    def __init__(
        self,
        metric: Metric,
        queries: Matrix,
        items: Items,
        pools: Iterable[Iterable[Id]],
        exact: bool = False,
    ) -> None:
        self.metric, self.queries, self.items = metric, queries, items
        self.query_lengths: list[float] = lengths(queries).tolist()
        known = [[item for item in dict.fromkeys(pool) if item in items.rows] for pool in pools]
        query_rows = np.repeat(np.arange(len(known)), [len(pool) for pool in known])
        item_rows = np.array([items.rows[item] for pool in known for item in pool], np.int64)
        sizes = np.concatenate([self.query_lengths, items.lengths])
        is_ordinary = np.all((sizes == 0) | ((sizes > 1e-100) & (sizes < 1e100)))
        score = _float64_scores if is_ordinary and not exact else pair_scores
        scores = iter(score(queries, items.vectors, query_rows, item_rows, metric).tolist())
        self.scores: list[dict[Id, float]] = [
            dict(zip(pool, scores, strict=False)) for pool in known
        ]

    def pairs(self, hits: Sequence[tuple[int, Id]]) -> tuple[Rows, Pairs]:
        """Which of `hits`, each a query's row and an id, are in the table; and those as pairs."""
        found = [at for at, (query, item) in enumerate(hits) if item in self.scores[query]]
        kept = [hits[at] for at in found]
        return np.array(found, np.int64), Pairs(
            self.metric,
            self.queries,
            self.items,
            np.array([query for query, _ in kept], np.int64),
            np.array([self.items.rows[item] for _, item in kept], np.int64),
            np.array([self.scores[query][item] for query, item in kept], np.float64),
        )


def _float64_scores(
    queries: Matrix, vectors: Matrix, query_rows: Rows, rows: Rows, metric: Metric
) -> Floats:
    scores = np.empty(len(rows))
    step = max(1, CACHE_SIZED // queries.shape[1])
    for start in range(0, len(rows), step):
        block = slice(start, start + step)
        left = queries[query_rows[block]].astype(np.float64)
        right = vectors[rows[block]].astype(np.float64)
        if metric == "l2":
            scores[block] = lengths(left - right)
        else:
            divisor = lengths(left) * lengths(right) if metric == "cosine" else 1
            scores[block] = np.vecdot(left, right) / divisor
    return scores
