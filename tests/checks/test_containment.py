"""Engines that are passed as objects, that break as they load, or that hang on some input only."""

import os
import subprocess
import sys
import threading
import time

import pytest

import rankproof as rp
from rankproof.checks.rehearsal import COPY_TOOK_OVER, NO_COPY
from tests.checks import unruly
from tests.checks.sound import Recipe, Store

FIRST = "answers-a-search"


def crashing_closure(fatal_k):
    return lambda q, items, k: os._exit(9) if k == fatal_k else Recipe()(q, items, k)


class CrashesAsItIsMade(Store):
    def __init__(self):
        os._exit(9)


@pytest.mark.parametrize(
    ("engine", "timeout", "message"),
    [
        (unruly.blocks_in_c, 0.5, "no answer"),
        (crashing_closure(2), 15, "status 9"),
        (CrashesAsItIsMade, 15, "status 9"),
    ],
)
def test_an_object_cannot_take_the_caller_down(engine, timeout, message):
    report = rp.check(engine, timeout=timeout)
    assert (report.verdict, report.notes) == ("fail", [COPY_TOOK_OVER])
    assert message in report[FIRST].witness.message


def test_the_run_goes_on_after_an_object_has_crashed(monkeypatch):
    monkeypatch.setattr("rankproof.checks.suite._SHRINK_SECONDS", 0)
    report = rp.check(crashing_closure(9), only="directions,positive-scaling")
    assert [result.status for result in report.checks] == ["fail", "pass"]


def test_the_object_itself_is_judged_with_its_patches_and_side_effects(monkeypatch):
    calls = []

    def search(query, candidates, k):
        calls.append(k)
        return unruly.exact(query, candidates, k)

    monkeypatch.setattr(unruly, "exact", lambda *arguments: rp.search(*arguments)[::-1])
    report = rp.check(search, only="directions")
    assert (report.verdict, report.notes, bool(calls)) == ("fail", [], True)


def test_an_object_that_cannot_be_copied_is_checked_with_a_note():
    lock = threading.Lock()
    report = rp.check(lambda q, items, k: lock and rp.search(q, items, k), only=FIRST)
    assert (report.verdict, report.notes) == ("pass", [NO_COPY])


@pytest.mark.parametrize(
    ("source", "status"),
    [("import os; os._exit(3)", 1), ("import nowhere", 2), ("raise SystemExit('no key')", 2)],
)
def test_a_crash_while_loading_is_a_finding_and_an_error_is_set_up(cli, tmp_path, source, status):
    (tmp_path / "engine.py").write_text(source)
    done = cli("check", f"{tmp_path}/engine.py:search")
    assert (done.returncode, f"FAIL  {FIRST}" in done.stdout) == (status, status == 1)


def test_a_hang_is_shrunk():
    def search(query, candidates, k):
        while len(query) == 16 and len(candidates) > 3 and k > 2:
            time.sleep(0.01)
        return Recipe()(query, candidates, k)

    (result,) = rp.check(search, only="near-ties", timeout=0.5, rehearse=False).checks
    assert [(step.count, step.k) for step in result.witness.steps] == [(4, None), (1, 3)]
    assert "within 0.5 s" in result.witness.message


def test_a_hang_on_the_users_data_quotes_nothing_of_it(tmp_path):
    (tmp_path / "engine.py").write_text(
        "import json, sys\n"
        "for line in sys.stdin:\n"
        "    if '4242.0' in line: print(line, file=sys.stderr, flush=True)\n"
        "    elif 'hello' in line: print(json.dumps(dict(protocol=1, shape='function')))\n"
        "    else: print(json.dumps(dict(hits=[])))\n"
    )
    engine = f"exec:{sys.executable} -uS {tmp_path}/engine.py"
    (result,) = rp.check(engine, data=[[4242.0, 1]], only="data-matches-exact", timeout=1).checks
    assert "no answer in time" in result.witness.message
    assert "4242" not in str(result.witness)


def test_the_pytest_helper_outlives_a_segfault_and_notes_noise(tmp_path):
    (tmp_path / "test_search.py").write_text(
        "import ctypes, rankproof\nfrom rankproof.pytest_plugin import suite\n"
        "def search(query, items, k):\n"
        "    print('searching')\n"
        "    return ctypes.string_at(0) if k == 0 else rankproof.search(query, items, k)\n"
        "test_search = suite(search, only='directions,k-zero')\n"
    )
    command = [sys.executable, "-m", "pytest", "-q", "-W", "error::UserWarning"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "1 failed, 1 passed, 2 warnings" in output
    assert "signal 11" in output
