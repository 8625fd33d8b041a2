"""Judge every hit list of a run. `audit` reports this, and `diff` compares two of them."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import repeat

import numpy as np

from rankproof.audits.engine_scores.reading import Reading, read_scores
from rankproof.audits.engine_scores.scales import Plain, Scale
from rankproof.audits.true_scores import ScoreTable
from rankproof.contract import METRICS, Id, Metric
from rankproof.exact.filters import passes
from rankproof.judging import FaultKind, Judgement, Precision, Tolerance, Truth, judge
from rankproof.runs.audit import Record

Listed = list[tuple[Id, float | None]]
_BEYOND_CHANCE = 8
"""So many misplaced hits don't all suit another metric by luck."""


def hit_lists(record: Record) -> list[Listed]:
    scores = repeat(None) if record.scores is None else iter(record.scores.tolist())
    return [list(zip(answer.ids, scores, strict=False)) for answer in record.answers]


class JudgedRun:
    """`table` must hold each query's hits and true neighbours. `earlier` has older vectors."""

    def __init__(
        self,
        record: Record,
        table: ScoreTable,
        earlier: Sequence[ScoreTable] = (),
        likely: Scale | None = None,
    ) -> None:
        self.record, self.settings, self.table = record, record.settings, table
        self.answers = record.answers
        self.lists = hit_lists(record)
        self.scored: list[tuple[int, Id]] = []
        """The hits that `reading` is about, each as its query's row and its id."""
        self.reported = np.empty(0)
        self.reading = self._read(earlier, likely)

    @cached_property
    def fine_tolerance(self) -> Tolerance:
        """What counts as a tie in recall. A coarse engine's noise doesn't: it hides real misses."""
        precision: Precision = "float64" if self.settings.precision == "float64" else "float32"
        dim = self.record.queries.shape[1]
        return Tolerance(self.settings.metric, dim, precision, subtracts_first=True)

    @cached_property
    def truths(self) -> list[Truth]:
        truths = []
        for query, answer in enumerate(self.answers):
            scores = self.table.scores[query]
            if answer.filter:
                scores = {i: score for i, score in scores.items() if self.is_eligible(query, i)}
            length = self.table.query_lengths[query]
            truths.append(Truth(answer.best, scores, self.table.items.length_of, length))
        return truths

    @cached_property
    def rankings(self) -> list[Judgement]:
        """Each list judged by the true scores alone, whatever scores the engine gave."""
        return [
            Judgement([], *[len(answer.best)] * 3)
            if answer.ids == answer.best and self.settings.threshold is None
            else self._judge(answer.ids, truth, self.fine_tolerance)
            for answer, truth in zip(self.answers, self.truths, strict=True)
        ]

    @cached_property
    def recall(self) -> float | None:
        recalls = [ranking.recall for ranking in self.rankings if ranking.wanted]
        return math.fsum(recalls) / len(recalls) if recalls else None

    @cached_property
    def misplaced(self) -> int:
        """How many hits come below one that they beat."""
        faults = (fault for ranking in self.rankings for fault in ranking.faults)
        return sum(fault.kind == FaultKind.WRONG_ORDER for fault in faults)

    @cached_property
    def other_metric(self) -> Metric | None:
        """The metric that orders every list rightly, if the run's own often doesn't."""
        if self.misplaced < max(_BEYOND_CHANCE, len(self.answers) // 10):
            return None
        table, pools = self.table, [answer.ids for answer in self.answers]
        has_zeros = not (table.items.lengths.all() and all(table.query_lengths))
        for metric in METRICS:
            if metric == self.settings.metric or (metric == "cosine" and has_zeros):
                continue
            scores = ScoreTable(metric, table.queries, table.items, pools).scores
            tolerance = Tolerance(metric, table.queries.shape[1], subtracts_first=True)
            if not any(
                _is_misordered(self._judge(ids, truth._replace(best=(), scores=true), tolerance))
                for ids, truth, true in zip(pools, self.truths, scores, strict=True)
            ):
                return metric
        return None

    @cached_property
    def follows_another_formula(self) -> bool:
        """Whether the engine ranks soundly, but by something other than the run's metric."""
        reading = self.reading
        if reading is None or reading.status == "unrecognised":
            return self.other_metric is not None
        if isinstance(reading.scale, Plain) and not reading.boost:
            return False
        doubtful = {self.scored[at][0] for at in np.flatnonzero(~reading.sound)}
        return reading.status == "recognised" and any(
            _is_misordered(ranking) and query not in doubtful
            for query, ranking in enumerate(self.rankings)
        )

    @cached_property
    def scores_are_ranks(self) -> bool:
        """Whether different lists all have the same scores, as TREC runs and fused ranks may."""
        columns = [[score for _, score in hits] for hits in self.lists]
        longest = max(columns, key=len, default=[])
        if len(set(longest)) < 2 or any(column != longest[: len(column)] for column in columns):
            return False
        true = {
            tuple(scores.get(item_id) for item_id in answer.ids[:2])
            for answer, scores in zip(self.answers, self.table.scores, strict=True)
            if len(answer.ids) > 1
        }
        return len(true) > 2

    @property
    def formula(self) -> str | None:
        if self.reading and self.reading.formula:
            return self.reading.formula
        return self.other_metric and f"the order of {self.other_metric}(q, c)"

    def is_eligible(self, query: int, item_id: Id) -> bool:
        items = self.table.items
        return passes(self.answers[query].filter, items.columns, items.rows[item_id])

    def _judge(self, ids: list[Id], truth: Truth, tolerance: Tolerance) -> Judgement:
        hits = [(item_id, None) for item_id in ids]
        return judge(hits, truth, tolerance, self.settings.k, self.settings.threshold)

    def _read(self, earlier: Sequence[ScoreTable], likely: Scale | None) -> Reading | None:
        reported: dict[tuple[int, Id], float] = {}
        for query, hits in enumerate(self.lists):
            for item_id, score in hits:
                if score is not None and math.isfinite(score):
                    reported.setdefault((query, item_id), score)
        self.scored = [hit for hit in reported if hit[1] in self.table.items.rows]
        if not self.scored or self.scores_are_ranks:
            return None
        self.reported = np.array([reported[hit] for hit in self.scored])
        older = [table.pairs(self.scored) for table in earlier]
        _, pairs = self.table.pairs(self.scored)
        return read_scores(pairs, self.reported, self.settings, older, likely)


def _is_misordered(ranking: Judgement) -> bool:
    return any(fault.kind == FaultKind.WRONG_ORDER for fault in ranking.faults)
