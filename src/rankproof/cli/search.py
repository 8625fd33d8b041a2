"""`rankproof search`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from rankproof.cli import options
from rankproof.cli.progress import progress


def search(
    corpus: Annotated[str, typer.Argument(help="The vectors: a file, folder, glob or URL.")],
    queries: Annotated[str, typer.Argument(help="The queries, likewise.")],
    k: options.K = 10,
    metric: options.Metric = None,
    threshold: options.Threshold = None,
    buckets: Annotated[
        int | None, typer.Option(metavar="N", help="Rank by floor(score × N), then by id.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE",
            help="Write the hits as .jsonl, .csv, .xlsx, .parquet, .hdf5, .ibin, .ivecs, .trec "
            "or .qrels.",
        ),
    ] = None,
    id_column: options.IdColumn = None,
    vector_column: options.VectorColumn = None,
    skip_invalid: options.SkipInvalid = False,
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Find the true top k for each query."""
    from rankproof import files
    from rankproof.contract import InvalidInput, Request, as_metric
    from rankproof.exact.streaming import block_bytes, search_files
    from rankproof.reports.search import print_hits

    chosen = as_metric(metric or files.stated_metric(corpus) or "cosine")
    Request(chosen, k, threshold, buckets)  # Refuses bad settings before any file is read.
    block = block_bytes(memory)
    reading = files.ReadOptions(
        id_column, vector_column, skip_invalid, chosen, options.print_skipped
    )
    quietly = replace(reading, on_skip=None)
    table = files.read_queries(queries, reading)
    query_ids = table.id_list()
    if output:
        inputs = files.list_shards(corpus) + files.list_shards(queries)
        if output.exists() and any(
            Path(path).exists() and output.samefile(path) for path in inputs
        ):
            raise InvalidInput(
                f"{output}: it is one of the inputs. Write the hits to another file."
            )
        first = next(files.stream_vectors(corpus, quietly, 2**16))
        files.check_writable(output, query_ids, first.ids)

    with progress("Items searched") as report:
        found = search_files(
            *(corpus, table, k, threshold),
            metric=chosen,
            buckets=buckets,
            memory=memory,
            scheduler=scheduler,
            options=reading,
            progress=report,
        )
    if output:
        blocks = files.stream_vectors(corpus, quietly, block)
        files.write_results(output, query_ids, found, metric=chosen, queries=table, corpus=blocks)
        print(
            f"Wrote {output}. Queries: {len(found):,}. Hits: {found.counts.sum():,}.",
            file=sys.stderr,
        )
    if as_json:
        files.write_json(sys.stdout, query_ids, found)
    elif not output:
        print_hits(query_ids, found)
