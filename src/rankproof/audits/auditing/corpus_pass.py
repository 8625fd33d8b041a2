"""The one pass over the corpus: search it, measure it, and keep the items that matter."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, chain, compress, count, groupby
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from rankproof.audits.auditing.corpus import ids_of
from rankproof.audits.auditing.corpus_health import assess_health
from rankproof.audits.auditing.result import Health
from rankproof.audits.row_measures import Floats, Rows, fingerprints, lengths
from rankproof.audits.true_scores import Items
from rankproof.contract import Id, Matrix, Request, Results
from rankproof.exact.filters import Columns, Filter, filter_columns, plain
from rankproof.exact.table_search import TableSearch
from rankproof.files import Skipped, VectorTable
from rankproof.runs.audit import CONTENT_HASH, Part, RunWriter, encoded

_DISPLACED_ROOM = 1.25


class Question(NamedTuple):
    queries: Matrix
    filters: list[Filter | None]
    request: Request
    returned: set[Id]
    """The ids that the engine gave."""


class _Measured(NamedTuple):
    """All that stays in memory of a block."""

    ids: bytes | range
    """As JSON, which is a fraction of a list's size."""
    lengths: Floats
    fingerprints: NDArray[np.uint64]


@dataclass
class Gathered:
    """What a pass has gathered, apart from the exact hits. A cluster's workers send this back."""

    blocks: list[_Measured] = field(default_factory=list)
    items: list[Items] = field(default_factory=list)
    """The hits of each block, some of which a later block has displaced."""
    skipped: list[Skipped] = field(default_factory=list)


def _taken(ids: list[Id], rows: list[int], vectors: Matrix, columns: Columns) -> Items:
    values = {name: plain([column[row] for row in rows]) for name, column in columns.items()}
    return Items(dict(zip(ids, count())), vectors[rows], values)


class CorpusPass:
    def __init__(self, question: Question) -> None:
        self._question = question
        self._filtered = filter_columns(question.filters)
        self.search = TableSearch(question.queries, question.filters, question.request)
        self.gathered = Gathered()

    @property
    def size(self) -> int:
        return sum(len(block.lengths) for block in self.gathered.blocks)

    def add(self, block: VectorTable, writer: RunWriter | None = None) -> None:
        with ThreadPoolExecutor(1) as helper:  # Writing waits on the disk, and searching doesn't.
            measuring = helper.submit(self._measure, block, writer)
            self.search.add(block)
            measuring.result()
        wanted = self._wanted()
        if block.ids is not None:
            rows = list(compress(count(), map(wanted.__contains__, block.ids)))
        else:
            end = block.start + len(block)
            rows = [i - block.start for i in wanted if type(i) is int and block.start <= i < end]
        absent = [None] * len(block)
        columns = {name: block.columns.get(name, absent) for name in self._filtered}
        self._keep([_taken(ids_of(block, rows), rows, block.vectors, columns)], wanted)

    def save(self, block: VectorTable, writer: RunWriter, prints: NDArray[np.uint64]) -> None:
        """Of the metadata, only the content hash and the columns that filters name are kept."""
        names = {*self._filtered, CONTENT_HASH} & block.columns.keys()
        columns: Columns = {name: plain(block.columns[name]) for name in sorted(names)}
        skipped = [(row.id, row.message) for row in block.skipped]
        writer.add(Part(block.ids, block.start, columns, skipped), block.vectors, prints)

    def include(self, found: Results, columns: set[str], gathered: Gathered) -> None:
        """Take in `pass_over_shard` of the next shard."""
        self.search.include(found, columns)
        self.gathered.blocks += gathered.blocks
        self.gathered.skipped += gathered.skipped
        self._keep(gathered.items, self._wanted())

    @cached_property
    def best(self) -> Results:
        """The exact hits, once every block is in."""
        return self.search.finish().without_overflow()

    def items(self) -> Items:
        parts = [part for part in self.gathered.items if part.rows]
        if not parts:
            return Items({}, self._question.queries[:0], {name: [] for name in self._filtered})
        return Items(
            dict(zip(chain.from_iterable(part.rows for part in parts), count())),
            np.concatenate([part.vectors for part in parts]),
            {n: [cell for part in parts for cell in part.columns[n]] for n in self._filtered},
        )

    def fingerprints(self) -> NDArray[np.uint64]:
        return np.concatenate([block.fingerprints for block in self.gathered.blocks])

    def health(self) -> Health:
        sizes = np.concatenate([block.lengths for block in self.gathered.blocks])
        invalid = [row.message for row in self.gathered.skipped]
        return assess_health(sizes, self.fingerprints(), invalid, self._ids_at)

    def _measure(self, block: VectorTable, writer: RunWriter | None) -> None:
        prints = fingerprints(block.vectors)
        if writer:
            self.save(block, writer, prints)
        self.gathered.skipped += block.skipped
        if len(block):
            span = range(block.start, block.start + len(block))
            ids = span if block.ids is None else encoded(block.ids)
            self.gathered.blocks.append(_Measured(ids, lengths(block.vectors), prints))

    def _wanted(self) -> set[Id]:
        return self._question.returned.union(self.search.so_far().flat_ids.tolist())

    def _keep(self, items: list[Items], wanted: set[Id]) -> None:
        """Displaced items are forgotten once they are many, so that copying stays linear."""
        parts = self.gathered.items
        parts += items
        if sum(len(part.rows) for part in parts) > _DISPLACED_ROOM * len(wanted):
            for at, part in enumerate(parts):
                kept = {item: row for item, row in part.rows.items() if item in wanted}
                parts[at] = _taken(list(kept), list(kept.values()), part.vectors, part.columns)

    def _ids_at(self, rows: Rows) -> list[Id]:
        blocks = self.gathered.blocks
        starts = list(accumulate((len(block.lengths) for block in blocks), initial=0))
        found = {}
        for at, chosen in groupby(sorted(rows.tolist()), lambda row: bisect_right(starts, row) - 1):
            packed = blocks[at].ids
            ids: Sequence[Id] = packed if isinstance(packed, range) else msgspec.json.decode(packed)
            found.update({row: ids[row - starts[at]] for row in chosen})
        return [found[row] for row in rows.tolist()]


def pass_over_shard(
    question: Question, blocks: Iterable[VectorTable]
) -> tuple[Results, set[str], Gathered]:
    """A worker's pass over its own shard."""
    corpus_pass = CorpusPass(question)
    for block in blocks:
        corpus_pass.add(block)
    return corpus_pass.search.so_far(), corpus_pass.search.seen_columns, corpus_pass.gathered
