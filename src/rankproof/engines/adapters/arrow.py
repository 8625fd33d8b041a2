"""Rows to and from Arrow, for the engines that speak it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow.compute import list_value_length

from rankproof.engines.protocol import Item


def as_table(ids: Sequence[str], vectors: Any) -> Any:
    cells = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    return pa.table({"id": pa.array(ids, pa.string()), "vector": cells})


def items_of(batch: Any, fields: Sequence[str] | None) -> Iterator[Item]:
    """The rows that have a vector. Its columns are the id, the vector and any `fields`."""
    batch = batch.filter(batch[1].is_valid())
    cells = batch[1].flatten().to_numpy(zero_copy_only=False)
    parts = [batch[0].to_pylist(), np.split(cells, np.cumsum(list_value_length(batch[1])))[:-1]]
    if fields is not None:
        parts.append(batch.select(fields).to_pylist() or [{}] * len(batch))
    return zip(*parts, strict=True)
