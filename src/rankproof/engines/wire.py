"""The JSON that programs in other languages read and write (docs/exec.md)."""

import json
import math
from collections.abc import Iterable
from typing import Any, Literal, TypeVar

import msgspec
import numpy as np

from rankproof.engines.child import excerpt
from rankproof.engines.protocol import Answer, Breakdown, Item, Refusal

PROTOCOL = 1
Number = float | Literal["NaN", "Infinity", "-Infinity"]
Reply = TypeVar("Reply")


class Greeting(msgspec.Struct, forbid_unknown_fields=True):
    """A misspelt trait would silently change what is checked, so unknown keys are errors."""

    protocol: int
    shape: Literal["function", "store", "read-only"]
    version: Any = None
    metric: Any = None
    scale: Any = None
    dim: Any = None
    max_dim: Any = None
    id_type: Any = None
    precision: Any = None
    approximate: Any = None
    capabilities: list[str] = []


class Done(msgspec.Struct):
    ok: Literal[True]


class WireHit(msgspec.Struct):
    id: Any
    score: Number | None


class Hits(msgspec.Struct):
    hits: list[WireHit]


class Batch(msgspec.Struct):
    results: list[list[WireHit]]


class WireItem(msgspec.Struct):
    id: str | int
    vector: list[Number]
    metadata: dict[str, Any] | None = None


class Page(msgspec.Struct):
    items: list[WireItem]


class IndexUse(msgspec.Struct):
    used: bool


def number(value: Any) -> Any:
    """`value` as it is, unless it is a float that JSON has no number for."""
    if isinstance(value, float | np.floating) and not math.isfinite(value):
        return json.dumps(float(value))
    return value


def numbers(vector: Any) -> list[Any]:
    values: list[Any] = vector.tolist() if isinstance(vector, np.ndarray) else list(vector)
    return values if math.isfinite(sum(values)) else list(map(number, values))


def item_object(item: Item) -> dict[str, Any]:
    fields = (item[0], numbers(item[1]), *item[2:])
    return dict(zip(("id", "vector", "metadata"), fields, strict=False))


def encode(value: Any) -> bytes:
    return msgspec.json.encode(value, enc_hook=lambda array_or_scalar: array_or_scalar.tolist())


def as_answer(hits: Iterable[WireHit]) -> Answer:
    return [(hit.id, None if hit.score is None else float(hit.score)) for hit in hits]


def as_item(item: WireItem) -> Item:
    metadata = () if item.metadata is None else (item.metadata,)
    return (item.id, list(map(float, item.vector)), *metadata)


def decode(output: bytes, shape: type[Reply]) -> Reply:
    """Read a child's output as one reply of the given shape."""
    line, _, surplus = output.partition(b"\n")
    try:
        # The standard parser takes a bare NaN or 1e999, which are then judged as wrong scores.
        reply = json.loads(line)
    except (ValueError, RecursionError):
        raise _noise(line, "is not JSON") from None
    if surplus:
        raise _noise(output, "is more than one line")
    if isinstance(reply, dict) and reply.get("error") is not None:
        raise Refusal(str(reply["error"])[:500])
    return convert(reply, shape)


def convert(reply: object, shape: type[Reply]) -> Reply:
    try:
        return msgspec.convert(reply, shape)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Breakdown(
            f"The engine's reply has the wrong form: {excerpt(str(error).encode(), 200)}.",
        ) from None


def _noise(output: bytes, fault: str) -> Breakdown:
    return Breakdown(
        f"The engine printed {excerpt(output)}, which {fault}. Print one line of JSON for each "
        "request, and send logs to stderr.",
    )
