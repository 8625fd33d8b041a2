"""The order of the probes: survey, settle, go to extremes, bisect, and test on fresh queries."""

from collections.abc import Callable
from dataclasses import replace
from itertools import compress

import numpy as np

from rankproof.contract import SetupError
from rankproof.formulas.explaining import EFFORT, Explanation, explain, usable_rows
from rankproof.formulas.expressions import LIST_OPERATIONS, Expr, find
from rankproof.formulas.fitting import Effort
from rankproof.formulas.live import habits
from rankproof.formulas.live.bisection import Bisection
from rankproof.formulas.live.designs import SIZES, Designer
from rankproof.formulas.live.recorder import RESERVE, Batch, Hits, ReadOnlyRecorder, Recorder
from rankproof.formulas.logs import FEWEST_ROWS, too_few_rows, unobserved
from rankproof.formulas.measures import Array
from rankproof.formulas.noise import MOST_QUANTISATION
from rankproof.formulas.printing import show
from rankproof.formulas.results import Inference
from rankproof.formulas.summary import summarise
from rankproof.formulas.table import Table

_MOST_ROUNDS = 10
_MOST_SETBACKS = 4
_CLOSER_QUERIES = 28
_MOST_SPIKED_DIM = 4096


class Campaign:
    def __init__(
        self, recorder: Recorder, designer: Designer, progress: Callable[[int, int | None], None]
    ) -> None:
        self.recorder = recorder
        self.designer = designer
        self.unprobed: list[str] = []
        self._progress = progress
        self._setbacks = 0
        self._pool = 1.5 * EFFORT
        self._bisected: set[Expr] = set()
        self._is_read_only = isinstance(recorder, ReadOnlyRecorder)

    def run(self) -> tuple[Inference, Explanation | None]:
        recorder = self.recorder
        self._learn_limits()
        self._first_survey()
        usable = len(usable_rows(recorder.table()[0]))
        if usable < FEWEST_ROWS:
            return too_few_rows(recorder.dim, usable), None
        found = self._settle(self._explain(None))
        if found.fits:
            self._go_to_extremes(found)
            found = self._settle(self._explain(found))
        else:
            self.unprobed.append("rare gates, since no formula fits the ordinary rows")
        if found.fits and recorder.ask(self._survey(3, 60), held_out=True):
            found = self._settle(self._explain(found))
        return self._report(found), found

    def _learn_limits(self) -> None:
        """Find out what the engine accepts: perhaps only a few hits, or only unit vectors."""
        recorder, designer = self.recorder, self.designer
        widest, reason = recorder.width, ""
        limits = [(widest, False), (100, False), (10, False), (widest, True), (10, True)]
        for recorder.width, designer.unit_only in limits:
            batch = designer.survey(1, min(recorder.width, 200))
            returned = sum(len(hits) for *_, hits in recorder.answers(batch))
            reason = reason or recorder.refusal
            if returned:
                if returned <= len(batch.candidates) / 4 and not self._is_read_only:
                    recorder.width = max(returned, 5)
                if designer.unit_only:
                    self.unprobed.append("vectors of other lengths, which the engine refuses")
                return
        cause = f"refused every probe: {reason.rstrip('.')}" if reason else "returned no hits"
        raise SetupError(
            f"{recorder.engine.traits.name} {cause}. The probes had dimension {recorder.dim}. "
            "Set another with --dim, or give examples of its metadata with --corpus."
        )

    def _first_survey(self) -> None:
        recorder = self.recorder
        queries = int(np.clip((recorder.calls_left - RESERVE) // 2, 4, 14))
        batch = self._survey(queries, 200)
        answers = list(recorder.answers(batch))
        for at, answer in enumerate(answers):
            recorder.record(*answer, held_out=at % 5 == 1)
        if any(hits for *_, hits in answers):
            return
        if recorder.width <= 10:
            raise SetupError(f"{recorder.engine.traits.name} stopped answering. {recorder.refusal}")
        recorder.width = max(recorder.width // 10, 10)  # A graph may not reach all of its rows.
        self._first_survey()

    def _survey(self, queries: int, candidates: int) -> Batch:
        return self.designer.survey(queries, min(candidates, queries * self.recorder.width))

    def _explain(self, earlier: Explanation | None) -> Explanation:
        self._progress(self.recorder.calls, None)
        whole, held_out = self.recorder.table()
        usable = usable_rows(whole)
        start = earlier.draft if earlier and earlier.noise.precision else None
        # What a brief first search can't explain mostly needs more queries, and not more effort.
        can_ask_more = self.recorder.calls_left - RESERVE >= _CLOSER_QUERIES
        most = EFFORT / (2 if earlier else 6 if can_ask_more else 1)
        # Once the pool is empty, there is still enough to refit a formula that holds.
        effort = Effort(float(np.clip(self._pool, EFFORT / 30, most)))
        found = explain(
            whole.take(usable), held_out[usable], start=start, effort=effort, is_live=True
        )
        self._pool -= effort.spent
        return found

    def _settle(self, found: Explanation) -> Explanation:
        """Probe until one formula is left, and its edges are found."""
        for _ in range(_MOST_ROUNDS):
            calls = self.recorder.calls
            if self.recorder.calls_left <= RESERVE or self._setbacks >= _MOST_SETBACKS:
                break
            if not found.fits:
                self._setbacks += 1 if found.noise.precision else 2
                self._look_closer(found)
            elif found.rivals and (rare := self._rare_rows(found)) is not None:
                self._setbacks += 1
                self._surround(found, rare)
            elif found.rivals:
                self._setbacks += self._is_read_only
                self._separate(found)
            else:
                for edge in found.edges:
                    if edge.condition.args[0] not in self._bisected:
                        Bisection(found, edge, self.recorder).run()
                        self._bisected.add(edge.condition.args[0])
            if self.recorder.calls == calls:
                break
            found = self._explain(found)
        return found

    def _look_closer(self, found: Explanation) -> None:
        if found.noise.precision is None:
            queries = min(_CLOSER_QUERIES, self.recorder.calls_left - RESERVE)
            self.recorder.ask(self._survey(queries, 100))
        else:
            self._surround(found, np.flatnonzero(found.noise.missed))

    def _rare_rows(self, found: Explanation) -> Array | None:
        """Those of a gate that has so far been seen in only a list or two."""
        sides = [rows for edge in found.edges for rows in (edge.below, edge.above)]
        rare = [rows for rows in sides if len(np.unique(found.table.lists[rows])) < 3]
        return rare[0] if rare and not self._setbacks else None

    def _surround(self, found: Explanation, rows: Array) -> None:
        table, row = found.table, rows[len(rows) // 2]
        queries = min(_CLOSER_QUERIES, self.recorder.calls_left - RESERVE)
        by_query = np.isin(np.flatnonzero(table.lists == table.lists[row]), rows).mean() > 0.8
        query, candidate = table.q.vectors(row), table.c.vectors(row)
        batch = self.designer.around(
            query, candidate, queries if by_query or self._is_read_only else 2
        )
        self._ask_within_budget(batch, "the surroundings of the unexplained rows")

    def _separate(self, found: Explanation) -> None:
        for rival in found.rivals[: self.recorder.calls_left - RESERVE]:
            others = self._survey(1, 12)
            metadata = others.metadata and [
                {**others.metadata[0], **rival.metadata},
                *others.metadata[1:],
            ]
            candidates = np.vstack([rival.candidate, others.candidates[1:]])
            self.recorder.ask(Batch(np.array([rival.query]), candidates, metadata))

    def _go_to_extremes(self, found: Explanation) -> None:
        recorder = self.recorder
        for size in SIZES:
            batches = [
                replace(b, candidates=b.candidates[: 4 * recorder.width])
                for b in self.designer.extremes(size)
            ]
            if sum(map(recorder.cost, batches)) > recorder.calls_left - RESERVE:
                break
            answers = [list(recorder.answers(batch)) for batch in batches]
            listed = [answer for each in answers for answer in each]
            scores = np.array([score for *_, hits in listed for _, score in hits])
            if all(answers) and (np.abs(scores) < 1e30).all():
                self._keep(found, listed)
                self.unprobed.append(f"gates on elements beyond ±{size:g}")
                if not self._is_read_only and recorder.dim <= _MOST_SPIKED_DIM:
                    spikes = self.designer.spikes(size)
                    if recorder.cost(spikes) <= min(20, recorder.calls_left - RESERVE):
                        self._keep(found, list(recorder.answers(spikes)))
                        return
                self.unprobed.append("candidates in which one element stands out")
                return
        self.unprobed.append("rare gates, which only vectors with extreme elements would trigger")

    def _keep(self, found: Explanation, answers: list[tuple[Array, Batch, Hits]]) -> None:
        for query, batch, hits in answers:
            self.recorder.record(query, batch, _telling(found, query, batch, hits))

    def _ask_within_budget(self, batch: Batch, purpose: str) -> None:
        batch.candidates = batch.candidates[: len(batch.queries) * self.recorder.width]
        if self.recorder.cost(batch) < self.recorder.calls_left:
            self.recorder.ask(batch)
        elif purpose not in self.unprobed:
            self.unprobed.append(purpose)

    def _report(self, found: Explanation) -> Inference:
        recorder, designer = self.recorder, self.designer
        whole = recorder.table()[0]
        inference = summarise(found, whole, usable_rows(whole))
        seen, precision = inference.behaviour, found.noise.precision
        seen.ties = habits.tie_order(recorder, designer)
        seen.zero_query, of_candidate = habits.zero_vectors(
            recorder, designer, found.expr, precision
        )
        seen.zero_candidate = of_candidate or seen.zero_candidate
        inference.unprobed = [*unobserved(inference), *self.unprobed]
        inference.unprobed += [
            f"the exact edge of {show(edge.condition)}" for edge in found.edges if not edge.is_tight
        ]
        if self._is_read_only:
            inference.unprobed.append("candidates other than those that the engine holds")
        elif not whole.metadata:
            inference.unprobed.append("metadata, of which none was sent")
        if not recorder.engine.traits.dim:
            inference.unprobed.append(f"dimensions other than {recorder.dim}")
        return inference


def _telling(found: Explanation, query: Array, batch: Batch, hits: Hits) -> Hits:
    """Quantisation hits extreme vectors harder, so they count only where they are far off."""
    precision = found.noise.precision
    if not (hits and precision and precision.quantisation) or find(found.expr, *LIST_OPERATIONS):
        return hits
    rows, scores = [at for at, _ in hits], np.array([score for _, score in hits])
    metadata = batch.metadata and [batch.metadata[at] for at in rows]
    table = Table.of(np.tile(query, (len(rows), 1)), batch.candidates[rows], scores, metadata)
    wide = replace(precision, quantisation=max(20 * precision.quantisation, 2 * MOST_QUANTISATION))
    is_far = np.abs(table.evaluate(found.expr) - scores) > wide.tolerance(found.expr, table)
    return list(compress(hits, is_far))
