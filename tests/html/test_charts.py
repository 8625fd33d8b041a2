import math

from hypothesis import given
from hypothesis import strategies as st

from rankproof.formulas.results import Point
from rankproof.reports.html import charts


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=5))
def test_an_axis_spans_any_finite_values(values):
    axis = charts.axis(values)
    assert all(0 <= axis.at(value) <= 100 for value in values)
    labels = [label for _, label in axis.ticks]
    assert 2 <= len(set(labels)) == len(labels) <= 8


def test_only_complete_recall_is_in_the_last_bar():
    bars = charts.recall_histogram([1.0, 1.0, 0.99, 0.3, 0.0], k=100).bars
    assert [(bar.label, bar.total) for bar in bars] == [
        ("from 0.00", 1),
        ("from 0.30", 1),
        ("from 0.95", 1),
        ("from 1.00", 2),
    ]


def test_deep_ranks_fall_into_bands():
    grid = charts.rank_grid([(1, 10, 2), (11, 100, 3), (None, 1, 4), (100, None, 5)])
    assert grid.labels[:2] + grid.labels[-2:] == ["1+", "11+", "91+", "out"]
    assert [grid.counts[r][c] for r, c in ((0, 0), (1, 9), (10, 0), (9, 10))] == [2, 3, 4, 5]


def test_a_far_out_point_is_counted_and_stays_among_the_residuals():
    sample = [Point(n / 50, 0, n, n, 0) for n in range(50)]
    sample += [Point(0, 0, 1e9, 0, 0), Point(math.nan, 0, 0, 0, 0)]
    assert charts.score_chart(sample, "cosine").left_out == 2
    assert max(mark.y for mark in charts.residual_chart(sample).marks) == 100
