"""Judging real results against exact search, and explaining why two runs differ."""

from rankproof.audits.changes import Diff
from rankproof.audits.findings import Audit

__all__ = ["Audit", "Diff"]
