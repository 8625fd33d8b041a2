"""From judged hit lists to an audit's recall, verdict and summary."""

import math
from collections.abc import Iterator
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from rankproof.audits.auditing.corpus_pass import CorpusPass
from rankproof.audits.auditing.faults import STALE, find_faults
from rankproof.audits.auditing.result import (
    Audit,
    FaultGroup,
    ListedHit,
    Scores,
    Verdict,
    WorstQuery,
)
from rankproof.audits.judged_run import JudgedRun
from rankproof.audits.wording import counted, listed
from rankproof.contract import Results
from rankproof.runs.evidence import digest, environment

_WORST = 10
_FEW_QUERIES = 10
_Z = 1.959964
_ROUNDING_EXCUSES = 0.95
"""Below this recall, a pass that rests only on worst-case float32 rounding is not given."""


def conclude(run: JudgedRun, corpus_pass: CorpusPass, notes: list[str]) -> Audit:
    settings = run.settings
    judged = [ranking for ranking in run.rankings if ranking.wanted]
    recalls = [ranking.recall for ranking in judged]
    faults, kinds = find_faults(run, {row.id for row in corpus_pass.gathered.skipped})
    interval = recall_interval(recalls, sum(r.wanted for r in judged)) if judged else None
    verdict, summary = _verdict(run, faults)
    result = Audit(
        verdict=verdict,
        summary=summary,
        recall=run.recall,
        interval=interval,
        overlap_recall=math.fsum(r.overlap for r in judged) / len(judged) if judged else None,
        min_recall=settings.min_recall,
        source=settings.source,
        metric=settings.metric,
        k=settings.k,
        threshold=settings.threshold,
        precision=str(settings.precision),
        items=corpus_pass.size,
        dim=run.record.queries.shape[1],
        query_count=len(run.answers),
        recalls=recalls,
        worst=_worst(run, kinds, corpus_pass.best),
        faults=faults,
        scores=_scores(run),
        health=corpus_pass.health(),
        notes=notes + _notes(run, faults, interval),
        labels=settings.labels,
        evidence={},
    )
    result.evidence = _evidence(result, run, corpus_pass)
    return result


def recall_interval(recalls: list[float], hits: int) -> tuple[float, float]:
    """Wilson's interval, for as many independent trials as would vary as much as the queries do.

    Misses cluster in hard queries, so counting each hit as a trial would be too confident. With no
    spread to go by, each query is one trial.
    """
    count, mean = len(recalls), float(np.mean(recalls))
    trials = float(count)
    if count > 1 and np.ptp(recalls):
        # One more query, half found, stands for the hard ones that a small sample lacks.
        variance = float(np.var([*recalls, 0.5], ddof=1))
        trials = min(max(count * mean * (1 - mean) / variance, count), hits)
    pull = _Z**2 / trials
    centre = (mean + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * (mean * (1 - mean) + pull / 4)) / (1 + pull)
    return max(0.0, min(mean, centre - reach)), min(1.0, max(mean, centre + reach))


def _verdict(run: JudgedRun, faults: list[FaultGroup]) -> tuple[Verdict, str]:
    settings, recall, wanted = run.settings, run.recall, run.settings.min_recall
    measured = f"Recall@{settings.k} is {recall:.4f}" if recall is not None else ""
    fatal = [group for group in faults if group.fatal]
    # The margin is for the rounding of the mean: nine hits in ten must meet 0.9.
    is_low = wanted is not None and recall is not None and recall < wanted - 1e-12
    standard = f"{measured}, {'below' if is_low else 'which meets'} the minimum of {wanted or 0:g}"
    if fatal:
        named = ", ".join(f"{g.kind} in {counted(g.queries, 'query')}" for g in fatal)
        lead = standard if is_low else measured
        return "fail", f"The results have faults: {named}." + f" {lead}." * bool(lead)
    if recall is None:
        return "inconclusive", (
            "No query has a true neighbour, so nothing was judged. Check k, the threshold and "
            "the filters."
        )
    if is_low:
        return "fail", f"{standard}."
    if run.reading and run.reading.status == "unrecognised":
        return "inconclusive", (
            f"{measured}, but no formula ties the scores to the vectors, so they may be stale. "
            + "More queries may show one. " * (len(run.answers) < _FEW_QUERIES)
            + "To judge the ranks alone, leave the scores out."
        )
    if wanted is not None and run.record.scanned:
        return "inconclusive", (
            f"{measured}, but the engine searched without an index, so this is no index's recall. "
            f"Check that it has one for {settings.metric}. If a full scan is meant, leave out "
            "--min-recall."
        )
    if wanted is not None:
        return "pass", f"{standard}."
    if recall < _ROUNDING_EXCUSES and settings.precision in ("float32", "float64"):
        return "inconclusive", (
            f"{measured}, yet {settings.precision} rounding could explain every miss, because the "
            "vectors lie far from the origin. Centre them, or set --min-recall."
        )
    limit = settings.precision
    within = f"{limit} precision" if isinstance(limit, str) else f"an error of {limit:g}"
    return "pass", f"The results of {counted(len(run.answers), 'query')} are exact, to {within}."


def _notes(
    run: JudgedRun, faults: list[FaultGroup], interval: tuple[float, float] | None
) -> list[str]:
    notes, wanted, scores = [], run.settings.min_recall, _scores(run)
    kinds = {group.kind: group for group in faults}
    if STALE in kinds:
        stale = kinds[STALE].ids
        notes.append(f"The engine scores these items from outdated vectors: {listed(stale)}.")
    if scores.status == "approximate" and scores.max_error:
        notes.append(
            f"Scores are off throughout, by up to {scores.max_error:.2g}. Either the whole index "
            "holds other vectors, or the engine is quantised: then declare it, as with "
            f"--precision {2 * scores.max_error:.1g}."
        )
    if run.scores_are_ranks:
        notes.append("The scores depend on the rank alone, so only the ranks were judged.")
    if "short-list" in kinds:
        notes += _on_short_lists(run)
    if run.follows_another_formula:
        notes.append(
            f"The engine ranks by {run.formula}, which orders these vectors unlike "
            f"{run.settings.metric}. If that is meant, check --metric."
        )
    elif wanted is None and kinds and kinds.keys() <= {"missed-neighbour", "short-list"}:
        notes.append("If the index is approximate, set its standard with --min-recall.")
    if wanted is not None and interval and interval[0] < wanted < interval[1]:
        notes.append(
            "The minimum lies within the interval: other queries could change the verdict."
        )
    return notes


def _on_short_lists(run: JudgedRun) -> Iterator[str]:
    depths = set(run.hits.sizes.tolist())
    if len(run.answers) > 1 and len(depths) == 1 and (depth := min(depths)):
        yield (
            f"Every list ends at rank {depth}. Raise what limits the engine, such as pgvector's "
            f"ef, or pass -k {depth} to judge that far only."
        )
    elif any(
        answer.filter and len(answer.ids) < ranking.wanted
        for answer, ranking in zip(run.answers, run.rankings, strict=True)
    ):
        yield (
            "Filtered lists end too soon, as when an engine filters after searching its index. "
            "Have it search further: a larger ef, or pgvector's iterative_scan."
        )


def _scores(run: JudgedRun) -> Scores:
    reading = run.reading
    if reading is None or reading.formula is None:
        return Scores(status=reading.status if reading else "absent")
    errors = np.abs(run.scores[run.scored] - reading.expected)
    largest = None if reading.boost else float(np.nan_to_num(errors).max())
    return Scores(status=reading.status, formula=reading.formula, max_error=largest)


def _worst(run: JudgedRun, kinds: dict[int, list[str]], best: Results) -> list[WorstQuery]:
    flawed = [q for q, ranking in enumerate(run.rankings) if ranking.recall < 1 or q in kinds]
    flawed.sort(key=lambda query: (run.rankings[query].recall, -len(kinds.get(query, ()))))
    return [
        WorstQuery(
            query=run.answers[query].query,
            recall=run.rankings[query].recall,
            faults=kinds.get(query, []),
            expected=[ListedHit(*hit) for hit in best[query]],
            got=_returned(run, query),
        )
        for query in flawed[:_WORST]
    ]


def _returned(run: JudgedRun, query: int) -> list[ListedHit]:
    scores = run.record.scores
    own = repeat(None) if scores is None else scores[run.hits.span(query)].tolist()
    return list(map(ListedHit, run.answers[query].ids, own))


def _evidence(result: Audit, run: JudgedRun, corpus_pass: CorpusPass) -> dict[str, Any]:
    """What may be published: figures and digests, but no id, vector, filter or path."""
    shown = ("verdict", "recall", "interval", "overlap_recall", "items", "dim", "query_count")
    health = ("invalid", "duplicates", "outlying_lengths")
    evidence = {
        **{name: getattr(result, name) for name in shown},
        **{name: getattr(result, name) for name in ("metric", "k", "threshold", "min_recall")},
        "precision": result.precision,
        "engine": {"name": run.settings.source, "version": run.settings.version},
        "labels": result.labels,
        "scores": result.scores,
        "faults": {group.kind: group.count for group in result.faults},
        "health": {name: getattr(result.health, name) for name in health},
        "corpus_digest": digest([corpus_pass.fingerprints()]),
        "queries_digest": digest([run.record.queries]),
        "environment": environment(),
    }
    return msgspec.to_builtins(evidence)  # type: ignore[no-any-return]
