"""Other formulas that fit the same rows, and whether any pair in the domain tells them apart."""

from collections.abc import Iterator
from dataclasses import replace as with_fields

import numpy as np

from rankproof.formulas.domain import UNIT_SLACK, gates_of
from rankproof.formulas.expressions import (
    COMPARISONS,
    COS,
    DOT,
    L2,
    L2SQ,
    MEASURES,
    NORMS,
    Expr,
    call,
    find,
    lift,
    norm,
    param,
    replace,
    walk,
)
from rankproof.formulas.measures import Array, length
from rankproof.formulas.noise import Noise
from rankproof.formulas.polish.edges import Edge, votes, with_simplest_edges
from rankproof.formulas.polish.polisher import COMPARABLE, Polisher
from rankproof.formulas.polish.snapping import written_cost
from rankproof.formulas.polish.tidying import tidy
from rankproof.formulas.precision import Precision
from rankproof.formulas.printing import show
from rankproof.formulas.results import Bound, Rival, within
from rankproof.formulas.search.gates import guarded_cosines, tested
from rankproof.formulas.search.vocabulary import Vocabulary
from rankproof.formulas.table import Side, Table
from rankproof.formulas.tape import finite
from rankproof.formulas.terms import Term, factors_of, substitute

_MOST_RIVALS = 6
_PROBES = 400


def contenders(expr: Expr, polisher: Polisher, table: Table, noise: Noise) -> list[Expr]:
    """Formulas one exchange away from `expr` that are comparably simple and miss no more rows."""
    fit, dim = polisher.fit, table.dim
    fits = polisher.fitting(_other_quantities(fit.expr, polisher.words), fit.cost + 2 * COMPARABLE)
    found = [polisher.written(each, thorough=False) for each in [*fits][:8] + polisher.others[:4]]
    found = [with_simplest_edges(each, table, noise.tolerance) for each in found]
    found += other_gates(expr, table, noise, polisher.words)
    explained = ~noise.missed

    def fits_all(rival: Expr) -> bool:
        errors = np.abs(table.evaluate(rival) - table.scores)
        return bool((errors <= noise.tolerance)[explained].all())

    dearest = written_cost(expr, dim) + COMPARABLE + np.log(dim)
    distinct = {show(each): each for each in found if written_cost(each, dim) <= dearest}
    distinct.pop(show(expr), None)
    return sorted(filter(fits_all, distinct.values()), key=lambda each: written_cost(each, dim))


def _other_quantities(expr: Expr, words: Vocabulary) -> Iterator[Expr]:
    """A norm, an element or a field exchanged for any other that goes with it."""
    table = words.table
    for old in factors_of(expr):
        if old.op not in (*NORMS, "element", "field"):
            continue
        x = table.evaluate(old)
        options = [*words.norms, *words.fields]
        for matrix, values in ((words.elements, x), (words.element_sizes, np.sqrt(np.abs(x)))):
            strengths = np.abs((values - values.mean()).astype(np.float32) @ matrix)
            best = [words.element(column) for column in np.argsort(-strengths)[:3]]
            options += best if matrix is words.elements else [call("abs", each) for each in best]
        for new in options:
            y = table.evaluate(new)
            if new != old and abs(np.corrcoef(x, y)[0, 1]) > 0.9:
                yield substitute(expr, old, [(float(np.median(finite(x / y))), (new,))])
                if len(np.unique(x)) < 4:
                    yield substitute(expr, old, [(1.0, (new ** param(1),))])


def other_gates(expr: Expr, table: Table, noise: Noise, words: Vocabulary) -> Iterator[Expr]:
    """Each gate on every other quantity that puts the same rows on the same sides."""
    for condition in find(expr, *COMPARISONS, "is"):
        sides = votes(expr, condition, table, noise.tolerance)
        held, failed = np.flatnonzero(sides > 0), np.flatnonzero(sides < 0)
        if not len(held) or not len(failed):
            continue
        levels = [each for conditions in words.categories.values() for each in conditions]
        bases = [*words.measures, *find(expr, *MEASURES), *guarded_cosines(expr)]
        options = [*words.norms, *words.fields, *levels, *bases]
        options += _separating_elements(table, held, failed, words)
        for quantity in dict.fromkeys(options):
            x = table.evaluate(quantity)
            if quantity == tested(condition):
                continue
            if x[held].min() > x[failed].max():
                edge = call(">", quantity, (x[held].min() + x[failed].max()) / 2)
                new = quantity if quantity.op == "is" else edge
            elif x[held].max() < x[failed].min() and quantity.op != "is":
                new = call("<", quantity, (x[held].max() + x[failed].min()) / 2)
            else:
                continue
            yield with_simplest_edges(replace(expr, {condition: new}), table, noise.tolerance)


def _separating_elements(table: Table, held: Array, failed: Array, words: Vocabulary) -> list[Expr]:
    """Judged on a few hundred rows, which leaves little for the caller to rule out."""
    first, second = (
        np.hstack([side.vectors(rows[:: len(rows) // 200 + 1]) for side in (table.q, table.c)])
        for rows in (held, failed)
    )
    found = []
    for size in (False, True):
        a, b = (np.abs(first), np.abs(second)) if size else (first, second)
        apart = (a.min(axis=0) > b.max(axis=0)) | (a.max(axis=0) < b.min(axis=0))
        elements = [words.element(column) for column in np.flatnonzero(apart)[:40]]
        found += [call("abs", each) for each in elements] if size else elements
    return found


def unit_forms(expr: Expr, table: Table) -> list[Expr]:
    """On unit vectors the cosine, the dot product and the distance are one function."""
    lengths = np.concatenate([table.evaluate(norm(side)) for side in "qc"])
    used = [base for base in (COS, DOT, L2SQ, L2) if base in find(expr, *MEASURES)]
    if np.abs(lengths - 1).max() > UNIT_SLACK or not used:
        return []
    forms = []
    for target in (COS, DOT, L2SQ):
        cosine: list[Term] = [(1.0, (target,))] if target != L2SQ else [(1.0, ()), (-0.5, (L2SQ,))]
        square: list[Term] = [(1.0, (L2SQ,))] if target == L2SQ else [(2.0, ()), (-2.0, (target,))]
        form = replace(expr, {L2: L2SQ**0.5})
        for base, terms in ((COS, cosine), (DOT, cosine), (L2SQ, square)):
            form = substitute(form, base, terms) if base != target and base in walk(form) else form
        forms.append(tidy(replace(form, {each: lift(each.value) for each in find(form, "param")})))
    return [form for form in forms if show(form) != show(expr)]


def probes(table: Table, edges: list[Edge]) -> Table:
    """Pairs like those observed, with the coincidences of the data broken up.

    Shuffling and flipping the dimensions of both vectors keeps every measure and every norm.
    """
    rng = np.random.default_rng(0)
    # However rare a gate is, each of its sides gets its share.
    pools = [np.arange(len(table)), *(rows for e in edges for rows in (e.below, e.above))]
    rows = np.array([rng.choice(pools[at]) for at in rng.integers(len(pools), size=_PROBES)])
    nearest = [row for edge in edges for row in (edge.below[-1], edge.above[0])]
    rows[: _PROBES // 8 * bool(edges)] = np.resize(nearest, _PROBES // 8 * bool(edges))
    q, c = table.q.vectors(rows), table.c.vectors(rows)
    for vectors in (q, c):  # Beside an edge, a small step of one vector alone may cross it.
        steps = np.abs(q - c)[: _PROBES // 8].mean(axis=1, keepdims=True) / 2
        vectors[: _PROBES // 8] += steps * rng.standard_normal((_PROBES // 8, table.dim))
    for at in range(_PROBES // 8, _PROBES):
        order, signs = rng.permutation(table.dim), rng.choice([-1, 1], table.dim)
        if at % 4 == 1:  # Another shape: a turn within the plane of the pair keeps its cosine.
            mirror = rng.standard_normal(table.dim) + 3 * q[at] / np.linalg.norm(q[at])
            mirror /= np.linalg.norm(mirror)
            q[at], c[at] = (v - 2 * (v @ mirror) * mirror for v in (q[at], c[at]))
        q[at], c[at] = q[at, order] * signs, c[at, order] * signs
    for vectors in (q, c):
        lengths = length("norm2", vectors)
        vectors[::2] *= (rng.permutation(lengths) / lengths)[::2, None]
    metadata = None
    if table.metadata is not None:
        names = dict.fromkeys(name for row in rows for name in table.metadata[row])
        cells = {name: rng.permutation(rows).tolist() for name in names}
        metadata = [
            {name: table.metadata[cells[name][at]].get(name) for name in names}
            for at in range(_PROBES)
        ]
    every = np.arange(_PROBES)
    trial = Table(Side(q, every), Side(c, every), np.zeros(_PROBES), every // 20, metadata)
    return _with_copies_at_edges(trial, edges) if edges else trial


def _with_copies_at_edges(trial: Table, edges: list[Edge]) -> Table:
    """Add each pair again, with one vector stretched until it is just outside a gate's interval.

    Gates on two quantities that move together, such as two norms, disagree only there.
    """
    rng = np.random.default_rng(1)
    stretches, chosen = np.ones(len(trial)), rng.integers(len(edges), size=len(trial))
    for at, edge in enumerate(edges):
        ends = [edge.low - 1e-9 * abs(edge.low), edge.high + 1e-9 * abs(edge.high)]
        ratios = finite(rng.choice(ends, len(trial)) / trial.evaluate(edge.condition.args[0]))
        stretches = np.where((chosen == at) & (ratios > 0), ratios, stretches)
    sides, every = rng.integers(2, size=len(trial)), np.arange(2 * len(trial))
    q, c = (
        Side(np.vstack([vectors, vectors * np.where(sides == at, stretches, 1)[:, None]]), every)
        for at, vectors in enumerate(trial.pairs)
    )
    metadata = trial.metadata and [*trial.metadata, *trial.metadata]
    return Table(q, c, np.zeros(len(every)), every // 20, metadata)


def separate(
    expr: Expr,
    others: list[Expr],
    table: Table,
    precision: Precision,
    bounds: list[Bound],
    edges: list[Edge],
) -> tuple[list[Rival], list[Expr]]:
    """The formulas that some pair in the domain would tell from `expr`, and those that coincide."""
    if not others:
        return [], []
    trial = probes(table, edges)
    trial.scores = trial.evaluate(expr)
    inside = within(trial, bounds, gates_of(edges))
    # Vectors that are unit only to float32 leave differences that are no other formula.
    sizes = np.abs(trial.scores)
    margin = 3 * precision.tolerance(expr, trial) + 2e-6 * (sizes + np.nanmedian(sizes))
    rivals, coinciding = [], []
    for other in others:
        gaps = finite(np.abs(trial.evaluate(other) - trial.scores) / margin) * inside
        at = int(np.argmax(gaps))
        if gaps[at] <= 1:
            coinciding.append(other)
            continue
        metadata = dict(trial.metadata[at]) if trial.metadata else {}
        uses_metadata = any(find(each, "field", "is") for each in (expr, other))
        query, candidate = (side[at].tolist() for side in trial.pairs)
        scores = float(trial.scores[at]), float(trial.evaluate(other)[at])
        rivals.append(
            Rival(show(other), query, candidate, metadata if uses_metadata else {}, *scores)
        )
    return rivals[:_MOST_RIVALS], [each for each in coinciding if _ever_differs(expr, each, trial)]


def _ever_differs(expr: Expr, other: Expr, trial: Table) -> bool:
    """Far outside the domain. If not, it is only another way to write the same formula."""
    rng = np.random.default_rng(0)
    q, c = (side * np.exp(rng.uniform(-4, 4, (len(trial), 1))) for side in trial.pairs)
    c *= rng.choice([-1, 1], (len(trial), 1))
    wild = with_fields(trial, q=Side(q, trial.q.rows), c=Side(c, trial.c.rows), known={})
    ours, theirs = wild.evaluate(expr), wild.evaluate(other)
    return not np.allclose(ours, theirs, rtol=1e-6, atol=1e-9, equal_nan=True)
