"""A diff in the terminal."""

from collections.abc import Iterator

from rankproof.audits.diffing.result import Diff
from rankproof.audits.wording import counted, listed
from rankproof.contract import describe_id
from rankproof.reports.lines import print_lines

_MOVERS_SHOWN = 5


def print_diff(diff: Diff) -> None:
    print_lines(_lines(diff))


def _lines(diff: Diff) -> Iterator[str]:
    yield diff.summary
    for cause in diff.causes:
        allowed = ", allowed" if cause.allowed else ""
        yield ""
        yield f"{cause.cause:<10} {counted(cause.count, 'query')}{allowed}: {listed(cause.queries)}"
        yield f"{'':<10} {cause.explanation}"
        if cause.undecided:
            yield f"{'':<10} Undecided. {cause.undecided}"
    yield ""
    for name, text in _facts(diff):
        yield f"{name:<10} {text}"
    yield from ["", "biggest movers"] if diff.movers else ()
    for move in diff.movers[:_MOVERS_SHOWN]:
        was, now = (f"rank {rank}" if rank else "absent" for rank in (move.before, move.after))
        yield f"  query {describe_id(move.query)}, id {describe_id(move.id)}: {was} → {now}"
    yield from ["", *diff.notes] if diff.notes else ()


def _facts(diff: Diff) -> Iterator[tuple[str, str]]:
    if diff.overlap is not None:
        yield "overlap", f"{diff.overlap:.4f} of hits, {diff.rank_overlap:.4f} by rank"
    if None not in diff.recalls:
        yield "recall", "{:.4f} → {:.4f}".format(*diff.recalls)
    if diff.formulas[0] != diff.formulas[1]:
        yield "formula", " → ".join(formula or "not known" for formula in diff.formulas)
    for name, drift in (("queries", diff.query_drift), ("documents", diff.document_drift)):
        if drift.moved:
            yield name, f"{drift.moved:,} of {drift.total:,} {drift.description}"
    if diff.added or diff.removed:
        yield "items", f"{diff.added:,} added, {diff.removed:,} removed"
    for name, differences in (("label", diff.labels), ("setting", diff.settings)):
        yield from ((name, str(difference)) for difference in differences)
