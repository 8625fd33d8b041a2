"""The vectors of `--data`."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from rankproof.checks.plan import UserData
from rankproof.checks.report import Settings
from rankproof.contract import InvalidInput, Request, as_matrix, check_values
from rankproof.engines import Capability, Traits


def load_data(
    source: Any, reading: Mapping[str, Any], traits: Traits, settings: Settings
) -> UserData | None:
    """`source` is a file, a folder, a glob or an array."""
    if source is None:
        if settings.threshold is not None or settings.k != Settings().k:
            raise InvalidInput(
                "k and threshold are for the searches of --data, and none was given."
            )
        return None
    request = Request(traits.metric, settings.k, settings.threshold)
    if request.threshold is not None and Capability.THRESHOLD not in traits.capabilities:
        raise InvalidInput(f"threshold: {traits.name} takes none.")
    if isinstance(source, str | os.PathLike):
        from rankproof.files import ReadOptions, read_vectors

        table = read_vectors(os.fspath(source), ReadOptions(metric=traits.metric, **reading))
        vectors, rows = table.vectors, np.asarray(table.rows()).tolist()
    else:
        vectors = as_matrix(source)
        check_values(vectors, traits.metric)
        rows = list(range(len(vectors)))
    if not len(vectors):
        raise InvalidInput("data: it holds no vectors.")
    if traits.dim not in (None, vectors.shape[1]):
        raise InvalidInput(
            f"data: its dimension is {vectors.shape[1]:,}, and the engine's is {traits.dim:,}."
        )
    if vectors.dtype.kind != "f" or vectors.dtype.itemsize < 4:
        vectors = vectors.astype(np.float32 if vectors.dtype.itemsize < 4 else np.float64)
    return UserData(vectors, rows, request.k, request.threshold)
