"""Text with spaces between its fields: word2vec, GloVe, NumPy's savetxt and TREC runs."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, filterfalse, islice, takewhile

from rankproof.contract import InvalidInput
from rankproof.files import names
from rankproof.files.batch import SAMPLE_ROWS, Batch, Scan
from rankproof.files.formats.delimited import read_delimited
from rankproof.files.formats.text import split_lines, text_chunks
from rankproof.files.formats.trec import is_trec, read_trec
from rankproof.files.layout import starts_with_ids
from rankproof.files.numerals import counts_up, is_number
from rankproof.files.options import ROW_NUMBERS

_SNIFFED = 1 << 12
_COMMENT = re.compile(r"#(?:[ \t]|.*[^0-9\s]\s*$)")
_FIELD = re.compile(r"[^ \t]+")  # A word may hold other white space, such as U+00A0.


def read_spaced(scan: Scan) -> Iterator[Batch]:
    chunks = text_chunks(scan.path)
    head = next(chunks, "")
    filled = filter(str.strip, split_lines(head))
    lines = islice(filterfalse(_COMMENT.match, filled), SAMPLE_ROWS)
    sample = [_FIELD.findall(line, 0, 1 << 20) for line in lines]
    role = scan.options.role
    if not sample:
        return
    has_header = names.key(sample[0][0]) in names.KNOWN and not is_trec(sample[0])
    if role == "results" and 2 * sum(map(is_trec, sample)) >= len(sample) and not has_header:
        yield from read_trec(chain([head], chunks))
    elif role in ("results", "log") or _is_table(head[:_SNIFFED], sample):
        yield from read_delimited(scan, "\t,;| ")
    else:
        yield from _read_words(chain([head], chunks), sample, scan)


def _is_table(head: str, sample: list[list[str]]) -> bool:
    """Spreadsheets save their tables as .txt too."""
    first, wider = sample[0], len(sample[min(1, len(sample) - 1)]) - len(sample[0])
    known = len(first) > 1 and names.key(first[0]) in names.KNOWN
    wordy = wider in (0, 1) and not any(map(is_number, first))
    named = wordy or (known and not is_number(first[-1]))
    numbered = first[known] == "0" and counts_up(first[known:]) and (known or wider == 1)
    commas = all(len(fields) > 1 and fields[-2].endswith(",") for fields in sample)
    spaced = sum(len(fields) > 1 and all(map(is_number, fields[1:][-2:])) for fields in sample)
    tabs = "\t" in head and " " not in head
    return named or numbered or commas or tabs or 2 * spaced < len(sample)


def _read_words(chunks: Iterator[str], sample: list[list[str]], scan: Scan) -> Iterator[Batch]:
    promised = _word2vec_header(sample)
    rows = [fields for fields in sample[bool(promised) :] if _is_row(fields)]
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
    labelled = bool(promised) or _has_words(rows, scan)
    dim = promised[1] if promised else width - labelled
    count, header_pending = 0, bool(promised)
    for chunk in chunks:
        lines = [line.strip(" ") for line in split_lines(chunk.replace("\t", " "))]
        lines = [line for line in lines if line.strip() and not _is_comment(line, labelled, dim)]
        lines = lines[header_pending:]
        count, header_pending = count + len(lines), False
        if labelled:
            pairs = [_split_word(line, dim) for line in lines]
            columns = {"id": [word for word, _ in pairs], "vector": [rest for _, rest in pairs]}
        else:
            columns = {"vector": lines}
        yield Batch(columns, len(lines), untyped=True, settled=True)
    if promised and count != promised[0]:
        raise InvalidInput(
            f": the header promises {promised[0]:,} vectors, but the file holds {count:,}."
        )


def _is_row(fields: list[str]) -> bool:
    return is_number(fields[-1])


def _is_comment(line: str, labelled: bool, dim: int) -> bool:
    """The word "#" has a vector too."""
    if line[0] != "#" or not labelled:
        return line[0] == "#"
    fields = line.split()
    return not is_number(fields[-1]) or (fields[0] == "#" and len(fields) != 1 + dim)


def _word2vec_header(sample: list[list[str]]) -> tuple[int, int] | None:
    """The count and dimension, unless the first line is as wide as the next, and so a vector."""
    first = sample[0]
    if len(first) != 2 or not all(map(str.isdecimal, first)):
        return None
    if len(sample) > 1 and len(sample[1]) == 2 and (first[1] != "1" or is_number(sample[1][0])):
        return None
    return int(first[0]), int(first[1])


def _has_words(rows: list[list[str]], scan: Scan) -> bool:
    if scan.options.id_column in (ROW_NUMBERS, "column1"):
        return scan.options.id_column == "column1" or not all(is_number(row[0]) for row in rows)
    return starts_with_ids([row[0] for row in rows], [cell for row in rows for cell in row[1:9]])


def _split_word(line: str, dim: int) -> tuple[str, str]:
    """Some of GloVe's words hold spaces, such as ". . ."."""
    word, _, rest = line.partition(" ")
    if is_number(rest.partition(" ")[0]):
        return word, rest
    fields = _FIELD.findall(line)
    more = len(list(takewhile(lambda field: not is_number(field), fields[1:-dim])))
    return " ".join(fields[: 1 + more]), " ".join(fields[1 + more :])
