"""Imports of optional dependencies."""

from importlib import import_module
from typing import Any

from rankproof.contract import SetupError


def require(module: str, extra: str) -> Any:
    """Import `module`, or say which extra installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise SetupError(
            f"{error.name} is not installed. Run: pip install 'rankproof[{extra}]'"
        ) from error
