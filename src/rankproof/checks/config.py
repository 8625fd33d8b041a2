"""Expected failures, from rankproof.toml or from `[tool.rankproof]` in pyproject.toml."""

import tomllib
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec

from rankproof.checks.catalog import CHECKS
from rankproof.contract import InvalidInput


class _Section(msgspec.Struct, rename="kebab", forbid_unknown_fields=True):
    expected_failures: dict[str, str] = {}


class _Config(_Section):
    engines: dict[str, _Section] = {}
    """For one engine only, by its name as typed."""


def require_known(check_ids: Iterable[str], where: str) -> None:
    known = [check.id for check in CHECKS]
    for check_id in check_ids:
        if check_id not in known:
            close = get_close_matches(check_id, known, 1)
            advice = (
                f"Did you mean {close[0]}?" if close else "`rankproof check --list` names them."
            )
            raise InvalidInput(f"{where}: no check is called {check_id!r}. {advice}")


def require_reasons(expected: dict[str, str], where: str) -> dict[str, str]:
    require_known(expected, where)
    for check_id, reason in expected.items():
        if not isinstance(reason, str) or not reason.strip():
            raise InvalidInput(f"{where}: the expected failure of {check_id} needs a reason.")
    return expected


def configured_failures(engine: str) -> dict[str, str]:
    """Look in the working directory and upward, as far as the root of the repository."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        for path in (folder / "rankproof.toml", folder / "pyproject.toml"):
            if path.is_file() and (config := _read(path)):
                own = config.engines.get(engine, _Section())
                return require_reasons(config.expected_failures | own.expected_failures, str(path))
        if (folder / ".git").exists():
            break
    return {}


def _read(path: Path) -> _Config | None:
    try:
        table: Any = tomllib.loads(path.read_text("utf-8-sig"))
        if path.name == "pyproject.toml" or "tool" in table:
            table = table.get("tool", {}).get("rankproof")
        return None if table is None else msgspec.convert(table, _Config)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, UnicodeError) as error:
        raise InvalidInput(f"{path}: {error}") from None
