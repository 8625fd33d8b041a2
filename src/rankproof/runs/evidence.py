"""Where a run took place. Nothing here names a user, a host or a path."""

import os
import platform
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

import msgspec
import numpy as np

from rankproof import __version__
from rankproof.contract import Matrix


class Environment(msgspec.Struct, frozen=True, kw_only=True):
    time: str
    commit: str | None
    """Of the user's repository. None outside one, like `dirty`."""
    dirty: bool | None
    versions: dict[str, str]
    system: str
    cpu: str


def environment(folder: Path | None = None) -> Environment:
    """Describe this machine, and the repository around `folder` or else the working directory."""
    commit = _output(["git", "rev-parse", "HEAD"], folder)
    changes = commit and _output(["git", "--no-optional-locks", "status", "--porcelain"], folder)
    return Environment(
        time=datetime.now(UTC).isoformat(timespec="seconds"),
        commit=commit,
        dirty=None if changes is None else bool(changes),
        versions={
            "rankproof": __version__,
            "python": platform.python_version(),
            "numpy": np.__version__,
        },
        system=f"{platform.system()} {platform.release()} {platform.machine()}",
        cpu=f"{_cpu_name()}, {os.cpu_count()} cores",
    )


def digest(arrays: Iterable[Matrix]) -> str:
    """A SHA-256 over the shape, type and values of `arrays`."""
    hashed = sha256()
    for array in arrays:
        hashed.update(f"{array.shape}{array.dtype.str}".encode())
        for start in range(0, len(array), 4096):
            hashed.update(np.ascontiguousarray(array[start : start + 4096]).data)
    return f"sha256:{hashed.hexdigest()}"


def _cpu_name() -> str:
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return _output(["sysctl", "-n", "machdep.cpu.brand_string"]) or platform.machine()


def _output(command: list[str], folder: Path | None = None) -> str | None:
    try:
        done = subprocess.run(
            command, cwd=folder, capture_output=True, errors="replace", timeout=10, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.strip()
