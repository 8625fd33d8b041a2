import gc
import json
import math
import shlex
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from rankproof import SetupError
from rankproof.engines import Breakdown, Capability, Refusal
from rankproof.engines.process import process_engine

PROGRAM = shlex.join([sys.executable, "-S", str(Path(__file__).with_name("engine.py"))])


def start(arguments, timeout=30, overrides=None, **options):
    options = {key: str(value) for key, value in options.items()}
    return process_engine(f"{PROGRAM} {arguments}", options, overrides or {}, timeout)


def survivors(pid_file):
    """The recorded processes that still run, given a moment to die."""
    pids = ",".join(pid_file.read_text().split())
    for _ in range(100):
        listing = subprocess.run(["ps", "-o", "stat=", "-p", pids], capture_output=True, text=True)
        alive = [state for state in listing.stdout.split() if not state.startswith("Z")]
        if not alive:
            break
        time.sleep(0.05)
    return alive


@pytest.mark.parametrize("shape", ["function", "store"])
def test_writes_and_searches(shape):
    engine = start(shape)
    assert engine.traits.stateless == (shape == "function")
    with engine.open(2) as store:
        store.upsert([("a", [1.0, 0.0]), ("é\n", np.array([2, 0], np.float32)), ("c", [3.0, 0])])
        store.upsert([("a", [4.0, 0.0])])
        store.delete(["c"])
        assert store.search(np.array([1.0, 0.0]), np.int64(5)) == [("a", 4.0), ("é\n", 2.0)]
        assert store.search([1.0, 0.0], 5, allowed=["é\n"]) == [("é\n", 2.0)]
        assert store.search([1.0, 0.0], 5, allowed=[]) == []
        assert store.search([1.0, 0.0], 5, offset=1) == [("é\n", 2.0)]
        assert store.search_many(np.array([[1, 0], [-1, 0]]), 1) == [[("a", 4)], [("é\n", -2)]]


def test_stores_are_separate_and_children_are_reused(tmp_path):
    engine = start("store", pids=tmp_path / "pids")
    for _ in range(3):
        with engine.open(1) as first, engine.open(1) as second:
            first.upsert([("a", [1.0])])
            assert second.search([1.0], 1) == []
    assert len((tmp_path / "pids").read_text().split()) == 2
    del engine, first, second
    gc.collect()
    assert not survivors(tmp_path / "pids")


def test_a_read_only_engine_is_read_in_pages_and_never_written(tmp_path):
    engine = start("read-only")
    with engine.open_existing() as store:
        assert list(store.read()) == [(n, [n, 1], {"n": n}) for n in range(5)]
        assert store.search([1.0, 0.0], 1) == [(4, 4.0)]
    with pytest.raises(SetupError, match="read-only"), engine.open(2):
        pass


def test_numbers_cross_unchanged_and_as_strict_json(tmp_path):
    awkward = [5e-324, 0.1, 1.7976931348623157e308, math.inf, -math.inf, math.nan]
    with start("function", log=tmp_path / "log").open(1) as store:
        for value in awkward:
            store.upsert([("a", [value])])
            assert repr(store.search([1.0], 1, value)) == repr([("a", value)])
    sent = [
        json.loads(line, parse_constant=pytest.fail)
        for line in (tmp_path / "log").read_text().splitlines()
    ]
    expected = [*awkward[:3], "Infinity", "-Infinity", "NaN"]
    assert [request["threshold"] for request in sent[1:]] == expected
    assert [request["candidates"][0]["vector"][0] for request in sent[1:]] == expected


def test_a_request_far_larger_than_a_pipe():
    with start("function").open(100) as store:
        store.upsert([(str(n), np.full(100, n / 3)) for n in range(3000)])
        assert len(store.search(np.ones(100), 3000)) == 3000


def test_a_refusal_leaves_the_store_usable():
    with start("store").open(1) as store:
        store.upsert([("a", [1.0])])
        with pytest.raises(Refusal, match="k is negative"):
            store.search([1.0], -1)
        assert store.search([1.0], 1) == [("a", 1.0)]


def test_traits_are_declared_and_flags_win():
    declared = {"dim": 8, "scale": "1-score", "id_type": "int", "capabilities": ["paging"]}
    traits = start("store", overrides={"dim": 4}, greeting=json.dumps(declared)).traits
    assert (traits.dim, traits.id_type, traits.scale.offset) == (4, "int", 1.0)
    assert traits.capabilities == {Capability.PAGING}


@pytest.mark.parametrize(
    ("misbehaviour", "cause", "words"),
    [
        ("hang", "timeout", "no reply within 1.5 s"),
        ("close-stdout", "timeout", "no reply"),
        ("half-a-line", "timeout", "newline"),
        ("flood-stderr", "timeout", "log log"),
        ("exit", "crash", "status 1.*first words.*last words"),
        ("exit-0", "crash", "status 0"),
        ("signal", "crash", "signal 9"),
        ("banner", "noise", "Loading the model"),
        ("binary", "noise", "not JSON"),
        ("twice", "noise", "more than one line"),
        ("deep", "noise", "not JSON"),
        ("flood-lines", "noise", "not JSON"),
        ("flood-one-line", "noise", "64 MiB"),
        ("null", "rubbish", "wrong form"),
        ("json-log", "rubbish", "hits"),
        ("text-score", "rubbish", "score"),
    ],
)
def test_a_breakdown_is_typed_and_leaves_nothing_running(misbehaviour, cause, words, tmp_path):
    timeout = 1.5 if cause == "timeout" else 30
    engine = start(f"function {misbehaviour} search", timeout, pids=tmp_path / "pids")
    with engine.open(1) as store:
        for _ in range(2):
            with pytest.raises(Breakdown, match=words) as caught:
                store.search([1.0], 1)
    assert str(caught.value).isprintable() and len(str(caught.value)) < 1000
    assert not survivors(tmp_path / "pids")
    with engine.open(1) as store:
        assert store.search_many([[1.0]], 1) == [[]]


def test_a_child_that_stops_reading_cannot_block_a_large_write():
    greet = """import time; input(); print('{"protocol":1,"shape":"function"}', flush=True)"""
    command = shlex.join([sys.executable, "-S", "-c", greet + "; time.sleep(120)"])
    with process_engine(command, {}, {}, 1.5).open(1) as store:
        store.upsert([(str(n), [1.0]) for n in range(50_000)])
        with pytest.raises(Breakdown, match="no reply"):
            store.search([1.0], 1)


@pytest.mark.parametrize(
    ("arguments", "greeting", "words"),
    [("store banner hello", "{}", "Loading"), ("store", '{"metrik": "l2"}', "metrik")],
)
def test_a_bad_greeting_is_a_breakdown(arguments, greeting, words):
    with pytest.raises(Breakdown, match=words):
        start(arguments, greeting=greeting)


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: process_engine(" ", {}, {}), "needs a command"),
        (lambda: process_engine("'open", {}, {}), "can't be split"),
        (lambda: process_engine("./no-such-program", {}, {}), "No such file"),
        (lambda: start("store exit hello"), "did not start.*last words"),
        (lambda: start("store", greeting='{"protocol": 2, "new": 1}'), "protocol 2"),
        (lambda: start("store", greeting='{"error": "no such option"}'), "no such option"),
        (lambda: start("store", greeting='{"metric": "manhattan"}'), "manhattan"),
    ],
)
def test_set_up_errors(attempt, words):
    with pytest.raises(SetupError, match=words):
        attempt()


def test_a_hung_child_ends_when_rankproof_is_killed(tmp_path):
    pids = tmp_path / "pids"
    script = (
        "import sys; from rankproof.engines.process import process_engine as start;"
        "start(sys.argv[1], {'pids': sys.argv[2]}, {})"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, f"{PROGRAM} store hang hello", pids]
    ) as us:
        while us.poll() is None and not (pids.exists() and len(pids.read_text().split()) == 2):
            time.sleep(0.05)
        us.kill()
    assert us.returncode == -9
    assert not survivors(pids)


def test_no_shell_reads_the_command(tmp_path):
    start(f"store ; touch {tmp_path}/a $(touch {tmp_path}/b) > {tmp_path}/c")
    assert not list(tmp_path.iterdir())
