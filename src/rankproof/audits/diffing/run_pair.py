"""Two runs side by side: their shared queries, scored with one thing swapped at a time."""

import operator
from dataclasses import replace
from functools import cached_property

import numpy as np

from rankproof.audits.diffing.corpus_edits import SLIGHT, CorpusEdits, Origin
from rankproof.audits.diffing.drift import SAMPLE, displacements, measure_drift
from rankproof.audits.diffing.snapshot import Snapshot
from rankproof.audits.engine_scores.scales import Scale
from rankproof.audits.judged_run import JudgedRun
from rankproof.audits.pool import Pool
from rankproof.audits.row_measures import fingerprints
from rankproof.audits.true_scores import Items, ScoreTable
from rankproof.audits.wording import counted, listed
from rankproof.contract import Matrix, Metric
from rankproof.exact.filters import filter_key
from rankproof.runs.audit import Answer, Record


class RunPair:
    """`before` and `after` hold only the shared queries, in the same order."""

    def __init__(self, first: Snapshot, second: Snapshot) -> None:
        if type(first.ids[0]) is not type(second.ids[0]):
            first.name_items_as_text()
            second.name_items_as_text()
        self.notes: list[str] = []
        old, new = self._shared_queries(first.record, second.record)
        was, now = old.answers, new.answers
        hits = [answer.ids for answer in was], [answer.ids for answer in now]
        self.pool = Pool(*hits, [answer.best for answer in was], [answer.best for answer in now])
        self.changed = np.fromiter(map(operator.ne, *hits), bool)
        """For each query, like `filter_changed` and `query_moved`."""
        self.filter_changed = np.fromiter(map(_filters_differ, was, now), bool)
        self.query_moved = np.ones(len(self), bool)
        if first.dim == second.dim:
            self.query_moved = displacements(old.queries, new.queries) > SLIGHT
        moved = int(self.query_moved.sum())
        rows = first.rows_of(self.pool.ids), second.rows_of(self.pool.ids)
        self.edits = CorpusEdits(first, second, 2 * moved > len(self))
        self.origins = self.edits.origins(*rows)[self.pool.item]
        """For each entry of the pool, like `item_moved`."""
        self.item_moved = self.origins != Origin.UNMOVED
        sample = np.flatnonzero(self.query_moved)[:SAMPLE]
        self.query_drift = measure_drift(old.queries[sample], new.queries[sample], moved, len(self))

        is_hashed = all(answer.content_hash for answer in (*was, *now))
        self.may_be_reworded = not is_hashed and 0 < moved < len(self) / 2

        self.same_metric = old.settings.metric == new.settings.metric
        ids = self.pool.ids
        self._judge(old, new, first.items(ids, rows[0]), second.items(ids, rows[1]))

    def _judge(self, old: Record, new: Record, was: Items, now: Items) -> None:
        metric = new.settings.metric
        exact = old.settings.precision == new.settings.precision == "float64"
        earlier = ScoreTable(old.settings.metric, old.queries, was, self.pool, exact)
        self.new_metric_only = (
            earlier if self.same_metric else self._swapped(metric, old.queries, was)
        )
        """The earlier vectors under the later metric. None where they aren't valid under it."""
        self.new_queries_only = self.new_metric_only
        """The later queries against the earlier documents."""
        swapped = [self.new_metric_only]
        if self.query_moved.any():
            self.new_queries_only = self._swapped(metric, new.queries, was)
            swapped += [self.new_queries_only, self._swapped(metric, old.queries, now)]
        later = ScoreTable(metric, new.queries, now, self.pool, exact)
        old_hits, new_hits, old_best, new_best = self.pool.lists
        self.before = JudgedRun(old, earlier, old_hits, old_best)
        outdated, likely = [table for table in swapped if table], self._scale_of(self.before)
        self.after = JudgedRun(new, later, new_hits, new_best, outdated, likely)
        if self.before.formula != self.after.formula and (likely := self._scale_of(self.after)):
            # The earlier data may not have told the two apart, as unit vectors hide dot and cosine.
            self.before = JudgedRun(old, earlier, old_hits, old_best, likely=likely)

    def __len__(self) -> int:
        return self.pool.query_count

    @cached_property
    def formula_changed(self) -> bool:
        """Whether the engine is known to score or rank in another way."""
        before, after = self.before, self.after
        if not self.same_metric:
            return False
        if before.reading and after.reading:
            if before.reading.formula and after.reading.formula:
                return before.formula != after.formula
            if before.reading.formula or after.reading.formula:
                # Faultless ranks show that the vectors are current, which leaves only the formula.
                unread = after if before.reading.formula else before
                return not any(ranking.faults for ranking in unread.rankings)
        return before.follows_another_formula != after.follows_another_formula

    def _scale_of(self, run: JudgedRun) -> Scale | None:
        return run.reading.scale if self.same_metric and run.reading and run.formula else None

    def _swapped(self, metric: Metric, queries: Matrix, items: Items) -> ScoreTable | None:
        if queries.shape[1] != items.vectors.shape[1]:
            return None
        if metric == "cosine" and not (items.lengths.all() and queries.any(axis=1).all()):
            return None
        return ScoreTable(metric, queries, items, self.pool)

    def _shared_queries(self, old: Record, new: Record) -> tuple[Record, Record]:
        partners = _partners(old, new)
        reworded = [
            row
            for row, partner in partners.items()
            if len({old.answers[partner].content_hash, new.answers[row].content_hash} - {None}) > 1
        ]
        if reworded:
            ids = [new.answers[row].query for row in reworded]
            self.notes.append(
                f"Not compared, because their content hashes differ: {counted(len(ids), 'query')} "
                f"({listed(ids)})."
            )
        if alone := len(old.answers) + len(new.answers) - 2 * len(partners):
            self.notes.append(
                f"Not compared, for being in one run only: {counted(alone, 'query')}."
            )
        for row in reworded:
            del partners[row]
        return _subset(old, list(partners.values())), _subset(new, list(partners))


def _partners(old: Record, new: Record) -> dict[int, int]:
    """For each later query, the row of the same query in the earlier run."""
    by_id = {str(answer.query): row for row, answer in enumerate(old.answers)}
    ids = [str(answer.query) for answer in new.answers]
    partners = {row: by_id[query] for row, query in enumerate(ids) if query in by_id}
    if old.queries.shape[1] != new.queries.shape[1]:
        return partners
    # Row numbers don't survive a reordered file, but the vectors do.
    was, now = fingerprints(old.queries).tolist(), fingerprints(new.queries).tolist()
    by_vector = {vector: row for row, vector in enumerate(was)}
    kept = {row: partner for row, partner in partners.items() if was[partner] == now[row]}
    found = {row: by_vector[vector] for row, vector in enumerate(now) if vector in by_vector}
    is_numbered = ids == list(map(str, range(len(ids))))
    if is_numbered and len(found) - len(kept) > (len(now) - len(kept)) / 2:
        return found | kept
    return partners


def _filters_differ(old: Answer, new: Answer) -> bool:
    return old.filter != new.filter and filter_key(old.filter) != filter_key(new.filter)


def _subset(record: Record, rows: list[int]) -> Record:
    if rows == list(range(len(record.answers))):
        return record
    lists = record.hit_lists()
    scores = [score for row in rows for _, score in lists[row]]
    return replace(
        record,
        answers=[record.answers[row] for row in rows],
        queries=record.queries[rows],
        scores=None if record.scores is None else np.array(scores, np.float64),
    )
