"""`rankproof diff`."""

from pathlib import Path
from typing import Annotated

import typer

from rankproof.cli import options
from rankproof.cli.output import deliver


def diff(
    before: Annotated[Path, typer.Argument(help="A run saved by audit -o.", show_default=False)],
    after: Annotated[Path, typer.Argument(help="The later run.", show_default=False)],
    allow: Annotated[
        list[str] | None,
        typer.Option(
            "--allow",
            metavar="CAUSE",
            help="Don't fail on this cause: ties, retrieval, scoring, stale, corpus, model, "
            "settings or unknown. Repeatable.",
        ),
    ] = None,
    as_json: options.Json = False,
    html: options.Html = None,
) -> None:
    """Explain why the results of two audits differ. Exits 1 if they do."""
    from rankproof import audits
    from rankproof.reports.diff import print_diff

    allowed = [name.strip() for names in allow or () for name in names.split(",")]
    deliver(audits.diff(before, after, allow=allowed), print_diff, as_json, html)
