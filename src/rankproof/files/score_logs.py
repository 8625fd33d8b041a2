"""Reading a log of (query, candidate, score) rows."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankproof.contract import Id, InvalidInput, as_matrix
from rankproof.files import names
from rankproof.files.batch import Batch, Scan
from rankproof.files.formats import list_shards, read_batches
from rankproof.files.ids import batch_ids
from rankproof.files.layout import holds_vectors, numbered_families
from rankproof.files.matrices import Faults, to_matrix, to_numbers
from rankproof.files.options import DEFAULTS, ReadOptions, Skipped
from rankproof.files.pieces import Piece, note_invalid, refuse_faults
from rankproof.files.sources import Source, explained
from rankproof.files.vectors import gather


@dataclass
class ScoreLog:
    """Row `i` says that `candidates[i]` scored `scores[i]` for `queries[i]`."""

    queries: NDArray[np.float64]
    candidates: NDArray[np.float64]
    scores: NDArray[np.float64]
    ids: list[Id] | None = None
    metadata: list[dict[str, Any]] | None = None
    skipped: list[Skipped] = field(default_factory=list)


def read_score_log(source: Source, options: ReadOptions = DEFAULTS) -> ScoreLog:
    """Zero vectors and repeated ids are allowed. Any further column counts as metadata."""
    options = replace(options, role="log")
    pieces = (
        _piece(batch, path, options)
        for path in list_shards(source)
        for batch in read_batches(Scan(path, options))
    )
    table = gather(pieces, source, options, unique=False)
    queries, candidates = map(np.ascontiguousarray, np.hsplit(table.vectors[:, :-1], 2))
    metadata = [
        {name: value for name, value in zip(table.columns, row, strict=True) if value is not None}
        for row in zip(*table.columns.values(), strict=True)
    ]
    ids = None if table.numbered else table.ids
    return ScoreLog(
        queries, candidates, table.vectors[:, -1].copy(), ids, metadata or None, table.skipped
    )


def _piece(batch: Batch, path: str, options: ReadOptions) -> Piece:
    """Query, candidate and score side by side, so that they are skipped and joined as one row."""
    with explained(path):
        query, candidate, score, id_column = _columns(batch, options)
    ids = batch_ids(batch, id_column)
    queries = to_matrix(batch, query, None, options.max_dim)
    candidates = to_matrix(batch, candidate, queries[0].shape[1] or None, options.max_dim)
    parts = {"query": queries, "candidate": candidates, "score": to_numbers(batch, [score])}
    faults: Faults = {}
    for name, (matrix, found) in parts.items():
        if len(found) < batch.size:
            matrix = as_matrix(matrix, batch.place, max_dim=options.max_dim)
            note_invalid(matrix, "dot", found)
        for row, fault in found.items():
            faults.setdefault(row, type(fault)(f", {name}{fault.args[0]}", fault.rule))
    refuse_faults(faults, batch, ids, options)
    if len(faults) < batch.size and queries[0].shape != candidates[0].shape:
        raise InvalidInput(f"{batch.file}: the queries and candidates differ in dimension.", 1)
    rest = batch.without({*query, *candidate, score, id_column})
    joined = np.hstack([matrix for matrix, _ in parts.values()], dtype=np.float64)
    return Piece(rest, ids, joined, faults)


def _columns(batch: Batch, options: ReadOptions) -> tuple[list[str], list[str], str, str | None]:
    columns = list(batch.columns)
    families = numbered_families(batch, columns)

    def vector(tiers: tuple[names.Tier, ...]) -> list[str]:
        """`query` may be the query's text, beside a `query_vector`."""
        named = [name for tier in tiers for name in columns if names.key(name) in tier]
        spread = names.find(families, *tiers)
        holding = [name for name in named if holds_vectors(batch.sample(name))]
        return holding[:1] or (families[spread] if spread else named[:1])

    query = vector(names.LOG_QUERIES)
    candidate = names.asked(columns, options.vector_column, "", "log") or vector(
        names.LOG_CANDIDATES
    )
    score = names.find(columns, names.SCORES, names.SCORE_ALIASES)
    if not (query and candidate and score):
        raise InvalidInput(
            ": a score log needs the columns query, candidate and score, "
            f"but this has {names.listed(columns)}."
        )
    asked = names.asked(columns, options.id_column, "", "log")
    id_column = asked[0] if asked else names.find(columns, *names.IDS["corpus"], flag="--id-column")
    return query, candidate, score, id_column
