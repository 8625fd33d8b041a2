"""A query's filter: {"column": value} or {"column": [values]}, all of which must hold."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import reduce
from itertools import chain, count, pairwise
from types import NoneType
from typing import Any

import numpy as np

from rankproof.contract import InvalidInput, describe_id
from rankproof.exact.scope import Rows

Filter = dict[str, Any]
Columns = dict[str, list[Any]]
_SCALARS = {str, int, float, bool, NoneType}
_NO_ROWS = np.empty(0, np.int64)


def as_filter(value: Any, where: str) -> Filter | None:
    """Validate a filter. An empty one is None."""
    if value is None:
        return None
    if not isinstance(value, Mapping):
        raise InvalidInput(f'{where}: a filter is an object, such as {{"tenant": "a"}}.')
    wanted: Filter = plain(value)
    for name, item in wanted.items():
        if any(isinstance(option, dict | list) for option in _options(item)):
            raise InvalidInput(
                f"{where}: the filter on {describe_id(name)} is neither a value nor a list of "
                "values. Operators are not supported."
            )
    return wanted or None


def plain(value: Any) -> Any:
    """A metadata value as JSON can hold it."""
    if type(value) in _SCALARS or (type(value) is list and set(map(type, value)) <= _SCALARS):
        return value
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    return list(map(plain, value)) if isinstance(value, list | tuple | set) else str(value)


def filter_key(wanted: Filter | None) -> tuple[tuple[str, frozenset[str]], ...]:
    """Equal for filters that mean the same."""
    return tuple(sorted((name, _keys(value)) for name, value in (wanted or {}).items()))


def by_filter(filters: list[Filter | None]) -> list[tuple[Filter | None, list[int]]]:
    """Each distinct filter, with the rows of the queries that carry it."""
    groups: dict[Any, tuple[Filter | None, list[int]]] = {}
    for query, wanted in enumerate(filters):
        groups.setdefault(filter_key(wanted) if wanted else (), (wanted, []))[1].append(query)
    return list(groups.values())


def filter_columns(filters: list[Filter | None]) -> list[str]:
    return sorted({name for wanted in filters for name in wanted or ()})


def no_column_error(name: str, columns: Iterable[str]) -> InvalidInput:
    return InvalidInput(
        f"A query filters on {describe_id(name)}, but the corpus has no such column. It has: "
        f"{', '.join(map(describe_id, sorted(columns))) or 'only ids and vectors'}."
    )


def passes(wanted: Filter | None, columns: Columns, row: int) -> bool:
    return all(_keys(value) & _keys(columns[name][row]) for name, value in (wanted or {}).items())


class RowFinder:
    """Finds the rows that pass a filter, in time that grows with their number."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._postings: dict[str, dict[str, list[Rows]]] = {}

    def rows(self, wanted: Filter) -> Rows:
        return reduce(np.intersect1d, (self._rows(*condition) for condition in wanted.items()))

    def _rows(self, name: str, value: Any) -> Rows:
        if name not in self._postings:
            self._postings[name] = _postings(self._columns.get(name, []))
        found = [rows for key in _keys(value) for rows in self._postings[name].get(key, ())]
        return found[0] if len(found) == 1 else np.unique(np.concatenate([_NO_ROWS, *found]))


def _postings(cells: list[Any]) -> dict[str, list[Rows]]:
    """For each key, the ascending rows of each value that has it."""
    rows = np.arange(len(cells))
    if not set(map(type, cells)) <= {str, int, NoneType}:  # True and 1 would be one value.
        keys = list(map(_keys, cells))
        rows, cells = rows.repeat(list(map(len, keys))), list(chain.from_iterable(keys))
    numbers = dict(zip(dict.fromkeys(cells), count()))
    numbered = np.fromiter(map(numbers.__getitem__, cells), np.int64, len(cells))
    rows, ends = rows[numbered.argsort(stable=True)], np.bincount(numbered).cumsum().tolist()
    postings = defaultdict(list)
    for value, (start, stop) in zip(numbers, pairwise([0, *ends]), strict=True):
        postings[_key(value)].append(rows[start:stop])
    return postings


def _options(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _keys(value: Any) -> frozenset[str]:
    return frozenset(map(_key, _options(value)))


def _key(value: Any) -> str:
    """Values are compared as text, since a CSV file can't tell 3 from "3"."""
    if value is None:
        return ""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return text.lower() if text in ("True", "TRUE", "False", "FALSE") else text
