"""An inference in the terminal, and as JSON."""

import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from rankproof.contract import describe_id
from rankproof.formulas.printing import show
from rankproof.formulas.results import Behaviour, Comparison, Inference, Rival, Row
from rankproof.reports.lines import print_lines

_ROWS_SHOWN = 10
_ELEMENTS_SHOWN = 8
_WIDTH = 100


def inference_json(inference: Inference) -> bytes:
    """Without the plotted sample and the expression trees, which only Python callers can use."""
    fields: dict[str, Any] = msgspec.to_builtins(inference)
    for name in ("sample", "branches", "base", "expression"):
        del fields[name]
    for each in (*fields["bounds"], *fields["gates"]):
        del each["expression"]
    ordered_by = inference.behaviour.ordered_by
    fields["behaviour"]["ordered_by"] = ordered_by and show(ordered_by)
    return msgspec.json.encode(fields)


def print_inference(inference: Inference) -> None:
    print_lines(_lines(inference))


def _lines(inference: Inference) -> Iterator[str]:
    yield f"{inference.verdict.upper()}  {inference.headline}"
    if inference.formula:
        yield from [
            "",
            f"  score {'=' if inference.verdict == 'exact' else '~'} {inference.formula}",
        ]
    yield ""
    for number, step in enumerate(inference.steps, 1):
        yield from _hanging(f"{number}.", step, 4)
    yield ""
    facts = [
        ("domain", [inference.domain]),
        ("known as", inference.known_as),
        ("same here", [] if inference.verdict == "ambiguous" else inference.alternatives),
        ("behaviour", [_behaviour(inference.behaviour)] * bool(inference.formula)),
        ("used", [_usage(inference)]),
        ("unprobed", ["; ".join(inference.unprobed)]),
    ]
    for label, texts in facts:
        for at, text in enumerate(filter(None, texts)):
            yield from _hanging("" if at else label, text, 11)
    if inference.verdict == "ambiguous":
        yield from ["", "These fit as well:"]
        for rival in inference.rivals:
            yield from _rival(rival)
        for doubt in inference.alternatives[len(inference.rivals) :]:
            yield from _hanging("", doubt + ".", 2)
    if inference.unexplained:
        yield from ["", f"The worst of {inference.unexplained_count:,} unexplained rows:"]
        yield from _rows(inference.unexplained, "formula")
    if inference.against:
        yield from ["", *_comparison(inference.against)]


def _hanging(label: str, text: str, indent: int) -> list[str]:
    return textwrap.wrap(
        text,
        _WIDTH,
        initial_indent=label.ljust(indent),
        subsequent_indent=" " * indent,
        break_on_hyphens=False,
    )


def _behaviour(seen: Behaviour) -> str:
    order = f"{'highest' if seen.higher_is_better else 'lowest'} score first"
    facts = [
        order if seen.ordered_by is None else f"sorted by {show(seen.ordered_by)}, not by score"
    ]
    facts += [f"ties in {seen.ties}"] * bool(seen.ties)
    facts += [f"a zero query {seen.zero_query}"] * bool(seen.zero_query)
    facts += [f"a zero candidate {seen.zero_candidate}"] * bool(seen.zero_candidate)
    return "; ".join(facts)


def _usage(inference: Inference) -> str:
    if not inference.calls:
        return f"{inference.rows:,} scores"
    return (
        f"{inference.calls:,} search calls, {inference.rows_written:,} rows written, "
        f"{inference.rows:,} scores"
    )


def _rival(rival: Rival) -> Iterator[str]:
    yield f"  {rival.formula}"
    scores = f"{rival.expected:.6g} or, by this rival, {rival.rival_expected:.6g}"
    yield f"    To decide, score this pair. It gives {scores}."
    for label, vector in (("query", rival.query), ("candidate", rival.candidate)):
        rest = ", ... (in full with --json)" * (len(vector) > _ELEMENTS_SHOWN)
        yield f"    {label:<10} [{', '.join(f'{x:.6g}' for x in vector[:_ELEMENTS_SHOWN])}{rest}]"
    if rival.metadata:
        yield f"    metadata   {rival.metadata}"


def _rows(rows: Iterable[Row], expected: str) -> Iterator[str]:
    for row in list(rows)[:_ROWS_SHOWN]:
        name = "" if row.id is None else f" (id {describe_id(row.id)})"
        scores = f"score {_score(row.score)}, {expected} {_score(row.expected)}"
        yield f"  row {row.row:,}{name}: {scores}"


def _score(value: float | None) -> str:
    return "none" if value is None else f"{value:.9g}"


def _comparison(against: Comparison) -> Iterator[str]:
    if against.agrees:
        yield f"AGREES  {against.engine} reproduces all {against.rows:,} scores."
        return
    yield f"DIFFERS  {against.engine} is off on {against.differing:,} of {against.rows:,} scores."
    yield from _rows(against.worst, "local")
    yield from (f"  {difference}" for difference in against.other_differences)
