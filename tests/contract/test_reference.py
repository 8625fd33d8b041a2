"""The reference itself, against the definition of rounding, in fractions."""

import math
import sys
from fractions import Fraction

from hypothesis import example, given, settings
from hypothesis import strategies as st

from rankproof.contract import METRICS, reference

floats = st.floats(allow_nan=False, allow_infinity=False) | st.floats(-2, 2, width=32)


def value(number):
    """Infinity stands where the next float64 would."""
    return Fraction(number) if math.isfinite(number) else Fraction(2) ** 1024


@settings(max_examples=600)
@given(st.lists(st.tuples(floats, floats), min_size=1, max_size=5), st.sampled_from(METRICS))
@example([(1.0, 1.0), (2.0**-53, 1.0)], "dot")
@example([(1.0 + 2.0**-52, -(2.0**-53))], "l2")
@example([(5e-324, 0.5)], "dot")
@example([(sys.float_info.max, -(2.0**970))], "l2")
def test_no_other_float64_is_nearer_to_the_true_score(pairs, metric):
    query, vector = zip(*pairs, strict=True)
    exact = [(Fraction(a), Fraction(b)) for a, b in pairs]
    product = sum(a * b for a, b in exact)
    if metric == "cosine" and not (any(query) and any(vector)):
        return
    if metric == "l2":
        square = sum((a - b) ** 2 for a, b in exact)
    elif metric == "dot":
        square = product**2
    else:
        square = product**2 / (sum(a * a for a, _ in exact) * sum(b * b for _, b in exact))

    score = reference.score(metric, reference.exact(query), reference.exact(vector))
    size = abs(score)
    below = (value(math.nextafter(size, 0)) + value(size)) / 2
    above = (value(math.nextafter(size, math.inf)) + value(size)) / 2
    assert below**2 <= square
    assert square <= above**2 or size == math.inf
    if size < math.inf and square in (below**2, above**2):
        assert size / math.ulp(size) % 2 == 0
    assert math.copysign(1, score) == (-1 if size and product < 0 and metric != "l2" else 1)
