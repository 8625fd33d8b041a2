"""Probes of what an engine does with ties and with zero vectors."""

import numpy as np

from rankproof.formulas.behaviour import zero_outcome
from rankproof.formulas.expressions import Expr
from rankproof.formulas.live.designs import Designer
from rankproof.formulas.live.recorder import Batch, ReadOnlyRecorder, Recorder
from rankproof.formulas.precision import Precision
from rankproof.formulas.results import Ties, ZeroVector
from rankproof.formulas.table import Table

_TIED_NUMBERS = (5, 2, 8, 0, 9, 3, 7, 1, 6, 4)


def tie_order(recorder: Recorder, designer: Designer) -> Ties | None:
    """Copies of one vector go in with their ids out of order."""
    numbers = _TIED_NUMBERS[: recorder.width]
    if isinstance(recorder, ReadOnlyRecorder) or len(numbers) < 4:
        return None
    # With so few bits every sum is exact, in whatever order it is taken.
    query, vector = np.zeros((2, recorder.dim))
    query[:4], vector[:4] = 0.5, [0.5, 0.5, 0.5, -0.5][: recorder.dim]
    metadata = designer.metadata(1)
    batch = Batch(
        query[None], np.tile(vector, (len(numbers), 1)), metadata and metadata * len(numbers)
    )
    answers = recorder.search(batch, numbers)
    if not answers or answers[0] is None or len(answers[0]) < 4:
        return None
    returned = [position for position, _ in answers[0]]
    by_id = sorted(returned, key=numbers.__getitem__)
    orders: dict[Ties, list[int]] = {
        "input order": sorted(returned),
        "reverse input order": sorted(returned, reverse=True),
        "ascending id": by_id,
        "descending id": by_id[::-1],
    }
    return next((name for name, order in orders.items() if order == returned), "no order")


def zero_vectors(
    recorder: Recorder, designer: Designer, expr: Expr, precision: Precision | None
) -> tuple[ZeroVector | None, ZeroVector | None]:
    """What becomes of a zero query, and of a zero candidate."""
    plain = designer.survey(2, min(6, recorder.width))
    with_zero = Batch(plain.queries, plain.candidates.copy(), plain.metadata)
    with_zero.candidates[0] = 0
    zero_query = Batch(0 * plain.queries[:1], plain.candidates, plain.metadata)
    of_query = _outcome(recorder, zero_query, expr, precision)
    if isinstance(recorder, ReadOnlyRecorder):
        return of_query, None
    return of_query, _outcome(recorder, with_zero, expr, precision)


def _outcome(
    recorder: Recorder, batch: Batch, expr: Expr, precision: Precision | None
) -> ZeroVector | None:
    if recorder.calls_left < recorder.cost(batch):
        return None
    answers = list(recorder.answers(batch))
    if not answers:
        return ZeroVector("refused")
    rows = [(query, piece, *hit) for query, piece, hits in answers for hit in hits]
    zeros = [
        at
        for at, (q, piece, i, _) in enumerate(rows)
        if not (q.any() and piece.candidates[i].any())
    ]
    if not zeros:
        return ZeroVector("dropped")
    table = Table.of(
        np.array([query for query, *_ in rows]),
        np.array([piece.candidates[at] for _, piece, at, _ in rows]),
        np.array([score for *_, score in rows]),
        [piece.metadata[at] if piece.metadata else {} for _, piece, at, _ in rows],
    )
    return zero_outcome(expr, table.take(np.array(zeros)), precision)
