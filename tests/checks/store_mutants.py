"""Faulty class engines. Importing this adds them to `MUTANTS`."""

# ruff: noqa: C415 (a stable sort of the reversed list is the fault)

from tests.checks.mutants import LOST, MUTANTS, WRONG, mutant
from tests.checks.sound import Approximate, Recipe, Store

__all__ = ["MUTANTS"]


def faulty(check, faults):
    def register(cls):
        mutant(cls.__name__, check, faults, cls)
        return cls

    return register


@faulty("upsert-replaces", WRONG)
class KeepsOldVector(Store):
    def put(self, item_id, vector):
        self.rows.setdefault(item_id, vector)


@faulty("delete-removes", "unknown-id")
class DeletesOnlyTheFirst(Store):
    def delete(self, ids):
        super().delete(ids[:1])


@faulty("delete-removes", LOST)
class TombstonesForEver(Store):
    dead = frozenset()

    def delete(self, ids):
        self.dead |= set(ids)

    def visible(self, allowed):
        return [row for row in super().visible(allowed) if row[0] not in self.dead]


@faulty("heavy-churn", LOST)
class CompactionLosesARow(Store):
    deleted = 0

    def delete(self, ids):
        super().delete(ids)
        self.deleted += len(ids)
        if self.deleted > 256:
            self.deleted = 0
            self.rows.popitem()


@faulty("delete-removes", "unknown-id")
class CacheSurvivesDelete(Store):
    def upsert(self, items):
        self.cache = {}
        super().upsert(items)

    def visible(self, allowed):
        return getattr(self, "cache", {}).setdefault(str(allowed), super().visible(allowed))


@faulty("upsert-replaces", WRONG)
class RebuildsOnlyWhenCountChanges(Store):
    snapshot = ()

    def visible(self, allowed):
        if len(self.snapshot) != len(self.rows):
            self.snapshot = super().visible(None)
        return self.snapshot if allowed is None else super().visible(allowed)


@faulty("sees-new-items", LOST)
class SmallWritesWait(Store):
    def upsert(self, items):
        self.pending = items[0][0] if len(items) == 1 and self.rows else None
        super().upsert(items)

    def visible(self, allowed):
        return [row for row in super().visible(allowed) if row[0] != self.pending]


@faulty("survives-non-finite", LOST)
class DeletesBeforeValidating(Store):
    def upsert(self, items):
        self.delete([item_id for item_id, _ in items])
        super().upsert(items)


@faulty("survives-non-finite", "refused")
class RefusalLeavesAnId(Store):
    def upsert(self, items):
        for item_id, vector in items:
            try:
                super().upsert([(item_id, vector)])
            except ValueError:
                self.rows[item_id] = None
                raise


@faulty("scores-match-metric", "not-empty")
class SharedBetweenInstances(Store):
    def __init__(self):
        self.rows = self.memory

    def search(self, query, k):
        return Recipe()(query, list(self.rows.items()), k)


@faulty("filters", LOST)
class FiltersAfterTheCut(Store):
    def search(self, query, k, threshold=-1.0, allowed=None, offset=0):
        if allowed is None:
            return super().search(query, k, threshold, None, offset)
        hits = super().search(query, 30 * k, threshold)
        return [hit for hit in hits if hit[0] in allowed][:k]


@faulty("filters", "unknown-id")
class EmptyFilterIsNone(Store):
    def visible(self, allowed):
        return super().visible(allowed or None)


@faulty("pages-join-up", "repeated-id")
class PagesOverlapOnTies(Store):
    def search(self, query, k, threshold=-1.0, offset=0):
        hits = super().search(query, len(self.rows) if offset else k, threshold)
        return sorted(hits[::-1], key=lambda hit: -hit[1])[offset:][:k] if offset else hits


@faulty("batch-equals-single", "batch-size")
class BatchDropsItsTail(Store):
    def search_many(self, queries, k, threshold=-1.0):
        return super().search_many(queries[:4096], k, threshold)


@faulty("batch-equals-single", WRONG)
class BatchBlocksShareABuffer(Store):
    def search_many(self, queries, k, threshold=-1.0):
        answers = super().search_many(queries, k, threshold)
        return [answers[at % 1024] for at in range(len(answers))]


@faulty("finds-neighbours", "low-recall")
class PoorIndex(Approximate):
    blind = 0.15


@faulty("large-k", "low-recall")
class FortyRowsAtMost(Approximate):
    def search(self, query, k, threshold=-1.0):
        return super().search(query, min(k, 40), threshold)


@faulty("delete-removes", LOST)
class DeletingNothingClears(Store):
    def delete(self, ids):
        super().delete(ids or list(self.rows))


@faulty("rebuild", LOST)
class EachWriteStartsAfresh(Store):
    def upsert(self, items):
        self.rows = {}
        super().upsert(items)


@faulty("random-sequences", WRONG + " unknown-id missed-neighbour")
class RemembersAnswersBySize(Store):
    def search(self, query, k, threshold=-1.0):
        key = (tuple(query), k, threshold, len(self.rows))
        return vars(self).setdefault(key, super().search(query, k, threshold))


@faulty("survives-bad-input", LOST)
class ResetsOnAnotherDimension(Store):
    def upsert(self, items):
        if len(items[0][1]) != len(next(iter(self.rows.values()), items[0][1])):
            self.rows = {}
            raise ValueError("wrong dimension")
        super().upsert(items)


@faulty("index-survives-bad-row", "low-recall")
class NanCutsTheGraph(Approximate):
    blind = 0.0

    def upsert(self, items):
        finite = [item for item in items if self.recipe.is_finite(item[1])]
        self.blind += 0.08 * (len(finite) < len(items))
        super().upsert(finite)
