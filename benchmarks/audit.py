"""What `audit` and `diff` cost beside the exact search, on 1M x 384 with 1,000 queries.

A second table has requests of other shapes, with a peer and with the commands.
"""

import argparse
import os
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import rankproof as rp
from benchmarks.audit_shapes import measure_shapes
from benchmarks.race import use_best_kernels

DIM = 384
QUERIES = 1_000
_STEP = 50_000


def write_corpus(path, rows, noise=0.0):
    """The same Gaussian vectors every time, but for the noise."""
    vectors = np.lib.format.open_memmap(path, "w+", np.float32, (rows, DIM))
    rng = np.random.default_rng(0)
    for start in range(0, rows, _STEP):
        block = rng.standard_normal((min(_STEP, rows - start), DIM), np.float32)
        vectors[start : start + _STEP] = block + noise * np.roll(block, 1, axis=0)
    vectors.flush()


def fastest(work, clock, after=lambda: None, repeats=2):
    """The least time that `work` took, and its result."""
    seconds = []
    for _ in range(repeats):
        after()
        start = clock()
        result = work()
        seconds.append(clock() - start)
    return min(seconds), result


def measure(folder, rows, clock):
    old, new, copy = folder / "old.npy", folder / "new.npy", folder / "copy.npy"
    write_corpus(old, rows)
    write_corpus(new, rows, noise=0.1)
    queries = np.random.default_rng(1).standard_normal((QUERIES, DIM), np.float32)

    def audit(corpus, results, name):
        return fastest(
            lambda: rp.audit(corpus, queries, results=results, output=folder / name),
            clock,
            lambda: shutil.rmtree(folder / name, ignore_errors=True),
        )

    search, truth = fastest(lambda: rp.search_files(old, queries), clock)
    save, _ = fastest(
        lambda: np.save(copy, np.load(old, mmap_mode="r")), clock, lambda: copy.unlink(True)
    )
    copy.unlink()
    print("| Job | Seconds | Ratio | Limit |\n|---|---|---|---|")
    print(f"| Exact search | {search:.2f} | | |\n| Saving the vectors | {save:.2f} | | |")
    seconds, before = audit(old, truth, "before")
    ratio = f"{(seconds - save) / search:.2f}× search + saving"
    print(f"| `audit` ({before.verdict}) | {seconds:.2f} | {ratio} | 2× + saving |")

    lossy = [hits[1:] for hits in rp.search_files(old, queries, 11)]
    cases = {
        "every query misses a hit": (old, lossy),
        "every vector moved": (new, rp.search_files(new, queries)),
        "every vector moved, engine not told": (new, truth),
    }
    for case, (corpus, results) in cases.items():
        after = rp.audit(corpus, queries, results=results, output=folder / "after")
        seconds, diff = fastest(lambda: rp.diff(before, after), clock)  # noqa: B023
        cause = diff.causes[0].cause
        print(f"| `diff`, {case} ({cause}) | {seconds:.2f} | {seconds / search:.2f}× search | 5× |")
        shutil.rmtree(folder / "after")


def cpu_time():
    """Of this process and of the commands that it ran."""
    return time.process_time() + sum(os.times()[2:4])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="Of the first table.")
    parser.add_argument("--cpu", action="store_true", help="Count CPU time, for a busy machine.")
    arguments = parser.parse_args()
    use_best_kernels()
    clock = cpu_time if arguments.cpu else time.monotonic
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder), arguments.rows, clock)
    measure_shapes(partial(fastest, clock=clock))


if __name__ == "__main__":
    main()
