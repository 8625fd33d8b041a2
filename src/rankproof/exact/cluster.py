"""Search on a Dask cluster: each worker reads its own shards and returns only their top-k.

Scores don't depend on what else is in a shard, so merging gives one process's result, bit for
bit. Tasks are pure, so Dask simply reruns those of a worker that dies.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from rankproof.contract import Matrix, Request, Results, SetupError
from rankproof.exact.filters import Filter
from rankproof.exact.table_search import TableSearch
from rankproof.extras import require
from rankproof.files import (
    ReadOptions,
    Shard,
    Skipped,
    Source,
    list_shards,
    plan_shards,
    stream_shard,
    survey_shard,
)
from rankproof.files.sources import is_local, shown
from rankproof.files.vectors import no_vectors_error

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
    distributed, dask = require("distributed", "dask"), require("dask", "dask")
    # A worker has a working directory of its own.
    paths = [str(Path(path).absolute()) if is_local(path) else path for path in list_shards(corpus)]
    remote = replace(options, on_skip=None)
    with ExitStack() as stack:
        client = (
            stack.enter_context(_connect(scheduler)) if isinstance(scheduler, str) else scheduler
        )
        try:
            client.wait_for_workers(1, _WORKER_SECONDS)
            surveys = client.map(survey_shard, paths, options=remote, pure=False)
            shards = plan_shards(_in_order(surveys), remote)
            # As part of the graph, and not scattered, the queries survive the loss of any worker.
            question = dask.delayed((search.queries, search.filters), traverse=False)
            task = dask.delayed(_search_shard, pure=False)
            tasks = [task(question, search.request, s, remote, block_bytes) for s in shards]
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                futures = client.compute(tasks)
            total, left_out = sum(shard.rows for shard in shards), []
            for shard, (found, columns, skipped) in zip(shards, _in_order(futures), strict=True):
                search.include(found, columns)
                left_out += skipped
                for row in skipped if options.on_skip else ():
                    options.on_skip(row)  # type: ignore[misc]
                if progress:
                    progress(shard.start + shard.rows, total)
        except (distributed.KilledWorker, distributed.CancelledError, TimeoutError) as error:
            raise SetupError(f"The Dask cluster couldn't finish the search: {error}") from error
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


def _search_shard(
    question: tuple[Matrix, list[Filter | None]],
    request: Request,
    shard: Shard,
    options: ReadOptions,
    block_bytes: int,
) -> tuple[Results, set[str], list[Skipped]]:
    search = TableSearch(*question, request)
    skipped: list[Skipped] = []
    search.add_all(stream_shard(shard, replace(options, on_skip=skipped.append), block_bytes))
    return search.so_far(), search.seen_columns, skipped
