"""How a delimited file was saved: its delimiter, and where its header and rows begin."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from rankproof.contract import InvalidInput
from rankproof.files import names
from rankproof.files.batch import INDEX
from rankproof.files.numerals import is_number, looks_like_vector
from rankproof.files.options import MAX_LINE_BYTES, ReadOptions

_HEAD_RECORDS = 40
_HEAD_BYTES = 1 << 19
_CLOSERS = {"[": "]", "{": "}", "(": ")"}
_VALUE = re.compile(r"[-+0-9.eE, \n]++|[\[{(][-+0-9.eE,;\s]++[\]})]")

Record = list[str]


@dataclass
class Dialect:
    delimiter: str
    columns: list[str]
    """A column that has no name has an empty one."""
    skipped_lines: int
    headerless: bool


def records(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, Record]]:
    """Each record, with the number of lines read by its end."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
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


def find_dialect(lines: list[str], options: ReadOptions) -> Dialect | None:
    """None if there is nothing but blank lines."""
    heads = {delimiter: _head(lines, delimiter) for delimiter in ",;\t|"}
    delimiter = max(heads, key=lambda candidate: _sense(heads[candidate]))
    head = [(start, end, rejoined(cells, delimiter)) for start, end, cells in heads[delimiter]]
    if not head:
        return None if not "".join(lines).strip(",;\t| ") else Dialect(delimiter, [], 0, True)
    rows = [cells for _, _, cells in head]
    header, first = _find_header(rows, options)
    if header is None:
        width = Counter(map(len, rows[first:])).most_common(1)[0][0]
        columns = [f"column{number + 1}" for number in range(width)]
        return Dialect(delimiter, columns, head[first][0], headerless=True)
    columns = [name.strip() for name in rows[header]]
    columns[0] = re.sub(r"^#\s*(?=.)", "", columns[0])  # As NumPy's savetxt writes it.
    below = rows[header + 1 :]
    if below and all(len(row) == len(columns) + 1 and not is_number(row[0]) for row in below):
        if names.find(columns, *names.IDS["queries"]) is None:
            columns.insert(0, "")  # R gives its row names no header cell.
    if columns[0] in ("", "Unnamed: 0"):
        columns[0] = INDEX
    names.check_distinct(filter(None, columns))
    return Dialect(delimiter, columns, head[header][1], headerless=False)


def _head(lines: list[str], delimiter: str) -> list[tuple[int, int, Record]]:
    """The first filled records, without trailing empty cells, and the lines that each spans."""
    head: list[tuple[int, int, Record]] = []
    start = size = 0
    with suppress(csv.Error):  # Under the wrong delimiter, quotes make no sense.
        for end, cells in records(lines, delimiter):
            while cells and not cells[-1].strip():
                cells.pop()
            if cells:
                head.append((start, end, cells))
            start, size = end, size + sum(map(len, cells))
            if len(head) == _HEAD_RECORDS or (size > _HEAD_BYTES and len(head) > 4):
                break
    return head


def _sense(head: list[tuple[int, int, Record]]) -> tuple[int, int]:
    """How much of the text falls into cells that are numbers, vectors or usual names."""
    cells = [cell.strip(" ") for _, _, record in islice(head, 12) for cell in record]
    named = sum(len(cell) < 30 and cell.isidentifier() and _is_known(cell) for cell in cells)
    return sum(len(cell) + 1 for cell in cells if _VALUE.fullmatch(cell)) + 8 * named, len(cells)


def _is_known(cell: str) -> bool:
    return len(cell) < 30 and names.key(cell) in names.KNOWN


def _counts_up(cells: Record) -> bool:
    """Whether the numbers among the cells are 0, 1, 2... or 1, 2, 3..., as column names are."""
    numbers = [cell.strip() for cell in cells if is_number(cell)]
    runs = (list(map(str, range(first, first + len(numbers)))) for first in (0, 1))
    return len(numbers) > 1 and numbers in runs


def _find_header(rows: list[Record], options: ReadOptions) -> tuple[int | None, int]:
    """The header's position, if there is one, or else that of the first row of data."""
    has_values = [any(is_number(c) or looks_like_vector(c) for c in row) for row in rows]
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda cells: (widths[cells], cells))
    asked = {options.id_column, options.vector_column}
    for position, row in enumerate(rows):
        known = sum(_is_known(cell) or cell.strip() in asked for cell in row)
        if has_values[position]:
            if _counts_up(row) and (known or _is_numbered_header(rows[position:], options)):
                return position, position
            if len(row) >= width and (width > 2 or any(map(looks_like_vector, row))):
                break
        elif known >= min(2, width) or (known and len(row) >= width > 2):
            return position, position
    first = next((at for at, filled in enumerate(has_values) if filled), len(rows))
    full = next(
        (at for at in range(first, len(rows)) if has_values[at] and len(rows[at]) >= width), first
    )
    labels = [at for at in range(full) if not has_values[at] and len(rows[at]) >= width - 1]
    if first == len(rows):
        return next(at for at, row in enumerate(rows) if len(row) >= width), 0
    if labels and len(rows[labels[-1]]) >= min(2, width):
        return labels[-1], first
    return None, first


def _is_numbered_header(rows: list[Record], options: ReadOptions) -> bool:
    """pandas names columns 0, 1, 2..., which could also be a vector."""
    row = rows[0]
    if not row[0].strip() or row[0] == "Unnamed: 0":
        return True
    if "0" not in row[:2] or len(rows) == 1:
        return False
    if options.vector_column and options.role != "results":
        return not options.vector_column.startswith("column")
    numbered = [at for at, cell in enumerate(row) if is_number(cell)]
    below = [other[at] for other in rows[1:] for at in numbered if at < len(other)]
    if not any(re.fullmatch(r"\s*-?[0-9]+\s*", cell) for cell in below):
        return True
    if len(numbered) < len(row) or options.role == "results":
        return False
    raise InvalidInput(
        f": the first row, 0 to {row[-1]}, could be a header or a vector. Pass --vector-column "
        f"0:{row[-1]} if it is a header, or --vector-column 'column*' if it is a vector."
    )
