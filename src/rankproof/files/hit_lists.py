"""Results that have a row for each query, unfolded into a row for each hit."""

import ast
import json
import re
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from rankproof.contract import InvalidInput, Metric, describe_id, direction
from rankproof.files import names
from rankproof.files.batch import Batch, cells, is_blank
from rankproof.files.numerals import BRACKETS, is_number, without_numpy_types

_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")
_STRUCTURED = re.compile(r"[\[,]\s*[\[({]|^\{\s*:|^\{[0-9]+: ")
_INTEGERS = re.compile(r"-?[0-9]+(?:(?:, ?| +)-?[0-9]+)++")
_NULLS = ("null", "NULL", "None")
_PADDING = (-1, 2**32 - 1, 2**64 - 1)  # -1, also as unsigned types hold it.


def is_nested(batch: Batch, column: str, query: str | None) -> bool:
    sample = batch.sample(column)
    if not (batch.untyped and sample and all(isinstance(cell, str) for cell in sample)):
        return any(isinstance(cell, list | dict) for cell in sample)
    listed = [cell for cell in map(str.strip, sample) if cell[0] + cell[-1] in ("[]", "{}")]
    if names.key(column).endswith(("s", "sid")):
        return 2 * (len(listed) + len(list(filter(_INTEGERS.fullmatch, sample)))) >= len(sample)
    queries = batch.sample(query) if query else []  # groupby(...).agg(list) keeps the name "id".
    is_grouped = len(listed) == len(sample) and len(set(queries)) == len(queries)
    return is_grouped and any(re.search("[, ']", cell) for cell in listed)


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
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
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
    text = without_numpy_types(cell.strip())
    if _STRUCTURED.search(_QUOTED.sub("", text)):
        with suppress(ValueError):
            return json.loads(text)
        with suppress(ValueError):
            return ast.literal_eval(text)
        raise ValueError(f"{describe_id(text)} is neither JSON nor Python")
    # NumPy prints no commas, and DuckDB and PostgreSQL no quotes.
    if text[0] + text[-1] not in BRACKETS and not all(map(is_number, re.split("[, ]+", text))):
        raise ValueError(f"expected a list, got {describe_id(text)}")
    inner = text[1:-1] if text[0] + text[-1] in BRACKETS else text
    bare = r"[^,\s](?:[^,]*[^,\s])?" if "," in _QUOTED.sub("", inner) else r"\S+"
    fields = re.findall(f"{_QUOTED.pattern}|{bare}", inner)
    if "..." in fields:
        raise ValueError('NumPy printed "..." in place of most of them. Save them with .tolist()')
    return list(map(_unquoted, fields))


def _unquoted(field: str) -> str | None:
    if field[0] == '"':
        return str(json.loads(field))
    return ast.literal_eval(field) if field[0] == "'" else None if field in _NULLS else field


def _hits(hits: Any, scores: Any, metric: Metric) -> tuple[list[Any], list[Any]]:
    if isinstance(hits, dict):
        if any(isinstance(member, list) for member in hits.values()):
            id_key, score_key = _keys(tuple(hits))
            return _hits(hits.get(id_key), hits.get(score_key), metric)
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
