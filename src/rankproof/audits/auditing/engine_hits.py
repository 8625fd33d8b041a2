"""Get an engine's answers: load it with the corpus first, unless it already holds its data."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rankproof.audits.auditing.corpus import Corpus, ids_of
from rankproof.contract import Id, Matrix, Request, SetupError
from rankproof.engines import Capability, Engine, Refusal, Store, Traits
from rankproof.exact.filters import Filter, RowFinder, by_filter, plain
from rankproof.files import VectorTable

Listed = list[tuple[Id, float | None]]
_BATCH = 256


@dataclass
class Replies:
    lists: list[Listed]
    refusals: dict[int, str] = field(default_factory=dict)
    scanned: bool = False
    """The engine says that it used no index, where one was to be expected."""


@dataclass
class Interview:
    engine: Engine
    corpus: Corpus
    queries: Matrix
    filters: list[Filter | None]
    request: Request
    progress: Callable[[int, int], None]

    def __post_init__(self) -> None:
        self._traits: Traits = self.engine.traits
        self._replies = Replies([[] for _ in self.queries])
        self._names: dict[Id, Id] = {}
        """The corpus's id for each id that the engine was given in its place."""
        self._asked = 0
        self._used_index: set[bool] = set()

    def of_collection(self, store: Store) -> Replies:
        """Only search: nothing here can write."""
        can_filter = Capability.WHERE in self._traits.capabilities
        allowed = self._allowed() if any(self.filters) and not can_filter else None
        for group, (wanted, rows) in enumerate(by_filter(self.filters)):
            how = {"allowed": allowed[group]} if allowed else {"where": wanted}
            self._ask(store, rows, how if wanted else {})
        return self._finished()

    def of_new_store(self) -> Replies:
        groups, dim = by_filter(self.filters), self.queries.shape[1]
        if self._traits.stateless:  # A function is handed just the candidates that pass.
            for wanted, rows in groups:
                with self.engine.open(dim) as store:
                    self._load(store, wanted)
                    self._ask(store, rows, {})
            return self._finished()
        allowed = self._allowed() if any(self.filters) else []
        with self.engine.open(dim) as store:
            self._load(store, None)
            aliases = {item_id: alias for alias, item_id in self._names.items()} if allowed else {}
            for group, (wanted, rows) in enumerate(groups):
                ids = [aliases.get(item, item) for item in allowed[group]] if wanted else None
                self._ask(store, rows, {} if ids is None else {"allowed": ids})
        return self._finished()

    def _allowed(self) -> list[list[Id]]:
        """The ids that pass each distinct filter."""
        if Capability.FILTER not in self._traits.capabilities:
            raise SetupError(
                f"The queries carry filters, and {self._traits.name} takes none. Give its search "
                "an `allowed` or `where` parameter, or audit its results from a file."
            )
        groups = by_filter(self.filters)
        allowed: list[list[Id]] = [[] for _ in groups]
        for block in self.corpus.blocks():
            finder = _finder(block, [wanted for wanted, _ in groups])
            for ids, (wanted, _) in zip(allowed, groups, strict=True):
                ids += ids_of(block, finder.rows(wanted)) if wanted else ()
        return allowed

    def _load(self, store: Store, wanted: Filter | None) -> None:
        self._names = {}
        for block in self.corpus.blocks():
            ids, vectors = block.id_list(), block.vectors
            if wanted:
                rows = _finder(block, [wanted]).rows(wanted)
                ids, vectors = ids_of(block, rows), vectors[rows]
            if not ids:
                continue
            if vectors.dtype.kind != "f":
                vectors = vectors.astype(np.result_type(vectors, np.float32))
            store.upsert(list(zip(self._aliases(ids), vectors, strict=True)))

    def _aliases(self, ids: list[Id]) -> list[Id]:
        """Ids of the type that the engine takes: text, or integers counting from 0."""
        if self._traits.id_type == "str" and isinstance(ids[0], str):
            return ids
        first = len(self._names)
        numbers: list[Id] = list(range(first, first + len(ids)))
        aliases = numbers if self._traits.id_type == "int" else [str(item) for item in ids]
        self._names.update(zip(aliases, ids, strict=True))
        return aliases  # type: ignore[return-value]

    def _ask(self, store: Store, rows: list[int], how: dict[str, Any]) -> None:
        k, threshold, traits = self.request.k, self.request.threshold, self._traits
        takes_threshold = threshold is not None and Capability.THRESHOLD in traits.capabilities
        cut = traits.scale.report(threshold) if takes_threshold else None
        step = _BATCH if Capability.BATCH in traits.capabilities and not how else 1
        for start in range(0, len(rows), step):
            batch = rows[start : start + step]
            queries = self.queries[batch].astype(np.result_type(self.queries, np.float32))
            try:
                if step > 1:
                    answers = store.search_many(queries, k, cut)
                else:
                    answers = [store.search(queries[0], k, cut, **how)]
            except Refusal as refusal:
                self._replies.refusals |= dict.fromkeys(batch, str(refusal))
                answers = []
            if answers and not start and self._seeks_proof():
                self._used_index.add(store.index_used())
            for query, hits in zip(batch, answers, strict=False):
                self._replies.lists[query] = [(self._names.get(i, i), score) for i, score in hits]
            self._asked += len(batch)
            self.progress(self._asked, len(self.queries))

    def _seeks_proof(self) -> bool:
        """One use of the index is enough: a narrow filter may rightly be served by a scan."""
        traits = self._traits
        can_tell = Capability.INDEX_PROOF in traits.capabilities
        return can_tell and (traits.approximate or traits.read_only) and not any(self._used_index)

    def _finished(self) -> Replies:
        self._replies.scanned = self._used_index == {False}
        refusals = self._replies.refusals
        if len(refusals) == len(self.queries):
            raise SetupError(f"{self._traits.name} refused every query. {refusals[0]}")
        return self._replies


def _finder(block: VectorTable, filters: list[Filter | None]) -> RowFinder:
    names = {name for wanted in filters for name in wanted or ()} & block.columns.keys()
    return RowFinder({name: plain(block.columns[name]) for name in names})
