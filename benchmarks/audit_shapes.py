"""`audit` and `diff` on requests of many shapes, each also at ten times the size.

The peer is the recall that people work out by hand: a flat Faiss search and the overlap of two sets
of ids. It checks no score, order or tie. The audited index misses one neighbour in ten, and before
the diff every document's vector also moves, so nearly every hit needs explaining.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import rankproof as rp
from benchmarks.peers import faiss_flat
from benchmarks.race import duration, print_header, print_row

DIM = 128


class Shape(NamedTuple):
    items: int
    queries: int
    k: int = 10
    metric: str = "cosine"
    text_ids: bool = False
    tenants: int = 1
    threshold: float | None = None

    def __str__(self):
        words = [f"{self.items:,} items", f"{self.queries:,} queries", f"k={self.k:,}", self.metric]
        words += ["string ids"] * self.text_ids + [f"{self.tenants} tenants"] * (self.tenants > 1)
        return ", ".join(words + ["threshold"] * (self.threshold is not None))


SHAPES = [
    (Shape(10_000, 1_000, k=1, metric="dot"), "items"),
    (Shape(20_000, 100, k=100, metric="l2", text_ids=True), "queries"),
    (Shape(20_000, 20, k=1_000), "queries"),
    (Shape(10_000, 1_000, text_ids=True, tenants=50), "items"),
    (Shape(20_000, 100, k=100, threshold=0.25), "queries"),
    (Shape(500, 2_000, metric="l2"), "queries"),
    (Shape(30_000, 10, text_ids=True), "items"),
]
"""Each with what grows tenfold."""


class Job:
    """Vectors, and what an approximate float32 index returns for them."""

    def __init__(self, shape, queries, vectors, rng):
        self.shape = shape
        self.queries, self.vectors = queries, vectors
        self.ids = [f"doc-{row}" if shape.text_ids else row for row in range(shape.items)]
        self.tenants = [f"tenant-{row % shape.tenants}" for row in range(shape.items)]
        self.filters = [{"tenant": f"tenant-{n % shape.tenants}"} for n in range(shape.queries)]
        self.results = [None] * shape.queries
        for own in self._tenant_slices():
            index = rp.Index(self.vectors[own], self.ids[own], metric=shape.metric)
            found = index.search_many(self.queries[own], 2 * shape.k + 5, threshold=shape.threshold)
            self.results[own] = [
                [(i, float(np.float32(s))) for i, s in hits if rng.random() > 0.1][: shape.k]
                for hits in found
            ]

    def _tenant_slices(self):
        return [slice(first, None, self.shape.tenants) for first in range(self.shape.tenants)]

    def faiss_recall(self):
        """It searches to depth k, whatever the threshold."""
        shape, shares = self.shape, []
        for own in self._tenant_slices():
            ids, search = self.ids[own], faiss_flat(self.vectors[own], shape.metric)
            found = search(self.queries[own], shape.k).tolist()
            for rows, hits in zip(found, self.results[own], strict=True):
                shares.append(len({ids[row] for row in rows} & dict(hits).keys()) / shape.k)
        return np.mean(shares)

    def audit(self, output=None):
        shape = self.shape
        given = {name: getattr(shape, name) for name in ("k", "metric", "threshold")}
        if shape.tenants > 1:
            given |= {"columns": {"tenant": self.tenants}, "filters": self.filters}
        ids = self.ids if shape.text_ids else None
        return rp.audit(
            self.vectors,
            self.queries,
            ids=ids,
            results=self.results,
            min_recall=0.8,
            output=output,
            **given,
        )

    def audit_arguments(self, folder):
        """Write the job as Parquet files, and return the command that audits them."""
        shape = self.shape
        corpus = {"id": self.ids, "vector": _column(self.vectors)}
        queries = {"id": range(shape.queries), "vector": _column(self.queries)}
        if shape.tenants > 1:
            corpus["tenant"], queries["filter"] = self.tenants, self.filters
        rows = [(query, *hit) for query, hits in enumerate(self.results) for hit in hits]
        results = dict(zip(("query_id", "id", "score"), zip(*rows, strict=True), strict=True))
        paths = [folder / f"{name}.parquet" for name in ("corpus", "queries", "results")]
        for path, columns in zip(paths, (corpus, queries, results), strict=True):
            pq.write_table(pa.table(columns), path, use_dictionary=False, compression="none")
        cut = [] if shape.threshold is None else ["--threshold", shape.threshold]
        request = ["-k", shape.k, "--metric", shape.metric, "--min-recall", 0.8, *cut]
        return ["audit", *paths[:2], "--results", paths[2], *request]


def _column(vectors):
    return pa.FixedSizeListArray.from_arrays(vectors.ravel(), DIM)


def _command(status, *arguments):
    command = [sys.executable, "-c", "from rankproof.cli.app import main; main()"]
    done = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode != status:
        raise RuntimeError(done.stdout + done.stderr)


def measure_shape(shape, folder, fastest):
    rng = np.random.default_rng(0)
    queries = rng.standard_normal((shape.queries, DIM), np.float32)
    vectors = rng.standard_normal((shape.items, DIM), np.float32)
    moved = vectors + 0.1 * np.roll(vectors, 1, axis=0)
    old, new = Job(shape, queries, vectors, rng), Job(shape, queries, moved, rng)
    runs = old.audit(folder / "before").run, new.audit(folder / "after").run
    arguments = new.audit_arguments(folder)
    peer, audit, diff = (
        fastest(work)[0] for work in (new.faiss_recall, new.audit, lambda: rp.diff(*runs))
    )
    commands = [
        fastest(work, repeats=1)[0]
        for work in (lambda: _command(0, *arguments), lambda: _command(1, "diff", *runs))
    ]
    times = map(duration, (diff, *commands))
    print_row(shape, duration(peer), duration(audit), f"{audit / peer:.2f}×", *times)


def measure_shapes(fastest):
    print_header(
        "Job",
        "Faiss recall",
        "`rp.audit`",
        "Time ÷ Faiss",
        "`rp.diff`",
        "`audit`",
        "`diff`",
    )
    for shape, growing in SHAPES:
        for sized in shape, shape._replace(**{growing: 10 * getattr(shape, growing)}):
            with TemporaryDirectory() as folder:
                measure_shape(sized, Path(folder), fastest)
