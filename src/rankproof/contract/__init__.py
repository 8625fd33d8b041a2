"""The rules that every search is held to, validated here and nowhere else.

docs/contract.md states them; `reference` is their executable definition.
"""

from rankproof.contract.errors import InvalidInput, SetupError
from rankproof.contract.ids import Id, as_ids, describe_id
from rankproof.contract.items import Candidates, split_items
from rankproof.contract.request import METRICS, Metric, Request, as_metric, direction
from rankproof.contract.results import Hit, Results
from rankproof.contract.vectors import (
    MAX_DIM,
    Matrix,
    Vector,
    as_matrix,
    as_queries,
    as_vector,
    check_values,
    invalid_rows,
    unit,
    unit_rows,
    value_error,
)

__all__ = [
    "MAX_DIM",
    "METRICS",
    "Candidates",
    "Hit",
    "Id",
    "InvalidInput",
    "Matrix",
    "Metric",
    "Request",
    "Results",
    "SetupError",
    "Vector",
    "as_ids",
    "as_matrix",
    "as_metric",
    "as_queries",
    "as_vector",
    "check_values",
    "describe_id",
    "direction",
    "invalid_rows",
    "split_items",
    "unit",
    "unit_rows",
    "value_error",
]
