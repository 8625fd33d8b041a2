"""Exact vector search, and proof of whether another search ranks correctly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from rankproof.audits import audit as audit
    from rankproof.audits import diff as diff
    from rankproof.checks import check as check
    from rankproof.contract import Hit as Hit
    from rankproof.contract import InvalidInput as InvalidInput
    from rankproof.contract import Results as Results
    from rankproof.contract import SetupError as SetupError
    from rankproof.contract import unit as unit
    from rankproof.engines.guard import Unsettled as Unsettled
    from rankproof.engines.guard import guard as guard
    from rankproof.exact import Index as Index
    from rankproof.exact import search as search
    from rankproof.exact.streaming import search_files as search_files
    from rankproof.formulas import infer as infer

# Names load on first use, so that the command and the pytest plugin start without NumPy.
_HOMES = {
    "Hit": "contract",
    "Index": "exact",
    "InvalidInput": "contract",
    "Results": "contract",
    "SetupError": "contract",
    "Unsettled": "engines.guard",
    "audit": "audits",
    "check": "checks",
    "diff": "audits",
    "guard": "engines.guard",
    "infer": "formulas",
    "search": "exact",
    "search_files": "exact.streaming",
    "unit": "contract",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rankproof' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"rankproof.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
