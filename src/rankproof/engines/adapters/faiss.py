"""Faiss. Cosine is its documented recipe: `normalize_L2`, then the inner product."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from rankproof.engines.adapters.base import (
    REPLACES_BY_DELETING,
    Adapter,
    Allowed,
    Hits,
    Number,
    columns,
    floats,
    one_query,
    pages,
)
from rankproof.engines.protocol import Item
from rankproof.extras import require

faiss = require("faiss", "faiss")

_METRICS = {
    "cosine": faiss.METRIC_INNER_PRODUCT,
    "dot": faiss.METRIC_INNER_PRODUCT,
    "l2": faiss.METRIC_L2,
}
_LOSSLESS = (faiss.IndexFlat, faiss.IndexHNSWFlat, faiss.IndexIVFFlat)
_PADDING = -1


class Faiss(Adapter):
    title = "Faiss"
    version = faiss.__version__
    id_type = "int"
    _core: Any
    _mapped: bool

    def __init__(
        self,
        dim: int | None = None,
        metric: str | None = None,
        index: str = "flat",
        path: str | None = None,
        ef: Number = None,
        m: Number = None,
        nlist: Number = None,
        nprobe: Number = None,
    ) -> None:
        super().__init__()
        self._settings = self._numbers(ef=ef, m=m, nlist=nlist, nprobe=nprobe)
        self.capabilities = ["arrays", "batch", "filter", "index-proof"]
        if path is None:
            self.dim = dim
            self.metric = self._choose("metric", metric or "cosine", _METRICS)
            self._kind = self._choose("index", index, ("flat", "hnsw", "ivf"))
            self._create(rows=0)
        else:
            self._open(path, metric)
        self._only_for(self._kind, "hnsw", ef=ef, m=m)
        self._only_for(self._kind, "ivf", nlist=nlist, nprobe=nprobe)
        self.scale = "score^2" if self.metric == "l2" else "score"
        self.approximate = self._kind != "flat"
        self.emulated = dict(REPLACES_BY_DELETING)
        if self._kind == "hnsw":
            self.emulated["delete"] = "HNSW can't remove a vector, so the adapter rebuilds it"
        if isinstance(self._core, _LOSSLESS):  # Decoded vectors are no ground truth.
            self.capabilities += ["read", "fetch"]

    def upsert(self, items: Sequence[Item]) -> None:
        ids, vectors = columns(items)
        if self.metric == "cosine":
            faiss.normalize_L2(vectors)
        if not self._index.is_trained:
            self._create(len(vectors))
            self._index.train(vectors)
        self.delete(ids)
        self._add(ids, vectors)

    def delete(self, ids: Sequence[int]) -> None:
        gone = self._ids.intersection(ids)
        if not gone:
            return
        if self._kind == "hnsw":
            kept = [item for item in self.read() if item[0] not in gone]
            self._create(len(kept))
            if kept:
                self._add(*columns(kept))
            return
        keys = np.array(list(gone), np.int64)
        self._index.remove_ids(faiss.IDSelectorArray(keys) if self._kind == "ivf" else keys)
        self._ids -= gone

    def search_many(
        self, queries: Any, k: int, threshold: float | None = None, allowed: Allowed = None
    ) -> list[Hits]:
        if not self._index.is_trained:
            return [[] for _ in queries]
        matrix = floats(queries)
        if self.metric == "cosine":
            faiss.normalize_L2(matrix)
        parameters = self._parameters(allowed)
        scores, ids = self._index.search(matrix, k, params=parameters)
        is_hit = ids != _PADDING
        if threshold is not None:
            # A range search has neither order nor k. It only decides which of the top k stay.
            ends, _, inside = self._index.range_search(matrix, threshold, params=parameters)
            for row in range(len(matrix)):
                is_hit[row] &= np.isin(ids[row], inside[ends[row] : ends[row + 1]])
        return [
            list(zip(ids[row, hit].tolist(), scores[row, hit].tolist(), strict=True))
            for row, hit in enumerate(is_hit)
        ]

    search = one_query(search_many)

    def read(self) -> Iterator[Item]:
        for rows in pages(self._rows):
            vectors = self._core.reconstruct_batch(rows)
            ids = [self._index.id_map.at(row) for row in rows.tolist()] if self._mapped else rows
            yield from zip(map(int, ids), vectors, strict=True)

    def fetch(self, ids: Sequence[int]) -> Iterator[Item]:
        for item_id in ids:
            if item_id in self._ids:
                yield item_id, self._index.reconstruct(item_id)

    def index_used(self) -> bool:
        """Faiss has no planner. Only an IVF search that probes every list is a scan."""
        return self._kind != "ivf" or bool(self._lists.nprobe < self._lists.nlist)

    def _create(self, rows: int) -> None:
        metric = _METRICS[self.metric]
        if self._kind == "ivf":
            lists = self._settings.get("nlist", max(1, math.isqrt(rows)))
            index = faiss.IndexIVFFlat(faiss.IndexFlat(self.dim, metric), self.dim, lists, metric)
            index.cp.min_points_per_centroid = 1  # This only silences a warning.
        elif self._kind == "hnsw":
            graph = faiss.IndexHNSWFlat(self.dim, self._settings.get("m", 32), metric)
            index = faiss.IndexIDMap2(graph)
        else:
            index = faiss.IndexIDMap2(faiss.IndexFlat(self.dim, metric))
        self._adopt(index)
        self._ids: set[int] = set()

    def _open(self, path: str, metric: str | None) -> None:
        with self._opening(path) as file:
            index = faiss.read_index(file)
        self._adopt(index)
        self.read_only = True
        self.dim = index.d
        if not isinstance(self._core, _LOSSLESS):
            self.precision = None
        ids = faiss.vector_to_array(index.id_map) if self._mapped else self._rows
        self._ids = set(ids.tolist())
        if self._mapped:  # Only the second kind of map can look a vector up by id.
            self._index = faiss.IndexIDMap2(faiss.IndexFlat(index.d, index.metric_type))
            self._index.index, self._index.id_map = index.index, index.id_map
            self._index.ntotal, self._owner = index.ntotal, index
            self._index.construct_rev_map()
        stored = "l2" if index.metric_type == faiss.METRIC_L2 else None
        if index.metric_type == faiss.METRIC_INNER_PRODUCT:
            stored = metric if metric in ("cosine", "dot") else self._inner_product_metric()
        self.metric = self._stored_metric(stored, metric)

    def _inner_product_metric(self) -> str:
        """A file doesn't say whether it is meant for cosine, but the length of its vectors does."""
        with suppress(RuntimeError):  # Not every index can decode its vectors.
            lengths = np.linalg.norm(self._core.reconstruct_batch(self._rows[:100]), axis=1)
            if len(lengths) and abs(np.median(lengths) - 1) > 0.1:
                return "dot"
        return "cosine"

    def _adopt(self, index: Any) -> None:
        self._index = index
        self._mapped = isinstance(index, faiss.IndexIDMap | faiss.IndexIDMap2)
        self._core = faiss.downcast_index(index.index) if self._mapped else index
        self._lists = faiss.try_extract_index_ivf(self._core)
        if self._lists is not None:
            self._kind = "ivf"
            self._lists.nprobe = self._settings.get("nprobe", self._lists.nprobe)
            self._lists.set_direct_map_type(faiss.DirectMap.Hashtable)
        elif isinstance(self._core, faiss.IndexHNSW):
            self._kind = "hnsw"
            self._core.hnsw.efSearch = self._settings.get("ef", self._core.hnsw.efSearch)
        else:
            exact = isinstance(self._core, faiss.IndexFlat)
            self._kind = "flat" if exact else type(self._core).__name__

    @property
    def _rows(self) -> Any:
        """What the innermost index calls its vectors."""
        if self._lists is None:
            return np.arange(self._index.ntotal)
        lists = self._lists.invlists
        filled = (number for number in range(lists.nlist) if lists.list_size(number))
        ids = [faiss.rev_swig_ptr(lists.get_ids(at), lists.list_size(at)) for at in filled]
        return np.concatenate([np.arange(0), *ids])

    def _add(self, ids: list[int], vectors: Any) -> None:
        self._index.add_with_ids(vectors, np.array(ids, np.int64))
        self._ids.update(ids)

    def _parameters(self, allowed: Allowed) -> Any:
        if allowed is None:
            return None
        selector = faiss.IDSelectorBatch(np.array(allowed, np.int64))
        if self._kind == "hnsw":
            return faiss.SearchParametersHNSW(sel=selector, efSearch=self._core.hnsw.efSearch)
        if self._kind == "ivf":
            return faiss.SearchParametersIVF(sel=selector, nprobe=self._lists.nprobe)
        return faiss.SearchParameters(sel=selector)
