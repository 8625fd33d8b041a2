"""What happened to the corpus between two runs, and why each changed vector changed."""

from enum import IntEnum, auto

import numpy as np
from numpy.typing import NDArray

from rankproof.audits.diffing.drift import SAMPLE, displacements, measure_drift, shared_shift, turns
from rankproof.audits.diffing.snapshot import Snapshot
from rankproof.audits.row_measures import Flags, Rows
from rankproof.runs.audit import CONTENT_HASH

SLIGHT = 1e-5
"""A vector that moves less than this, for its length, has only been rounded differently."""
_EXAMINED = 20_000
_NEARLY_ALL = 0.99
_ENOUGH_HASHES = 20
_OUTLYING_TURN = 5
_TOO_MANY_FOR_EDITS = 0.25
_SHIFT_OF_A_MODEL = 0.65
_KEPT_STRUCTURE = 0.35
_SMALL_TURN = 0.15


class Origin(IntEnum):
    UNMOVED = auto()
    MODEL = auto()
    EDITED = auto()
    RENUMBERED = auto()
    """The vector was there before, under another id."""
    UNCLEAR = auto()
    """Edited or re-embedded."""


class CorpusEdits:
    """Changed rows are found by their fingerprints. Of very many, a sample is measured."""

    def __init__(self, before: Snapshot, after: Snapshot, queries_moved: bool) -> None:
        self._before, self._after = before, after
        self.ignores_hashes = False
        old, new = _common_rows(before, after)
        self.common = len(old)
        self.added, self.removed = len(after.ids) - len(new), len(before.ids) - len(old)
        changed = self._differ(old, new)
        edited, unedited = self._hashes(old, new)
        is_rehashed = edited.sum() >= max(_ENOUGH_HASHES, _NEARLY_ALL * self.common)
        if is_rehashed and (queries_moved or changed.mean() < 1 / 2):
            # They are made in a new way, or include the model's name, and so tell of no edit.
            self.ignores_hashes = True
            edited, unedited = self._hashes(old, new)
        self.edited = int((edited & changed).sum())
        self.edited_in_vain = int((edited & ~changed).sum())
        """Items whose content changed, and whose vector didn't."""

        examined = np.random.default_rng(0).permutation(np.flatnonzero(changed))[:_EXAMINED]
        weight = changed.sum() / max(1, len(examined))
        old, new = old[examined], new[examined]
        moved = self._moved(old, new)
        renumbered = moved & self._is_known(new)
        # A vector that matches another by itself is an edit; many that do are a new numbering.
        distinct = len(np.unique(after.fingerprints[new[renumbered]]))
        self._is_renumbering = distinct > max(1, moved.sum() / 2)
        self.renumbered = round(weight * renumbered.sum()) * self._is_renumbering
        embedded = moved & ~edited[examined] & ~(renumbered & self._is_renumbering)
        count = round(weight * embedded.sum())
        old, new = old[embedded][:SAMPLE], new[embedded][:SAMPLE]
        was, now = before.vectors(old), after.vectors(new)
        self.drift = measure_drift(was, now, count, self.common)
        self.is_partial = 0 < count < _NEARLY_ALL * (self.common - self.edited - self.renumbered)
        turned = turns(was, now) if count and before.dim == after.dim else np.array([2.0])
        usual = float(np.quantile(turned, 0.25))
        # No edit changes only a vector's length, but one stands out from a model's noise.
        self._edit_turn = SLIGHT if self.is_partial else max(0.05, _OUTLYING_TURN * usual)
        doubtful = count * float(np.mean(turned > self._edit_turn))
        is_transformed = self.drift.kind == "rotation" or (
            before.dim == after.dim
            and shared_shift(was, now) > _SHIFT_OF_A_MODEL
            and (self.drift.structure or 0) > _KEPT_STRUCTURE
        )
        self.looks_reembedded = doubtful >= max(3, _TOO_MANY_FOR_EDITS * self.common) or (
            self.is_partial and (is_transformed or usual < _SMALL_TURN)
        )
        """Without content hashes this only decides which of the two causes is named first."""
        self.hides_edits = (
            count > 0 and not self.is_partial and usual > 2 * _SMALL_TURN and not unedited.any()
        )
        """Every vector moved so far that an edited one wouldn't stand out."""

    def origins(self, before: Rows, after: Rows) -> Rows:
        """The `Origin` of each item, given its row in each run or -1."""
        origins = np.full(len(before), Origin.UNMOVED)
        moved = np.flatnonzero((before >= 0) & (after >= 0))
        moved = moved[self._differ(before[moved], after[moved])]
        origins[moved] = Origin.MODEL
        if self._before.dim == self._after.dim:
            was, now = self._before.vectors(before[moved]), self._after.vectors(after[moved])
            origins[moved[turns(was, now) > self._edit_turn]] = Origin.UNCLEAR
            is_moved = displacements(was, now) > SLIGHT
            origins[moved[~is_moved]], moved = Origin.UNMOVED, moved[is_moved]
        old, new = before[moved], after[moved]
        edited, unedited = self._hashes(old, new)
        origins[moved[edited]], origins[moved[unedited]] = Origin.EDITED, Origin.MODEL
        if self._is_renumbering:
            origins[moved[self._is_known(new)]] = Origin.RENUMBERED
        return origins

    def _differ(self, old: Rows, new: Rows) -> Flags:
        differ = self._before.fingerprints[old] != self._after.fingerprints[new]
        return np.asarray(differ | (self._before.dim != self._after.dim))

    def _moved(self, old: Rows, new: Rows) -> Flags:
        if self._before.dim != self._after.dim:
            return np.ones(len(old), bool)
        return displacements(self._before.vectors(old), self._after.vectors(new)) > SLIGHT

    def _is_known(self, new: Rows) -> Flags:
        """Whether each of these vectors of the later run is somewhere in the earlier one."""
        if not len(new) or self._before.dim != self._after.dim:
            return np.zeros(len(new), bool)
        known, prints = np.sort(self._before.fingerprints), self._after.fingerprints[new]
        return np.asarray(known.take(np.searchsorted(known, prints), mode="clip") == prints)

    def _hashes(self, old: Rows, new: Rows) -> tuple[Flags, Flags]:
        """Which items' content is known to have changed, and which is known not to have."""
        columns = [run.columns.get(CONTENT_HASH) for run in (self._before, self._after)]
        if self.ignores_hashes or columns[0] is None or columns[1] is None:
            return np.zeros(len(old), bool), np.zeros(len(old), bool)
        was, now = _texts(columns[0], old), _texts(columns[1], new)
        known = (was != "") & (now != "")
        return known & (was != now), known & (was == now)


def _texts(column: list[object], rows: Rows) -> NDArray[np.object_]:
    cells = map(column.__getitem__, rows.tolist())
    return np.array(["" if cell is None else str(cell) for cell in cells], object)


def _common_rows(before: Snapshot, after: Snapshot) -> tuple[Rows, Rows]:
    """The rows, in each run, of the ids that are in both."""
    size = min(len(before.ids), len(after.ids))
    if before.ids[:size] == after.ids[:size]:
        return np.arange(size), np.arange(size)
    old = before.rows_of(after.ids)
    return old[old >= 0], np.flatnonzero(old >= 0)
