"""Commands as whole processes, start-up included: python -m benchmarks.commands."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.datasets import gaussian
from benchmarks.race import duration, print_header, print_row, process_time, use_best_kernels

NUMPY = """
import sys, numpy as np
vectors, queries = map(np.load, sys.argv[1:3])
costs = -queries @ vectors.T
best = costs.argpartition(9, axis=1)[:, :10]
np.save(sys.argv[3], np.take_along_axis(best, np.take_along_axis(costs, best, 1).argsort(), 1))
"""
FAISS = """
import sys, faiss, numpy as np
vectors, queries = map(np.load, sys.argv[1:3])
np.save(sys.argv[3], faiss.knn(queries, vectors, 10, faiss.METRIC_INNER_PRODUCT)[1])
"""


def best(*arguments):
    return min(process_time(*arguments)[0] for _ in range(3))


def searches(folder):
    paths = folder / "vectors.npy", folder / "queries.npy"
    print_header("`search`, dimension 384", "rankproof", "A script on Faiss or NumPy")
    for count, queries in (1000, 10), (10_000, 100), (100_000, 1000), (100_000, 10_000):
        for path, array in zip(paths, gaussian(count, 384, queries), strict=True):
            np.save(path, array)
        own = best("-m", "rankproof", "search", *paths, "--metric", "dot", "-o", folder / "a.ivecs")
        scripts = (FAISS, NUMPY) if count * queries <= 10**8 else (FAISS,)  # NumPy's memory.
        peer = min(best("-c", script, *paths, folder / "b.npy") for script in scripts)
        print_row(f"{count:,} items, {queries:,} queries", duration(own), duration(peer))


def others(folder):
    print_header("Command", "Time")
    for command in (
        "--help",
        "check examples/search.py:search",
        "check examples/search.py:search --dim 1536",
        "infer examples/mystery.py:search --dim 384",
        "export json -o",
    ):
        words = command.split() + [folder / "cases"] * command.endswith("-o")
        print_row(
            f"`rankproof {command.removesuffix(' -o')}`", duration(best("-m", "rankproof", *words))
        )


if __name__ == "__main__":
    use_best_kernels()
    with tempfile.TemporaryDirectory() as scratch:
        searches(Path(scratch))
        others(Path(scratch))
