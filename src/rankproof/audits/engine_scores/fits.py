"""Formulas fitted to an engine's scores, and whether the hits are enough to trust them.

Given few queries, a free formula fits anything: a constant for each query, or a branch for one
stale hit. Such a fit would pass the very faults that an audit looks for.
"""

import re
from collections.abc import Callable

import numpy as np

from rankproof.audits.engine_scores.scales import Inferred
from rankproof.audits.row_measures import Flags, Floats, Rows
from rankproof.audits.true_scores import Pairs

_LISTS, _HITS = 40, 400
_BRANCH = re.compile(r"\b(?:if|min|max)\b")


def fit(pairs: Pairs, scores: Floats, lists: list[Rows]) -> Inferred | None:
    """The formula behind a sample of `lists`. Each keeps its ends, which may scale the rest."""
    from rankproof.formulas import explain_scores

    chosen = [lists[at] for at in np.random.default_rng(0).permutation(len(lists))]
    chosen = chosen[: max(_LISTS, _HITS // max(map(len, lists)))]
    share = _HITS // len(chosen)
    sample = np.concatenate(
        [hits[np.linspace(0, len(hits) - 1, min(share, len(hits)), dtype=int)] for hits in chosen]
    )
    # Stale rows make the verdict "unknown", but a precision shows that the rest were fitted.
    inference = explain_scores(*pairs.take(sample).vectors(), scores[sample])
    return Inferred(inference) if inference.precision else None


def is_confirmed(pairs: Pairs, scores: Floats, agreement: Callable[[Inferred], float]) -> bool:
    """Whether each half of the queries leads to a formula that predicts the other half too.

    `agreement` gives the share of the hits explained by the formula that another one explains.
    """
    lists = pairs.lists()
    if len(lists) < 2:
        return False
    for half in (lists[::2], lists[1::2]):
        other = fit(pairs, scores, half)
        # Half of the hits place the edge of a real branch a little differently.
        if other is None or agreement(other) < (0.95 if _BRANCH.search(other.formula) else 1):
            return False
    return True


def is_rescaled(pairs: Pairs, scores: Floats, wrong: Flags, errors: Floats, slack: Floats) -> bool:
    """Whether the wrong scores lie on a line of the true ones, a different one for each query.

    Normalising each list does that. Stale vectors and quantisers scatter the scores instead.
    """
    on_lines = 0
    for hits in pairs.lists():
        if len(np.unique(scores[hits])) > 3 and wrong[hits].mean() > 0.5:
            true, given = (values[hits] - values[hits].mean() for values in (pairs.scores, scores))
            scatter = np.std(given - true * (true @ given) / (true @ true))
            if scatter <= max(0.05 * np.median(errors[hits]), np.median(slack[hits])):
                on_lines += int(wrong[hits].sum())
    return bool(on_lines > wrong.sum() / 2)


def is_broken_line(true: Floats, scores: Floats, rounding: Floats) -> bool:
    """Whether most scores lie on one line and a few are far off it, as stale ones would be."""
    order, half = np.argsort(true), len(true) // 2
    low, high = order[:half], order[-half:]
    offsets = scores - true * np.median((scores[high] - scores[low]) / (true[high] - true[low]))
    errors = np.abs(offsets - np.median(offsets))
    allowed = np.median(1e-4 * np.abs(scores - np.median(scores)) + rounding)
    return bool(np.median(errors) <= allowed and errors.max() > 20 * allowed)
