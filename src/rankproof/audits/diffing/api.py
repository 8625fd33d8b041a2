"""`diff`: why the results of two saved audits differ."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rankproof.audits.auditing.result import Audit
from rankproof.audits.diffing.attribution import Attribution
from rankproof.audits.diffing.explanations import Explainer
from rankproof.audits.diffing.rank_moves import moves, overlaps
from rankproof.audits.diffing.recall_change import CHURN, is_churn
from rankproof.audits.diffing.result import CAUSES, Cause, CauseName, Diff, Difference, QueryChange
from rankproof.audits.diffing.run_pair import RunPair
from rankproof.audits.diffing.snapshot import Snapshot
from rankproof.audits.wording import counted
from rankproof.contract import InvalidInput

Run = Audit | Path | str


def diff(before: Run, after: Run, *, allow: Iterable[str] = ()) -> Diff:
    """Give every query whose results changed its causes. Those in `allow` don't fail the diff."""
    allowed = {allow} if isinstance(allow, str) else set(allow)
    if strangers := allowed.difference(CAUSES):
        raise InvalidInput(f"allow: {min(strangers)!r} is not one of {', '.join(CAUSES)}.")
    paths = _path(before), _path(after)
    runs = RunPair(Snapshot(paths[0]), Snapshot(paths[1]))
    with np.errstate(over="ignore", invalid="ignore"):
        found = Attribution(runs)
    was, now = runs.before, runs.after
    labels = _differences(was.settings.labels, now.settings.labels)
    explainer = Explainer(found, _changed_settings(runs), labels)
    causes = _causes(found, explainer, allowed)
    overlap, rank_overlap = overlaps(runs)
    changes = _changes(found, causes, overlap.tolist())
    movers, rank_moves = moves(runs)
    result = Diff(
        verdict="unchanged",
        summary=_summary(runs, changes, causes, explainer),
        causes=causes,
        compared=len(runs),
        overlap=float(overlap.mean()) if len(runs) else None,
        rank_overlap=float(rank_overlap.mean()) if len(runs) else None,
        changes=sorted(changes, key=lambda change: change.overlap),
        movers=movers,
        rank_moves=rank_moves,
        query_drift=runs.query_drift,
        document_drift=runs.edits.drift,
        added=runs.edits.added,
        removed=runs.edits.removed,
        recalls=(was.recall, now.recall),
        formulas=(was.formula, now.formula),
        labels=labels,
        settings=explainer.settings + _differences(_engine_facts(runs, 0), _engine_facts(runs, 1)),
        notes=_notes(runs),
        runs=paths,
    )
    if causes:
        result.verdict = "allowed" if all(cause.allowed for cause in causes) else "changed"
    elif not rank_moves:
        result.verdict = "inconclusive"
        lack = "no hits" if len(runs) else "no query in common"
        result.summary = f"The runs have {lack}, so nothing was compared."
    return result


def _path(run: Run) -> str:
    path = run.run if isinstance(run, Audit) else run
    if not isinstance(path, str | os.PathLike):
        raise InvalidInput("diff compares saved runs. Give each audit an `output` folder.")
    return str(path)


def _causes(found: Attribution, explainer: Explainer, allowed: set[str]) -> list[Cause]:
    causes = []
    for name in _likeliest_first(found, explainer):
        rows = np.flatnonzero(found.queries[name]).tolist()
        if not rows:
            continue
        ids = found.culprits(name)
        reason, _ = explainer.explain(name, ids)
        causes.append(
            Cause(
                cause=name,
                queries=[found.runs.after.answers[row].query for row in rows],
                count=len(rows),
                explanation=f"{reason[0].upper()}{reason[1:]}.",
                ids=ids,
                undecided=explainer.undecided(name),
                allowed=name in allowed,
            )
        )
    return sorted(causes, key=lambda cause: -cause.count)


def _changes(found: Attribution, causes: list[Cause], overlap: list[float]) -> list[QueryChange]:
    names: dict[int, list[CauseName]] = defaultdict(list)
    for cause in causes:
        for row in np.flatnonzero(found.queries[cause.cause]).tolist():
            names[row].append(cause.cause)
    was, now = found.runs.before.answers, found.runs.after.answers
    return [
        QueryChange(
            query=now[row].query,
            causes=names[row],
            overlap=overlap[row],
            before=was[row].ids,
            after=now[row].ids,
        )
        for row in sorted(names)
    ]


def _likeliest_first(found: Attribution, explainer: Explainer) -> list[CauseName]:
    """The order among causes of equal size, which matters most for look-alikes."""
    order, runs, staleness = list(CAUSES), found.runs, found.staleness[found.after]
    is_model = runs.query_moved.any() or explainer.labels or runs.edits.looks_reembedded
    if "model" in found.undecided and not is_model:
        order.insert(order.index("model"), order.pop(order.index("corpus")))
    if "stale" in found.undecided and not staleness.is_evident:
        order.insert(order.index("retrieval"), order.pop(order.index("stale")))
    return order


def _summary(
    runs: RunPair, changes: list[QueryChange], causes: list[Cause], explainer: Explainer
) -> str:
    total = counted(len(runs), "query")
    if not causes:
        return f"Nothing changed in {total}: the same hits come in the same order."
    # The sentence is about what fails the diff, and the churn of a rebuild must not hide that.
    failing = [cause for cause in causes if not cause.allowed] or causes
    main, aside = failing[0], ""
    if main.cause == "retrieval" and is_churn(runs):
        news = [cause for cause in failing if _is_news(cause, explainer.found)]
        if news:
            main, aside = news[0], f", and {main.count:,} because {CHURN}"
    reason, action = explainer.explain(main.cause, main.ids)
    lingers = any(c.before == c.after and "stale" in c.causes for c in changes)
    verb = "changed or should have" if lingers else "changed"
    share = "" if main.count == len(changes) else f", {main.count:,} of them"
    return f"{len(changes):,} of {total} {verb}{share} because {reason}{aside}; {action}."


def _is_news(cause: Cause, found: Attribution) -> bool:
    if cause.cause == "stale":
        return not cause.undecided or found.staleness[found.after].is_evident
    return cause.cause not in ("retrieval", "ties")


def _differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[Difference]:
    return [
        Difference(name, *(None if value is None else str(value) for value in values))
        for name in {**before, **after}
        if (values := (before.get(name), after.get(name)))[0] != values[1]
    ]


def _changed_settings(runs: RunPair) -> list[Difference]:
    was, now = (
        {name: getattr(run.settings, name) for name in ("k", "threshold", "metric")}
        for run in (runs.before, runs.after)
    )
    for row in np.flatnonzero(runs.filter_changed)[:1]:
        name, answers = "filter, such as", (runs.before.answers[row], runs.after.answers[row])
        was[name], now[name] = (answer.filter and json.dumps(answer.filter) for answer in answers)
    return _differences(was, now)


def _engine_facts(runs: RunPair, which: int) -> dict[str, Any]:
    settings = (runs.before, runs.after)[which].settings
    return {
        "engine": settings.source,
        "version": settings.version,
        "precision": settings.precision,
        **{f"-O {name}": value for name, value in settings.options.items()},
    }


def _notes(runs: RunPair) -> list[str]:
    notes = list(runs.notes)
    if (runs.before.reading is None) != (runs.after.reading is None):
        notes.append("Only one run has scores, so a change of scale would go unseen.")
    if not runs.edits.common:
        notes.append("The corpora have no id in common. Do both runs name their items alike?")
    if runs.edits.ignores_hashes:
        notes.append("Nearly every content hash differs, as if made anew, so none was used.")
    if runs.edits.hides_edits:
        notes.append("Every document's vector moved, so only content hashes could show an edit.")
    if count := runs.edits.edited_in_vain:
        notes.append(f"The content hash changed but the vector didn't: {counted(count, 'item')}.")
    return notes
