"""Search on a Dask cluster: each worker reads its own shards and returns only their top-k.

Scores don't depend on what else is in a shard, so merging gives one process's result, bit for
bit. Tasks are pure, so Dask simply reruns those of a worker that dies.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from rankproof.contract import Results, SetupError
from rankproof.exact.table_search import TableSearch
from rankproof.extras import require
from rankproof.files import (
    ReadOptions,
    Shard,
    Skipped,
    Source,
    VectorTable,
    list_shards,
    plan_shards,
    stream_shard,
    survey_shard,
)
from rankproof.files.sources import is_local, shown
from rankproof.files.vectors import no_vectors_error

Outcome = TypeVar("Outcome")
_CONNECT_SECONDS = 5
_WORKER_SECONDS = 60


def search_on_cluster(
    search: TableSearch,
    corpus: Source,
    options: ReadOptions,
    block_bytes: int,
    scheduler: Any,
    progress: Callable[[int, int | None], None] | None,
) -> None:
    """Add every shard of `corpus` to `search`."""
    question = search.queries, search.filters, search.request
    for found in map_shards(_search, question, corpus, options, block_bytes, scheduler, progress):
        search.include(*found)


def _search(question: Any, blocks: Iterator[VectorTable]) -> tuple[Results, set[str]]:
    search = TableSearch(*question)
    search.add_all(blocks)
    return search.so_far(), search.seen_columns


def map_shards(
    work: Callable[[Any, Iterator[VectorTable]], Outcome],
    payload: Any,
    corpus: Source,
    options: ReadOptions,
    block_bytes: int,
    scheduler: Any,
    progress: Callable[[int, int | None], None] | None,
) -> Iterator[Outcome]:
    """Have the workers run `work(payload, a shard's blocks)`, and yield in shard order."""
    distributed, dask = require("distributed", "dask"), require("dask", "dask")
    # A worker has a working directory of its own.
    paths = [str(Path(path).absolute()) if is_local(path) else path for path in list_shards(corpus)]
    remote = replace(options, on_skip=None)
    with _connect(scheduler) if isinstance(scheduler, str) else nullcontext(scheduler) as client:
        try:
            client.wait_for_workers(1, _WORKER_SECONDS)
            surveys = client.map(survey_shard, paths, options=remote, pure=False)
            shards = plan_shards(_in_order(surveys), remote)
            # As part of the graph, and not scattered, the payload survives the loss of any worker.
            shared = dask.delayed(payload, traverse=False)
            task = dask.delayed(partial(_run_on_shard, work, remote, block_bytes), pure=False)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                futures = client.compute([task(shared, shard) for shard in shards])
            total, left_out = sum(shard.rows for shard in shards), []
            for shard, (outcome, skipped) in zip(shards, _in_order(futures), strict=True):
                left_out += skipped
                if options.on_skip:
                    for row in skipped:
                        options.on_skip(row)
                if progress:
                    progress(shard.start + shard.rows, total)
                yield outcome
        except (distributed.KilledWorker, distributed.CancelledError, TimeoutError) as error:
            raise SetupError(f"The Dask cluster couldn't finish: {error}") from error
    if len(left_out) == total:
        raise no_vectors_error(corpus, left_out[0])


def _connect(address: str) -> Any:
    client = require("distributed", "dask").Client
    try:
        return client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SetupError(f"No Dask scheduler answers at {shown(address)}.") from error


def _in_order(futures: list[Any]) -> Iterator[Any]:
    """Shard order makes the first error the same as in one process. Each result is then freed."""
    futures.reverse()
    try:
        while futures:
            yield futures.pop().result()
    finally:
        futures.clear()


def _run_on_shard(
    work: Callable[[Any, Iterator[VectorTable]], Outcome],
    options: ReadOptions,
    block_bytes: int,
    payload: Any,
    shard: Shard,
) -> tuple[Outcome, list[Skipped]]:
    skipped: list[Skipped] = []
    blocks = stream_shard(shard, replace(options, on_skip=skipped.append), block_bytes)
    return work(payload, blocks), skipped
