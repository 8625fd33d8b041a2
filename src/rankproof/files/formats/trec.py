"""TREC runs and qrels. trec_eval ignores a run's ranks, so its scores must give the same order."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from rankproof.contract import Id, InvalidInput, Metric, Results, direction
from rankproof.files.batch import Batch, Column, cells
from rankproof.files.formats.text import split_lines
from rankproof.files.numerals import is_number
from rankproof.files.options import worth_arrow

_FIELDS = 6
_TAG = "rankproof"
_NEGATED_TAG = "rankproof-negated-l2"
"""A TREC score is better when larger, so distances are written below zero, under this tag."""
_EXACT_TAG = "rankproof-exact="
"""Precedes the true score, on a line whose own was moved to keep its place."""
_LARGEST_STEP = 0x7F7FFFFF  # The bits of the largest float32.


def is_trec(fields: list[str]) -> bool:
    fits = len(fields) == _FIELDS and fields[3].isdecimal() and is_number(fields[4])
    return fits and (fields[1] == "0" or not all(map(is_number, fields)))


def read_trec(chunks: Iterator[str]) -> Iterator[Batch]:
    number = 1
    for chunk in chunks:
        queries, _, ids, ranks, scores, tags = _split_regular(chunk) or _split_any(chunk, number)
        number += chunk.count("\n")
        if _NEGATED_TAG in chunk or _EXACT_TAG in chunk:
            scores = list(map(_true_score, cells(scores), cells(tags)))
        columns = {"query_id": queries, "id": ids, "rank": ranks, "score": scores}
        yield Batch(columns, len(ids), untyped=True, settled=True)


def _split_regular(chunk: str) -> list[Column]:
    if not worth_arrow(len(chunk)):
        return []
    from rankproof.files.arrow_columns import as_texts, split_cells

    columns = split_cells(chunk.replace("\t", " "), " ", _FIELDS, quoted=False)
    return columns if all(map(as_texts, columns)) else []


def _split_any(chunk: str, first: int) -> list[Column]:
    fields: list[str] = []
    for number, line in enumerate(split_lines(chunk), first):
        if len(row := line.split()) == _FIELDS and (line[0] != "#" or is_trec(row)):
            fields += row
        elif row and line[0] != "#":
            raise InvalidInput(
                f", line {number:,}: a TREC run has 6 fields (query Q0 id rank score tag), "
                f"but this line has {len(row):,}."
            )
    return [fields[position::_FIELDS] for position in range(_FIELDS)]


def _true_score(score: str, tag: str) -> str:
    if tag.startswith(_EXACT_TAG):
        return tag.removeprefix(_EXACT_TAG)
    return score.lstrip("-") if tag == _NEGATED_TAG else score


def run_lines(owners: Sequence[Id], results: Results, metric: Metric) -> Iterator[str]:
    """`owners` has the query of each hit."""
    signed = direction(metric) * results.flat_scores
    ranks = np.arange(len(signed)) - results.starts.repeat(results.counts)
    written = _descending(signed, ranks)
    usual = _NEGATED_TAG if metric == "l2" else _TAG
    columns = results.flat_ids, ranks + 1, written, written != signed, results.flat_scores
    rows = zip(owners, *(column.tolist() for column in columns), strict=True)
    for query, item, rank, score, moved, exact in rows:
        yield f"{query} Q0 {item} {rank} {score!r} {_EXACT_TAG + repr(exact) if moved else usual}\n"


def _descending(scores: NDArray[np.float64], ranks: NDArray[np.int64]) -> NDArray[np.float64]:
    """`scores`, moved as little as makes each query's fall strictly as trec_eval's float32."""
    with np.errstate(over="ignore", under="ignore"):
        narrow = scores.astype(np.float32)
    # Each float32 as its number of steps from zero.
    steps = np.abs(narrow).view(np.int32) * np.where(narrow < 0, -1, 1)
    room = np.clip(steps, ranks.max(initial=0) - _LARGEST_STEP, _LARGEST_STEP)
    lift = ranks - ((ranks == 0).cumsum() << 33)  # Each query starts below all before it.
    falling = np.minimum.accumulate(room + lift) - lift
    moved = np.abs(falling).astype(np.int32).view(np.float32) * np.sign(falling)
    return np.where(falling == steps, scores, moved)


def qrels_lines(owners: Sequence[Id], results: Results) -> Iterator[str]:
    """Every true neighbour is relevant."""
    return map("{} 0 {} 1\n".format, owners, results.flat_ids.tolist())
