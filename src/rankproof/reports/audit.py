"""An audit in the terminal."""

from collections.abc import Iterator

from rankproof.audits.auditing.result import Audit, Health, ListedHit
from rankproof.audits.wording import counted, listed
from rankproof.contract import describe_id
from rankproof.reports.lines import print_lines

_FAULTS_SHOWN = 2
_QUERIES_SHOWN = 3


def print_audit(audit: Audit) -> None:
    print_lines(_lines(audit))


def _lines(audit: Audit) -> Iterator[str]:
    yield f"{audit.verdict.upper()}  {audit.summary}"
    yield ""
    if audit.recall is not None and audit.interval is not None:
        low, high = audit.interval
        yield (
            f"{f'recall@{audit.k}':<10} {audit.recall:.4f}   95% interval {low:.4f} to {high:.4f}"
            f"   id overlap {audit.overlap_recall:.4f}"
        )
    threshold = "" if audit.threshold is None else f", threshold {audit.threshold:g}"
    yield (
        f"data       {counted(audit.query_count, 'query')}, {counted(audit.items, 'item')}, "
        f"dimension {audit.dim:,}, {audit.metric}{threshold}"
    )
    scores = audit.scores
    error = "" if scores.max_error is None else f", off by at most {scores.max_error:.2g}"
    yield f"scores     {scores.formula or scores.status}{error}"
    for at, line in enumerate(_health(audit.health)):
        yield f"{'' if at else 'corpus':<10} {line}"
    for group in audit.faults:
        allowed = "" if group.fatal else "  (counts only toward recall)"
        yield ""
        yield f"{group.kind}: {group.count:,} in {counted(group.queries, 'query')}{allowed}"
        for fault in group.examples[:_FAULTS_SHOWN]:
            item = "" if fault.id is None else f", id {describe_id(fault.id)}"
            yield f"  query {describe_id(fault.query)}{item}: {fault.detail}"
    yield from ["", "worst queries"] if audit.worst else ()
    for query in audit.worst[:_QUERIES_SHOWN]:
        yield f"  {describe_id(query.query)}  recall {query.recall:.2f}  {', '.join(query.faults)}"
        yield f"    expected  {_ids(query.expected)}"
        yield f"    got       {_ids(query.got)}"
    closing = audit.notes + [f"Saved as {audit.run}"] * (audit.run is not None)
    yield from ["", *closing] if closing else ()


def _ids(hits: list[ListedHit]) -> str:
    return listed([hit.id for hit in hits], 10) or "nothing"


def _health(health: Health) -> Iterator[str]:
    if not (health.invalid or health.duplicates or health.outlying_lengths):
        yield "no invalid vectors, duplicates or outlying lengths"
    if health.invalid:
        yield f"{counted(health.invalid, 'invalid vector')} left out: {health.invalid_examples[0]}"
    if health.duplicates:
        group = listed(health.duplicate_examples[0])
        yield f"{counted(health.duplicates, 'duplicate')}, such as the group {group}"
    if health.outlying_lengths:
        item_id, length = health.outlier_examples[0]
        yield (
            f"{counted(health.outlying_lengths, 'outlying length')}, such as {length:.4g} for id "
            f"{describe_id(item_id)} (the median is {health.median_length:.4g})"
        )
