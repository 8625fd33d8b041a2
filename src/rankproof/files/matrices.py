"""Columns as arrays of numbers. A row that can't be one is reported, so that it can be skipped."""

import re
from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankproof.contract import InvalidInput, Matrix, as_matrix, describe_id
from rankproof.files.batch import SAMPLE_ROWS, Batch, cells, is_arrow, is_blank
from rankproof.files.bulk import in_bulk, longest_text, near_json
from rankproof.files.numerals import ambiguous_number, parse_cell, parse_number, parse_vector

Faults = dict[int, InvalidInput]
"""Errors by row. A message goes after the row's place, so it starts with ": "."""

_PLAIN = re.compile(r"[-+0-9.eE ]*")


def to_matrix(
    batch: Batch, columns: list[str], dim: int | None, max_dim: int
) -> tuple[Matrix, Faults]:
    """The vectors in one column, or spread over several. A row with a fault holds zeros."""
    if len(columns) > 1:
        matrix, faults = to_numbers(batch, columns)
        return _narrowed(matrix) if batch.from_text else matrix, faults
    column = batch.column(columns[0])
    if is_arrow(column):
        from rankproof.files.arrow_columns import as_rows

        column = as_rows(column)
    if isinstance(column, np.ndarray) and column.ndim == 2 and dim in (None, column.shape[1]):
        if column.dtype.kind not in "fiu":
            raise InvalidInput(f"{batch.file}: the vectors hold {column.dtype}, not numbers.", 2)
        if batch.from_text:
            return _narrowed(column.astype(np.float64, copy=False)), {}
        return column.astype(column.dtype.newbyteorder("="), copy=False), {}
    column = list(column)
    bulk = in_bulk(column, max_dim)
    if bulk is not None and dim in (None, bulk.shape[1]):
        return _narrowed(bulk), {}
    matrix, faults = _from_cells(column, dim, max_dim)
    return _narrowed(matrix), faults


def _narrowed(matrix: Matrix) -> Matrix:
    """As float32, if that changes no value."""
    with np.errstate(all="ignore"):
        if matrix.dtype != np.float64 or (matrix[:1].astype(np.float32) != matrix[:1]).any():
            return matrix
        narrow = matrix.astype(np.float32)
    return narrow if (narrow == matrix).all() else matrix


def _from_cells(column: list[Any], dim: int | None, max_dim: int) -> tuple[Matrix, Faults]:
    rows: dict[int, NDArray[Any]] = {}
    faults: Faults = {}
    for position, cell in enumerate(column):
        try:
            rows[position] = _as_row(cell, max_dim)
        except InvalidInput as error:
            faults[position] = error
    if dim is None:  # By vote, so that a bad first row doesn't condemn the others.
        lengths = Counter(
            len(row) for row, _ in zip(rows.values(), range(SAMPLE_ROWS), strict=False)
        )
        dim = lengths.most_common(1)[0][0] if lengths else 0
    single = all(row.dtype == np.float32 for row in rows.values())
    matrix = np.zeros((len(column), dim), np.float32 if single else np.float64)
    for position, row in rows.items():
        if len(row) == dim:
            matrix[position] = row
        else:
            faults[position] = InvalidInput(
                f": the vector has dimension {len(row):,}, but the others have {dim:,}.", 1
            )
    return matrix, faults


def _as_row(cell: Any, max_dim: int) -> NDArray[Any]:
    if is_blank(cell):
        raise InvalidInput(": the vector is missing.", 1)
    if isinstance(cell, str):
        cell = _from_text(cell, max_dim)
        if isinstance(cell, np.ndarray) and 0 < len(cell) <= max_dim:
            return cell
    elif type(cell) is float:
        cell = [cell]
    if type(cell) is list and 0 < len(cell) <= max_dim:
        if all(isinstance(value, str) for value in cell):
            cell = list(map(parse_number, cell))
        elif bool in set(map(type, cell)):
            raise InvalidInput(": the vector holds true or false, which is not a number.", 2)
    return as_matrix([cell], lambda _: "", max_dim=max_dim)[0]  # type: ignore[no-any-return]


def _from_text(text: str, max_dim: int) -> Any:
    if len(text) > longest_text(max_dim):
        raise InvalidInput(
            f": {len(text):,} characters are too many for a vector within the limit of "
            f"{max_dim:,} dimensions.",
            1,
        )
    return near_json(text) or parse_vector(text)


def to_numbers(batch: Batch, columns: list[str]) -> tuple[Matrix, Faults]:
    """The numbers in columns that have one in each cell."""
    stored = list(map(batch.column, columns))
    if all(map(is_arrow, stored)):
        from rankproof.files.arrow_columns import as_numbers

        if (matrix := as_numbers(stored, batch.decimal_comma)) is not None:
            return matrix, {}
    lists = list(map(cells, stored))
    with suppress(TypeError, ValueError):  # Not all text, or not all numbers.
        if all(_PLAIN.fullmatch("".join(column)) for column in lists):
            return np.array([list(map(float, column)) for column in lists]).T.copy(), {}
    rows = list(zip(*lists, strict=True))
    texts = [cell for row in rows for cell in row if isinstance(cell, str)]
    if doubtful := ambiguous_number(texts, batch.decimal_comma):
        row = next(position for position, row in enumerate(rows) if doubtful in row)
        raise InvalidInput(
            f"{batch.place(row)}: the mark in {describe_id(doubtful.strip())} could be a decimal "
            "mark or group thousands. Save the numbers with decimal points and no grouping."
        )
    matrix, faults = np.zeros((batch.size, len(columns))), {}
    for position, values in enumerate(rows):
        try:
            matrix[position] = list(map(_as_number, values, columns))
        except InvalidInput as error:
            faults[position] = error
    return matrix, faults


def _as_number(cell: Any, column: str) -> float:
    if type(cell) is float:
        return cell
    if is_blank(cell):
        raise InvalidInput(f": the column {describe_id(column)} is empty.", 2)
    if isinstance(cell, str):
        return parse_cell(cell)
    return float(as_matrix([[cell]], lambda _: "")[0, 0])
