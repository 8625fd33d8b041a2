"""Many hit lists as arrays, so that they can be compared without a loop over their hits.

An entry is a query with an id that one of its lists mentions. Whatever is known of entries, such as
their true scores, is an array in the pool's order; a list is a series of positions in those arrays.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, pairwise, repeat
from typing import TypeVar

import numpy as np

from rankproof.audits.row_measures import Flags, Floats, Rows
from rankproof.contract import Id

ABSENT = 2**31
"""The rank of an entry that a list lacks: below all the others."""
Value = TypeVar("Value", bound=Hashable)


def numbered(values: Iterable[Value]) -> tuple[list[Value], Rows]:
    """The distinct values as first seen, and the position among them of each value."""
    every = list(values)
    numbers = dict(zip(dict.fromkeys(every), count()))
    return list(numbers), np.fromiter(map(numbers.__getitem__, every), np.int64, len(every))


def split(values: list[Value], sizes: Rows) -> list[list[Value]]:
    return [values[start:end] for start, end in pairwise([0, *sizes.cumsum().tolist()])]


class Pool:
    """Each argument holds a list of ids for every query, and becomes one of `lists`."""

    def __init__(self, *sources: Sequence[list[Id]]) -> None:
        self.query_count = len(sources[0])
        self.ids, items = numbered(chain.from_iterable(chain(*sources)))
        rows = np.arange(self.query_count)
        owners = [np.repeat(rows, np.fromiter(map(len, lists), np.int64)) for lists in sources]
        keys = np.concatenate(owners) * len(self.ids) + items
        keys, entries = np.unique(keys, return_inverse=True)
        self.query, self.item = np.divmod(keys, len(self.ids))
        """Of each entry: its query's row, in ascending order, and its id's position in `ids`."""
        parts = np.split(entries, np.cumsum([len(part) for part in owners[:-1]]))
        self.lists = [Lists(self, part) for part in parts]

    def __len__(self) -> int:
        return len(self.query)

    def ids_of(self, entries: Rows) -> list[Id]:
        return list(map(self.ids.__getitem__, self.item[entries].tolist()))

    def rows_in(self, rows: Mapping[Id, int]) -> Rows:
        """The row of each of `ids`, or -1."""
        return np.fromiter(map(rows.get, self.ids, repeat(-1)), np.int64, len(self.ids))

    def flags(self, entries: Rows) -> Flags:
        flags = np.zeros(len(self), bool)
        flags[entries] = True
        return flags

    def by_item(self, flags: Flags) -> Flags:
        """The entries of the items that are flagged under any query."""
        return np.bincount(self.item[flags], minlength=len(self.ids))[self.item] > 0

    def counts(self, chosen: Flags | Rows) -> Rows:
        """How many of the chosen entries each query has."""
        return np.bincount(self.query[chosen], minlength=self.query_count)

    def largest(self, values: Floats, chosen: Flags) -> Floats:
        """For each query, over its chosen entries. With none it is minus infinity."""
        result = np.full(self.query_count, -np.inf)
        np.maximum.at(result, self.query[chosen], values[chosen])
        return result


@dataclass(frozen=True, eq=False)
class Lists:
    """A ranked list for each query, end to end."""

    pool: Pool
    entries: Rows

    @cached_property
    def sizes(self) -> Rows:
        return self.pool.counts(self.entries)

    @cached_property
    def starts(self) -> Rows:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def positions(self) -> Rows:
        """Each hit's place in its own list, from 0."""
        return np.arange(len(self.entries)) - np.repeat(self.starts, self.sizes)

    @cached_property
    def ranks(self) -> Rows:
        """The first position of each entry of the pool, or ABSENT."""
        ranks = np.full(len(self.pool), ABSENT)
        np.minimum.at(ranks, self.entries, self.positions)
        return ranks

    @cached_property
    def has(self) -> Flags:
        return self.ranks < ABSENT

    @cached_property
    def distinct(self) -> "Lists":
        return Lists(self.pool, self.entries[self.ranks[self.entries] == self.positions])

    def span(self, query: int) -> slice:
        return slice(self.starts[query], self.starts[query] + self.sizes[query])

    def only(self, flags: Flags) -> "Lists":
        return Lists(self.pool, self.entries[flags[self.entries]])


def inversions(first: Lists, second: Lists) -> Rows:
    """Two rows of entries: a is above b in `first` and below it in `second`, where absent is last.

    Every entry that is in such a pair gets one, with its nearest partner: linear, not quadratic.
    Neither list may repeat an entry.
    """
    pairs = np.hstack([_overtaken(first, second), _overtaken(second, first)[::-1]])
    size = len(first.pool)
    keys = np.sort(pairs[0] * size + pairs[1])
    return np.stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], size))


def _overtaken(first: Lists, second: Lists) -> Rows:
    """Each entry of `first`, with the next after it that `second` ranks higher."""
    pool = first.pool
    both = np.concatenate([first.entries, second.only(~first.has).entries])
    both = both[np.argsort(pool.query[both], kind="stable")]
    sizes = pool.counts(both)
    ranks, ends = second.ranks[both], np.repeat(np.cumsum(sizes), sizes)
    partners = np.arange(1, len(both) + 1)
    seeking = np.flatnonzero(partners < ends)
    # What a partner has already passed over ranks no higher than it does, so it is skipped too.
    while len(seeking := seeking[ranks[partners[seeking]] >= ranks[seeking]]):
        partners[seeking] = partners[partners[seeking]]
        seeking = seeking[partners[seeking] < ends[seeking]]
    found = np.flatnonzero((partners < ends) & first.has[both])
    return np.stack([both[found], both[partners[found]]])
