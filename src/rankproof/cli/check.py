"""`rankproof check`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from rankproof.cli import options
from rankproof.cli.output import deliver
from rankproof.cli.progress import progress


class ContractName(StrEnum):
    STRICT = "strict"
    CORE = "core"


def _option(*names: str, metavar: str, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


Data = Annotated[
    str | None, _option("--data", metavar="CORPUS", help="Also judge it on your own vectors.")
]


def _list_checks(wanted: bool) -> None:
    if wanted:
        from rankproof.checks import CHECKS

        for one in CHECKS:
            print(f"{one.id:<26}{one.kind:<10}{one.promise}")
        raise typer.Exit


def check(
    engines: Annotated[
        list[str],
        typer.Argument(
            metavar="ENGINE...",
            help="A built-in name, file.py:name, module:name or exec:COMMAND.",
            show_default=False,
        ),
    ],
    contract: Annotated[
        ContractName, typer.Option(help="core fails on wrong results only.")
    ] = ContractName.STRICT,
    only: Annotated[
        list[str] | None, _option("--only", metavar="CHECK", help="Run this check. Repeatable.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Chooses the random cases.")] = 0,
    engine_options: options.EngineOptions = None,
    metric: options.Metric = None,
    dim: options.Dim = None,
    precision: options.Precision = None,
    scale: Annotated[
        str | None,
        _option(
            "--scale",
            metavar="NAME",
            help="What it reports: score, -score, 1-score, (1+score)/2 or score^2.",
        ),
    ] = None,
    id_type: Annotated[
        str | None, _option("--id-type", metavar="str|int", help="The ids that the engine takes.")
    ] = None,
    min_recall: options.MinRecall = None,
    guard: Annotated[bool, typer.Option("--guard", help="Check it behind the guard.")] = False,
    data: Data = None,
    k: Annotated[int, typer.Option("-k", help="Hits per query on --data.")] = 10,
    threshold: options.Threshold = None,
    id_column: options.IdColumn = None,
    vector_column: options.VectorColumn = None,
    skip_invalid: options.SkipInvalid = False,
    timeout: Annotated[float, typer.Option(help="Seconds for each call to the engine.")] = 15.0,
    labels: options.Labels = None,
    output: Annotated[
        Path | None, _option("-o", "--output", metavar="RUN", help="Save the run here, for replay.")
    ] = None,
    as_json: options.Json = False,
    junit: Annotated[
        Path | None, _option("--junit", metavar="FILE", help="Also write JUnit XML.")
    ] = None,
    html: options.Html = None,
    list_checks: Annotated[
        bool,
        typer.Option(
            "--list", callback=_list_checks, is_eager=True, help="List the checks and exit."
        ),
    ] = False,
) -> None:
    """Test a search against the contract, and show the smallest input that breaks it."""
    from rankproof.checks.api import run_checks, settings_for
    from rankproof.checks.report import Comparison
    from rankproof.checks.subject import Subject
    from rankproof.contract import SetupError
    from rankproof.reports.check_matrix import matrix_lines
    from rankproof.reports.check_text import check_lines
    from rankproof.reports.lines import print_lines
    from rankproof.runs.folder import require_free

    if output:
        require_free(output)
    given = options.key_values(engine_options, "-O")
    facts = options.key_values(labels, "--label")
    reading = read_options(id_column, vector_column, skip_invalid)
    reports = []
    for engine in engines:
        subject = Subject(engine, _options_of(engine, engines, given), facts, data, reading)
        settings = settings_for(
            subject,
            contract=contract.value,
            only=only or (),
            seed=seed,
            metric=metric and metric.value,
            dim=dim,
            precision=precision,
            scale=scale,
            id_type=id_type,
            min_recall=min_recall,
            guard=guard,
            k=k,
            threshold=threshold,
            timeout=timeout,
        )
        try:
            with progress(f"check {subject.name!r}") as report:
                reports.append(run_checks(subject, settings, report))
        except SetupError as error:  # The other engines' results are still worth having.
            print(f"error: {error}", file=sys.stderr)
    if not reports:
        raise typer.Exit(2)
    several = len(engines) > 1
    result = Comparison.of(reports) if several else reports[0]
    lines: Any = matrix_lines if several else check_lines
    try:
        deliver(result, lambda done: print_lines(lines(done)), as_json, None)
    finally:
        _write_files(result, reports, output, junit, html)
        if len(reports) < len(engines):
            raise typer.Exit(2)


def read_options(id_column: str | None, vector_column: str | None, skip: bool) -> dict[str, Any]:
    return {
        "id_column": id_column,
        "vector_column": vector_column,
        "skip_invalid": skip,
        "on_skip": options.print_skipped,
    }


def _options_of(engine: str, engines: list[str], given: dict[str, str]) -> dict[str, str]:
    """`faiss.index=hnsw` is for one of the engines; a plain key is for all of them."""
    owners = {key: key.rpartition(".")[0] for key in given}
    shared = {key: value for key, value in given.items() if owners[key] not in engines}
    own = {key.rpartition(".")[2]: value for key, value in given.items() if owners[key] == engine}
    return shared | own


def _write_files(
    result: Any, reports: list[Any], output: Path | None, junit: Path | None, html: Path | None
) -> None:
    if output:  # First, since the other files may be meant to go inside it.
        from rankproof.checks.replay import save_run

        save_run(output, result)
    if junit:
        from rankproof.reports.junit import write_junit

        write_junit(reports, junit)
    if html:
        from rankproof.reports.html import write_html

        write_html(reports, html)
