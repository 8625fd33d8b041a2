"""Every built-in engine does what it declares, in a scratch collection."""

import subprocess
import sys
import tempfile

import numpy as np
import pytest

import rankproof as rp
from rankproof.contract import METRICS
from rankproof.engines import Capability, load_engine
from rankproof.engines.adapters import BUILT_IN
from rankproof.judging import Tolerance
from tests.engines.setups import gaussian, ids_for, load, parse, where_vss_loads

EVERY_METRIC = [
    "exact",
    "faiss",
    "faiss index=hnsw ef=600",
    "faiss index=ivf nprobe=16",
    "hnswlib ef=600",
    "usearch index=flat",
    "usearch ef=600 dtype=float16",
    "chroma ef=600",
    "qdrant",
    "qdrant index=hnsw ef=600 dtype=float16",
    "qdrant mode=local",
    "lancedb",
    "lancedb index=hnsw ef=600",
    "lancedb index=ivf nprobe=16",
    "milvus",
    "milvus index=hnsw ef=600",
    "milvus index=ivf nprobe=127",
    "duckdb",
    "duckdb dtype=float64",
    "pgvector",
    "pgvector index=hnsw ef=600 dtype=float16",
    "pgvector index=ivf nprobe=16",
    "langchain store=faiss",
    "langchain store=qdrant",
]
SETUPS = [
    *(f"{setup} metric={metric}" for setup in EVERY_METRIC for metric in METRICS),
    "usearch dtype=int8",
    "usearch dtype=bfloat16",
    "usearch dtype=float64",
    "sqlite-vec",
    "sqlite-vec metric=l2",
    "redis ef=600",
    "redis index=flat dtype=int8",
    "langchain",
    *(
        f"langchain store={store} scores=relevance metric={metric}"
        for store in ("faiss", "qdrant")
        for metric in ("cosine", "l2")
    ),
]
VECTORS, QUERIES = gaussian(300, 8), gaussian(3, 8, seed=1)


def ids_of(hits):
    return [item_id for item_id, _ in hits]


def test_every_engine_is_covered():
    assert {setup.split()[0] for setup in SETUPS} == set(BUILT_IN)


@pytest.mark.parametrize("setup", SETUPS)
def test_scores_and_capabilities_are_as_declared(setup):
    engine = load(setup)
    traits, ids, query = engine.traits, ids_for(engine, 300), QUERIES[0]
    truth = rp.Index(VECTORS, ids, traits.metric).search(query, 4)
    tolerance = Tolerance(traits.metric, 8, traits.precision or "float32", traits.scale)
    with engine.open(8) as store:
        store.upsert(list(zip(ids, VECTORS, strict=True)))
        hits = store.search(query, 4)
        assert ids_of(hits) == ids_of(truth)
        for (item_id, score), true in zip(hits, truth, strict=True):
            sizes = np.linalg.norm(query), np.linalg.norm(VECTORS[int(item_id)])
            low, high = tolerance.interval(true.score, *map(float, sizes))
            assert low <= tolerance.value(score) <= high

        # USearch ignores its threshold, which test_findings.py confirms.
        if Capability.THRESHOLD in traits.capabilities and "usearch" not in setup:
            assert ids_of(store.search(query, 4, (hits[1][1] + hits[2][1]) / 2)) == ids_of(hits[:2])
        if Capability.FILTER in traits.capabilities:
            allowed = [item_id for item_id in ids if item_id != hits[0][0]]
            assert ids_of(store.search(query, 4, allowed=allowed))[:3] == ids_of(hits[1:])
        if Capability.PAGING in traits.capabilities:
            assert ids_of(store.search(query, 2, offset=2)) == ids_of(hits[2:])
        if Capability.BATCH in traits.capabilities:
            singly = [ids_of(store.search(each, 4)) for each in QUERIES]
            assert list(map(ids_of, store.search_many(QUERIES, 4))) == singly

        first, second, third, _ = ids_of(hits)
        store.delete([first])
        store.upsert([(second, -query)])
        assert ids_of(store.search(query, 1)) == [third]
        if Capability.READ in traits.capabilities:
            assert sorted(item_id for item_id, _ in store.read()) == sorted(set(ids) - {first})
            ((found, vector),) = store.fetch([first, second])
            assert found == second
            assert rp.unit(vector) == pytest.approx(rp.unit(-query), abs=tolerance.relative)


@pytest.mark.parametrize(
    "setup",
    [
        "faiss index=hnsw ef=1 m=4",
        "faiss index=ivf",
        "hnswlib ef=1 m=4",
        "usearch ef=1 m=4",
        "chroma ef=1 m=4",
        "qdrant index=hnsw ef=1 m=4",
        "lancedb index=hnsw ef=5 m=4",
        "lancedb index=ivf nprobe=1",
        "milvus index=hnsw ef=5",
        "milvus index=ivf nprobe=1",
        *where_vss_loads("duckdb index=hnsw ef=5 m=4"),
        "pgvector index=hnsw ef=5 m=4",
        "pgvector index=ivf",
        "redis ef=1 m=4",
    ],
)
def test_an_index_said_to_be_used_really_is(setup):
    """A scan would miss nothing."""
    engine, vectors, queries = load(setup), gaussian(600, 32), gaussian(10, 32, seed=1)
    ids = ids_for(engine, 600)
    with engine.open(32) as store:
        store.upsert(list(zip(ids, vectors, strict=True)))
        found = [ids_of(store.search(query, 5)) for query in queries]
        assert engine.traits.approximate
        assert store.index_used()
    assert found != list(map(ids_of, rp.Index(vectors, ids).search_many(queries, 5)))


@pytest.mark.parametrize("name", ["qdrant", "lancedb", "milvus"])
def test_a_scan_of_a_small_collection_is_no_proof(name):
    engine = load(f"{name} index=hnsw")
    with engine.open(8) as store:
        store.upsert(list(zip(ids_for(engine, 20), VECTORS, strict=False)))
        assert len(store.search(QUERIES[0], 3)) == 3
        assert not store.index_used()


@pytest.mark.parametrize(
    "name", ["chroma", "lancedb", "milvus", "sqlite-vec", "duckdb", "pgvector", "redis"]
)
def test_ids_stay_text(name):
    ids = ["o'clock", 'say "hi"', "back\\slash", "100% $1 ?", "a\nb", "é漢😀", "'); --", "x] or [y"]
    with load(name).open(8) as store:
        store.upsert(list(zip(ids, VECTORS, strict=False)))
        for item_id in ids:
            assert ids_of(store.search(QUERIES[0], 8, allowed=[item_id])) == [item_id]
            assert ids_of(store.fetch([item_id])) == [item_id]
        store.delete(ids[1:])
        assert ids_of(store.search(QUERIES[0], 8)) == ids[:1]


@pytest.mark.parametrize("name", ["qdrant", "lancedb"])
def test_scratch_folders_are_removed(name, tmp_path, monkeypatch):
    engine = load(name)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(KeyboardInterrupt), engine.open(8):
        assert list(tmp_path.iterdir())
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("faiss", {"index": "hsnw"}, "index 'hsnw' is not one of flat, hnsw, ivf"),
        ("faiss", {"index": "hnsw", "ef": "many"}, "ef 'many' is not a whole number"),
        ("faiss", {"ef": "64"}, "ef needs index=hnsw, and this is flat"),
        ("faiss", {"eff": "64"}, "Its options: index, path, ef"),
        ("sqlite-vec", {"metric": "dot"}, "metric 'dot' is not one of cosine, l2"),
        ("duckdb", {"table": "docs"}, "pass -O path="),
        ("langchain", {"scores": "relevance"}, "no relevance scores"),
        ("pgvector", {"index": "hnsw", "ef": "5000"}, "outside the valid range"),
        ("pgvector", {"index": "hnsw", "iterative_scan": "yes"}, "invalid value"),
        ("redis", {"scratch": "products"}, "names its own scratch collection"),
    ],
)
def test_a_bad_option_is_named(name, options, message):
    with pytest.raises(rp.SetupError, match=message):
        load_engine(name, {**parse(name)[1], **options})


def test_duckdbs_extension_is_never_installed_for_the_user(tmp_path, monkeypatch, cli):
    parse("duckdb")
    monkeypatch.setenv("HOME", str(tmp_path))
    done = cli("check", "duckdb", "-O", "index=hnsw")
    assert done.returncode == 2
    assert "Run INSTALL vss" in done.stderr
    assert not list(tmp_path.rglob("vss*"))


def test_the_list_of_engines_imports_no_client_and_a_missing_one_names_its_extra():
    program = (
        "import sys, rankproof.engines.adapters\n"
        "print({'faiss', 'chromadb', 'psycopg', 'pyarrow'} & set(sys.modules))\n"
        "sys.modules['sqlite_vec'] = None\n"
        "rankproof.engines.load_engine('sqlite-vec')"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "set()\n"
    assert "pip install 'rankproof[sqlite-vec]'" in done.stderr


def test_any_langchain_store_is_left_as_it_was_found():
    stores = pytest.importorskip("langchain_core.vectorstores")
    made = []

    def factory(embeddings):
        made.append(stores.InMemoryVectorStore(embeddings))
        return made[-1]

    with load_engine("langchain", {"store": factory, "ids": "uuid"}).open(2) as store:
        store.upsert([("a", [1.0, 0.0]), ("b", [0.0, 2.0])])
        assert store.search([0.0, 1.0], 1) == [("b", 1.0)]
        assert len(made[-1].store) == 2
    assert not made[-1].store
