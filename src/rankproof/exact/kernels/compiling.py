"""How kernels are compiled and cached."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import int64, njit, typeof
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba's cache notices a change only in the file that defines a kernel, not in what it calls.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_FINGERPRINT = hashlib.sha256(_SOURCES).hexdigest()[:12]
_INTERNAL = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

variable: Callable[[int], int] = int64
"""Wraps a constant argument, for which Numba would otherwise compile the routine anew."""


def kernel(function: Function) -> Function:
    """A function that Python calls. It releases the GIL, and is cached on disk.

    It can't allocate, so it counts no references and its arrays are quick to hand over.
    """
    function.__qualname__ += f"_{_FINGERPRINT}"
    compiled = njit(function, nogil=True, _nrt=False, error_model="numpy", no_cfunc_wrapper=True)
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        compiled.enable_caching()
    return cast(Function, compiled)


def entry_point(compiled: Any, arguments: tuple[Any, ...]) -> Callable[..., Any]:
    """A kernel's code for arguments like these. It saves finding their types, and checks none."""
    return cast(Callable[..., Any], compiled.compile(tuple(map(typeof, arguments))))


def routine(function: Function) -> Function:
    """A function that only kernels call. It can't allocate either."""
    return cast(Function, njit(function, _nrt=False, **_INTERNAL))


def inline(function: Function) -> Function:
    """A routine that is too small to be worth a call."""
    return cast(Function, njit(function, _nrt=False, forceinline=True, **_INTERNAL))


def macro(function: Function) -> Function:
    """A routine that is pasted into its callers, and so may return a tuple that holds a record."""
    return cast(Function, njit(function, _nrt=False, inline="always", **_INTERNAL))


def calls_python(function: Function) -> Function:
    """A routine that takes the GIL for an `objmode` block."""
    return cast(Function, njit(function, _nrt=True, **_INTERNAL))


def read_only(vectors: Any) -> Any:
    """Numba compiles apart for read-only arrays, such as mapped files, so pass no other kind."""
    view = vectors.view()
    view.setflags(write=False)
    return view


class _CompileNotice(event.Listener):  # type: ignore[misc]
    given = False

    def on_start(self, started: Any) -> None:
        name = getattr(started.data["dispatcher"], "__qualname__", "")
        if not self.given and name.endswith(_FINGERPRINT):
            self.given = True
            logging.getLogger("rankproof").warning(
                "rankproof: compiling the search for this CPU. It takes a few seconds, once."
            )

    def on_end(self, ended: Any) -> None:
        """Numba requires this method."""


event.register("numba:compile", _CompileNotice())
