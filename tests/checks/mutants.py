"""Faulty engines, one realistic fault each, with the check and the fault that must name it."""

# ruff: noqa: C415 (a stable sort of the reversed list is the fault)

import math
from collections import namedtuple
from functools import cmp_to_key

import numpy as np

from tests.checks.sound import L2, Blas32, Dot, Expanded32, Recipe, Store

Mutant = namedtuple("Mutant", "make check faults")
MUTANTS = {}
WRONG = "wrong-score non-finite"
LOST = "missed-neighbour short-list"
BAD = "accepted-bad-input"
R = Recipe


def mutant(name, check, faults, base=Recipe, **parts):
    def make():
        faulty = type(name, (base,), {"memory": {}, **parts})
        return faulty if issubclass(base, Store) else faulty()

    MUTANTS[name] = Mutant(make, check, faults.split())


def divided(vector, length):
    return [x / length if length else math.nan for x in vector]


def rescored(change):
    return lambda s, score: change(R.finish(s, score))


def among(keep):
    return lambda s, query, items: R.score_all(s, query, keep(items))


def tolerant(gap):
    def compare(a, b):
        if abs(a[1] - b[1]) < gap:
            return -1 if a[0] < b[0] else 1
        return -1 if a[1] > b[1] else 1

    return lambda s, hits, k: sorted(hits, key=cmp_to_key(compare))[:k]


def by_id(key):
    return lambda s, hit: (-hit[1], key(hit[0]))


def cut_then_sort(s, hits, k):
    return R.top(s, sorted(hits, key=lambda hit: -hit[1])[:k], k)


def cached_units(key):
    def score_all(s, query, items):
        units = [(i, s.memory.setdefault(key(i, v), (R.unit(s, v), v))[0]) for i, v in items]
        return R.score_all(s, query, units)

    return score_all


def cached_query(key):
    def score_all(s, query, items):
        return R.score_all(s, s.memory.setdefault((len(query), key(query)), list(query)), items)

    return score_all


def tolerating(score):
    """Validation lets zero vectors through, and they get `score`."""

    def score_all(s, query, items):
        return [
            R.score_all(s, query, [(i, v)])[0] if any(v) and any(query) else (i, score)
            for i, v in items
        ]

    return {"is_zero": lambda s, v: False, "score_all": score_all}


def one_in_a_thousand(s, hits, k):
    s.memory["calls"] = s.memory.get("calls", 0) + 1
    rare = s.memory["calls"] % 1000 == 0
    return sorted(R.top(s, hits, k)[::-1], key=lambda h: -h[1]) if rare else R.top(s, hits, k)


def shortlisted(s, query, items):
    if len(items) > 1000 and len(query) > 32:
        rough = R.score_all(s, query[:16], [(i, v[:16]) for i, v in items])
        kept = dict(R.top(s, rough, 50))
        items = [item for item in items if item[0] in kept]
    return R.score_all(s, query, items)


def damaging(s, query, items):
    hits = R.score_all(s, query, items)
    for _, vector in items:
        vector[:] = [a * b for a, b in zip(vector, R.unit(s, query), strict=True)]
    return hits


def wearing_out(s, hits, k):
    s.memory["calls"] = s.memory.get("calls", 0) + 1
    return R.top(s, hits, k)[s.memory["calls"] > 2048 :]


def unclamped_cut(s, query, items):
    kept = [item for item in items if s.dot(s.unit(query), s.unit(item[1])) >= -1]
    return R.score_all(s, query, kept)


def padded(s, hits, k):
    return R.top(s, hits, k) + [("", -1.0)] * (min(k, 50) - len(hits))


def partitioning(s, query, candidates, k, threshold=None):
    np.argpartition(np.zeros(len(candidates) + 1), k)
    return R.__call__(s, query, candidates, k, threshold)


def early_return(s, query, candidates, k, threshold=None):
    return R.__call__(s, query, candidates, k, threshold) if k else []


# Scores
mutant("no-normalisation", "scores-match-metric", WRONG, unit=lambda s, v: v)
mutant("absolute-score", "scores-match-metric", WRONG, finish=rescored(abs))
mutant("clamps-at-zero", "scores-match-metric", WRONG, finish=rescored(lambda x: max(x, 0.0)))
mutant("rounds-to-4", "scores-match-metric", WRONG, finish=rescored(lambda x: round(x, 4)))
mutant(
    "rounds-to-6", "precision-is-declared", "rounded-scores", finish=rescored(lambda x: round(x, 6))
)
mutant("overstates-precision", "scores-match-metric", WRONG, Blas32, precision="float64")
mutant("undeclared-square", "scores-match-metric", WRONG, Expanded32, scale=None)
mutant("no-clamp", "scores-in-range", "score-out-of-range", finish=lambda s, x: x)
mutant("snaps-to-one", "near-ties", WRONG, finish=rescored(lambda x: 1.0 if x > 0.99999 else x))
mutant("snaps-to-zero", "near-ties", WRONG, finish=lambda s, x: R.finish(s, x) * (abs(x) > 1e-9))
mutant(
    "trusts-nearly-unit",
    "positive-scaling",
    WRONG,
    unit=lambda s, v: v if abs(math.hypot(*v) - 1) < 1e-4 else R.unit(s, v),
)
mutant(
    "drops-simd-tail",
    "any-dimension",
    WRONG + " refused",
    dot=lambda s, a, b: R.dot(s, a[: len(a) // 16 * 16 or None], b),
)
mutant("truncates-at-1024", "any-dimension", WRONG, dot=lambda s, a, b: R.dot(s, a[:1024], b))
# Numbers
mutant("naive-norm", "overflow", WRONG, unit=lambda s, v: divided(v, math.sqrt(R.dot(s, v, v))))
mutant("hypot-norm", "overflow", WRONG, unit=lambda s, v: divided(v, math.hypot(*v)))
mutant(
    "scales-only-down",
    "underflow",
    WRONG,
    unit=lambda s, v: (
        R.unit(s, v) if max(map(abs, v)) > 1 else divided(v, math.sqrt(R.dot(s, v, v)))
    ),
)
mutant(
    "reciprocal-scale",
    "underflow",
    WRONG,
    unit=lambda s, v: R.unit(s, [x * (1 / max(map(abs, v))) for x in v]),
)
mutant(
    "epsilon-1e-12",
    "no-epsilon",
    WRONG,
    unit=lambda s, v: [x * (1 - 1e-12 / (math.hypot(*v) + 1e-12)) for x in R.unit(s, v)],
)
mutant(
    "floor-1e-30",
    "underflow",
    WRONG,
    unit=lambda s, v: [x * min(1, math.hypot(*v) / 1e-30) for x in R.unit(s, v)],
)
mutant(
    "tiny-is-zero", "any-magnitude", "refused-extreme", is_zero=lambda s, v: math.hypot(*v) < 1e-12
)
mutant(
    "finite-by-sum",
    "any-magnitude",
    "refused-extreme",
    is_finite=lambda s, v: math.isfinite(R.dot(s, v, v)),
)
mutant("zero-by-sum", "unusual-vectors", "refused", is_zero=lambda s, v: sum(v) == 0)
mutant("zero-by-max", "negative-vectors", "refused", is_zero=lambda s, v: max(v) == 0)
mutant(
    "scales-by-signed-max",
    "negative-vectors",
    WRONG,
    unit=lambda s, v: R.unit(s, [-x for x in v] if max(v) < 0 else v),
)
mutant("dot-refuses-zero", "unusual-vectors", "refused", Dot, is_zero=R.is_zero)
mutant(
    "l2-underflows",
    "underflow",
    WRONG,
    L2,
    score_all=lambda s, q, items: [
        (i, math.sqrt(sum((a - b) * (a - b) for a, b in zip(q, v, strict=True)))) for i, v in items
    ],
)
# Order
mutant("ascending", "directions", "wrong-order missed-neighbour", key=lambda s, hit: hit[::-1])
mutant("stable-ties", "ties-follow-id", "tie-order", key=lambda s, hit: -hit[1])
mutant("input-order-ties", "ties-are-stable", "tie-unstable", key=lambda s, hit: -hit[1])
mutant(
    "reversed-ties",
    "ties-follow-id",
    "tie-order",
    top=lambda s, hits, k: sorted(hits, key=lambda hit: hit[::-1], reverse=True)[:k],
)
mutant("cuts-before-ties", "ties-at-cut", "tie-at-cut", top=cut_then_sort)
mutant(
    "partitions-when-large",
    "ties-at-cut",
    "tie-at-cut",
    top=lambda s, hits, k: (cut_then_sort if len(hits) > 1024 else R.top)(s, hits, k),
)
mutant("rare-tie-swap", "ties-follow-id", "tie-order", top=one_in_a_thousand)
mutant("ignores-case", "id-order", "tie-order tie-at-cut", key=by_id(str.lower))
mutant(
    "natural-ids", "id-order", "tie-order", key=by_id(lambda i: i.zfill(9) if i.isdigit() else i)
)
mutant("utf16-ids", "id-order", "tie-order", key=by_id(lambda i: i.encode("utf-16-be")))
mutant("id-prefix", "id-order", "tie-order", key=by_id(lambda i: i[:64]))
mutant(
    "strips-ids",
    "ids-survive",
    "repeated-id",
    score_all=among(lambda items: [(i.strip(), v) for i, v in items]),
)
mutant("int-ids-as-text", "id-order", "tie-order", id_type="int", key=by_id(str))
mutant(
    "id-zero-is-falsy",
    "ids-survive",
    LOST,
    id_type="int",
    score_all=among(lambda items: [item for item in items if item[0]]),
)
mutant("comparator-1e-6", "near-ties", "wrong-order", top=tolerant(1e-6))
mutant("comparator-1e-15", "near-ties", "wrong-order", top=tolerant(1e-15))
mutant("sorts-in-float32", "near-ties", "wrong-order", key=lambda s, h: (-np.float32(h[1]), h[0]))
mutant(
    "keyed-by-score",
    "ties-lose-nothing",
    LOST,
    top=lambda s, hits, k: R.top(s, {hit[1]: hit for hit in hits}.values(), k),
)
mutant(
    "skips-itself",
    "finds-itself",
    LOST,
    score_all=lambda s, q, items: R.score_all(s, q, [item for item in items if item[1] != q]),
)
mutant(
    "positive-only",
    "negative-vectors",
    LOST,
    top=lambda s, hits, k: R.top(s, [hit for hit in hits if hit[1] >= 0], k),
)
# Size
mutant(
    "drops-last-block",
    "any-corpus-size",
    LOST,
    score_all=among(lambda items: items[: len(items) // 256 * 256 or None]),
)
mutant(
    "block-off-by-one",
    "any-corpus-size",
    LOST,
    score_all=among(lambda items: [x for n, x in enumerate(items) if n % 4096 != 4095]),
)
mutant("caps-corpus", "any-corpus-size", LOST, score_all=among(lambda items: items[:10_000]))
mutant("prefilters-on-prefix", "any-corpus-size", LOST, score_all=shortlisted)
mutant("caps-k", "large-k", LOST, top=lambda s, hits, k: R.top(s, hits, min(k, 1000)))
mutant(
    "shard-keeps-ten",
    "large-k",
    LOST,
    top=lambda s, hits, k: R.top(
        s,
        [
            hit
            for at in range(0, len(hits), 500)
            for hit in R.top(s, hits[at : at + 500], k if len(hits) < 500 else 10)
        ],
        k,
    ),
)
# Edges
mutant("k-plus-one", "k-limits-hits", "long-list", top=lambda s, h, k: R.top(s, h, k and k + 1))
mutant("k-zero-is-all", "k-zero", "k-zero", top=lambda s, hits, k: R.top(s, hits, k or None))
mutant("negative-k", "k-negative", BAD, check_request=lambda s, k, t: R.check_request(s, 1, t))
mutant(
    "k-over-count",
    "k-above-count",
    "k-above-count",
    __call__=partitioning,
)
mutant("pads", "k-above-count", "k-above-count", top=padded)
mutant("exclusive", "threshold-is-inclusive", "exclusive-threshold", meets=lambda s, x, t: x > t)
mutant(
    "threshold-slack",
    "threshold-is-sharp",
    "blurred-threshold",
    meets=lambda s, x, t: x >= t - 1e-15,
)
mutant("threshold-1e-9", "threshold-cuts", "threshold", meets=lambda s, x, t: x >= t - 1e-9)
mutant("zero-is-no-threshold", "threshold-cuts", "threshold", meets=lambda s, x, t: not t or x >= t)
mutant("absolute-threshold", "threshold-cuts", "threshold", meets=lambda s, x, t: abs(x) >= t)
mutant("any-threshold", "threshold-in-range", BAD, is_threshold=lambda s, t: math.isfinite(t))
mutant("nan-threshold", "threshold-in-range", BAD, is_threshold=lambda s, t: not abs(t) > 1)
# Bad input
mutant("zips-ragged", "rejects-wrong-shape", BAD, check_length=lambda s, q, v: None)
mutant(
    "checks-first-length",
    "rejects-wrong-shape",
    BAD,
    check_items=lambda s, q, items: [
        R.check_items(s, q, items[:1]),
        [s.check_vector(v) for _, v in items],
    ],
)
mutant("allows-infinity", "rejects-non-finite", BAD, is_finite=lambda s, v: all(x == x for x in v))
mutant("nan-wins", "survives-non-finite", "invalid-item-first", is_finite=lambda s, v: True)
mutant(
    "checks-64-elements", "rejects-non-finite", BAD, is_finite=lambda s, v: R.is_finite(s, v[:64])
)
mutant(
    "checks-1000-rows",
    "rejects-non-finite",
    BAD,
    check_items=lambda s, q, x: R.check_items(s, q, x[:1000]),
)
mutant("zero-scores-zero", "rejects-zero-vector", BAD, **tolerating(0.0))
mutant(
    "zero-scores-one", "survives-zero-vector", "invalid-item-first wrong-score", **tolerating(2.0)
)
mutant("zero-scores-nan", "survives-zero-vector", "non-finite " + LOST, **tolerating(math.nan))
mutant(
    "empty-id",
    "rejects-empty-id",
    BAD,
    check_ids=lambda s, ids: R.check_ids(s, [i or "-" for i in ids]),
)
mutant("repeated-id", "rejects-repeated-id", BAD, check_ids=lambda s, ids: R.check_ids(s, set(ids)))
mutant("no-limit", "dimension-limit", BAD, check_vector=lambda s, v: R.check_vector(s, v[:16_384]))
mutant("returns-early", "validates-before-cutting", BAD, __call__=early_return)
# Caches in a function
mutant("caches-by-id", "upsert-replaces", WRONG, score_all=cached_units(lambda i, v: i))
mutant("caches-by-identity", "upsert-replaces", WRONG, score_all=cached_units(lambda i, v: id(v)))
mutant(
    "caches-by-ends",
    "upsert-replaces",
    WRONG,
    score_all=cached_units(lambda i, v: (i, v[0], v[-1])),
)
mutant(
    "rounded-query-key",
    "similar-queries",
    WRONG,
    score_all=cached_query(lambda q: tuple(round(x, 6) for x in q)),
)
mutant(
    "query-prefix-key", "similar-queries", WRONG, score_all=cached_query(lambda q: tuple(q[:16]))
)
mutant("damages-input", "k-limits-hits", WRONG, score_all=damaging)
# The basics
mutant("returns-ids-only", "answers-a-search", "breakdown", top=lambda s, hits, k: list(dict(hits)))
mutant(
    "stops-at-first-drop", "input-order", LOST, top=lambda s, hits, k: R.top(s, hits[: 10 * k], k)
)
mutant("wears-out", "repeated-queries", LOST, top=wearing_out)
mutant(
    "full-last-block",
    "any-corpus-size",
    LOST,
    score_all=among(lambda x: x[: -1 if len(x) % 1024 == 0 else None]),
)
mutant(
    "cuts-before-clamp", "threshold-is-inclusive", "exclusive-threshold", score_all=unclamped_cut
)
