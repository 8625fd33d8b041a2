"""Writes docs/engine-matrix.md: `python -m benchmarks.engine_matrix`.

It runs `check` and `infer` on every built-in engine, index and metric, and `check --guard` under
cosine. PostgreSQL and Redis must be on PATH. It exits 1 if a formula wasn't recovered, if an engine
fails behind the guard on anything but recall, or if its own API doesn't repeat a finding.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import rankproof as rp
from rankproof.contract import METRICS
from tests import servers
from tests.engines.confirming import TIMEOUT, check_and_keep, unconfirmed

PAGE = Path(__file__).parents[1] / "docs" / "engine-matrix.md"
COSINE = ("cosine",)
SETUPS = {
    "faiss": METRICS,
    "faiss index=hnsw": METRICS,
    "faiss index=ivf": METRICS,
    "hnswlib": METRICS,
    "hnswlib index=flat": METRICS,
    "usearch": METRICS,
    "usearch index=flat": METRICS,
    "chroma": METRICS,
    "qdrant": METRICS,
    "qdrant index=hnsw": METRICS,
    "qdrant mode=local": METRICS,
    "lancedb": METRICS,
    "lancedb index=hnsw": METRICS,
    "lancedb index=ivf": METRICS,
    "milvus": METRICS,
    "milvus index=hnsw": METRICS,
    "milvus index=ivf": METRICS,
    "sqlite-vec": ("cosine", "l2"),
    "duckdb": METRICS,
    "pgvector": METRICS,
    "pgvector index=hnsw": METRICS,
    "pgvector index=ivf": METRICS,
    "redis": COSINE,
    "redis index=flat": COSINE,
    "redis dtype=int8": COSINE,
    "langchain": COSINE,
    "langchain store=faiss scores=relevance": METRICS,
    "langchain store=qdrant scores=relevance": METRICS,
}
INTRODUCTION = """\
# The engine matrix

What `check` and `infer` find in each [built-in engine](engines.md), at its default settings.
`python -m benchmarks.engine_matrix` writes this page, on {cpu}. Some findings depend on the CPU.

**Wrong results** are answers that no engine should give. **Conventions** are rules of
[the contract](contract.md) that an engine may choose otherwise. A cell names the metrics under
which [the check](checks.md) fails: **c**osine, **d**ot, **l**2. In brackets, the only fault is a
recall below 0.9. `·` is a pass, `?` is inconclusive, and a blank was skipped. For the witness, run
`rankproof check ENGINE -O OPTION --metric METRIC --only CHECK`.

In the same run, the case behind each finding was replayed through the engine's own API, with no
adapter. The same fault came back for {confirmed:,} of the {found:,}. A fault that depends on how a
graph happened to be built may be missing from the next run. DuckDB's `vss` extension is left out.
"""


@dataclass
class Outcome:
    setup: str
    reports: dict
    inferences: dict
    guarded: object
    unconfirmed: list

    @property
    def traits(self):
        return self.reports["cosine"].evidence.engine

    @property
    def unfixed(self):
        against = filter(self.guarded.counts_against, self.guarded.checks)
        return sorted({"recall" if is_recall(check) else check.id for check in against})


def is_recall(check):
    return check.witness is not None and check.witness.fault == "low-recall"


def examine(setup, urls):
    name, *pairs = setup.split()
    options = dict(pair.split("=") for pair in pairs)
    if name in urls:
        options["url"] = urls[name]
    reports, inferences, doubts = {}, {}, []
    for metric in SETUPS[setup]:
        reports[metric], findings = check_and_keep(name, options=options, metric=metric)
        doubts += [f"{setup} {metric} {check}" for check in unconfirmed(name, options, findings)]
        inferences[metric] = rp.infer(name, options=options, metric=metric, timeout=TIMEOUT)
    guarded, _ = check_and_keep(name, options=options, guard=True)
    print(setup, file=sys.stderr)
    return Outcome(setup, reports, inferences, guarded, doubts)


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def formula(inference):
    if inference is None:
        return ""
    remark = "" if inference.verdict == "exact" else f" ({inference.verdict})"
    return "`" + inference.formula.removeprefix("score = ").replace("|", "\\|") + "`" + remark


def overview(outcomes):
    rows = [
        [
            f"`{outcome.setup}`",
            outcome.traits.version,
            *(formula(outcome.inferences.get(metric)) for metric in METRICS),
            ", ".join(outcome.unfixed) or "nothing",
        ]
        for outcome in outcomes
    ]
    return table(["Engine", "Version", *METRICS, "Fails behind the guard"], rows)


def cell(outcome, check_id):
    checks = {metric[0]: report[check_id] for metric, report in outcome.reports.items()}
    failed = {letter: check for letter, check in checks.items() if check.status == "fail"}
    if failed:
        letters = "".join(failed)
        return f"({letters})" if all(map(is_recall, failed.values())) else f"**{letters}**"
    statuses = {check.status for check in checks.values()}
    return "?" if "inconclusive" in statuses else "·" * ("pass" in statuses)


def matrix(outcomes, kind):
    checks = (check for each in outcomes for run in each.reports.values() for check in run.checks)
    ids = dict.fromkeys(check.id for check in checks if check.kind == kind)
    labels = ["<br>".join(w.split("=")[-1] for w in each.setup.split()) for each in outcomes]
    return table(["Check", *labels], [[i, *(cell(each, i) for each in outcomes)] for i in ids])


def page(outcomes):
    checks = (check for each in outcomes for run in each.reports.values() for check in run.checks)
    found = sum(check.status == "fail" for check in checks)
    confirmed = found - sum(len(each.unconfirmed) for each in outcomes)
    cpu = outcomes[0].guarded.evidence.environment.cpu
    parts = [
        INTRODUCTION.format(cpu=cpu, confirmed=confirmed, found=found),
        "## Versions and formulas\n",
        overview(outcomes),
    ]
    for title, kind in (("Wrong results", "result"), ("Conventions", "contract")):
        parts.append(f"## {title}\n")
        for heading, approximate in (("Exact search", False), ("Approximate indexes", True)):
            if chosen := [each for each in outcomes if each.traits.approximate == approximate]:
                parts += [f"### {heading}\n", matrix(chosen, kind)]
    return "\n".join(parts)


def is_sound(outcome):
    verdicts = {inference.verdict for inference in outcome.inferences.values()}
    excused = {"recall"} if outcome.traits.approximate else set()
    return verdicts <= {"exact", "approximate"} and set(outcome.unfixed) <= excused


def main():
    urls = {"pgvector": servers.shared(servers.postgres), "redis": servers.shared(servers.redis)}
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        outcomes = list(pool.map(partial(examine, urls=urls), SETUPS))
    PAGE.write_text(page(outcomes))
    doubts = [outcome.setup for outcome in outcomes if not is_sound(outcome)]
    doubts += [finding for outcome in outcomes for finding in outcome.unconfirmed]
    if doubts:
        sys.exit("\n".join(["Look into:", *doubts]))


if __name__ == "__main__":
    main()
