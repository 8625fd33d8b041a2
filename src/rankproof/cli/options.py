"""Options that mean the same in every command that has them."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class MetricName(StrEnum):
    COSINE = "cosine"
    DOT = "dot"
    L2 = "l2"


def _option(*names: str, help: str, metavar: str | None = None) -> object:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


K = Annotated[int, typer.Option("-k", help="Hits per query.")]
Metric = Annotated[
    MetricName | None,
    typer.Option("--metric", case_sensitive=False, help="The metric. [default: cosine]"),
]
Threshold = Annotated[
    float | None, _option("--threshold", help="The worst score that is still a hit (inclusive).")
]
Dim = Annotated[int | None, _option("--dim", help="The one dimension that the engine takes.")]
Precision = Annotated[
    str | None,
    _option(
        "--precision",
        help="The engine's precision, if coarser than float32: float16, bfloat16, int8, or an "
        "absolute error.",
    ),
]
MinRecall = Annotated[
    float | None,
    _option("--min-recall", help="Hold an approximate index to this mean recall, from 0 to 1."),
]
EngineOptions = Annotated[
    list[str] | None,
    _option("-O", "--option", metavar="KEY=VALUE", help="An option for the engine. Repeatable."),
]
Labels = Annotated[
    list[str] | None,
    _option(
        "--label",
        metavar="KEY=VALUE",
        help="A fact to record, such as the model or the tokenizer. Repeatable.",
    ),
]
IdColumn = Annotated[
    str | None, _option("--id-column", help="The column of ids, or '#' for row numbers.")
]
VectorColumn = Annotated[
    str | None,
    _option("--vector-column", help="The vectors' column or array: NAME, 'PREFIX*' or FIRST:LAST."),
]
SkipInvalid = Annotated[
    bool, _option("--skip-invalid", help="Leave out invalid vectors, and list them.")
]
Scheduler = Annotated[
    str | None,
    _option("--scheduler", metavar="ADDRESS", help="Search on this Dask cluster's workers."),
]
Memory = Annotated[
    str | None,
    _option("--memory", metavar="SIZE", help="Stream the corpus within this much, such as 2GB."),
]
Json = Annotated[bool, _option("--json", help="Print one JSON object.")]
Html = Annotated[
    Path | None, _option("--html", metavar="FILE", help="Also write a self-contained page.")
]


def key_values(pairs: list[str] | None, flag: str) -> dict[str, str]:
    """Parse repeated KEY=VALUE options. An error doesn't echo the text, which may be a secret."""
    parts = [pair.partition("=") for pair in pairs or ()]
    if not all(key and separator for key, separator, _ in parts):
        raise typer.BadParameter("expected KEY=VALUE.", param_hint=flag)
    return {key: value for key, _, value in parts}


def print_skipped(row: object) -> None:
    """List a row that --skip-invalid left out."""
    print(f"left out: {row}", file=sys.stderr)
