"""Decoding JSON within limits, and in parts: Python's numbers take many times their text."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec

from rankproof.contract import InvalidInput, describe_id
from rankproof.files.formats.text import split_lines
from rankproof.files.options import BATCH_BYTES, MAX_CONTAINERS, MAX_JSON_ROW_BYTES, MAX_NESTING

_TOO_DEEP = f"the JSON is nested more than {MAX_NESTING} levels deep, which is the limit."
_OF_CONTAINERS = re.compile(rb"\s*(?:\{|\[\s*[\[{])")
_STRING_OR_FLAT_ARRAY = re.compile(rb'("(?:[^"\\]++|\\.)*+")|\[[^\[\]{}"]*+\]')
_VECTOR_START = re.compile(r'"(?:vector|embedding|embeddings|emb|vec)": ?(?=\[[-0-9])')
_LONG_VECTOR = 200
_DECODER = msgspec.json.Decoder()
_decode = _DECODER.decode


def parse(text: str, line: int = 1) -> Any:
    """`line` is the number of the line that `text` starts on."""
    if len(text) > BATCH_BYTES:
        _check_size(text.encode(), MAX_JSON_ROW_BYTES)
    try:
        try:
            return _decode(text)
        except msgspec.DecodeError:
            return json.loads(text)  # It takes the NaN that Python writes, and gives a position.
    except json.JSONDecodeError as error:
        raise InvalidInput(
            f", line {line + error.lineno - 1:,}, column {error.colno:,}: not valid JSON "
            f"({error.msg})."
        ) from None
    except RecursionError:
        raise InvalidInput(f", line {line:,}: {_TOO_DEEP}") from None


def parse_lines(chunk: str, first: int) -> tuple[list[Any], int]:
    """The values on the lines of `chunk`, and the number of lines."""
    if chunk.count("\n", 0, 16 * _LONG_VECTOR) > 8 and len(chunk) < 2 * BATCH_BYTES:
        with suppress(msgspec.DecodeError, RecursionError):
            return _DECODER.decode_lines(chunk), chunk.count("\n")
    lines = split_lines(chunk)
    values = [
        _parse_row(line.removeprefix("\ufeff"), at)  # Files joined with cat keep their marks.
        for at, line in enumerate(lines, first)
        if line and not line.isspace()
    ]
    return values, len(lines)


def _parse_row(text: str, line: int = 1) -> Any:
    """As `parse`, but long vectors stay text, which is converted in bulk and off the GIL."""
    pieces, done = [], 0
    while len(text) <= BATCH_BYTES and (start := _VECTOR_START.search(text, done)):
        end = text.find("]", start.end()) + 1
        if end - start.end() < _LONG_VECTOR:
            break
        pieces += [text[done : start.end()], text[start.end() : end]]
        done = end
    if pieces:
        with suppress(msgspec.DecodeError, RecursionError):
            return _decode('"'.join([*pieces, text[done:]]))
    return parse(text, line)


def _check_size(data: bytes | bytearray, limit: int) -> None:
    if len(data) > limit:
        raise InvalidInput(f": one JSON value is above the limit of {limit >> 20} MiB.")
    if data.count(b"[") + data.count(b"{") > MAX_CONTAINERS:
        raise InvalidInput(
            f": one JSON value holds more than {MAX_CONTAINERS:,} arrays and objects, which is "
            "the limit. Save the rows as JSON Lines."
        )


def outline(document: bytearray) -> Any:
    """The top level of a document. Its members may be left undecoded, for `value` and `items`."""
    _check_size(document, len(document))
    if _OF_CONTAINERS.match(document):
        try:
            return msgspec.json.decode(document, type=list[msgspec.Raw] | dict[str, msgspec.Raw])
        except (msgspec.DecodeError, RecursionError):
            if len(document) > MAX_JSON_ROW_BYTES:
                raise
    return parse(document.decode())


def value(member: Any) -> Any:
    return _parse_row(str(member, "utf-8")) if isinstance(member, msgspec.Raw) else member


def items(member: Any) -> list[Any]:
    """The members of an array. Anything else has none."""
    if isinstance(member, msgspec.Raw) and memoryview(member)[0] == ord("["):
        if not _OF_CONTAINERS.match(member):
            return value(member)  # type: ignore[no-any-return]
        return msgspec.json.decode(member, type=list[msgspec.Raw])
    return member if isinstance(member, list) else []


def spans(members: list[Any]) -> Iterator[slice]:
    """Runs of members that make a batch each."""
    start = size = 0
    for stop, member in enumerate(members, 1):
        size += len(member) if isinstance(member, msgspec.Raw) else 1000
        if size >= BATCH_BYTES or stop == len(members):
            yield slice(start, stop)
            start, size = stop, 0


def check_nesting(values: list[Any]) -> None:
    for _ in range(MAX_NESTING):
        if {list, dict}.isdisjoint(map(type, values)):
            return
        inner = (v.values() if type(v) is dict else v for v in values if type(v) in (list, dict))
        values = list(chain.from_iterable(inner))
    raise InvalidInput(f": {_TOO_DEEP}")


def check_keys_differ(document: bytearray) -> None:
    """A decoder keeps only the last of a repeated key, which would lose an item."""

    def check(pairs: list[tuple[str, Any]]) -> None:
        seen = set()
        for key, _ in pairs:
            if key in seen:
                raise InvalidInput(f": the id {describe_id(key)} is used twice as a key.", 4)
            seen.add(key)

    without_vectors = _STRING_OR_FLAT_ARRAY.sub(lambda match: match[1] or b"0", document)
    json.loads(without_vectors, object_pairs_hook=check)
