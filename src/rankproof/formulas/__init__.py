"""Recovery of a black box's scoring formula. docs/formulas.md gives the language and the method.

`search` finds a structure, `polish` simplifies it, `explaining` judges it against its rivals, and
`live` gathers the rows that settle what is left. All share one representation, `expressions`.
"""

from rankproof.formulas.emission import emit
from rankproof.formulas.inferring import infer
from rankproof.formulas.logs import explain_scores
from rankproof.formulas.results import Inference

__all__ = ["Inference", "emit", "explain_scores", "infer"]
