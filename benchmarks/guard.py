"""What the guard adds to an exact query: `python -m benchmarks.guard [ENGINE...]`.

Both sides search the same collection, turn about, so they meet the same caches and load.
"""

import statistics
import sys
import time
from contextlib import ExitStack

import numpy as np

from rankproof.engines import load_engine
from rankproof.engines.guard import guard_engine
from rankproof.engines.protocol import Engine
from tests import servers

ROWS, DIM, K, SECONDS = 100_000, 384, 10, 4
ENGINES = ("faiss", "qdrant", "lancedb", "milvus", "sqlite-vec", "duckdb", "pgvector")


def measure(name, vectors, queries):
    """The seconds to load the vectors, and the median seconds of a bare and a guarded query."""
    with ExitStack() as stack:
        options = {"url": stack.enter_context(servers.postgres())} if name == "pgvector" else {}
        engine = load_engine(name, options)
        bare = engine.connect(DIM)
        guarded = stack.enter_context(guard_engine(Engine(engine.traits, lambda _: bare)).open(DIM))
        ids = range(ROWS) if engine.traits.id_type == "int" else map(str, range(ROWS))
        started = time.perf_counter()
        guarded.upsert(list(zip(ids, vectors, strict=True)))
        loading = time.perf_counter() - started

        times = {bare: [], guarded: []}
        for store in times:
            store.search(queries[0], K)
        deadline = time.perf_counter() + SECONDS
        for number, query in enumerate(queries[1:]):
            for store in (bare, guarded) if number % 2 else (guarded, bare):
                started = time.perf_counter()
                store.search(query, K)
                times[store].append(time.perf_counter() - started)
            if number >= 10 and time.perf_counter() > deadline:
                break
    return loading, *map(statistics.median, times.values())


def main():
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((ROWS, DIM), np.float32)
    queries = rng.standard_normal((200, DIM), np.float32)
    print(f"{ROWS:,} × {DIM}, cosine, k = {K}, median per query\n")
    print("| Engine | Guarded load | Unguarded | Guarded | Ratio |\n|---|--:|--:|--:|--:|")
    for name in sys.argv[1:] or ENGINES:
        loading, bare, guarded = measure(name, vectors, queries)
        cells = f"{loading:.1f} s | {bare * 1e3:.1f} ms | {guarded * 1e3:.1f} ms"
        print(f"| {name} | {cells} | {guarded / bare:.2f}× |", flush=True)


if __name__ == "__main__":
    main()
