"""Scores under min-max scaling, made into ones that an ordinary fit can start on."""

from dataclasses import replace

import numpy as np

from rankproof.formulas.expressions import Expr, call
from rankproof.formulas.fitting import Sample
from rankproof.formulas.search import seeds
from rankproof.formulas.search.descent import Descent
from rankproof.formulas.terms import sides_of, sum_of, terms_of

_PATIENCE = 1500


def first_guess(sample: Sample) -> Expr:
    """Ignores the scaling. Until the main parts are found, a line for each list only fits noise."""
    plain = undone(sample, None)
    descent = Descent(plain, lambda fit: np.ones(len(fit.residual), bool))
    first = seeds.lines([*descent.words.bases, *descent.words.prefixes], plain)[0]
    terms = terms_of(descent.run(first, _PATIENCE).expr)
    return around(sum_of((w, tuple(f for f in own if sides_of(f) != {"q"})) for w, own in terms))


def undone(sample: Sample, inner: Expr | None) -> Sample:
    """The scores before their scaling, as far as `inner`, the formula within it, tells them."""
    table = replace(sample.table, fits_lists=True, known={})
    scores, slope = table.scores, np.ones(len(table))
    if inner is not None:
        zero, rise, level = table.list_line(table.evaluate(inner))
        is_told = rise * np.sign(np.median(rise)) > 0
        if is_told.mean() > 0.9:
            slope = np.where(is_told, rise, np.median(rise))
            scores = (scores - level) / slope + zero
    table = replace(table, scores=scores, fits_lists=False, known={})
    return Sample(
        table, scores, sample.units / abs(slope), sample.floor / abs(slope), sample.effort
    )


def around(inner: Expr) -> Expr:
    terms = [term for term in terms_of(inner) if term[1]] or terms_of(inner)
    return sum_of([(1.0, (call("minmax", sum_of(terms)),))], outermost=True)
