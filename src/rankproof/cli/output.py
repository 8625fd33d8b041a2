"""How a command hands over its result."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import typer

_EXIT_STATUS = {
    **dict.fromkeys(("pass", "unchanged", "allowed", "exact", "approximate"), 0),
    **dict.fromkeys(("fail", "changed"), 1),
    **dict.fromkeys(("inconclusive", "ambiguous", "unknown"), 3),
}


def deliver(
    result: Any,
    show: Callable[[Any], None],
    as_json: bool,
    html: Path | None,
    verdict: str | None = None,
) -> NoReturn:
    """Print `result`, write its page if one is wanted, and exit as `verdict`, or its own, says."""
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
    raise typer.Exit(_EXIT_STATUS[verdict or result.verdict])
