"""Contains an engine that was passed as an object, by running each case on a copy of it first.

The verdict has to be about the object itself: a copy in another process has lost patches to other
modules, and its side effects reach nobody. A fork would keep the patches, but thread pools hang in
it. So the copy only goes ahead, to meet a crash or a hang that would take the caller with it.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import cloudpickle

from rankproof.checks.cases import Case
from rankproof.checks.findings import Outcome
from rankproof.checks.plan import Plan
from rankproof.checks.steps import Runner
from rankproof.contract import SetupError
from rankproof.engines import Engine

NO_COPY = (
    "The engine couldn't be copied to another process, so a crash or a loop in C would not have "
    "been contained. To contain it, name it as file.py:name."
)
COPY_TOOK_OVER = (
    "A copy of the engine crashed or hung in another process, so the rest of the run judged that "
    "copy. To debug it in this process, pass rehearse=False."
)


def pickles(engine: Any) -> Iterator[bytes]:
    """First with the globals of its own module as they are now, and then to be imported afresh."""
    module = sys.modules.get(getattr(engine, "__module__", ""))
    for by_value in (module, None) if module else (None,):
        pickled = None
        with suppress(Exception), ExitStack() as stack:  # Pickling runs the user's code.
            if by_value and by_value.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(by_value)
                stack.callback(cloudpickle.unregister_pickle_by_value, by_value)
            pickled = cloudpickle.dumps(engine)
        if pickled:
            yield pickled


class RehearsingRunner(Runner):
    def __init__(self, engine: Engine, copy: Engine, timeout: float, notes: set[str]) -> None:
        super().__init__(engine, timeout)
        self._copy: Runner | None = Runner(copy, timeout)
        self._notes = notes

    def run(self, plan: Plan, case: Case) -> Outcome:
        if self._copy and COPY_TOOK_OVER in self._notes:
            return self._copy.run(plan, case)
        try:
            rehearsal = self._copy and self._copy.run(replace(plan, judged=False), case)
        except SetupError:
            self._copy = rehearsal = None
            self._notes.add(NO_COPY)
        if rehearsal and (rehearsal.hung or rehearsal.crashed):
            self._notes.add(COPY_TOOK_OVER)
            return rehearsal
        return super().run(plan, case)
