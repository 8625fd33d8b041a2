"""From one file's batches to validated vectors."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankproof.contract import InvalidInput, Matrix, Metric, as_matrix, invalid_rows, value_error
from rankproof.files.batch import Batch, Scan
from rankproof.files.formats import is_parsed, read_batches
from rankproof.files.ids import Ids, IdType, batch_ids
from rankproof.files.layout import Layout, find_layout
from rankproof.files.matrices import Faults, to_matrix
from rankproof.files.numerals import Elided
from rankproof.files.options import ReadOptions, Skipped
from rankproof.files.sources import explained
from rankproof.files.table import VectorTable
from rankproof.files.threads import map_ahead

_TOTALS = ("total", "totals", "grand total", "sum")
_REMEDY = "Fix the source, or pass --skip-invalid to leave such rows out."


@dataclass
class Piece:
    """A batch whose vectors are checked, but whose ids still wait for their type."""

    rest: Batch
    ids: Ids
    matrix: Matrix
    faults: Faults

    def kept(self) -> NDArray[np.intp]:
        return np.delete(np.arange(self.rest.size), list(self.faults))

    def take_vectors(self) -> Matrix:
        """Hand over the valid rows, and keep only their number."""
        matrix, self.matrix = self.matrix, np.empty((self.rest.size, 0))
        return matrix[self.kept()] if self.faults else matrix

    def table(self, start: int, id_type: IdType, options: ReadOptions) -> VectorTable:
        """`start` is the number of the first row, counting earlier shards."""
        numbered = id_type == "rows"
        ids = None if numbered else self.ids.as_type(id_type)
        table = VectorTable(self.matrix, ids, [], start, numbered, None, [self.rest])
        if not self.faults:
            return table
        for row, fault in sorted(self.faults.items()):
            item_id = start + row if ids is None else ids[row]
            message = self.rest.place(row, item_id) + fault.args[0]
            table.skipped.append(Skipped(self.rest.file, self.rest.start + row, item_id, message))
            if options.on_skip:
                options.on_skip(table.skipped[-1])
        table.kept = self.kept()
        table.vectors = self.matrix[table.kept]
        table.ids = table.rows().tolist() if ids is None else [ids[row] for row in table.kept]
        return table


def layout_of(batch: Batch, scan: Scan) -> Layout:
    with explained(scan.path):
        return find_layout(batch, scan.options)


def read_pieces(scan: Scan) -> Iterator[Piece]:
    batches = read_batches(scan)
    layout = None
    for batch in batches:
        layout = layout or layout_of(batch, scan)
        piece = _piece(batch, layout, None, scan.options)
        dim = piece.matrix.shape[1] if len(piece.faults) < batch.size else None
        yield piece
        if dim:
            convert = partial(_piece, layout=layout, dim=dim, options=scan.options)
            del piece, batch
            yield from map_ahead(convert, batches, scan.threads() if is_parsed(scan.path) else 0)


def _piece(batch: Batch, layout: Layout, dim: int | None, options: ReadOptions) -> Piece:
    ids = batch_ids(batch, layout.id)
    matrix, faults = to_matrix(batch, layout.vector, dim, options.max_dim)
    if len(faults) < batch.size:
        matrix = as_matrix(matrix, batch.place, max_dim=options.max_dim)
        if not options.keep_invalid:
            note_invalid(matrix, options.metric, faults)
    refuse_faults(faults, batch, ids, options)
    if batch.untyped and len(layout.vector) > 1 and ids.values:
        _refuse_totals(batch, ids.values[-1], matrix)
    return Piece(batch.without({layout.id, *layout.vector}), ids, matrix, faults)


def note_invalid(matrix: Matrix, metric: Metric, faults: Faults) -> None:
    if matrix.shape[1] < 8 and np.isfinite(matrix).all() and matrix[:, 0].all():
        return  # Going row by row is slow when rows are short.
    for row in invalid_rows(matrix, metric).tolist():
        faults.setdefault(row, value_error(matrix[row], ""))


def _refuse_totals(batch: Batch, last_id: Any, matrix: Matrix) -> None:
    """A spreadsheet's line of totals would pass for a vector."""
    if str(last_id).casefold().rstrip(":") in _TOTALS and len(matrix) > 1:
        with np.errstate(all="ignore"):
            is_sum = np.allclose(matrix[:-1].sum(axis=0), matrix[-1], rtol=1e-3, atol=0.01)
        if is_sum:
            raise InvalidInput(
                f"{batch.place(batch.size - 1, last_id)}: it is the sum of the rows above it, and "
                "not an item. Delete the row."
            )


def refuse_faults(faults: Faults, batch: Batch, ids: Ids, options: ReadOptions) -> None:
    """Raise the first fault, unless its row may be skipped."""
    fatal = [row for row in faults if not options.skip_invalid or isinstance(faults[row], Elided)]
    if fatal:
        row, others = min(fatal), len(fatal) - 1
        message = batch.place(row, ids.values[row] if ids.values else None) + faults[row].args[0]
        if not isinstance(faults[row], Elided):
            more = f" At least {others:,} more {'row is' if others == 1 else 'rows are'} invalid."
            message += f"{more if others else ''} {_REMEDY}"
        raise InvalidInput(message, faults[row].rule)


class SameDimension:
    """Holds the shards of a source to one dimension, which skipping rows can't mend."""

    def __init__(self) -> None:
        self.first: tuple[int, str] | None = None

    def check(self, piece: Piece) -> None:
        if len(piece.faults) < piece.rest.size:
            dim, file = self.first = self.first or (piece.matrix.shape[1], piece.rest.file)
            if piece.matrix.shape[1] != dim:
                raise InvalidInput(
                    f"{piece.rest.file}: its vectors have dimension {piece.matrix.shape[1]:,}, "
                    f"but those of {file} have {dim:,}.",
                    1,
                )
