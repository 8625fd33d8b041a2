"""Rules 1 to 3: the shape and the values of vectors."""

import math
import reprlib
from collections.abc import Iterable, Mapping, Set
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankproof.contract.errors import InvalidInput
from rankproof.contract.ids import Place, row_number
from rankproof.contract.request import Metric

MAX_DIM = 16_384
Vector = NDArray[Any]
Matrix = NDArray[Any]
_EVERY_INTEGER_FITS = 2**53


def as_vector(
    vector: Any,
    metric: Metric,
    name: str = "query",
    *,
    dim: int | None = None,
    max_dim: int = MAX_DIM,
) -> NDArray[np.float64]:
    """One fully validated vector, as a new float64 array."""
    row = as_row(vector, name, dim, max_dim).astype(np.float64)
    if not _is_ordinary(row):
        check_values(row[np.newaxis], metric, lambda _: name)
    return row


def as_matrix(
    vectors: Any, place: Place = row_number, *, dim: int | None = None, max_dim: int = MAX_DIM
) -> Matrix:
    """`vectors` as a 2-D array of floats or integers, not copied if it is one already.

    This checks shape and type only. `check_values` does the rest.
    """
    if hasattr(vectors, "__array__"):
        vectors = _as_array(vectors)
        if vectors.ndim == 2 and vectors.size and _is_numeric(vectors):
            _check_length(vectors.shape[1], place(0), dim, max_dim)
            if vectors.dtype.kind == "f" or _is_small(vectors):
                return vectors  # type: ignore[no-any-return]
        if vectors.ndim == 2 and not len(vectors):
            return np.empty((0, dim or vectors.shape[1]), np.float32)
        vectors = vectors[()]
    if isinstance(vectors, str | bytes | Mapping | Set) or not isinstance(vectors, Iterable):
        raise InvalidInput(f"Expected a sequence of vectors, got {reprlib.repr(vectors)}.", 1)
    rows: list[Vector] = []
    for position, vector in enumerate(vectors):
        try:
            rows.append(as_row(vector, "", len(rows[0]) if rows else dim, max_dim))
        except InvalidInput as error:  # Naming a row costs more than converting it.
            raise InvalidInput(place(position) + error.args[0], error.rule) from None
    return np.array(rows) if rows else np.empty((0, dim or 0), np.float32)


def as_queries(
    queries: Any, metric: Metric, *, dim: int | None = None, max_dim: int = MAX_DIM
) -> Matrix:
    """A fully validated matrix of queries."""
    matrix = as_matrix(queries, "query {:,}".format, dim=dim, max_dim=max_dim)
    if len(matrix) != 1 or not _is_ordinary(matrix):
        check_values(matrix, metric, "query {:,}".format)
    return matrix


def invalid_rows(matrix: Matrix, metric: Metric) -> NDArray[np.intp]:
    """The rows that hold a non-finite element or, under cosine, nothing but zeros."""
    if matrix.dtype.kind != "f":
        return np.flatnonzero(~matrix.any(axis=1)) if metric == "cosine" else np.arange(0)
    # One fast pass clears every row whose squared length is an ordinary number.
    with np.errstate(all="ignore"):
        squares = np.vecdot(matrix, matrix)
    doubtful: NDArray[np.intp] = (~((squares > 0) & (squares < np.inf))).nonzero()[0]
    if not len(doubtful):
        return doubtful
    invalid = np.empty(len(doubtful), bool)
    for start in range(0, len(doubtful), 1024):
        rows = matrix[doubtful[start : start + 1024]]
        zero = ~rows.any(axis=1) if metric == "cosine" else False
        invalid[start : start + 1024] = ~np.isfinite(rows).all(axis=1) | zero
    return doubtful[invalid]


def check_values(matrix: Matrix, metric: Metric, place: Place = row_number) -> None:
    rows = invalid_rows(matrix, metric)
    if len(rows):
        raise value_error(matrix[rows[0]], place(int(rows[0])), others=len(rows) - 1)


def value_error(vector: Vector, where: str, others: int = 0, remedy: str = "") -> InvalidInput:
    """The error for a row that `invalid_rows` reported."""
    not_finite = np.flatnonzero(~np.isfinite(vector))
    if len(not_finite):
        rule, cause = 2, f"element {not_finite[0]} is {vector[not_finite[0]]}, which is not finite."
    else:
        rule, cause = 3, "the vector is all zeros, so it has no cosine."
    more = f"{others:,} more {'row is' if others == 1 else 'rows are'} invalid." if others else ""
    return InvalidInput(" ".join(filter(None, [f"{where}:", cause, more, remedy])), rule)


def unit(vector: Any, *, max_dim: int = MAX_DIM) -> NDArray[np.float64]:
    """`vector` at length 1, for any finite magnitude. A zero vector is an error."""
    return unit_rows(as_vector(vector, "cosine", "vector", max_dim=max_dim))


def unit_rows(matrix: Matrix) -> NDArray[np.float64]:
    """`unit` for each row of an array that is already valid under cosine."""
    rows = np.array(matrix, np.float64, order="C")
    # A power of two rescales without rounding, and keeps the squares in range.
    _, exponents = np.frexp(np.abs(rows).max(axis=-1, keepdims=True, initial=0))
    with np.errstate(under="ignore"):
        np.ldexp(rows, -exponents, out=rows)
        rows /= np.sqrt(np.square(rows).sum(axis=-1, keepdims=True))
    return rows


def _is_ordinary(vector: Vector) -> bool:
    """The cheapest proof that one vector is valid. vdot doesn't warn when it overflows."""
    return 0 < float(np.vdot(vector, vector)) < math.inf


def as_row(vector: Any, where: str, dim: int | None, max_dim: int) -> Vector:
    """One vector, not copied if it is an array already. This checks shape and type only."""
    if type(vector) is np.ndarray and vector.ndim == 1 and vector.dtype.char in "efd":
        _check_length(len(vector), where, dim, max_dim)
        return vector
    vector = _unmasked(vector)
    try:
        row = np.asarray(vector)
    except ValueError:  # Nested unevenly.
        row = np.empty(())
    if row.ndim != 1:
        raise InvalidInput(
            f"{where}: expected a vector, a flat list of numbers, got {reprlib.repr(vector)}.", 1
        )
    _check_length(len(row), where, dim, max_dim)
    if _is_numeric(row) and _is_small(row):
        return row
    return np.array([_as_float(value, where, position) for position, value in enumerate(vector)])


def _as_float(value: Any, where: str, position: int) -> float:
    """Convert one element, refusing to round it: the score would be another vector's."""
    number: Any = int(value) if isinstance(value, Integral) else value
    if isinstance(value, bool | np.bool_):
        cause = "is a truth value. Convert the vector to numbers first"
    elif not isinstance(value, Real):
        cause = "is not a real number"
    elif number != number or (_in_range(number) and float(number) == number):
        return float(number)
    else:
        cause = "has no exact float64 value. Convert it to a float first"
    raise InvalidInput(f"{where}: element {position}, {reprlib.repr(value)}, {cause}.", 2)


def _in_range(number: Any) -> bool:
    return not isinstance(number, int) or abs(number) <= int(np.finfo(np.float64).max)


def _check_length(length: int, where: str, dim: int | None, max_dim: int) -> None:
    if length == 0:
        raise InvalidInput(f"{where}: the vector is empty.", 1)
    if dim and length != dim:
        raise InvalidInput(
            f"{where}: the vector has dimension {length:,}, but the others have {dim:,}.", 1
        )
    if length > max_dim:
        raise InvalidInput(
            f"{where}: dimension {length:,} is above the limit of {max_dim:,} (max_dim).", 1
        )


def _as_array(table: Any) -> NDArray[Any]:
    array = np.asarray(_unmasked(table))
    # A data frame with columns of both integers and floats rounds the integers.
    converted = hasattr(table, "iloc") and array.dtype == np.float64
    return (
        np.asarray(table.astype(object))
        if converted and (abs(array) >= _EVERY_INTEGER_FITS).any()
        else array
    )


def _unmasked(values: Any) -> Any:
    """A masked element is missing, whatever value lies under the mask."""
    is_masked = isinstance(values, np.ndarray) and hasattr(values, "mask") and np.any(values.mask)
    return values.astype(np.float64).filled(np.nan) if is_masked else values


def _is_numeric(array: NDArray[Any]) -> bool:
    return array.dtype.kind in "fiu" and array.dtype.itemsize <= 8


def _is_small(array: NDArray[Any]) -> bool:
    """Whether every integer that `array` came from is sure to be exact as a float64."""
    if array.dtype.itemsize < 8:
        return True
    return bool(array.min() > -_EVERY_INTEGER_FITS and array.max() < _EVERY_INTEGER_FITS)
