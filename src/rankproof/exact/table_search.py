"""A running search over blocks read from files, for queries that may each carry a filter."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from rankproof.contract import InvalidInput, Matrix, Request, Results, describe_id
from rankproof.exact.blocks import RunningSearch
from rankproof.exact.filters import (
    Filter,
    RowFinder,
    as_filter,
    by_filter,
    filter_columns,
    no_column_error,
    plain,
)
from rankproof.exact.merging import concatenate
from rankproof.files import VectorTable


class TableSearch:
    def __init__(self, queries: Matrix, filters: list[Filter | None], request: Request) -> None:
        self.queries, self.filters, self.request = queries, filters, request
        self.seen_columns: set[str] = set()
        self._filtered = filter_columns(filters)
        self._groups = [
            (wanted, rows, RunningSearch(queries[rows], request))
            for wanted, rows in by_filter(filters)
        ]

    @classmethod
    def of_queries(cls, queries: VectorTable, request: Request) -> "TableSearch":
        cells = queries.columns.get("filter") or [None] * len(queries)
        filters = [
            None if cell is None else as_filter(cell, f"query {describe_id(query_id)}")
            for cell, query_id in zip(cells, queries.id_list(), strict=True)
        ]
        return cls(queries.vectors, filters, request)

    def add(self, block: VectorTable, progress: Callable[[int, int], None] | None = None) -> None:
        if not len(block) or not self._groups:
            return
        if block.vectors.shape[1] != self.queries.shape[1]:
            raise InvalidInput(
                f"The queries have dimension {self.queries.shape[1]:,}, but the corpus has "
                f"{block.vectors.shape[1]:,}. Are both from the same model?",
                1,
            )
        if self._filtered:
            self.seen_columns.update(block.columns)
            absent = [None] * len(block)
            finder = RowFinder({n: plain(block.columns.get(n, absent)) for n in self._filtered})
            ids = block.id_list()
        for wanted, _, search in self._groups:
            if wanted is None:
                search.add(block.vectors, block.ids, block.start, progress=progress)
            else:
                rows = finder.rows(wanted)
                search.add(block.vectors[rows], [ids[row] for row in rows.tolist()])

    def add_all(
        self, blocks: Iterable[VectorTable], progress: Callable[[int], None] | None = None
    ) -> None:
        """Add each block while the next is being read. `progress` gets the rows done."""
        for block in _read_ahead(iter(blocks)):

            def report(done: int = 1, total: int = 1, block: VectorTable = block) -> None:
                if progress:
                    progress(block.start + block.count * done // total)

            self.add(block, report)
            report()

    def include(self, found: Results, seen_columns: set[str]) -> None:
        """Take in what the same search found in other blocks."""
        self.seen_columns |= seen_columns
        for _, rows, search in self._groups:
            search.include(found.take(rows))

    def so_far(self) -> Results:
        found = concatenate([search.results() for _, _, search in self._groups])
        if len(self._groups) < 2:
            return found
        return found.take(np.concatenate([rows for _, rows, _ in self._groups]).argsort())

    def finish(self) -> Results:
        """The hits, once every block is in. A filter on a column that none had is an error."""
        for name in self._filtered:
            if name not in self.seen_columns:
                raise no_column_error(name, self.seen_columns)
        return self.so_far()


def _read_ahead(blocks: Iterator[VectorTable]) -> Iterator[VectorTable]:
    with ThreadPoolExecutor(1) as reader:
        upcoming = reader.submit(next, blocks, None)
        while (block := upcoming.result()) is not None:
            upcoming = reader.submit(next, blocks, None)
            yield block
