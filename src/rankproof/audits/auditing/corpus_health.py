"""Corpus health: invalid vectors, duplicates and outlying lengths."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from rankproof.audits.auditing.result import Health
from rankproof.audits.row_measures import Floats, Rows
from rankproof.contract import Id

EXAMPLES = 10
_DEVIATIONS = 8 * 1.4826
"""Eight standard deviations, in median absolute deviations."""
_ALWAYS_ORDINARY = 0.01
_UNIT_SHARE = 0.2


def assess_health(
    lengths: Floats,
    fingerprints: NDArray[np.uint64],
    invalid: list[str],
    ids_at: Callable[[Rows], list[Id]],
) -> Health:
    repeats, groups = _duplicates(fingerprints)
    outliers = _outliers(lengths)
    shown = outliers[:EXAMPLES]
    ids = iter(ids_at(np.concatenate([*groups, shown])))
    return Health(
        invalid=len(invalid),
        invalid_examples=invalid[:EXAMPLES],
        duplicates=repeats,
        duplicate_examples=[[next(ids) for _ in group] for group in groups],
        median_length=float(np.median(lengths)),
        outlying_lengths=len(outliers),
        outlier_examples=list(zip(ids, lengths[shown].tolist(), strict=True)),
    )


def _duplicates(fingerprints: NDArray[np.uint64]) -> tuple[int, list[Rows]]:
    """How many rows repeat another, and the first rows of the largest groups."""
    ordered = np.sort(fingerprints)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    values, counts = np.unique(repeated, return_counts=True)
    largest = values[np.argsort(-counts, kind="stable")[:EXAMPLES]]
    return len(repeated), [np.flatnonzero(fingerprints == value)[:EXAMPLES] for value in largest]


def _outliers(lengths: Floats) -> Rows:
    """Rows whose length is far from the usual one, farthest first."""
    logs = np.log(np.clip(lengths, 5e-324, 1e308))
    if np.mean(np.abs(logs) < 1e-3) >= _UNIT_SHARE:
        # Partly normalised: the rest stand out even if they are the majority.
        gaps, limit = np.abs(logs), _ALWAYS_ORDINARY
    else:
        gaps = np.abs(logs - np.median(logs))
        limit = max(_ALWAYS_ORDINARY, _DEVIATIONS * float(np.median(gaps)))
    rows = np.flatnonzero(gaps > limit)
    return rows[np.argsort(-gaps[rows], kind="stable")]
