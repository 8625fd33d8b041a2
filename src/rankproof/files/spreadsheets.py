"""Writing hits for a spreadsheet, which runs what looks like a formula and makes 7 of 007."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO

from rankproof.contract import Id
from rankproof.extras import require

Row = tuple[Id, Id, float]
SHEET_ROWS = 1_048_576
CELL_CHARACTERS = 32_767
FORMULA = re.compile(r"'*[-=+@\t\r]")
"""Text that gets an apostrophe in CSV. Any that it already has count, so that it can be undone."""


def write_delimited(
    file: IO[str], header: Sequence[str], rows: Iterable[Row], delimiter: str
) -> None:
    file.write(delimiter.join(header) + "\n")
    writer = csv.writer(
        file, delimiter=delimiter, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC
    )
    writer.writerows((_inert(query), _inert(item), score) for query, item, score in rows)


def _inert(item: Id) -> Id:
    """A spreadsheet runs a cell that starts like a formula, even in quotes."""
    return f"'{item}" if isinstance(item, str) and FORMULA.match(item) else item


def write_workbook(path: Path, header: Sequence[str], rows: Iterable[Row]) -> None:
    """Integer ids are text too, as a number keeps only 15 digits."""
    with require("xlsxwriter", "xlsx").Workbook(path) as book:
        sheet = book.add_worksheet("hits")
        sheet.set_column(0, 1, 24, book.add_format({"num_format": "@"}))
        sheet.write_row(0, 0, header)
        for row, (*ids, score) in enumerate(rows, 1):
            for column, text in enumerate(map(str, ids)):
                if text.startswith("<r>") and text.endswith("</r>"):  # Or it is written as XML.
                    sheet.write_rich_string(row, column, text[0], text[1], text[2:])
                else:
                    sheet.write_string(row, column, text)
            sheet.write_number(row, 2, score)
