"""Clumps of near-duplicates move to panels of their own, which must change no result."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from numba import njit

import rankproof as rp
from rankproof.contract import METRICS, Request
from rankproof.exact import search_array
from rankproof.exact.codes import Codes
from rankproof.exact.frame import fit_frame
from rankproof.exact.kernels import cuts
from rankproof.exact.kernels.workspace import STATE
from tests.exact.compare import best_rows
from tests.exact.data import draw
from tests.exact.merits import bounds_of, signed_scores, translate

every_metric = pytest.mark.parametrize("metric", METRICS)


def clumped(count, dim=24, noise=1e-4):
    """Items and 8 queries. A quarter lie in each of three clumps."""
    random = np.random.default_rng(0)
    vectors, centres = np.split(random.standard_normal((count + 11, dim)), [-3])
    clump = np.append(random.integers(4, size=count), np.arange(8) % 4)
    vectors[clump < 3] = centres[clump[clump < 3]] + noise * vectors[clump < 3]
    assert len(fit_frame(vectors[:count], "l2").origins) == 4
    return vectors[:count], vectors[count:]


@every_metric
def test_the_interval_tells_near_duplicates_apart(each_cpu, metric):
    vectors, queries = clumped(4000, 96)
    codes = Codes(vectors, metric, len(vectors))
    codes.encode_all(vectors, 1)
    members = vectors[codes.placed_rows[:64]]
    query = queries[np.linalg.norm(queries - members[0], axis=1).argmin()]
    _, lowers, states = bounds_of(query, codes.coding, codes.panels, (1, 2))
    least = [translate(float(lower), 0.0, METRICS.index(metric), states)[0] for lower in lowers]
    scores = signed_scores(query, members, metric)
    assert 0 <= (scores - least).min() <= (scores - least).max() < 0.5 * scores.std()


@njit
def restated(upper, constant, slack, states):
    return np.float32(cuts.restated(upper, constant, slack, states[0]))


def test_a_bound_never_falls_when_it_moves_to_another_origin():
    random, states = np.random.default_rng(0), np.zeros(1, STATE)
    for values in np.ldexp(random.uniform(-1, 1, (3000, 4)), random.integers(-70, 10, (3000, 4))):
        upper, constant, slack = float(np.float32(values[0])), values[1], abs(values[2])
        for other in values[3], constant, constant + upper:
            states["constant"] = other
            moved = Fraction(restated(upper, constant, slack, states)) + Fraction(other)
            assert moved >= sum(map(Fraction, (upper, constant, slack)))


@pytest.mark.parametrize("family", ["gaussian", "low rank", "narrow cone", "outlier dimensions"])
def test_other_data_has_no_clumps(family):
    assert fit_frame(draw(family, 0, 20_000, 64, 1)[0], "l2").clumps is None


@every_metric
@pytest.mark.parametrize(("threads", "scale"), [(1, 1), (3, 1e-40), (2, 1e40)])
def test_searches_follow_filters_thresholds_and_writes(tuned, metric, threads, scale):
    vectors, queries = (scale * part for part in clumped(4000))
    random = np.random.default_rng(1)
    model = dict(zip(map(str, random.permutation(4000)), vectors, strict=True))
    index = rp.Index(vectors, list(model), metric, threads=threads)
    for step in range(4):
        ids, stored = list(model), np.array(list(model.values()))
        for size, k, buckets in (4000, 10, None), (4000, 1300, 10), (2000, 3, None), (90, 5, None):
            rows = random.permutation(len(ids))[:size]
            allowed = None if size == 4000 else [ids[row] for row in rows]
            rows = rows if allowed else np.arange(len(ids))
            request = Request(metric, k, None, buckets)
            due = [best_rows(stored, ids, query, rows, request) for query in queries]
            assert index.search_many(queries, k, buckets=buckets, allowed=allowed) == due
            assert index.search(queries[step], k, buckets=buckets, allowed=allowed) == due[step]
        best = index.search(queries[0], 30)
        assert index.search(queries[0], 4000, best[-1].score) == best
        gone = {hit.id for hit in best[::2]} | set(ids[-70:])
        index.delete(gone)
        model = {key: vector for key, vector in model.items() if key not in gone}
        # Some take the places of other clumps' members, and in the end some take new ones.
        written = {f"{step}-{row}": vectors[row] * (1 + 1e-5) for row in range(60 * step)}
        written[best[1].id] = queries[1]
        index.upsert(written)
        model |= written


@every_metric
@pytest.mark.parametrize("dtype", ["f4", "i4"])
def test_a_copy_of_the_allowed_items_and_a_search_without_an_index(tuned, metric, dtype):
    vectors, queries = ((1e5 * part).astype(dtype) for part in clumped(8000))
    request, index = Request(metric, 5), rp.Index(vectors, metric=metric)
    outside = np.flatnonzero(np.abs(vectors[:, np.newaxis] - queries[:3]).max(2).min(1) > 1000)
    for rows in np.arange(8000), np.arange(0, 8000, 9), outside[:900]:
        due = [best_rows(vectors, range(8000), query, rows, request) for query in queries] * 20
        assert index.search_many(np.tile(queries, (20, 1)), 5, allowed=rows) == due
        assert search_array(vectors, queries, request, allowed=rows) == due[:8]


def test_clumps_and_directions_together_keep_to_the_memory_limit():
    random = np.random.default_rng(0)
    vectors, centres = np.split(random.standard_normal((100_013, 128), np.float32), [-13])
    shares = np.array([30] * 2 + [1] * 11) / 71  # Of the small ones, a sample shows just some.
    vectors = centres[random.choice(13, len(vectors), p=shares)] + np.float32(1e-3) * vectors
    rp.Index(vectors[:10_000]).search(vectors[0])  # Loads the kernels.
    tracemalloc.start()
    rp.Index(vectors, threads=1).search(vectors[0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.4 * vectors.nbytes


@pytest.mark.parametrize("bad", [np.nan, np.inf, 0])
def test_a_bad_row_among_clumps_is_named(bad):
    vectors, _ = clumped(10_000)
    vectors[7777] = bad
    with pytest.raises(rp.InvalidInput, match="row 7,777"), np.errstate(all="raise"):
        rp.Index(vectors)
