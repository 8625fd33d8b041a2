"""Name each fault in a run's hit lists, at the engine's own precision."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import repeat

import numpy as np

from rankproof.audits.auditing.result import Fault, FaultGroup
from rankproof.audits.engine_scores.scales import Plain
from rankproof.audits.judged_run import JudgedRun
from rankproof.audits.rankings import judge_lists
from rankproof.audits.row_measures import Rows
from rankproof.audits.true_scores import Ranges
from rankproof.audits.wording import counted
from rankproof.contract import Id, direction
from rankproof.engines import ScoreScale
from rankproof.judging import Fault as ListFault
from rankproof.judging import FaultKind, Tolerance

STALE = "stale-score"
FILTERED = "filtered-out"
REFUSED = "refused"
_EXAMPLES = 5
_DETAILS = {
    FaultKind.MISSED: "belongs at rank {rank}, with a true score of {true:.7g}",
    FaultKind.WRONG_ORDER: "rank {rank} is better than a hit above it",
    FaultKind.REPEATED_ID: "comes again at rank {rank}",
    FaultKind.THRESHOLD: "rank {rank} is past the threshold, with a true score of {true:.7g}",
}
_Found = tuple[str, int, Id | None, str]
"""The kind, the query's row, the item and the detail."""


def find_faults(
    run: JudgedRun, invalid: set[Id | None]
) -> tuple[list[FaultGroup], dict[int, list[str]]]:
    """The faults by kind, the fatal ones first; and each faulty query's kinds."""
    by_kind: dict[str, list[_Found]] = defaultdict(list)
    by_query: dict[int, list[str]] = defaultdict(list)
    for found in (*_score_faults(run), *_list_faults(run, invalid)):
        kind, query = found[:2]
        by_kind[kind].append(found)
        if kind not in by_query[query]:
            by_query[query].append(kind)
    tolerated = _tolerated(run)
    groups = [
        FaultGroup(
            kind=kind,
            fatal=kind not in tolerated,
            count=len(faults),
            queries=len({query for _, query, _, _ in faults}),
            ids=[i for i, _ in Counter(f[2] for f in faults).most_common() if i is not None],
            examples=[
                Fault(run.answers[query].query, item_id, detail)
                for _, query, item_id, detail in faults[:_EXAMPLES]
            ],
        )
        for kind, faults in by_kind.items()
    ]
    # A stale vector also causes misses, so it leads however few it is.
    groups.sort(key=lambda group: (not group.fatal, group.kind != STALE, -group.queries))
    return groups, by_query


def _tolerated(run: JudgedRun) -> set[str]:
    if run.settings.min_recall is None:
        return set()
    kinds = {FaultKind.MISSED.value, FaultKind.SHORT_LIST.value}
    if scale := _own_scale(run):
        is_excused = _is_sorted_but_for_noise(run, scale)
    else:  # Without scores to go by, a quantised index's order can't be told from a wrong one.
        is_excused = run.reading is None or run.reading.status != "recognised"
    return kinds | {FaultKind.WRONG_ORDER.value} if is_excused else kinds


def _is_sorted_but_for_noise(run: JudgedRun, scale: ScoreScale) -> bool:
    """An index may order by its own rounded copy of the vectors, as pgvector's HNSW does."""
    if run.reading is None:
        return False
    scores = run.scores[run.scored]
    noise = np.abs(scores - run.reading.expected)[run.reading.sound].max(initial=0)
    gains = direction(run.settings.metric) * np.sign(scale.slope) * np.diff(scores)
    return bool((gains[np.diff(run.pool.query[run.scored]) == 0] <= 2 * noise).all())


def _own_scale(run: JudgedRun) -> ScoreScale | None:
    """The scale of the engine's scores, if they are the metric's and so can judge its order."""
    reading = run.reading
    if reading and reading.formula and not reading.boost and isinstance(reading.scale, Plain):
        return reading.scale.scale
    return None


def _score_faults(run: JudgedRun) -> Iterator[_Found]:
    scores, reading = run.record.scores, run.reading

    def found(kind: str, entries: Rows, details: Iterable[str]) -> Iterator[_Found]:
        queries = run.pool.query[entries].tolist()
        return zip(repeat(kind), queries, run.pool.ids_of(entries), details)

    if scores is not None:
        bad = np.flatnonzero(~np.isfinite(scores))
        details = map("rank {} scores {}".format, run.hits.positions[bad] + 1, scores[bad])
        yield from found(FaultKind.NON_FINITE.value, run.hits.entries[bad], details)
    if reading and reading.formula:
        kind = STALE if reading.status == "recognised" else FaultKind.WRONG_SCORE.value
        wrong, expected = run.scored[reading.unexplained], reading.expected[reading.unexplained]
        wording = "scores {:.7g}, but its vector gives {:.7g}"
        yield from found(kind, wrong, map(wording.format, run.scores[wrong], expected))


def _list_faults(run: JudgedRun, invalid: set[Id | None]) -> Iterator[_Found]:
    settings, scale = run.settings, _own_scale(run)
    dim = run.record.queries.shape[1]
    tolerance = Tolerance(settings.metric, dim, settings.precision, scale or ScoreScale())
    ranges = Ranges(run.table, tolerance, settings.threshold)
    scores = run.record.scores if scale else None
    judged = judge_lists(run.hits, run.best, run.visible, ranges, settings.k, scores)
    for query, (answer, judgement) in enumerate(zip(run.answers, judged, strict=True)):
        if answer.refusal is not None:
            yield REFUSED, query, None, answer.refusal
            continue
        for fault in judgement.faults:
            if fault.kind in (FaultKind.WRONG_SCORE, FaultKind.NON_FINITE):
                continue  # The reading has judged scores, with room for printed digits.
            rank = (fault.position or 0) + 1
            if fault.kind != FaultKind.UNKNOWN_ID:
                true = None if fault.expected is None else tolerance.value(fault.expected) + 0.0
                yield fault.kind.value, query, fault.id, _detail(fault, rank, true)
            elif fault.id in run.table.items.rows:
                yield FILTERED, query, fault.id, f"rank {rank} doesn't pass the query's filter"
            else:
                cause = "has an invalid vector" if fault.id in invalid else "isn't in the corpus"
                yield fault.kind.value, query, fault.id, f"rank {rank} {cause}"


def _detail(fault: ListFault, rank: int, true: float | None) -> str:
    if wording := _DETAILS.get(fault.kind):
        return wording.format(rank=rank, true=true)
    return f"{counted(int(fault.observed or 0), 'hit')} in place of {fault.expected:g}"
