"""The one pass over the corpus: search it, measure it, save it, and keep the items that matter."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from rankproof.audits.corpus import ids_of
from rankproof.audits.filters import RowFinder, by_filter, filter_columns, no_column_error, plain
from rankproof.audits.findings import Health
from rankproof.audits.health import assess_health
from rankproof.audits.measures import Floats, Rows, fingerprints, lengths
from rankproof.audits.pairs import Items
from rankproof.contract import Id, Matrix, Request, Results
from rankproof.exact.blocks import RunningSearch
from rankproof.files import VectorTable
from rankproof.runs.audit import Columns, Filter, Part, RunWriter

CONTENT_HASH = "content_hash"


@dataclass
class _Group:
    """The queries that share a filter, and their best hits so far."""

    filter: Filter | None
    queries: list[int]
    search: RunningSearch
    is_complete: bool = False


class Survey:
    def __init__(
        self,
        queries: Matrix,
        filters: list[Filter | None],
        request: Request,
        returned: set[Id],
        writer: RunWriter | None,
    ) -> None:
        self._queries, self._writer = queries, writer
        self._returned = returned
        self._groups = [
            _Group(wanted, rows, RunningSearch(queries[rows], request))
            for wanted, rows in by_filter(filters)
        ]
        self._filtered = filter_columns(filters)
        self._seen_columns: set[str] = set()
        self._kept: dict[Id, tuple[Matrix, dict[str, Any]]] = {}
        self._lengths: list[Floats] = []
        self._fingerprints: list[NDArray[np.uint64]] = []
        self._starts: list[int] = []
        self._ids: list[bytes | int] = []
        """For each block: its ids as JSON, a fraction of a list's size, or its first row number."""
        self.skipped: list[tuple[Id | None, str]] = []
        self.size = 0

    def search_elsewhere(self, search: Callable[[Matrix], Results]) -> None:
        """Have `search` answer the queries that carry no filter. Call it before adding blocks."""
        for group in self._groups:
            if group.filter is None:
                group.search.include(search(self._queries[group.queries]))
                group.is_complete = True

    def add(self, block: VectorTable) -> None:
        columns = self._columns(block)
        prints = fingerprints(block.vectors)
        skipped = [(row.id, row.message) for row in block.skipped]
        if self._writer:
            self._writer.add(Part(block.ids, block.start, columns, skipped), block.vectors, prints)
        self.skipped += skipped
        if not len(block):
            return
        self._starts.append(self.size)
        self._ids.append(block.start if block.ids is None else msgspec.json.encode(block.ids))
        self._lengths.append(lengths(block.vectors))
        self._fingerprints.append(prints)
        self.size += len(block)
        self._search(block, RowFinder(columns))
        self._keep(block, columns)

    def best(self) -> list[list[Id]]:
        """The exact hits of each query."""
        if missing := [name for name in self._filtered if name not in self._seen_columns]:
            raise no_column_error(missing[0], self._seen_columns)
        lists: list[list[Id]] = [[] for _ in self._queries]
        for group in self._groups:
            found = group.search.results().without_overflow()
            for query, ids, count in zip(
                group.queries, found.ids.tolist(), found.counts, strict=True
            ):
                lists[query] = ids[:count]
        return lists

    def items(self) -> Items:
        kept = self._kept.values()
        return Items(
            {item_id: row for row, item_id in enumerate(self._kept)},
            np.array([vector for vector, _ in kept]).reshape(-1, self._queries.shape[1]),
            {name: [fields[name] for _, fields in kept] for name in self._filtered},
        )

    def fingerprints(self) -> NDArray[np.uint64]:
        return np.concatenate(self._fingerprints)

    def health(self) -> Health:
        invalid = [message for _, message in self.skipped]
        return assess_health(
            np.concatenate(self._lengths), self.fingerprints(), invalid, self._ids_at
        )

    def _columns(self, block: VectorTable) -> Columns:
        """Those that filters name, and the content hash. Other metadata is never saved."""
        if not self._filtered and not self._writer:
            return {}
        self._seen_columns.update(block.columns)
        names = self._filtered + [CONTENT_HASH] * (CONTENT_HASH in block.columns)
        return {name: plain(block.columns.get(name) or [None] * len(block)) for name in names}

    def _search(self, block: VectorTable, finder: RowFinder) -> None:
        for group in self._groups:
            if group.filter is not None:
                rows = finder.rows(group.filter)
                group.search.add(block.vectors[rows], ids_of(block, rows))
            elif not group.is_complete:
                group.search.add(block.vectors, block.ids, block.start)

    def _keep(self, block: VectorTable, columns: Columns) -> None:
        wanted = set(self._returned)
        for group in self._groups:
            found = group.search.results()
            wanted.update(found.ids[~np.isnan(found.scores)].tolist())
        self._kept = {item_id: self._kept[item_id] for item_id in self._kept if item_id in wanted}
        if block.ids is None:
            span = range(block.start, block.start + len(block))
            rows = sorted(i - block.start for i in wanted if isinstance(i, int) and i in span)
        else:
            rows = [row for row, item_id in enumerate(block.ids) if item_id in wanted]
        for row, item_id in zip(rows, ids_of(block, rows), strict=True):
            fields = {name: columns[name][row] for name in self._filtered}
            self._kept[item_id] = block.vectors[row].copy(), fields

    def _ids_at(self, rows: Rows) -> list[Id]:
        by_block = defaultdict(list)
        for row in rows.tolist():
            by_block[bisect_right(self._starts, row) - 1].append(row)
        found = {}
        for block, chosen in by_block.items():
            packed, start = self._ids[block], self._starts[block]
            ids = (
                range(packed, 2**63 - 1) if isinstance(packed, int) else msgspec.json.decode(packed)
            )
            found.update({row: ids[row - start] for row in chosen})
        return [found[row] for row in rows.tolist()]
