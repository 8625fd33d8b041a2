"""A run's hit lists, judged. `audit` reports one of these, and `diff` compares two."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from rankproof.audits.engine_scores.reading import Reading, read_scores
from rankproof.audits.engine_scores.scales import Plain, Scale
from rankproof.audits.pool import Lists, numbered
from rankproof.audits.rankings import judge_lists, misplaced
from rankproof.audits.row_measures import Flags, Floats, Rows
from rankproof.audits.true_scores import Ranges, ScoreTable
from rankproof.contract import METRICS, Metric
from rankproof.exact.filters import filter_columns, passes
from rankproof.judging import Judgement, Precision, Tolerance
from rankproof.runs.audit import Record

_BEYOND_CHANCE = 8
"""So many misplaced hits don't all suit another metric by luck."""


class JudgedRun:
    """`hits` and `best` are the record's lists, in the pool of `table`.

    `earlier` scores that pool with older vectors, and `likely` is the scale to try first.
    """

    def __init__(
        self,
        record: Record,
        table: ScoreTable,
        hits: Lists,
        best: Lists,
        earlier: Sequence[ScoreTable] = (),
        likely: Scale | None = None,
    ) -> None:
        self.record, self.settings, self.answers = record, record.settings, record.answers
        self.table, self.pool, self.hits, self.best = table, table.pool, hits, best
        self.scores: Floats = np.full(len(self.pool), np.nan)
        """The engine's score for each entry: its first, and NaN unless that is finite."""
        if record.scores is not None:
            given = (hits.ranks[hits.entries] == hits.positions) & np.isfinite(record.scores)
            self.scores[hits.entries[given]] = record.scores[given]
        self.scored = hits.distinct.only(table.held & ~np.isnan(self.scores)).entries
        """The entries that `reading` is about."""
        self.reading = self._read(earlier, likely)

    @cached_property
    def visible(self) -> Flags:
        """The entries that are in the corpus and pass their query's filter."""
        table, filters = self.table, [answer.filter for answer in self.answers]
        visible, columns = table.held.copy(), table.items.columns
        if names := filter_columns(filters):
            # A filter is tried once on each combination of values, not on each item.
            queries, rows = self.pool.query[visible], table.item_rows[visible]
            _, asked = numbered(map(repr, filters))
            _, cells = numbered(map(repr, zip(*map(columns.__getitem__, names), strict=True)))
            keys = asked[queries] * len(cells) + cells[rows]
            _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
            passing = [passes(filters[queries[at]], columns, rows[at]) for at in firsts]
            visible[table.held] = np.array(passing, bool)[kinds]
        return visible

    def ranges(self, precision: Precision, table: ScoreTable | None = None) -> Ranges:
        table = table or self.table
        tolerance = Tolerance(table.metric, table.queries.shape[1], precision, subtracts_first=True)
        return Ranges(table, tolerance, self.settings.threshold)

    @cached_property
    def _fine_ranges(self) -> Ranges:
        """What counts as a tie in recall. A coarse engine's noise doesn't: it hides real misses."""
        return self.ranges("float64" if self.settings.precision == "float64" else "float32")

    @cached_property
    def rankings(self) -> list[Judgement]:
        """Each list judged by the true scores alone, whatever scores the engine gave."""
        return judge_lists(self.hits, self.best, self.visible, self._fine_ranges, self.settings.k)

    @cached_property
    def recall(self) -> float | None:
        recalls = [ranking.recall for ranking in self.rankings if ranking.wanted]
        return math.fsum(recalls) / len(recalls) if recalls else None

    @cached_property
    def misplaced(self) -> Rows:
        """The hits that come below one that they beat."""
        return misplaced(self.hits.distinct.only(self.visible), self._fine_ranges)

    @cached_property
    def other_metric(self) -> Metric | None:
        """The metric that orders every list rightly, if the run's own often doesn't."""
        if len(self.misplaced) < max(_BEYOND_CHANCE, len(self.answers) // 10):
            return None
        table, hits = self.table, self.hits.distinct.only(self.table.held)
        has_zeros = not (table.items.lengths.all() and table.query_lengths.all())
        for metric in METRICS:
            if metric == self.settings.metric or (metric == "cosine" and has_zeros):
                continue
            other = ScoreTable(metric, table.queries, table.items, self.pool)
            if not len(misplaced(hits, self.ranges("float32", other))):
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
        is_sound = self.pool.counts(self.scored[~reading.sound]) == 0
        is_soundly_misordered = is_sound[self.pool.query[self.misplaced]].any()
        return reading.status == "recognised" and bool(is_soundly_misordered)

    @cached_property
    def scores_are_ranks(self) -> bool:
        """Whether different lists all have the same scores, as TREC runs and fused ranks may."""
        scores, hits = self.record.scores, self.hits
        if scores is None or not len(scores):
            return False
        longest = scores[hits.span(int(hits.sizes.argmax()))]
        if (longest == longest[0]).all() or (scores != longest[hits.positions]).any():
            return False
        leaders = hits.entries[np.add.outer(hits.starts[hits.sizes > 1], [0, 1])]
        return len(np.unique(np.nan_to_num(self.table.scores[leaders]), axis=0)) > 2

    @property
    def formula(self) -> str | None:
        if self.reading and self.reading.formula:
            return self.reading.formula
        return self.other_metric and f"the order of {self.other_metric}(q, c)"

    def _read(self, earlier: Sequence[ScoreTable], likely: Scale | None) -> Reading | None:
        scored = self.scored
        if not len(scored) or self.scores_are_ranks:
            return None
        older = [
            (np.flatnonzero(table.held[scored]), table.pairs(scored[table.held[scored]]))
            for table in earlier
        ]
        pairs = self.table.pairs(scored)
        return read_scores(pairs, self.scores[scored], self.settings, older, likely)
