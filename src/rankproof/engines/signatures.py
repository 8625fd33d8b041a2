"""How to call a user's search, worked out from its signature."""

import inspect
import re
from collections.abc import Callable
from inspect import Parameter
from typing import Any

from rankproof.contract import SetupError

_NAMES = {
    "k": re.compile(r"(top_?|max_|num_|n_)?(k|n|results|hits|neighbou?rs|count|limit)|top|size"),
    "threshold": re.compile(
        r".*(threshold|cutoff).*|t|thr|thresh|min(imum)?_(score|sim\w*|cos\w*)|max_dist(ance)?"
    ),
    "allowed": re.compile("allowed"),
    "where": re.compile("where"),
    "offset": re.compile("offset"),
    "metric": re.compile("metric"),
}
_IN_ORDER = ("k", "threshold")
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


def takes_candidates(function: Callable[..., Any]) -> bool:
    """Whether `function` is handed the candidates, or looks up data that it already holds."""
    parameters = _parameters(function)
    if any(parameter.kind is Parameter.VAR_POSITIONAL for parameter in parameters[:2]):
        return True
    if len(parameters) < 2 or parameters[1].annotation in (int, "int"):
        return False
    return _role(parameters[1]) is None and not isinstance(parameters[1].default, int)


class Call:
    """Passes k, the threshold and the rest under whatever names `function` has for them."""

    def __init__(self, function: Callable[..., Any], leading: int) -> None:
        """`leading` counts the arguments that always come first: query, and maybe candidates."""
        self._function = function
        self.roles: dict[str, Parameter] = {}
        parameters = _parameters(function)
        if any(
            parameter.kind is Parameter.VAR_POSITIONAL for parameter in parameters[: leading + 1]
        ):
            # A wrapper that hides the signature: assume the documented one.
            self.roles = {role: Parameter(role, Parameter.POSITIONAL_ONLY) for role in _IN_ORDER}
            return
        rest = [p for p in parameters[leading:] if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        named = {_role(parameter) for parameter in rest}
        unnamed = [role for role in _IN_ORDER if role not in named]
        for position, parameter in enumerate(rest):
            role = _role(parameter)
            is_required = parameter.default is parameter.empty
            like_k = position == 0 and type(parameter.default) is int and "k" in unnamed
            if (
                role is None
                and unnamed
                and parameter.kind in _POSITIONAL
                and (is_required or like_k)
            ):
                role = unnamed.pop(0)
            if role is not None and role not in self.roles:
                self.roles[role] = parameter
            elif is_required:
                raise SetupError(
                    f"{_name(function)} needs an argument {parameter.name!r}, which rankproof "
                    "can't supply. Give it a default, or wrap the function."
                )

    def requires(self, role: str) -> bool:
        return role in self.roles and self.roles[role].default is Parameter.empty

    def __call__(self, *leading: Any, **given: Any) -> Any:
        """`given` goes by role. None leaves a parameter at its default."""
        positional, keywords = list(leading), {}
        for role, parameter in self.roles.items():
            value = given.pop(role, None)
            if parameter.kind is Parameter.POSITIONAL_ONLY:
                positional.append(parameter.default if value is None else value)
            elif value is not None or parameter.default is parameter.empty:
                keywords[parameter.name] = value
        keywords |= {role: value for role, value in given.items() if value is not None}
        return self._function(*positional, **keywords)


def _role(parameter: Parameter) -> str | None:
    name = parameter.name.lower().lstrip("_")
    return next((role for role, pattern in _NAMES.items() if pattern.fullmatch(name)), None)


def _name(function: Callable[..., Any]) -> str:
    return getattr(function, "__qualname__", type(function).__name__)


def _parameters(function: Callable[..., Any]) -> list[Parameter]:
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise SetupError(f"{_name(function)} is async. Wrap it in a function that awaits it.")
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # A compiled function may not say.
        return [Parameter("arguments", Parameter.VAR_POSITIONAL)]
