"""Numbers and vectors as people write them. Each number becomes the nearest float64."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from rankproof.contract import InvalidInput, describe_id

_NUMBER = re.compile(
    r"[-+−]?(?:(?:[0-9]++[.,]?[0-9]*+|[.,][0-9]++)(?:e[-+]?[0-9]+)?|nan|inf|infinity)",
    re.IGNORECASE,
)
_DECIMAL = re.compile(r"[-+−]?[0-9]+(?:[.,][0-9]+)?")
_GROUPED = {mark: re.compile(rf"\s*[-+−]?[1-9][0-9]{{0,2}}\{mark}[0-9]{{3}}\s*") for mark in ".,"}
_SURELY_GROUPED = re.compile(
    r"[-+−]?[0-9]{1,3}([.,'\u00a0\u202f])[0-9]{3}(?:\1[0-9]{3})*(?!\1)[.,][0-9]+"
)
_OPENING = re.compile(
    r"\s*(?:(?:np\.)?array|tensor)?[\[{(][\[(\s]*(?:np\.|[-+−.]*[0-9]|nan|-?inf)", re.I
)
_CALL = re.compile(r"(?:np\.)?(?:array|tensor)\((\[.*\])[^\[\]]*\)", re.DOTALL)
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")
BRACKETS = ("[]", "{}", "()")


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


def is_bare_list(cell: Any) -> bool:
    """Numbers without brackets, such as `1 2 3`."""
    fields = re.split(r"[,;]? +|[,;]", cell.strip(), maxsplit=4) if isinstance(cell, str) else []
    return len(fields) > 1 and not is_number(ungrouped(cell)) and all(map(is_number, fields[:4]))


def counts_up(labels: Sequence[str]) -> bool:
    """Whether the labels are 0, 1, 2... or 1, 2, 3..., as a table's columns are named."""
    runs = (list(map(str, range(first, first + len(labels)))) for first in (0, 1))
    return len(labels) > 1 and list(labels) in runs


def without_numpy_types(text: str) -> str:
    """NumPy 2 prints the numbers of a list as `np.float32(0.5)`."""
    return _NUMPY_SCALAR.sub(r"\1", text) if "np." in text else text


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


def parse_cell(text: str) -> float:
    """One number as a spreadsheet shows it: perhaps with its thousands grouped, or as 47.5%."""
    number = ungrouped(text.strip().removesuffix("%")).strip()
    if text.rstrip().endswith("%") and _DECIMAL.fullmatch(number):
        return parse_number(number + "e-2")  # Dividing would round twice.
    return parse_number(ungrouped(text))


def ungrouped(text: str) -> str:
    """A cell's one number without the marks that surely group it, as in 1,234.5 or 1.234,5."""
    grouped = _SURELY_GROUPED.fullmatch(text.strip())
    return text.replace(grouped[1], "") if grouped else text


def ambiguous_number(texts: Sequence[str], decimal_comma: bool) -> str | None:
    """A cell such as 1,234 whose mark could group thousands, unless the other cells settle it."""
    commas, points = ([t for t in texts if mark in t and is_number(t)] for mark in ",.")
    if commas and points:
        doubtful = chain(
            filter(_GROUPED[","].fullmatch, commas), filter(_GROUPED["."].fullmatch, points)
        )
        return next(doubtful, None)
    if decimal_comma:  # Points that only ever come before three digits, among whole numbers.
        is_doubtful = points and any(map(is_whole, texts))
        return points[0] if is_doubtful and all(map(_GROUPED["."].fullmatch, points)) else None
    return commas[0] if commas and all(map(_GROUPED[","].fullmatch, commas)) else None


def has_plain_commas(text: str) -> bool:
    """Whether any commas in a vector surely separate its numbers, and are not decimal marks."""
    return "." in text or " " not in text or text.count(",") == text.count(", ")


def parse_vector(text: str) -> NDArray[Any]:
    """One cell: `[1, 2]`, `{1,2}`, `[1. 2.]`, `1,5; 2`, `array([1, 2])` or base64 float32."""
    text = text.strip()
    if text[:1] not in "[{(" and (packed := _from_base64(text)) is not None:
        return packed
    if call := _CALL.fullmatch(text):
        text = call[1]
    text = without_numpy_types(text)
    for _ in range(2):  # A batch of one vector has two pairs.
        text = text[1:-1].strip() if text[:1] + text[-1:] in BRACKETS else text
    return np.array([parse_number(field) for field in _fields(text)])


def _fields(text: str) -> list[str]:
    if ";" in text:
        return text.removesuffix(";").split(";")
    if "," not in text:
        return text.split()
    words = text.removesuffix(",").split()
    if not has_plain_commas(text) and re.search("[0-9],[0-9]", text):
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
        data = msgspec.convert(text, bytes)
    except (msgspec.ValidationError, UnicodeError):
        return None
    if not data or len(data) % 4 or (len(text) < 32 and is_number(text)):
        return None
    vector = np.frombuffer(data, "<f4")
    if could_be_float64(vector):
        raise InvalidInput(
            ": the base64 holds float64 numbers, and only float32 is read. "
            "Encode .astype('float32'), or save a list of numbers."
        )
    return vector


def could_be_float64(vectors: NDArray[Any]) -> bool:
    """As two float32s, a float64 is noise of any magnitude and then a number near 1."""
    if vectors.shape[-1] % 2:
        return False
    noise, tops = np.abs(vectors[..., ::2]), np.abs(vectors[..., 1::2])
    is_wild = (noise > 1e15).any() and ((noise > 0) & (noise < 1e-15)).any()
    return bool(is_wild and (((tops > 1e-3) & (tops < 16)) | (tops == 0)).all())
