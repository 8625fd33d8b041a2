"""From what the user typed to an `Engine`."""

import runpy
import sys
from collections.abc import Mapping
from importlib import import_module
from importlib.metadata import entry_points
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from rankproof.contract import SetupError
from rankproof.engines.protocol import Engine
from rankproof.engines.python import python_engine

ENTRY_POINT_GROUP = "rankproof.engines"


def load_engine(engine: Any, options: Mapping[str, Any] | None = None, **overrides: Any) -> Engine:
    """Load a built-in name, `file.py:name`, `module:name`, `exec:COMMAND` or a Python object.

    `options` go to the engine's constructor. `overrides` are `Traits` fields; None means unset.
    """
    if isinstance(engine, Engine):
        return engine
    options = options or {}
    overrides = {key: value for key, value in overrides.items() if value is not None}
    if not isinstance(engine, str):
        name = getattr(engine, "__name__", type(engine).__name__)
        return python_engine(engine, name, options, overrides)
    if engine.startswith("exec:"):
        from rankproof.engines.process import process_engine

        return process_engine(engine.removeprefix("exec:"), options, overrides)
    return python_engine(_resolve(engine), engine, options, overrides)


def _resolve(spec: str) -> Any:
    if ":" not in spec:
        from rankproof.engines.adapters import BUILT_IN

        if spec not in BUILT_IN:
            plugins = entry_points(group=ENTRY_POINT_GROUP)
            if spec in plugins.names:
                return plugins[spec].load()
            raise SetupError(
                f"No engine is called {spec!r}. Use file.py:name, module:name, exec:COMMAND or "
                f"one of: {', '.join([*BUILT_IN, *plugins.names])}."
            )
        spec = BUILT_IN[spec]
    source, _, attribute = spec.rpartition(":")
    try:
        if source.endswith(".py"):
            sys.path.insert(0, str(Path(source).resolve().parent))
            module: Any = SimpleNamespace(**runpy.run_path(source))
        else:
            sys.path.append(str(Path.cwd()))
            module = import_module(source)
        return attrgetter(attribute)(module)
    except SetupError:
        raise
    except (Exception, SystemExit) as error:
        raise SetupError(f"{spec} can't be loaded: {type(error).__name__}: {error}") from error
