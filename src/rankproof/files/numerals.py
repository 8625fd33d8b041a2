"""Numbers and vectors as people write them. Each number becomes the nearest float64."""

import base64
import binascii
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankproof.contract import InvalidInput, describe_id

_NUMBER = re.compile(
    r"[-+−]?(?:(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:e[-+]?[0-9]+)?|nan|inf|infinity)", re.IGNORECASE
)
_GROUPED = {mark: re.compile(rf"\s*[-+−]?[1-9][0-9]{{0,2}}\{mark}[0-9]{{3}}\s*") for mark in ".,"}
_OPENING = re.compile(
    r"\s*(?:(?:np\.)?array|tensor)?[\[{(][\[(\s]*(?:np\.|[-+−.]*[0-9]|nan|-?inf)", re.I
)
_CALL = re.compile(r"(?:np\.)?(?:array|tensor)\((\[.*\])[^\[\]]*\)", re.DOTALL)
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")
_BRACKETS = ("[]", "{}", "()")


class Elided(InvalidInput):
    """NumPy's "...". Every long vector in the file has it, so skipping rows is no remedy."""


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text.strip()) is not None


def is_whole(text: str) -> bool:
    return text.strip().removeprefix("-").isdecimal()


def looks_like_vector(cell: Any) -> bool:
    if isinstance(cell, str):
        return _OPENING.match(cell) is not None
    return isinstance(cell, list) and bool(cell) and type(cell[0]) in (int, float)


def parse_number(text: str) -> float:
    """Stricter than `float`, which takes 1_000. A comma is a decimal mark."""
    if not is_number(text):
        if "..." in text or "…" in text:
            raise Elided(
                ': the vector was printed with "..." in place of most of its numbers, which are '
                "lost. Save it again with .tolist(), or as Parquet."
            )
        raise InvalidInput(f": {describe_id(text.strip())} is not a number.", 2)
    return float(text.replace(",", ".").replace("−", "-"))


def ambiguous_number(texts: Sequence[str], decimal_comma: bool) -> str | None:
    """A cell such as 1,234 whose mark could group thousands, unless the other cells settle it."""
    commas = [text for text in texts if "," in text and is_number(text)]
    if not commas:
        return None
    points = [text for text in texts if "." in text and is_number(text)]
    if points:
        doubtful = [
            *filter(_GROUPED[","].fullmatch, commas),
            *filter(_GROUPED["."].fullmatch, points),
        ]
        return doubtful[0] if doubtful else None
    return None if decimal_comma or not all(map(_GROUPED[","].fullmatch, commas)) else commas[0]


def parse_vector(text: str) -> NDArray[Any]:
    """One cell: `[1, 2]`, `{1,2}`, `[1. 2.]`, `1,5; 2`, `array([1, 2])` or base64 float32."""
    text = text.strip()
    if text[:1] not in "[{(" and (packed := _from_base64(text)) is not None:
        return packed
    if call := _CALL.fullmatch(text):
        text = call[1]
    if "np." in text:
        text = _NUMPY_SCALAR.sub(r"\1", text)
    while text[:1] + text[-1:] in _BRACKETS:
        text = text[1:-1].strip()
    return np.array([parse_number(field) for field in _fields(text)])


def _fields(text: str) -> list[str]:
    if ";" in text:
        return text.removesuffix(";").split(";")
    if "," not in text:
        return text.split()
    words = text.removesuffix(",").split()
    if len(words) > 1 and "." not in text and re.search("[0-9],[0-9]", text):
        if not any(word.endswith(",") or word.startswith(",") for word in words):
            return words
        if all(is_number(word.removesuffix(",")) for word in words):
            raise InvalidInput(
                f": the commas of {describe_id(text)} could be decimal marks or separators. "
                "Write decimal points, or put semicolons between the numbers."
            )
    return text.removesuffix(",").split(",")


def _from_base64(text: str) -> NDArray[Any] | None:
    """Little-endian float32, as OpenAI's `encoding_format="base64"` gives."""
    try:
        data = base64.b64decode(text, validate=True)
    except (binascii.Error, ValueError):
        return None
    if not data or len(data) % 4 or (len(text) < 32 and is_number(text)):
        return None
    return np.frombuffer(data, "<f4")
