"""Writing a file so that it is either complete or as it was."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rankproof.contract import InvalidInput
from rankproof.files.sources import Source, is_local, shown


def check_destination(path: Source) -> Path:
    """The file that writing to `path` would replace, if that can be done."""
    target = Path(os.path.realpath(path))  # A link stays, and what it points to is replaced.
    if not is_local(os.fspath(path)):
        cause = "only local files can be written"
    elif target.exists() and not target.is_file():
        cause = "it is a folder or a device, not a file"
    elif not target.parent.is_dir():
        cause = "its folder doesn't exist"
    elif not os.access(target.parent, os.W_OK):
        cause = "its folder isn't writable"
    else:
        return target
    raise InvalidInput(f"{shown(os.fspath(path))}: {cause}.")


@contextmanager
def atomic_write(path: Source) -> Iterator[Path]:
    """Yield a hidden path beside `path`, which takes its place if the block succeeds."""
    target = check_destination(path)
    temporary = target.with_name(f".{os.urandom(6).hex()}.{target.name[-60:]}")
    try:
        temporary.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
