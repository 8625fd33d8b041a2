"""Engines that misbehave as programs. Tests run them in a process of their own."""

import ctypes
import itertools
import os
import sys
import time
from pathlib import Path

from rankproof import search as exact


def loops(query, candidates, k):
    while True:
        time.sleep(0.01)


def swallows_the_alarm(query, candidates, k):
    while True:
        try:
            time.sleep(1)
        except BaseException:
            continue


def blocks_in_c(query, candidates, k):
    mutex, libc = ctypes.create_string_buffer(64), ctypes.PyDLL(None)
    libc.pthread_mutex_init(mutex, None)
    libc.pthread_mutex_lock(mutex)
    libc.pthread_mutex_lock(mutex)


def dies(query, candidates, k):
    os.write(2, b"last words\n")
    os._exit(7)


def exits(query, candidates, k):
    sys.exit(0)


def endless(query, candidates, k):
    return itertools.repeat(("a", 1.0))


def dies_at_k_zero(query, candidates, k):
    return exact(query, candidates, k) if k else os._exit(1)


def noisy(query, candidates, k):
    print("noise")
    os.write(1, b"more noise\n")
    return exact(query, candidates, k) if not sys.stdin.read() else None


class Server:
    """Its collections are files in a folder, which outlive the process as a server's would."""

    def __init__(self, folder, trouble, scratch, password=None):
        self._collection, self._trouble = Path(folder, scratch), trouble
        self._password, self._rows = password, {}
        self._collection.touch()

    def upsert(self, items):
        self._rows.update(items)
        if self._trouble == "leaks":
            raise ConnectionError(f"login with {self._password} failed")
        self._collection.write_text("filled")
        globals()[self._trouble](None, None, 1)

    def search(self, query, k):
        return exact(query, self._rows, k)

    def close(self):
        self._collection.unlink()
