"""Makes a failing case smaller while it keeps showing the same fault.

Simpler means, in this order: fewer steps, fewer items, a smaller k, fewer dimensions, rounder
numbers. Every simplification is run against the engine, so a witness is always a real failure.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from rankproof.checks.cases import (
    BadSearch,
    BadUpsert,
    Batch,
    Case,
    Delete,
    Reopen,
    Search,
    Step,
    Upsert,
    arrays,
    relabel,
)
from rankproof.checks.findings import Finding, Mishap
from rankproof.checks.plan import Plan
from rankproof.checks.steps import Runner
from rankproof.contract import Matrix, invalid_rows

_MOST_RUNS = 250
_FRUITLESS_RUNS = 16
"""A fault that needs hundreds of items can't lose them one by one."""


class _OutOfBudget(Exception):
    pass


class _Hung(Exception):
    pass


def shrink(runner: Runner, plan: Plan, finding: Finding, seconds: float) -> Finding:
    shrinker = _Shrinker(runner, plan, finding, time.monotonic() + seconds)
    if finding.fault not in (Mishap.LOW_RECALL, Mishap.NOT_EMPTY):
        with suppress(_Hung):
            with suppress(_OutOfBudget):
                shrinker.run()
            shrinker.confirm()
    return shrinker.best


class _Shrinker:
    def __init__(self, runner: Runner, plan: Plan, finding: Finding, deadline: float) -> None:
        self.best = finding
        self._runner = runner
        self._plan = plan
        self._deadline = deadline
        self._runs = 0

    @property
    def _case(self) -> Case:
        """The best case so far, up to the step that shows the fault."""
        return replace(self.best.case, steps=self.best.case.steps[: self.best.step + 1])

    def run(self) -> None:
        self._drop_steps()
        if isinstance(last := self._case.steps[-1], BadUpsert) and len(last.queries) > 1:
            self._try(
                _with_last(self._case, queries=self.best.calls[-1].vectors[:1] or last.queries)
            )
        involved = [item_id for item_id, _ in (self.best.observed or [])[:1]]
        expected = [item_id for item_id, _ in (self.best.expected or [])[:1]]
        suspects = {*self.best.suspects}
        for ids in (suspects, {*suspects, *involved, *expected}):
            if ids and self._try(_with_items(self._case, ids)):
                break
        self._minimise(_item_ids, lambda case, ids: _with_items(case, set(ids)))
        self._drop_steps()
        self._shrink_request()
        if not self._case.private:
            self._minimise(_item_ids, lambda case, ids: _with_items(case, set(ids)))
            self._simplify_vectors()

    def confirm(self) -> None:
        """Run the witness once more, under the plainest ids."""
        if not self._try(self._case, tag="") and not self._try(self._case, tag="0"):
            note = " This input doesn't show the fault every time."
            self.best = replace(self.best, message=self.best.message + note)

    def _drop_steps(self) -> None:
        def between(case: Case) -> range:
            return range(case.fixed_steps, len(case.steps) - 1)

        case, reads = self._case, Search | Batch | BadSearch
        writes = [at for at in between(case) if not isinstance(case.steps[at], reads)]
        if len(writes) < len(between(case)):
            self._try(_with_steps(case, writes))
        self._minimise(between, _with_steps)

    def _shrink_request(self) -> None:
        if isinstance(self._case.steps[-1], Batch):
            self._minimise(
                lambda case: list(case.steps[-1].queries),  # type: ignore[attr-defined]
                lambda case, rows: _with_last(case, queries=np.array(rows)) if rows else None,
            )
        if isinstance(last := self._case.steps[-1], Search | Batch):
            any(self._try(_with_last(self._case, k=k)) for k in (1, 2, 3) if k < last.k)

    def _simplify_vectors(self) -> None:
        case = self._case
        is_regular = {array.shape[1] for array in arrays(case)} == {case.dim}
        if is_regular and not case.exact and case.dim <= self._plan.traits.max_dim:
            self._minimise(
                lambda case: range(case.dim),
                lambda case, kept: self._mapped(case, lambda v: v[..., kept], len(kept)),
            )
        for digits in () if self._case.exact else (0, 1, 2, 4):
            case = self._case
            if self._try(self._mapped(case, lambda v, n=digits: _rounded(v, n), case.dim)):  # type: ignore[misc]
                return

    def _mapped(self, case: Case, change: Callable[[Matrix], Matrix], dim: int) -> Case | None:
        """`case` with every vector changed, unless that makes any of them more or less valid."""
        if dim < min(case.dim, 2):
            return None
        smaller = replace(case, dim=dim, steps=[_map_step(step, change) for step in case.steps])
        for before, after in zip(arrays(case), arrays(smaller), strict=True):
            old, new = (invalid_rows(rows, self._plan.traits.metric) for rows in (before, after))
            if not np.array_equal(old, new) or np.isnan(before).any() != np.isnan(after).any():
                return None
        return smaller

    def _minimise(
        self,
        parts_of: Callable[[Case], Sequence[Any]],
        rebuild: Callable[[Case, list[Any]], Case | None],
    ) -> None:
        """Delete ever shorter runs of parts, keeping each deletion that keeps the fault."""
        length, fruitless = len(parts_of(self._case)), 0
        while length and fruitless < _FRUITLESS_RUNS:
            length, start = (length + 1) // 2, 0
            while start < len(parts := list(parts_of(self._case))):
                if self._try(rebuild(self._case, parts[:start] + parts[start + length :])):
                    fruitless = 0
                else:
                    start += length
                    fruitless += len(parts) > 40
            length -= length == 1

    def _try(self, case: Case | None, tag: str | None = None) -> bool:
        # With nothing valid to compare it with, a vector of another length is no longer bad input.
        is_about_bad_input = isinstance(self._case.steps[-1], BadSearch | BadUpsert)
        if case is None or (is_about_bad_input and _has_items(self._case) and not _has_items(case)):
            return False
        self._runs += 1
        if tag is None and (self._runs > _MOST_RUNS or time.monotonic() > self._deadline):
            raise _OutOfBudget
        tag = f"{self.best.fault[:1]}{self._runs}" if tag is None else tag
        outcome = self._runner.run(self._plan, relabel(case, self._plan.traits.id_type, tag))
        if outcome.hung:
            raise _Hung
        finding = outcome.findings.get(self.best.fault)
        self.best = finding or self.best
        return finding is not None


def _with_last(case: Case, **changes: Any) -> Case:
    return replace(case, steps=[*case.steps[:-1], replace(case.steps[-1], **changes)])


def _with_steps(case: Case, positions: list[int]) -> Case | None:
    """`case` with only those steps between its fixed ones and its last. Two stores stay two."""
    last = len(case.steps) - 1
    kept = [*range(min(case.fixed_steps, last)), *positions, last]
    for before, after in pairwise(kept):
        is_bridged = Reopen() in (case.steps[before], case.steps[after])
        if Reopen() in case.steps[before:after] and not is_bridged:
            return None
    return replace(case, steps=[case.steps[at] for at in kept])


def _item_ids(case: Case) -> list[Any]:
    writes = (step for step in case.steps if isinstance(step, Upsert | BadUpsert))
    return list(dict.fromkeys(item_id for step in writes for item_id in step.ids))


def _has_items(case: Case) -> bool:
    return any(
        isinstance(step, Upsert) or (isinstance(step, BadUpsert) and len(step.ids) > 1)
        for step in case.steps
    )


def _with_items(case: Case, kept: set[Any]) -> Case | None:
    """`case` with only the `kept` items and the bad ones, and no k that now exceeds the count."""
    kept = kept | {step.ids[step.position] for step in case.steps if isinstance(step, BadUpsert)}
    count = len(_item_ids(case))
    if len(kept) >= count or not kept:
        return None
    steps = [smaller for step in case.steps for smaller in _restricted(step, kept, count)]
    return replace(case, steps=steps) if steps else None


def _restricted(step: Step, kept: set[Any], count: int) -> Iterator[Step]:
    if isinstance(step, Upsert | BadUpsert | Delete):
        rows = [row for row, item_id in enumerate(step.ids) if item_id in kept]
        ids = [step.ids[row] for row in rows]
        if isinstance(step, BadUpsert):
            vectors = [step.vectors[row] for row in rows]
            yield replace(step, ids=ids, vectors=vectors, position=rows.index(step.position))
        elif rows:
            yield Delete(ids) if isinstance(step, Delete) else Upsert(ids, step.vectors[rows])
    elif isinstance(step, Search | Batch):
        if isinstance(step, Search) and step.allowed is not None:
            step = replace(step, allowed=[item_id for item_id in step.allowed if item_id in kept])
        yield replace(step, k=min(step.k, len(kept))) if step.k <= count else step
    else:
        yield step


def _map_step(step: Any, change: Callable[[Matrix], Matrix]) -> Step:
    changes = {}
    for name in ("vectors", "queries", "query", "beside"):
        if (found := getattr(step, name, None)) is not None:
            is_array = isinstance(found, np.ndarray)
            changes[name] = change(found) if is_array else [change(vector) for vector in found]
    return replace(step, **changes)  # type: ignore[no-any-return]


def _rounded(vectors: Matrix, digits: int) -> Matrix:
    """To whole numbers if `digits` is 0, and otherwise to that many significant digits."""
    if not digits and np.abs(vectors).max(initial=0) < 1e6:
        return np.round(vectors) + 0.0
    flat = [float(f"{element:.{max(digits, 1)}g}") for element in vectors.ravel().tolist()]
    return np.array(flat).reshape(vectors.shape)
