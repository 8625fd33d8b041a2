"""Which columns of a corpus or of queries hold the ids and the vectors."""

import re
from collections import defaultdict
from itertools import pairwise
from string import ascii_lowercase
from typing import Any, NamedTuple

from rankproof.contract import InvalidInput
from rankproof.files import names
from rankproof.files.batch import INDEX, INDEXES, Batch
from rankproof.files.numerals import (
    is_bare_list,
    is_number,
    is_whole,
    looks_like_vector,
    parse_number,
    ungrouped,
)
from rankproof.files.options import ROW_NUMBERS, ReadOptions

_ENDS_IN_ID = re.compile(r".*(?:[\W_][iI][dD]|[a-z]I[dD])")
_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})\W?")
_MANY = 8


class Layout(NamedTuple):
    id: str | None
    vector: list[str]
    """One column of vectors, or a column for each dimension."""


def find_layout(batch: Batch, options: ReadOptions) -> Layout:
    """Decided on a file's first batch. Errors leave out the file's name."""
    columns = list(batch.columns)
    numbered = options.id_column == ROW_NUMBERS and ROW_NUMBERS not in columns
    if batch.settled:
        return Layout("id" if "id" in columns and not numbered else None, ["vector"])
    vector = names.asked(columns, options.vector_column, "--vector-column", options.role)
    if len(vector) > 1:  # A pattern such as '*' doesn't make a dimension of the ids.
        usual = frozenset().union(*names.IDS[options.role])
        vector = [name for name in vector if name not in INDEXES and names.key(name) not in usual]
    asked = [] if numbered else names.asked(columns, options.id_column, "--id-column", options.role)
    others = [name for name in columns if name not in vector]
    id_column = asked[0] if asked else None if numbered else _id_column(batch, others, options)
    indexes = {id_column, INDEX, *(name for name in columns[:3] if name.startswith("Unnamed: "))}
    rest = [name for name in vector or columns if name not in indexes]
    return Layout(id_column, rest if vector and rest else _vector_columns(batch, rest))


def _id_column(batch: Batch, columns: list[str], options: ReadOptions) -> str | None:
    if batch.headerless:
        first, *rest = batch.columns
        if first not in columns:  # A pattern took in every column, but words can't be a dimension.
            return (
                None if _is_numeric(batch, first) or holds_vectors(batch.sample(first)) else first
            )
        if not rest or holds_vectors(batch.sample(first)):
            return None
        beside = [cell for name in rest[:8] for cell in batch.sample(name)]
        apart = options.vector_column or any(map(holds_vectors, map(batch.sample, rest[:8])))
        return first if apart or starts_with_ids(batch.sample(first), beside) else None
    if usual := names.find(columns, *names.IDS[options.role], flag="--id-column"):
        return usual
    # Beside `object`, `index` counts within one OpenAI response.
    usable = [INDEX] if "object" in columns else INDEXES
    index = next((name for name in usable if name in columns), None)
    if index and not all(is_whole(str(label)) for label in batch.sample(index)):
        return index
    if suffixed := list(filter(_ENDS_IN_ID.fullmatch, columns)):
        return names.only(suffixed, "--id-column")
    return names.find(columns, names.NAMES, flag="--id-column") or index


def starts_with_ids(first: list[str], beside: list[str]) -> bool:
    """Whether, with no header, the first column holds ids. `beside` are cells of the others."""
    if len(first) >= _MANY and all(is_number(c) and parse_number(c).is_integer() for c in first):
        # savetxt writes even ids as 1.000e+00.
        first, beside = ([_shortened(cell) for cell in cells] for cells in (first, beside))
    if 2 * sum(is_number(cell) and not is_whole(cell) for cell in first) > len(first):
        return False  # Any text among these fractions is a bad value.
    if not all(is_number(cell) and not re.match(r"\s*0[0-9]", cell) for cell in first):
        return True
    if not all(map(is_whole, first)) or len(set(first)) < len(first):
        return False
    counting = len(first) > 2 and all(int(b) - int(a) == 1 for a, b in pairwise(first))
    if counting or (len(first) > 1 and not any(map(is_whole, beside))):
        raise InvalidInput(
            ": there is no header, and the first column's integers could be ids or a dimension. "
            f"Pass --id-column column1 if they are ids, or --id-column '{ROW_NUMBERS}' if not."
        )
    return False


def _shortened(cell: str) -> str:
    return f"{parse_number(cell):.17g}" if is_number(cell) and not is_whole(cell) else cell


def _vector_columns(batch: Batch, columns: list[str]) -> list[str]:
    if usual := names.find(columns, names.VECTORS, flag="--vector-column"):
        return [usual]
    spread = list(numbered_families(batch, columns).values())
    if batch.headerless and spread and not any(map(holds_vectors, map(batch.sample, columns))):
        return spread[0]
    members = {name for family in spread for name in family}
    others = [name for name in columns if name not in members or batch.headerless]
    packed = [name for name in others if holds_vectors(batch.sample(name))]
    if packed and (not spread or batch.headerless):
        return [names.find(packed, names.VECTOR_ALIASES) or names.only(packed, "--vector-column")]
    if len(spread) == 1 and not packed:
        return spread[0]
    numeric = [name for name in columns if _is_numeric(batch, name)]
    letters = [name for name in columns if len(name) == 1]  # Such as x, y, z.
    if batch.headerless and numeric == columns:
        return numeric
    in_a_run = "".join(sorted(map(str.lower, letters))) in ascii_lowercase
    if (
        numeric
        and set(numeric) <= set(letters)
        and in_a_run
        and (letters[1:] or letters == columns)
    ):
        return letters
    if not numeric and (alias := names.find(columns, names.VECTOR_ALIASES)):
        return [alias]
    doubt = "it isn't clear which are the vector's" if numeric else "none holds vectors"
    raise InvalidInput(
        f": of its columns ({names.listed(batch.columns)}), {doubt}. "
        "Name them with --vector-column, as NAME, 'PREFIX*' or FIRST:LAST."
    )


def numbered_families(batch: Batch, columns: list[str]) -> dict[str, list[str]]:
    """Numeric columns such as d0, d1, d2, by their stem, and in the order of their numbers."""
    families = defaultdict(list)
    for name in columns:
        if match := _NUMBERED.fullmatch(name):
            families[match[1].casefold()].append((int(match[2]), name))
        elif f"{name}.1" in batch.columns:  # pandas' names for columns that had the same one.
            families[f"{name.casefold()}."].append((0, name))
    return {
        stem: [name for _, name in sorted(family)]
        for stem, family in families.items()
        if len(family) > 1 and any(_is_numeric(batch, name) for _, name in family[:2])
    }


def holds_vectors(sample: list[Any]) -> bool:
    return 2 * sum(looks_like_vector(cell) or is_bare_list(cell) for cell in sample) > len(sample)


def _is_numeric(batch: Batch, name: str) -> bool:
    sample = batch.sample(name)
    numbers = (
        is_number(ungrouped(c)) if isinstance(c, str) else type(c) in (int, float) for c in sample
    )
    return bool(sample) and 2 * sum(numbers) >= len(sample)
