"""What a diff found. Plain data: `--json` prints it as it is."""

from typing import Literal, get_args

import msgspec

from rankproof.contract import Id

CauseName = Literal[
    "stale", "scoring", "settings", "model", "corpus", "retrieval", "ties", "unknown"
]
CAUSES: tuple[CauseName, ...] = get_args(CauseName)
DriftKind = Literal["none", "length", "noise", "rotation", "dimension", "geometry"]


class Cause(msgspec.Struct, kw_only=True):
    cause: CauseName
    queries: list[Id]
    count: int
    """The length of `queries`."""
    explanation: str
    ids: list[Id] = []
    """The items to blame, most often first: stale ones, or those that displaced a hit."""
    undecided: str | None = None
    """Set where the evidence fits another cause too: says which, and what would decide."""
    allowed: bool = False


class Drift(msgspec.Struct, kw_only=True):
    """How the vectors of the ids in both runs moved."""

    kind: DriftKind
    description: str
    moved: int
    total: int
    dims: tuple[int, int]
    cosines: list[float] = []
    """Each vector's cosine with its earlier self, for a sample of those that moved."""
    length_ratio: float | None = None
    """The median of new length over old, among those that moved."""
    structure: float | None = None
    """The correlation between the moved vectors' cosines with each other, before and after."""


class Move(msgspec.Struct, frozen=True):
    """One item's rank, from 1, in each run. None means that it wasn't a hit."""

    query: Id
    id: Id
    before: int | None
    after: int | None


class QueryChange(msgspec.Struct, kw_only=True):
    query: Id
    causes: list[CauseName]
    overlap: float
    before: list[Id]
    after: list[Id]


class Difference(msgspec.Struct, frozen=True):
    """A label or a setting that isn't the same in both runs."""

    name: str
    before: str | None
    after: str | None

    def __str__(self) -> str:
        return f"{self.name}: {self.before or 'none'} → {self.after or 'none'}"


class Diff(msgspec.Struct, kw_only=True):
    verdict: Literal["unchanged", "allowed", "changed", "inconclusive"]
    summary: str
    causes: list[Cause]
    """Largest first. Empty if nothing changed."""
    compared: int
    """Queries that are in both runs."""
    overlap: float | None
    """The mean share of hits that are in both lists."""
    rank_overlap: float | None
    """The same, averaged over every depth of the lists, so that order counts."""
    changes: list[QueryChange]
    """Every query that has a cause, least overlap first."""
    movers: list[Move]
    """The biggest moves."""
    rank_moves: list[tuple[int | None, int | None, int]]
    """(rank before, rank after, number of hits), over all compared queries."""
    query_drift: Drift
    document_drift: Drift
    added: int
    removed: int
    recalls: tuple[float | None, float | None]
    formulas: tuple[str | None, str | None]
    labels: list[Difference]
    settings: list[Difference]
    notes: list[str]
    runs: tuple[str, str]
