"""Search a corpus that is read from files, a block at a time."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rankproof.contract import InvalidInput, Metric, Request, Results, as_queries, describe_id
from rankproof.exact.table_search import TableSearch
from rankproof.files import (
    ReadOptions,
    Source,
    VectorTable,
    count_rows,
    read_queries,
    stated_metric,
    stream_vectors,
)

_LARGEST_BLOCK = 2**26  # A larger one is no faster.
_BLOCKS_IN_MEMORY = 16  # With room for parsing, a float64 copy, the codes and the block ahead.


def block_bytes(memory: int | str | None) -> int:
    """The size of block that keeps a streamed search within `memory`: bytes, or such as "2GB"."""
    if memory is None:
        return _LARGEST_BLOCK
    size = re.fullmatch(r"(\d+\.?\d*) *(?:([kmgt])(i?))?b?", str(memory).strip().lower())
    if not size or not float(size[1]):
        raise InvalidInput(f"memory: {memory!r} is not a size, such as 500MB or 2GiB.")
    total = float(size[1]) * (1024 if size[3] else 1000) ** " kmgt".index(size[2] or " ")
    return int(min(max(total / _BLOCKS_IN_MEMORY, 1), _LARGEST_BLOCK))


def search_files(
    corpus: Source,
    queries: Any,
    k: int = 10,
    threshold: float | None = None,
    *,
    metric: Metric | None = None,
    buckets: int | None = None,
    memory: int | str | None = None,
    scheduler: Any = None,
    options: ReadOptions | None = None,
    progress: Callable[[int, int | None], None] | None = None,
) -> Results:
    """Exact search of a file, folder, glob or URL of any size. `queries` is a path or vectors.

    `scheduler` is a Dask client or a scheduler's address. `progress` gets (rows done, rows).
    """
    metric = metric or stated_metric(corpus) or "cosine"
    request, block = Request(metric, k, threshold, buckets), block_bytes(memory)
    options = replace(options or ReadOptions(), metric=metric)
    if isinstance(queries, str | os.PathLike):
        queries = read_queries(queries, options)
    elif not isinstance(queries, VectorTable):
        queries = VectorTable(as_queries(queries, metric, max_dim=options.max_dim))
    search = TableSearch.of_queries(queries, request)
    if scheduler is None:
        total = count_rows(corpus, options) if progress else None
        report = (lambda done: progress(done, total)) if progress else None
        search.add_all(stream_vectors(corpus, options, block), report)
    else:
        from rankproof.exact.cluster import search_on_cluster

        search_on_cluster(search, corpus, options, block, scheduler, progress)
    return search.finish().without_overflow(
        lambda row: f"query {describe_id(queries.id_list()[row])}"
    )
