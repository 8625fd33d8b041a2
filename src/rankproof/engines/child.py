"""A child process that answers one line with one line, and is trusted with nothing.

Its three pipes are served from one non-blocking loop under one deadline, so no mixture of
silence and flooding can hang us. It runs in a process group of its own, led by a warden that
kills the group once our end of a pipe closes. So nothing outlives us, even after a SIGKILL.
"""

import os
import selectors
import signal
import subprocess
import sys
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, cast

from rankproof.contract import SetupError
from rankproof.engines.protocol import Breakdown, Crash, Hang

MAX_LINE_BYTES = 64 << 20
_CHUNK_BYTES = 1 << 16
_STDERR_BYTES = 600
_POLL_SECONDS = 0.05
_EXIT_SECONDS = 1.0
_WARDEN = f"import os, time; os.read(0, 1); time.sleep({_EXIT_SECONDS}); os.killpg(0, 9)"


class Exited(Crash):
    """The child ended of its own accord, without a reply."""


class Child:
    def __init__(self, arguments: Sequence[str], timeout: float) -> None:
        if os.name != "posix":
            raise SetupError("exec: engines need Linux, macOS or WSL.")
        pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
        self._warden = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _WARDEN],
            stdin=pipe,
            stdout=nowhere,
            stderr=nowhere,
            process_group=0,
        )
        try:
            self._process = subprocess.Popen(
                arguments, stdin=pipe, stdout=pipe, stderr=pipe, process_group=self._warden.pid
            )
        except (OSError, ValueError) as error:
            _kill_group(self._warden)
            reason = getattr(error, "strerror", error)
            raise SetupError(
                f"exec: {arguments[0]!r} can't be started: {reason}. The command is run "
                "without a shell."
            ) from error
        self._finalizer = weakref.finalize(self, _end, self._process, self._warden)
        self._timeout = timeout
        self._stdin, self._stdout, self._stderr = (pipe.fileno() for pipe in _pipes(self._process))
        for descriptor in (self._stdin, self._stdout, self._stderr):
            os.set_blocking(descriptor, False)
        self._first_errors = b""
        self._last_errors = b""

    @property
    def running(self) -> bool:
        return self._finalizer.alive

    def stop(self) -> None:
        self._finalizer()

    def kill(self) -> None:
        self._process.kill()
        self.stop()

    def exchange(self, line: bytes) -> bytes:
        """Send `line`, and return what has come back by the time of its first newline."""
        self._first_errors = self._last_errors = b""
        try:
            with selectors.PollSelector() as selector:
                selector.register(self._stdin, selectors.EVENT_WRITE)
                selector.register(self._stdout, selectors.EVENT_READ)
                selector.register(self._stderr, selectors.EVENT_READ)
                return self._serve(selector, memoryview(line))
        except Breakdown:
            self.kill()
            raise
        except BaseException:  # Interrupted: the reply on its way would answer the next request.
            self.stop()
            raise

    def _serve(self, selector: selectors.BaseSelector, unsent: memoryview) -> bytes:
        deadline = time.monotonic() + self._timeout
        reply = bytearray()
        while True:
            # The end of stdout is no sign of an exit: a grandchild may hold the pipe open.
            status = self._process.poll()
            ready = selector.select(_POLL_SECONDS if status is None else 0)
            for key, _ in ready:
                if key.fd == self._stdin:
                    unsent = self._send(unsent)
                    if not unsent:
                        selector.unregister(key.fd)
                elif not (chunk := os.read(key.fd, _CHUNK_BYTES)):
                    selector.unregister(key.fd)
                elif key.fd == self._stderr:
                    self._keep_errors(chunk)
                else:
                    reply += chunk
                    if b"\n" in chunk:
                        return self._in_turn(bytes(reply), unsent)
            if len(reply) > MAX_LINE_BYTES:
                raise Breakdown(f"The engine printed over {MAX_LINE_BYTES >> 20} MiB on one line.")
            late = time.monotonic() > deadline
            if status is not None and (late or not ready):
                raise (Crash if status < 0 else Exited)(
                    f"The engine {_ending(status)}.{self._errors()}"
                )
            if late:
                raise Hang(
                    f"The engine gave no reply within {self._timeout:g} s. Each reply must end "
                    f"with a newline, and be flushed.{self._errors()}",
                )

    def _send(self, unsent: memoryview) -> memoryview:
        try:
            return unsent[os.write(self._stdin, unsent) :]
        except BlockingIOError:
            return unsent
        except BrokenPipeError:  # Its exit, or the deadline, will tell why.
            return unsent[:0]

    def _in_turn(self, reply: bytes, unsent: memoryview) -> bytes:
        if unsent and reply.lstrip().startswith(b"{"):
            raise Breakdown("The engine replied before it had read the request.")
        return reply

    def _keep_errors(self, chunk: bytes) -> None:
        """Swift states the cause of a crash first, and Python last, so both ends are kept."""
        room = _STDERR_BYTES // 2 - len(self._first_errors)
        self._first_errors += chunk[:room]
        self._last_errors = (self._last_errors + chunk[room:])[-_STDERR_BYTES // 2 - 1 :]

    def _errors(self) -> str:
        gap = b" ... " if len(self._last_errors) > _STDERR_BYTES // 2 else b""
        text = self._first_errors + gap + self._last_errors
        return f" Its stderr: {excerpt(text, 2 * _STDERR_BYTES)}" if text.strip() else ""


def excerpt(output: bytes, limit: int = 120) -> str:
    """A child's output on one short line, with control characters escaped."""
    text = " ".join(output[:limit].decode(errors="replace").split())
    return repr(text + "..." * (len(output) > limit))


def _ending(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was ended by signal {-status} ({signal.strsignal(-status)})"


def _pipes(process: subprocess.Popen[bytes]) -> list[IO[bytes]]:
    return cast(list[IO[bytes]], [process.stdin, process.stdout, process.stderr])


def _end(process: subprocess.Popen[bytes], warden: subprocess.Popen[bytes]) -> None:
    """Close its input and give it a moment to tidy up, then end all that it started."""
    stdin, *outputs = _pipes(process)
    try:
        stdin.close()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_EXIT_SECONDS)
    finally:
        _kill_group(warden)
        process.kill()  # It may have left the group.
        process.wait()
        for output in outputs:
            output.close()


def _kill_group(warden: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS says the latter of a dead group.
        os.killpg(warden.pid, signal.SIGKILL)
    warden.communicate()
