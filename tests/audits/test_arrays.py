"""What is worked out for all lists at once agrees with the plain rule for one list."""

from itertools import combinations, product

import numpy as np
import pytest

from rankproof.audits.pool import Pool, inversions
from rankproof.audits.rankings import judge_lists
from rankproof.audits.true_scores import Items, Ranges, ScoreTable
from rankproof.contract import METRICS, direction
from rankproof.judging import Tolerance, Truth, judge


def spoiled(rng, ranking, k):
    hits = [item for item in ranking if rng.random() > 0.15][: k + rng.choice([0, 0, 0, 0, -1, 1])]
    if rng.random() < 0.3:
        hits[rng.integers(len(hits))] = int(rng.choice([*ranking, 999]))
    return hits


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("precision", ["float32", "float16", 0.02])
@pytest.mark.parametrize("has_threshold", [False, True])
def test_lists_judged_together_are_judged_as_one_by_one(metric, precision, has_threshold):
    rng, k, sign = np.random.default_rng(0), 5, direction(metric)
    vectors, queries = rng.standard_normal((30, 4)), rng.standard_normal((150, 4))
    vectors[:5] = vectors[5:10]
    items = Items({row: row for row in range(30)}, vectors, {})
    every = ScoreTable(metric, queries, items, Pool([list(range(30))] * 150))
    true = every.scores.reshape(150, 30)
    rankings = np.argsort(-sign * true, kind="stable").tolist()
    threshold = sign * np.quantile(sign * true, 0.8) if has_threshold else None
    hits, best = [spoiled(rng, ids, k) for ids in rankings], [ids[:k] for ids in rankings]
    table = ScoreTable(metric, queries, items, Pool(hits, best))
    tolerance = Tolerance(metric, 4, precision)

    together = judge_lists(*table.pool.lists, table.held, Ranges(table, tolerance, threshold), k)
    for row, judgement in enumerate(together):
        truth = Truth(
            best[row], dict(enumerate(true[row])), items.length_of, table.query_lengths[row]
        )
        assert judgement == judge([(i, None) for i in hits[row]], truth, tolerance, k, threshold)


def test_every_item_that_trades_places_is_in_an_inversion():
    rng = np.random.default_rng(0)
    first, second = (
        [rng.permutation(9)[: rng.integers(8)].tolist() for _ in range(300)] for _ in "ab"
    )
    pool = Pool(first, second)
    found = inversions(*pool.lists)
    for row, lists in enumerate(zip(first, second, strict=True)):
        was, now = ([ids.index(i) if i in ids else 9 for i in range(9)] for ids in lists)
        traded = {
            (a, b) if was[a] < was[b] else (b, a)
            for a, b in combinations(range(9), 2)
            if (was[a] - was[b]) * (now[a] - now[b]) < 0
        }
        pairs = set(zip(*map(pool.ids_of, found[:, pool.query[found[0]] == row]), strict=True))
        assert pairs <= traded
        assert {item for pair in pairs for item in pair} == {
            item for pair in traded for item in pair
        }


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("precision", ["float64", "float16", 0.02])
def test_intervals_of_arrays_are_those_of_numbers(metric, precision):
    sizes = [0.0, 1e-300, 1e-20, 0.3, 7.0, 1e150]
    cases = np.array(list(product(sizes, repeat=3)))
    tolerance = Tolerance(metric, 8, precision)
    with np.errstate(all="ignore"):
        together = np.transpose(tolerance.interval(*cases.T))
    one_by_one = [tolerance.interval(*case) for case in cases.tolist()]
    np.testing.assert_allclose(together, one_by_one, rtol=1e-15)
