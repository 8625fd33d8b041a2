"""What the guard knows of an engine's rows, and the door through which they are written."""

from collections.abc import Collection, Iterable, Mapping
from itertools import islice
from typing import Any

import numpy as np

from rankproof.contract import (
    Id,
    InvalidInput,
    Matrix,
    SetupError,
    as_ids,
    as_matrix,
    check_values,
    describe_id,
    split_items,
    unit_rows,
)
from rankproof.contract.ids import Place, mixed_ids_error
from rankproof.contract.items import item_place
from rankproof.engines.protocol import Store
from rankproof.engines.traits import Capability, Traits
from rankproof.judging.tolerance import lengths

_BLOCK = 4096
# Lengths whose products stay clear of overflow and underflow, in each number format.
_SAFE_LENGTHS = {"float64": (2.0**-400, 2.0**400), "float16": (2.0**-6, 2.0**7)}
_SAFE_IN_FLOAT32 = (2.0**-40, 2.0**40)
_SHORTEST_UNDER_COSINE = 2.0**-7  # Engines mistake shorter vectors for zero, or add an epsilon.
_RESCAN = "Call scan(), and write only through the guard."


class Rows:
    """With `fetch`, vectors stay in the engine alone. Without it, the guard keeps a copy."""

    def __init__(self, store: Store, traits: Traits, dim: int | None) -> None:
        self._store, self._traits = store, traits
        self.dim = dim
        self.keeps_copy = Capability.FETCH not in traits.capabilities
        self.longest = 1.0 if traits.metric == "cosine" else 0.0
        self.known: dict[Id, Any] | None = {}
        """Every id, and its vector if a copy is kept. None if the scan was waived."""

    def waive_scan(self) -> None:
        if self.keeps_copy or self._traits.metric != "cosine":
            raise SetupError(
                "scan=False needs an engine that can fetch vectors, under cosine. Otherwise the "
                "guard has to learn the vectors or their lengths from a scan."
            )
        self.known = None

    def scan(self) -> int:
        """Validate every stored row, and return their count. Nothing is written."""
        if Capability.READ not in self._traits.capabilities:
            raise SetupError(
                f"{self._traits.name} holds rows that the guard didn't write, and has no read() "
                "with which to validate them. Add one, or write them again through a new guard."
            )
        found: dict[Id, Any] = {}
        stored = iter(self._store.read())
        while block := list(islice(stored, _BLOCK)):
            ids = as_ids([item[0] for item in block], lambda _: "a stored row", unique=False)
            matrix = self._validated_as_stored(ids, [item[1] for item in block])
            for item_id, vector in zip(ids, self._kept(matrix), strict=True):
                if item_id in found:
                    raise InvalidInput(f"The id {describe_id(item_id)} is stored twice.", 4)
                found[item_id] = vector
        as_ids(found, lambda _: "a stored row")
        self.known = found
        return len(found)

    def upsert(self, items: Any) -> None:
        extras: list[Any] = []
        if Capability.METADATA in self._traits.capabilities and not isinstance(items, Mapping):
            items = list(items)
            items, extras = [item[:2] for item in items], [item[2:] for item in items]
        ids, vectors = split_items(items)
        place = item_place(ids)
        matrix = as_matrix(vectors, place, dim=self.dim, max_dim=self._traits.max_dim)
        check_values(matrix, self._traits.metric, place)
        if not ids:
            return
        self._check_ids(ids)
        if self._traits.metric == "cosine":
            blocks = (matrix[start : start + _BLOCK] for start in range(0, len(ids), _BLOCK))
            sent: Any = [row for block in blocks for row in unit_rows(block)]
        else:
            self.longest = max(self.longest, self.check_lengths(matrix, place))
            sent = matrix.astype(np.float64)
        rows = zip(ids, sent, extras or [()] * len(ids), strict=True)
        self._store.upsert([(item_id, vector, *extra) for item_id, vector, extra in rows])
        self.dim = matrix.shape[1]
        if self.known is not None:
            self.known.update(zip(ids, self._kept(matrix), strict=True))

    def delete(self, ids: Iterable[Id]) -> None:
        gone = list(dict.fromkeys(as_ids(ids, unique=False)))
        if gone:
            self._store.delete(gone)
        if self.known is not None:
            for item_id in gone:
                self.known.pop(item_id, None)

    def among(self, ids: Iterable[Id]) -> list[Id]:
        """Those of `ids` that may be stored, once each."""
        distinct = dict.fromkeys(as_ids(ids, unique=False))
        return [item_id for item_id in distinct if self.known is None or item_id in self.known]

    def vectors(self, ids: Collection[Id]) -> tuple[list[Id], Matrix]:
        """The rows as stored. One that was deleted a moment ago is left out."""
        known = self.known
        for item_id in ids:
            if known is not None and item_id not in known:
                raise InvalidInput(
                    f"{self._traits.name} returned the id {describe_id(item_id)}, which the guard "
                    f"has not validated. {_RESCAN}"
                )
        if self.keeps_copy and known is not None:
            return list(ids), np.array([known[i] for i in ids]).reshape(len(ids), self.dim or 1)
        stored = {item[0]: item[1] for item in self._store.fetch(list(ids))} if ids else {}
        return list(stored), self._validated_as_stored(list(stored), list(stored.values()))

    def check_lengths(self, matrix: Matrix, place: Place) -> float:
        """Refuse what the engine's arithmetic can't be trusted with. Returns the longest length."""
        low, high = _SAFE_LENGTHS.get(str(self._traits.precision), _SAFE_IN_FLOAT32)
        is_cosine = self._traits.metric == "cosine"
        if is_cosine:
            low = max(low, _SHORTEST_UNDER_COSINE)
        sizes = lengths(matrix)
        for row in np.flatnonzero((sizes > 0) & ((sizes < low) | (sizes > high)))[:1].tolist():
            remedy = "Write it again through a guard." if is_cosine else "Rescale the vectors."
            raise InvalidInput(
                f"{place(row)}: its length, {sizes[row]:.3g}, is outside {low:.3g} to {high:.3g}, "
                f"where {self._traits.name} can be relied on to rank it. {remedy}",
                8,
            )
        return float(sizes.max(initial=0))

    def _validated_as_stored(self, ids: list[Id], vectors: list[Any]) -> Matrix:
        def place(row: int) -> str:
            return f"the stored row with id {describe_id(ids[row])}"

        matrix = as_matrix(vectors, place, dim=self.dim, max_dim=self._traits.max_dim)
        check_values(matrix, self._traits.metric, place)
        self.longest = max(self.longest, self.check_lengths(matrix, place))
        self.dim = matrix.shape[1] or None
        return matrix

    def _check_ids(self, ids: list[Id]) -> None:
        other = next(iter(self.known or ids))
        if type(ids[0]) is not type(other):
            raise mixed_ids_error("row 0", ids[0], other)
        if self._traits.id_type == "int" and (isinstance(ids[0], str) or -1 in ids):
            raise InvalidInput(
                f"{self._traits.name} takes integer ids, other than -1, which engines pad with.", 4
            )

    def _kept(self, matrix: Matrix) -> Iterable[Any]:
        return matrix if self.keeps_copy else [None] * len(matrix)
