"""Runs a case, step by step. Whatever the engine does, the result is an `Outcome`."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from rankproof.checks import cases
from rankproof.checks.answers import RECALL_FAULTS, expected_hits, judge_answer, weigh
from rankproof.checks.cases import Batch, Case, Pages, Search, Step
from rankproof.checks.findings import Breach, Hits, Mishap, Outcome
from rankproof.checks.invalid import run_bad_search, run_bad_upsert
from rankproof.checks.plan import Plan
from rankproof.checks.thresholds import probe_thresholds, refused_end_of_range
from rankproof.checks.trial import Trial
from rankproof.contract import SetupError
from rankproof.engines import Breakdown, Engine, Refusal
from rankproof.engines.protocol import Crash, FailedStart, Hang, NotEmpty
from rankproof.judging import FaultKind

_ROWS_PER_WRITE = 5_000


class Runner:
    def __init__(self, engine: Engine, timeout: float) -> None:
        self.engine = engine
        self.timeout = timeout
        self._has_run = False

    def run(self, plan: Plan, case: Case) -> Outcome:
        trial = Trial(self.engine, plan, case)
        try:
            try:
                if _opens(trial):
                    for trial.step, step in enumerate(case.steps):
                        _attempt(trial, step)
                    _judge_recall(trial)
            finally:
                trial.close()
        except Refusal as refusal:
            _stop(trial, Mishap.REFUSED, "It refused valid input.", refusal)
        except Breakdown as breakdown:
            trial.outcome.hung = isinstance(breakdown, Hang | FailedStart)
            trial.outcome.crashed = isinstance(breakdown, Crash)
            _stop(trial, Mishap.BREAKDOWN, "", breakdown)
        except NotEmpty:
            if not self._has_run:  # Then the data is the user's.
                raise
            _stop(trial, Mishap.NOT_EMPTY, "A new store holds items from an earlier one.", None)
        self._has_run = True
        return trial.outcome


def _stop(trial: Trial, mishap: Mishap, message: str, error: Exception | None) -> None:
    detail = str(error or "")
    if trial.case.private and error:
        detail = "The engine's message is withheld, since it may quote your data."
        broke = "gave no answer in time" if trial.outcome.hung else "crashed or returned rubbish"
        message = message or f"The engine {broke}."
    trial.report(mishap, f"{message} {detail}".strip())
    trial.outcome.cut_short = True


def _opens(trial: Trial) -> bool:
    """An engine may turn down an unusual dimension as the store is made."""
    try:
        trial.open()
    except (Refusal, SetupError) as error:
        may_refuse = trial.case.optional or trial.case.extreme
        if isinstance(error, NotEmpty | FailedStart) or not may_refuse:
            raise
        _note_refusal(trial, error)
        return False
    return True


def _attempt(trial: Trial, step: Step) -> None:
    try:
        _run(trial, step)
    except Refusal as refusal:
        if trial.case.optional or trial.case.extreme:
            _note_refusal(trial, refusal)
            if isinstance(step, cases.Upsert):
                trial.model.doubtful.update(zip(step.ids, step.vectors, strict=True))
            elif isinstance(step, cases.Delete):
                trial.model.doubt(step.ids)
        elif isinstance(step, Search) and not 0 < step.k <= trial.model.eligible(step.allowed):
            breach = Breach.K_ABOVE_COUNT if step.k else Breach.K_ZERO
            count = trial.model.eligible(step.allowed)
            trial.report(breach, f"It refused k={step.k} with {count:,} items to give. {refusal}")
        elif not refused_end_of_range(trial, refusal):
            raise


def _note_refusal(trial: Trial, error: Exception) -> None:
    if not trial.case.optional:
        trial.report(Breach.REFUSED_EXTREME, f"It refused valid input. {error}")


def _run(trial: Trial, step: Step) -> None:
    match step:
        case cases.Upsert(ids, vectors):
            for start in range(0, len(ids), _ROWS_PER_WRITE):
                part = slice(start, start + _ROWS_PER_WRITE)
                trial.upsert(ids[part], vectors[part])
            trial.model.upsert(ids, vectors)
        case cases.Delete(ids):
            trial.delete(ids)
            trial.model.delete(ids)
        case cases.Reopen():
            trial.open()
        case Search(query, k, threshold, allowed):
            hits = trial.search(query, k, trial.on_engine_scale(threshold), allowed)
            judge_answer(trial, step, hits)
        case Batch():
            _run_batch(trial, step)
        case Pages():
            _run_pages(trial, step)
        case cases.Thresholds():
            probe_thresholds(trial, step)
        case cases.BadSearch():
            run_bad_search(trial, step)
        case cases.BadUpsert():
            run_bad_upsert(trial, step)


def _run_batch(trial: Trial, step: Batch) -> None:
    # The distance of two close points far from the origin is lost by the usual batch formula.
    tight = replace(trial.tolerance, subtracts_first=True)
    singles = (Search(query, step.k) for query in np.unique(step.queries, axis=0)[:20])
    is_tight = step.like_singles and not any(
        weigh(trial, single, trial.search(single.query, single.k), tight)[0].faults
        for single in singles
    )
    answers = trial.search_many(step.queries, step.k, trial.on_engine_scale(step.threshold))
    if len(answers) != len(step.queries):
        message = f"It gave {len(answers):,} answers to a batch of {len(step.queries):,} queries."
        trial.report(Mishap.BATCH_SIZE, message)
        return
    judged: dict[bytes, Hits] = {}
    for number, (query, hits) in enumerate(zip(step.queries, answers, strict=True), 1):
        if judged.get(query.tobytes()) == hits:
            continue
        judged[query.tobytes()] = hits
        search = Search(query, step.k, step.threshold)
        place = f"Query {number:,} of a batch of {len(answers):,}. "
        if judge_answer(trial, search, hits, context=place) and is_tight:
            judgement, truth = weigh(trial, search, hits, tight)
            if judgement.recall < 1 and not trial.traits.approximate:
                message = f"{place}It misses neighbours that it finds for one query at a time."
                expected = expected_hits(trial, search, truth)
                trial.report(Mishap.BATCH_DIFFERS, message, expected, hits)


def _run_pages(trial: Trial, step: Pages) -> None:
    # An engine may refuse the empty page after the last one.
    end = trial.model.eligible(step.allowed) + trial.case.optional
    total = step.k * min(step.count, -(-end // step.k))
    edges = [0, *range(step.first or step.k, total, step.k), total] if total else []
    threshold = trial.on_engine_scale(step.threshold)
    pages = [
        trial.search(step.query, stop - start, threshold, step.allowed, start)
        for start, stop in pairwise(edges)
    ]
    joined = [hit for page in pages for hit in page]
    by_recall = (*RECALL_FAULTS, FaultKind.REPEATED_ID, FaultKind.WRONG_ORDER)
    context = f"The {len(pages)} pages of {'up to ' * bool(step.first)}{step.k} were joined. "
    search = Search(step.query, total, step.threshold, step.allowed)
    judge_answer(trial, search, joined, by_recall=by_recall, context=context)


def _judge_recall(trial: Trial) -> None:
    if trial.case.measures_recall:
        trial.outcome.recalls = [total.recall for total in trial.recall.sums.values()]
    for message, total in trial.recall.shortfalls():
        del trial.calls[total.calls :]
        trial.report(Mishap.LOW_RECALL, message, total.expected, total.observed)
