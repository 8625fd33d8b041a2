"""How often `infer` recovers a formula, whether it is ever confidently wrong, and how quickly.

python -m benchmarks.infer [--first-seed N] [--count N] [--shape SHAPE] [--logs FOLDER]
"""

import argparse
import json
import re
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import rankproof as rp
from benchmarks.compositions import (
    Formula,
    Pairs,
    composition,
    cos,
    documented,
    dot,
    make_pairs,
    outside_the_language,
    size,
)
from benchmarks.race import print_header, print_row
from rankproof.formulas.results import within
from rankproof.formulas.table import Table

RECORDED = Path(__file__).parents[1] / "tests" / "formulas" / "logs"
SHAPES = ("full", "top-k", "float32", "rounded", "quantised", "tiny", "live")


@dataclass
class Outcome:
    name: str
    verdict: str
    right: bool
    """On fresh vectors, also of other lengths, outside the stated interval of any gate."""
    wrong_on_domain: bool
    """Under `exact` or `approximate`."""
    seconds: float


def rows_of(pairs: Pairs, scores: np.ndarray) -> list[tuple]:
    return list(zip(pairs.q, pairs.c, scores, pairs.metadata, strict=True))


def as_engine(formula: Formula):
    def search(query, candidates):
        vectors = np.array([item[1] for item in candidates])
        columns = {
            name: np.array([item[2][name] for item in candidates]) for name in candidates[0][2]
        }
        with np.errstate(all="ignore"):
            pairs = Pairs(
                np.tile(query, (len(vectors), 1)), vectors, np.zeros(len(vectors)), columns
            )
            scores = formula.score(pairs)
        return [(candidates[at][0], float(scores[at])) for at in np.argsort(-scores, kind="stable")]

    return search


def quantised(pairs: Pairs) -> Pairs:
    """With int8 candidates, each scaled by its largest element."""
    step = size(pairs.c, np.inf)[:, None] / 127
    return replace(pairs, c=np.rint(pairs.c / step) * step)


def sample(formula: Formula, rng, shape: str, queries: int, **lengths) -> Pairs:
    """20 pairs for each query, which under top-k are the best of 60."""
    if shape != "top-k":
        return make_pairs(rng, formula.dim, queries, 20, **lengths)
    pairs = make_pairs(rng, formula.dim, queries, 60, **lengths)
    order = np.lexsort((-formula.score(pairs), pairs.lists))
    return pairs.take(order.reshape(queries, 60)[:, :20].ravel())


def observe(formula: Formula, pairs: Pairs, shape: str):
    """A call of `infer` on a log of the pairs, or on the engine itself."""
    if shape == "live":
        return partial(rp.infer, as_engine(formula), dim=formula.dim, metadata=pairs.metadata)
    scores = formula.score(quantised(pairs) if shape == "quantised" else pairs)
    if shape == "float32":
        scores = scores.astype(np.float32)
    return partial(rp.infer, rows_of(pairs, scores.round(4) if shape == "rounded" else scores))


def in_range(formula: Formula, fresh: Pairs, seen: Pairs) -> np.ndarray:
    """A stated domain bounds every element, which `covers` leaves to its caller. Only those that
    the true formula reads are tested here, or hardly a pair of many dimensions would be left."""
    inside, scores = np.ones(len(fresh.q), bool), formula.score(seen)
    if "clamped" in formula.name:
        seen = seen.take((scores.min() < scores) & (scores < scores.max()))
    for side, at in re.findall(r"([qc])\[(\d+)\]", formula.name):
        new, old = (getattr(pairs, side)[:, int(at)] for pairs in (fresh, seen))
        inside &= (old.min() <= new) & (new <= old.max())
    return inside


def attempt(formula: Formula, seed: int, shape: str = "full") -> Outcome:
    rng = np.random.default_rng([seed, 1])
    seen = sample(formula, rng, shape, 3 if shape == "tiny" else 50)
    run = observe(formula, seen, shape)
    with threadpool_limits(1):
        start = time.process_time()
        found = run()
        seconds = time.process_time() - start
    fresh = sample(formula, rng, shape, 40, lengths=(0.25, 4))
    truth = formula.score(fresh)
    arguments = fresh.q, fresh.c, fresh.metadata
    step = max(1e-4 * (shape == "rounded"), formula.step)
    allowed = 1e-5 * (abs(truth) + abs(truth).mean()) + 1.01 * step
    if shape == "quantised":
        allowed += np.quantile(abs(formula.score(quantised(fresh)) - truth), 0.99) * 2
    wrong = ~(abs(found.predict(*arguments) - truth) <= allowed)
    # Row by row, which asks more than `covers` promises of a score that depends on its list.
    bounded = within(Table.of(fresh.q, fresh.c, metadata=fresh.metadata), found.bounds, [])
    found.bounds = []
    settled = found.covers(*arguments)
    covered = bounded & settled & (shape == "live" or in_range(formula, fresh, seen))
    right = found.verdict != "unknown" and not (wrong & settled).any() and settled.mean() > 0.5
    is_wrong = found.verdict in ("exact", "approximate") and bool((wrong & covered).any())
    return Outcome(formula.name, found.verdict, bool(right), is_wrong, seconds)


def attempt_composition(seed: int, shape: str) -> Outcome:
    outcome = attempt(composition(seed), seed, shape)
    outcome.name = f"seed {seed}: {outcome.name}"
    return outcome


def attempt_listed(at: int, formulas) -> Outcome:
    return attempt(formulas()[at], at)


def attempt_recorded(path: Path) -> Outcome:
    """`truth.json` gives each log's formula, as a key of this table."""
    truths = {
        "l2sq": lambda q, c: size(q - c) ** 2,
        "l1": lambda q, c: size(q - c, 1),
        "1-cos": lambda q, c: 1 - cos(q, c),
        "1-dot": lambda q, c: 1 - dot(q, c),
        "-dot": lambda q, c: -dot(q, c),
        "(1+cos)/2": lambda q, c: (1 + cos(q, c)) / 2,
        "np.sqrt(2-2*cos)": lambda q, c: np.sqrt(2 - 2 * cos(q, c)),
        "1-127**2*cos": lambda q, c: 1 - 127**2 * cos(q, c),
        "1-l2sq/np.sqrt(2)": lambda q, c: 1 - size(q - c) ** 2 / np.sqrt(2),
        "np.where(dot>0,1-dot,-dot)": lambda q, c: (dot(q, c) > 0) - dot(q, c),
        "mean((query>0)==(candidate>0))": lambda q, c: ((q > 0) == (c > 0)).mean(axis=1),
    }
    truth = json.loads((path.parent / "truth.json").read_text())[path.name.removesuffix(".gz")]
    start = time.process_time()
    found = rp.infer(path)
    seconds = time.process_time() - start
    fresh = make_pairs(np.random.default_rng(0), found.dim, lengths=(0.25, 4))
    errors = abs(found.predict(fresh.q, fresh.c) - truths[truth["formula"]](fresh.q, fresh.c))
    wrong = errors > (truth.get("max_abs_error", 0) if found.verdict == "approximate" else 0) + 1e-9
    covered = found.covers(fresh.q, fresh.c)
    found.bounds = []
    right = (
        found.verdict in ("exact", "approximate")
        and not wrong[found.covers(fresh.q, fresh.c)].any()
    )
    return Outcome(path.name, found.verdict, right, bool(wrong[covered].any()), seconds)


def line(name: str, outcomes: list[Outcome]) -> list:
    verdicts = [each.verdict for each in outcomes]
    seconds = [each.seconds for each in outcomes]
    counts = [
        len(outcomes),
        sum(each.right for each in outcomes),
        *map(verdicts.count, ("exact", "approximate", "ambiguous", "unknown")),
        sum(each.wrong_on_domain for each in outcomes),
    ]
    return [name, *counts, f"{np.median(seconds):.2f}", f"{max(seconds):.1f}"]


def large_log() -> str:
    formula = documented()[0]
    pairs = make_pairs(np.random.default_rng(0), formula.dim, 1000, 100)
    rows = rows_of(pairs, formula.score(pairs))
    start = time.perf_counter()
    found = rp.infer(rows)
    seconds = time.perf_counter() - start
    return f"The motivating case, 100,000 rows × 384: {found.verdict} in {seconds:.1f} s."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=240_000)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--shape", choices=SHAPES, default="full", help="of the compositions' data")
    parser.add_argument("--logs", type=Path, default=RECORDED, help="with their truth.json")
    parser.add_argument("--workers", type=int, default=None)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.count)
    jobs = {
        "documented formulas": (
            partial(attempt_listed, formulas=documented),
            range(len(documented())),
        ),
        "logs of real engines": (attempt_recorded, sorted(options.logs.glob("*.jsonl*"))),
        f"compositions ({options.shape})": (
            partial(attempt_composition, shape=options.shape),
            seeds,
        ),
        "outside the language": (
            partial(attempt_listed, formulas=outside_the_language),
            range(len(outside_the_language())),
        ),
    }
    verdicts = ("exact", "approximate", "ambiguous", "unknown")
    print_header(
        "Set", "Formulas", "Recovered", *verdicts, "Confident and wrong", "Median CPU s", "Slowest"
    )
    missed = []
    with ProcessPoolExecutor(options.workers) as pool:
        for name, (function, cases) in jobs.items():
            outcomes = list(pool.map(function, cases))
            print_row(*line(name, outcomes))
            missed += [
                o for o in outcomes if o.wrong_on_domain or not (o.right or "outside" in name)
            ]
    print(f"\n{large_log()}\n")
    for outcome in missed:
        fault = "Wrong on its domain" if outcome.wrong_on_domain else "Not recovered"
        print(f"- {fault} ({outcome.verdict}): `{outcome.name}`")


if __name__ == "__main__":
    main()
