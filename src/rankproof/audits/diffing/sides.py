"""One run as a diff questions it: which item truly beats which, and which scores are sound."""

from functools import cached_property

import numpy as np

from rankproof.audits.judged_run import JudgedRun
from rankproof.audits.pool import inversions
from rankproof.audits.row_measures import Flags, Rows
from rankproof.judging import Precision

Events = Rows
"""Two rows of entries. Each column is one event in one query, and may have one NOTHING."""
Slips = Events
"""An engine's errors: the entry that it passed over, and the one that it put above that.

The first is NOTHING for a hit past the threshold; the second, for a list that ends too soon.
"""
NOTHING = -1


def flagged(flags: Flags, events: Events) -> Flags:
    return np.asarray(flags[events] & (events != NOTHING))


def alone(flags: Flags) -> Events:
    """An event for each flagged entry, with NOTHING below it."""
    entries = np.flatnonzero(flags)
    return np.stack([entries, np.full_like(entries, NOTHING)])


class Side:
    """Its flags are for each entry of the pool, unless they say otherwise."""

    def __init__(self, run: JudgedRun, other: JudgedRun) -> None:
        self.run, self.settings, self.pool = run, run.settings, run.pool
        precisions = {run.settings.precision, other.settings.precision}
        self.is_coarse = len(precisions) == 1 and not precisions & {"float32", "float64"}
        """Both runs declare the same coarse precision."""
        self.precision: Precision = run.settings.precision if len(precisions) == 1 else "float32"
        if self.is_coarse and run.reading and other.reading:
            self.precision = "float32"  # The scores show what ties, far inside the worst case.
        self.ranges = run.ranges(self.precision)
        self.holds, self.may_see, self.returned = run.table.held, run.visible, run.hits.has
        self.has_room = (run.hits.sizes < self.settings.k)[self.pool.query]
        """The entry's query has fewer than k hits."""
        reading = run.reading
        self.has_scores = reading is not None and reading.status == "recognised"
        self.sound, self.outdated, self.unexplained = np.zeros((3, len(self.pool)), bool)
        """The score is of the current vector, of the earlier run's, or of neither."""
        if reading and self.has_scores:
            self.sound[run.scored], self.outdated[run.scored] = reading.sound, reading.outdated
            self.unexplained[run.scored] = reading.unexplained

    @cached_property
    def slips(self) -> Slips:
        """The errors against exact search."""
        run, ranges = self.run, self.ranges
        faulty = np.array([bool(ranking.faults) for ranking in run.rankings], bool)[self.pool.query]
        best, hits = run.best.only(faulty), run.hits.distinct.only(faulty & self.may_see)
        swaps = inversions(best, hits)
        past_threshold = alone(hits.has & ranges.cuts(ranges.best))[::-1]
        left_out = alone(best.has & ~hits.has & self.has_room & ranges.is_due)
        return np.hstack([swaps[:, ranges.beats(*swaps)], past_threshold, left_out])
