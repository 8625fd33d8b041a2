"""The one interface through which rankproof drives any engine.

It is transparent: bad input goes in as it is, and answers come back unsorted and unrepaired.
An engine refuses by raising.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from rankproof.contract import Id, SetupError
from rankproof.engines.traits import Capability, Traits

Item = tuple[Any, ...]
"""(id, vector), or (id, vector, metadata) for an engine with that capability."""
Answer = list[Any]
"""What a search returned. It ought to be (id, score) pairs on the engine's own scale."""

_PADDING = (-1, "")


class NotEmpty(SetupError):
    """A store that should be new holds data, so nothing is written to it."""


class Refusal(Exception):
    """An isolated engine raised an error. The text is its type and message, less credentials."""


class Breakdown(Exception):
    """An engine hung, died or returned rubbish. That is never a valid way to refuse."""


class Hang(Breakdown):
    """It gave no answer in time."""


class Crash(Breakdown):
    """Its process ended."""


class FailedStart(Breakdown, SetupError):
    """It broke down as it was loading: a finding for `check`, and bad set-up for the rest."""


class Store(Protocol):
    """One collection. Use an optional method or argument only if its `Capability` is declared."""

    def upsert(self, items: Sequence[Item]) -> None:
        """Write, and wait until the write is visible where the engine can say so."""

    def delete(self, ids: Sequence[Id]) -> None: ...

    def search(
        self,
        query: Any,
        k: int,
        threshold: float | None = None,
        *,
        allowed: Sequence[Id] | None = None,
        where: Mapping[str, Any] | None = None,
        offset: int | None = None,
    ) -> Answer: ...

    def search_many(self, queries: Any, k: int, threshold: float | None = None) -> list[Answer]: ...

    def read(self) -> Iterable[Item]: ...

    def fetch(self, ids: Sequence[Id]) -> Iterable[Item]: ...

    def index_used(self) -> bool: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Engine:
    traits: Traits
    connect: Callable[[int | None], Store]
    """Makes a store for vectors of the given dimension."""

    @contextmanager
    def open(self, dim: int) -> Iterator[Store]:
        """A new, empty store to write to. It is closed on the way out, whatever happens."""
        if self.traits.read_only:
            raise SetupError(f"{self.traits.name} is read-only, and this needs an engine to fill.")
        with closing(self.connect(dim)) as store:
            if not self.traits.stateless and holds_data(store, self.traits, dim):
                raise NotEmpty(
                    f"{self.traits.name} already holds data, so nothing was written to it. "
                    "Each new instance of an engine must be empty."
                )
            yield store

    def open_existing(self) -> AbstractContextManager[Store]:
        """The data that the engine already holds, to search and read only."""
        return closing(self.connect(self.traits.dim))


def holds_data(store: Store, traits: Traits, dim: int) -> bool:
    def search() -> bool:
        return any(hit[0] not in _PADDING for hit in store.search([1.0] * dim, 1))

    def read() -> bool:  # A search can't see vectors of another dimension.
        return Capability.READ in traits.capabilities and any(True for _ in store.read())

    for probe in (search, read):
        try:
            if probe():
                return True
        except (Breakdown, SetupError):
            raise
        except Exception:  # Some engines refuse to search while they are empty.
            continue
    return False
