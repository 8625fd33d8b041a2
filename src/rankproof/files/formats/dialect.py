"""How a delimited file was saved: its delimiter, and where its header and rows begin."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from rankproof.contract import InvalidInput
from rankproof.files import names
from rankproof.files.batch import INDEX
from rankproof.files.numerals import counts_up, is_bare_list, is_number, is_whole, looks_like_vector
from rankproof.files.options import MAX_COLUMNS, MAX_ROW_BYTES, ReadOptions

_HEAD_RECORDS = 40
_HEAD_BYTES = 1 << 17
_CLOSERS = {"[": "]", "{": "}", "(": ")"}
_BRACKETED = re.compile(
    r"(?:array\(|tensor\(|\[)?(?:\[[^\[\]]*\]|\{[^{}]*\}|\([^()]*\))(?:\]|[^\[\]]*\))?"
)
_NUMERALS = re.compile(r"[-+0-9.eE, \n]*(?<!,)")
_UNNAMED = re.compile(r"(?:Unnamed: [0-9.]+|index)?")
DECORATION = re.compile(r"```\w*|\([0-9]+ rows?\)|-+\+[-+]+")
"""What Markdown and psql put around a table."""

Record = list[str]


@dataclass
class Dialect:
    delimiter: str
    columns: list[str]
    """A column that is to be ignored has an empty name."""
    skipped_lines: int
    headerless: bool


class _Spanned(NamedTuple):
    """A record without its trailing empty cells, and the lines that it spans."""

    start: int
    end: int
    cells: Record


def records(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, Record]]:
    """Each record, with the number of lines read by its end."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    ended = (line + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=True)
    for record in reader:
        yield reader.line_num, record


def rejoined(record: Record, delimiter: str) -> Record:
    """Put together again a vector that was typed without quotes, as in `a,[1,2]`."""
    cells: Record = []
    remaining = iter(record)
    for cell in remaining:
        parts, closer = [cell], _CLOSERS.get(cell[:1])
        if closer and is_number(cell[1:]):
            for part in remaining:
                parts.append(part)
                if closer in part:
                    break
        cells.append(delimiter.join(parts))
    return cells


def find_dialect(lines: list[str], delimiters: str, options: ReadOptions) -> Dialect | None:
    """None if the lines are blank. Of delimiters that do equally well, the first wins."""
    if not any(line.strip(delimiters + " ") for line in lines):
        return None
    heads = {delimiter: _head(lines, delimiter) for delimiter in delimiters}
    delimiter = max(heads, key=lambda candidate: _sense(heads[candidate]))
    head = heads[delimiter]
    if not head:  # The first record is malformed, as the splitter will say.
        return Dialect(delimiter, [], 0, headerless=True)
    if max(len(record.cells) for record in head) > MAX_COLUMNS:
        raise InvalidInput(f": it has more than {MAX_COLUMNS:,} columns, which is the limit.")
    rows = [rejoined(record.cells, delimiter) for record in head]
    position, is_header = _find_start(rows, options)
    if not is_header:
        columns = [f"column{number + 1}" for number in range(_usual_width(rows[position:]))]
        return Dialect(delimiter, columns, head[position].start, headerless=True)
    header, *below = rows[position:]
    quoted = all(lines[record.start].startswith('"') for record in head[position:])
    if (
        (quoted or counts_up(header))
        and below
        and all(len(row) == len(header) + 1 for row in below)
    ):
        header = ["", *header]  # R, and pandas with spaces, give row names no header cell.
    return Dialect(delimiter, _column_names(header, below), head[position].end, headerless=False)


def _head(lines: list[str], delimiter: str) -> list[_Spanned]:
    head: list[_Spanned] = []
    start = size = 0
    with suppress(csv.Error):  # Under the wrong delimiter, quotes make no sense.
        for end, cells in records(lines, delimiter):
            size += sum(map(len, lines[start:end]))
            while cells and not cells[-1].strip():
                cells.pop()
            if cells and not (len(cells) == 1 and DECORATION.fullmatch(cells[0])):
                head.append(_Spanned(start, end, cells))
            start = end
            if len(head) == _HEAD_RECORDS or (size > _HEAD_BYTES and len(head) > 4):
                break
    return head


def _sense(head: list[_Spanned]) -> int:
    """How much of the text falls into cells that are usual names, numbers or vectors."""
    total = 0
    for record in head[:16]:
        for cell in (cell.strip(" ") for cell in record.cells[:MAX_COLUMNS]):
            if _BRACKETED.fullmatch(cell) or (len(record.cells) > 1 and _NUMERALS.fullmatch(cell)):
                total += len(cell) + 1
            elif _is_known(cell) and not re.search("[,;\t|]", cell):
                total += len(cell) + 8
    return total


def _is_known(cell: str) -> bool:
    return len(cell) < 30 and names.key(cell) in names.KNOWN


def _usual_width(rows: list[Record]) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width))


def _find_start(rows: list[Record], options: ReadOptions) -> tuple[int, bool]:
    """Where the table starts below any title, and whether that row is a header."""
    has_values = [any(map(_is_value, row)) for row in rows]
    width = _usual_width([row for row in rows if len(row) > 1] or rows)
    asked = {options.id_column, options.vector_column}
    full = len(rows)  # The first row that is surely data.
    labelled = False
    for position, row in enumerate(rows):
        known = sum(_is_known(cell) or cell.strip() in asked for cell in row)
        if not has_values[position]:
            labelled |= len(row) >= width
            last_label = has_values[position + 1 : position + 2] != [False] or not any(has_values)
            if known >= min(2, width) or (known and len(row) >= width and last_label):
                return position, True
        elif not labelled and _is_numbered_header(rows[position:], options):
            return position, True
        elif len(row) >= width:
            full = min(full, position)
            if width > 2 or any(map(looks_like_vector, row)):  # "Rows,200" could be a title.
                break
    labels = [at for at in range(full) if not has_values[at] and len(rows[at]) >= width]
    if not any(has_values):
        return labels[0], True
    # A header that is too short is an error to report, and not a title to pass over.
    labels = labels or [at for at in range(full) if not has_values[at] and len(rows[at]) > 1]
    if labels:
        return labels[-1], True
    return has_values.index(True), False


def _is_value(cell: str) -> bool:
    return is_number(cell) or looks_like_vector(cell) or is_bare_list(cell)


def _is_numbered_header(rows: list[Record], options: ReadOptions) -> bool:
    """pandas names columns 0, 1, 2..., which could also be a vector."""
    row = rows[0]
    if row[-1] == "0" and len(row) <= 2 and len(rows) > 1 and looks_like_vector(rows[1][-1]):
        return True  # A series of vectors.
    if not counts_up([cell.strip() for cell in row if is_number(cell)]):
        return False
    labels = [cell.strip() for cell in row if not is_number(cell)]
    if any(_UNNAMED.fullmatch(name) or (len(name) > 1 and _is_known(name)) for name in labels):
        return True
    if "0" not in row or len(rows) == 1 or any(len(n) == 1 or n[-1].isdigit() for n in labels):
        return False
    if options.vector_column:
        return not options.vector_column.startswith("column")
    if options.id_column in labels:
        return True
    numbered = [at for at, cell in enumerate(row) if is_number(cell)]
    below = [other[at] for other in rows[1:] for at in numbered if at < len(other)]
    if len(numbered) > 2 and not any(map(is_whole, below)):  # pandas writes a point in each float.
        return True
    raise InvalidInput(
        f": the first row, 0 to {len(numbered) - 1}, could be a header or a vector. Pass "
        f"--vector-column 0:{len(numbered) - 1} if it is a header, or --vector-column 'column*' "
        "if it is a vector."
    )


def _column_names(header: Record, below: list[Record]) -> list[str]:
    columns = [name.strip() for name in header]
    columns[0] = re.sub(r"^#\s*(?=.)", "", columns[0])  # As NumPy's savetxt writes it.
    for at, name in enumerate(columns):
        if _UNNAMED.fullmatch(name) and (name != "index" or at == 0):
            filled = any(row[at].strip() for row in below if at < len(row))
            is_index = INDEX not in columns and not any(columns[:at])
            columns[at] = "" if not filled else INDEX if is_index else f"Unnamed: {at}"
    names.check_distinct(filter(None, columns))
    return columns
