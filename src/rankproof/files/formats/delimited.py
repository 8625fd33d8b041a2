"""CSV and TSV. Every cell stays text here: only a column's role says whether 007 is a number."""

import csv
from collections.abc import Iterator
from itertools import chain

from rankproof.contract import InvalidInput
from rankproof.files.batch import Batch, Column, Scan
from rankproof.files.formats.dialect import Dialect, Record, find_dialect, records, rejoined
from rankproof.files.formats.text import split_lines, text_chunks

_WORTH_ARROW = 1 << 20


def read_delimited(scan: Scan) -> Iterator[Batch]:
    chunks = text_chunks(scan.path)
    head = split_lines(next(chunks, ""))
    dialect = find_dialect(head, scan.options)
    if dialect is None:
        return
    done = dialect.skipped_lines
    for chunk in chain(["\n".join(head[done:]) + "\n"], chunks):
        columns = split_regular(chunk, dialect.delimiter, len(dialect.columns))
        if columns:
            done += len(columns[0])
        else:
            rows, done = _split_any(split_lines(chunk), chunks, dialect, done)
            columns = [list(column) for column in zip(*rows, strict=True)]
        if columns:
            yield Batch(
                {name: cells for name, cells in zip(dialect.columns, columns, strict=True) if name},
                len(columns[0]),
                untyped=True,
                headerless=dialect.headerless,
                decimal_comma=dialect.delimiter == ";",
            )


def split_regular(chunk: str, delimiter: str, width: int, *, quoted: bool = True) -> list[Column]:
    """The columns of a large chunk in which every line is one full row. Otherwise, none."""
    if len(chunk) < _WORTH_ARROW or not width:
        return []
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv as arrow_csv

    numbers = list(map(str, range(width)))
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(chunk.encode()),
            arrow_csv.ReadOptions(
                column_names=numbers, block_size=2 * len(chunk), use_threads=False
            ),
            arrow_csv.ParseOptions(delimiter, '"' if quoted else False, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(False, dict.fromkeys(numbers, pa.string())),
        )
    except pa.ArrowInvalid:
        return []
    last_line = chunk[chunk.rfind("\n", 0, -1) + 1 :]
    if len(table) != chunk.count("\n", 0, -1) + 1 or (quoted and last_line.count('"') % 2):
        return []
    # A row may be blank, or have a space before its quotes: the other splitter knows those.
    leading = pc.binary_length(pc.utf8_trim_whitespace(table.column(0)))
    padded = quoted and '"' in chunk and f'{delimiter} "' in chunk
    return [] if padded or not pc.min(leading).as_py() else table.columns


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
    return len(row) == 1 < width and row[0].startswith("#")
