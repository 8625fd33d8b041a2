"""What a search needs to know beyond its queries and its request."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.int64]
Progress = Callable[[int, int], None]
"""Called with the work done so far, and the total."""


class Scope(NamedTuple):
    id_ranks: Rows | None = None
    """Ascends with each row's id. None if the ids are the row numbers."""
    rows: Rows | None = None
    """The rows that may be hits, ascending and without repeats. None for all."""
    kth_scores: NDArray[np.float64] | None = None
    """Per query, the signed score of the k-th hit found elsewhere. Worse hits may be left out."""
    progress: Progress | None = None

    def for_rows(self, chosen: Rows) -> "Scope":
        """The scope of a search of all of a copy of those rows."""
        ranks = None if self.id_ranks is None else self.id_ranks[chosen]
        return self._replace(id_ranks=ranks, rows=None)

    def for_queries(self, chosen: Rows) -> "Scope":
        known = None if self.kth_scores is None else self.kth_scores[chosen]
        return self._replace(kth_scores=known)
