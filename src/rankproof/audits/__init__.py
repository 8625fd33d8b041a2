"""Judging real results against exact search, and explaining why two runs differ.

`audit` runs a `session`: it collects hit lists (`given`, `asking`), passes once over the corpus
(`survey`), judges the lists (`assessment`, with `reading` for their scores) and gives a `verdict`.
`diff` opens two saved runs (`snapshot`), lines them up (`comparison`, `edits`, `drift`) and traces
each change to its cause (`attribution`, `staleness`).
"""

from rankproof.audits.auditing import audit, replay_audit
from rankproof.audits.changes import Diff
from rankproof.audits.diffing import diff
from rankproof.audits.findings import Audit

__all__ = ["Audit", "Diff", "audit", "diff", "replay_audit"]
