"""The memory that one scan works in. The scan allocates none, so a search can reuse it."""

from typing import NamedTuple

import numpy as np

from rankproof.exact.kernels.encoding import Panels
from rankproof.exact.kernels.lanes import WIDTH, Array
from rankproof.exact.kernels.tile import PANEL, TILE_ROWS

STATE = np.dtype(
    [(name, np.float64) for name in ("constant", "slack", "factor", "coded_length")]
    + [(name, np.float64) for name in ("kth_score", "kth_lower", "cut")]
    + [(name, np.int64) for name in ("exponent", "waiting", "lowers", "hits", "ranked", "support")]
)


class Workspace(NamedTuple):
    """Most arrays have a row per query. `tile` and `waiting.Job` say what they hold."""

    k: int
    digits: int
    queries: Array
    states: Array
    centred: Array
    coded: Array
    supports: Array
    words: Array
    weights: Array
    cuts: Array
    uppers: Array
    masks: Array
    waiting_rows: Array
    waiting_uppers: Array
    lowers: Array
    bests: Array
    """A bound for each listed row."""
    hit_rows: Array
    hit_scores: Array
    """These two have an equal share for each query, and one more for sorting."""


def new_workspace(
    panels: Panels, shape: tuple[int, int], k: int, digits: int, room: int, listed: int
) -> Workspace:
    """For queries of that `shape`, each with `room` for waiting items, or for the `listed` ones."""
    count, dim = shape
    padded, waiting = count + TILE_ROWS, (count, max(room, listed) + PANEL)
    hits = (count + 1) * (k + k // 4 + 1)
    return Workspace(
        k,
        digits,
        queries=np.empty(shape),
        states=np.zeros(count, STATE),
        centred=np.empty(dim + -dim % WIDTH),
        coded=np.empty((count, WIDTH * panels.finer.shape[1])),
        supports=np.empty((count, panels.occupied.shape[1] // 4), np.int32),
        words=np.zeros((padded, 2, panels.words.shape[1] + 1), np.int32),
        weights=np.zeros((padded, panels.terms.shape[1]), np.float32),
        cuts=np.zeros(padded, np.float32),
        uppers=np.empty((TILE_ROWS, PANEL), np.float32),
        masks=np.empty(TILE_ROWS, np.int64),
        waiting_rows=np.empty(waiting, np.int64),
        waiting_uppers=np.empty(waiting, np.float32),
        lowers=np.empty((count, k + k // 2 + 8 + PANEL), np.float32),
        bests=np.empty(listed),
        hit_rows=np.empty(hits, np.int64),
        hit_scores=np.empty(hits),
    )
