"""From what the user typed to open files: folders, globs, URLs and compression."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from rankproof.contract import InvalidInput, SetupError

Source = str | os.PathLike[str]
COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip")
_FETCHED_WHOLE = 32 << 20
_WEB = ("http://", "https://")


def is_local(path: str) -> bool:
    return "://" not in path


def shown(text: str) -> str:
    """`text` without the parts of its URLs that may be credentials, or control characters."""
    text = re.sub(r"(://)[^/\s]*@", r"\1", text)
    text = re.sub(r"(https?://[^?\s]*)\?[^\s'\"]*", r"\1", text)
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def suffixes(path: str) -> tuple[str, str]:
    """The format's extension and the compression's, in lower case. Either may be empty."""
    name = path if is_local(path) else path.partition("::")[0]
    name = (name.partition("?")[0] if name.startswith(_WEB) else name).lower()
    compression = next((end for end in COMPRESSIONS if name.endswith(end)), "")
    return Path(name.removesuffix(compression)).suffix, compression


def expand(source: Source) -> tuple[list[str], bool]:
    """The files that `source` names, in natural order, and whether it is a folder."""
    path = os.fspath(source)
    if path.startswith("file://"):
        path = _filesystem(path)[1]
    files, folder = _expand_local(path) if is_local(path) else _expand_remote(path)
    if not files:
        cause = "the folder is empty" if folder else "no such file"
        raise InvalidInput(f"{shown(path)}: {cause}.")
    return sorted(files, key=_natural), folder


def _expand_local(path: str) -> tuple[list[str], bool]:
    place = Path(path).expanduser() if path.startswith("~/") else Path(path)
    if path and place.is_dir():
        walk = os.walk(place, onerror=_refuse_folder, followlinks=True)
        found = [Path(folder, name) for folder, _, names in walk for name in names]
        return [str(file) for file in found if _is_data(file.relative_to(place).as_posix())], True
    if path and place.exists():
        return [str(place)], False
    matches = map(Path, glob.glob(str(place), recursive=True))  # noqa: PTH207
    return [str(file) for file in matches if not file.is_dir() and file.name != "_SUCCESS"], False


def _refuse_folder(error: OSError) -> None:
    raise InvalidInput(f"{shown(error.filename)}: {error.strerror}.")


def _expand_remote(url: str) -> tuple[list[str], bool]:
    if url.startswith(_WEB) and "*" not in url and not url.endswith("/"):
        return [url], False
    filesystem, path = _filesystem(url)
    with explained(url):
        folder = not glob.has_magic(path) and filesystem.isdir(path)
        if folder:
            found = [file for file in filesystem.find(path) if _is_data(file[len(path) :])]
        elif not glob.has_magic(path):
            return [url] * filesystem.exists(path), False
        else:
            matches = filesystem.glob(path, detail=True)
            found = [file for file, facts in matches.items() if facts["type"] != "directory"]
    # What the file system's own paths leave out (protocol, host, chain) is kept from the URL.
    first, chained, rest = url.partition("::")
    prefix, inside, _ = first.rpartition(path.lstrip("/"))
    prefix = prefix if inside or not path else first.partition("://")[0] + "://"
    return [prefix + file.lstrip("/") + chained + rest for file in found], folder


def _is_data(relative: str) -> bool:
    """Spark, Hive and operating systems keep their own files under such names."""
    return not any(part.startswith((".", "_", "~$")) for part in relative.split("/"))


def _natural(path: str) -> tuple[list[Any], str]:
    parts = re.split(r"([0-9]+)", path.casefold())
    return [int(part) if position % 2 else part for position, part in enumerate(parts)], path


def _filesystem(url: str) -> tuple[Any, str]:
    from fsspec.core import url_to_fs

    with explained(url):
        filesystem, path = url_to_fs(url)
    return filesystem, path


def file_bytes(path: str) -> int:
    if is_local(path):
        return Path(path).stat().st_size
    filesystem, inner = _filesystem(path)
    with explained(path):
        return int(filesystem.size(inner) or 0)


@contextmanager
def open_binary(path: str, *, seekable: bool = True) -> Iterator[IO[bytes]]:
    if is_local(path):
        with Path(path).open("rb") as file:
            yield file
        return
    filesystem, inner = _filesystem(path)
    settings: dict[str, Any] = {}
    if path.startswith(_WEB):  # Neither of these needs a server that takes range requests.
        if not seekable:
            settings = {"block_size": 0}
        elif file_bytes(path) <= _FETCHED_WHOLE:
            settings = {"cache_type": "all"}
    with filesystem.open(inner, "rb", **settings) as remote:
        yield remote


@contextmanager
def explained(path: str) -> Iterator[None]:
    """Name the file in whatever goes wrong. Each library has its own errors for damaged input."""
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(shown(path) + error.args[0], error.rule) from None
    except (SetupError, MemoryError):
        raise
    except ImportError as error:
        raise SetupError(f"{shown(path)}: {error}") from error
    except UnicodeDecodeError:
        raise InvalidInput(f"{shown(path)}: the text is not UTF-8. Save it as UTF-8.") from None
    except FileNotFoundError as error:
        cause = error.__cause__ or "no such file"
        raise InvalidInput(f"{shown(path)}: {shown(str(cause))}.") from None
    except Exception as error:
        detail = shown(str(error) or type(error).__name__)[:300].rstrip(".")
        raise InvalidInput(f"{shown(path)}: the file can't be read: {detail}.") from None
