"""From whatever a search returned to plain (id, score) pairs. Nothing is sorted or repaired."""

import reprlib
from collections.abc import Iterable, Mapping, Set, Sized
from contextlib import suppress
from itertools import islice
from numbers import Integral
from typing import Any

from rankproof.contract import Id
from rankproof.engines.protocol import Breakdown

Pairs = list[tuple[Id, float | None]]
_ENDLESS = 1_000_000
"""A generator that goes this far past what was asked for is taken never to end."""


def as_list(returned: Any, expected: int) -> list[Any]:
    """A finite list, or a `Breakdown`. An error that a generator raises stays a refusal."""
    if type(returned) is list:
        return returned
    if isinstance(returned, str | bytes | Mapping | Set) or not isinstance(returned, Iterable):
        raise _rubbish(returned, "a list of (id, score) pairs")
    if isinstance(returned, Sized):
        return list(returned)
    limit = max(expected, 0) + _ENDLESS
    taken = list(islice(returned, limit))
    if len(taken) == limit:
        raise Breakdown(f"The engine's answer doesn't end: it went on past {limit:,} hits.")
    return taken


def as_pairs(answer: list[Any]) -> Pairs:
    """A score of None, such as SQL's NULL, stays None."""
    return [_pair(hit) for hit in answer]


def _pair(hit: Any) -> tuple[Id, float | None]:
    if type(hit) is tuple and len(hit) == 2 and type(hit[0]) is str and type(hit[1]) is float:
        return hit
    if not isinstance(hit, str | bytes | Mapping | Set):
        with suppress(TypeError, ValueError, OverflowError):
            item_id, score = hit
            if not isinstance(score, str | bytes | bool):
                score = None if score is None else float(score)
                if isinstance(item_id, str):
                    return str.__str__(item_id), score
                if isinstance(item_id, Integral):
                    return int(item_id), score
    raise _rubbish(hit, "an (id, score) pair")


def _rubbish(value: Any, wanted: str) -> Breakdown:
    return Breakdown(f"The engine returned {reprlib.repr(value)} where {wanted} was due.")
