"""`infer` against pyoperon's symbolic regression, on the same logs of the documented formulas.

pyoperon is handed ready-made features, and about 10 s of CPU for each formula. Its own limit is
on wall time, so one population evolves a few generations at a time until the CPU time is spent,
or until it fits to float32 precision.
Needs `pip install pyoperon`. It runs for about five minutes.
"""

import time
import warnings
from itertools import count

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
GENERATIONS_AT_A_TIME = 4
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


def evolve(inputs: np.ndarray, scores: np.ndarray):
    model = SymbolicRegressor(
        allowed_symbols=SYMBOLS,
        optimizer_iterations=5,
        max_length=30,
        population_size=500,
        generations=GENERATIONS_AT_A_TIME,
        max_evaluations=10**9,
        model_selection_criterion="mean_squared_error",
        epsilon=1e-12,
        n_threads=1,
        warm_start=True,
    )
    start = time.process_time()
    for turn in count():
        model.set_params(random_state=turn).fit(inputs, scores)
        seconds = time.process_time() - start
        if seconds >= SECONDS or np.std(model.predict(inputs) - scores) < 1e-6 * scores.std():
            return model, seconds


def operon(formula: Formula, seed: int) -> tuple[bool, float]:
    """It works in float32, so it passes if 99% of fresh scores are within 0.1% of their spread."""
    rng = np.random.default_rng([seed, 1])
    pairs = make_pairs(rng, formula.dim)
    inputs, scores = features(pairs, formula), formula.score(pairs)
    model, seconds = evolve(inputs, scores)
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
