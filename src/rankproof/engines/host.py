"""Runs an engine's calls under an alarm, and turns every outcome into plain data or a known error.

The alarm interrupts Python code and blocking calls. Only `worker` survives a crash or a loop in C.
"""

import pickle
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import Any

from rankproof.contract import SetupError
from rankproof.engines.answers import as_pairs
from rankproof.engines.loading import load_engine
from rankproof.engines.protocol import Breakdown, Engine, Hang, Refusal, Store
from rankproof.engines.python import SCRATCH
from rankproof.engines.secrets import redact
from rankproof.engines.traits import Traits

_PAGE = 4096
_LONGEST_MESSAGE = 400


class _Expired(BaseException):
    """Not an `Exception`, so that an engine's own handlers let it through."""


def too_slow(seconds: float) -> Hang:
    return Hang(f"The engine gave no answer within {seconds:.3g} s (--timeout).")


class Host:
    """Holds one engine and its open stores, which go by their scratch names."""

    _engine: Engine

    def __init__(self) -> None:
        self._stores: dict[str, Store] = {}
        self._readers: dict[str, Iterator[Any]] = {}

    def call(self, seconds: float, operation: str, *arguments: Any) -> Any:
        """Raises only `Refusal`, `Breakdown`, `SetupError` and `KeyboardInterrupt`."""
        try:
            with _alarm(seconds):
                return getattr(self, f"_{operation}")(*arguments)
        except _Expired:
            raise too_slow(seconds) from None
        except KeyboardInterrupt:
            raise
        except Breakdown as error:
            raise type(error)(redact(str(error))) from None
        except SetupError as error:
            raise SetupError(" ".join(redact(str(error)).split())) from None
        except Refusal as error:
            raise Refusal(_one_line(str(error))) from None
        except Exception as error:
            raise Refusal(_describe(error)) from None
        except BaseException as error:  # sys.exit, or a Rust panic.
            raise Breakdown(f"The engine tried to end the program: {_describe(error)}") from None

    def stop(self) -> None:
        """Close what is still open. Nothing may stand in the way of closing the rest."""
        for name in list(self._stores):
            try:
                self.call(10, "close", name)
            except (Refusal, Breakdown, SetupError):
                continue

    def _load(
        self, engine: Any, options: Mapping[str, Any], overrides: Mapping[str, Any], timeout: float
    ) -> Traits:
        if isinstance(engine, bytes):
            engine = pickle.loads(engine)
        self._engine = load_engine(engine, options, timeout=timeout, **overrides)
        return self._engine.traits

    def _open(self, name: str, dim: int | None) -> None:
        token = SCRATCH.set(name)
        try:
            self._stores[name] = self._engine.connect(dim)
        finally:
            SCRATCH.reset(token)

    def _close(self, name: str) -> None:
        self._readers.pop(name, None)
        if name in self._stores:
            self._stores.pop(name).close()

    def _upsert(self, name: str, ids: list[Any], vectors: Any, rests: list[Any]) -> None:
        rows = zip(ids, vectors, rests, strict=True)
        self._stores[name].upsert([(item_id, vector, *rest) for item_id, vector, rest in rows])

    def _delete(self, name: str, ids: list[Any]) -> None:
        self._stores[name].delete(ids)

    def _search(self, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return as_pairs(self._stores[name].search(*arguments, **keywords))

    def _search_many(self, name: str, *arguments: Any) -> Any:
        return [as_pairs(answer) for answer in self._stores[name].search_many(*arguments)]

    def _fetch(self, name: str, ids: list[Any]) -> Any:
        return [tuple(item) for item in self._stores[name].fetch(ids)]

    def _read(self, name: str, from_start: bool) -> Any:
        if from_start:
            self._readers[name] = iter(self._stores[name].read())
        return [tuple(item) for item in islice(self._readers[name], _PAGE)]

    def _index_used(self, name: str) -> bool:
        return self._stores[name].index_used()


def _describe(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:
        text = ""
    return _one_line(f"{type(error).__name__}: {text}".removesuffix(": "))


def _one_line(text: str) -> str:
    text = " ".join(redact(text[: 20 * _LONGEST_MESSAGE]).split())
    return text if len(text) <= _LONGEST_MESSAGE else text[:_LONGEST_MESSAGE] + "..."


@contextmanager
def _alarm(seconds: float) -> Iterator[None]:
    if not hasattr(signal, "setitimer") or threading.current_thread() != threading.main_thread():
        yield
        return
    armed, expired = True, False

    def expire(*_: Any) -> None:
        nonlocal expired
        if armed:
            expired = True
            raise _Expired

    handler = signal.signal(signal.SIGALRM, expire)
    # It repeats, for an engine that swallows the first one.
    timer = signal.setitimer(signal.ITIMER_REAL, min(seconds, 1e8), 1.0)
    try:
        yield
    finally:
        armed = False
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)
        if expired:
            raise _Expired
