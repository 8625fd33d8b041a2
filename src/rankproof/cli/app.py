"""The `rankproof` command."""

import os
import signal
import sys
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Annotated

import typer

from rankproof import __version__

COMMANDS = ("search", "check", "infer", "audit", "diff", "replay", "export")
"""Each is a module of this package, holding a function of the same name."""


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"rankproof {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Exact vector search, and proof of whether your own search ranks correctly.

    Exit status: 0 passed, 1 failed, 2 bad input or set-up, 3 inconclusive.
    """


def _piped(command: Callable[..., None]) -> Callable[..., None]:
    """End as shell tools do when the reader has gone. Typer would exit 1, which is a verdict."""

    @wraps(command)
    def run(**arguments: object) -> None:
        try:
            try:
                command(**arguments)
            finally:
                sys.stdout.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(141) from None

    return run


def main() -> None:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,  # They print local variables, which may hold credentials.
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    for name in set(sys.argv[1:2]) & set(COMMANDS) or COMMANDS:
        app.command(name)(_piped(getattr(import_module(f"rankproof.cli.{name}"), name)))
    # A cancelled CI job must clean up after itself just as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="rankproof")
    except Exception as error:
        from rankproof.contract import InvalidInput, SetupError

        if not isinstance(error, InvalidInput | SetupError | OSError | MemoryError):
            sys.excepthook(type(error), error, error.__traceback__)
        else:
            print(f"error: {str(error) or 'out of memory'}", file=sys.stderr)
        sys.exit(2)  # Never 1, which is a verdict.
