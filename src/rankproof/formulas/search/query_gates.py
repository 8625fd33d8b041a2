"""Two gates on the query, found together.

A log has few queries and many elements, so some element splits the queries by chance as well as
either true gate does alone. Only the pair stands out.
"""

from collections.abc import Iterator

import numpy as np

from rankproof.formulas.expressions import COMPARISONS, NORMS, Expr, call, element, find
from rankproof.formulas.measures import Array
from rankproof.formulas.search.growth import indicator, multiplier
from rankproof.formulas.search.screening import Screen
from rankproof.formulas.search.vocabulary import Vocabulary
from rankproof.formulas.terms import NUMBERS, factors_of, substitute, sum_of, terms_of, times

_MOST_QUERIES = 100
_FIRST_GATES = 40


def query_gate_pairs(screen: Screen, words: Vocabulary) -> Iterator[Expr]:
    """Two that add, or two that multiply, in the place of all the gates on the query."""
    table, bare = screen.table, screen.expr
    gates = list(filter(_is_on_query, factors_of(bare)))
    used, queries = table.q.distinct
    if len(gates) < 2 or not 8 <= len(used) <= _MOST_QUERIES:
        return
    for gate in gates:
        bare = substitute(bare, gate, [(gate.args[2].value, ())])
    norms = [each for each in words.norms if each.name == "q"]
    quantities = [*(element("q", at) for at in range(table.dim)), *norms]
    firsts = np.unique(queries, return_index=True)[1]
    values = np.column_stack([table.q.vectors(firsts), *(table.evaluate(n)[firsts] for n in norms)])
    scores, plain = screen.fit.sample.target, table.evaluate(bare)
    for adds, effects in ((True, scores - plain), (False, np.log(scores / plain))):
        levels = np.array([np.median(effects[queries == at]) for at in range(len(used))])
        if not np.median(np.abs(effects - levels[queries])) < levels.std() / 10:
            continue
        found = [
            (call("<", quantities[at], edge), size) for at, edge, size in _pair(values, levels)
        ]
        if adds:
            terms = [*terms_of(bare), (0.0, ()), *((size, (indicator(c),)) for c, size in found)]
        else:
            terms = times(terms_of(bare), 1.0, *(multiplier(c, np.exp(size)) for c, size in found))
        yield sum_of(terms, outermost=True)


def _is_on_query(factor: Expr) -> bool:
    if factor.op != "if" or factor.args[0].op not in COMPARISONS:
        return False
    sides = {leaf.name for leaf in find(factor.args[0], *NORMS, "element")}
    return sides == {"q"} and all(each.op in NUMBERS for each in factor.args[1:])


def _pair(values: Array, levels: Array) -> list[tuple[int, float, float]]:
    """The column, the edge and the size of the two steps that best add up to `levels`."""
    order = np.argsort(values, axis=0)
    ordered = np.take_along_axis(values, order, axis=0)
    edges, below = (ordered[1:] + ordered[:-1]) / 2, np.arange(1, len(levels))[:, None]

    def best_cuts(target: Array, count: int) -> list[tuple[int, float]]:
        sums = np.cumsum((target - target.mean())[order], axis=0)[:-1]
        gains = sums**2 / (below * (len(levels) - below))
        columns = np.argsort(-gains.max(axis=0))[:count].tolist()
        return [(at, float(edges[gains[:, at].argmax(), at])) for at in columns]

    def fitted(*cuts: tuple[int, float]) -> tuple[Array, Array]:
        steps = np.column_stack([np.ones(len(levels)), *(values[:, at] < e for at, e in cuts)])
        sizes = np.linalg.lstsq(steps, levels)[0]
        return sizes[1:], levels - steps @ sizes

    pairs = [(cut, *best_cuts(fitted(cut)[1], 1)) for cut in best_cuts(levels, _FIRST_GATES)]
    best = min(pairs, key=lambda pair: np.square(fitted(*pair)[1]).sum())
    return [(*cut, size) for cut, size in zip(best, fitted(*best)[0].tolist(), strict=True)]
