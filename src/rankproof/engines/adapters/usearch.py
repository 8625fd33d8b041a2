"""USearch: its HNSW graph, or the same index scanned with `exact=True`."""

import math
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np

from rankproof.engines.adapters.base import (
    REPLACES_BY_DELETING,
    Adapter,
    Hits,
    Number,
    name_of,
    one_query,
    pages,
    threads_for,
    unrounded,
)
from rankproof.engines.protocol import Item
from rankproof.extras import require

usearch = require("usearch.index", "usearch")

_METRICS = {
    "cosine": usearch.MetricKind.Cos,
    "dot": usearch.MetricKind.IP,
    "l2": usearch.MetricKind.L2sq,
}
_DTYPES = {
    "float64": usearch.ScalarKind.F64,
    "float32": usearch.ScalarKind.F32,
    "float16": usearch.ScalarKind.F16,
    "bfloat16": usearch.ScalarKind.BF16,
    "int8": usearch.ScalarKind.I8,
}


class Usearch(Adapter):
    title = "USearch"
    version = version("usearch")
    id_type = "int"
    capabilities = ("arrays", "batch", "read", "fetch", "index-proof")
    emulated = REPLACES_BY_DELETING

    def __init__(
        self,
        dim: int | None = None,
        metric: str | None = None,
        index: str = "hnsw",
        dtype: str = "float32",
        path: str | None = None,
        ef: Number = None,
        m: Number = None,
    ) -> None:
        super().__init__()
        self.approximate = self._choose("index", index, ("hnsw", "flat")) == "hnsw"
        self._only_for(index, "hnsw", ef=ef, m=m)
        settings = self._numbers(ef=ef, m=m)
        if path is None:
            self.metric = self._choose("metric", metric or "cosine", _METRICS)
            if dtype == "int8":  # USearch normalises a vector as it quantises it.
                self._choose("with int8, metric", self.metric, ("cosine",))
            # The dtype is always given: the default depends on the CPU.
            self._index = usearch.Index(
                ndim=dim,
                metric=_METRICS[self.metric],
                dtype=_DTYPES[self._choose("dtype", dtype, _DTYPES)],
                connectivity=settings.get("m"),
            )
        else:
            with self._opening(path) as file:
                self._index = usearch.Index.restore(file)
                stored = name_of(self._index.metric_kind, _METRICS)
            self.metric = self._stored_metric(stored, metric)
            self.read_only = True
        self._index.expansion_search = settings.get("ef", self._index.expansion_search)
        self.dim = self._index.ndim
        self.scale = "score^2" if self.metric == "l2" else "1-score"
        kept_as = name_of(self._index.dtype, _DTYPES)
        self._float = np.float64 if kept_as == "float64" else np.float32
        self.precision = "float32" if kept_as == "float64" else kept_as  # Distances are float32.

    def upsert(self, items: Sequence[Item]) -> None:
        ids, vectors = [item[0] for item in items], unrounded([item[1] for item in items])
        self.delete(ids)
        self._index.add(ids, vectors, threads=threads_for(len(ids), every_core=0))

    def delete(self, ids: Sequence[int]) -> None:
        if present := self._present(ids):
            self._index.remove(present)

    def search_many(self, queries: Any, k: int, threshold: float | None = None) -> list[Hits]:
        matrix = unrounded(queries)
        radius = math.inf if threshold is None else threshold
        threads = threads_for(len(matrix) * len(self._index), every_core=0)
        found = self._index.search(matrix, k, radius, exact=not self.approximate, threads=threads)
        rows = [found] if len(matrix) == 1 else [found[row] for row in range(len(matrix))]
        return [row.to_list() for row in rows]

    search = one_query(search_many)

    def read(self) -> Iterator[Item]:
        for ids in pages(np.sort(np.asarray(self._index.keys))):
            yield from self.fetch(ids.tolist())

    def fetch(self, ids: Sequence[int]) -> list[Item]:
        present = self._present(ids)
        vectors = self._index.get(present, self._float) if present else ()
        return list(zip(present, vectors, strict=True))

    def index_used(self) -> bool:
        """The graph is searched unless `exact=True` is passed."""
        return self.approximate

    def _present(self, ids: Sequence[int]) -> list[int]:
        return [key for key, held in zip(ids, self._index.contains(ids), strict=True) if held]
