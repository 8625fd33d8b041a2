"""The files of an audit's run, as docs/audit.md lays them out.

Every later release must read what this one writes: only ever add fields, each with a default.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from rankproof.contract import Id, InvalidInput, Matrix, Metric, describe_id
from rankproof.engines.traits import ScoreScale
from rankproof.exact.filters import Columns, Filter
from rankproof.judging import Precision
from rankproof.runs.folder import open_run, read_json, write_json

KIND = "audit"
CONTENT_HASH = "content_hash"


class Settings(msgspec.Struct, kw_only=True):
    metric: Metric
    k: int
    threshold: float | None
    min_recall: float | None
    precision: Precision
    labels: dict[str, str]
    source: str = "results"
    version: str | None = None
    options: dict[str, str] = {}
    scale: ScoreScale | None = None
    """What the engine declared."""


class Answer(msgspec.Struct, omit_defaults=True):
    """One query: what the engine returned, and what exact search does."""

    query: Id
    ids: list[Id]
    best: list[Id]
    filter: Filter | None = None
    content_hash: str | None = None
    refusal: str | None = None


@dataclass
class Record:
    """Everything about a run but its corpus."""

    settings: Settings
    answers: list[Answer]
    queries: Matrix
    scores: NDArray[np.float64] | None
    """The engine's score for each id of each answer, end to end."""
    scanned: bool = False
    """The engine answered without using its index."""

    def hit_lists(self) -> list[list[tuple[Id, float | None]]]:
        scores = repeat(None) if self.scores is None else iter(self.scores.tolist())
        return [list(zip(answer.ids, scores, strict=False)) for answer in self.answers]


class Part(msgspec.Struct, omit_defaults=True):
    """What goes with one block of corpus vectors."""

    ids: list[Id] | None
    """None for row numbers, from `start`."""
    start: int = 0
    columns: Columns = {}
    skipped: list[tuple[Id | None, str]] = []
    """The id of each invalid row that was left out, and what is wrong with it."""


class _Contents(msgspec.Struct):
    settings: Settings
    answers: list[Answer]
    scored: bool
    parts: int
    scanned: bool = False


class RunWriter:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._private = folder / "private"
        self._private.mkdir(mode=0o700)
        (self._private / ".gitignore").write_text("*\n")
        self._parts = 0

    def add(self, part: Part, vectors: Matrix, fingerprints: NDArray[np.uint64]) -> None:
        name = _part_name(self._parts)
        np.save(self._private / f"{name}.npy", vectors)
        np.save(self._private / f"{name}.fingerprints.npy", fingerprints)
        (self._private / f"{name}.json").write_bytes(encoded(part))
        self._parts += 1

    def finish(self, record: Record, evidence: dict[str, Any]) -> None:
        np.save(self._private / "queries.npy", record.queries)
        if record.scores is not None:
            np.save(self._private / "scores.npy", record.scores)
        scored = record.scores is not None
        contents = _Contents(record.settings, record.answers, scored, self._parts, record.scanned)
        (self._private / "answers.json").write_bytes(encoded(contents))
        write_json(self._folder / "evidence.json", evidence)


class SavedRun:
    def __init__(self, path: Path | str) -> None:
        self.path = open_run(path, KIND)
        self._private = self.path / "private"
        if not self._private.is_dir():
            raise InvalidInput(
                f"{path} has only its publishable files. This needs its private folder too."
            )
        contents = read_json(self._private / "answers.json", _Contents)
        self._parts = contents.parts
        hits = sum(len(answer.ids) for answer in contents.answers)
        self.record = Record(
            contents.settings,
            contents.answers,
            self._array("queries", len(contents.answers), None),
            self._array("scores", hits) if contents.scored else None,
            contents.scanned,
        )

    def parts(self) -> Iterator[tuple[Part, NDArray[np.uint64]]]:
        """Each block of the corpus, with its rows' fingerprints."""
        for name in map(_part_name, range(self._parts)):
            part = read_json(self._private / f"{name}.json", Part)
            rows = None if part.ids is None else len(part.ids)
            yield part, np.array(self._array(f"{name}.fingerprints", rows))

    def vectors(self, part: int, rows: int) -> Matrix:
        """One block's vectors. They hold a file open for as long as they are kept."""
        return self._array(_part_name(part), rows, self.record.queries.shape[1])

    def _array(self, name: str, *shape: int | None) -> NDArray[Any]:
        path = self._private / f"{name}.npy"
        try:
            array = np.asarray(np.lib.format.open_memmap(path, mode="r"))
        except (OSError, ValueError) as error:
            raise InvalidInput(f"{path} can't be read as part of a run: {error}") from error
        if array.ndim != len(shape) or any(
            wanted not in (None, size) for wanted, size in zip(shape, array.shape, strict=True)
        ):
            raise InvalidInput(f"{path} has shape {array.shape}, which doesn't fit its run.")
        return array


def encoded(content: Any) -> bytes:
    try:
        return msgspec.json.encode(content)
    except UnicodeEncodeError as error:
        raise InvalidInput(f"{describe_id(error.object)} is not valid Unicode text.") from None


def _part_name(number: int) -> str:
    return f"corpus-{number:05}"
