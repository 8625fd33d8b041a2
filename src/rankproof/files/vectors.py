"""Reading a whole corpus, or all the queries."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate

import numpy as np

from rankproof.contract import InvalidInput, as_ids
from rankproof.files.batch import Scan
from rankproof.files.formats import list_shards
from rankproof.files.ids import IdType, Kind, id_type
from rankproof.files.options import DEFAULTS, ROW_NUMBERS, ReadOptions, Skipped
from rankproof.files.pieces import Piece, SameDimension, read_pieces
from rankproof.files.sources import Source, shown
from rankproof.files.table import GrowingMatrix, VectorTable, join


def read_vectors(source: Source, options: ReadOptions = DEFAULTS) -> VectorTable:
    """The validated vectors of a file, folder, glob or URL, memory-mapped where possible."""
    shards = list_shards(source)
    pieces = (piece for path in shards for piece in read_pieces(Scan(path, options)))
    return gather(pieces, source, options)


def gather(
    stream: Iterable[Piece], source: Source, options: ReadOptions, *, unique: bool = True
) -> VectorTable:
    """All the pieces of a source as one table, once the type of their ids is known."""
    pieces, dimension, vectors = [], SameDimension(), GrowingMatrix()
    kinds: dict[Kind, str] = {}
    for piece in stream:
        dimension.check(piece)
        kinds.setdefault(piece.ids.kind, piece.rest.place(0))
        if len(part := piece.take_vectors()):
            vectors.add(part, piece.rest.total or piece.rest.likely_total)
        pieces.append(piece)
    if not pieces:
        raise no_vectors_error(source, None)
    wanted = id_type(kinds)
    starts = list(accumulate((piece.rest.size for piece in pieces), initial=0))
    if unique and wanted != "rows":
        _check_unique(pieces, wanted, starts)
    table = join([p.table(at, wanted, options) for p, at in zip(pieces, starts, strict=False)])
    if not len(table):
        raise no_vectors_error(source, table.skipped[0])
    table.vectors = vectors.finish()
    return table


def read_queries(source: Source, options: ReadOptions = DEFAULTS) -> VectorTable:
    """As `read_vectors`, but from a file that holds both, the queries."""
    return read_vectors(source, replace(options, role="queries"))


def _check_unique(pieces: list[Piece], wanted: IdType, starts: list[int]) -> None:
    def place(row: int) -> str:
        at = bisect_right(starts, row) - 1
        return pieces[at].rest.place(row - starts[at])

    prints = np.concatenate([piece.ids.fingerprints(wanted) for piece in pieces])
    prints.sort()
    if (prints[1:] == prints[:-1]).any():
        try:
            as_ids([item for piece in pieces for item in piece.ids.values], place)
        except InvalidInput as error:
            raise with_id_remedy(error) from None


def with_id_remedy(error: InvalidInput) -> InvalidInput:
    return InvalidInput(
        f"{error.args[0]} If they are in another column, pass --id-column NAME, or "
        f"--id-column '{ROW_NUMBERS}' for row numbers.",
        error.rule,
    )


def no_vectors_error(source: Source, skipped: Skipped | None) -> InvalidInput:
    cause = f"every row is invalid. The first: {skipped}" if skipped else "it holds no vectors."
    return InvalidInput(f"{shown(str(source))}: {cause}")
