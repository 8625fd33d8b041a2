"""The one judge of a hit list, and the tolerances that it applies. Pure: no engine, no files."""

from rankproof.judging.hits import Fault, FaultKind, Judgement, Panel, Truth, judge
from rankproof.judging.tolerance import Precision, Tolerance, as_precision, lengths

__all__ = [
    "Fault",
    "FaultKind",
    "Judgement",
    "Panel",
    "Precision",
    "Tolerance",
    "Truth",
    "as_precision",
    "judge",
    "lengths",
]
