"""A `Host` in a process of its own, so that a crash, a loop in C or noise can't reach the caller.

The process is started afresh, never forked: engines' thread pools don't survive a fork. Requests
and replies are pickles on its standard input and output, which the engine itself never sees.
"""

import math
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import IO, Any, cast

from rankproof.contract import SetupError
from rankproof.engines.host import Host, too_slow
from rankproof.engines.protocol import Breakdown, Crash, Refusal
from rankproof.engines.secrets import redact

_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_GRACE_SECONDS = 2.0
"""How long the worker's own alarm gets to work, before the worker is killed."""
_EXIT_SECONDS = 5.0
_MARK = "RANKPROOF_WORKER"


def is_worker() -> bool:
    return _MARK in os.environ


class Worker:
    """The caller's end."""

    def __init__(self) -> None:
        self._folder = TemporaryDirectory(prefix="rankproof-", ignore_cleanup_errors=True)
        self._process = subprocess.Popen(
            # Unbuffered, for its last words. Bad input draws warnings, which are no noise.
            [sys.executable, "-P", "-u", "-Wignore", "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, "TMPDIR": self._folder.name, _MARK: "1"},
            start_new_session=True,  # Ctrl-C reaches the caller only, who then stops it in order.
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._replies = cast(IO[bytes], self._process.stdout)
        self.has_printed = False
        self._noise = b""
        self._deadline = math.inf
        self._killed = False
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def alive(self) -> bool:
        return not self._requests.closed

    def call(self, seconds: float, operation: str, *arguments: Any) -> Any:
        try:
            request = pickle.dumps((seconds, operation, arguments), pickle.HIGHEST_PROTOCOL)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise SetupError(f"An option can't be sent to the engine's process: {error}") from None
        self._noise = b""  # What it printed earlier may quote other data.
        self._deadline = time.monotonic() + seconds + min(seconds, _GRACE_SECONDS)
        try:
            self._requests.write(request)
            self._requests.flush()
            failure, value = pickle.load(self._replies)
        except (EOFError, OSError, pickle.UnpicklingError):
            late = time.monotonic() > self._deadline
            self.stop()
            raise (too_slow(seconds) if late else self._crash()) from None
        except BaseException:  # Interrupted: the reply on its way would answer the next request.
            self._process.terminate()
            self.stop()
            raise
        finally:
            self._deadline = math.inf
        if failure:
            raise failure
        return value

    def stop(self) -> None:
        """Let it close its stores and exit. Then end whatever is left, its children too."""
        if not self.alive:
            return
        self._deadline = math.inf
        try:
            for pipe in (self._replies, self._requests):
                with suppress(OSError):
                    pipe.close()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_SECONDS)
        finally:
            self._kill()
            self._process.wait()
            self._listener.join(1)
            self._folder.cleanup()

    def _crash(self) -> Crash:
        status = self._process.returncode
        how = (
            f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"status {status}"
        )
        last_line = redact(self._noise.decode(errors="replace")).strip().rpartition("\n")[2]
        said = f" Its last output: {last_line[-200:]}" if last_line else ""
        return Crash(f"The engine crashed: its process ended with {how}.{said}")

    def _kill(self) -> None:
        if self._killed:
            return
        self._killed = True
        with suppress(OSError):
            if hasattr(os, "killpg"):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()

    def _watch(self) -> None:
        # A crash alone may not end a read: the engine's own children can hold the pipe open.
        while time.monotonic() < self._deadline and self._process.poll() is None:
            time.sleep(0.05)
        self._kill()

    def _listen(self) -> None:
        with cast(IO[bytes], self._process.stderr) as noise:
            while chunk := os.read(noise.fileno(), 1 << 16):
                self._noise = (self._noise + chunk)[-4096:]
                self.has_printed = True


def serve() -> None:
    """The worker's end. It closes every store when its input ends or it is told to terminate."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    del sys.argv[1:]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    host = Host()
    try:
        with suppress(EOFError, BrokenPipeError, KeyboardInterrupt):
            while True:
                seconds, operation, arguments = pickle.load(requests)
                try:
                    reply = None, host.call(seconds, operation, *arguments)
                except (Refusal, Breakdown, SetupError) as failure:
                    reply = failure, None  # type: ignore[assignment]
                replies.write(pickle.dumps(reply, pickle.HIGHEST_PROTOCOL))
                replies.flush()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        host.stop()
