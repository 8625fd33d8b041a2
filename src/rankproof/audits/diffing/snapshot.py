"""A saved run, opened so that any of its vectors can be looked up by id."""

from collections.abc import Sequence
from itertools import compress, count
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

    def rows_of(self, wanted: Sequence[Id]) -> Rows:
        """The row of each id, or -1 if it isn't in the corpus."""
        if isinstance(self.ids, range):
            size = len(self.ids)
            return np.array([i if type(i) is int and 0 <= i < size else -1 for i in wanted], int)
        rows = dict.fromkeys(wanted, -1)
        is_wanted = list(map(rows.__contains__, self.ids))
        rows.update(zip(compress(self.ids, is_wanted), compress(count(), is_wanted), strict=False))
        return np.fromiter(rows.values(), np.int64)

    def vectors(self, rows: Rows) -> Matrix:
        taken = np.empty((len(rows), self.dim), self._dtype)
        owners = np.searchsorted(self._starts, rows, "right") - 1
        for block in np.unique(owners):
            here, vectors = owners == block, self._run.vectors(block, self._sizes[block])
            taken[here] = vectors[rows[here] - self._starts[block]]
        return taken

    def items(self, ids: list[Id], rows: Rows) -> Items:
        """Those of `ids` that have a row."""
        found = rows[rows >= 0]
        return Items(
            dict(zip(compress(ids, rows >= 0), count())),
            self.vectors(found),
            {name: [column[row] for row in found] for name, column in self.columns.items()},
        )
