"""What the user asked to have checked, and the command that would ask for it again."""

import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from rankproof.checks.report import Settings
from rankproof.engines.secrets import public_options, redact

_NOT_REPEATED = ("only", "expected_failures", "contract")
_FOR_DATA = ("k", "threshold")


@dataclass(frozen=True)
class Subject:
    """What is private about a run. Only a redacted form of it goes into the evidence."""

    engine: Any
    options: Mapping[str, Any] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    data: Any = None
    reading: Mapping[str, Any] = field(default_factory=dict)
    """`ReadOptions` for `data`."""
    rehearse: bool = True

    @property
    def name(self) -> str:
        """What the command line would call the engine."""
        if isinstance(self.engine, str):
            return redact(self.engine)
        source = getattr(self.engine, "__module__", "MODULE")
        file = Path(getattr(sys.modules.get(source), "__file__", None) or "/")
        if file.is_relative_to(Path.cwd()) and "site-packages" not in file.parts and file.name:
            source = file.relative_to(Path.cwd()).as_posix()
        return f"{source}:{getattr(self.engine, '__qualname__', 'ENGINE')}"

    def command(self, settings: Settings, check_id: str) -> str:
        words = ["rankproof", "check", self.name]
        for name, value in public_options(self.options).items():
            words += ["-O", f"{name}={value}"]
        on_data = check_id.startswith("data-")
        left_out = _NOT_REPEATED if on_data else _NOT_REPEATED + _FOR_DATA
        for setting in msgspec.structs.fields(Settings):
            value = getattr(settings, setting.name)
            if setting.name not in left_out and value != setting.default:
                words += _flag(setting.name, value)
        return shlex.join([*words, *(self._data_flags() if on_data else ()), "--only", check_id])

    def _data_flags(self) -> Iterator[str]:
        is_path = isinstance(self.data, str | os.PathLike)
        yield from _flag("data", redact(str(self.data)) if is_path else "CORPUS")
        for name, value in self.reading.items():
            if value and name != "on_skip":
                yield from _flag(name, value)


def _flag(name: str, value: Any) -> list[str]:
    flag = "-k" if name == "k" else f"--{name.replace('_', '-')}"
    return [flag] if value is True else [flag, str(value)]
