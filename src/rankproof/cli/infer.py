"""`rankproof infer`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rankproof.cli import options
from rankproof.cli.output import deliver
from rankproof.cli.progress import progress

if TYPE_CHECKING:
    from rankproof.formulas import Inference


def infer(
    source: Annotated[
        str,
        typer.Argument(
            metavar="LOG|ENGINE",
            help="A score log, a results file, or an engine to probe.",
            show_default=False,
        ),
    ],
    dim: Annotated[
        int | None, typer.Option("--dim", help="The dimension of the probes. [default: 32]")
    ] = None,
    emit: Annotated[
        list[Path] | None,
        typer.Option(
            "--emit", metavar="FILE", help="Write a search, as .py or .swift. Repeatable."
        ),
    ] = None,
    against: Annotated[
        str | None,
        typer.Option("--against", metavar="ENGINE", help="Exit 1 if this local search differs."),
    ] = None,
    corpus: Annotated[
        str | None,
        typer.Option(
            "--corpus",
            metavar="FILE",
            help="The vectors behind results or a read-only engine, or examples of metadata.",
        ),
    ] = None,
    queries: Annotated[
        str | None, typer.Option("--queries", metavar="FILE", help="The queries of a results file.")
    ] = None,
    budget: Annotated[int, typer.Option(help="The most search calls to make.")] = 200,
    engine_options: options.EngineOptions = None,
    metric: options.Metric = None,
    id_column: options.IdColumn = None,
    vector_column: options.VectorColumn = None,
    skip_invalid: options.SkipInvalid = False,
    timeout: Annotated[float, typer.Option(help="Seconds for each call to the engine.")] = 15,
    as_json: options.Json = False,
    html: options.Html = None,
) -> None:
    """Recover the formula behind an engine's scores."""
    from rankproof import files, formulas
    from rankproof.reports.infer import inference_json, print_inference

    _check_targets(emit or [], html, [source, against, corpus, queries])
    with progress("infer, search calls") as report:
        result = formulas.infer(
            source,
            dim=dim,
            corpus=corpus,
            queries=queries,
            against=against,
            budget=budget,
            options=options.key_values(engine_options, "-O"),
            metric=metric and metric.value,
            timeout=timeout,
            read_options=files.ReadOptions(
                id_column=id_column,
                vector_column=vector_column,
                skip_invalid=skip_invalid,
                on_skip=options.print_skipped,
            ),
            progress=report,
        )

    def show(found: "Inference") -> None:
        try:  # The code comes first, since a closed pipe ends the command.
            for path in emit or ():
                _write_code(found, path)
        finally:
            if as_json:
                typer.echo(inference_json(found))
            else:
                print_inference(found)

    agreement = None if result.against is None else "pass" if result.against.agrees else "fail"
    deliver(result, show, False, html, verdict=agreement)


def _check_targets(code: list[Path], page: Path | None, inputs: list[str | None]) -> None:
    """Before any work is done, and so that no input is written over."""
    from rankproof.formulas.emission import SUFFIXES

    read = {
        Path(name).resolve() for each in inputs if each for name in (each, each.rpartition(":")[0])
    }
    for flag, path in [("--emit", each) for each in code] + ([("--html", page)] if page else []):
        if flag == "--emit" and path.suffix not in SUFFIXES:
            raise typer.BadParameter(f"{path} ends in neither .py nor .swift.", param_hint=flag)
        if path.resolve() in read:
            raise typer.BadParameter(f"{path} is an input of this command.", param_hint=flag)


def _write_code(result: "Inference", path: Path) -> None:
    from rankproof.files import atomic_write
    from rankproof.formulas.emission import SUFFIXES, emit

    if result.verdict == "unknown":
        print(f"{path} was not written: no formula explains every row.", file=sys.stderr)
        return
    with atomic_write(path) as temporary:
        Path(temporary).write_text(emit(result, SUFFIXES[path.suffix]), encoding="utf-8")
    caveat = ", with one of the formulas that fit" * (result.verdict == "ambiguous")
    print(f"Wrote {path}{caveat}.", file=sys.stderr)
