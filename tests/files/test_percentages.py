"""Scores in a column that a spreadsheet formats as percentages."""

import pytest

import rankproof as rp
from rankproof.files import read_results, read_score_log


@pytest.mark.parametrize(
    ("cell", "score"), [("47.05%", 0.4705), ("47,05\u00a0%", 0.4705), ("-3%", -0.03)]
)
def test_a_percentage_is_its_fraction(cell, score, tmp_path):
    log, results = tmp_path / "log.csv", tmp_path / "results.csv"
    log.write_text(f"query;candidate;score\n[1, 0];[1, 2];{cell}\n", encoding="utf-8")
    results.write_text(f"query_id;id;score\nq;a;{cell}\n", encoding="utf-8")
    assert read_score_log(log).scores.tolist() == [score]
    assert read_results(results) == {"q": [("a", score)]}


def test_a_bare_percent_sign_is_refused(tmp_path):
    (tmp_path / "results.csv").write_text("query_id,id,score\nq,a,%\n")
    with pytest.raises(rp.InvalidInput, match='"%" is not a number'):
        read_results(tmp_path / "results.csv")
