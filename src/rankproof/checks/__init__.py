"""The acceptance suite.

`families` make cases, which are plain data. `steps` runs one against a store and records findings,
with exact answers from `model`. `catalog` says which findings fail which check, `shrinking` makes
the witness small, and `suite` and `session` put a run together.
"""

from rankproof.checks.api import check
from rankproof.checks.catalog import CHECKS, Check
from rankproof.checks.report import CheckReport, CheckResult, Witness

__all__ = ["CHECKS", "Check", "CheckReport", "CheckResult", "Witness", "check"]
