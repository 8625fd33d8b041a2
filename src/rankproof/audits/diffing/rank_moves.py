"""How far the ranks moved, whatever the cause."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence

from rankproof.audits.diffing.result import Move
from rankproof.contract import Id
from rankproof.runs.audit import Answer

_MOVERS = 20


def overlap(before: Sequence[Id], after: Sequence[Id]) -> float:
    """The share of hits that are in both lists. Two empty lists agree."""
    was, now = set(before), set(after)
    return len(was & now) / max(len(was), len(now)) if was or now else 1.0


def rank_overlap(before: Sequence[Id], after: Sequence[Id]) -> float:
    """`overlap` at each depth, averaged: a change at the top costs more than one at the end."""
    was, now = _ranks(list(dict.fromkeys(before))), _ranks(list(dict.fromkeys(after)))
    depth = max(len(was), len(now))
    joined = Counter(max(rank, now[item]) for item, rank in was.items() if item in now)
    shared, total = 0, 0.0
    for rank in range(1, depth + 1):
        shared += joined[rank]
        total += shared / rank
    return total / depth if depth else 1.0


def moves(
    before: Sequence[Answer], after: Sequence[Answer]
) -> tuple[list[Move], list[tuple[int | None, int | None, int]]]:
    """The biggest moves, and how many hits went from each rank to each other."""
    every = list(_moves(before, after))
    absent = 1 + max((len(answer.ids) for answer in (*before, *after)), default=0)
    moved = (move for move in every if move.before != move.after)
    biggest = heapq.nlargest(
        _MOVERS, moved, key=lambda move: abs((move.before or absent) - (move.after or absent))
    )
    counts = Counter((move.before, move.after) for move in every)
    ordered = sorted(counts, key=lambda ranks: (ranks[0] or absent, ranks[1] or absent))
    return biggest, [(*ranks, counts[ranks]) for ranks in ordered]


def _moves(before: Sequence[Answer], after: Sequence[Answer]) -> Iterator[Move]:
    for first, second in zip(before, after, strict=True):
        was, now = _ranks(first.ids), _ranks(second.ids)
        for item in dict.fromkeys([*first.ids, *second.ids]):
            yield Move(second.query, item, was.get(item), now.get(item))


def _ranks(ids: Sequence[Id]) -> dict[Id, int]:
    """From 1. A repeated id keeps its first rank."""
    return dict(zip(reversed(ids), range(len(ids), 0, -1), strict=True))
