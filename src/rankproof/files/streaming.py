"""Reading a corpus in blocks, in one process or on a cluster, with the ids of a whole read.

A cluster takes three steps: `survey_shard` on the workers, `plan_shards` on the client, and
`stream_shard` on the workers. `stream_vectors` needs a survey only when the first ids are text
that could be integers.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from rankproof.contract.ids import Id, repeated_id_error
from rankproof.files.batch import Batch, Scan
from rankproof.files.fingerprints import Fingerprints
from rankproof.files.formats import is_text, list_shards, read_batches
from rankproof.files.ids import Ids, IdType, Kind, batch_ids, id_type
from rankproof.files.options import BATCH_BYTES, DEFAULTS, ReadOptions, Skipped
from rankproof.files.pieces import Piece, SameDimension, layout_of, read_pieces
from rankproof.files.repeats import Ledger
from rankproof.files.sources import Source
from rankproof.files.table import VectorTable, join
from rankproof.files.vectors import no_vectors_error, with_id_remedy

BLOCK_BYTES = 64 << 20
_ID_BYTES = 100
"""What an id costs as a Python object, which is more than a short vector does."""


@dataclass
class Survey:
    """What one shard's ids are like."""

    path: str
    rows: int
    kinds: dict[Kind, str]
    fingerprints: Fingerprints


@dataclass(frozen=True)
class Shard:
    """All that a worker must know to give one shard's rows their final ids."""

    path: str
    start: int
    rows: int
    id_type: IdType


def stream_vectors(
    source: Source, options: ReadOptions = DEFAULTS, block_bytes: int = BLOCK_BYTES
) -> Iterator[VectorTable]:
    """`read_vectors` in blocks of about `block_bytes`. A repeated id is refused after the last."""
    paths = list_shards(source)
    ledger, dimension = Ledger(), SameDimension()
    kinds: dict[Kind, str] = {}
    start = kept = 0
    skipped: Skipped | None = None

    def tables(path: str) -> Iterator[VectorTable]:
        nonlocal start
        for piece in _bounded_pieces(path, options, block_bytes):
            if not kinds and piece.ids.kind in ("digits", "counter"):
                for batch, ids in _read_ids(paths, options):
                    kinds.setdefault(ids.kind, batch.place(0))
            kinds.setdefault(piece.ids.kind, piece.rest.place(0))
            dimension.check(piece)
            if (wanted := id_type(kinds)) != "rows":
                ledger.add(piece.ids.fingerprints(wanted))
            yield piece.table(start, wanted, options)
            start += piece.rest.size

    for path in paths:
        for block in _blocks(tables(path), block_bytes):
            kept += len(block)
            skipped = skipped or next(iter(block.skipped), None)
            yield block
    if not kept:
        raise no_vectors_error(source, skipped)
    _refuse_repeats(ledger, id_type(kinds), paths, id_type(kinds), options)


def survey_shard(path: str, options: ReadOptions = DEFAULTS) -> Survey:
    """Count a shard's rows and fingerprint its ids, reading no vectors where the format allows."""
    rows, prints = 0, [np.empty(0, np.uint64)]
    kinds: dict[Kind, str] = {}
    for batch, ids in _read_ids([path], options):
        rows += batch.size
        kinds.setdefault(ids.kind, batch.place(0))
        prints.append(ids.fingerprints("str"))  # Another shard may make them all text.
    return Survey(path, rows, kinds, np.concatenate(prints))


def plan_shards(surveys: Iterable[Survey], options: ReadOptions = DEFAULTS) -> list[Shard]:
    """Number the rows, settle the ids' type and refuse repeats. `surveys` are in shard order."""
    ledger, start = Ledger(), 0
    spans: list[tuple[str, int, int]] = []
    kinds: dict[Kind, str] = {}
    for survey in surveys:
        spans.append((survey.path, start, survey.rows))
        start += survey.rows
        kinds = survey.kinds | kinds
        ledger.add(survey.fingerprints)
    if not start:
        raise no_vectors_error(spans[0][0], None)
    wanted = id_type(kinds)
    _refuse_repeats(ledger, "str", [path for path, _, _ in spans], wanted, options)
    return [Shard(*span, wanted) for span in spans]


def stream_shard(
    shard: Shard, options: ReadOptions = DEFAULTS, block_bytes: int = BLOCK_BYTES
) -> Iterator[VectorTable]:
    """The blocks that `stream_vectors` would give for this shard."""
    tables = (
        piece.table(shard.start + piece.rest.start, shard.id_type, options)
        for piece in _bounded_pieces(shard.path, options, block_bytes)
    )
    return _blocks(tables, block_bytes)


def count_rows(source: Source, options: ReadOptions = DEFAULTS) -> int | None:
    """The rows of all the shards, if their headers tell."""
    rows = 0
    for path in list_shards(source):
        if is_text(path):
            return None
        first = next(read_batches(Scan(path, options, BATCH_BYTES, only=[])), Batch({}, 0, total=0))
        if first.total is None:
            return None
        rows += first.total
    return rows


def _bounded_pieces(path: str, options: ReadOptions, block_bytes: int) -> Iterator[Piece]:
    """A format's batches have sizes of their own, which may be above `block_bytes`."""
    for piece in read_pieces(Scan(path, options, block_bytes)):
        size = piece.rest.size
        row_bytes = max(piece.matrix[0].nbytes, _ID_BYTES if piece.ids.values else 1)
        step = max(1, block_bytes // row_bytes)
        if size <= step:
            yield piece
            continue
        for at in range(0, size, step):
            rows = slice(at, min(at + step, size))
            columns = {name: column[rows] for name, column in piece.rest.columns.items()}
            rest = replace(
                piece.rest, columns=columns, size=rows.stop - at, start=piece.rest.start + at
            )
            span = range(at, rows.stop) if piece.faults else ()
            faults = {row - at: piece.faults[row] for row in span if row in piece.faults}
            yield Piece(rest, piece.ids.part(rows), piece.matrix[rows], faults)


def _blocks(tables: Iterable[VectorTable], block_bytes: int) -> Iterator[VectorTable]:
    """Join small tables, since a search pays for each block."""
    pending: list[VectorTable] = []
    size = 0
    for table in tables:
        cost = max(table.vectors.nbytes, _ID_BYTES * table.count * (table.ids is not None))
        if table.other_columns[0].columns:  # Their size is unknown, but a batch's is bounded.
            cost = max(cost, min(BATCH_BYTES, block_bytes))
        if pending and size + cost > block_bytes:
            yield _taken(pending)
            size = 0
        pending.append(table)
        size += cost
        if size + cost > block_bytes:  # The next one won't fit, so don't wait for it.
            yield _taken(pending)
            size = 0
    if pending:
        yield _taken(pending)


def _taken(pending: list[VectorTable]) -> VectorTable:
    block = join(pending)
    pending.clear()
    return block


def _read_ids(paths: list[str], options: ReadOptions) -> Iterator[tuple[Batch, Ids]]:
    for path in paths:
        scan = Scan(path, options, BATCH_BYTES)
        if first := next(read_batches(scan), None):
            column = layout_of(first, scan).id
            for batch in read_batches(replace(scan, only=[column] if column else [])):
                yield batch, batch_ids(batch, column)


def _refuse_repeats(
    ledger: Ledger, printed_as: IdType, paths: list[str], wanted: IdType, options: ReadOptions
) -> None:
    """Settle the ledger's suspicions by looking at the ids themselves."""
    if wanted == "rows":
        return
    for suspects in ledger.suspects():
        places: dict[Id, str] = {}
        for batch, ids in _read_ids(paths, options):
            rows = np.flatnonzero(np.isin(ids.fingerprints(printed_as), suspects)).tolist()
            for row in rows:
                item = ids.as_type(wanted)[row]
                if item in places:
                    raise with_id_remedy(repeated_id_error(batch.place(row), item, places[item]))
                places[item] = batch.place(row)
