"""Collections made through each engine's own API are opened read-only, and left untouched."""

import hashlib
import json
import uuid

import numpy as np
import pytest

import rankproof as rp
from rankproof.engines import Capability, load_engine
from tests.engines.setups import gaussian
from tests.servers import postgres_url, redis_url  # noqa: F401

need = pytest.importorskip
VECTORS, QUERY = gaussian(300, 8), gaussian(1, 8, seed=1)[0]
NUMBERS = [3 * row + 7 for row in range(300)]
NAMES = [f"doc-{number}" for number in NUMBERS]
TENANTS = [("a", "o'b; --", "c")[row % 3] for row in range(300)]
TABLE = 'My "docs" 100%'
QUOTED = '"My ""docs"" 100%"'


def make_faiss(path, factory="IDMap,HNSW16", **options):
    faiss = need("faiss")
    index = faiss.index_factory(8, factory, faiss.METRIC_INNER_PRODUCT)
    index.train(VECTORS)
    index.add_with_ids(VECTORS, np.array(NUMBERS))
    faiss.write_index(index, str(path))
    return "faiss", options, "dot", NUMBERS


def make_faiss_ivf(path):
    return make_faiss(path, "IVF4,Flat", nprobe="4")


def make_faiss_rows(path):
    faiss = need("faiss")
    index = faiss.IndexFlatL2(8)
    index.add(VECTORS)
    faiss.write_index(index, str(path))
    return "faiss", {}, "l2", list(range(300))


def make_hnswlib(path):
    index = need("hnswlib").Index("cosine", 8)
    index.init_index(400)
    index.add_items([*VECTORS, QUERY], [*NUMBERS, 1])
    index.mark_deleted(1)
    index.save_index(str(path))
    return "hnswlib", {"ef": "300"}, "cosine", NUMBERS


def make_usearch(path):
    index = need("usearch.index").Index(ndim=8, metric="l2sq", dtype="f32")
    index.add(NUMBERS, VECTORS)
    index.save(path)
    return "usearch", {"ef": "300"}, "l2", NUMBERS


def make_chroma(path):
    chromadb = need("chromadb")
    client = chromadb.PersistentClient(path, chromadb.Settings(anonymized_telemetry=False))
    docs = client.create_collection("docs", metadata={"hnsw:space": "ip"}, embedding_function=None)
    docs.add(NAMES, VECTORS, [{"tenant": tenant} for tenant in TENANTS])
    client.close()
    return "chroma", {"collection": "docs", "ef": "300"}, "dot", NAMES


def make_qdrant_edge(path):
    edge = need("qdrant_edge")
    path.mkdir()
    config = edge.EdgeConfig({"text": edge.EdgeVectorParams(8, edge.Distance.Euclid)})
    shard = edge.EdgeShard.create(str(path), config)
    ids = [str(uuid.UUID(int=number)) for number in NUMBERS]
    rows = zip(ids, VECTORS.tolist(), TENANTS, strict=True)
    points = [edge.Point(key, {"text": vector}, {"tenant": t}) for key, vector, t in rows]
    shard.update(edge.UpdateOperation.upsert_points(points))
    shard.close()
    return "qdrant", {}, "l2", ids


def make_qdrant_local(path):
    qdrant = need("qdrant_client")
    client = qdrant.QdrantClient(path=str(path))
    client.create_collection("docs", qdrant.models.VectorParams(size=8, distance="Cosine"))
    client.upload_collection("docs", VECTORS, [{"tenant": t} for t in TENANTS], NUMBERS)
    client.close()
    return "qdrant", {"mode": "local", "collection": "docs"}, "cosine", NUMBERS


def make_lancedb(path):
    lancedb = need("lancedb")
    rows = zip(NUMBERS, VECTORS, TENANTS, strict=True)
    data = [{"key": key, "vector": vector, "tenant": tenant} for key, vector, tenant in rows]
    table = lancedb.connect(path).create_table("docs", data)
    table.create_index("vector", config=lancedb.index.IvfFlat("dot", 2))
    return "lancedb", {"table": "docs", "id_column": "key", "nprobe": "2"}, "dot", NUMBERS


def make_milvus(path):
    client = need("pymilvus").MilvusClient(str(path))
    client.create_collection("docs", 8, metric_type="L2")
    rows = zip(NUMBERS, VECTORS, TENANTS, strict=True)
    client.insert("docs", [{"id": key, "vector": vector, "tenant": t} for key, vector, t in rows])
    client.close()
    need("milvus_lite.server_manager").server_manager_instance.release_server(str(path))
    return "milvus", {"collection": "docs", "ef": "300"}, "l2", NUMBERS


def sqlite(path):
    db = need("apsw").Connection(str(path))
    db.enable_load_extension(True)
    db.load_extension(need("sqlite_vec").loadable_path())
    return db


def make_sqlite_vec(path):
    db = sqlite(path)
    db.execute(f"CREATE VIRTUAL TABLE {QUOTED} USING vec0(body float[8], tenant text)")
    rows = zip(NUMBERS, map(bytes, VECTORS), TENANTS, strict=True)
    db.executemany(f"INSERT INTO {QUOTED} (rowid, body, tenant) VALUES (?, ?, ?)", rows)
    db.close()
    return "sqlite-vec", {"table": TABLE}, "l2", NUMBERS


def make_duckdb(path, kind="FLOAT[8]"):
    with need("duckdb").connect(path) as db:
        db.execute(f'CREATE TABLE {QUOTED} (id TEXT, "the vector" {kind}, tenant TEXT)')
        values = [[*NAMES, "not embedded"], [*VECTORS.tolist(), None], [*TENANTS, "a"]]
        db.execute(f"INSERT INTO {QUOTED} SELECT unnest(?), unnest(?), unnest(?)", values)
    return "duckdb", {"table": TABLE, "column": "the vector"}, "cosine", NAMES


def make_duckdb_lists(path):
    return make_duckdb(path, "DOUBLE[]")


MAKERS = [maker for name, maker in list(globals().items()) if name.startswith("make_")]


def digest(folder):
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}


def assert_reads_and_searches(engine, metric, ids):
    traits = engine.traits
    assert (traits.read_only, traits.metric, traits.dim) == (True, metric, 8)
    assert traits.id_type == type(ids[0]).__name__
    with pytest.raises(rp.SetupError, match="read-only"), engine.open(8):
        pass
    truth = rp.Index(VECTORS, ids, metric)
    with engine.open_existing() as store:
        rows = {item[0]: item[1:] for item in store.read()}
        assert sorted(rows) == sorted(ids)
        for item_id, vector in zip(ids, VECTORS, strict=True):
            assert rp.unit(rows[item_id][0]) == pytest.approx(rp.unit(vector), abs=1e-6)
        assert [item_id for item_id, _ in store.fetch(ids[5:6])] == ids[5:6]
        expected = [(hit.id, traits.scale.report(hit.score)) for hit in truth.search(QUERY, 3)]
        assert store.search(QUERY, 3) == [(i, pytest.approx(s, abs=1e-5)) for i, s in expected]
        if Capability.WHERE in traits.capabilities:
            assert [rows[item_id][1]["tenant"] for item_id in ids] == TENANTS
            for tenant, allowed in ((TENANTS[1], ids[1::3]), (TENANTS[1:3], ids[1::3] + ids[2::3])):
                found = store.search(QUERY, 9, where={"tenant": tenant})
                wanted = truth.search(QUERY, 9, allowed=allowed)
                assert [item_id for item_id, _ in found] == [hit.id for hit in wanted]
        else:
            assert traits.name in ("faiss", "hnswlib", "usearch")


@pytest.mark.parametrize("make", MAKERS)
def test_a_saved_collection_is_read_and_not_changed(make, tmp_path):
    name, options, metric, ids = make(tmp_path / "saved.db")
    before = digest(tmp_path)
    engine = load_engine(name, {"path": str(tmp_path / "saved.db"), **options})
    assert_reads_and_searches(engine, metric, ids)
    assert digest(tmp_path) == before


EMBEDDED = ["faiss", "hnswlib", "usearch", "chroma", "qdrant", "lancedb", "milvus"]


@pytest.mark.parametrize("name", [*EMBEDDED, "sqlite-vec", "duckdb"])
def test_a_wrong_path_is_refused_and_nothing_is_created(name, tmp_path):
    with pytest.raises(rp.SetupError, match=r"does not exist|not installed"):
        load_engine(name, {"path": str(tmp_path / "typo.db")})
    (tmp_path / "notes.txt").write_text("These are not vectors. " * 20)
    before = digest(tmp_path)
    with pytest.raises(rp.SetupError):
        load_engine(name, {"path": str(tmp_path / "notes.txt")})
    assert digest(tmp_path) == before


def test_another_metric_than_the_collections_is_refused(tmp_path):
    make_usearch(tmp_path / "saved")
    with pytest.raises(rp.SetupError, match="uses l2, not cosine"):
        load_engine("usearch", {"path": str(tmp_path / "saved")}, metric="cosine")


def test_quantised_vectors_are_not_offered_as_the_corpus(tmp_path):
    make_faiss(tmp_path / "saved", "IDMap,SQ8")
    traits = load_engine("faiss", {"path": str(tmp_path / "saved")}).traits
    assert traits.approximate
    assert Capability.READ not in traits.capabilities


def assert_snapshot(engine, delete_everything):
    with engine.open_existing() as store:
        hits = store.search(QUERY, 3)
        delete_everything()
        assert len(list(store.read())) == 300
        assert store.search(QUERY, 3) == hits


def test_lancedb_is_read_in_one_snapshot(tmp_path):
    name, options, _, _ = make_lancedb(tmp_path)
    table = need("lancedb").connect(tmp_path).open_table("docs")
    assert_snapshot(load_engine(name, {"path": tmp_path, **options}), lambda: table.delete("true"))


def test_sqlite_is_read_in_one_snapshot(tmp_path):
    name, options, _, _ = make_sqlite_vec(tmp_path / "db")
    db = sqlite(tmp_path / "db")
    db.pragma("journal_mode", "wal")
    engine = load_engine(name, {"path": tmp_path / "db", **options})
    assert_snapshot(engine, lambda: db.execute(f"DELETE FROM {QUOTED}"))


@pytest.fixture
def postgres(postgres_url):  # noqa: F811
    psycopg = need("psycopg")
    with psycopg.connect(postgres_url, autocommit=True, cursor_factory=psycopg.RawCursor) as db:
        db.execute(
            f'CREATE TABLE {QUOTED} ("Key" bigint PRIMARY KEY, "a %s" vector(8), tenant text)'
        )
        vectors = [*map(str, VECTORS.tolist()), None]
        rows = zip([*NUMBERS, 1], vectors, [*TENANTS, "a"], strict=True)
        db.cursor().executemany(f"INSERT INTO {QUOTED} VALUES ($1, $2, $3)", rows)
        yield db, {"url": postgres_url, "table": TABLE}
        db.execute(f"DROP TABLE {QUOTED}")


def test_a_postgres_table_is_read_in_one_snapshot(postgres):
    db, options = postgres
    assert_reads_and_searches(load_engine("pgvector", options), "cosine", NUMBERS)
    engine = load_engine("pgvector", {**options, "table": f"public.{TABLE}", "column": "a %s"})
    assert_snapshot(engine, lambda: db.execute(f"DELETE FROM {QUOTED}"))


def test_a_postgres_index_gives_the_metric_and_takes_ef(postgres):
    db, options = postgres
    db.execute(f'CREATE INDEX ON {QUOTED} USING hnsw ("a %s" vector_l2_ops)')
    options["url"] += "?options=-cenable_seqscan%3Doff"
    for extra, rows, approximate in [({"ef": "7"}, 7, True), ({"index": "flat"}, 50, False)]:
        engine = load_engine("pgvector", {**options, **extra})
        assert (engine.traits.metric, engine.traits.approximate) == ("l2", approximate)
        with engine.open_existing() as store:
            with pytest.raises(Exception, match="different vector dimensions"):
                store.search([1.0], 1)
            assert len(store.search(QUERY, 50)) == rows
            assert store.index_used() == approximate


@pytest.mark.parametrize(
    ("stored", "cast", "method"),
    [
        ("vector(8)", "halfvec(8)", "hnsw"),
        ("vector", "vector(8)", "ivfflat"),
        ("real[]", "vector(8)", "hnsw"),
    ],
)
def test_a_postgres_index_on_a_cast_is_used(postgres, stored, cast, method):
    db, options = postgres
    db.execute(f'ALTER TABLE {QUOTED} ALTER "a %s" TYPE {stored}')
    index, operators = f"CREATE INDEX ON {QUOTED} USING {method}", cast.replace("(8)", "_ip_ops")
    db.execute(f'{index} (("a %s"::{cast}) {operators})')
    db.execute(f'{index} ((subvector("a %s"::vector, 1, 4)::vector(4)) vector_cosine_ops)')
    options["url"] += "?options=-cenable_seqscan%3Doff"
    search = {"ef": "300"} if method == "hnsw" else {"nprobe": "99"}
    engine = load_engine("pgvector", options | search)
    assert (engine.traits.metric, engine.traits.approximate) == ("dot", True)
    assert engine.traits.precision == ("float16" if "half" in cast else "float32")
    truth = rp.Index(VECTORS, NUMBERS, "dot").search(QUERY, 3)
    with engine.open_existing() as store:
        assert store.search(QUERY, 3) == [(i, pytest.approx(-s, abs=0.01)) for i, s in truth]
        assert store.index_used()
        assert store.fetch(NUMBERS[:1])[0][1].tolist() == VECTORS[0].tolist()
    assert_reads_and_searches(load_engine("pgvector", options | {"index": "flat"}), "dot", NUMBERS)


def test_postgres_itself_refuses_writes_to_an_existing_table(postgres):
    from rankproof.engines.adapters.pgvector import Pgvector

    adapter = Pgvector(**postgres[1])
    with pytest.raises(Exception, match="read-only transaction"):
        adapter._run(f"DELETE FROM {QUOTED}")
    adapter.close()


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"table": "docs; DROP TABLE docs"}, "has no table"),
        ({"column": "tenant"}, "column 'tenant' was not found. Choose from: a %s"),
        ({"index": "hnsw"}, "has no hnsw index for cosine"),
    ],
)
def test_what_a_postgres_table_lacks_is_named(postgres, option, message):
    with pytest.raises(rp.SetupError, match=message):
        load_engine("pgvector", {**postgres[1], **option})


def test_a_redis_vector_set_is_read_and_not_changed(redis_url):  # noqa: F811
    with need("redis").Redis.from_url(redis_url) as client:
        for name, vector, tenant in zip(NAMES, VECTORS, TENANTS, strict=True):
            attributes = ["NOQUANT", "SETATTR", json.dumps({"tenant": tenant})]
            client.execute_command("VADD", "my docs", "FP32", vector.tobytes(), name, *attributes)
        writes = client.info("persistence")["rdb_changes_since_last_save"]
        engine = load_engine("redis", {"url": redis_url, "collection": "my docs", "ef": "300"})
        assert_reads_and_searches(engine, "cosine", NAMES)
        assert client.info("persistence")["rdb_changes_since_last_save"] == writes
        client.delete("my docs")
    with pytest.raises(rp.SetupError, match="no vector set at 'my docs'"):
        load_engine("redis", {"url": redis_url, "collection": "my docs"})


def test_a_filled_langchain_store_can_be_searched():
    stores = need("langchain_core.vectorstores")

    def factory(embeddings):
        store = stores.InMemoryVectorStore(embeddings)
        store.store["a"] = {"id": "a", "vector": [3.0, 4.0], "text": "Some text.", "metadata": {}}
        return store

    with load_engine("langchain", {"store": factory, "existing": "true"}).open_existing() as store:
        assert store.search([1.0, 0.0], 5) == [("a", pytest.approx(0.6))]
