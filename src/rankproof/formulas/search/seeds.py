"""First guesses, from which a descent starts."""

from collections.abc import Iterator

import numpy as np

from rankproof.formulas.expressions import Expr, call, param
from rankproof.formulas.fitting import Fit, Sample
from rankproof.formulas.search.gates import best_condition, gate_quantities
from rankproof.formulas.search.growth import multiplier
from rankproof.formulas.search.vocabulary import Vocabulary, by_similarity
from rankproof.formulas.table import Table
from rankproof.formulas.tape import finite
from rankproof.formulas.terms import Term, factors_of, sides_of, substitute, sum_of, terms_of, times


def lines(quantities: list[Expr], sample: Sample) -> list[Fit]:
    """A straight line in each quantity, and a constant, best first."""
    forms = [[(1.0, (each,)), (0.0, ())] for each in quantities] + [[(0.0, ())]]
    fits = [Fit(sum_of(terms, outermost=True), sample).advance(2) for terms in forms]
    # The constant comes last: where it leads, a factor that changes sign is hiding the base.
    return [*sorted(fits[:-1], key=lambda fit: fit.length), fits[-1]]


def first_quantities(words: Vocabulary) -> list[Expr]:
    table = words.table
    if table.fits_lists or is_rescaled(table):
        bases = map(by_similarity, [*words.measures, *words.prefixes])
        # Where another part outweighs the base, each list's line in the base has a random slope.
        others = gate_quantities((table.scores - table.scores.mean())[None], words, 1)
        others = [each for each in others if each.op != "is" and sides_of(each) != {"q"}]
        return [call("minmax", each) for each in (*bases, *others)]
    shares_scores = len(np.unique(table.scores)) < 0.7 * len(table)
    return [*words.bases, *words.prefixes, *(reciprocal_ranks(words) if shares_scores else ())]


def reciprocal_ranks(words: Vocabulary) -> list[Expr]:
    if len(words.table) < 1.5 * len(words.table.groups):
        return []
    return [(rank + param(offset)) ** -1 for rank in words.ranks for offset in (1, 60)]


def is_rescaled(table: Table) -> bool:
    """Whether nearly every list runs between the same two scores. A flat one tells nothing."""
    varied = [rows for rows in table.groups if np.ptp(table.scores[rows])]
    lists = [rows for rows in varied if len(rows) > 2]
    if not lists:
        return False
    scores = table.scores[np.concatenate(varied)]
    low, high = scores.min(), scores.max()
    slack = (high - low) * 1e-6
    spans = [np.ptp(table.scores[rows]) >= high - low - slack for rows in lists[:200]]
    inside = (table.scores > low + slack) & (table.scores < high - slack)
    spanning = np.mean(spans)
    ties = [len(np.unique(table.scores[r[inside[r]]])) / max(inside[r].sum(), 1) for r in lists]
    if np.mean(ties) < 0.7:  # A base with few values, whose ends tie as well.
        return bool(spanning == 1 and (low, high) == (0, 1) and len(lists) > 3)
    ends_are_single = min((scores == end).sum() for end in (low, high)) <= 1.2 * len(varied)
    inside_differ = len(np.unique(table.scores[inside])) > 2 * max(map(len, table.groups))
    if len(lists) > 3 and not inside_differ:
        return False  # Every list has the same scores, which come from ranks.
    return bool(spanning > 0.9 and ends_are_single and (len(lists) > 1 or low == 0))


def exponential(expr: Expr, sign: float) -> Expr:
    """`sign * exp(expr)` as a product, given a formula for the logarithm of the scores."""
    weight, factors = sign, []
    rest: list[Term] = []
    for slope, own in terms_of(expr):
        if not own:
            weight *= np.exp(slope)
        elif len(own) == 1 and own[0].op == "log":
            factors.append(own[0].args[0] ** param(slope))
        elif len(own) == 1 and own[0].op == "if" and not own[0].args[1].args:
            factors.append(call("if", own[0].args[0], param(np.exp(slope)), 1))
        else:
            rest.append((slope, own))
    factors += [call("exp", sum_of([term])) for term in rest]
    return sum_of([(weight, tuple(factors))], outermost=True)


def with_signs(sizes: Expr, words: Vocabulary) -> Iterator[Expr]:
    """From a formula for the scores' sizes: with `abs` or without, with a gate or without."""
    plain = sizes
    for factor in factors_of(sizes):
        if factor.op == "abs":
            plain = substitute(plain, factor, terms_of(factor.args[0]))
    for expr in dict.fromkeys([sizes, plain]):
        flips = -np.sign(finite(words.table.scores * words.table.evaluate(expr)))
        gate = multiplier(best_condition(flips, words)[1], -1.0)
        yield expr
        yield sum_of(times(terms_of(expr), 1.0, gate), outermost=True)
