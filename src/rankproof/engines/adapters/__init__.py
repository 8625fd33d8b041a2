"""The built-in engines. Each is an ordinary class engine, the shape that a user writes.

An adapter is transparent: it doesn't validate, sort or repair, and it leaves the engine's settings
at their defaults. What it must do on the engine's behalf, it declares in `emulated`.
"""

BUILT_IN = {
    name: f"{__name__}.{target}"
    for name, target in {
        "exact": "exact:Exact",
        "faiss": "faiss:Faiss",
        "hnswlib": "hnswlib:Hnswlib",
        "usearch": "usearch:Usearch",
        "chroma": "chroma:Chroma",
        "qdrant": "qdrant:Qdrant",
        "lancedb": "lancedb:Lancedb",
        "milvus": "milvus:Milvus",
        "sqlite-vec": "sqlite_vec:SqliteVec",
        "duckdb": "duckdb:Duckdb",
        "pgvector": "pgvector:Pgvector",
        "redis": "redis:Redis",
        "langchain": "langchain:Langchain",
    }.items()
}
