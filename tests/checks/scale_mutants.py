"""Faults that need long vectors, odd ids, bulk calls or two features at once."""

from tests.checks.mutants import LOST, WRONG, R, among, cached_query, cached_units, mutant
from tests.checks.sound import Store
from tests.checks.store_mutants import MUTANTS, faulty

__all__ = ["MUTANTS"]


def shortlisted(s, query, items):
    if len(items) > 200 and len(query) > 256:
        kept = dict(R.top(s, R.score_all(s, query[:256], [(i, v[:256]) for i, v in items]), 50))
        items = [item for item in items if item[0] in kept]
    return R.score_all(s, query, items)


def as_printed(vector):
    return tuple(vector if len(vector) <= 1000 else vector[:3] + vector[-3:])


def above_worst(s, hits, k):
    return [hit for hit in R.top(s, hits, k) if k > 1 or hit[1] > -1]


def one_per_document(items):
    return {i.partition("#")[0]: (i, v) for i, v in items}.values()


def truncated_ids(items):
    return [(i[:255], v) for i, v in items]


mutant("prefilters-on-256", "any-corpus-size", LOST, score_all=shortlisted)
mutant("printed-query-key", "similar-queries", WRONG, score_all=cached_query(as_printed))
mutant(
    "printed-item-key", "upsert-replaces", WRONG, score_all=cached_units(lambda i, v: as_printed(v))
)
mutant("best-starts-at-minus-one", "threshold-is-inclusive", "exclusive-threshold", top=above_worst)
mutant("one-chunk-per-document", "ids-survive", LOST, score_all=among(one_per_document))
mutant("ids-of-255", "ids-survive", "unknown-id", score_all=among(truncated_ids))


@faulty("ids-survive", LOST)
class DeletesByPrefix(Store):
    def delete(self, ids):
        super().delete([i for i in self.rows if i.startswith(tuple(ids))])


@faulty("heavy-churn", "unknown-id")
class DeletesAtMost999(Store):
    def delete(self, ids):
        super().delete(ids[:999])


@faulty("heavy-churn", LOST)
class GrowingLosesARow(Store):
    def upsert(self, items):
        if 0 < len(self.rows) <= 1024 < len(self.rows) + len(items):
            self.rows.popitem()
        super().upsert(items)


@faulty("filters", LOST)
class FilterOf1024Ids(Store):
    def visible(self, allowed):
        return super().visible(allowed and allowed[:1024])


@faulty("pages-join-up", "unknown-id")
class LaterPagesLoseTheFilter(Store):
    def search(self, query, k, threshold=-1.0, allowed=None, offset=0):
        return super().search(query, k, threshold, None if offset else allowed, offset)


@faulty("pages-join-up", "threshold")
class LaterPagesLoseTheThreshold(Store):
    def search(self, query, k, threshold=-1.0, allowed=None, offset=0):
        return super().search(query, k, -1.0 if offset else threshold, allowed, offset)


@faulty("pages-join-up", LOST)
class PagesEndAt500(Store):
    def search(self, query, k, threshold=-1.0, allowed=None, offset=0):
        hits = super().search(query, k, threshold, allowed, offset)
        return hits if offset < 500 else []


@faulty("pages-join-up", WRONG + " repeated-id")
class LaterPagesOutliveAWrite(Store):
    def search(self, query, k, threshold=-1.0, allowed=None, offset=0):
        hits = super().search(query, len(self.rows) if offset else k, threshold, allowed)
        key = (tuple(query), threshold, str(allowed))
        return vars(self).setdefault(key, hits)[offset:][:k] if offset else hits
