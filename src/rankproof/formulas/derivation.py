"""How the formula is known, in plain steps."""

from collections.abc import Iterator

import numpy as np

from rankproof.formulas.domain import interval, span
from rankproof.formulas.explaining import Explanation
from rankproof.formulas.expressions import (
    COS,
    MEASURES,
    NORMS,
    Expr,
    find,
    norm,
    param,
    replace,
)
from rankproof.formulas.fitting import Fit, Sample
from rankproof.formulas.measures import Array
from rankproof.formulas.printing import show
from rankproof.formulas.table import Table
from rankproof.formulas.terms import factors_of

_ROWS_COMPARED = 300


def steps(found: Explanation) -> list[str]:
    return [_baseline(found.table), *_parts(found), *_gates(found), *_evidence(found)]


def _baseline(table: Table) -> str:
    errors = np.abs(table.evaluate(COS) - table.scores)
    return (
        f"The plain cosine is off by {np.median(errors):.2g} on a typical row, "
        f"and by {errors.max():.2g} at worst."
    )


def _parts(found: Explanation) -> Iterator[str]:
    """Each quantity in the formula, and how its siblings do in its place."""
    rows = np.flatnonzero(~found.noise.missed if found.noise.precision else found.held_out)
    if find(found.expr, "rank", "minmax"):
        yield "The score depends on the rest of the returned list."
        rows = rows[:0]
    table = found.table.take(rows[:: len(rows) // _ROWS_COMPARED + 1])
    sample = Sample(table, table.scores, np.ones(len(table)), np.full(len(table), 1e-100))
    for used in factors_of(found.draft):
        if used.op in MEASURES and not (used.args and find(used, "param")):
            role, siblings = "The base is", [Expr(op, value=used.value) for op in MEASURES]
            siblings += [Expr(used.op)]
        elif used.op in NORMS:
            role = f"The {'query' if used.name == 'q' else 'candidate'} enters through"
            siblings = [norm(used.name, op) for op in NORMS]
        elif used.op in ("element", "field", *MEASURES):
            role, siblings = "The score depends on", []
        else:
            continue
        name = f"a weighted {show(Expr(used.op))}" if used.args else show(used)
        yield f"{role} {name}.{_rejected(found, used, siblings, sample) if len(table) else ''}"


def _rejected(found: Explanation, used: Expr, siblings: list[Expr], sample: Sample) -> str:
    errors = []
    old = sample.table.evaluate(used)
    for other in dict.fromkeys(siblings):
        new = sample.table.evaluate(other)
        if other != used and np.isfinite(new).all() and np.ptp(new) > 0:
            stand_in = _stand_in(other, new, old, shifts=used.op in MEASURES)
            fit = Fit(replace(found.draft, {used: stand_in}), sample).advance(4)
            error = float(np.sqrt(np.mean(fit.residual**2)))
            if error > 1.5 * found.noise.size + 1e-6 * float(np.abs(sample.target).mean()):
                errors.append((error, show(other)))
    listed = ", ".join(f"{name} leaves {error:.2g}" for error, name in sorted(errors)[:3])
    return f" Rejected, by rms error: {listed}." if errors else ""


def _stand_in(other: Expr, new: Array, old: Array, *, shifts: bool) -> Expr:
    if not shifts:
        return float(np.median(old / new)) * other
    slope, intercept = np.polyfit(new, old, 1)
    return param(slope) * other + param(intercept)


def _gates(found: Explanation) -> Iterator[str]:
    for edge, gate in zip(found.edges, found.gates, strict=True):
        held = len(edge.below if edge.condition.op[0] == "<" else edge.above)
        where = f"Its edge lies {interval(gate)}; the simplest value there is shown."
        if gate.edge_tested:
            where = "Its edge was tested on both sides, at neighbouring numbers."
        yield f"A gate, {gate.condition}, holds on {held:,} rows. {where}"
    for name in dict.fromkeys(each.name for each in find(found.expr, "is")):
        yield f"The score depends on the category in {show(Expr('field', name=name))}."


def _evidence(found: Explanation) -> Iterator[str]:
    table, noise, held_out = found.table, found.noise, found.held_out
    if noise.precision is None:
        left = np.nan_to_num(noise.residual).var() / (table.scores.var() or 1)
        yield (
            f"What is left over has an rms of {noise.size:.2g}, {min(left, 1):.2%} of the scores' "
            f"variance. It isn't rounding or quantisation: {noise.pattern or 'it is too large'}."
        )
    else:
        yield f"The noise is {noise.size:.2g} (rms), as expected of {noise.precision}."
        if noise.missed.any():
            yield f"Nothing explains {noise.missed.sum():,} rows. They may be a rare gate."
    if held_out.any():
        queries = len(np.unique(table.q.rows[held_out]))
        whole = not np.isin(table.q.rows[~held_out], table.q.rows[held_out]).any()
        unseen = f" from {queries:,} queries that the search never saw" if whole else ""
        worst = np.abs(noise.residual[held_out]).max()
        yield f"On {held_out.sum():,} held-out rows{unseen}, the largest error is {worst:.2g}."
    cosines = table.evaluate(COS)
    lengths = [table.evaluate(norm(side)) for side in "qc"]
    yield (
        f"The data covers cosines {span(cosines.min(), cosines.max())}, query lengths "
        f"{span(lengths[0].min(), lengths[0].max())} and candidate lengths "
        f"{span(lengths[1].min(), lengths[1].max())}."
    )
