"""CSV and TSV. Every cell stays text here: only a column's role says whether 007 is a number."""

import csv
import re
from collections.abc import Iterator
from itertools import chain

from rankproof.contract import InvalidInput
from rankproof.files.batch import Batch, Column, Scan
from rankproof.files.formats.dialect import (
    DECORATION,
    Dialect,
    Record,
    find_dialect,
    records,
    rejoined,
)
from rankproof.files.formats.text import split_lines, text_chunks
from rankproof.files.options import worth_arrow
from rankproof.files.threads import map_ahead


def read_delimited(scan: Scan, delimiters: str = ",;\t|") -> Iterator[Batch]:
    chunks = text_chunks(scan.path)
    head = split_lines(next(chunks, ""))
    dialect = find_dialect(head, delimiters, scan.options)
    if dialect is None:
        return
    done = dialect.skipped_lines
    split = map_ahead(
        lambda chunk: (chunk, _split_regular(chunk, dialect.delimiter, len(dialect.columns))),
        chain(["\n".join(head[done:]) + "\n"], chunks),
        scan.threads(),
    )
    for chunk, columns in split:
        if columns:
            done += len(columns[0])
        else:
            rows, done = _split_any(split_lines(chunk), (more for more, _ in split), dialect, done)
            columns = [list(column) for column in zip(*rows, strict=True)]
        if columns:
            yield Batch(
                {name: cells for name, cells in zip(dialect.columns, columns, strict=True) if name},
                len(columns[0]),
                untyped=True,
                from_text=True,
                headerless=dialect.headerless,
                decimal_comma=dialect.delimiter == ";",
            )


def _split_regular(chunk: str, delimiter: str, width: int) -> list[Column]:
    """The columns of a large chunk in which every line is one full row. Otherwise, none."""
    if not worth_arrow(len(chunk)) or not width or delimiter == " ":
        return []
    from rankproof.files.arrow_columns import split_cells

    # Left to the other splitter: an open quote, blank rows, and a space before a quote.
    if chunk.count('"', chunk.rfind("\n", 0, -1) + 1) % 2:
        return []
    if re.search(f'\n[ \t"{delimiter}]*+\n', "\n" + chunk.removesuffix("\n") + "\n"):
        return []
    if " " in chunk and ' "' in chunk and any(_is_padded(x, delimiter) for x in split_lines(chunk)):
        return []
    return split_cells(chunk, delimiter, width, quoted=True)


def _is_padded(line: str, delimiter: str) -> bool:
    before_quotes = line.split('"')[:-1:2]
    return any(part.endswith(" ") and part.rstrip(" ")[-1:] in delimiter for part in before_quotes)


def _split_any(
    lines: list[str], chunks: Iterator[str], dialect: Dialect, done: int
) -> tuple[list[Record], int]:
    """The filled rows of `lines`, and the count of lines read by the end of them."""

    def running_on() -> Iterator[str]:
        """A quoted cell may go on in the next chunk, which then joins this one."""
        yield from lines[:]
        for chunk in chunks:
            more = split_lines(chunk)
            lines.extend(more)
            yield from more

    rows, width, read = [], len(dialect.columns), 0
    try:
        for end, row in records(running_on(), dialect.delimiter):
            if len(row) > width:
                row = rejoined(row, dialect.delimiter)
            if any(map(str.strip, row[width:])):
                raise InvalidInput(
                    f", line {done + read + 1:,}: it has {len(row):,} cells, but the table has "
                    f"{width:,} columns. Quote any cell that holds {dialect.delimiter!r}."
                )
            if any(map(str.strip, row)) and not _is_comment(row, width):
                rows.append(row[:width] + [""] * (width - len(row)))
            read = end
            if read == len(lines):
                break
    except csv.Error as error:
        raise InvalidInput(
            f", line {done + read + 1:,}: a quoted cell is malformed ({error}). "
            'Close its quotes, and double any " inside it.'
        ) from None
    return rows, done + read


def _is_comment(row: Record, width: int) -> bool:
    return len(row) == 1 < width and (row[0][:1] == "#" or bool(DECORATION.fullmatch(row[0])))
