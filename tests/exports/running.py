"""Runs exported JSON on Python engines, through the runner in examples/."""

import inspect
import json
import runpy
import tempfile
from functools import cache
from pathlib import Path

from rankproof.exports import Target, export_json

EXAMPLES = Path(__file__).parents[2] / "examples"
RUNNER = runpy.run_path(str(EXAMPLES / "run_cases.py"))


@cache
def suite(**target):
    with tempfile.TemporaryDirectory() as folder:
        (path,) = export_json(folder, Target(**target))
        return json.loads(path.read_text(encoding="utf-8"), parse_constant=int)


def failures(engine, only=None, **target):
    """`engine` is a search function, or a store class."""
    cases = suite(**target)
    checks = [check for check in cases["checks"] if only in (None, check["id"])]

    def new_store():
        if not inspect.isclass(engine):
            return RUNNER["FunctionStore"](engine)
        store = engine()
        has_all = hasattr(store, "search_many")
        store.offers = {"delete", *["threshold", "batch", "filter", "paging"] * has_all}
        return store

    return RUNNER["failures"](cases | {"checks": checks}, new_store)
