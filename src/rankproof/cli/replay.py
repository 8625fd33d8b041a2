"""`rankproof replay`."""

from pathlib import Path
from typing import Annotated

import typer

from rankproof.cli import options
from rankproof.cli.check import Data, read_options
from rankproof.cli.output import deliver
from rankproof.cli.progress import progress


def replay(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run of check or audit.")],
    engine: Annotated[
        str | None,
        typer.Option(
            "--engine", metavar="ENGINE", help="The engine to run. It is never taken from the run."
        ),
    ] = None,
    engine_options: options.EngineOptions = None,
    data: Data = None,
    id_column: options.IdColumn = None,
    vector_column: options.VectorColumn = None,
    skip_invalid: options.SkipInvalid = False,
    as_json: options.Json = False,
) -> None:
    """Repeat a saved run with its own seed and settings, and say what differs."""
    from rankproof.runs.folder import run_kind

    given = options.key_values(engine_options, "-O")
    if engine is None and (given or data):
        raise typer.BadParameter("-O and --data need --engine.")
    if run_kind(run) == "audit":
        from rankproof.audits import replay_audit
        from rankproof.reports.audit import print_audit

        if data:
            raise typer.BadParameter("an audit keeps its own vectors.", param_hint="--data")
        deliver(replay_audit(run, engine, given), print_audit, as_json, None)

    from rankproof.checks.replay import replay_check
    from rankproof.checks.subject import Subject
    from rankproof.reports.check_text import replay_lines
    from rankproof.reports.lines import print_lines

    reading = read_options(id_column, vector_column, skip_invalid)
    subject = None if engine is None else Subject(engine, given, {}, data, reading)
    with progress("replay") as report:
        result = replay_check(run, subject, report)
    deliver(result, lambda done: print_lines(replay_lines(done)), as_json, None)
