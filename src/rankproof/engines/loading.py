"""From what the user typed to an `Engine`."""

import math
import sys
from collections.abc import Mapping
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any
from zlib import crc32

import msgspec

from rankproof.contract import SetupError
from rankproof.engines.protocol import Engine
from rankproof.engines.python import python_engine
from rankproof.engines.secrets import redact, remember_secrets
from rankproof.engines.traits import declared_traits

ENTRY_POINT_GROUP = "rankproof.engines"


def load_engine(
    engine: Any,
    options: Mapping[str, Any] | None = None,
    *,
    timeout: float = math.inf,
    **overrides: Any,
) -> Engine:
    """Load a built-in name, `file.py:name`, `module:name`, `exec:COMMAND` or a Python object.

    `options` go to the engine's constructor. `overrides` are `Traits` fields; None means unset.
    `timeout` is for each reply of an `exec:` engine; `isolated` has one for every kind.
    """
    options = options or {}
    remember_secrets(options)
    overrides = {key: value for key, value in overrides.items() if value is not None}
    if isinstance(engine, str):
        remember_secrets({"engine": engine})
        if engine.startswith("exec:"):
            from rankproof.engines.process import process_engine

            return process_engine(engine.removeprefix("exec:"), options, overrides, timeout)
        name, engine = redact(engine), resolve(engine)
    else:
        name = getattr(engine, "__name__", type(engine).__name__)
    if not isinstance(engine, Engine):
        return python_engine(engine, name, options, overrides)
    if options or overrides.get("metric", engine.traits.metric) != engine.traits.metric:
        raise SetupError(f"{name} is set up already, so its options and its metric are fixed.")
    if not overrides:
        return engine
    return Engine(
        declared_traits(msgspec.structs.asdict(engine.traits) | overrides), engine.connect
    )


def resolve(spec: str) -> Any:
    """The Python object that a built-in name, a plug-in's name or `source:name` stands for."""
    if ":" not in spec:
        from rankproof.engines.adapters import BUILT_IN

        plugins = {} if spec in BUILT_IN else _plugins()
        if spec not in BUILT_IN and spec not in plugins:
            advice = f"Name the function or class too, as in {spec}:search. " * spec.endswith(".py")
            raise SetupError(
                f"No engine is called {spec!r}. {advice}Use file.py:name, module:name, "
                f"exec:COMMAND or one of: {', '.join([*BUILT_IN, *plugins])}."
            )
        spec = BUILT_IN.get(spec) or plugins[spec]
    source, _, attribute = spec.rpartition(":")
    try:
        module = _import_file(Path(source)) if source.endswith(".py") else _import_module(source)
        return attrgetter(attribute)(module)
    except SetupError:
        raise
    except (Exception, SystemExit) as error:
        message = f"{spec} can't be loaded: {type(error).__name__}: {error}"
        raise SetupError(redact(message)) from None


def _plugins() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {
        point.name: f"{point.module}:{point.attr}"
        for point in entry_points(group=ENTRY_POINT_GROUP)
    }


def _import_module(name: str) -> ModuleType:
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    return import_module(name)


def _import_file(path: Path) -> ModuleType:
    """Run the file afresh. It may import its neighbours: relatively too, inside a package."""
    path = path.expanduser().absolute()
    root, parts = path.parent, [path.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, parts = root.parent, [root.name, *parts]
    if str(root) not in sys.path:
        sys.path.insert(0, str(root))
    sys.path.extend({str(path.parent), str(Path.cwd())} - set(sys.path))
    name = ".".join(parts)
    if name in sys.modules or name in sys.stdlib_module_names:
        name += f"_{crc32(bytes(path)):08x}"
    spec = spec_from_file_location(name, path)
    if spec is None or spec.loader is None or not path.is_file():
        raise SetupError(f"{path} is not a Python file that exists.")
    module = sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
