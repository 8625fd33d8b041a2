"""Several engines side by side, with wrong results kept apart from conventions."""

from collections.abc import Iterator

from rankproof.checks.report import CheckReport, Comparison
from rankproof.reports.check_text import failure_lines, standing, summary_line

_CELLS = {
    "passed": "ok",
    "passed unexpectedly": "ok!",
    "failed": "FAIL",
    "tolerated": "(fail)",
    "skipped": "-",
    "inconclusive": "?",
}
_KEY = "ok! passed unexpectedly   (fail) tolerated   - skipped   ? inconclusive"
_TITLES = {"result": "Wrong results", "contract": "Contract"}


def matrix_lines(comparison: Comparison) -> Iterator[str]:
    reports = comparison.engines
    for report in reports:
        for result in report.checks:
            if standing(report, result) == "failed":
                first, *rest = failure_lines(report, result)
                yield from (f"{first}  {report.engine}", *rest, "")
    for kind, title in _TITLES.items():
        check_ids = [result.id for result in reports[0].checks if result.kind == kind]
        if check_ids:
            yield _row(reports, title, [report.engine for report in reports])
            for check_id in check_ids:
                cells = [_CELLS[standing(report, report[check_id])] for report in reports]
                yield _row(reports, f"  {check_id}", cells)
            yield ""
    notes = [f"NOTE  {report.engine}: {note}" for report in reports for note in report.notes]
    yield from (_KEY, "", *notes, *map(summary_line, reports))


def _row(reports: list[CheckReport], label: str, cells: list[str]) -> str:
    label_width = max(len(result.id) for result in reports[0].checks) + 2
    columns = (cell.ljust(max(6, len(r.engine))) for cell, r in zip(cells, reports, strict=True))
    return "  ".join([label.ljust(max(label_width, 13)), *columns]).rstrip()
