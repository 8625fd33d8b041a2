"""A corpus larger than memory, against Faiss's blockwise `knn_ground_truth`.

python -m benchmarks.scale FOLDER    It writes 15 GB of shards there, and removes them afterwards.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.race import duration, print_header, print_row, process_time, use_best_kernels

SHARD, DIM = 1_000_000, 384
FAISS = """
import glob, sys, faiss, numpy as np
from faiss.contrib.exhaustive_search import knn_ground_truth
def blocks():
    for path in sorted(glob.glob(sys.argv[1])):
        shard = np.load(path, mmap_mode="r")
        yield from (shard[at : at + 100_000] for at in range(0, len(shard), 100_000))
found = knn_ground_truth(np.load(sys.argv[2]), blocks(), 10, faiss.METRIC_INNER_PRODUCT)[1]
np.save(sys.argv[3], found)
"""


def write_shards(folder):
    """In small steps, since a child's peak memory starts from its parent's."""
    random = np.random.default_rng(0)
    np.save(folder / "queries.npy", random.standard_normal((1000, DIM), np.float32))
    for number in range(10):
        with (folder / f"part-{number}.npy").open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (SHARD, DIM)}
            np.lib.format.write_array_header_1_0(file, header)
            for _ in range(100):
                random.standard_normal((SHARD // 100, DIM), np.float32).tofile(file)
    os.sync()


def main(folder):
    write_shards(folder)
    queries, ours, theirs = (folder / name for name in ("queries.npy", "ours.ivecs", "theirs.npy"))
    print_header("Items", "rankproof", "Peak memory", "Faiss", "Ratio", "Top 10 in common")
    for count, pattern in (SHARD, "part-0.npy"), (10 * SHARD, "part-*.npy"):
        command = "search", folder / pattern, queries, "--metric", "dot", "--memory", "2GB"
        jobs = (
            ("-m", "rankproof", *command, "-o", ours),
            ("-c", FAISS, folder / pattern, queries, theirs),
        )
        rounds = [[process_time(*job) for job in jobs] for _ in range(3)]
        (own, memory), (peer, _) = map(min, zip(*rounds, strict=True))
        found = np.fromfile(ours, np.int32).reshape(-1, 11)[:, 1:]
        shared = (found[:, :, None] == np.load(theirs)[:, None, :]).any(axis=2).mean()
        print_row(f"{count:,}", duration(own), memory, duration(peer), f"{peer / own:.1f}×", shared)


if __name__ == "__main__":
    use_best_kernels()
    with tempfile.TemporaryDirectory(dir=sys.argv[1]) as scratch:
        main(Path(scratch))
