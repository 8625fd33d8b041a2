"""Which id each row has, and how the ids are ordered."""

import threading
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankproof.contract import Id, Results
from rankproof.contract.ids import Place, allowed_place, mixed_ids_error, row_number
from rankproof.exact.scope import Rows

_FEW_NEW_IDS = 32  # More are placed sooner by sorting all again.
_RANKING = threading.Lock()


def grown(array: NDArray[Any], used: int, needed: int) -> NDArray[Any]:
    """`array`, or a longer copy of its used part. Growth is geometric, so appending is O(1)."""
    if needed <= len(array):
        return array
    longer = np.empty((max(needed, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    longer[:used] = array[:used]
    return longer


def id_array(ids: Sequence[Id]) -> NDArray[Any]:
    """Valid ids as int64 where they fit, and as objects otherwise."""
    with suppress(OverflowError):
        if not (len(ids) and isinstance(ids[0], str)):
            return np.array(ids, np.int64)
    return np.array(ids, object)


class IdTable:
    """Holds valid ids. While they are just the row numbers, it stores nothing."""

    def __init__(self, count: int, ids: Sequence[Id] | None = None) -> None:
        self._count = count
        self._ids = None if ids is None else id_array(ids)
        self._rows: dict[Id, int] | None = None
        self._forget_order()

    def _forget_order(self) -> None:
        # In this order, so that Ctrl-C never leaves ranks without the list that they point into.
        self._all_ranked = False
        self._ranks: Rows = np.empty(0, np.int64)  # Positions in _sorted; -1 until they are needed.
        self._sorted: list[Any] = []  # It may still hold deleted ids.

    def ids(self) -> NDArray[Any]:
        return np.arange(self._count) if self._ids is None else self._ids[: self._count]

    def at(self, rows: Rows) -> NDArray[Any]:
        return rows if self._ids is None else self._ids[rows]

    def named(self, hits: Results) -> Results:
        """`hits` with ids in place of row numbers."""
        return Results(self.at(hits.flat_ids), hits.flat_scores, hits.counts)

    def rows_of(self, ids: Sequence[Id], place: Place = row_number) -> Rows:
        """The row of each id, or -1 for one that isn't here."""
        if self._count and len(ids):
            own = 0 if self._ids is None else self._ids[:1].tolist()[0]
            if isinstance(own, str) != isinstance(ids[0], str):
                raise mixed_ids_error(place(0), ids[0], own)
        if self._ids is None and (numbers := id_array(ids)).dtype != object:
            return np.where((numbers >= 0) & (numbers < self._count), numbers, -1)
        row, given = self._row_map().get, ids.tolist() if isinstance(ids, np.ndarray) else ids
        return np.array([row(item_id, -1) for item_id in given], np.int64)

    def rows_among(self, ids: Sequence[Id]) -> Rows:
        """The rows of those ids that are here, ascending and without repeats."""
        is_rows = self._ids is None and isinstance(ids, np.ndarray)
        rows = np.array(ids, np.int64) if is_rows else self.rows_of(ids, allowed_place)
        if np.count_nonzero(rows[1:] <= rows[:-1]):
            rows.sort()
            rows = rows[np.insert(rows[1:] > rows[:-1], 0, True)]
        if len(rows) and (rows.item(0) < 0 or rows.item(-1) >= self._count):
            rows = rows[(rows >= 0) & (rows < self._count)]
        return rows

    def append(self, ids: Sequence[Id]) -> None:
        rows, added = self._row_map(), id_array(ids)
        start, stop = self._count, self._count + len(ids)
        stored = self._stored() if start else added
        self._ids = grown(stored.astype(np.result_type(stored, added), copy=False), start, stop)
        self._ids[start:stop] = added
        rows.update(zip(ids, range(start, stop), strict=True))
        if len(self._ranks):
            self._ranks = grown(self._ranks, start, stop)
            self._ranks[start:stop] = -1
        self._count, self._all_ranked = stop, False

    def remove(self, rows: Rows) -> tuple[Rows, Rows]:
        """Fill the gaps that `rows` leave with the last rows. Returns (the gaps, those rows)."""
        row_map, ids = self._row_map(), self._stored()
        for item_id in ids[rows].tolist():
            del row_map[item_id]
        remaining = self._count - len(rows)
        gaps, last = rows[rows < remaining], np.setdiff1d(np.arange(remaining, self._count), rows)
        ids[gaps] = ids[last]
        row_map.update(zip(ids[gaps].tolist(), gaps.tolist(), strict=True))
        if len(self._ranks):
            self._ranks[gaps] = self._ranks[last]
        self._count = remaining
        if len(self._sorted) > 2 * remaining:
            self._forget_order()
        return gaps, last

    def ranks(self) -> Rows | None:
        """Numbers that ascend with the rows' ids, or None if the row numbers do."""
        if self._ids is None or self._ids.dtype != object:
            return self._ids
        if not self._all_ranked:
            with _RANKING:
                if not self._all_ranked:
                    self._rank_new_ids(self._ids[: self._count])
        return self._ranks

    def _rank_new_ids(self, ids: NDArray[Any]) -> None:
        # Ctrl-C may come at any line, and must leave the order whole or forgotten.
        in_order, ranks = self._sorted, self._ranks
        self._forget_order()
        new = np.flatnonzero(ranks[: self._count] < 0)
        if len(ranks) and len(new) <= _FEW_NEW_IDS:
            for row in new.tolist():
                place = bisect_left(in_order, ids[row])
                in_order.insert(place, ids[row])
                ranks += ranks >= place
                ranks[row] = place
        else:
            names = ids.tolist()
            rows = np.array(sorted(range(len(names)), key=names.__getitem__), np.int64)
            in_order, ranks = ids[rows].tolist(), np.empty(len(rows), np.int64)
            ranks[rows] = np.arange(len(rows))
        self._sorted = in_order
        self._ranks = ranks
        self._all_ranked = True

    def _stored(self) -> NDArray[Any]:
        if self._ids is None:
            self._ids = self.ids()
        return self._ids

    def _row_map(self) -> dict[Id, int]:
        if self._rows is None:
            self._rows = dict(zip(self.ids().tolist(), range(self._count), strict=True))
        return self._rows
