"""Each engine through its own API, as its manual has it, with no rankproof code.

A driver makes an empty collection, and returns `upsert(rows)` and `search(query, k, ...)`.
"""

import tempfile
import uuid
from functools import cache

import numpy as np
import pytest

from tests import servers

need = pytest.importorskip


def f32(vectors):
    with np.errstate(over="ignore"):
        return np.array(vectors, np.float32)


def ids(rows):
    return [key for key, _ in rows]


def vectors(rows):
    return [list(map(float, vector)) for _, vector in rows]


def new_name():
    return f"native_{uuid.uuid4().hex}"


@cache
def folder():
    return tempfile.TemporaryDirectory(prefix="native-")


def faiss(dim, metric):
    api = need("faiss")
    index = api.IndexIDMap(api.IndexFlatL2(dim) if metric == "l2" else api.IndexFlatIP(dim))

    def prepared(rows):
        matrix = f32(rows)
        if metric == "cosine":
            api.normalize_L2(matrix)
        return matrix

    def search(query, k, threshold=None):
        if threshold is not None:
            _, scores, found = index.range_search(prepared([query]), threshold)
            return list(zip(found, scores, strict=True))
        scores, found = index.search(prepared([query]), k)
        return [hit for hit in zip(found[0], scores[0], strict=True) if hit[0] != -1]

    return lambda rows: index.add_with_ids(prepared(vectors(rows)), np.array(ids(rows))), search


def hnswlib(dim, metric):
    index = need("hnswlib").Index({"dot": "ip"}.get(metric, metric), dim)
    index.init_index(1000)

    def search(query, k, allowed=None):
        keep = None if allowed is None else allowed.__contains__
        found, scores = index.knn_query(f32(query), k, filter=keep)
        return list(zip(found[0], scores[0], strict=True))

    return lambda rows: index.add_items(f32(vectors(rows)), ids(rows), num_threads=1), search


def usearch(dim, metric):
    kind = {"cosine": "cos", "dot": "ip", "l2": "l2sq"}[metric]
    index = need("usearch.index").Index(ndim=dim, metric=kind, dtype="f32")

    def search(query, k, threshold=np.inf):
        return index.search(np.array(query, float), k, threshold).to_list()

    return lambda rows: index.add(ids(rows), np.array(vectors(rows)), threads=1), search


def chroma(dim, metric):
    api = need("chromadb")
    space = {"hnsw:space": {"dot": "ip"}.get(metric, metric)}
    client = api.EphemeralClient(api.Settings(anonymized_telemetry=False))
    collection = client.create_collection(new_name(), metadata=space, embedding_function=None)

    def search(query, k, allowed=None):
        found = collection.query([query], n_results=k, ids=allowed)
        return list(zip(found["ids"][0], found["distances"][0], strict=True))

    return lambda rows: collection.upsert(ids(rows), vectors(rows)), search


def qdrant(dim, metric):
    api = need("qdrant_edge")
    distance = getattr(api.Distance, {"l2": "Euclid"}.get(metric, metric.title()))
    config = api.EdgeConfig(api.EdgeVectorParams(dim, distance), wal_enabled=False)
    shard = api.EdgeShard.create(tempfile.mkdtemp(dir=folder().name), config)

    def upsert(rows):
        points = list(map(api.Point, ids(rows), vectors(rows)))
        shard.update(api.UpdateOperation.upsert_points(points))

    def search(query, k, threshold=None, offset=None):
        request = api.QueryRequest(k, offset, api.Query.Nearest(query), score_threshold=threshold)
        return [(point.id, point.score) for point in shard.query(request)]

    return upsert, search


def qdrant_local(dim, metric):
    api = need("qdrant_client")
    client = api.QdrantClient(":memory:")
    distance = {"l2": "Euclid"}.get(metric, metric.title())
    client.create_collection("c", api.models.VectorParams(size=dim, distance=distance))

    def upsert(rows):
        client.upsert("c", api.models.Batch(ids=ids(rows), vectors=vectors(rows)))

    def search(query, k, threshold=None, offset=None):
        found = client.query_points("c", query, limit=k, offset=offset, score_threshold=threshold)
        return [(point.id, point.score) for point in found.points]

    return upsert, search


def lancedb(dim, metric):
    pa = need("pyarrow")
    schema = pa.schema({"id": pa.string(), "vector": pa.list_(pa.float32(), dim)})
    table = need("lancedb").connect(folder().name).create_table(new_name(), schema=schema)

    def search(query, k, threshold=None, offset=0):
        request = table.search(f32(query)).distance_type(metric).limit(k).offset(offset)
        found = request.distance_range(upper_bound=threshold).to_list()
        return [(row["id"], row["_distance"]) for row in found]

    return lambda rows: table.add([{"id": key, "vector": f32(v)} for key, v in rows]), search


@cache
def milvus_client():
    return need("pymilvus").MilvusClient(f"{folder().name}/milvus.db")


def milvus(dim, metric):
    client, name, types = milvus_client(), new_name(), need("pymilvus").DataType
    schema = client.create_schema().add_field("id", types.VARCHAR, is_primary=True, max_length=200)
    client.create_collection(name, schema=schema.add_field("v", types.FLOAT_VECTOR, dim=dim))
    index = client.prepare_index_params()
    index.add_index("v", "FLAT", metric_type={"dot": "IP"}.get(metric, metric.upper()))
    client.create_index(name, index, sync=False)

    def search(query, k, threshold=None, offset=0):
        settings = {"params": {} if threshold is None else {"radius": threshold}}
        (found,) = client.search(name, [f32(query)], limit=k, offset=offset, search_params=settings)
        return [(hit["id"], hit["distance"]) for hit in found]

    return lambda rows: client.upsert(name, [{"id": key, "v": f32(v)} for key, v in rows]), search


def sqlite_vec(dim, metric):
    db = need("apsw").Connection(":memory:")
    db.enable_load_extension(True)
    db.load_extension(need("sqlite_vec").loadable_path())
    columns = f"id text primary key, v float[{dim}] distance_metric={metric}"
    db.execute(f"create virtual table t using vec0({columns})")

    def upsert(rows):
        db.executemany("insert into t values (?, ?)", [(key, bytes(f32(v))) for key, v in rows])

    def search(query, k, threshold=None, allowed=()):
        statement = "select id, distance from t where v match ? and k = ?"
        statement += f" and id in ({', '.join('?' * len(allowed))})" * bool(allowed)
        cut = [] if threshold is None else [threshold]
        statement += " and distance <= ?" * len(cut)
        return list(db.execute(statement, [bytes(f32(query)), k, *allowed, *cut]))

    return upsert, search


def duckdb(dim, metric):
    db = need("duckdb").connect()
    db.execute(f"create table t (id text primary key, v float[{dim}])")
    function = {"cosine": "cosine_similarity", "dot": "inner_product", "l2": "distance"}[metric]
    order, within = ("asc", "<=") if metric == "l2" else ("desc", ">=")

    def upsert(rows):
        values = [ids(rows), list(map(str, vectors(rows)))]
        db.execute("insert or replace into t select unnest(?), unnest(?)::double[]", values)

    def search(query, k, threshold=None, offset=0):
        cut = "" if threshold is None else f"where s {within} '{threshold!r}'::double"
        score = f"array_{function}(v, '{query}'::double[]::float[{dim}])"
        page = f"order by s {order} limit {k} offset {offset}"
        return db.sql(f"select id, {score} s from t {cut} {page}").fetchall()

    return upsert, search


def pgvector(dim, metric, hnsw=False):
    db = need("psycopg").connect(servers.shared(servers.postgres), autocommit=True)
    db.execute(f"create temp table t (id text primary key, v vector({dim}))")
    if hnsw:
        operators = {"dot": "ip"}.get(metric, metric)
        db.execute(f"create index on t using hnsw (v vector_{operators}_ops)")
        db.execute("set enable_sort = off")
    distance = "v " + {"cosine": "<=>", "dot": "<#>", "l2": "<->"}[metric] + " %(q)s::vector"

    def upsert(rows):
        values = [ids(rows), list(map(str, vectors(rows)))]
        db.execute("insert into t select unnest(%s::text[]), unnest(%s::vector[])", values)

    def search(query, k, threshold=None, offset=0, allowed=None):
        statement = f"select id, {distance} from t where true"
        statement += f" and {distance} <= %(t)s" * (threshold is not None)
        statement += " and id = any(%(ids)s)" * (allowed is not None)
        values = {"q": str(query), "t": threshold, "ids": allowed}
        return db.execute(f"{statement} order by 2 limit {k} offset {offset}", values).fetchall()

    return upsert, search


def redis(dim, metric):
    run = need("redis").Redis.from_url(servers.shared(servers.redis), protocol=2).execute_command
    name = new_name()

    def upsert(rows):
        for key, vector in rows:
            run("VADD", name, "FP32", bytes(f32(vector)), key, "NOQUANT")

    def search(query, k, threshold=None):
        cut = [] if threshold is None else ["EPSILON", 1 - threshold]
        found = run("VSIM", name, "FP32", bytes(f32(query)), "WITHSCORES", "COUNT", k, *cut)
        return list(zip(map(bytes.decode, found[::2]), map(float, found[1::2]), strict=True))

    return upsert, search


def langchain(dim, metric):
    store = need("langchain_core.vectorstores").InMemoryVectorStore(None)

    def upsert(rows):
        for key, vector in rows:
            store.store[key] = {"id": key, "vector": vector, "text": "", "metadata": {}}

    def search(query, k):
        found = store.similarity_search_with_score_by_vector(query, k)
        return [(document.id, score) for document, score in found]

    return upsert, search
