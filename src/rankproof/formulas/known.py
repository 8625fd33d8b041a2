"""Scores that engines are documented to return."""

import numpy as np

from rankproof.formulas.expressions import (
    ANGLE,
    COS,
    DIM,
    DOT,
    L1,
    L2,
    L2SQ,
    LINF,
    SIGNS,
    Expr,
    call,
    lift,
)
from rankproof.formulas.measures import Array
from rankproof.formulas.table import Table

_RANK = call("rank", COS)
KNOWN: list[tuple[Expr, str]] = [
    (COS, "cosine similarity (Qdrant, Milvus, DuckDB)"),
    (DOT, "inner product (Faiss, Qdrant, Milvus)"),
    (L2, "Euclidean distance (pgvector, Qdrant, sqlite-vec, DuckDB)"),
    (L2SQ, "squared Euclidean distance (Faiss, hnswlib, USearch, Chroma, LanceDB, Milvus)"),
    (L1, "Manhattan distance (Annoy)"),
    (1 - COS, "cosine distance (pgvector, Weaviate, Chroma, LanceDB, hnswlib, USearch)"),
    (1 - DOT, "inner-product distance (Chroma, LanceDB, hnswlib, USearch)"),
    (-DOT, "negative inner product (pgvector, Weaviate, DuckDB)"),
    ((1 + COS) / 2, "cosine in Lucene, Elasticsearch, OpenSearch 2.19+, Neo4j, Redis, Haystack"),
    ((1 + DOT) / 2, "dot product in Elasticsearch"),
    (call("max", (1 + DOT) / 2, 0), "dot product in Lucene"),
    (1 / (1 + L2SQ), "Euclidean in Lucene, Elasticsearch, OpenSearch, Neo4j"),
    (call("if", call("<", DOT, 0), 1 / (1 - DOT), DOT + 1), "maximum inner product in Lucene"),
    (0.5 + DOT / (32768 * DIM), "byte vectors in Elasticsearch"),
    (1 / (1 + L1), "the l1 space in OpenSearch"),
    (1 / (1 + LINF), "the linf space in OpenSearch"),
    (1 / (2 - COS), "cosine in Azure AI Search and OpenSearch before 2.19"),
    (1 / (1 + ANGLE), "angular closeness in Vespa"),
    (1 / (1 + L2), "Euclidean closeness in Vespa"),
    (call("max", 2 - 2 * COS, 0) ** 0.5, "angular distance in Annoy"),
    (1 - L2 / lift(2) ** 0.5, "LangChain's relevance over a Euclidean distance"),
    (1 - L2SQ / lift(2) ** 0.5, "LangChain's relevance over a squared distance (Faiss, Chroma)"),
    (call("if", call(">", DOT, 0), 1 - DOT, -DOT), "LangChain's relevance over an inner product"),
    (call("exp", -L2SQ), "LlamaIndex over Chroma"),
    (call("exp", COS - 1), "LlamaIndex over Chroma's cosine distance"),
    (call("sigmoid", DOT / 100), "Haystack's scaled dot product"),
    (SIGNS, "binary quantisation (Redis BIN)"),
    (call("minmax", COS), "min-max normalisation of the returned list"),
    *((1 / (k + _RANK), f"reciprocal rank fusion with K = {k}") for k in (60, 59, 1)),
]


def known_as(table: Table, tolerance: Array) -> list[str]:
    """The documented scores that match every row of `table`."""
    return [
        name
        for expr, name in KNOWN
        if (np.abs(table.evaluate(expr) - table.scores) <= tolerance).all()
    ]
