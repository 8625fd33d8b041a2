"""What a family of cases needs to know about the engine, and the inputs that families share."""

from dataclasses import dataclass, field
from typing import Any
from zlib import crc32

import numpy as np

from rankproof.checks.cases import Upsert
from rankproof.contract import Matrix, Vector, direction, unit_rows
from rankproof.engines import Capability, Traits
from rankproof.judging import Precision

SUBNORMAL = (-146, -1071)
"""Powers of two that float32, and float64, hold to three bits."""
CROWD = 1_100
"""Rows enough to send a search down its path for long lists, which can have faults of its own."""
_WIDEST_CROWD = 128
_ROW_COST = 10
"""Handling a row costs a search about as much as this many elements do."""


@dataclass(frozen=True)
class UserData:
    vectors: Matrix
    rows: list[int]
    """The number of each vector in the user's file."""
    k: int
    threshold: float | None


@dataclass(frozen=True)
class Plan:
    traits: Traits
    seed: int = 0
    precision: Precision = "float32"
    scored: bool = True
    """False once the scores have proved to be something else: only the ranking is judged then."""
    cuts: bool = True
    """False once the threshold has proved faulty: cases about other things then do without it."""
    judged: bool = True
    """False in a rehearsal, which only makes the calls."""
    crowds: bool = True
    """False for an export, which has no room to repeat small cases among a crowd of rows."""
    min_recall: float = 1.0
    data: UserData | None = None

    @property
    def in_floats(self) -> bool:
        """Whether small whole numbers are computed exactly."""
        return self.precision in ("float64", "float32", "float16", "bfloat16")


@dataclass
class Draw:
    """A family's own random source, so that `--only` changes none of its cases."""

    plan: Plan
    family: str
    random: np.random.Generator = field(init=False)

    def __post_init__(self) -> None:
        self.traits = self.plan.traits
        self.metric = self.traits.metric
        self.random = np.random.default_rng([self.plan.seed, crc32(self.family.encode())])

    def can(self, capability: Capability) -> bool:
        usable = (self.plan.scored and self.plan.cuts) or capability != Capability.THRESHOLD
        return usable and capability in self.traits.capabilities

    @property
    def has_crowds(self) -> bool:
        is_cheap = (self.traits.dim or 0) <= _WIDEST_CROWD
        return self.plan.crowds and is_cheap and not self.traits.approximate

    def dim(self, wanted: int) -> int:
        return min(wanted, self.traits.dim or self.traits.max_dim)

    def count(self, wanted: int, dim: int, least: int = 1) -> int:
        """Fewer rows or queries, if padding to the engine's dimension makes each cost far more."""
        cost = ((self.traits.dim or dim) + _ROW_COST) / (dim + _ROW_COST)
        return max(least, min(wanted, int(2 * wanted / cost)))

    def vectors(self, count: int, dim: int) -> Matrix:
        """Random directions, at lengths that differ several-fold."""
        lengths = np.exp2(self.random.uniform(-1, 2, (count, 1)))
        return unit_rows(self.random.standard_normal((count, dim))) * lengths

    def vector(self, dim: int) -> Vector:
        return self.vectors(1, dim)[0]  # type: ignore[no-any-return]

    def embeddings(self, count: int, dim: int) -> Matrix:
        """Data as an index expects it: of similar length, and with fewer degrees of freedom."""
        latent = self.random.standard_normal((count, 6)) @ self.random.standard_normal((6, dim))
        directions = unit_rows(latent + 0.3 * self.random.standard_normal((count, dim)))
        return directions * self.random.uniform(0.9, 1.1, (count, 1))

    def patterns(self, count: int, dim: int) -> Matrix:
        """Four elements of ±1, or one. Their lengths and products are exact in every format."""
        signs = self.random.choice([-1.0, 1.0], (count, dim))
        places = self.random.random((count, dim)).argsort(axis=1)
        return np.where(places < (4 if dim >= 4 else 1), signs, 0.0)

    def spiked(self, count: int, dim: int) -> Matrix:
        """In a long vector, one lost element is within the tolerance unless it is a large one."""
        vectors = self.vectors(count, dim)
        for place in {0, dim - 1, int(self.random.integers(dim))}:
            vectors[:, place] = self.random.uniform(1, 2, count)
        return vectors

    def magnified(self, count: int, dim: int, exponent: int) -> Matrix:
        """Vectors whose elements are all of about the size 2**exponent."""
        sizes = self.random.uniform(1, 1.99, (count, dim))
        if exponent in SUBNORMAL:  # Few bits are left, and the format must hold the values exactly.
            sizes = np.ceil(self.random.uniform(0, 2, (count, dim)) * 8) / 8
        return np.asarray(np.ldexp(sizes * self.random.choice([-1, 1], (count, dim)), exponent))

    def edited(self, vector: Vector, place: int) -> Vector:
        """`vector`, with a clear change in one element."""
        return np.where(np.arange(len(vector)) == place, vector + 1, vector)

    def near(self, vector: Vector, count: int, spread: float) -> Matrix:
        noise = self.random.standard_normal((count, len(vector))) / np.sqrt(len(vector))
        return vector + spread * np.linalg.norm(vector) * noise  # type: ignore[no-any-return]

    def crowd(self, query: Vector, first_id: int) -> Upsert:
        """Rows that point away from `query`, and so stay out of its hits."""
        return self.fill(self.near(-4 * query, CROWD, 0.1), first_id)

    def fill(self, vectors: Any, first_id: int = 0) -> Upsert:
        """Write `vectors` under ids whose order has nothing to do with theirs."""
        ids = first_id + self.random.permutation(len(vectors))
        return Upsert(ids.tolist(), np.asarray(vectors, np.float64))

    def goodness(self, query: Vector, vectors: Matrix) -> Vector:
        """Rough scores, larger is better: for laying out a case, never for judging one."""
        if self.metric == "l2":
            return -np.linalg.norm(vectors - query, axis=1)  # type: ignore[no-any-return]
        if self.metric == "cosine":
            query, vectors = unit_rows(query), unit_rows(vectors)
        return vectors @ query

    def cut(self, query: Vector, vectors: Matrix, keep: int) -> float | None:
        """A threshold that about `keep` of the vectors meet, if the engine takes one."""
        if not self.can(Capability.THRESHOLD):
            return None
        ranked = np.sort(self.goodness(query, vectors))[::-1]
        ceiling = {"cosine": 1.0, "l2": 0.0, "dot": ranked[0] + abs(ranked[0])}[self.metric]
        around = np.append(ceiling, ranked)[keep : keep + 2]
        threshold = direction(self.metric) * float(around.mean())
        return min(max(threshold, -1.0), 1.0) if self.metric == "cosine" else threshold
