"""Work out what an engine's scores mean, and which of them don't belong to their item's vector."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from rankproof.audits.engine_scores.fits import fit, is_broken_line, is_confirmed, is_rescaled
from rankproof.audits.engine_scores.scales import (
    Inferred,
    Monotone,
    Plain,
    Scale,
    plain_scales,
    rounding_error,
)
from rankproof.audits.row_measures import Flags, Floats, Rows
from rankproof.audits.true_scores import Pairs
from rankproof.runs.audit import Settings

ScoreStatus = Literal["absent", "recognised", "approximate", "unrecognised"]
_ENOUGH_TO_INFER = 5
_ENOUGH_FOR_A_CURVE = 30


@dataclass(frozen=True)
class Reading:
    """The arrays have an entry for each hit."""

    scale: Scale
    status: ScoreStatus
    expected: Floats
    slack: Floats
    sound: Flags
    """The score is right for the item's current vector."""
    outdated: Flags
    """It isn't, but it is right for the earlier vectors that were given."""
    boost: str = ""
    """What the engine adds to `scale`, item by item."""

    @property
    def formula(self) -> str | None:
        return None if self.status == "unrecognised" else self.scale.formula + self.boost

    @cached_property
    def unexplained(self) -> Flags:
        return ~(self.sound | self.outdated)


def read_scores(
    pairs: Pairs,
    scores: Floats,
    settings: Settings,
    earlier: Sequence[tuple[Rows, Pairs]] = (),
    likely: Scale | None = None,
) -> Reading:
    """`scores` are finite. `earlier` holds some of the same hits, with older vectors."""
    with np.errstate(all="ignore"):
        return _Reader(pairs, scores, settings, earlier).read(likely)


class _Reader:
    def __init__(
        self,
        pairs: Pairs,
        scores: Floats,
        settings: Settings,
        earlier: Sequence[tuple[Rows, Pairs]],
    ) -> None:
        self._pairs, self._scores, self._settings, self._earlier = pairs, scores, settings, earlier
        self._plain_scales = plain_scales(pairs.metric, settings.scale)
        self._rounding = rounding_error(scores)

    def read(self, likely: Scale | None) -> Reading:
        hinted = self._try(likely) if likely else None
        if hinted and not hinted.unexplained.any():
            return hinted
        plain = self._best_plain()
        if not plain.unexplained.any():
            return plain
        best = min(plain, hinted or plain, key=self._misfit)
        inferred = self._infer(best)
        is_overfitted = inferred is not None and not self._is_confirmed(inferred)
        inferred = None if is_overfitted else inferred
        if inferred and not inferred.unexplained.any():
            return inferred
        if boosted := self._boosted(plain):
            return boosted
        if inferred and self._is_better(inferred, best):
            best = inferred
        if self._has_outliers(best):
            return self._unless_rescaled(best)
        if best is plain and not is_overfitted and (curve := self._curve(plain)):
            return curve
        # Among several scales one may be near by chance, so a guessed one must be nearer.
        is_guess = best.scale not in (likely, self._plain_scales[0])
        is_close = best is inferred or self._is_close(best, 0.1 if is_guess else 0.5)
        status: ScoreStatus = "approximate" if is_close else "unrecognised"
        return self._unless_rescaled(replace(best, status=status))

    def _try(self, scale: Scale) -> Reading:
        precision = self._settings.precision
        expected, slack = scale.expect(self._pairs, precision)
        slack = slack + self._rounding
        sound = np.abs(self._scores - expected) <= slack
        outdated = np.zeros(len(sound), bool)
        for hits, pairs in self._earlier:
            doubtful = np.flatnonzero(~sound[hits])
            same_dim = pairs.queries.shape[1] == self._pairs.queries.shape[1]
            if len(doubtful) and (same_dim or not isinstance(scale, Inferred)):
                old, old_slack = scale.expect(pairs.take(doubtful), precision)
                at = hits[doubtful]
                outdated[at] |= np.abs(self._scores[at] - old) <= old_slack + self._rounding[at]
        return Reading(scale, "recognised", expected, slack, sound, outdated)

    def _errors(self, reading: Reading) -> Floats:
        errors = np.nan_to_num(np.abs(self._scores - reading.expected), nan=np.inf)
        return np.where(reading.outdated, 0, errors)

    def _misfit(self, reading: Reading) -> tuple[float, float]:
        """A few matches by chance count for nothing: then the typical error decides."""
        share, errors = float(reading.unexplained.mean()), self._errors(reading)
        if share > 0.95:
            return 1.0, float(np.median(errors))
        return share, float(np.median(errors[~reading.unexplained]))

    def _best_plain(self) -> Reading:
        readings = []
        for scale in self._plain_scales:
            readings.append(self._try(scale))
            if (self._errors(readings[-1]) <= 1e-4 * np.ptp(self._scores)).all():
                break
        return min(readings, key=self._misfit)

    def _infer(self, known: Reading) -> Reading | None:
        errors = self._errors(known)
        if (
            known.unexplained.sum() < _ENOUGH_TO_INFER
            or not 0 < self._scores.std() < 100 * errors.max()
        ):
            return None
        if self._has_outliers(known) and self._goes_by_item(known.unexplained):
            return None
        found = fit(self._pairs, self._scores, self._pairs.lists())
        return self._try(found) if found else None

    def _is_confirmed(self, reading: Reading) -> bool:
        """A fit that explains under half of the hits can't lead to a pass, so it needs no test."""
        return bool(reading.sound.mean() < 0.5) or is_confirmed(
            self._pairs,
            self._scores,
            lambda other: float(self._try(other).sound[reading.sound].mean()),
        )

    def _unless_rescaled(self, reading: Reading) -> Reading:
        """Scores normalised list by list are neither stale nor quantised."""
        wrong, errors = reading.unexplained, self._errors(reading)
        if is_rescaled(self._pairs, self._scores, wrong, errors, self._rounding):
            return replace(reading, status="unrecognised")
        return reading

    def _goes_by_item(self, wrong: Flags) -> bool:
        """Whether the wrong scores are those of certain items, as no branch of a formula is."""
        pairs = self._pairs
        both = np.intersect1d(pairs.item_rows[wrong], pairs.item_rows[~wrong])
        mixed_lists = np.intersect1d(pairs.query_rows[wrong], pairs.query_rows[~wrong])
        interleaved = all(
            values[wrong].min() <= values[~wrong].max()
            and values[~wrong].min() <= values[wrong].max()
            for values in (pairs.scores, pairs.items.lengths[pairs.item_rows])
        )
        return interleaved and len(mixed_lists) > 0 and len(both) <= 0.05 * wrong.sum()

    def _is_better(self, inferred: Reading, known: Reading) -> bool:
        """A fit always gains a little on a quantised engine's bias. That is no new formula."""
        gain = np.median(self._errors(known)) > 10 * np.median(self._errors(inferred))
        return bool(gain) and not self._has_outliers(known)

    def _has_outliers(self, reading: Reading) -> bool:
        """Whether the wrong scores stand apart from the right ones, unlike the tail of noise."""
        wrong = reading.unexplained
        ratios = np.nan_to_num(self._errors(reading) / reading.slack, posinf=np.inf)
        if wrong.mean() > 0.95:  # Matches by chance would be spread evenly over the slack.
            return bool((~wrong).sum() > 4 and np.median(ratios[~wrong]) < 0.05)
        noise = min(50 * np.median(ratios[~wrong]), 12 * np.median(ratios))
        return bool(np.median(ratios[wrong]) > noise)

    def _boosted(self, plain: Reading) -> Reading | None:
        """Recognise a boost: the error of a stale vector would differ from query to query."""
        wrong = np.flatnonzero(plain.unexplained & (self._errors(plain) > 20 * plain.slack))
        if len(np.unique(self._pairs.query_rows[wrong])) < 2:
            return None
        scores, expected, slack = self._scores[wrong], plain.expected[wrong], plain.slack[wrong]
        forms = [(" + a constant for each item", scores - expected, slack)]
        if self._pairs.metric == "cosine":  # Otherwise it may as well be a stale length.
            factors = scores / expected
            forms.append((", times a constant for each item", factors, slack * factors / expected))
        for boost, effects, allowed in forms:
            by_item = defaultdict(list)
            for at, item in enumerate(self._pairs.item_rows[wrong].tolist()):
                by_item[item].append(at)
            groups = [rows for rows in by_item.values() if len(rows) > 1]
            groups = groups if len(groups) > 2 else [list(range(len(wrong)))] * (len(wrong) > 4)
            steady = [
                np.ptp(effects[rows]) <= 2 * np.abs(allowed[rows]).max()
                for rows in groups
                if np.ptp(expected[rows]) > 20 * slack[rows].max()
            ]
            if steady and all(steady):
                return replace(plain, sound=~plain.outdated, boost=boost)
        return None

    def _curve(self, plain: Reading) -> Reading | None:
        too_near = np.median(self._errors(plain)) < 0.05 * self._scores.std()
        if too_near or len(np.unique(self._scores)) < _ENOUGH_FOR_A_CURVE:
            return None
        # Any one sorted list lies on a curve. Only where lists interleave can they contradict it.
        owners = self._pairs.query_rows[np.argsort(self._pairs.scores)]
        if np.count_nonzero(np.diff(owners)) < _ENOUGH_FOR_A_CURVE / 2:
            return None
        if is_broken_line(self._pairs.scores, self._scores, self._rounding):
            return None
        curve = self._try(Monotone.through(self._pairs, self._scores))
        return None if curve.unexplained.any() else curve

    def _is_close(self, reading: Reading, limit: float) -> bool:
        """Whether the scores are the expected ones with noise, as from a quantised index."""
        offset = reading.scale.scale.offset if isinstance(reading.scale, Plain) else 0
        error = np.median(self._errors(reading)) / np.median(np.abs(reading.expected - offset))
        if error < 0.01 or len(self._scores) < 3:
            return bool(error < 0.01)
        return bool(error < limit and np.corrcoef(reading.expected, self._scores)[0, 1] > 0.2)
