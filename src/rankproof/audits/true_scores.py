"""The few corpus items that hit lists mention, and their exact scores against the queries."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rankproof.audits.pool import Pool
from rankproof.audits.row_measures import Flags, Floats, Rows, cache_sized, lengths
from rankproof.contract import Id, Matrix, Metric, direction
from rankproof.exact import pair_scores
from rankproof.exact.filters import Columns
from rankproof.judging import Tolerance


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

    def intervals(self, tolerance: Tolerance) -> Floats:
        """Two rows: the least and the greatest metric value that a sound engine may give."""
        sizes = lengths(self.queries)[self.query_rows], self.items.lengths[self.item_rows]
        with np.errstate(all="ignore"):
            return np.stack(tolerance.interval(self.scores, *sizes))


class ScoreTable:
    """The true score of each entry of the pool. It is NaN unless the id is `held` among `items`.

    Plain float64 is a billion times finer than a float32 engine's tolerance, so the costlier
    `exact` scores are only for judging a float64 engine, and for extreme magnitudes.
    """

    def __init__(
        self, metric: Metric, queries: Matrix, items: Items, pool: Pool, exact: bool = False
    ) -> None:
        self.metric, self.queries, self.items, self.pool = metric, queries, items, pool
        self.query_lengths = lengths(queries)
        self.item_rows = pool.rows_in(items.rows)[pool.item]
        self.held = self.item_rows >= 0
        sizes = np.concatenate([self.query_lengths, items.lengths])
        is_ordinary = np.all((sizes == 0) | ((sizes > 1e-100) & (sizes < 1e100)))
        score = _float64_scores if is_ordinary and not exact else pair_scores
        rows = pool.query[self.held], self.item_rows[self.held]
        self.scores = np.full(len(pool), np.nan)
        self.scores[self.held] = score(queries, items.vectors, *rows, metric)

    def pairs(self, entries: Rows | Flags) -> Pairs:
        """The entries must be held."""
        rows = self.pool.query[entries], self.item_rows[entries]
        return Pairs(self.metric, self.queries, self.items, *rows, self.scores[entries])


class Ranges:
    """Each entry's true score, and what a sound engine may make of it. Larger is better."""

    def __init__(self, table: ScoreTable, tolerance: Tolerance, threshold: float | None) -> None:
        self.table, self.tolerance, self.threshold = table, tolerance, threshold
        self.sign = direction(table.metric)
        self.true = self.sign * table.scores
        ends = np.full((2, len(self.true)), np.nan)
        ends[:, table.held] = self.sign * table.pairs(table.held).intervals(tolerance)
        self.worst, self.best = ends if self.sign > 0 else ends[::-1]
        self.is_due = ~self.cuts(self.worst)

    def cuts(self, scores: Floats) -> Flags:
        """Whether the threshold rules out each of these scores."""
        return scores < (-np.inf if self.threshold is None else self.sign * self.threshold)

    def beats(self, winners: Rows, losers: Rows) -> Flags:
        """By the rule of `judging.judge`."""
        worst, best = self.worst[winners], self.best[losers]
        if self.tolerance.is_absolute:
            return np.asarray(worst > best)
        return np.asarray((worst > self.true[losers]) & (self.true[winners] > best))


def _float64_scores(
    queries: Matrix, vectors: Matrix, query_rows: Rows, rows: Rows, metric: Metric
) -> Floats:
    scores = np.empty(len(rows))
    for block in cache_sized(len(rows), queries.shape[1]):
        left = queries[query_rows[block]].astype(np.float64)
        right = vectors[rows[block]].astype(np.float64)
        if metric == "l2":
            scores[block] = lengths(left - right)
        else:
            divisor = lengths(left) * lengths(right) if metric == "cosine" else 1
            scores[block] = np.vecdot(left, right) / divisor
    return scores
