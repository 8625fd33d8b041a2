"""One case against one store: makes the calls, records them, and keeps the model in step."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from rankproof.checks.cases import Case
from rankproof.checks.findings import Breach, Call, Finding, Hits, Mishap, Outcome
from rankproof.checks.model import Model
from rankproof.checks.plan import Plan
from rankproof.checks.recall import RecallTally
from rankproof.contract import Id, Matrix, Vector
from rankproof.engines import Capability, Engine, Store
from rankproof.judging import FaultKind, Tolerance


class Trial:
    store: Store

    def __init__(self, engine: Engine, plan: Plan, case: Case) -> None:
        self.plan = plan
        self.traits = plan.traits
        self.case = case
        self.tolerance = Tolerance(self.traits.metric, case.dim, plan.precision, self.traits.scale)
        self.model = Model(self.traits.metric)
        self.outcome = Outcome()
        self.recall = RecallTally(plan.min_recall, case.measures_recall)
        self.earlier: dict[Any, list[Id]] = {}
        """Answers that the same search of the same items must repeat."""
        self.step = 0
        self.calls: list[Call] = []
        self._engine = engine
        self._stores = ExitStack()
        self._padding = max(0, (self.traits.dim or 0) - case.dim)

    def open(self) -> None:
        self.close()
        if self.calls:
            self.calls.append(Call("open"))
        self.model = Model(self.traits.metric)
        self.store = self._stores.enter_context(self._engine.open(self.case.dim + self._padding))

    def close(self) -> None:
        self._stores.close()

    def can(self, capability: Capability) -> bool:
        return capability in self.traits.capabilities

    def upsert(self, ids: Sequence[Id], vectors: Any) -> None:
        self.calls.append(Call("upsert", ids, vectors))
        is_table = isinstance(vectors, np.ndarray)
        padded = self._padded(vectors) if is_table else map(self._padded, vectors)
        self.store.upsert(list(zip(ids, padded, strict=True)))

    def delete(self, ids: Sequence[Id]) -> None:
        self.calls.append(Call("delete", ids))
        self.store.delete(ids)

    def search(
        self,
        query: Vector,
        k: int,
        threshold: float | None = None,
        allowed: Sequence[Id] | None = None,
        offset: int | None = None,
    ) -> Hits:
        """`threshold` is on the engine's own scale."""
        self.calls.append(Call("search", allowed, [query], k, threshold, offset))
        given: dict[str, Any] = {"allowed": allowed, "offset": offset}
        more = {name: value for name, value in given.items() if value is not None}
        hits = self._recorded(self.store.search(self._padded(query), k, threshold, **more))
        self._ask_about_index()
        return hits

    def search_many(self, queries: Any, k: int, threshold: float | None = None) -> list[Hits]:
        self.calls.append(Call("search_many", None, queries, k, threshold))
        is_table = isinstance(queries, np.ndarray)
        padded = self._padded(queries) if is_table else [self._padded(query) for query in queries]
        return [self._recorded(hits) for hits in self.store.search_many(padded, k, threshold)]

    def on_engine_scale(self, threshold: float | None) -> float | None:
        return None if threshold is None else float(self.traits.scale.report(threshold))

    def report(
        self,
        fault: FaultKind | Breach | Mishap,
        message: str,
        expected: Hits | None = None,
        observed: Hits | None = None,
        suspects: Sequence[Id] = (),
    ) -> None:
        if fault not in self.outcome.findings:
            self.outcome.findings[fault] = Finding(
                fault, message, self.case, self.step, [*self.calls], expected, observed, suspects
            )

    def _recorded(self, answer: list[Any]) -> Hits:
        hits = [(item_id, math.nan if score is None else score) for item_id, score in answer]
        self.outcome.answers.append((self.calls[-1], hits))
        return hits

    def _ask_about_index(self) -> None:
        needs_proof = self.traits.approximate and self.case.measures_recall
        if needs_proof and self.can(Capability.INDEX_PROOF) and not self.outcome.index_unused:
            self.outcome.index_unused = not self.store.index_used()

    def _padded(self, vectors: Matrix) -> Matrix:
        """An empty or one-element vector keeps its length, which is the point of it."""
        if not self._padding or vectors.shape[-1] < min(2, self.case.dim):
            return vectors
        zeros = np.zeros((*vectors.shape[:-1], self._padding), vectors.dtype)
        return np.concatenate([vectors, zeros], axis=-1)
