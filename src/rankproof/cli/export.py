"""`rankproof export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from rankproof.cli import options


class Language(StrEnum):
    JSON = "json"
    SWIFT = "swift"


class IdType(StrEnum):
    STR = "str"
    INT = "int"


def export(
    language: Annotated[
        Language, typer.Argument(help="json: cases for any language. swift: an XCTest target.")
    ],
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="The folder to write to.")
    ],
    dim: options.Dim = None,
    metric: options.Metric = None,
    precision: options.Precision = None,
    id_type: Annotated[IdType, typer.Option(help="The type of the engine's ids.")] = IdType.STR,
) -> None:
    """Write test cases with their answers, to run where there is no Python."""
    from rankproof import exports
    from rankproof.contract import as_metric
    from rankproof.judging import as_precision

    held_to = as_precision(precision) or "float32"
    target = exports.Target(as_metric(metric or "cosine"), dim, id_type is IdType.INT, held_to)
    write = exports.export_swift if language is Language.SWIFT else exports.export_json
    for path in write(output, target):
        print(path)
