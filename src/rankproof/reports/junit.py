"""JUnit XML, which CI systems show as a list of tests."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import msgspec

from rankproof.checks.report import CheckReport, CheckResult
from rankproof.files import atomic_write
from rankproof.reports import escaped
from rankproof.reports.check_text import failure_lines


def write_junit(reports: Sequence[CheckReport], path: Path) -> None:
    root = Element("testsuites", name="rankproof")
    root.extend(map(_suite, reports))
    indent(root)
    with atomic_write(path) as temporary:
        ElementTree(root).write(temporary, encoding="utf-8", xml_declaration=True)


def _suite(report: CheckReport) -> Element:
    suite = Element("testsuite", name=escaped(report.engine), tests=str(len(report.checks)))
    evidence = report.evidence
    facts: dict[str, Any] = msgspec.structs.asdict(evidence.environment) | evidence.labels
    facts |= facts.pop("versions") | {"engine": evidence.engine.version}
    facts |= {"seed": evidence.settings.seed, "sample_digest": evidence.sample_digest}
    properties = SubElement(suite, "properties")
    for name, value in facts.items():
        SubElement(properties, "property", name=escaped(name), value=escaped(str(value)))
    suite.extend(_case(report, result) for result in report.checks)
    if report.notes:
        SubElement(suite, "system-out").text = "\n".join(report.notes)
    for total, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(total, str(len(suite.findall(f"testcase/{tag}"))))
    return suite


def _case(report: CheckReport, result: CheckResult) -> Element:
    """An inconclusive check is an error, and a tolerated failure is a skip."""
    case = Element("testcase", classname=escaped(f"{report.engine}.{result.kind}"), name=result.id)
    if result.status == "pass":
        if result.expected_failure:
            note = f"Unexpected pass. It was expected to fail: {result.expected_failure}"
            SubElement(case, "system-out").text = escaped(note)
        return case
    tag = "failure" if result.status == "fail" else "error"
    message = result.witness.message if result.witness else result.reason
    outcome = SubElement(case, tag if report.counts_against(result) else "skipped")
    outcome.set("message", escaped(message or ""))
    if result.witness:
        outcome.text = "\n".join(map(escaped, failure_lines(report, result)))
    return case
