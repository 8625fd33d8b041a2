"""A formula as a `search` function in Python or Swift, with no dependencies."""

from typing import Literal

import numpy as np

from rankproof.contract import InvalidInput
from rankproof.formulas.emission.languages import Code, Python, Swift
from rankproof.formulas.expressions import LIST_OPERATIONS, Expr, find, walk
from rankproof.formulas.results import Inference, ZeroVector
from rankproof.formulas.table import Table

Language = Literal["python", "swift"]
SUFFIXES: dict[str, Language] = {".py": "python", ".swift": "swift"}


def emit(inference: Inference, language: Language = "python") -> str:
    """Source code that reproduces the scores, their order, ties and zero vectors."""
    import jinja2

    if language not in SUFFIXES.values():
        raise InvalidInput(f"language: {language!r} is neither python nor swift.")
    if inference.verdict == "unknown":
        raise InvalidInput("No formula explains every row, so there is no code to emit.")
    code: Code = Python() if language == "python" else Swift()
    expr, seen = inference.expression, inference.behaviour
    columns = []
    for node in _inner_first(expr):
        columns.append((code.name_column(node), node.op, code.body(node.args[0])))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template(f"{language}.jinja").render(
        inference=inference,
        code=code,
        body=code.body(expr),
        order=seen.ordered_by and code.body(seen.ordered_by),
        descending=seen.higher_is_better or seen.ordered_by is not None,
        ties=seen.ties,
        columns=columns,
        zero_query=seen.zero_query or _unseen_zero(inference, 0),
        zero_candidate=seen.zero_candidate or _unseen_zero(inference, 1),
        uses={node.op for node in walk(expr)},
    )


def _inner_first(expr: Expr) -> list[Expr]:
    return sorted(find(expr, *LIST_OPERATIONS), key=lambda node: len(list(walk(node))))


def _unseen_zero(inference: Inference, side: int) -> ZeroVector:
    """Where the formula leaves it open and the data is silent, the code won't guess."""
    pair = np.ones((2, 1, inference.dim))
    pair[side] = 0
    is_defined = np.isfinite(Table.of(*pair).evaluate(inference.expression)).all()
    return ZeroVector(
        "formula" if is_defined and not find(inference.expression, "cos") else "other"
    )
