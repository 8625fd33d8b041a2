"""Vectors that a corpus holds very many times.

No bound can tell copies apart, so each would need an exact score. But they tie, and only the k with
the smallest ids can be hits.
"""

from collections import Counter

import numpy as np

from rankproof.contract import Matrix
from rankproof.exact.frame import sample_of
from rankproof.exact.scope import Rows, Scope

_TIMES_IN_SAMPLE = 3  # A vector that is rarer than this costs a search little.
_BLOCK_ELEMENTS = 2**18


class Copies:
    def __init__(self, groups: list[Rows], count: int) -> None:
        self._groups, self._count = groups, count
        self._is_unchanged = np.ones(count, bool)
        self._last: tuple[int, Rows | None] = 0, None

    @classmethod
    @np.errstate(all="ignore")
    def among(cls, vectors: Matrix) -> "Copies | None":
        count, dim = vectors.shape
        weights = np.sin(np.arange(1, dim + 1, dtype=vectors.dtype))
        sample = sample_of(vectors)
        marks = np.vecdot(sample, weights).tolist()
        common = [mark for mark, times in Counter(marks).items() if times >= _TIMES_IN_SAMPLE]
        if not common:
            return None
        every_mark, step, groups = np.vecdot(vectors, weights), _BLOCK_ELEMENTS // dim + 1, []
        for mark in common:
            original, rows = sample[marks.index(mark)], np.flatnonzero(every_mark == mark)
            blocks = np.split(rows, range(step, len(rows), step))
            groups.append(np.concatenate([b[(vectors[b] == original).all(axis=1)] for b in blocks]))
        return cls(groups, count)

    def forget(self, written: Rows, count: int) -> None:
        """Take note that some rows now hold other vectors, and that there are `count` in all."""
        self._is_unchanged[written[written < len(self._is_unchanged)]] = False
        self._is_unchanged[count : self._count] = False
        self._count, self._last = count, (0, None)

    def narrowed(self, scope: Scope, k: int) -> Scope:
        """`scope` without the copies that k others come before."""
        if scope.rows is not None:
            return scope._replace(rows=self._needed(scope, k))
        last_k, rows = self._last
        if k != last_k:
            rows = self._needed(scope, k)
            self._last = k, rows
        return scope._replace(rows=rows)

    def _needed(self, scope: Scope, k: int) -> Rows | None:
        if all(len(rows) <= k for rows in self._groups):
            return scope.rows
        is_needed = np.full(self._count, scope.rows is None)
        if scope.rows is not None:
            is_needed[scope.rows] = True
        for group in self._groups:
            rows = group[self._is_unchanged[group]]
            rows = rows[is_needed[rows]]
            if len(rows) > k and scope.id_ranks is not None:
                rows = rows[scope.id_ranks[rows].argpartition(k)]
            is_needed[rows[k:]] = False
        return np.flatnonzero(is_needed)
