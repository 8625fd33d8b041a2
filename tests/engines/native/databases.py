"""Databases. Where an index has to be trained, it is once there are enough rows."""

import json
import math
import tempfile
import uuid
from functools import cache
from importlib import import_module as need

from tests.engines.native.common import Batched, f32, ids, paired, vectors

ENOUGH = 256


def new_name():
    return f"native_{uuid.uuid4().hex}"


@cache
def folder():
    return tempfile.TemporaryDirectory(prefix="native-")


class Chroma(Batched):
    def __init__(self, dim, metric):
        api, space = need("chromadb"), {"hnsw:space": {"dot": "ip"}.get(metric, metric)}
        client = api.EphemeralClient(api.Settings(anonymized_telemetry=False))
        self.rows = client.create_collection(new_name(), metadata=space, embedding_function=None)
        self.delete = self.rows.delete

    def upsert(self, rows):
        self.rows.upsert(ids(rows), vectors(rows))

    def search_many(self, queries, k, allowed=None):
        found = self.rows.query(queries, n_results=k, ids=allowed)
        return paired(found["ids"], found["distances"])


class Qdrant(Batched):
    def __init__(self, dim, metric, index="flat"):
        api = self.api = need("qdrant_edge")
        distance = getattr(api.Distance, {"l2": "Euclid"}.get(metric, metric.title()))
        graph = {
            "hnsw_config": api.HnswIndexConfig(m=16, ef_construct=100, full_scan_threshold=0),
            "optimizers": api.EdgeOptimizersConfig(indexing_threshold=1),
        }
        self.is_graph, self.written = index == "hnsw", 0
        settings = {"wal_enabled": False, **(graph if self.is_graph else {})}
        config = api.EdgeConfig(api.EdgeVectorParams(dim, distance), **settings)
        self.shard = api.EdgeShard.create(tempfile.mkdtemp(dir=folder().name), config)
        self.close = self.shard.close

    def upsert(self, rows):
        points = list(map(self.api.Point, ids(rows), vectors(rows)))
        self.shard.update(self.api.UpdateOperation.upsert_points(points))
        self.written += len(rows)

    def delete(self, keys):
        self.shard.update(self.api.UpdateOperation.delete_points(keys))

    def search_many(self, queries, k, threshold=None, allowed=None, offset=None):
        api = self.api
        if self.is_graph and self.written >= ENOUGH:
            self.shard.optimize()
            self.written = 0
        only = None if allowed is None else api.Filter(must=[api.HasIdCondition(set(allowed))])
        requests = [
            api.QueryRequest(
                k, offset, api.Query.Nearest(q), filter=only, score_threshold=threshold
            )
            for q in queries
        ]
        return [[(hit.id, hit.score) for hit in self.shard.query(each)] for each in requests]


class QdrantLocal(Batched):
    def __init__(self, dim, metric):
        self.api, self.client = (
            need("qdrant_client").models,
            need("qdrant_client").QdrantClient(":memory:"),
        )
        distance = {"l2": "Euclid"}.get(metric, metric.title())
        self.client.create_collection("c", self.api.VectorParams(size=dim, distance=distance))

    def upsert(self, rows):
        self.client.upsert("c", self.api.Batch(ids=ids(rows), vectors=vectors(rows)))

    def delete(self, keys):
        self.client.delete("c", keys)

    def search_many(self, queries, k, threshold=None, offset=None):
        settings = {"limit": k, "offset": offset, "score_threshold": threshold}
        requests = [self.api.QueryRequest(query=query, **settings) for query in queries]
        answers = self.client.query_batch_points("c", requests)
        return [[(hit.id, hit.score) for hit in answer.points] for answer in answers]


class Lancedb:
    def __init__(self, dim, metric, index="flat"):
        pa, self.api = need("pyarrow"), need("lancedb")
        schema = pa.schema({"id": pa.string(), "vector": pa.list_(pa.float32(), dim)})
        self.table = self.api.connect(folder().name).create_table(new_name(), schema=schema)
        self.metric, self.kind, self.written = metric, index, 0

    def among(self, keys):
        return need("lancedb.expr").col("id").isin(keys)

    def upsert(self, rows):
        self.delete(ids(rows))
        self.table.add([{"id": key, "vector": f32(vector)} for key, vector in rows])
        self.written += len(rows)

    def delete(self, keys):
        self.table.delete(self.among(keys))

    def search(self, query, k, threshold=None, allowed=None, offset=0):
        if self.kind != "flat" and self.written >= ENOUGH:
            kinds, lists = self.api.index, math.isqrt(self.table.count_rows())
            config = kinds.IvfFlat(self.metric, lists)
            if self.kind == "hnsw":
                config = kinds.HnswFlat(self.metric, 1)
            self.table.create_index("vector", config=config)
            self.written = 0
        request = self.table.search(f32(query)).distance_type(self.metric).limit(k).offset(offset)
        if allowed is not None:
            request.where(self.among(allowed))
        found = request.distance_range(upper_bound=threshold).to_list()
        return [(row["id"], row["_distance"]) for row in found]

    def search_many(self, queries, k, threshold=None):
        return [self.search(query, k, threshold) for query in queries]


@cache
def milvus_client():
    return need("pymilvus").MilvusClient(f"{folder().name}/milvus.db")


class Milvus(Batched):
    def __init__(self, dim, metric, index="flat"):
        self.client, self.name, types = milvus_client(), new_name(), need("pymilvus").DataType
        self.is_flat, self.written = index == "flat", 0
        schema = self.client.create_schema()
        schema.add_field("id", types.VARCHAR, is_primary=True, max_length=1000)
        schema.add_field("v", types.FLOAT_VECTOR, dim=dim)
        self.client.create_collection(self.name, schema=schema)
        kind, settings = (
            {"ivf": "IVF_FLAT"}.get(index, index.upper()),
            self.client.prepare_index_params(),
        )
        settings.add_index("v", kind, metric_type={"dot": "IP"}.get(metric, metric.upper()))
        self.client.create_index(self.name, settings, sync=False)

    def upsert(self, rows):
        self.client.upsert(self.name, [{"id": key, "v": f32(vector)} for key, vector in rows])
        self.written += len(rows)

    def delete(self, keys):
        self.client.delete(self.name, keys)

    def search_many(self, queries, k, threshold=None, allowed=None, offset=0):
        if not self.is_flat and self.written >= ENOUGH:
            self.client.release_collection(self.name)
            self.client.flush(self.name)
            self.client.load_collection(self.name)
            self.written = 0
        only = "" if allowed is None else f"id in {json.dumps(allowed)}"
        settings = {"params": {} if threshold is None else {"radius": threshold}}
        found = self.client.search(
            self.name, list(map(f32, queries)), only, k, offset=offset, search_params=settings
        )
        return [[(hit["id"], hit["distance"]) for hit in hits] for hits in found]

    def close(self):
        self.client.drop_collection(self.name)


class SqliteVec:
    def __init__(self, dim, metric):
        self.db = need("apsw").Connection(":memory:")
        self.db.enable_load_extension(True)
        self.db.load_extension(need("sqlite_vec").loadable_path())
        columns = f"id text primary key, v float[{dim}] distance_metric={metric}"
        self.db.execute(f"create virtual table t using vec0({columns})")

    def upsert(self, rows):
        self.delete(ids(rows))
        self.db.executemany("insert into t values (?, ?)", [(i, bytes(f32(v))) for i, v in rows])

    def delete(self, keys):
        self.db.executemany("delete from t where id = ?", [[key] for key in keys])

    def search(self, query, k, threshold=None, allowed=None):
        statement = "select id, distance from t where v match ? and k = ?"
        if allowed is not None:
            statement += f" and id in ({', '.join('?' * len(allowed))})"
        cut = [] if threshold is None else [threshold]
        statement += " and distance <= ?" * len(cut)
        return list(self.db.execute(statement, [bytes(f32(query)), k, *(allowed or ()), *cut]))


class Duckdb:
    def __init__(self, dim, metric, index="flat"):
        self.db, self.dim = need("duckdb").connect(), dim
        self.db.execute(f"create table t (id text primary key, v float[{dim}])")
        names = {"cosine": "cosine_similarity", "dot": "inner_product"}
        if index == "hnsw":
            kind = {"dot": "ip", "l2": "l2sq"}.get(metric, metric)
            self.db.execute(f"load vss; create index i on t using hnsw (v) with (metric='{kind}')")
            names = {"cosine": "cosine_distance", "dot": "negative_inner_product"}
        self.function = "array_" + names.get(metric, "distance")
        self.order, self.within = (
            ("asc", "<=") if metric == "l2" or index == "hnsw" else ("desc", ">=")
        )

    def upsert(self, rows):
        values = [ids(rows), list(map(str, vectors(rows)))]
        self.db.execute("insert or replace into t select unnest(?), unnest(?)::double[]", values)

    def delete(self, keys):
        self.db.execute("delete from t where id in ?", [keys])

    def search(self, query, k, threshold=None, allowed=None, offset=0):
        score = f"{self.function}(v, '{query}'::double[]::float[{self.dim}])"
        statement = f"select id, {score} s from t where true"
        statement += f" and s {self.within} '{threshold!r}'::double" * (threshold is not None)
        statement += f" and id in {allowed}" * (allowed is not None)
        return self.db.sql(
            f"{statement} order by s {self.order} limit {k} offset {offset}"
        ).fetchall()


class Pgvector:
    def __init__(self, dim, metric, url, index="flat"):
        self.db = need("psycopg").connect(url, autocommit=True)
        self.db.execute(f"create temp table t (id text primary key, v vector({dim}))")
        self.db.execute(f"set enable_sort = {index == 'flat'}")
        self.distance = (
            "v " + {"cosine": "<=>", "dot": "<#>", "l2": "<->"}[metric] + " %(q)s::vector"
        )
        self.operators = "vector_" + {"dot": "ip"}.get(metric, metric) + "_ops"
        self.to_build, self.close = index, self.db.close

    def upsert(self, rows):
        self.delete(ids(rows))
        values = [ids(rows), list(map(str, vectors(rows)))]
        self.db.execute("insert into t select unnest(%s::text[]), unnest(%s::vector[])", values)

    def delete(self, keys):
        self.db.execute("delete from t where id = any(%s)", [keys])

    def build_index(self):
        (rows,) = self.db.execute("select count(*) from t").fetchone()
        method = f"hnsw (v {self.operators})"
        if self.to_build == "ivf":
            method = f"ivfflat (v {self.operators}) with (lists = {math.isqrt(rows)})"
        if rows >= {"hnsw": 1, "ivf": ENOUGH}.get(self.to_build, math.inf):
            self.db.execute(f"create index on t using {method}")
            self.to_build = None

    def search(self, query, k, threshold=None, allowed=None, offset=0):
        self.build_index()
        statement = f"select id, {self.distance} from t where true"
        statement += f" and {self.distance} <= %(t)s" * (threshold is not None)
        statement += " and id = any(%(ids)s)" * (allowed is not None)
        values = {"q": str(query), "t": threshold, "ids": allowed}
        page = f"order by 2 limit {k} offset {offset}"
        return self.db.execute(f"{statement} {page}", values, prepare=False).fetchall()


class Redis:
    def __init__(self, dim, metric, url, index="hnsw", dtype="float32"):
        self.client, self.key = need("redis").Redis.from_url(url, protocol=2), new_name()
        self.quantisation = ["NOQUANT"] * (dtype == "float32")
        self.scan = ["TRUTH"] * (index == "flat")

    def run(self, command, *arguments):
        return self.client.execute_command(command, self.key, *arguments)

    def upsert(self, rows):
        for key, vector in rows:
            self.run("VADD", "FP32", bytes(f32(vector)), key, *self.quantisation)

    def delete(self, keys):
        for key in keys:
            self.run("VREM", key)

    def search(self, query, k, threshold=None):
        more = [*self.scan, *([] if threshold is None else ["EPSILON", 1 - threshold])]
        found = self.run("VSIM", "FP32", bytes(f32(query)), "WITHSCORES", "COUNT", k, *more)
        return list(zip(map(bytes.decode, found[::2]), map(float, found[1::2]), strict=True))

    def close(self):
        self.run("DEL")
