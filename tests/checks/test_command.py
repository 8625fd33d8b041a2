"""`rankproof check` and `replay` as a user runs them, and the pytest helper."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import rankproof as rp
from rankproof.checks import CHECKS

ROOT = Path(__file__).parents[2]
FEW = ("--only", "directions,ties-at-cut,filters")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """A folder with the sound example, and a copy that leaves ties in input order."""
    source = Path(shutil.copy(ROOT / "examples/search.py", tmp_path)).read_text()
    (tmp_path / "faulty.py").write_text(source.replace("(-hit[1], hit[0])", "-hit[1]"))
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)


def test_the_example_passes_without_loading_numba():
    code = "import sys, rankproof as rp; verdict = rp.check('search.py:search').verdict"
    code += "; print(verdict, 'numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "pass False\n"


def test_a_failure_ends_with_a_command_that_repeats_it(cli):
    done = cli("check", "faulty.py:search", "--seed", 5, "--dim", 16, *FEW)
    again = re.search("again: +rankproof (.*)", done.stdout)[1]
    repeated = cli(*shlex.split(again))
    assert (done.returncode, repeated.returncode) == (1, 1)
    assert repeated.stdout.split("\n\n")[0] == done.stdout.split("\n\n")[0]
    assert "upsert    b [2, 0]   a [1, 0]" in done.stdout


def test_json_and_junit_carry_the_same_results(cli):
    done = cli("check", "faulty.py:search", *FEW, "--json", "--junit", "j.xml", "--label", "m=<1>")
    report = json.loads(done.stdout)
    assert [(c["id"], c["kind"], c["status"], c["witness"] is None) for c in report["checks"]] == [
        ("directions", "result", "pass", True),
        ("ties-at-cut", "contract", "fail", False),
        ("filters", "result", "skipped", True),
    ]
    sample = report["evidence"]["samples"][-1]
    assert (sample["dim"], sample["k"], sample["expected"], sample["observed"]) == (
        2,
        1,
        ["a"],
        ["b"],
    )
    suite = ElementTree.parse("j.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["3", "1", "1"]
    assert suite.find("properties/property[@name='m']").get("value") == "<1>"


def test_several_engines_stand_side_by_side(cli):
    done = cli("check", "search.py:search", "faulty.py:search", *FEW)
    assert done.returncode == 1
    assert re.search(r"Wrong results.*\n  directions +ok +ok\n  filters +- +-\n", done.stdout)
    assert re.search(r"Contract.*\n  ties-at-cut +ok +FAIL\n", done.stdout)


def test_an_engine_that_cannot_start_does_not_cost_the_others_results(cli):
    done = cli("check", "missing.py:search", "search.py:search", *FEW, "--json")
    assert done.returncode == 2
    assert [report["verdict"] for report in json.loads(done.stdout)["engines"]] == ["pass"]


@pytest.mark.parametrize(
    ("file", "header"),
    [
        ("rankproof.toml", "[expected-failures]"),
        ("pyproject.toml", "[tool.rankproof.expected-failures]"),
        ("rankproof.toml", '[engines."faulty.py:search".expected-failures]'),
    ],
)
def test_expected_failures_are_tolerated_and_unexpected_passes_reported(cli, file, header):
    Path(file).write_text(f'{header}\nties-at-cut = "by design"\ndirections = "old bug"\n')
    done = cli("check", "faulty.py:search", *FEW)
    assert done.returncode == 0
    assert "TOLERATED  ties-at-cut  (contract): by design" in done.stdout
    assert "UNEXPECTED PASS  directions" in done.stdout


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ('[expected-failures]\nties-at-cat = "x"', "Did you mean ties-at-cut"),
        ('[expected-failures]\nties-at-cut = " "', "needs a reason"),
        ("[expected_failure]", "unknown field"),
        ("[", "rankproof.toml"),
    ],
)
def test_a_bad_configuration_is_refused(config, message):
    Path("rankproof.toml").write_text(config)
    with pytest.raises(rp.InvalidInput, match=message):
        rp.check(rp.search)


@pytest.mark.parametrize(
    "settings",
    [
        *({"only": "tie"}, {"seed": -1}, {"dim": 0}, {"min_recall": 1.5}, {"timeout": 0}),
        *({"contract": "loose"}, {"metric": "l1"}, {"precision": "x"}, {"threshold": 0.5}),
        *({"data": [[0, 0]]}, {"data": [[1, 2]], "dim": 3}, {"data": []}),
    ],
    ids=str,
)
def test_a_bad_setting_is_refused(settings):
    with pytest.raises(rp.InvalidInput):
        rp.check(rp.search, **settings)


@pytest.mark.parametrize(
    "engine", ["search.py", "search.py:nothing", "nowhere:search", "exec:./no"]
)
def test_an_engine_that_cannot_load_is_one_line(cli, engine):
    done = cli("check", engine)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


def test_evidence_holds_nothing_of_the_users_data(cli):
    vectors = np.random.default_rng(0).integers(100_000, 999_999, (30, 4)) / 8
    rows = [{"id": f"private title {n}", "vector": v} for n, v in enumerate(vectors.tolist())]
    Path("docs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    Path("leaky.py").write_text(
        "import rankproof\ndef search(query, candidates, k):\n"
        "    if max(query) > 1000: raise ValueError(query, candidates)\n"
        "    return rankproof.search(query, candidates, k)\n"
    )
    only = ("--only", "data-matches-exact")
    done = cli("check", "leaky.py:search", "--data", "docs.jsonl", *only, "-o", "run")
    published = done.stdout + Path("run/report.json").read_text()
    assert done.returncode == 1
    assert "private" not in published
    assert not [value for value in vectors.ravel().tolist() if str(value) in published]


def test_replay_says_what_differs_and_runs_only_what_is_named(cli):
    assert cli("check", "faulty.py:search", *FEW, "--seed", 3, "-o", "run").returncode == 1
    assert cli("check", "faulty.py:search", *FEW, "-o", "run").returncode == 2

    same = json.loads(cli("replay", "run", "--engine", "faulty.py:search", "--json").stdout)
    assert (same["verdict"], same["results"], same["setting"]) == ("fail", [], [])
    mended = cli("replay", "run", "--engine", "search.py:search")
    assert mended.returncode == 0
    assert "ties-at-cut: fail -> pass" in mended.stdout

    Path("faulty.py").write_text("open('ran', 'w')")
    assert cli("replay", "run").returncode == 3
    assert not Path("ran").exists()


def test_the_pytest_helper_makes_a_test_of_each_check():
    Path("rankproof.toml").write_text('[expected-failures]\nid-order = "a"\ndirections = "b"\n')
    Path("test_search.py").write_text(
        "from rankproof.pytest_plugin import suite\nfrom faulty import search\n"
        "test_search = suite(search)\n"
    )
    chosen = "directions or ties-at-cut or id-order or filters or overflow"
    command = [sys.executable, "-m", "pytest", "-q", "-k", chosen]
    output = subprocess.run(command, capture_output=True, text=True).stdout
    assert (
        f"1 failed, 1 passed, 1 skipped, {len(CHECKS) - 5} deselected, 1 xfailed, 1 xpassed"
        in output
    )
    assert "rankproof check faulty.py:search --only ties-at-cut" in output


def test_the_reference_page_has_a_line_for_each_check():
    page = (ROOT / "docs/checks.md").read_text()
    rows = re.findall(r"^\| `([a-z-]+)` \| (result|contract) \| (.*) \|$", page, re.MULTILINE)
    assert rows == [(check.id, check.kind, check.promise) for check in CHECKS]
