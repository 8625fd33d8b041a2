"""What the adapters share: options, scratch space and its removal, and conversions."""

import re
import shutil
import tempfile
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import wraps
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from rankproof.contract import SetupError
from rankproof.engines.protocol import Item
from rankproof.engines.python import new_scratch_name

Hits = list[tuple[Any, Any]]
Where = Mapping[str, Any] | None
Allowed = Sequence[Any] | None
Number = int | str | None
"""A numeric option: text from the command line, or None for the engine's own default."""

PAGE = 4096
"""Rows per request, when reading or writing many."""
INDEX_FROM = 256
"""An index that doesn't follow writes is rebuilt once this many rows are outside it."""
REPLACES_BY_DELETING = {"upsert": "the engine can't replace an id, so the adapter deletes it first"}


class Adapter:
    """Default declarations, and a `close` that undoes whatever the constructor got as far as."""

    title: ClassVar[str]
    precision: str | None = "float32"
    id_type = "str"
    approximate = False
    read_only = False

    def __init__(self) -> None:
        self._cleanup = ExitStack()
        # Also runs at exit, and for an instance whose constructor was interrupted.
        self._finalize = weakref.finalize(self, self._cleanup.close)

    def close(self) -> None:
        self._finalize()

    def _choose(self, option: str, value: Any, valid: Collection[str]) -> str:
        if value not in valid:
            raise SetupError(f"{self.title}: {option} {value!r} is not one of {', '.join(valid)}.")
        return str(value)

    def _numbers(self, **options: Number) -> dict[str, int]:
        """The numeric options that were given."""
        given = {option: str(value) for option, value in options.items() if value is not None}
        for option, text in given.items():
            if not text.isdecimal() or not 0 < int(text) < 2**31:
                raise SetupError(f"{self.title}: {option} {text!r} is not a whole number above 0.")
        return {option: int(text) for option, text in given.items()}

    def _only_for(self, index: str, wanted: str, **options: Any) -> None:
        """Refuse settings that `index` would ignore: a run would be recorded as having them."""
        given = [option for option, value in options.items() if value is not None]
        if given and index != wanted:
            raise SetupError(f"{self.title}: {given[0]} needs index={wanted}, and this is {index}.")

    def _stored_metric(self, stored: str | None, asked: str | None) -> str:
        """The metric of an existing collection, which a flag can't change."""
        if stored is None or asked not in (None, stored):
            found = stored or "a metric other than cosine, dot and l2"
            raise SetupError(f"{self.title}: the collection uses {found}, not {asked or 'these'}.")
        return stored

    def _one_of(self, option: str, given: str | None, found: Collection[str]) -> str:
        """The column that an option names, or the only one that it could name."""
        if given is None and len(found) == 1:
            return next(iter(found))
        if given not in found:
            problem = f"{option} {given!r} was not found" if given else f"pass -O {option}=NAME"
            raise SetupError(f"{self.title}: {problem}. Choose from: {', '.join(found) or 'none'}.")
        return str(given)

    def _id_column(self, given: str | None, names: Collection[str], key: str | None = None) -> str:
        return self._one_of("id_column", given or key or ("id" if "id" in names else None), names)

    def _item(self, item_id: Any, vector: Any, metadata: Any) -> Item:
        """A row that was read. Only an existing collection has metadata."""
        return (item_id, vector, metadata or {}) if self.read_only else (item_id, vector)

    def _scratch_folder(self) -> str:
        folder = tempfile.mkdtemp(prefix="rankproof-")
        self._cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        return folder

    def _private_copy(self, folder: str) -> str:
        """For an engine that writes to its folder as it opens it. The copy is a snapshot too."""
        return str(shutil.copytree(folder, Path(self._scratch_folder(), "copy.db")))

    @contextmanager
    def _opening(self, path: str | None) -> Iterator[str]:
        """Open existing data. Many engines would create it if it were missing."""
        if path is None or not Path(path).exists():
            problem = f"{path} does not exist" if path else "pass -O path=... to say where it is"
            raise SetupError(f"{self.title}: {problem}.")
        try:
            yield str(path)
        except SetupError:
            raise
        except Exception as error:
            cause = " ".join(str(error).split())
            raise SetupError(f"{self.title} can't open {path}: {cause}") from error


def scratch_name(given: str | None = None) -> str:
    """A name to create and drop. rankproof gives one, so that it can clean up after a crash."""
    if given is not None and not re.fullmatch("rankproof_[0-9a-f]{12,32}", given):
        raise SetupError("scratch: rankproof names its own scratch collection. Leave it out.")
    return given or new_scratch_name()


def one_query(search_many: Callable[..., list[Hits]]) -> Callable[..., Hits]:
    """A `search` method with the parameters of `search_many`, for an engine that takes batches."""

    @wraps(search_many)
    def search(self: Any, query: Any, *settings: Any, **named: Any) -> Hits:
        return search_many(self, [query], *settings, **named)[0]

    return search


def name_of(theirs: Any, names: Mapping[str, Any]) -> str | None:
    """Our name for an engine's metric or number format."""
    return next((name for name, value in names.items() if value == theirs), None)


def floats(vectors: Any, dtype: Any = np.float32) -> NDArray[Any]:
    """A new array, cast as the clients cast: what is too large becomes infinite."""
    with np.errstate(over="ignore"):
        return np.array(vectors, dtype, order="C")


def unrounded(vectors: Any) -> NDArray[Any]:
    """For an engine that does its own casting, and may refuse what doesn't fit."""
    array = np.array(vectors, order="C")
    return array if array.dtype == np.float32 else floats(array, np.float64)


def columns(items: Sequence[Item]) -> tuple[list[Any], NDArray[np.float32]]:
    return [item[0] for item in items], floats([item[1] for item in items])


def choices(where: Where) -> list[tuple[str, list[Any]]]:
    """Each column of a filter, with the values that it may have."""
    return [(name, v if isinstance(v, list) else [v]) for name, v in (where or {}).items()]


def any_of(terms: Iterable[str]) -> str:
    return f"({' or '.join(terms) or '0 > 1'})"


def pages(rows: Any, size: int = PAGE) -> Iterator[Any]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


def threads_for(rows: int, every_core: int) -> int:
    """One thread builds the same graph each time, so that a small witness reproduces."""
    return 1 if rows < 10_000 else every_core


def mostly_indexed(unindexed: int, rows: int) -> bool:
    """Such engines scan the rows outside the index. A few of those don't make a search a scan."""
    return 20 * unindexed < rows


def quoted(identifier: str) -> str:
    """An identifier in standard SQL."""
    return '"' + identifier.replace('"', '""') + '"'
