"""From a finding to a witness that is short enough to read and safe to publish."""

import math
from collections.abc import Iterable
from typing import Any, cast

from rankproof.checks.cases import Search
from rankproof.checks.findings import Call, Finding, Hits, Mishap
from rankproof.checks.report import Event, Number, Ranking, Witness
from rankproof.contract import Id
from rankproof.engines.secrets import redact

_MOST_STEPS = 12
_MOST_ITEMS = 12
_MOST_ELEMENTS = 40
_MOST_HITS = 10


def number(value: float) -> Number:
    return float(value) if math.isfinite(value) else cast(Number, str(float(value)))


def printable(text: str) -> str:
    """An engine's text may hold lone surrogates, which no file can."""
    return text.encode(errors="backslashreplace").decode()


def public_id(item_id: Id) -> Id:
    return printable(redact(item_id[:200])) if isinstance(item_id, str) else item_id


def witness_of(finding: Finding, fixed_dim: int | None) -> Witness:
    case, calls, message = finding.case, finding.calls, finding.message
    if finding.fault == Mishap.LOW_RECALL:
        message += " The worst search is shown."
    if len(calls) > _MOST_STEPS or (finding.fault == Mishap.LOW_RECALL and len(calls) > 2):
        writes = [call for call in calls[:-1] if call.name != "search"]
        calls = [*writes, calls[-1]][-_MOST_STEPS:]
        message += f" {len(finding.calls) - len(calls):,} earlier calls are not shown."
    if fixed_dim and fixed_dim > case.dim:
        message += f" Vectors are padded with zeros to dimension {fixed_dim:,}."
    expected, observed = finding.expected, finding.observed
    start = _first_to_show(expected or [], observed or [], finding.suspects)
    if case.private:
        written = {item_id for call in finding.calls for item_id in call.ids or ()}
        observed = observed and [(i if i in written else "?", score) for i, score in observed]
        if finding.suspects and finding.suspects[0] not in written:
            message = "It returned an id that it was never given."
        if finding.fault != Mishap.LOW_RECALL and isinstance(
            last := case.steps[finding.step], Search
        ):
            message += f" The query is row {last.row:,}, and ids are row numbers."
    return Witness(
        fault=str(finding.fault),
        message=printable(message),
        dim=case.dim,
        steps=[_event(call, case.private) for call in calls],
        expected=_ranking(expected, start),
        observed=_ranking(observed, start),
        first_rank=start + 1,
    )


def _first_to_show(expected: Hits, observed: Hits, suspects: Iterable[Id]) -> int:
    if max(len(expected), len(observed)) <= _MOST_HITS:
        return 0
    wanted = set(suspects)
    places = [
        at for hits in (expected, observed) for at, hit in enumerate(hits) if hit[0] in wanted
    ]
    same = [ours[0] == theirs[0] for ours, theirs in zip(expected, observed, strict=False)]
    return max(0, min(places, default=[*same, False].index(False)) - 2)


def _ranking(hits: Hits | None, start: int) -> Ranking | None:
    if hits is None:
        return None
    shown = hits[start : start + _MOST_HITS]
    return [(public_id(i), number(score)) for i, score in shown]


def _event(call: Call, private: bool) -> Event:
    name: Any = call.name
    is_write = name in ("upsert", "delete")
    event = Event(call=name, count=len(call.ids or ()) if is_write else len(call.vectors))
    event.k, event.offset = call.k, call.offset
    event.threshold = None if call.threshold is None else number(call.threshold)
    vectors = None
    if not private and len(call.vectors) <= _MOST_ITEMS:
        vectors = [[number(x) for x in v] for v in call.vectors if len(v) <= _MOST_ELEMENTS]
    if not vectors or len(vectors) < len(call.vectors):
        vectors = None
    ids = list(call.ids) if call.ids is not None and len(call.ids) <= _MOST_ITEMS else None
    if name == "upsert" and ids and vectors:
        event.items = list(zip(ids, vectors, strict=True))
    elif is_write:
        event.ids = ids
    else:
        event.allowed, event.allowed_count = ids, None if call.ids is None else len(call.ids)
        event.query = vectors[0] if vectors and name == "search" else None
        event.queries = vectors if name == "search_many" else None
    return event
