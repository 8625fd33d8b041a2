"""Turns the steps of one case into static ones, on behalf of one check."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rankproof.checks import cases
from rankproof.checks.cases import BadSearch, BadUpsert, Batch, Pages, Search, Thresholds
from rankproof.checks.findings import Breach
from rankproof.checks.model import Model
from rankproof.checks.plan import Plan
from rankproof.checks.thresholds import SMALLEST_SIZE
from rankproof.contract import Id, Vector
from rankproof.engines.wire import number
from rankproof.exports.answers import expected_answer, tolerate_invalid_item, without_scores
from rankproof.exports.exact_vectors import bits_of
from rankproof.exports.exactness import is_exact
from rankproof.exports.schema import Answer, Item, Numbers, Step
from rankproof.judging import Tolerance

ABOUT_REFUSALS = {Breach.ACCEPTED, Breach.REFUSED_EXTREME}


class Translator:
    """Follows one store, and leaves out each search that would expect an inexact score.

    `rules` are the check's part of the contract: none for a result check.
    """

    def __init__(self, plan: Plan, dim: int, rules: Sequence[Breach]) -> None:
        self._scored = plan.scored
        self._bits = bits_of(plan.precision)
        self._score_range = plan.traits.score_range
        self._model = Model(plan.traits.metric)
        self._tolerance = Tolerance(plan.traits.metric, dim, plan.precision)
        self._rules = rules
        self._judges_hits = not ABOUT_REFUSALS.intersection(rules)

    def translate(self, step: cases.Step) -> Iterator[Step]:
        match step:
            case cases.Upsert(ids, vectors):
                self._model.upsert(ids, vectors)
                yield self._write(ids, vectors)
            case cases.Delete(ids):
                self._model.delete(ids)
                yield Step("delete", ids=ids)
            case Search(k=k) if k or Breach.K_ZERO in self._rules:
                yield from self._search(step)
            case Batch(queries, k, threshold=None):
                distinct = list({query.tobytes(): query for query in queries}.values())
                batch = Step("search_many", queries=list(map(_numbers, distinct)), k=k)
                batch.batch_size = len(queries)
                answers = [self._answer(Search(query, k)) for query in distinct]
                batch.answers = [answer for answer in answers if answer]
                if all(answers):
                    yield batch
            case Pages(query, size, count, threshold, allowed, first):
                pages = min(count, -(-self._model.eligible(allowed) // size))
                for paged in self._search(Search(query, size * pages, threshold, allowed)):
                    paged.page_size, paged.first_page, paged.refusal = size, first, None
                    yield paged
            case Thresholds(query):
                for search in self._at_scores(query):
                    yield from self._search(search)
            case BadSearch(beside=None):
                bad = self._request(Search(step.query, step.k, step.threshold))
                bad.flaw, bad.refusal, bad.finite = step.what, "allowed", not self._rules
                if Breach.ACCEPTED in self._rules:
                    bad.refusal = "required"
                yield bad
            case BadUpsert():
                yield from self._bad_write(step)

    def _search(self, search: Search) -> Iterator[Step]:
        step = self._request(search)
        is_above_count = search.k > self._model.eligible(search.allowed)
        if is_above_count and Breach.K_ABOVE_COUNT not in self._rules:
            step.refusal = "allowed"
        if self._judges_hits:
            step.answer = self._answer(search)
        if step.answer or not self._judges_hits:
            yield step

    def _answer(self, search: Search) -> Answer | None:
        model = self._model
        answer = expected_answer(model, search, self._tolerance, self._rules)
        if not self._scored:
            return without_scores(answer, model, self._rules)
        are_exact = (
            is_exact(model.metric, search.query, model.items[hit.id], hit.score or 0.0, self._bits)
            for hit in answer.hits + answer.near_misses
        )
        return answer if all(are_exact) else None

    def _at_scores(self, query: Vector) -> Iterator[Search]:
        """Thresholds at each score, or a float32 step to either side."""
        count, (low, high) = len(self._model.items), self._score_range
        for score in sorted(set(self._model.truth(query, count, ()).scores.values())):
            gap = float(np.spacing(np.float32(max(abs(score), SMALLEST_SIZE))))
            cuts = (score - gap, score + gap) if Breach.BLURRED in self._rules else (score,)
            yield from (Search(query, count, cut) for cut in cuts if low <= cut <= high)

    def _bad_write(self, step: BadUpsert) -> Iterator[Step]:
        """Whether the store takes the write or not, it ends up holding just the healthy items."""
        bad_id, healthy = step.ids[step.position], step.healthy()
        bad_ids = [item_id for item_id in dict.fromkeys(step.ids) if item_id not in healthy]
        if healthy and not self._model.items:  # A store may take its dimension from its first item.
            yield self._write(list(healthy)[:1], list(healthy.values())[:1])
        replaced = self._model.items.get(bad_id)
        self._model.delete([bad_id])
        self._model.upsert(healthy.keys(), healthy.values())
        write = self._write(step.ids, step.vectors)
        write.flaw, write.refusal = step.what, "allowed"
        is_lone = len(step.ids) == len(healthy) + 1  # An answer allows for one bad item.
        for query in step.queries:
            search = Search(query, min(step.k, len(self._model.items) + 1))
            probe = self._request(search)
            probe.refusal = "required" if Breach.ACCEPTED in self._rules else "allowed"
            if self._judges_hits and search.k and self._model.items and is_lone:
                probe.answer = self._answer(search)
            if probe.answer:
                tolerate_invalid_item(probe.answer, self._model, search, bad_id)
            write.then.append(probe)
        if replaced is None:
            write.then.append(Step("delete", ids=bad_ids, refusal="allowed"))
        else:
            write.then.append(self._write([bad_id], [replaced]))
            self._model.upsert([bad_id], [replaced])
        yield write
        if healthy:
            yield self._write(list(healthy), list(healthy.values()))

    def _write(self, ids: Sequence[Id], vectors: Any) -> Step:
        return Step("upsert", items=list(map(Item, ids, map(_numbers, vectors))))

    def _request(self, search: Search) -> Step:
        query, threshold = _numbers(search.query), number(search.threshold)
        return Step("search", query=query, k=search.k, threshold=threshold, allowed=search.allowed)


def _numbers(vector: Vector) -> Numbers:
    """Small whole numbers lose their ".0", which is a third of a file. -0.0 keeps its sign."""
    return [
        int(value) if abs(value) < 1e6 and str(value) == f"{int(value)}.0" else number(value)
        for value in vector.tolist()
    ]
