"""Asking an engine within a budget, and keeping what it answered."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rankproof.contract import Id, SetupError, describe_id
from rankproof.engines import Engine, Refusal, Store
from rankproof.formulas.measures import Array
from rankproof.formulas.table import Metadata, Side, Table

MOST_CANDIDATES = 1000
"""In one search call."""
RESERVE = 12
"""Calls kept for fresh queries, ties and zero vectors."""
Hits = list[tuple[int, float]]
"""Positions among the candidates, and their scores, in the order returned."""


@dataclass
class Batch:
    """Each query is to be scored against the candidates."""

    queries: Array
    candidates: Array
    metadata: Sequence[Metadata] | None = None


class Recorder:
    """Writes to a new scratch collection for each batch."""

    def __init__(self, engine: Engine, dim: int, budget: int) -> None:
        self.engine = engine
        self.dim = dim
        self.budget = budget
        self.calls = 0
        self.rows_written = 0
        self.width = MOST_CANDIDATES
        """The most hits that the engine gives at once."""
        self.refusal = ""
        """Why the engine last refused."""
        self._lists: list[tuple[Array, Array, Sequence[Metadata] | None, Hits, bool]] = []

    @property
    def calls_left(self) -> int:
        return self.budget - self.calls

    def cost(self, batch: Batch) -> int:
        pieces = -(-len(batch.candidates) // self.width)
        return max(pieces, len(batch.queries)) + pieces * (not self.engine.traits.stateless)

    def ask(self, batch: Batch, *, held_out: bool = False) -> int:
        """Record the answers, and return how many rows they hold."""
        answers = list(self.answers(batch))
        for query, piece, hits in answers:
            self.record(query, piece, hits, held_out)
        return sum(len(hits) for *_, hits in answers)

    def answers(self, batch: Batch) -> Iterator[tuple[Array, Batch, Hits]]:
        """If the candidates don't fit one call, each piece of them gets a share of the queries."""
        starts = range(0, len(batch.candidates), self.width)
        for turn, start in enumerate(starts):
            rows = slice(start, start + self.width)
            queries = batch.queries[turn % len(batch.queries) :: len(starts)]
            piece = Batch(queries, batch.candidates[rows], batch.metadata and batch.metadata[rows])
            for query, hits in zip(queries, self.search(piece), strict=False):
                if hits is not None:
                    yield query, piece, hits

    def record(self, query: Array, batch: Batch, hits: Hits, held_out: bool = False) -> None:
        if hits:
            self._lists.append((query, batch.candidates, batch.metadata, hits, held_out))

    def search(self, batch: Batch, numbers: Sequence[int] | None = None) -> list[Hits | None]:
        """An answer for each query that the budget allows, or None where it was refused.

        The ids of the candidates sort as `numbers` do.
        """
        opening = not self.engine.traits.stateless  # A new store is searched to prove it empty.
        if self.calls_left <= opening:
            return []
        as_id = int if self.engine.traits.id_type == "int" else "p{:07d}".format
        ids = [as_id(number + 1) for number in numbers or range(len(batch.candidates))]
        items = list(zip(ids, batch.candidates, *filter(None, [batch.metadata]), strict=False))
        positions = {each: at for at, each in enumerate(ids)}
        self.calls += opening
        try:
            with self.engine.open(self.dim) as store:
                store.upsert(items)
                self.rows_written += len(items)
                return self._search_each(store, batch.queries, len(items), positions)
        except Refusal as refusal:
            self.refusal = str(refusal)
            return [None] * len(batch.queries)

    def _search_each(
        self, store: Store, queries: Array, k: int, positions: Mapping[Id, int]
    ) -> list[Hits | None]:
        answers: list[Hits | None] = []
        for query in queries[: self.calls_left]:
            self.calls += 1
            try:
                found = store.search(query, k)
            except Refusal as refusal:
                self.refusal = str(refusal)
                answers.append(None)
                if not any(answers) and len(queries) > 4:
                    break
            else:
                answers.append(self._hits(found, positions))
        return answers

    def _hits(self, found: list[Any], positions: Mapping[Id, int]) -> Hits:
        return [(positions[i], np.nan if s is None else s) for i, s in found if i in positions]

    def table(self) -> tuple[Table, Array]:
        """Everything recorded, and which rows are held out."""
        starts: dict[int, int] = {}
        matrices, rows, metadata, total = [], [], [], 0
        for _, candidates, cells, hits, _ in self._lists:
            if id(candidates) not in starts:
                starts[id(candidates)], total = total, total + len(candidates)
                matrices.append(candidates)
            rows += [starts[id(candidates)] + at for at, _ in hits]
            metadata += [cells[at] if cells else {} for at, _ in hits]
        lists = np.repeat(np.arange(len(self._lists)), [len(each[3]) for each in self._lists])
        q = Side.of(np.array([each[0] for each in self._lists]))
        c = Side.of(np.concatenate(matrices))
        table = Table(
            Side(q.matrix, q.rows[lists]),
            Side(c.matrix, c.rows[rows]),
            np.array([score for each in self._lists for _, score in each[3]]),
            lists,
            metadata if any(metadata) else None,
        )
        return table, np.array([each[4] for each in self._lists])[lists]


Lookup = Callable[[list[Id]], dict[Id, tuple[Array, Metadata]]]
"""The vector and the metadata of each id that is known."""


class ReadOnlyRecorder(Recorder):
    """Only the queries of a batch reach the engine. The candidates are whatever it returns."""

    def __init__(self, engine: Engine, store: Store, lookup: Lookup, dim: int, budget: int) -> None:
        super().__init__(engine, dim, budget)
        self.width = 200
        self._store = store
        self._lookup = lookup

    def cost(self, batch: Batch) -> int:
        return len(batch.queries)

    def answers(self, batch: Batch) -> Iterator[tuple[Array, Batch, Hits]]:
        for at, query in enumerate(batch.queries[: self.calls_left]):
            self.calls += 1
            try:
                found = self._store.search(query, self.width)
            except Refusal as refusal:
                self.refusal = str(refusal)
                if not at and len(batch.queries) > 4:
                    return
            else:
                yield query, *self._as_batch(query, found)

    def _as_batch(self, query: Array, found: list[Any]) -> tuple[Batch, Hits]:
        known = self._lookup([each for each, _ in found])
        for each, _ in found:
            if each not in known and each not in (-1, ""):
                raise SetupError(
                    f"{self.engine.traits.name} returned the id {describe_id(each)}, which is not "
                    "in the corpus. Pass the corpus that it holds."
                )
        vectors = np.array([vector for vector, _ in known.values()], np.float64)
        batch = Batch(query[None], vectors.reshape(-1, self.dim), [m for _, m in known.values()])
        return batch, self._hits(found, {each: at for at, each in enumerate(known)})
