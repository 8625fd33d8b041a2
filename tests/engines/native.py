"""Each engine through its own API, as its quick start has it, with no rankproof code.

A driver takes rows of (integer id, vector), and returns `search(query, k, threshold=None)`.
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


def split(rows):
    return [key for key, _ in rows], f32([vector for _, vector in rows])


def new_name():
    return f"native_{uuid.uuid4().hex}"


@cache
def folder():
    return tempfile.TemporaryDirectory(prefix="native-")


def faiss(rows, dim, metric="cosine"):
    api = need("faiss")

    def prepared(matrix):
        if metric == "cosine":
            api.normalize_L2(matrix)
        return matrix

    index = api.IndexIDMap(api.IndexFlatL2(dim) if metric == "l2" else api.IndexFlatIP(dim))
    ids, vectors = split(rows)
    index.add_with_ids(prepared(vectors), np.array(ids))

    def search(query, k, threshold=None):
        if threshold is not None:
            _, scores, found = index.range_search(prepared(f32([query])), threshold)
            return list(zip(found, scores, strict=True))
        scores, found = index.search(prepared(f32([query])), k)
        return [hit for hit in zip(found[0], scores[0], strict=True) if hit[0] != -1]

    return search


def hnswlib(rows, dim, metric="cosine"):
    index = need("hnswlib").Index({"dot": "ip"}.get(metric, metric), dim)
    index.init_index(len(rows))
    index.add_items(*split(rows)[::-1], num_threads=1)
    return lambda query, k: list(zip(*(part[0] for part in index.knn_query(query, k)), strict=True))


def usearch(rows, dim, metric="cosine"):
    kind = {"cosine": "cos", "dot": "ip", "l2": "l2sq"}[metric]
    index = need("usearch.index").Index(ndim=dim, metric=kind, dtype="f32")
    index.add(*split(rows), threads=1)
    return lambda query, k, threshold=np.inf: index.search(f32(query), k, threshold).to_list()


def chroma(rows, dim, metric="cosine"):
    api = need("chromadb")
    space = {"hnsw:space": {"dot": "ip"}.get(metric, metric)}
    client = api.EphemeralClient(api.Settings(anonymized_telemetry=False))
    collection = client.create_collection(new_name(), metadata=space, embedding_function=None)
    ids, vectors = split(rows)
    collection.upsert(list(map(str, ids)), vectors)

    def search(query, k):
        found = collection.query(f32([query]), n_results=k)
        return list(zip(map(int, found["ids"][0]), found["distances"][0], strict=True))

    return search


def qdrant(rows, dim, metric="cosine"):
    api = need("qdrant_edge")
    distance = getattr(api.Distance, {"l2": "Euclid"}.get(metric, metric.title()))
    config = api.EdgeConfig(api.EdgeVectorParams(dim, distance))
    shard = api.EdgeShard.create(tempfile.mkdtemp(dir=folder().name), config)
    shard.update(api.UpdateOperation.upsert_points([api.Point(i, list(v)) for i, v in rows]))

    def search(query, k, threshold=None):
        request = api.QueryRequest(k, query=api.Query.Nearest(query), score_threshold=threshold)
        return [(point.id, point.score) for point in shard.query(request)]

    return search


def qdrant_local(rows, dim, metric="cosine"):
    api = need("qdrant_client")
    client = api.QdrantClient(":memory:")
    distance = {"l2": "Euclid"}.get(metric, metric.title())
    client.create_collection("c", api.models.VectorParams(size=dim, distance=distance))
    client.upsert("c", [api.models.PointStruct(id=key, vector=vector) for key, vector in rows])

    def search(query, k, threshold=None):
        found = client.query_points("c", query, limit=k, score_threshold=threshold)
        return [(point.id, point.score) for point in found.points]

    return search


def lancedb(rows, dim, metric="cosine"):
    data = [{"id": key, "vector": f32(vector)} for key, vector in rows]
    table = need("lancedb").connect(folder().name).create_table(new_name(), data)

    def search(query, k, threshold=None):
        request = table.search(f32(query)).distance_type(metric).limit(k)
        found = request.distance_range(upper_bound=threshold).to_list()
        return [(row["id"], row["_distance"]) for row in found]

    return search


@cache
def milvus_client():
    return need("pymilvus").MilvusClient(f"{folder().name}/milvus.db")


def milvus(rows, dim, metric="cosine"):
    client, name, types = milvus_client(), new_name(), need("pymilvus").DataType
    schema = client.create_schema().add_field("id", types.INT64, is_primary=True)
    client.create_collection(name, schema=schema.add_field("v", types.FLOAT_VECTOR, dim=dim))
    index = client.prepare_index_params()
    index.add_index("v", "FLAT", metric_type={"dot": "IP"}.get(metric, metric.upper()))
    client.create_index(name, index, sync=False)
    client.upsert(name, [{"id": key, "v": f32(vector)} for key, vector in rows])

    def search(query, k, threshold=None):
        settings = {"params": {} if threshold is None else {"radius": threshold}}
        (found,) = client.search(name, [f32(query).tolist()], limit=k, search_params=settings)
        return [(hit["id"], hit["distance"]) for hit in found]

    return search


def sqlite_vec(rows, dim, metric="cosine"):
    db = need("apsw").Connection(":memory:")
    db.enable_load_extension(True)
    db.load_extension(need("sqlite_vec").loadable_path())
    db.execute(f"create virtual table t using vec0(v float[{dim}] distance_metric={metric})")
    db.executemany("insert into t (rowid, v) values (?, ?)", [(i, bytes(f32(v))) for i, v in rows])

    def search(query, k, threshold=None):
        cut = "" if threshold is None else f"and distance <= {threshold!r}"
        statement = f"select rowid, distance from t where v match ? and k = ? {cut}"
        return list(db.execute(statement, [bytes(f32(query)), k]))

    return search


def duckdb(rows, dim, metric="cosine"):
    db = need("duckdb").connect()
    db.execute(f"create table t (id int primary key, v float[{dim}])")
    values = [[key for key, _ in rows], [str(f32(vector).tolist()) for _, vector in rows]]
    db.execute("insert or replace into t select unnest(?), unnest(?)", values)
    function = {"cosine": "cosine_similarity", "dot": "inner_product", "l2": "distance"}[metric]
    order, within = ("asc", "<=") if metric == "l2" else ("desc", ">=")

    def search(query, k, threshold=None):
        cut = "" if threshold is None else f"where s {within} '{threshold!r}'::double"
        score = f"array_{function}(v, '{f32(query).tolist()}'::float[{dim}])"
        return db.sql(f"select id, {score} s from t {cut} order by s {order} limit {k}").fetchall()

    return search


def pgvector(rows, dim, metric="cosine", hnsw=False):
    db = need("psycopg").connect(servers.shared(servers.postgres), autocommit=True)
    db.execute(f"create temp table t (id int primary key, v vector({dim}))")
    ids, vectors = [key for key, _ in rows], [str(f32(vector).tolist()) for _, vector in rows]
    db.execute("insert into t select unnest(%s::int[]), unnest(%s::vector[])", [ids, vectors])
    if hnsw:
        operators = {"dot": "ip"}.get(metric, metric)
        db.execute(
            f"create index on t using hnsw (v vector_{operators}_ops); set enable_sort = off"
        )
    distance = "v " + {"cosine": "<=>", "dot": "<#>", "l2": "<->"}[metric] + " %(q)s::vector"

    def search(query, k, threshold=None, where="true"):
        cut = "" if threshold is None else f"and {distance} <= %(t)s"
        statement = f"select id, {distance} from t where {where} {cut} order by 2 limit %(k)s"
        values = {"q": str(f32(query).tolist()), "k": k, "t": threshold}
        return db.execute(statement, values).fetchall()

    return search


def redis(rows, dim, metric="cosine"):
    api = need("redis")
    sets, name = api.Redis.from_url(servers.shared(servers.redis)).vset(), new_name()
    options = need("redis.commands.vectorset.commands").QuantizationOptions
    for key, vector in rows:
        sets.vadd(name, f32(vector).tobytes(), str(key), quantization=options.NOQUANT)

    def search(query, k, threshold=None):
        epsilon = None if threshold is None else 1 - threshold
        found = sets.vsim(name, f32(query).tobytes(), with_scores=True, count=k, epsilon=epsilon)
        return [(int(key), score) for key, score in found.items()]

    return search
