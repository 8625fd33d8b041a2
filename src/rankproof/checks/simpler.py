"""Simpler versions of a case, for the shrinker to try. None means that there is no such case."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from rankproof.checks.cases import (
    BadUpsert,
    Batch,
    Case,
    Delete,
    Pages,
    Reopen,
    Search,
    Step,
    Upsert,
)
from rankproof.contract import Matrix


def with_last(case: Case, **changes: Any) -> Case:
    return replace(case, steps=[*case.steps[:-1], replace(case.steps[-1], **changes)])


def with_steps(case: Case, positions: list[int]) -> Case | None:
    """`case` with only those steps between its fixed ones and its last. Two stores stay two."""
    last = len(case.steps) - 1
    kept = [*range(min(case.fixed_steps, last)), *positions, last]
    for before, after in pairwise(kept):
        is_bridged = Reopen() in (case.steps[before], case.steps[after])
        if Reopen() in case.steps[before:after] and not is_bridged:
            return None
    return replace(case, steps=[case.steps[at] for at in kept])


def item_ids(case: Case) -> list[Any]:
    writes = (step for step in case.steps if isinstance(step, Upsert | BadUpsert))
    return list(dict.fromkeys(item_id for step in writes for item_id in step.ids))


def has_items(case: Case) -> bool:
    return any(
        isinstance(step, Upsert) or (isinstance(step, BadUpsert) and len(step.ids) > 1)
        for step in case.steps
    )


def with_items(case: Case, kept: set[Any]) -> Case | None:
    """`case` with only the `kept` items and the bad ones, and no k that now exceeds the count."""
    kept = kept | {step.ids[step.position] for step in case.steps if isinstance(step, BadUpsert)}
    written = set(item_ids(case))
    if len(kept) >= len(written) or not kept:
        return None
    steps = [smaller for step in case.steps for smaller in _restricted(step, kept, written)]
    return replace(case, steps=steps) if steps else None


def _restricted(step: Step, kept: set[Any], written: set[Any]) -> Iterator[Step]:
    def stays(item_id: Any) -> bool:  # An id that was never written may be the point of the step.
        return item_id in kept or item_id not in written

    if isinstance(step, Upsert | BadUpsert | Delete):
        rows = [row for row, item_id in enumerate(step.ids) if stays(item_id)]
        ids = [step.ids[row] for row in rows]
        if isinstance(step, BadUpsert):
            vectors = [step.vectors[row] for row in rows]
            yield replace(step, ids=ids, vectors=vectors, position=rows.index(step.position))
        elif rows:
            yield Delete(ids) if isinstance(step, Delete) else Upsert(ids, step.vectors[rows])
    elif isinstance(step, Search | Batch | Pages):
        if not isinstance(step, Batch) and step.allowed is not None:
            step = replace(step, allowed=list(filter(stays, step.allowed)))
        yield replace(step, k=min(step.k, len(kept))) if step.k <= len(written) else step
    else:
        yield step


def map_step(step: Any, change: Callable[[Matrix], Matrix]) -> Step:
    changes = {}
    for name in ("vectors", "queries", "query", "beside"):
        if (found := getattr(step, name, None)) is not None:
            is_array = isinstance(found, np.ndarray)
            changes[name] = change(found) if is_array else [change(vector) for vector in found]
    return replace(step, **changes)  # type: ignore[no-any-return]


def rounded(vectors: Matrix, digits: int) -> Matrix:
    """To whole numbers if `digits` is 0, and otherwise to that many significant digits."""
    if not digits and np.abs(vectors).max(initial=0) < 1e6:
        return np.round(vectors) + 0.0
    flat = [float(f"{element:.{max(digits, 1)}g}") for element in vectors.ravel().tolist()]
    return np.array(flat).reshape(vectors.shape)
