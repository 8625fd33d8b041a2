"""Indexes that live in memory."""

import math
import uuid
from importlib import import_module as need

import numpy as np

from tests.engines.native.common import Batched, f32, ids, paired, vectors


class Faiss(Batched):
    def __init__(self, dim, metric, index="flat"):
        self.api, self.dim, self.metric, self.kind = need("faiss"), dim, metric, index
        self.index = None

    def prepared(self, rows):
        matrix = f32(rows)
        if self.metric == "cosine":
            self.api.normalize_L2(matrix)
        return matrix

    def upsert(self, rows):
        api, matrix = self.api, self.prepared(vectors(rows))
        if self.index is None:
            lists = f"IVF{math.isqrt(len(rows))},Flat"
            recipe = {"flat": "IDMap,Flat", "hnsw": "IDMap,HNSW32", "ivf": lists}[self.kind]
            metric = api.METRIC_L2 if self.metric == "l2" else api.METRIC_INNER_PRODUCT
            index = api.index_factory(self.dim, recipe, metric)
            index.train(matrix)
            self.index = index
        elif self.kind != "hnsw":
            self.delete(ids(rows))
        self.index.add_with_ids(matrix, np.array(ids(rows)))

    def delete(self, keys):
        if self.index is not None:
            self.index.remove_ids(np.array(keys))

    def search_many(self, queries, k, threshold=None, allowed=None):
        if self.index is None:
            return [[] for _ in queries]
        api, matrix, only = self.api, self.prepared(queries), None
        if allowed is not None:
            kinds = {"hnsw": api.SearchParametersHNSW, "ivf": api.SearchParametersIVF}
            selector = api.IDSelectorBatch(np.array(allowed, np.int64))
            only = kinds.get(self.kind, api.SearchParameters)(sel=selector)
        if threshold is None:
            scores, found = self.index.search(matrix, k, params=only)
            return [[hit for hit in hits if hit[0] != -1] for hits in paired(found, scores)]
        ends, scores, found = self.index.range_search(matrix, threshold, params=only)
        cuts = ends[1:-1].astype(int)
        ranges = paired(np.split(found, cuts), np.split(scores, cuts))
        sign = 1 if self.metric == "l2" else -1
        return [sorted(hits, key=lambda hit: sign * hit[1])[:k] for hits in ranges]


class Hnswlib(Batched):
    def __init__(self, dim, metric, index="hnsw"):
        api, self.is_flat = need("hnswlib"), index == "flat"
        space = {"dot": "ip"}.get(metric, metric)
        self.index = (api.BFIndex if self.is_flat else api.Index)(space, dim)
        self.index.init_index(20_000)
        self.dim = dim

    def upsert(self, rows):
        one_thread = {} if self.is_flat else {"num_threads": 1}
        self.index.add_items(f32(vectors(rows)), ids(rows), **one_thread)

    def delete(self, keys):
        for key in keys:
            (self.index.delete_vector if self.is_flat else self.index.mark_deleted)(key)

    def search_many(self, queries, k, allowed=None):
        if self.is_flat:  # A larger k crashes it, so `check` judges none.
            k = min(k, self.index.get_current_count())
        keep = None if allowed is None else set(allowed).__contains__
        matrix = f32(queries)
        if 0 < matrix.shape[1] < self.dim:
            # It reads past the end of a short query, so its answer is chance unless we fill that.
            memory = f32([*matrix.ravel(), *[math.nan] * self.dim])
            matrix = memory[: matrix.size].reshape(matrix.shape)
        return paired(*self.index.knn_query(matrix, k, filter=keep))


class Usearch:
    def __init__(self, dim, metric, index="hnsw"):
        kind = {"cosine": "cos", "dot": "ip", "l2": "l2sq"}[metric]
        self.index = need("usearch.index").Index(ndim=dim, metric=kind, dtype="f32")
        self.settings = {"exact": index == "flat", "threads": 1}

    def upsert(self, rows):
        self.delete([key for key in ids(rows) if key in self.index])
        self.index.add(ids(rows), np.array(vectors(rows)), threads=1)

    def delete(self, keys):
        for key in keys:
            self.index.remove(key)

    def search(self, query, k, threshold=math.inf):
        return self.index.search(np.array(query, float), k, threshold, **self.settings).to_list()

    def search_many(self, queries, k, threshold=math.inf):
        found = self.index.search(np.array(queries, float), k, threshold, **self.settings)
        return [found[row].to_list() for row in range(len(queries))]


class Langchain:
    """Each text is an id, and the model looks its vector up."""

    def __init__(self, dim, metric, store="memory", scores="raw"):
        table = self.table = {}

        class Lookup(need("langchain_core.embeddings").Embeddings):
            def embed_query(self, text):
                return table["the query"]

            def embed_documents(self, texts):
                return [table.get(text, [1.0] * dim) for text in texts]

        self.store = getattr(self, store)(Lookup(), dim, metric)
        self.is_relevance = scores == "relevance"

    def memory(self, model, dim, metric):
        return need("langchain_core.vectorstores").InMemoryVectorStore(model)

    def faiss(self, model, dim, metric):
        api = need("langchain_community.vectorstores.faiss")
        index = (need("faiss").IndexFlatIP if metric == "dot" else need("faiss").IndexFlatL2)(dim)
        names = {"cosine": "COSINE", "dot": "MAX_INNER_PRODUCT", "l2": "EUCLIDEAN_DISTANCE"}
        settings = {"distance_strategy": names[metric], "normalize_L2": metric == "cosine"}
        return api.FAISS(model, index, api.InMemoryDocstore(), {}, **settings)

    def qdrant(self, model, dim, metric):
        api = need("qdrant_client")
        distance = api.models.Distance({"l2": "Euclid"}.get(metric, metric.title()))
        client = api.QdrantClient(":memory:")
        client.create_collection("c", api.models.VectorParams(size=dim, distance=distance))
        return need("langchain_qdrant").QdrantVectorStore(client, "c", model, distance=distance)

    def keys(self, texts):
        return [str(uuid.uuid5(uuid.NAMESPACE_URL, text)) for text in texts]

    def upsert(self, rows):
        self.table.update(rows)
        self.store.add_texts(ids(rows), ids=self.keys(ids(rows)))

    def delete(self, texts):
        self.store.delete(self.keys(texts))

    def search(self, query, k, threshold=None):
        self.table["the query"] = query
        if self.is_relevance:
            cut = {} if threshold is None else {"score_threshold": threshold}
            found = self.store.similarity_search_with_relevance_scores("the query", k, **cut)
        else:
            found = self.store.similarity_search_with_score("the query", k)
        return [(document.page_content, score) for document, score in found]
