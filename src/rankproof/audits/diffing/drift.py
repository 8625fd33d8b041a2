"""How embeddings moved between two runs, measured on a sample of those that did."""

import numpy as np

from rankproof.audits.diffing.result import Drift, DriftKind
from rankproof.audits.row_measures import Floats, cache_sized, lengths
from rankproof.contract import Matrix, unit_rows

MOVES: dict[DriftKind, str] = {
    "length": "changed in length only",
    "noise": "moved by noise",
    "rotation": "moved by a rotation",
    "geometry": "moved into a new geometry",
}
SAMPLE = 600
_ROUNDING = 1e-5
"""Unit vectors this close point the same way, but for float32 rounding in the model."""
_NOISE_COSINE = 0.9
_SYSTEMATIC_SHARE = 0.25


def measure_drift(before: Matrix, after: Matrix, moved: int, total: int) -> Drift:
    """Describe the move from `before` to `after`: row-aligned samples of `moved` vectors."""
    dims = before.shape[1], after.shape[1]
    drift = Drift(kind="none", description="did not move", moved=moved, total=total, dims=dims)
    if not moved:
        return drift
    directed = before.any(axis=1) & after.any(axis=1)
    before, after = before[directed], after[directed]
    if not len(before):
        drift.kind, drift.description = "length", "changed in length only, to or from zero"
        return drift
    old, new = unit_rows(before), unit_rows(after)
    stretch = np.log(lengths(after)) - np.log(lengths(before))
    drift.length_ratio = float(np.exp(min(np.median(stretch), 700)))
    old_pairs, new_pairs = _pair_cosines(old), _pair_cosines(new)
    if len(old_pairs) > 5 and min(old_pairs.std(), new_pairs.std()) > 1e-9:
        drift.structure = float(np.corrcoef(old_pairs, new_pairs)[0, 1])
    if dims[0] != dims[1]:
        drift.kind = "dimension"
        drift.description = f"changed in dimension, from {dims[0]:,} to {dims[1]:,}"
        return drift
    drift.cosines = np.clip(np.vecdot(old, new), -1, 1).tolist()
    drift.kind = _kind(old, new, stretch, old_pairs, new_pairs)
    drift.description = f"{MOVES[drift.kind]} (median: {_figures(drift, stretch)})"
    return drift


def shared_shift(before: Matrix, after: Matrix) -> float:
    """The share of the movement that all rows have in common: 0 for noise, most for a pooling."""
    directed = before.any(axis=1) & after.any(axis=1)
    count = int(directed.sum())
    if count < 4:
        return 0.0
    old, new = unit_rows(before[directed]), unit_rows(after[directed])
    # Noise shortens what is left of the old direction, which in a narrow cone looks like a shift.
    shifts = new - np.vecdot(old, new)[:, np.newaxis] * old
    energy = np.square(shifts).sum()
    shared = (np.square(shifts.sum(axis=0)).sum() - energy) / (count - 1)
    return float(shared / energy) if energy else 0.0


def displacements(before: Matrix, after: Matrix) -> Floats:
    """How far each row moved, relative to its length."""
    with np.errstate(all="ignore"):
        gaps = lengths(np.subtract(after, before, dtype=np.result_type(after, before, np.float32)))
        return np.nan_to_num(gaps / np.maximum(lengths(before), lengths(after)), nan=1, posinf=1)


def turns(before: Matrix, after: Matrix) -> Floats:
    """How far each row's direction moved: the distance between the two at length 1."""
    result = np.empty(len(before))
    with np.errstate(invalid="ignore"):  # A zero vector has no direction to keep.
        for rows in cache_sized(*before.shape):
            result[rows] = lengths(unit_rows(after[rows]) - unit_rows(before[rows]))
    return np.nan_to_num(result, nan=2)


def _pair_cosines(units: Floats) -> Floats:
    return (units @ units.T)[np.triu_indices(len(units), 1)]


def _kind(
    old: Floats, new: Floats, stretch: Floats, old_pairs: Floats, new_pairs: Floats
) -> DriftKind:
    turn = float(np.quantile(lengths(new - old), 0.75))
    if turn < min(1e-3, 0.02 * float(np.quantile(np.abs(stretch), 0.75))):
        return "length"
    if turn > _ROUNDING and len(old) > 3:
        # A turn of this size at random would change the angles within the set twenty times more.
        rigid = min(0.05 * turn / np.sqrt(old.shape[1]), 0.1 * old_pairs.std())
        if np.quantile(np.abs(new_pairs - old_pairs), 0.75) < rigid:
            return "rotation"
    is_near = np.median(np.vecdot(old, new)) > _NOISE_COSINE
    if turn < _ROUNDING or (is_near and shared_shift(old, new) < _SYSTEMATIC_SHARE):
        return "noise"
    return "geometry"


def _figures(drift: Drift, stretch: Floats) -> str:
    cosine, figures = float(np.median(drift.cosines)), []
    if drift.kind == "noise":
        figures.append(f"1 − cosine {1 - cosine:.2g}")
    elif drift.kind != "length":
        figures.append(f"cosine {cosine:.3f} with the old vector")
    if drift.kind == "length" or np.median(np.abs(stretch)) > 0.15:
        figures.append(f"{drift.length_ratio:.3g} times the old length")
    return ", ".join(figures)
