"""Judging real results against exact search (`auditing`), and explaining a change (`diffing`).

Both rest on a `judged_run`: the hit lists in a `pool`, their `true_scores` and `rankings`, and a
reading of what the `engine_scores` mean.
"""

from rankproof.audits.auditing.api import audit, replay_audit
from rankproof.audits.auditing.result import Audit
from rankproof.audits.diffing.api import diff
from rankproof.audits.diffing.result import Diff

__all__ = ["Audit", "Diff", "audit", "diff", "replay_audit"]
