"""The terminal report of `check` and of its replay."""

import json
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from rankproof.checks.replay import Replay
from rankproof.checks.report import CheckReport, CheckResult, Event, Number, Ranking, Witness

_WIDTH = 100


def check_lines(report: CheckReport) -> Iterator[str]:
    for result in report.checks:
        if result.status == "fail":
            yield from (*failure_lines(report, result), "")
    notes = list(_notes(report))
    yield from (*notes, "") if notes else ()
    yield summary_line(report)


def summary_line(report: CheckReport) -> str:
    counts = Counter(standing(report, result) for result in report.checks)
    kinds = Counter(r.kind for r in report.checks if standing(report, r) == "failed")
    parts = [
        f"{count} {name}" for name, count in sorted(counts.items(), key=lambda c: c[0] != "passed")
    ]
    if kinds:
        split = ", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items(), reverse=True))
        parts = [f"{part} ({split})" if part.endswith(" failed") else part for part in parts]
    evidence = report.evidence
    facts = f"{evidence.engine.metric}, {evidence.precision}, {evidence.settings.contract} contract"
    return (
        f"{report.verdict.upper()}  {report.engine}: {', '.join(parts)}"
        f"  [{facts}, seed {evidence.settings.seed}]"
    )


def standing(report: CheckReport, result: CheckResult) -> str:
    """A result's status, in the light of the run's contract and expected failures."""
    if result.status == "fail":
        return "failed" if report.counts_against(result) else "tolerated"
    if result.status == "pass":
        return "passed unexpectedly" if result.expected_failure else "passed"
    return result.status


def failure_lines(report: CheckReport | None, result: CheckResult) -> Iterator[str]:
    if report is None or report.counts_against(result):
        yield f"FAIL  {result.id}  ({result.kind})"
    else:
        why = result.expected_failure or "the core contract doesn't ask for it"
        yield f"TOLERATED  {result.id}  ({result.kind}): {why}"
    if result.witness:
        yield from (f"  {line}" for line in witness_lines(result.witness))
    yield f"  again:    {result.again}"


def witness_lines(witness: Witness) -> list[str]:
    lines = textwrap.wrap(
        witness.message, _WIDTH - 2, break_long_words=False, break_on_hyphens=False
    )
    for event in witness.steps:
        lines += _labelled(event.call.replace("search_many", "batch"), _event(event, witness.dim))
    for label, ranking in (("expected", witness.expected), ("got", witness.observed)):
        if ranking is not None:
            lines += _labelled(label, _ranking(ranking, witness.first_rank))
    return lines


def replay_lines(replay: Replay) -> Iterator[str]:
    if replay.report:
        yield from (*check_lines(replay.report), "")
    yield f"Saved run of {replay.saved_engine}: {replay.saved_verdict}."
    for title, differences in (("Results", replay.results), ("Surroundings", replay.setting)):
        if differences:
            yield f"{title} that differ:"
            yield from (f"  {each.what}: {each.before} -> {each.after}" for each in differences)
        elif replay.report or title != "Results":
            yield f"{title} are the same."
    if not replay.report:
        yield "No engine was run. To repeat the checks, name it with --engine."


def _notes(report: CheckReport) -> Iterator[str]:
    yield from (f"NOTE  {note}" for note in report.notes)
    by_reason: dict[tuple[str, str], list[str]] = {}
    for result in report.checks:
        if result.status == "pass" and result.expected_failure:
            yield (
                f"UNEXPECTED PASS  {result.id}: remove it from the expected failures "
                f"({result.expected_failure})"
            )
        elif result.status != "fail" and result.reason:
            by_reason.setdefault((result.status, result.reason), []).append(result.id)
    for (status, reason), check_ids in sorted(by_reason.items(), key=lambda group: group[0][0]):
        names = ", ".join(check_ids) if len(check_ids) <= 5 else f"{len(check_ids)} checks"
        yield f"{status}  {names}: {reason}"


def _labelled(label: str, parts: Sequence[str]) -> list[str]:
    lines = [f"{label:<10}{parts[0]}"]
    for part in parts[1:]:
        if len(lines[-1]) + len(part) + 5 > _WIDTH:
            lines.append(" " * 10 + part)
        else:
            lines[-1] += f"   {part}"
    return lines


def _event(event: Event, dim: int) -> list[str]:
    if event.call == "open":
        return ["a new store"]
    if event.items:
        return [f"{_id(item_id)} {_vector(vector)}" for item_id, vector in event.items]
    if event.call in ("upsert", "delete"):
        names = " ".join(map(_id, event.ids)) if event.ids else f"{event.count:,} items"
        return [names + f", of dimension {dim:,}" * (event.call == "upsert")]
    queries = [event.query] if event.query is not None else event.queries or []
    parts = [*map(_vector, queries)] or [
        "1 query" if event.count == 1 else f"{event.count:,} queries"
    ]
    parts.append(f"k={event.k}")
    if event.threshold is not None:
        parts.append(f"threshold={event.threshold}")
    if event.allowed is not None:
        parts.append(f"allowed=[{', '.join(map(_id, event.allowed))}]")
    elif event.allowed_count:
        parts.append(f"allowed: {event.allowed_count:,} ids")
    return parts + [f"offset={event.offset}"] * (event.offset is not None)


def _ranking(ranking: Ranking, first_rank: int) -> list[str]:
    hits = [f"{_id(item_id)} {score}" for item_id, score in ranking] or ["no hits"]
    return [f"(from rank {first_rank:,})"] * (first_rank > 1) + hits


def _vector(vector: Sequence[Number]) -> str:
    elements = [str(element).removesuffix(".0") for element in vector]
    if len(", ".join(elements)) > _WIDTH:
        elements[3:] = [f"... {len(elements) - 3} more in --json"]
    return f"[{', '.join(elements)}]"


def _id(item_id: Any) -> str:
    is_plain = not isinstance(item_id, str) or (item_id.isalnum() and not item_id.isdecimal())
    return str(item_id) if is_plain else json.dumps(item_id, ensure_ascii=False)
