"""The cases as one JSON file, or as the source files of an XCTest target."""

import os
from pathlib import Path

import jinja2
import msgspec

from rankproof import __version__
from rankproof.contract import direction
from rankproof.exports.folder import UNSEALED, write_files
from rankproof.exports.schema import VERSION
from rankproof.exports.suite import Target, static_checks

_USERS_FILE = "SearchUnderTest.swift"
_SWIFT_HEADER = (
    f"// Written by rankproof {__version__}. Don't edit: export again.\n// {UNSEALED}\n\n"
)


def export_json(folder: str | os.PathLike[str], target: Target) -> list[Path]:
    """Write cases.json into `folder`, with a line for each check."""
    header = {
        "digest": UNSEALED,
        "version": VERSION,
        "rankproof": __version__,
        "metric": target.metric,
        "dim": target.dim,
        "precision": target.precision,
    }
    checks = ",\n".join(map(_json, static_checks(target)))
    text = f'{_json(header).removesuffix("}")},"checks":[\n{checks}\n]}}\n'
    return write_files(Path(folder), {"cases.json": text}, {})


def export_swift(folder: str | os.PathLike[str], target: Target) -> list[Path]:
    """Write the files of a test target into `folder`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    environment.filters.update(camel=lambda name: name.title().replace("-", ""), json=_json)
    values = {
        "checks": static_checks(target),
        "metric": target.metric,
        "higher_is_better": direction(target.metric) > 0,
        "id_type": "Int" if target.integer_ids else "String",
    }
    names = environment.list_templates(["swift"])
    sources = {name: environment.get_template(name).render(values) for name in names}
    starter = {_USERS_FILE: sources.pop(_USERS_FILE)}
    generated = {name: _SWIFT_HEADER + source for name, source in sources.items()}
    return write_files(Path(folder), generated, starter)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
