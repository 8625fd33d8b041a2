import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankproof import InvalidInput
from rankproof.contract import reference
from rankproof.engines.traits import SCALES
from rankproof.judging import Tolerance, Truth, as_precision, judge, lengths

SCORES = {"a": 0.9, "b": 0.5, "c": 0.5, "d": 0.5, "e": 0.1}
TRUTH = Truth(["a", "b", "c"], SCORES)
COSINE = Tolerance("cosine", 8, "float32")


def scored(ids):
    return [(item_id, SCORES.get(item_id, 0.0)) for item_id in ids]


def kinds(judgement):
    return sorted({str(fault.kind) for fault in judgement.faults})


@pytest.mark.parametrize(
    ("hits", "faults", "found", "shared"),
    [
        (scored("abc"), [], 3, 3),
        (scored("adc"), [], 3, 2),
        (scored("bcd"), ["missed-neighbour"], 2, 2),
        (scored("abe"), ["missed-neighbour"], 2, 2),
        (scored("bac"), ["wrong-order"], 3, 3),
        (scored("ab"), ["short-list"], 2, 2),
        (scored("bc"), ["missed-neighbour", "short-list"], 2, 2),
        ([], ["short-list"], 0, 0),
        (scored("abcd"), ["long-list"], 3, 3),
        (scored("abb"), ["missed-neighbour", "repeated-id"], 2, 2),
        (scored("abz"), ["missed-neighbour", "unknown-id"], 2, 2),
        ([("a", 0.91), *scored("bc")], ["wrong-score"], 3, 3),
        ([("a", 0.9 + 1e-7), *scored("bc")], [], 3, 3),
        ([("a", math.nan), *scored("bc")], ["non-finite"], 3, 3),
        ([("a", 0.9), ("b", 0.5), ("c", 0.5 + 1e-9)], ["wrong-order"], 3, 3),
        ([(i, None) for i in "adb"], [], 3, 2),
        ([(i, None) for i in "bca"], ["wrong-order"], 3, 3),
    ],
)
def test_each_fault_has_its_name(hits, faults, found, shared):
    judgement = judge(hits, TRUTH, COSINE, 3)
    assert kinds(judgement) == faults
    assert (judgement.wanted, judgement.found, judgement.shared) == (3, found, shared)


@pytest.mark.parametrize(
    ("ids", "threshold", "faults"),
    [
        ("a", 0.7, []),
        ("ab", 0.7, ["threshold"]),
        ("a", 0.5, []),
        ("abc", 0.5, []),
        ("a", 0.49, ["short-list"]),
        ("", 0.95, []),
    ],
)
def test_a_threshold_is_judged_within_the_tolerance(ids, threshold, faults):
    assert kinds(judge(scored(ids), TRUTH, COSINE, 3, threshold)) == faults


def test_a_squared_distance_is_read_on_its_own_scale():
    truth = Truth([1, 2], {1: 0.0, 2: 3.0}, {1: 1.0, 2: 4.0}, 1.0)
    tolerance = Tolerance("l2", 4, "float32", SCALES["score^2"])
    assert kinds(judge([(1, -1e-7), (2, 9.0)], truth, tolerance, 2)) == []
    assert kinds(judge([(1, 0.0), (2, 3.0)], truth, tolerance, 2)) == ["wrong-score"]
    assert kinds(judge([(2, 9.0), (1, 0.0)], truth, tolerance, 2)) == ["wrong-order"]


def test_only_the_tight_bound_sees_a_miss_far_from_the_origin():
    truth = Truth([1], {1: 5.0, 2: 6.0}, {1: 5_000.0, 2: 5_000.0}, 5_000.0)
    assert judge([(2, None)], truth, Tolerance("l2", 32), 1).recall == 1
    assert judge([(2, None)], truth, Tolerance("l2", 32, subtracts_first=True), 1).recall == 0


@pytest.mark.parametrize(("gap", "recall"), [(0.019, 1), (0.021, 0)])
def test_a_declared_error_applies_to_both_items(gap, recall):
    truth = Truth(["a"], {"a": 0.5 + gap, "b": 0.5})
    assert judge([("b", None)], truth, Tolerance("cosine", 4, 0.01), 1).recall == recall


@given(
    st.sampled_from(["cosine", "dot", "l2"]),
    st.sampled_from(["float32", "float64"]),
    st.sampled_from([1, 2, 7, 384, 1536]),
    st.integers(0, 2**32),
    st.sampled_from([0.0, 1e-3, 1.0]),
)
def test_sequential_sums_stay_within_the_tolerance(metric, precision, dim, seed, spread):
    """Nearly constant vectors make the rounding errors of a running sum line up."""
    random = np.random.default_rng(seed)
    pair = random.uniform(0.1, 9, (2, 1)) + spread * random.standard_normal((2, dim))
    q, c = pair.astype(precision)
    qq, cc, qc = (np.cumsum(terms)[-1] for terms in (q * q, c * c, q * c))
    squared = float(qq + cc - 2 * qc)
    distance = math.copysign(abs(squared) ** 0.5, squared)
    computed = {"cosine": qc / np.sqrt(qq) / np.sqrt(cc), "dot": qc, "l2": distance}[metric]
    true = reference.score(metric, *map(reference.exact, pair))
    low, high = Tolerance(metric, dim, precision).interval(true, *lengths(pair))
    assert low <= float(computed) <= high


def test_lengths_and_distances_hold_at_any_magnitude():
    assert lengths(np.array([[3e200, 4e200], [3e-200, 4e-200]])) == pytest.approx(
        [5e200, 5e-200], abs=0, rel=1e-15
    )
    low, high = Tolerance("l2", 2, "float64").interval(5e200, 5e200, 1.0)
    assert 4.999e200 < low < 5e200 < high < 5.001e200


@pytest.mark.parametrize("text", ["float8", "0", "-1", "nan", "inf", ""])
def test_a_bad_precision_is_refused(text):
    with pytest.raises(InvalidInput, match="precision"):
        as_precision(text)
