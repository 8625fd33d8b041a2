"""Reading and writing the files that users hold. docs/files.md lists the formats.

`formats` turns bytes into batches of raw columns. The modules here give those their meaning: as
vectors (`vectors`, `streaming`), as results, or as a score log.
"""

from rankproof.files.alignment import align_results
from rankproof.files.atomic import atomic_write
from rankproof.files.formats import list_shards, source_bytes
from rankproof.files.formats.hdf5 import stated_metric
from rankproof.files.options import ReadOptions, Skipped
from rankproof.files.results import RankedLists, read_results
from rankproof.files.score_logs import ScoreLog, read_score_log
from rankproof.files.sources import Source
from rankproof.files.streaming import (
    Shard,
    Survey,
    count_rows,
    plan_shards,
    stream_shard,
    stream_vectors,
    survey_shard,
)
from rankproof.files.table import VectorTable
from rankproof.files.vectors import read_queries, read_vectors
from rankproof.files.writers import check_writable, write_json, write_results

__all__ = [
    "RankedLists",
    "ReadOptions",
    "ScoreLog",
    "Shard",
    "Skipped",
    "Source",
    "Survey",
    "VectorTable",
    "align_results",
    "atomic_write",
    "check_writable",
    "count_rows",
    "list_shards",
    "plan_shards",
    "read_queries",
    "read_results",
    "read_score_log",
    "read_vectors",
    "source_bytes",
    "stated_metric",
    "stream_shard",
    "stream_vectors",
    "survey_shard",
    "write_json",
    "write_results",
]
