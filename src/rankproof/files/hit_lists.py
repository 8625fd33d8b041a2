"""Results that have a row for each query, unfolded into a row for each hit."""

import ast
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from rankproof.contract import InvalidInput, Metric, describe_id, direction
from rankproof.files import names
from rankproof.files.batch import Batch, cells, is_blank

_PADDING = (-1, 2**32 - 1, 2**64 - 1)  # -1, also as unsigned types hold it.


def is_nested(batch: Batch, column: str) -> bool:
    sample = batch.sample(column)
    if batch.untyped and sample and all(isinstance(cell, str) for cell in sample):
        return names.key(column).endswith(("s", "sid")) and all(c[0] == "[" for c in sample)
    return any(isinstance(cell, list | dict) for cell in sample)


def flattened(table: Batch, metric: Metric) -> Batch:
    """A query without hits keeps one row, whose id is None. Errors leave out the file's name."""
    stored = table.columns["id"]
    if isinstance(stored, np.ndarray) and stored.dtype.kind == "f":
        raise InvalidInput(f": it holds {stored.dtype} numbers, where ids are needed.")
    columns: dict[str, list[Any]] = {"query_id": [], "id": [], "score": []}
    score_lists = cells(table.columns.get("score", [None] * table.size))
    rows = zip(cells(table.columns["query_id"]), cells(stored), score_lists, strict=True)
    for row, (query, hits, given) in enumerate(rows, table.start):
        try:
            ids, scores = _hits(_as_list(hits), _as_list(given), metric)
        except (ValueError, SyntaxError, TypeError) as error:
            raise InvalidInput(
                f", row {row:,} (query {describe_id(query)}): the hits can't be read: {error}."
            ) from None
        while ids and (ids[-1] is None or (table.settled and ids[-1] in _PADDING)):
            ids, scores = ids[:-1], scores[:-1]
        columns["query_id"] += [query] * (len(ids) or 1)
        columns["id"] += ids or [None]
        columns["score"] += scores or [None]
    return replace(table, columns=columns, size=len(columns["id"]))


def _as_list(cell: Any) -> Any:
    if is_blank(cell):
        return []
    if not isinstance(cell, str):
        return cell
    # NumPy prints no commas, and Python would join its strings into one.
    return ast.literal_eval(
        cell if "," in cell else ",".join(cell.replace("[", "[ ").split()).replace("[,", "[")
    )


def _hits(hits: Any, scores: Any, metric: Metric) -> tuple[list[Any], list[Any]]:
    if isinstance(hits, dict):
        if (
            id_key := _keys(tuple(hits))[0]
            if any(isinstance(v, list) for v in hits.values())
            else None
        ):
            return _hits(hits[id_key], hits.get(_keys(tuple(hits))[1]), metric)
        # A map from id to score, as in ranx and BEIR, has no order of its own.
        hits = sorted(hits.items(), key=lambda pair: -direction(metric) * pair[1])
    if not isinstance(hits, list):
        raise ValueError(f"expected a list, got {describe_id(hits)}")
    if hits and isinstance(hits[0], dict | list | tuple):
        pairs = list(map(_pair, hits))
        return [item for item, _ in pairs], [score for _, score in pairs]
    if scores and len(scores) != len(hits):
        raise ValueError(f"there are {len(hits):,} ids and {len(scores):,} scores")
    return hits, scores or [None] * len(hits)


def _pair(hit: Any) -> tuple[Any, Any]:
    if not isinstance(hit, dict):
        item, score = hit
        return item, score
    id_key, score_key = _keys(tuple(hit))
    if id_key is None:
        raise ValueError(f"a hit has no id, only {names.listed(hit)}")
    return hit[id_key], hit.get(score_key)


@lru_cache(64)
def _keys(keys: tuple[str, ...]) -> tuple[str | None, str | None]:
    return names.find(keys, *names.NEIGHBOURS), names.find(keys, names.SCORES, names.SCORE_ALIASES)
