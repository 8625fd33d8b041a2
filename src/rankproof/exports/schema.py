"""The exported cases, field for field as docs/export.md describes them."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from rankproof.contract import Id

VERSION = 1
Numbers = list[float | str]


class Item(msgspec.Struct):
    id: Id
    vector: Numbers


class Expected(msgspec.Struct, omit_defaults=True):
    id: Id
    score: float | None
    """None where no score is expected: for an invalid item, or where only the range matters."""
    low: float
    high: float
    optional: bool = False


class Answer(msgspec.Struct, omit_defaults=True):
    hits: list[Expected]
    fewest: int
    near_misses: list[Expected] = []
    ties_by_id: bool = False


class Step(msgspec.Struct, omit_defaults=True):
    op: Literal["upsert", "delete", "search", "search_many"]
    items: list[Item] | None = None
    ids: Sequence[Id] | None = None
    query: Numbers | None = None
    queries: list[Numbers] | None = None
    batch_size: int | None = None
    k: int | None = None
    threshold: float | str | None = None
    allowed: Sequence[Id] | None = None
    page_size: int | None = None
    first_page: int | None = None
    flaw: str | None = None
    refusal: Literal["allowed", "required"] | None = None
    finite: bool = False
    answer: Answer | None = None
    answers: list[Answer] | None = None
    then: list["Step"] = []


class Case(msgspec.Struct):
    dim: int
    padding: int
    needs: list[str]
    optional: bool
    steps: list[Step]


class Check(msgspec.Struct):
    id: str
    kind: str
    promise: str
    cases: list[Case]
