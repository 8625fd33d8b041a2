"""How a command hands over its result."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import typer

_EXIT_STATUS = {"pass": 0, "unchanged": 0, "allowed": 0, "fail": 1, "changed": 1, "inconclusive": 3}


def deliver(result: Any, show: Callable[[Any], None], as_json: bool, html: Path | None) -> NoReturn:
    """Print `result`, write its page if one is wanted, and exit as its verdict says."""
    try:  # The page comes first, since a closed pipe ends the command. Neither loses the other.
        if html is not None:
            from rankproof.reports.html import write_html

            write_html(result, html)
    finally:
        if as_json:
            import msgspec

            typer.echo(msgspec.json.encode(result))
        else:
            show(result)
    raise typer.Exit(_EXIT_STATUS[result.verdict])
