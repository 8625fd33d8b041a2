"""Constants are made simple one at a time, each only if the fit still holds."""

from dataclasses import dataclass

import numpy as np

from rankproof.formulas.expressions import COMPARISONS, Expr, find, lift, parts, replace, walk
from rankproof.formulas.fitting import Fit, Sample, standard_errors
from rankproof.formulas.measures import Array
from rankproof.formulas.polish.numbers import Form, digits_cost, simplest
from rankproof.formulas.terms import cost, weights_cost

_STANDARD_ERRORS = 4.0


@dataclass
class Standard:
    """The rows that a formula explains. Their `units` are their tolerances."""

    sample: Sample
    noise: float
    """The standard deviation of a residual, as a share of its tolerance."""
    squares: float
    resolution: float
    """A relative change in a constant that the engine's own rounding could account for."""

    def fit(self, expr: Expr, iterations: int = 8) -> Fit:
        fit = Fit(expr, self.sample)
        return fit if self.is_met(fit.residual, leeway=1) else fit.advance(iterations)

    def is_met(self, residual: Array, leeway: float = 40) -> bool:
        """Every row is within tolerance, and the whole isn't measurably worse than the best fit."""
        shares = residual / self.sample.units
        return bool(
            np.abs(shares).max() <= 1 and shares @ shares <= self.squares + leeway * self.noise**2
        )


def snap(fit: Fit, standard: Standard) -> Expr:
    """The formula with every constant fixed."""
    dim = standard.sample.table.dim
    caution: dict[str, float] = {}
    while scalars := [node for node in fit.fitted.values() if not isinstance(node.value, tuple)]:
        margins = _margins(fit, standard)
        rates = {
            n
            for e in find(fit.expr, "exp")
            for t in parts(e.args[0], "add")
            for n in parts(t, "mul")
        }
        forms: list[tuple[Form, Expr]] = []
        for node in scalars:
            margin = margins[node.name] * caution.get(node.name, 1.0) + standard.resolution * abs(
                node.value
            )
            is_one = abs(abs(node.value) - 1) < 1e-9
            form = simplest(
                node.value, min(margin, 0.5) if is_one else margin, dim, is_rate=node in rates
            )
            forms.append((form, node))
        (_, written, value), node = min(
            forms, key=lambda f: f[0][0] + abs(f[0][2] - f[1].value) / (abs(f[1].value) + 1e-300)
        )
        trial = standard.fit(replace(fit.expr, {node: written}))
        is_rounding = abs(value - node.value) <= standard.resolution * abs(node.value)
        if standard.is_met(trial.residual):
            fit = trial
        elif is_rounding and standard.is_met(trial.residual, np.inf):
            # Rounding can be biased, which enough rows would take for a real constant.
            fit, shares = trial, trial.residual / standard.sample.units
            standard = Standard(
                standard.sample, standard.noise, float(shares @ shares), standard.resolution
            )
        elif caution.get(node.name, 1.0) > 1e-7:
            widest = abs(node.value) / (margins[node.name] + 1e-300)
            caution[node.name] = min(caution.get(node.name, 1.0), widest * 4) / 8
        else:
            fit = Fit(replace(fit.expr, {node: lift(node.value)}), standard.sample)
    return _snap_weights(fit.expr, standard)


def _margins(fit: Fit, standard: Standard) -> dict[str, float]:
    errors = standard_errors(fit.jacobian() / standard.sample.units) * standard.noise
    starts = np.cumsum([0, *(np.size(node.value) for node in fit.params)])
    return {
        node.name: _STANDARD_ERRORS * float(errors[start])
        for node, start in zip(fit.params, starts, strict=False)
    }


def _snap_weights(expr: Expr, standard: Standard) -> Expr:
    """These, and any constant that only a condition holds, are rounded and not refitted."""
    sample = standard.sample
    for node in find(expr, "param"):
        exact = np.array(node.value)
        decade = int(np.floor(np.log10(np.abs(exact).max() + 1e-300)))
        for digits in range(-decade, 17 - decade):
            weights = exact.round(digits)
            # Weights that all lie close to a grid are on it. Others must lose nothing by rounding.
            is_grid = np.abs(weights - exact).max() < 0.3 * 10.0**-digits
            leeway = 40 + 3 * exact.size if is_grid else 10 + exact.size / 10
            value = tuple((weights + 0.0).tolist()) if exact.ndim else float(weights)
            trial = replace(expr, {node: Expr("const", value=value)})
            if standard.is_met(sample.target - sample.table.evaluate(trial), leeway):
                break
        expr = trial
    return expr


def written_cost(expr: Expr, dim: int) -> float:
    """As `cost`, for a formula whose constants are fixed, counting their digits."""
    edges = {condition.args[1] for condition in find(expr, *COMPARISONS)}
    total = cost(expr, dim)
    for node in [expr, *(child for parent in walk(expr) for child in parent.args)]:
        if node.op == "const" and isinstance(node.value, tuple):
            total += weights_cost(dim) + float(np.mean([digits_cost(each) for each in node.value]))
        elif node.op == "const" and node not in edges:
            total += digits_cost(node.value)
    return total
