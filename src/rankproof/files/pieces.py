"""From one file's batches to validated vectors."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rankproof.contract import InvalidInput, Matrix, as_matrix, invalid_rows, value_error
from rankproof.files.batch import Batch, Scan
from rankproof.files.formats import read_batches
from rankproof.files.ids import IdType, Kind, as_type, batch_ids
from rankproof.files.layout import Layout, find_layout
from rankproof.files.matrices import Faults, to_matrix
from rankproof.files.numerals import Elided
from rankproof.files.options import ReadOptions, Skipped
from rankproof.files.sources import explained
from rankproof.files.table import VectorTable

_REMEDY = "Fix the source, or pass --skip-invalid to leave such rows out."


@dataclass
class Piece:
    """A batch whose vectors are checked, but whose ids still wait for their type."""

    rest: Batch
    ids: list[Any]
    kind: Kind
    matrix: Matrix
    faults: Faults

    def table(self, start: int, id_type: IdType, options: ReadOptions) -> VectorTable:
        """`start` is the number of the first row, counting earlier shards."""
        numbered = id_type == "rows"
        ids = None if numbered else as_type(self.ids, id_type)
        table = VectorTable(self.matrix, ids, [], start, numbered, None, [self.rest])
        if not self.faults:
            return table
        for row, fault in sorted(self.faults.items()):
            item_id = start + row if ids is None else ids[row]
            message = self.rest.place(row, item_id) + fault.args[0]
            table.skipped.append(Skipped(self.rest.file, self.rest.start + row, item_id, message))
            if options.on_skip:
                options.on_skip(table.skipped[-1])
        table.kept = np.delete(np.arange(self.rest.size), list(self.faults))
        table.vectors = self.matrix[table.kept]
        table.ids = table.rows().tolist() if ids is None else [ids[row] for row in table.kept]
        return table


def layout_of(batch: Batch, scan: Scan) -> Layout:
    with explained(scan.path):
        return find_layout(batch, scan.options)


def read_pieces(scan: Scan) -> Iterator[Piece]:
    options = scan.options
    layout: Layout | None = None
    dim: int | None = None
    for batch in read_batches(scan):
        layout = layout or layout_of(batch, scan)
        ids, kind = batch_ids(batch, layout.id)
        matrix, faults = to_matrix(batch, layout.vector, dim, options.max_dim)
        if len(faults) < batch.size:
            matrix = as_matrix(matrix, batch.place, max_dim=options.max_dim)
            dim = matrix.shape[1]
            if not options.keep_invalid:
                for row in invalid_rows(matrix, options.metric).tolist():
                    faults.setdefault(row, value_error(matrix[row], ""))
        refuse_faults(faults, batch, ids, options)
        used = {layout.id, *layout.vector}
        rest = {name: column for name, column in batch.columns.items() if name not in used}
        yield Piece(replace(batch, columns=rest), ids, kind, matrix, faults)


def refuse_faults(faults: Faults, batch: Batch, ids: list[Any], options: ReadOptions) -> None:
    """Raise the first fault, unless its row may be skipped."""
    fatal = [row for row in faults if not options.skip_invalid or isinstance(faults[row], Elided)]
    if fatal:
        row, others = min(fatal), len(fatal) - 1
        message = batch.place(row, ids[row] if ids else None) + faults[row].args[0]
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
