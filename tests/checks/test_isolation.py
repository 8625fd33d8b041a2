"""Whatever an engine does, the run ends with a finding, and leaves nothing behind."""

import json
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import rankproof as rp
from rankproof.checks.starting import PRINTED
from rankproof.reports.check_text import check_lines
from tests.checks import unruly
from tests.checks.sound import Recipe, Store

UNRULY = Path(unruly.__file__)
FIRST = "answers-a-search"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("loops", "no answer within 0.5 s"),
        ("swallows_the_alarm", "no answer within 0.5 s"),
        ("blocks_in_c", "no answer within 0.5 s"),
        ("dies", "status 7. Its last output: last words"),
        ("exits", "SystemExit"),
        ("endless", "doesn't end"),
    ],
)
def test_a_breakdown_is_a_finding(name, message):
    report = rp.check(
        f"{UNRULY}:{name}", timeout=15 if name in ("dies", "exits", "endless") else 0.5
    )
    assert report.verdict == "fail"
    assert message in report[FIRST].witness.message
    assert "pass" not in {result.status for result in report.checks}


@pytest.mark.parametrize("engine", [unruly.loops, unruly.exits])
def test_without_a_rehearsal_the_alarm_contains_python_code(engine):
    assert rp.check(engine, timeout=0.2, rehearse=False)[FIRST].witness.fault == "breakdown"
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)


def test_the_run_goes_on_after_a_crash_which_is_no_refusal():
    only = ["k-limits-hits", "validates-before-cutting", "sees-new-items"]
    report = rp.check(f"{UNRULY}:dies_at_k_zero", only=only)
    assert [report[check].status for check in only] == ["fail", "inconclusive", "pass"]


def test_noise_is_a_note_and_stays_out_of_the_json(cli):
    done = cli("check", f"{UNRULY}:noisy", "--json", "--only", "directions")
    report = json.loads(done.stdout)
    assert (done.returncode, report["verdict"], report["notes"]) == (0, "pass", [PRINTED])
    assert "more noise" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    "answer",
    [None, 7, "ab", {"a": 1.0}, ["ab"], [("a", "1")], [(1.5, 1.0)], [("a", 1.0, 2)], [([], 1.0)]],
)
def test_rubbish_is_never_taken_for_a_refusal(answer):
    def search(query, candidates, k):
        return answer if k < 0 else Recipe()(query, candidates, k)

    report = rp.check(search, only="k-limits-hits,k-negative", rehearse=False)
    assert report["k-limits-hits"].witness.fault == "breakdown"
    assert report["k-negative"].status == "inconclusive"


def test_an_engine_that_refuses_everything_passes_nothing():
    def search(query, candidates, k):
        raise ValueError("no")

    assert rp.check(search).verdict == "fail"
    assert rp.check(search, only="rejects-non-finite").verdict == "inconclusive"


@pytest.mark.parametrize(("seed", "metric"), list(enumerate(["cosine", "dot", "l2"])))
def test_no_answer_makes_the_suite_itself_raise(seed, metric, monkeypatch):
    monkeypatch.setattr("rankproof.checks.suite._SHRINK_SECONDS", 0.02)
    chance = random.Random(seed)
    odd_ids = ["", "\ud800", "\x1b[2J", -1, 10**30]
    odd_scores = [None, np.nan, np.inf, -1e308, 0, 5e-324]

    class Erratic:
        def __init__(self):
            self.rows = []

        def upsert(self, items):
            self.rows += items

        def delete(self, ids):
            self.rows = [row for row in self.rows if row[0] not in ids]

        def search(self, query, k, threshold=None, allowed=None, offset=0):
            try:
                hits = rp.search(query, dict(self.rows[:30]), abs(k), metric=metric)
            except rp.InvalidInput:
                hits = [(item_id, 0.5) for item_id, _ in self.rows[:5]]
            if self.rows and len(query) != 8 and chance.random() < 0.5:
                item_id = chance.choice([*odd_ids, self.rows[0][0]])
                hits.insert(chance.randrange(3), (item_id, chance.choice(odd_scores)))
            return hits

    report = rp.check(Erratic, metric=metric, min_recall=0.9 if seed == 1 else None, rehearse=False)
    assert report.verdict == "fail"
    assert "\n".join(check_lines(report)).encode()


@pytest.mark.parametrize("trouble", ["loops", "blocks_in_c", "dies", "exits"])
def test_a_scratch_collection_is_dropped_after_a_breakdown(tmp_path, trouble):
    options = {"folder": tmp_path, "trouble": trouble}
    report = rp.check(f"{UNRULY}:Server", options=options, timeout=1, only=FIRST)
    assert report[FIRST].witness.fault == "breakdown"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_a_scratch_collection_is_dropped_on_an_interrupt(tmp_path, sent):
    options = ["-O", f"folder={tmp_path}", "-O", "trouble=loops", "--timeout", "100"]
    command = [sys.executable, "-m", "rankproof", "check", f"{UNRULY}:Server", *options]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        while not any(path.exists() and path.stat().st_size for path in tmp_path.iterdir()):
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(sent)
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert "Traceback" not in errors
    assert list(tmp_path.iterdir()) == []


def test_credentials_reach_no_output(cli, tmp_path):
    run = tmp_path / "run"
    options = ["-O", f"folder={tmp_path}", "-O", "trouble=leaks", "-O", "password=hunter2"]
    outputs = ["-o", run, "--junit", run / "junit.xml", "--html", run / "page.html"]
    done = cli("check", f"{UNRULY}:Server", *options, *outputs)
    texts = [done.stdout, *(path.read_text() for path in run.iterdir() if path.name != "run.json")]
    assert done.returncode == 1
    assert len(texts) == 4
    assert all("login with *** failed" in text for text in texts)
    assert "hunter2" not in "".join([*texts, done.stderr])


def test_an_instance_that_holds_data_is_not_written_to():
    store = Store()
    store.upsert([("mine", [1.0] * 8)])
    with pytest.raises(rp.SetupError, match="already holds data"):
        rp.check(store)
    assert list(store.rows) == ["mine"]


def test_an_empty_instance_is_left_empty():
    store = Store()
    assert rp.check(store, only="directions,survives-non-finite,delete-removes")
    assert store.rows == {}
