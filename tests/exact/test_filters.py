import pytest

from rankproof.exact.filters import RowFinder, passes

COLUMNS = {
    "text": ["a", "3", "TRUE", None, "a", ""],
    "numbers and text": [3, "3", 1, None, 3, "a"],
    "anything": [True, 1, 1.0, ["a", 3, 3.0], [], "true"],
}


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("value", ["a", 3, 1, True, None, "absent", [], ["a", "3"]])
def test_the_finder_gives_the_rows_that_pass(name, value):
    for wanted in {name: value}, {"text": "a", name: value}:
        due = [row for row in range(6) if passes(wanted, COLUMNS, row)]
        assert RowFinder(COLUMNS).rows(wanted).tolist() == due


def test_a_truth_value_is_not_the_number_one():
    assert RowFinder(COLUMNS).rows({"anything": True}).tolist() == [0, 5]
