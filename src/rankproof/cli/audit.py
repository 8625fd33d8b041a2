"""`rankproof audit`."""

from pathlib import Path
from typing import Annotated

import typer

from rankproof.cli import options
from rankproof.cli.output import deliver
from rankproof.cli.progress import progress


def audit(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="[CORPUS] QUERIES",
            help="Files of vectors. Leave out CORPUS to use those of an existing collection.",
            show_default=False,
        ),
    ],
    engine: Annotated[
        str | None,
        typer.Option("--engine", metavar="ENGINE", help="Ask this engine for the results."),
    ] = None,
    results: Annotated[
        str | None,
        typer.Option("--results", metavar="FILE", help="Read the results from this file."),
    ] = None,
    engine_options: options.EngineOptions = None,
    k: options.K = 10,
    metric: options.Metric = None,
    threshold: options.Threshold = None,
    min_recall: options.MinRecall = None,
    precision: options.Precision = None,
    labels: options.Labels = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="RUN", help="Save the run here, for diff."),
    ] = None,
    id_column: options.IdColumn = None,
    vector_column: options.VectorColumn = None,
    skip_invalid: options.SkipInvalid = False,
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
    timeout: Annotated[float, typer.Option(help="Seconds for each call to the engine.")] = 60,
    as_json: options.Json = False,
    html: options.Html = None,
) -> None:
    """Judge real results against exact search on your own data."""
    if len(sources) > 2:
        raise typer.BadParameter(
            f"expected a corpus and queries, got {len(sources)} paths. Put a glob in quotes."
        )
    from rankproof import audits
    from rankproof.reports.audit import print_audit

    with progress("Auditing") as report:
        result = audits.audit(
            sources[0] if len(sources) == 2 else None,
            sources[-1],
            results=results,
            engine=engine,
            options=options.key_values(engine_options, "-O"),
            k=k,
            metric=metric and metric.value,  # type: ignore[arg-type]
            threshold=threshold,
            min_recall=min_recall,
            precision=precision,
            labels=options.key_values(labels, "--label"),
            output=output,
            id_column=id_column,
            vector_column=vector_column,
            skip_invalid=skip_invalid,
            on_skip=options.print_skipped,
            memory=memory,
            scheduler=scheduler,
            timeout=timeout,
            progress=report,
        )
    deliver(result, print_audit, as_json, html)
