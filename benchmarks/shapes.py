"""Search on inputs that it wasn't tuned to, beside the faster of Faiss flat and NumPy.

python -m benchmarks.shapes [sizes] [requests] [hostile]
"""

import sys
import tracemalloc
from functools import partial

from benchmarks.race import (
    best_time,
    duration,
    print_header,
    print_row,
    use_best_kernels,
)

if __name__ == "__main__":
    use_best_kernels()

import faiss
import numpy as np

import rankproof as rp
from benchmarks import peers
from benchmarks.datasets import gaussian
from rankproof.exact import pair_scores

SINGLES, BATCH = 10, 200
quick_time = partial(best_time, seconds=0.1, pause=0.1, runs=2)


def compared(ours, *theirs, per=1):
    own, best = quick_time(ours)[0], min(quick_time(rival)[0] for rival in theirs)
    return f"{duration(own / per)} ({best / own:.1f}×)"


def top_k(vectors, queries, metric, settings):
    """A cell for each (k, number of queries). One query at a time if that number is 1."""
    searches = [
        build(vectors, metric) for build in (peers.rankproof, peers.faiss_flat, peers.numpy_blas)
    ]

    def run(search, k, count):
        if count == 1:
            return [len(search(query[None], k)) for query in queries[:SINGLES]]
        return search(queries[:count], k)

    return [
        compared(
            *(partial(run, search, k, count) for search in searches),
            per=SINGLES if count == 1 else 1,
        )
        for k, count in settings
    ]


def sizes():
    settings = (1, 1), (10, 1), (100, 1), (10, BATCH), (100, BATCH)
    print_header("Items × dimension", "Metric", *(f"{count} × k={k}" for k, count in settings))
    shapes = [(100, 128), (1000, 128)]
    shapes += [(count, dim) for dim in (2, 16, 100, 1024, 4096) for count in (10_000, 100_000)]
    shapes += [(1_000_000, 24), (10_000_000, 24)]
    for number, (count, dim) in enumerate(shapes):
        metric = "l2" if dim == 2 else ("cosine", "dot", "l2")[number % 3]
        vectors, queries = gaussian(count, dim, BATCH, seed=number)
        print_row(f"{count:,} × {dim:,}", metric, *top_k(vectors, queries, metric, settings))


def _requests(count, dim=192):
    vectors, queries = gaussian(count, dim, BATCH, seed=count)
    names = [f"doc-{row}" for row in np.random.default_rng(0).permutation(count)]
    index, named = rp.Index(vectors, metric="dot"), rp.Index(vectors, names, "dot")
    flat = faiss.IndexFlatIP(dim)
    flat.add(vectors)
    yield "200 queries, k=1,000", top_k(vectors, queries, "dot", [(1000, BATCH)])[0]
    yield "10 queries, k=everything", top_k(vectors, queries, "dot", [(count, 10)])[0]
    yield (
        "200 queries, a threshold alone",
        compared(
            lambda: index.search_many(queries, count, 48.0),
            lambda: flat.range_search(queries, 48.0),
        ),
    )
    yield (
        "200 queries, string ids",
        compared(lambda: named.search_many(queries), lambda: flat.search(queries, 10)),
    )
    for share in 1000, 100, 2:
        allowed = np.arange(0, count, share)

        def selected(allowed=allowed):
            only = faiss.SearchParameters(sel=faiss.IDSelectorBatch(allowed))
            return flat.search(queries[:1], 10, params=only)

        def gathered(allowed=allowed):
            return allowed[peers.least(vectors.take(allowed, 0) @ -queries[0], 10)]

        ours = partial(index.search, queries[0], allowed=allowed)
        yield f"1 query, {100 / share:g}% allowed", compared(ours, selected, gathered)
    for dtype in "float16", "float64", "int8":
        typed = (vectors * 20).astype(dtype)
        jobs = (
            lambda build=build, typed=typed: build(typed, "l2")(queries, 10)
            for build in (peers.rankproof, peers.faiss_flat, peers.numpy_blas)
        )
        yield f"build + 200 queries, {dtype}", compared(*jobs)
    fresh = iter(range(count, 10**9))
    yield (
        "1 upsert",
        compared(
            lambda: [index.upsert({next(fresh): query}) for query in queries],
            lambda: [flat.add(query[None]) for query in queries],
            per=BATCH,
        ),
    )
    yield (
        "1 upsert and 1 query, string ids",
        compared(
            lambda: [
                (named.upsert({f"new-{next(fresh)}": q}), named.search(q)) for q in queries[:10]
            ],
            lambda: [(flat.add(q[None]), flat.search(q[None], 10)) for q in queries[:10]],
            per=10,
        ),
    )


def requests():
    print_header("Dimension 192", "30,000 items", "300,000 items")
    for (name, small), (_, large) in zip(list(_requests(30_000)), _requests(300_000), strict=True):
        print_row(name, small, large)


def hostile():
    def clusters(vectors, count, spread):
        return vectors[np.arange(len(vectors)) % count] + np.float32(spread) * vectors

    def opposed(vectors):
        sizes = abs(vectors) * (vectors.argsort() < 2)
        sizes[-BATCH:] *= -1
        return sizes

    families = {
        "ordinary": lambda vectors: vectors,
        "three outlier dimensions": lambda vectors: vectors * np.float32([100] * 3 + [1] * 253),
        "far from the origin": lambda vectors: vectors + 1000,
        "ten tight clusters": partial(clusters, count=10, spread=0.1),
        "rank 8": lambda vectors: vectors[:, :8] @ vectors[:8],
        "near-duplicates of one vector": partial(clusters, count=1, spread=1e-4),
        "near-duplicates of two vectors": partial(clusters, count=2, spread=1e-4),
        "copies of 20 vectors": partial(clusters, count=20, spread=0),
        "two non-zero elements": lambda vectors: vectors * (vectors.argsort() < 2),
        "the same, with no item above 0": opposed,
    }
    sizes = "20,000 items", "200,000 items"
    print_header("200 queries, dimension 256", *sizes, "Peak memory", "Faiss's recall")
    for name, family in families.items():
        cells = []
        for count in 20_000, 200_000:
            vectors, queries = np.split(family(gaussian(count + BATCH, 256)[0]), [count])
            cells += top_k(vectors, queries, "cosine", [(10, BATCH)])
        tracemalloc.start()
        truth = rp.Index(vectors).search_many(queries)
        memory = tracemalloc.get_traced_memory()[1] / vectors.nbytes
        tracemalloc.stop()
        found = peers.faiss_flat(vectors, "cosine")(queries, 10).ravel()
        scores = pair_scores(queries, vectors, np.arange(BATCH).repeat(10), found, "cosine")
        recall = (scores.reshape(BATCH, 10) >= truth.scores[:, -1:]).mean()
        print_row(name, *cells, f"{memory:.2f}×", f"{recall:.2f}")


if __name__ == "__main__":
    for dtype in np.float32, np.float64:
        rp.Index(np.ones((10_000, 2), dtype)).search([1, 1])  # Loads the kernels.
    for table in sizes, requests, hostile:
        if table.__name__ in (sys.argv[1:] or [table.__name__]):
            table()
