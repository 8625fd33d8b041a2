"""Each engine through its own API, as its manual has it, with no rankproof code.

A driver is a new, empty collection. It takes the options of the built-in engine of its name.
"""

from tests.engines.native import databases, libraries

DRIVERS = {
    "faiss": libraries.Faiss,
    "hnswlib": libraries.Hnswlib,
    "usearch": libraries.Usearch,
    "langchain": libraries.Langchain,
    "chroma": databases.Chroma,
    "qdrant": databases.Qdrant,
    "qdrant-local": databases.QdrantLocal,
    "lancedb": databases.Lancedb,
    "milvus": databases.Milvus,
    "sqlite-vec": databases.SqliteVec,
    "duckdb": databases.Duckdb,
    "pgvector": databases.Pgvector,
    "redis": databases.Redis,
}
