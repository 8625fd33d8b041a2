"""Faults on a second code path: for many rows, long vectors, k=1, or unusual arguments."""

import math

import numpy as np

from tests.checks.mutants import BAD, LOST, WRONG, R, among, mutant
from tests.checks.scale_mutants import MUTANTS
from tests.checks.sound import L2, Dot, Store
from tests.checks.store_mutants import faulty

__all__ = ["AMONG_A_CROWD", "MUTANTS"]

AMONG_A_CROWD = set()


def crowded(name, check, faults, **parts):
    """A search that has `parts` only above 1,024 rows."""
    fast = type("Fast", (R,), parts)()

    def search(s, query, items, k, threshold=None):
        return R.__call__(fast if len(items) > 1024 else s, query, items, k, threshold)

    mutant(name, check, faults, __call__=search)
    AMONG_A_CROWD.add(name)


def naive_unit(s, vector):
    length = math.sqrt(s.dot(vector, vector))
    return [x / length if length else 0.0 for x in vector]


def float32_shortlist(s, hits, k):
    return R.top(s, sorted(hits, key=lambda hit: (-np.float32(hit[1]), hit[0]))[:k], k)


def ids_by_block(s, ids):
    for start in range(0, len(ids), 256):
        R.check_ids(s, ids[start : start + 256])


def shard_quota(s, hits, k):
    size = len(hits) // 4 + 1
    shards = (hits[at * size :][:size] for at in range(4))
    return R.top(s, [hit for shard in shards for hit in R.top(s, shard, k // 2 + 10)], k)


def positive_only(s, hits, k):
    return R.top(s, [hit for hit in hits if hit[1] > 0 or k > 20], k)


crowded("crowd-positive-only", "any-corpus-size", LOST, top=positive_only)
crowded("crowd-shard-quota", "large-k", LOST, top=shard_quota)
crowded("crowd-k-zero", "k-zero", "k-zero", top=lambda s, hits, k: R.top(s, hits, k or None))
crowded("crowd-shortlist", "near-ties", LOST, top=float32_shortlist)
crowded("crowd-no-clamp", "scores-in-range", "score-out-of-range", finish=lambda s, score: score)
crowded("crowd-naive-norm", "overflow", WRONG, unit=naive_unit)
crowded("crowd-ids-by-block", "rejects-repeated-id", BAD, check_ids=ids_by_block)
crowded(
    "crowd-zero-is-no-cut", "threshold-cuts", "threshold", meets=lambda s, x, t: not t or x >= t
)
crowded(
    "crowd-exclusive", "threshold-is-inclusive", "exclusive-threshold", meets=lambda s, x, t: x > t
)


def argmax_skips_the_cut(s, query, items, k, threshold=None):
    s.check_request(k, threshold)
    return R.__call__(s, query, items, k, None if k == 1 else threshold)


def abandons_on_the_square(s, query, items, k, threshold=None):
    hits, rows = L2.__call__(s, query, items, k, threshold), dict(items)
    if threshold is None or len(query) <= 16:
        return hits
    return [hit for hit in hits if math.dist(query[:16], rows[hit[0]][:16]) ** 2 <= threshold]


def scales_the_query(s, query, items):
    hits = Dot.score_all(s, query, items)
    query[:] = [x / 2 for x in query]
    return hits


def overlapping_only(s, query, items):
    places = [at for at, x in enumerate(query) if x]
    if len(query) >= 32 and len(places) < 3:
        items = [(i, v) for i, v in items if any(v[at] for at in places)]
    return R.score_all(s, query, items)


def judges_by_the_first_rows(s, query, items):
    if len(items) > 50 and all(math.isclose(math.hypot(*v), 1) for _, v in items[:50]):
        return [(i, s.finish(s.dot(s.unit(query), v))) for i, v in items]
    return R.score_all(s, query, items)


def by_java_hash(items):
    return {sum(ord(c) * 31**at for at, c in enumerate(i[::-1])): (i, v) for i, v in items}.values()


mutant("argmax-skips-the-cut", "threshold-cuts", "threshold", __call__=argmax_skips_the_cut)
mutant("abandons-on-the-square", "threshold-cuts", LOST, L2, __call__=abandons_on_the_square)
mutant("damages-the-query", "k-limits-hits", WRONG, Dot, score_all=scales_the_query)
mutant("sparse-path", "unusual-vectors", LOST, score_all=overlapping_only)
mutant("first-rows-are-units", "positive-scaling", WRONG, score_all=judges_by_the_first_rows)
mutant("keyed-by-hash", "ids-survive", LOST, score_all=among(by_java_hash))


@faulty("filters", LOST)
class FilterOutlivesAWrite(Store):
    def visible(self, allowed):
        if allowed is not None:
            held = [item_id for item_id in allowed if item_id in self.rows]
            allowed = vars(self).setdefault(str(allowed), held)
        return super().visible(allowed)


@faulty("filters", "repeated-id")
class FilterRepeatsAnId(Store):
    def visible(self, allowed):
        ids = self.rows if allowed is None else allowed
        return [(item_id, self.rows[item_id]) for item_id in ids if item_id in self.rows]


@faulty("batch-equals-single", WRONG + " threshold " + LOST)
class EmptyAnswersGoLast(Store):
    def search_many(self, queries, k, threshold=-1.0):
        return sorted(super().search_many(queries, k, threshold), key=lambda hits: not hits)


@faulty("pages-join-up", "repeated-id")
class LastPageRepeats(Store):
    def search(self, query, k, threshold=-1.0, allowed=None, offset=0):
        offset -= k * (0 < len(self.rows) <= offset)
        return super().search(query, k, threshold, allowed, offset)


@faulty("delete-removes", "unknown-id")
class DeletionStopsAtAnAbsentId(Store):
    def delete(self, ids):
        for item_id in ids:
            if self.rows.pop(item_id, None) is None:
                return


@faulty("upsert-replaces", WRONG + " missed-neighbour")
class SealedRowsKeepTheirVector(Store):
    def put(self, item_id, vector):
        if len(self.rows) < 1024 or item_id not in self.rows:
            super().put(item_id, vector)


@faulty("upsert-replaces", WRONG)
class EqualVectorsShareARow(Store):
    def put(self, item_id, vector):
        if item_id in self.rows:
            self.rows[item_id][:] = vector
        else:
            self.rows[item_id] = next((row for row in self.rows.values() if row == vector), vector)


@faulty("pages-join-up", "repeated-id")
class OffsetBecomesAPageNumber(Store):
    def search(self, query, k, threshold=-1.0, allowed=None, offset=0):
        return super().search(query, k, threshold, allowed, offset // max(k, 1) * k)


def flat_buffer(s, query, items, k, threshold=None):
    ids, flat = [item[0] for item in items], [x for item in items for x in item[1]]
    rows = np.reshape(flat, (len(ids), len(query))).tolist()
    return R.__call__(s, query, list(zip(ids, rows, strict=True)), k, threshold)


mutant("flat-buffer", "rejects-wrong-shape", BAD, __call__=flat_buffer)
