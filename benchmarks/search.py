"""Exact search against Faiss flat and NumPy: python -m benchmarks.search [--avx2] [--others]."""

import argparse
from statistics import geometric_mean

from benchmarks.race import (
    best_time,
    describe_machine,
    duration,
    print_header,
    print_row,
    use_best_kernels,
)

COLUMNS = "1 query, k=10", "1,000 queries, k=10", "1,000 queries, k=100", "build + 1,000, k=10"
SINGLES = 20


def time_contender(build, vectors, queries, metric):
    """The time for each column, and the top 10."""
    building, search = best_time(lambda: build(vectors, metric), 0.3, runs=2)
    singles, _ = best_time(lambda: [search(query[None], 10) for query in queries[:SINGLES]], 0.3)
    ten, found = best_time(lambda: search(queries, 10))
    hundred, _ = best_time(lambda: search(queries, 100))
    return (singles / SINGLES, ten, hundred, building + ten), found


def race(name, vectors, queries, metric, rivals):
    """Print one row for each contender, and return our speed relative to the fastest rival."""
    from benchmarks import peers

    ours, truth = time_contender(peers.rankproof, vectors, queries, metric)
    theirs = []
    for rival in rivals:
        times, found = time_contender(rival, vectors, queries, metric)
        agreement = (found[:, :, None] == truth[:, None, :]).any(axis=2).mean()
        print_row(name, metric, rival.__name__, *map(duration, times), f"{agreement:.4f}")
        theirs.append(times)
    ratios = [min(column) / own for own, *column in zip(ours, *theirs, strict=True)]
    cells = (f"{duration(own)} ({ratio:.1f}×)" for own, ratio in zip(ours, ratios, strict=True))
    print_row(name, metric, "rankproof", *cells, "")
    return ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--avx2", action="store_true", help="hold everyone to AVX2")
    parser.add_argument("--others", action="store_true", help="race scikit-learn and USearch")
    parser.add_argument("--data", nargs="+", help="only these data sets")
    parser.add_argument("--metric", nargs="+", default=["cosine", "dot", "l2"])
    arguments = parser.parse_args()
    use_best_kernels(avx2=arguments.avx2)

    from benchmarks import peers
    from benchmarks.datasets import DATASETS

    rivals = [peers.faiss_flat, peers.numpy_blas]
    metrics = arguments.metric
    if arguments.others:
        rivals = [peers.scikit_learn, peers.usearch_exact]
        metrics = [metric for metric in metrics if metric != "dot"]
    ratios = {metric: [] for metric in metrics}
    print_header("Data", "Metric", "Search", *COLUMNS, "Top 10 in common")
    for name in arguments.data or DATASETS:
        vectors, queries = DATASETS[name]()
        peers.rankproof(vectors[:10_000], "dot")(queries, 1)  # Loads the kernels.
        for metric in metrics:
            ratios[metric].append(race(name, vectors, queries, metric, rivals))
    print_header("Geometric mean", *COLUMNS)
    for metric, rows in ratios.items():
        print_row(metric, *(f"{geometric_mean(column):.1f}×" for column in zip(*rows, strict=True)))
    print()
    describe_machine()


if __name__ == "__main__":
    main()
