"""Fill the template that belongs to a result."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import msgspec

from rankproof import __version__
from rankproof.contract import InvalidInput
from rankproof.files import atomic_write
from rankproof.reports.html import charts

if TYPE_CHECKING:
    from rankproof.audits import Audit, Diff
    from rankproof.checks.report import CheckReport, Comparison
    from rankproof.formulas import Inference

    Result = CheckReport | Comparison | Sequence[CheckReport] | Inference | Audit | Diff

_DOCTYPE = b"<!doctype html"
# Control characters, those that reverse the text after them, and those that UTF-8 can't hold.
_UNSHOWABLE = re.compile("[\0-\t\v-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def write_html(result: "Result", path: str | os.PathLike[str]) -> None:
    """Write the page of a check (or of several), an inference, an audit or a diff."""
    if _is_other_file(Path(path)):
        raise InvalidInput(f"{path} exists and is no web page, so it was kept. Name a .html file.")
    page = render_html(result)
    with atomic_write(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _is_other_file(path: Path) -> bool:
    """Someone who takes --html for a flag hands it the next argument, which may be their data."""
    if path.suffix.lower() in (".html", ".htm") or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_DOCTYPE)).lower() not in (b"", _DOCTYPE)


def render_html(result: "Result") -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(charts=charts, version=__version__)
    environment.filters.update(number=_number, share=_share, counted=_counted, flat=_flat)
    template, values = _template_and_values(result)
    page = environment.get_template(template).render(values)
    return _UNSHOWABLE.sub(lambda match: ascii(match[0])[1:-1], page)


def _template_and_values(result: Any) -> tuple[str, dict[str, Any]]:
    """Types go by name, so that one command's page doesn't import the other commands."""
    kind = type(result).__name__
    if kind in ("Audit", "Diff"):
        return f"{kind.lower()}.html", {"result": result}
    if kind == "Inference":
        from rankproof.formulas.printing import show

        return "inference.html", {"result": result, "show": show}
    from rankproof.checks.report import Comparison
    from rankproof.reports import check_text

    if not isinstance(result, Comparison):
        result = Comparison.of(list(result) if isinstance(result, Sequence) else [result])
    return "check.html", {"verdict": result.verdict, "reports": result.engines, "text": check_text}


def _number(value: float | None, digits: int = 6) -> str:
    if value is None:
        return "–"
    return f"{value:,}" if isinstance(value, int) else f"{value:.{digits}g}"


def _share(value: float | None) -> str:
    """A share to four places. One that falls short of 1 never looks like 1."""
    if value is None:
        return "–"
    return f"{min(value, 0.9999) if value < 1 else value:.4f}"


def _counted(count: int, singular: str, plural: str | None = None) -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def _flat(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Nested evidence as (dotted name, text) rows, less the empty ones."""
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flat(inner, f"{path}.{key}" if path else key)
    elif isinstance(value, list | tuple | frozenset):
        items = sorted(value) if isinstance(value, frozenset) else value
        # Lists of records, such as per-check samples, are for replay and too long to read.
        if items and not isinstance(items[0], msgspec.Struct | dict | list):
            yield path, ", ".join(map(str, items))
    elif value is not None:
        yield path, str(value)
