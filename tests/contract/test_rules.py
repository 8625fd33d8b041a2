"""The nine rules, through the public functions and through the reference."""

import math
import sys

import numpy as np
import pandas as pd
import pytest

import rankproof as rp
from rankproof.contract import reference

LARGEST, SMALLEST = sys.float_info.max, 5e-324
ITEMS = {"b": [2, 0], "a": [1, 0], "c": [0, 1], "d": [-1, 0]}


def through_an_index(query, candidates, k=10, threshold=None, *, metric="cosine", buckets=None):
    index = rp.Index(metric=metric)
    index.upsert(candidates)
    return index.search(query, k, threshold, buckets=buckets)


@pytest.fixture(params=[rp.search, reference.search, through_an_index])
def search(request):
    return request.param


def ids(hits):
    return [hit.id for hit in hits]


@pytest.mark.parametrize("k", [0, 1])
@pytest.mark.parametrize(
    ("vector", "rule", "cause"),
    [
        ([], 1, "empty"),
        ([1, 2, 3], 1, "dimension 3, but the others have 2"),
        ([[1, 2]], 1, "flat list"),
        ([1, [2]], 1, "flat list"),
        (None, 1, "flat list"),
        ("12", 1, "flat list"),
        ([1, math.nan], 2, "element 1 is nan"),
        ([-math.inf, 1], 2, "element 0 is -inf"),
        ([1, None], 2, "element 1, None, is not a real number"),
        (["1", "2"], 2, "not a real number"),
        ([1j, 1], 2, "not a real number"),
        ([2**53 + 1, 0.5], 2, "no exact float64"),
        (np.array([2**53 + 1, 1]), 2, "no exact float64"),
        ([10**400, 1], 2, "no exact float64"),
        (np.ma.array([1.0, 2.0], mask=[0, 1]), 2, "element 1 is nan"),
        ([0, -0.0], 3, "all zeros"),
    ],
)
def test_a_bad_vector_is_named_even_at_k_0(search, vector, rule, cause, k):
    with pytest.raises(rp.InvalidInput, match=rf'row 4 \(id "bad"\): .*{cause}.*rule {rule}'):
        search([1, 0], {**ITEMS, "bad": vector}, k)
    with pytest.raises(rp.InvalidInput, match=f"query: .*{cause}") as error:
        search(vector, ITEMS, k)
    assert error.value.rule == rule


def test_the_dimension_limit_is_a_setting(search):
    assert search([1] * 16_384, {"a": [2] * 16_384}) == [("a", 1.0)]
    with pytest.raises(rp.InvalidInput, match="above the limit of 16,384"):
        search([1] * 16_385, {})
    assert rp.search([1] * 20_000, {"a": [1] * 20_000}, max_dim=20_000) == [("a", 1.0)]


def test_a_zero_vector_is_valid_under_dot_and_l2(search):
    assert search([0, 0], {"b": [0, 0], "a": [3, 4]}, metric="dot") == [("a", 0), ("b", 0)]
    assert search([0, 0], {"b": [0, 0], "a": [3, 4]}, metric="l2") == [("b", 0), ("a", 5)]


@pytest.mark.parametrize(
    "ordered", [["10", "9", "B", "a", "a\0", "é", "\uffff", "😀"], [-(2**70), -1, 9, 10, 2**64]]
)
def test_ties_follow_the_id(search, ordered):
    items = [(item_id, [row + 1, 2 * row + 2]) for row, item_id in enumerate(reversed(ordered))]
    assert ids(search([3, 1], items)) == ordered
    assert ids(search([3, 1], items, 2)) == ordered[:2]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [("", "empty"), ("a", "already used by row 0"), (1, "all strings or all integers")]
    + [(other, "neither a string nor an integer") for other in (None, 1.0, True, b"a", ("a",))],
)
def test_bad_ids(search, bad, cause):
    with pytest.raises(rp.InvalidInput, match=f"row 1: .*{cause}.*rule 4"):
        search([1], [("a", [1]), (bad, [1])], 0)


def test_ids_come_back_as_plain_python_values():
    for given, kind in (np.array([3]), int), ([np.int8(3)], int), ([np.str_("a")], str):
        assert type(rp.Index([[1]], given).search([1])[0].id) is kind
    with pytest.raises(rp.InvalidInput, match="2 vectors, but 1 ids"):
        rp.Index([[1], [2]], ["a"])


def test_the_threshold_is_inclusive(search):
    assert search([1, 0], ITEMS, 3, 0) == [("a", 1.0), ("b", 1.0), ("c", 0.0)]
    assert ids(search([1, 0], ITEMS, 9, SMALLEST)) == ["a", "b"]
    assert ids(search([1, 0], ITEMS, 9, -1)) == ["a", "b", "c", "d"]
    assert search([1, 1], {"a": [1, 1]}, 1, 1) == [("a", 1.0)]
    assert ids(search([1, 0], ITEMS, 9, 1, metric="l2")) == ["a", "b"]
    assert ids(search([1, 0], ITEMS, 9, math.nextafter(1, 0), metric="l2")) == ["a"]
    assert search([1, 0], ITEMS, 9, -1, metric="l2") == []
    assert ids(search([1, 0], ITEMS, 9, 2, metric="dot")) == ["b"]


@pytest.mark.parametrize(
    "threshold", [math.nan, math.inf, 10**400, 1.0000000000000002, -2, "0", True]
)
def test_bad_thresholds(search, threshold):
    with pytest.raises(rp.InvalidInput, match=r"threshold.*rule 5"):
        search([1, 0], ITEMS, 0, threshold)


def test_the_edges_of_k(search):
    assert search([1, 0], ITEMS, 0) == search([1, 0], {}, 3) == []
    assert len(search([1, 0], ITEMS, 10**30)) == 4
    assert len(search([1, 0], ITEMS, np.int64(2))) == 2
    for bad in -1, 1.0, None, True:
        with pytest.raises(rp.InvalidInput, match=r"k: .*rule 6"):
            search([1, 0], ITEMS, bad)


@pytest.mark.parametrize("scale", [SMALLEST, 1e-200, 2.0**600, 2.0**1021])
def test_any_magnitude(search, scale):
    assert search([scale, 0], {"a": [3 * scale, 4 * scale]})[0].score == pytest.approx(
        0.6, abs=2e-16
    )
    assert search([LARGEST, LARGEST], {"a": [scale, scale]}) == [("a", 1.0)]
    assert rp.unit([3 * scale, -4 * scale]) == pytest.approx([0.6, -0.8], abs=2e-16)


def test_unit_validates_and_leaves_its_input_alone():
    vector = np.array([LARGEST, LARGEST])
    assert rp.unit(vector) == pytest.approx([0.5**0.5] * 2, abs=2e-16)
    assert vector.tolist() == [LARGEST, LARGEST]
    with pytest.raises(rp.InvalidInput, match="all zeros"):
        rp.unit([0, 0])


def test_scores_are_rounded_once_and_ranked_as_rounded(search):
    assert search([1e-200], {"b": [2e-200], "a": [1e-200]}, 1, metric="dot") == [("a", 0.0)]
    assert search([1e300, 1e-300], {"a": [0, 1e300]}, metric="dot") == [("a", 1.0)]
    assert search([1e300, 1, -1e300], {"a": [1e300, 1, 1e300]}, metric="dot") == [("a", 1.0)]


def test_only_a_hit_beyond_float64_is_an_error(search):
    items = {"near": [1], "far": [-LARGEST]}
    assert ids(search([LARGEST], items, 1, metric="l2")) == ["near"]
    assert ids(search([2], items, 1, metric="dot")) == ["near"]
    for metric in "dot", "l2":
        with pytest.raises(rp.InvalidInput, match=r'"far" is beyond the largest float64.*rule 8'):
            search([LARGEST], items, 2, metric=metric)


def test_buckets_order_by_the_floor_and_then_by_id(search):
    items = {"d": [0.39], "c": [0.31], "b": [0.29], "a": [-0.01], "e": [0.01]}
    assert ids(search([1], items, metric="dot", buckets=10)) == ["c", "d", "b", "e", "a"]
    assert ids(search([0], items, metric="l2", buckets=10)) == ["a", "e", "b", "c", "d"]
    assert search([1], items, 1, 0.35, metric="dot", buckets=10) == [("d", 0.39)]
    # The product is the rounded one: 0.29 * 100 is 28.999999999999996.
    assert ids(search([1], {"b": [0.29], "a": [0.28]}, metric="dot", buckets=100)) == ["a", "b"]
    for bad in 0, -1, 2.5:
        with pytest.raises(rp.InvalidInput, match=r"buckets.*rule 9"):
            search([1], items, buckets=bad)


def test_large_integers_are_never_rounded_on_the_way_in():
    for table in np.ma.array([[2**53 + 1, 1]]), pd.DataFrame({"a": [2**53 + 1], "b": [0.5]}):
        with pytest.raises(rp.InvalidInput, match="no exact float64"):
            rp.Index(table)
    assert rp.search([1], {"a": [2**53]}, threshold=2**53 + 1, metric="dot") == []
    assert rp.search([0], {"a": [2**53 + 4]}, threshold=2**53 + 3, metric="l2") == []


def test_ids_must_be_flat_and_ordered():
    with pytest.raises(rp.InvalidInput, match="a set has no order"):
        rp.Index([[1], [2]], {"x", "y"})
    with pytest.raises(rp.InvalidInput, match="flat collection"):
        rp.Index([[1]], ["x"]).search([1], allowed=pd.DataFrame({"id": ["x"]}))


def test_other_mistakes_are_explained(search):
    with pytest.raises(rp.InvalidInput, match="cosine, dot, l2"):
        search([1], {}, metric="euclidean")
    with pytest.raises(rp.InvalidInput, match=r"use rankproof.Index"):
        search([1, 0], np.eye(2))
