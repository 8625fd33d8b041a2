"""Makes a failing case smaller while it keeps showing the same fault.

Simpler means, in this order: fewer steps, fewer items, a smaller k, fewer dimensions, rounder
numbers. Every simplification is run against the engine, so a witness is always a real failure.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from rankproof.checks.cases import (
    BadSearch,
    BadUpsert,
    Batch,
    Case,
    Search,
    arrays,
    relabel,
)
from rankproof.checks.findings import Finding, Mishap
from rankproof.checks.plan import Plan
from rankproof.checks.simpler import (
    has_items,
    item_ids,
    map_step,
    rounded,
    with_items,
    with_last,
    with_steps,
)
from rankproof.checks.steps import Runner
from rankproof.contract import Matrix, invalid_rows
from rankproof.engines.isolation import hurried

_HANG_SECONDS = 0.3
_MOST_RUNS = 250
_FRUITLESS_RUNS = 16
"""A fault that needs hundreds of items can't lose them one by one."""


class _OutOfBudget(Exception):
    pass


class _Hung(Exception):
    pass


def shrink(runner: Runner, plan: Plan, finding: Finding, seconds: float) -> Finding:
    shrinker = _Shrinker(runner, plan, finding, time.monotonic() + seconds)
    with suppress(_Hung):
        if finding.fault == Mishap.LOW_RECALL:
            with suppress(_OutOfBudget):
                shrinker.halve()
        elif finding.fault != Mishap.NOT_EMPTY:
            with suppress(_OutOfBudget):
                shrinker.run()
            shrinker.confirm()
    best = shrinker.best
    if finding.fault == Mishap.LOW_RECALL and best is not finding:
        counts = [len(item_ids(each.case)) for each in (finding, best)]
        sizes = "That is of {:,} items. It also falls short on {:,} of them.".format(*counts)
        return replace(best, message=f"{finding.message} {sizes}")
    return best


def shrink_hang(runner: Runner, plan: Plan, finding: Finding, seconds: float) -> Finding:
    """A short wait stands in for the timeout. The result counts only if it outlasts a whole one."""
    shrinker = _Shrinker(runner, plan, finding, time.monotonic() + seconds, seeks_hang=True)
    with suppress(_OutOfBudget), hurried(min(1, _HANG_SECONDS / runner.timeout)):
        shrinker.run()
    return shrinker.best if shrinker.best is not finding and shrinker.repeats() else finding


class _Shrinker:
    def __init__(
        self,
        runner: Runner,
        plan: Plan,
        finding: Finding,
        deadline: float,
        seeks_hang: bool = False,
    ) -> None:
        self._seeks_hang = seeks_hang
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
                with_last(self._case, queries=self.best.calls[-1].vectors[:1] or last.queries)
            )
        involved = [item_id for item_id, _ in (self.best.observed or [])[:1]]
        expected = [item_id for item_id, _ in (self.best.expected or [])[:1]]
        suspects = {*self.best.suspects}
        for ids in (suspects, {*suspects, *involved, *expected}):
            if ids and self._try(with_items(self._case, ids)):
                break
        self._minimise(item_ids, lambda case, ids: with_items(case, set(ids)))
        self._drop_steps()
        self._shrink_request()
        if not self._case.private:
            self._minimise(item_ids, lambda case, ids: with_items(case, set(ids)))
            self._simplify_vectors()

    def halve(self) -> None:
        """A recall is a mean, so every search stays, and only the store shrinks."""
        while True:
            ids = item_ids(self._case)
            if not any(self._try(with_items(self._case, set(ids[at::2]))) for at in (0, 1)):
                return

    def repeats(self) -> bool:
        """Run the witness once more, under the plainest ids."""
        return self._try(self._case, tag="")

    def confirm(self) -> None:
        if not self.repeats() and not self._try(self._case, tag="0"):
            note = " This input doesn't show the fault every time."
            self.best = replace(self.best, message=self.best.message + note)

    def _drop_steps(self) -> None:
        def between(case: Case) -> range:
            return range(case.fixed_steps, len(case.steps) - 1)

        case, reads = self._case, Search | Batch | BadSearch
        writes = [at for at in between(case) if not isinstance(case.steps[at], reads)]
        if len(writes) < len(between(case)):
            self._try(with_steps(case, writes))
        self._minimise(between, with_steps)

    def _shrink_request(self) -> None:
        if isinstance(self._case.steps[-1], Batch):
            self._minimise(
                lambda case: list(case.steps[-1].queries),  # type: ignore[attr-defined]
                lambda case, rows: with_last(case, queries=np.array(rows)) if rows else None,
            )
        if isinstance(last := self._case.steps[-1], Search | Batch):
            any(self._try(with_last(self._case, k=k)) for k in (1, 2, 3) if k < last.k)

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
            if self._try(self._mapped(case, lambda v, n=digits: rounded(v, n), case.dim)):  # type: ignore[misc]
                return

    def _mapped(self, case: Case, change: Callable[[Matrix], Matrix], dim: int) -> Case | None:
        """`case` with every vector changed, unless that makes any of them more or less valid."""
        if dim < min(case.dim, 2):
            return None
        smaller = replace(case, dim=dim, steps=[map_step(step, change) for step in case.steps])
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
        if case is None or (is_about_bad_input and has_items(self._case) and not has_items(case)):
            return False
        self._runs += 1
        if tag is None and (self._runs > _MOST_RUNS or time.monotonic() > self._deadline):
            raise _OutOfBudget
        tag = f"{self.best.fault[:1]}{self._runs}" if tag is None else tag
        outcome = self._runner.run(self._plan, relabel(case, self._plan.traits.id_type, tag))
        if outcome.hung != self._seeks_hang:
            if outcome.hung:
                raise _Hung
            return False
        finding = outcome.findings.get(self.best.fault)
        self.best = finding or self.best
        return finding is not None
