"""Built-in engines as test parameters, written as on the command line: "faiss index=hnsw"."""

import numpy as np
import pytest

from rankproof import SetupError
from rankproof.engines import load_engine
from tests import servers

SERVERS = {"pgvector": servers.postgres, "redis": servers.redis}


def parse(setup):
    """The engine's name and options, with a server if it needs one. Skips if it isn't installed."""
    name, *pairs = setup.split()
    options = dict(pair.split("=", 1) for pair in pairs)
    if name in SERVERS:
        options["url"] = servers.shared(SERVERS[name])
    try:
        load_engine(name, options, metric=options.get("metric"))
    except SetupError as error:
        if "is not installed" not in str(error):
            raise
        pytest.skip(str(error))
    return name, options


def where_vss_loads(*setups):
    """DuckDB fetches its `vss` extension from its own site, so no package brings it."""
    try:
        load_engine("duckdb", {"index": "hnsw"})
    except SetupError:
        return ()
    return setups


def load(setup, **overrides):
    name, options = parse(setup)
    return load_engine(name, options, metric=options.pop("metric", None), **overrides)


def gaussian(rows, dim, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, dim)).astype(np.float32)


def ids_for(engine, count):
    """Ids of the engine's type, in ascending order."""
    return (
        list(range(count)) if engine.traits.id_type == "int" else [f"{n:05}" for n in range(count)]
    )
