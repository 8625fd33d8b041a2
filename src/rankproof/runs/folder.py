"""A run on disk: a folder with a versioned manifest, which appears whole or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

import msgspec

from rankproof.contract import InvalidInput

FORMAT = 1
MANIFEST = "run.json"
Content = TypeVar("Content")


class _Manifest(msgspec.Struct):
    format: int
    kind: str


def require_free(path: Path | str) -> None:
    """Call this before long work, so that a taken name is refused at once."""
    path = Path(path)
    if path.is_symlink() or (path.exists() and (not path.is_dir() or any(path.iterdir()))):
        raise InvalidInput(
            f"{path} already exists, and a run is never overwritten. Use a new name."
        )


@contextmanager
def new_run(path: Path | str, kind: str) -> Iterator[Path]:
    """Yield a folder to fill. It becomes `path` only if the block succeeds."""
    require_free(path)
    final = Path(path).resolve()
    draft = final.with_name(f".{final.name}.{uuid4().hex[:8]}.partial")
    draft.mkdir(parents=True)
    try:
        write_json(draft / MANIFEST, _Manifest(FORMAT, kind))
        yield draft
        require_free(path)
        draft.rename(final)  # The system refuses if another run has filled the name meanwhile.
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def run_kind(path: Path | str) -> str:
    """The command that saved the run at `path`."""
    manifest_path = Path(path) / MANIFEST
    if not manifest_path.is_file():
        raise InvalidInput(f"{path} is not a run: it has no {MANIFEST}. Save one with -o RUN.")
    manifest = read_json(manifest_path, _Manifest)
    if manifest.format != FORMAT:
        raise InvalidInput(
            f"{path} has run format {manifest.format}, and this rankproof reads format {FORMAT}."
        )
    return manifest.kind


def open_run(path: Path | str, kind: str) -> Path:
    if (found := run_kind(path)) != kind:
        raise InvalidInput(f"{path} was saved by {found!r}, and this needs a run of {kind!r}.")
    return Path(path)


def write_json(path: Path, content: Any) -> None:
    path.write_bytes(msgspec.json.format(msgspec.json.encode(content), indent=1) + b"\n")


def read_json(path: Path, shape: type[Content]) -> Content:
    try:
        return msgspec.json.decode(path.read_bytes(), type=shape)
    except (msgspec.DecodeError, OSError, RecursionError, UnicodeError) as error:
        raise InvalidInput(f"{path} can't be read as part of a run: {error}") from error
