"""Ctrl-C at any moment of a search leaves the index sound."""

import gc
import signal
import sys
import threading
from contextlib import nullcontext, suppress
from itertools import count

import numpy as np
import pytest

import rankproof as rp
from rankproof.exact import id_table
from rankproof.exact.id_table import IdTable
from tests.exact.data import draw


def is_interrupted(work, line):
    """Run `work`, with Ctrl-C before the `line`-th line that it runs of `id_table`."""
    lines = count()

    def trace(frame, event, _):
        if event == "line" and next(lines) == line:
            raise KeyboardInterrupt
        return trace if frame.f_code.co_filename == id_table.__file__ else None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(before)
    return False


@pytest.mark.parametrize("added", [2, 40])
def test_ctrl_c_while_new_ids_are_ranked_leaves_ties_in_order(monkeypatch, added):
    # A tracer, unlike a signal, can interrupt just before a lock is released.
    monkeypatch.setattr(id_table, "_RANKING", nullcontext())
    for line in count():
        table = IdTable(3, ["m", "a", "z"])
        table.ranks()
        table.append([f"n{number}" for number in range(added)])
        if not is_interrupted(table.ranks, line):
            break
        ids = table.ids()
        assert ids[table.ranks()[: len(ids)].argsort()].tolist() == sorted(ids)
    assert line > 10


@pytest.fixture
def ctrl_c_in():
    """Sets off Ctrl-C after some seconds, at whatever instruction is then running."""
    gc.collect()  # Other tests leave finalisers, in which Python would drop it.
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    timer = signal.setitimer(signal.ITIMER_REAL, 0)
    yield lambda seconds: signal.setitimer(signal.ITIMER_REAL, seconds)
    signal.setitimer(signal.ITIMER_REAL, *timer)
    signal.signal(signal.SIGALRM, handler)


def test_ctrl_c_among_brief_searches_is_raised_as_such_and_frees_the_index(ctrl_c_in):
    vectors, (query,) = draw("gaussian", 0, 10_000, 64, 1, np.float32)
    index = rp.Index(vectors, threads=1)
    due = index.search(query)

    def search_until(seconds):
        ctrl_c_in(seconds)
        for _ in range(10_000):
            assert index.search(query) == due

    for seconds in np.random.default_rng(0).uniform(1e-4, 4e-4, 1000):
        with suppress(KeyboardInterrupt):
            search_until(seconds)
    writer = threading.Thread(target=index.delete, args=([due[0].id],), daemon=True)
    writer.start()
    writer.join(30)
    assert not writer.is_alive()
    assert index.search(query, 9) == due[1:]
