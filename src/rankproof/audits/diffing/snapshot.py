"""A saved run, opened so that any of its vectors can be looked up by id."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rankproof.audits.row_measures import Rows
from rankproof.audits.true_scores import Items
from rankproof.contract import Id, InvalidInput, Matrix
from rankproof.runs.audit import SavedRun


class Snapshot:
    def __init__(self, path: Path | str) -> None:
        self._run = SavedRun(path)
        self.record = self._run.record
        self.dim = self.record.queries.shape[1]
        parts = list(self._run.parts())
        self._sizes = [len(prints) for _, prints in parts]
        if not any(self._sizes):
            raise InvalidInput(f"{path} can't be read as a run: it holds no corpus.")
        self._starts = np.cumsum([0, *self._sizes])
        self._dtype = np.result_type(
            *{self._run.vectors(*block).dtype for block in enumerate(self._sizes) if block[1]}
        )
        self.fingerprints = np.concatenate([prints for _, prints in parts])
        self.ids: Sequence[Id] = range(self._starts[-1])
        if any(part.ids is not None for part, _ in parts):
            self.ids = [
                item_id
                for part, prints in parts
                for item_id in part.ids or range(part.start, part.start + len(prints))
            ]
        self.columns: dict[str, list[Any]] = {}
        for name in {name for part, _ in parts for name in part.columns}:
            column = self.columns[name] = []
            for part, prints in parts:
                column += part.columns.get(name) or [None] * len(prints)

    def name_items_as_text(self) -> None:
        """So that 12 meets "12" in a run that was read from another format."""
        self.ids = list(map(str, self.ids))
        for answer in self.record.answers:
            answer.ids, answer.best = list(map(str, answer.ids)), list(map(str, answer.best))

    @cached_property
    def row_of(self) -> dict[Id, int]:
        return dict(zip(self.ids, range(len(self.ids)), strict=True))

    def find(self, wanted: set[Id]) -> dict[Id, int]:
        """The row of each wanted id that is in the corpus."""
        if isinstance(self.ids, range):
            rows = (item_id for item_id in wanted if isinstance(item_id, int))
            return {row: row for row in sorted(rows) if row in self.ids}
        return {item_id: row for row, item_id in enumerate(self.ids) if item_id in wanted}

    def vectors(self, rows: Iterable[int] | Rows) -> Matrix:
        chosen = np.fromiter(rows, np.int64)
        taken = np.empty((len(chosen), self.dim), self._dtype)
        owners = np.searchsorted(self._starts, chosen, "right") - 1
        for block in np.unique(owners):
            here, vectors = owners == block, self._run.vectors(block, self._sizes[block])
            taken[here] = vectors[chosen[here] - self._starts[block]]
        return taken

    def items(self, found: dict[Id, int]) -> Items:
        rows = found.values()
        return Items(
            dict(zip(found, range(len(found)), strict=True)),
            self.vectors(rows),
            {name: [column[row] for row in rows] for name, column in self.columns.items()},
        )
