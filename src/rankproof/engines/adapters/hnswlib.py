"""hnswlib: its HNSW `Index`, and its brute-force `BFIndex`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import numpy as np

from rankproof.engines.adapters.base import (
    Adapter,
    Allowed,
    Hits,
    Number,
    columns,
    floats,
    one_query,
    threads_for,
)
from rankproof.engines.protocol import Item
from rankproof.extras import require

hnswlib = require("hnswlib", "hnswlib")

_SPACES = {"cosine": "cosine", "dot": "ip", "l2": "l2"}
_FLAT_BYTES = 2**31  # A BFIndex can't grow. It reserves this much, and touches only what it fills.


class Hnswlib(Adapter):
    title = "hnswlib"
    version = version("hnswlib")
    id_type = "int"

    def __init__(
        self,
        dim: int | None = None,
        metric: str = "cosine",
        index: str = "hnsw",
        path: str | None = None,
        ef: Number = None,
        m: Number = None,
    ) -> None:
        super().__init__()
        self.metric = self._choose("metric", metric, _SPACES)
        self.scale = "score^2" if metric == "l2" else "1-score"
        self.approximate = self._choose("index", index, ("hnsw", "flat")) == "hnsw"
        self._only_for(index, "hnsw", ef=ef, m=m, path=path)
        settings = self._numbers(ef=ef, m=m)
        self.capabilities = ["arrays", "batch"]
        self.dim = dim
        if not self.approximate:
            self._start_flat()
            self.emulated = {  # The first of these also rules out its filter.
                "k": "BFIndex crashes the process if it can't fill a list",
                "delete": "deleting can corrupt a BFIndex, so the adapter rebuilds it",
            }
            return
        self.capabilities += ["filter", "read", "fetch", "index-proof"]
        if path is None:
            self._index = hnswlib.Index(_SPACES[metric], dim)
            self._index.init_index(1, M=settings.get("m", 16))
        else:
            with self._opening(path) as file:
                # The loader takes any dimension on trust. The header has the offsets that fix it.
                label_at, vector_at = np.fromfile(file, np.uint64, 6)[4:].tolist()
                self.dim = (label_at - vector_at) // 4
                if not 0 < self.dim < 2**20:
                    raise ValueError("it is not an hnswlib index.")
                self._index = hnswlib.Index(_SPACES[metric], self.dim)
                self._index.load_index(file)
            self.read_only = True
        self._index.set_ef(settings.get("ef", self._index.ef))

    def upsert(self, items: Sequence[Item]) -> None:
        ids, vectors = columns(items)
        if not self.approximate:
            self._index.add_items(vectors, ids)
            self._flat_rows.update(zip(ids, vectors, strict=True))
            return
        needed = self._index.element_count + len(ids)
        if needed > self._index.max_elements:
            self._index.resize_index(max(needed, 2 * self._index.max_elements))
        self._index.add_items(vectors, ids, num_threads=threads_for(len(ids), every_core=-1))

    def delete(self, ids: Sequence[int]) -> None:
        if not self.approximate:
            gone = set(ids)
            kept = [item for item in self._flat_rows.items() if item[0] not in gone]
            self._start_flat()
            if kept:
                self.upsert(kept)
            return
        for item_id in ids:
            with suppress(RuntimeError):  # The id is absent, which must not stop the others.
                self._index.mark_deleted(item_id)

    def search_many(self, queries: Any, k: int, allowed: Allowed = None) -> list[Hits]:
        if not self.approximate:
            k = min(k, self._index.get_current_count())
        keep = None if allowed is None else set(allowed).__contains__
        ids, scores = self._index.knn_query(floats(queries), k, filter=keep)
        return [
            list(zip(*row, strict=True)) for row in zip(ids.tolist(), scores.tolist(), strict=True)
        ]

    search = one_query(search_many)

    def read(self) -> Iterator[Item]:
        return self.fetch(sorted(self._index.get_ids_list()))

    def fetch(self, ids: Sequence[int]) -> Iterator[Item]:
        for item_id in ids:
            with suppress(RuntimeError):  # Absent, or marked as deleted.
                yield item_id, floats(self._index.get_items([item_id])[0])

    def index_used(self) -> bool:
        """The graph is the only way in which an `Index` can search."""
        return True

    def _start_flat(self) -> None:
        self._index = hnswlib.BFIndex(_SPACES[self.metric], self.dim)
        self._index.init_index(_FLAT_BYTES // (4 * (self.dim or 0) + 8))
        self._flat_rows: dict[int, Any] = {}
