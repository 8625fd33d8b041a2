"""Fresh starts that keep the factors, gates and offsets found so far, and none of the links."""

from collections.abc import Iterable, Iterator

from rankproof.formulas.expressions import (
    COMPARISONS,
    COS,
    L2,
    MEASURES,
    NORMS,
    Expr,
    call,
    find,
    param,
)
from rankproof.formulas.search.growth import multiplier
from rankproof.formulas.search.rebuilding import is_norm_power
from rankproof.formulas.search.sites import all_places, leads
from rankproof.formulas.search.vocabulary import Vocabulary, by_similarity
from rankproof.formulas.terms import Term, factors_of, involves, sum_of, terms_of, without


class Skeleton:
    def __init__(self, expr: Expr, words: Vocabulary) -> None:
        self._words = words
        self._used = [base for base in factors_of(expr) if base.op in MEASURES]
        self._offsets = [
            term for term in terms_of(expr) if len(term[1]) == 1 and not leads(term[1])
        ]
        self._scalers: dict[object, Expr] = {}
        for place in all_places(expr):
            for _, own in place.terms if place.holder is None or leads((place.holder,)) else ():
                for factor in without(own, *leads(own)):
                    if _is_scaler(factor) and (leads(own) or not involves(expr, *MEASURES)):
                        self._scalers.setdefault(_subject(factor), _plain(factor))

    def with_every_base(self) -> Expr:
        return self._sum(self._used + self._words.measures, self._scalers.values())

    def with_gates_only(self) -> Expr:
        return self._sum(self._used[:1], [f for f in self._scalers.values() if f.op == "if"])

    def with_polynomials(self) -> Expr:
        """They stand in for any smooth link, so the other parts are found before it is named."""
        curves = [each for base in self._used[:2] for each in (base, base**2, base**3, base**4)]
        return self._sum(curves, self._scalers.values())

    def over_norms(self) -> Iterator[Expr]:
        """With a curve of a base over a length. Neither of the two alone leads there."""
        for length in (each for each in self._words.norms if each.op == "norm2"):
            scalers = {length.name: length ** param(-0.01)} | self._scalers
            for base in dict.fromkeys([*self._used[:2], COS, L2]):
                ratio = base * length ** param(-1)
                rate = 0.5 / self._words.table.evaluate(ratio).std()
                rate *= 1 if by_similarity(base) == base else -1
                yield self._sum([ratio, call("exp", param(rate) * ratio)], scalers.values())

    def _sum(self, curves: list[Expr], factors: Iterable[Expr]) -> Expr:
        terms: list[Term] = [(0.0, (each, *factors)) for each in dict.fromkeys(curves)]
        return sum_of([*terms, (0.0, (*factors,)), *self._offsets, (0.0, ())], outermost=True)


def _is_scaler(factor: Expr) -> bool:
    return not (factor.op == "if" and find(factor.args[0], *MEASURES))


def _subject(factor: Expr) -> object:
    """Factors with the same subject are probably stand-ins for one."""
    leaf = find(factor, *NORMS, "element", "field", "is", *COMPARISONS)[:1]
    return leaf[0].name if leaf and leaf[0].op in NORMS else tuple(leaf)


def _plain(factor: Expr) -> Expr:
    if factor.op == "if":
        return factor if factor.args[1].op == "param" else multiplier(factor.args[0], 1.0)
    norms = find(factor, *NORMS)
    return norms[0] ** param(0.01) if norms and not is_norm_power(factor, norms[0].name) else factor
