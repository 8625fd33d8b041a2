"""`infer` against pyoperon's symbolic regression, on the same logs of the documented formulas.

pyoperon is handed ready-made features, and about 10 s of CPU for each formula. Its own limit is
on wall time, so a short pilot run sets a number of evaluations that takes that long.
Needs `pip install pyoperon`. It runs for about seven minutes.
"""

import time
import warnings

import numpy as np
from pyoperon.sklearn import SymbolicRegressor

from benchmarks.compositions import (
    BASES,
    Formula,
    Pairs,
    documented,
    make_pairs,
    min_max,
    ranks,
    size,
)
from benchmarks.infer import attempt
from benchmarks.race import print_header, print_row

SECONDS = 10
PILOT_EVALUATIONS = 40_000
SYMBOLS = "add,sub,mul,div,constant,variable,exp,log,sqrt,abs,square,pow,acos,tanh,fmin,fmax"


def features(pairs: Pairs, formula: Formula) -> np.ndarray:
    columns = [base(pairs.q, pairs.c) for base in BASES.values()]
    cosines, distances = columns[0], columns[2]
    columns += [size(side, order) for side in (pairs.q, pairs.c) for order in (1, 2, np.inf)]
    columns += [pairs.q[:, 0], pairs.c[:, 0]]
    if formula.uses_metadata:
        columns += [pairs.columns["age"], pairs.columns["views"]]
    if formula.uses_list:
        columns += [pairs.by_list(ranks, x) for x in (cosines, -distances)]
        columns.append(pairs.by_list(min_max, cosines))
    return np.column_stack(columns)


def evolve(inputs: np.ndarray, scores: np.ndarray, evaluations: int):
    model = SymbolicRegressor(
        allowed_symbols=SYMBOLS,
        optimizer_iterations=5,
        max_length=30,
        generations=10**6,
        max_evaluations=evaluations,
        model_selection_criterion="mean_squared_error",
        epsilon=1e-12,
        n_threads=1,
        random_state=0,
    )
    start = time.process_time()
    model.fit(inputs, scores)
    return model, time.process_time() - start


def operon(formula: Formula, seed: int) -> tuple[bool, float]:
    """It works in float32, so it passes if 99% of fresh scores are within 0.1% of their spread."""
    rng = np.random.default_rng([seed, 1])
    pairs = make_pairs(rng, formula.dim)
    inputs, scores = features(pairs, formula), formula.score(pairs)
    _, pilot = evolve(inputs, scores, PILOT_EVALUATIONS)
    model, seconds = evolve(inputs, scores, int(PILOT_EVALUATIONS * SECONDS / pilot))
    fresh = make_pairs(rng, formula.dim, 40, 20, lengths=(0.25, 4))
    truth = formula.score(fresh)
    errors = abs(model.predict(features(fresh, formula)) - truth)
    return bool(np.mean(errors <= 1e-3 * truth.std() + 1e-6 * abs(truth)) >= 0.99), seconds


def main() -> None:
    warnings.simplefilter("ignore")
    print_header("Formula", "rankproof", "CPU s", "pyoperon", "CPU s")
    results = []
    for seed, formula in enumerate(documented()):
        ours = attempt(formula, seed)
        results.append((ours.right, ours.seconds, *operon(formula, seed)))
        cells = [f"{x:.2f}" if isinstance(x, float) else "yes" if x else "no" for x in results[-1]]
        print_row(formula.name, *cells)
    print_row(f"All {len(results)}", *(f"{total:.4g}" for total in np.sum(results, axis=0)))


if __name__ == "__main__":
    main()
