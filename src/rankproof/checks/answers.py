"""Judges one answer to a valid search: first as a result, then against the contract."""

import math
from collections.abc import Collection, Sequence
from itertools import pairwise

from rankproof.checks.cases import Search
from rankproof.checks.findings import Breach, Hits, describe
from rankproof.checks.recall import FEWEST_ROWS, Group
from rankproof.checks.trial import Trial
from rankproof.contract import Id, describe_id, direction
from rankproof.engines import Capability, Refusal
from rankproof.judging import FaultKind, Judgement, Tolerance, Truth, judge

RECALL_FAULTS = (FaultKind.MISSED, FaultKind.SHORT_LIST)
_SEEN_WHOLE = 12
_PRIORITY = list(FaultKind)


def weigh(
    trial: Trial, search: Search, hits: Hits, tolerance: Tolerance | None = None
) -> tuple[Judgement, Truth]:
    """The judge's view of `hits`, with nothing reported."""
    returned = [item_id for item_id, _ in hits]
    truth = trial.model.truth(search.query, search.k, returned, search.allowed)
    threshold = search.threshold
    if threshold is None and trial.traits.metric == "cosine" and trial.can(Capability.THRESHOLD):
        threshold = -1.0  # The loosest cut may still be exclusive, which is no wrong result.
    shown: Sequence[tuple[Id, float | None]] = hits
    if not trial.plan.scored:
        shown = [(item_id, None) for item_id in returned]
    return judge(shown, truth, tolerance or trial.tolerance, search.k, threshold), truth


def expected_hits(trial: Trial, search: Search, truth: Truth) -> Hits:
    sign, scale = direction(trial.traits.metric), trial.traits.scale
    cut = -math.inf if search.threshold is None else sign * search.threshold
    scores = ((item_id, truth.scores[item_id]) for item_id in truth.best)
    return [(item_id, scale.report(score)) for item_id, score in scores if sign * score >= cut]


def judge_answer(
    trial: Trial,
    search: Search,
    hits: Hits,
    *,
    by_recall: Collection[FaultKind] = RECALL_FAULTS,
    bad_write_k: int | None = None,
    context: str = "",
) -> bool:
    """Report what is wrong with `hits`, and say whether they are a right result.

    An approximate index answers for the faults in `by_recall` through its mean recall alone.
    """
    if not trial.plan.judged:
        return True
    hits = _without_padding(trial, search, hits)
    judged, truth = weigh(trial, search, hits)
    expected = expected_hits(trial, search, truth)
    if trial.outcome.first_expected is None:
        trial.outcome.first_expected = expected
    faults = judged.faults
    if trial.traits.approximate:
        faults = [fault for fault in faults if fault.kind not in by_recall]
        allowed = None if search.allowed is None else len(search.allowed)
        is_large = len(trial.model.items) >= FEWEST_ROWS
        group = Group(bad_write_k or search.k, allowed, is_large, bad_write_k is not None)
        trial.recall.add(group, judged, len(trial.calls), expected, hits)
    if faults:
        fault = min(faults, key=lambda fault: _PRIORITY.index(fault.kind))
        suspects = [] if fault.id is None else [fault.id]
        trial.report(fault.kind, context + describe(fault), expected, hits, suspects)
    if not judged.faults:
        _judge_ties(trial, search, hits, expected)
        if search.threshold is None and len(hits) < len(expected):
            message = "A score of -1 was dropped, though no threshold can be looser than -1."
            trial.report(Breach.EXCLUSIVE, message, expected, hits, [expected[-1][0]])
    _judge_range(trial, hits, expected)
    return not judged.faults


def _must_settle_ties(trial: Trial, search: Search) -> bool:
    """An approximate index may miss a tied item, unless it shows that it sees them all."""
    if not (trial.case.exact and trial.plan.in_floats) or search.threshold is not None:
        return False
    count = len(trial.model.items)
    if not trial.traits.approximate:
        return True
    if not 0 < count <= _SEEN_WHOLE:
        return False
    calls = len(trial.calls)
    try:
        return trial.model.items.keys() == dict(trial.search(search.query, count)).keys()
    except Refusal:
        return False
    finally:
        del trial.calls[calls:]


def _without_padding(trial: Trial, search: Search, hits: Hits) -> Hits:
    """Hits at k=0, and filler once the items have run out, break only the rules for k."""
    if not search.k and hits:
        trial.report(Breach.K_ZERO, f"It returned {len(hits):,} hits for k=0.", [], hits)
        return []
    count = trial.model.eligible(search.allowed)
    if search.threshold is not None:
        count = min(count, sum(item_id in trial.model.items for item_id, _ in hits))
    if count < len(hits) <= search.k:
        # An id that was ever written is no filler: it may be a deleted item.
        written = {i for call in trial.calls if call.name == "upsert" for i in call.ids or ()}
        if not any(item_id in written for item_id, _ in hits[count:]):
            message = f"It padded its answer to length {len(hits):,}, with {count:,} to give."
            trial.report(Breach.K_ABOVE_COUNT, message, hits[:count], hits)
            return hits[:count]
    return hits


def _judge_ties(trial: Trial, search: Search, hits: Hits, expected: Hits) -> None:
    for (before, score), (after, same) in pairwise(hits):
        if score == same and after < before:  # type: ignore[operator]
            names = f"{describe_id(before)} came before {describe_id(after)}"
            message = f"Equal scores are not in id order: {names}."
            trial.report(Breach.TIE_ORDER, message, expected, hits, [before, after])
            break
    if not _must_settle_ties(trial, search):
        return
    ids, due = [item_id for item_id, _ in hits], [item_id for item_id, _ in expected[: len(hits)]]
    if left_out := sorted(set(due) - set(ids)):
        taken = max(set(ids) - set(due))
        names = f"{describe_id(taken)} was kept and {describe_id(left_out[0])} was not"
        message = f"A tie across the cut at k didn't go to the smaller id: {names}."
        trial.report(Breach.TIE_AT_CUT, message, expected, hits, [taken, left_out[0]])
    elif ids != due:
        message = "Items whose scores are exactly equal are not in id order."
        trial.report(Breach.TIE_ORDER, message, expected, hits)
    request = (search.query.tobytes(), search.k, frozenset(trial.model.items), str(search.allowed))
    if (earlier := trial.earlier.setdefault(request, ids)) != ids:
        first = [(item_id, score) for item_id, (_, score) in zip(earlier, hits, strict=False)]
        message = "The same search of the same items chose or ordered its ties differently."
        trial.report(Breach.TIE_UNSTABLE, message, first, hits)


def _judge_range(trial: Trial, hits: Hits, expected: Hits) -> None:
    low, high = trial.traits.score_range
    for item_id, score in hits:
        if score < low or score > high:
            message = f"The score of item {describe_id(item_id)}, {score!r}, is outside"
            message += f" [{low:g}, {high:g}]."
            trial.report(Breach.OUT_OF_RANGE, message, expected, hits, [item_id])
