"""The one pass over the corpus: search it, measure it, and keep the items that matter."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from rankproof.audits.auditing.corpus import ids_of
from rankproof.audits.auditing.corpus_health import assess_health
from rankproof.audits.auditing.result import Health
from rankproof.audits.row_measures import Floats, Rows, fingerprints, lengths
from rankproof.audits.true_scores import Items
from rankproof.contract import Id, Matrix, Request, Results, Vector
from rankproof.exact.filters import Columns, Filter, filter_columns, plain
from rankproof.exact.table_search import TableSearch
from rankproof.files import Skipped, VectorTable
from rankproof.runs.audit import CONTENT_HASH, Part, RunWriter, encoded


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
    items: dict[Id, tuple[Vector, dict[str, Any]]] = field(default_factory=dict)
    skipped: list[Skipped] = field(default_factory=list)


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
        wanted = self._prune()
        if block.ids is not None:
            rows = [row for row, item_id in enumerate(block.ids) if item_id in wanted]
        else:
            end = block.start + len(block)
            rows = [i - block.start for i in wanted if type(i) is int and block.start <= i < end]
        for row, item_id, vector in zip(
            rows, ids_of(block, rows), block.vectors[rows], strict=True
        ):
            fields = {n: plain(block.columns[n][row]) for n in self._filtered if n in block.columns}
            self.gathered.items[item_id] = vector.copy(), fields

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
        self.gathered.items |= gathered.items
        self._prune()

    def best(self) -> list[list[Id]]:
        """The exact hits of each query."""
        found = self.search.finish().without_overflow()
        return [[hit.id for hit in hits] for hits in found]

    def items(self) -> Items:
        items = self.gathered.items
        vectors = np.array([vector for vector, _ in items.values()])
        return Items(
            {item_id: row for row, item_id in enumerate(items)},
            vectors.reshape(-1, self._question.queries.shape[1]),
            {name: [fields.get(name) for _, fields in items.values()] for name in self._filtered},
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

    def _prune(self) -> set[Id]:
        """Forget the items that are no longer hits, and return the ids that are."""
        found, items = self.search.so_far(), self.gathered.items
        wanted = self._question.returned.union(found.flat_ids.tolist())
        for item_id in items.keys() - wanted:
            del items[item_id]
        return wanted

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
