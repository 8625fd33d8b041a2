"""Every check that static cases can carry out, under the id and the kind that `check` gives it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, groupby

import msgspec

from rankproof.checks import CHECKS, Check, cases
from rankproof.checks.catalog import THRESHOLD
from rankproof.checks.families import edges, state
from rankproof.checks.findings import Breach
from rankproof.checks.plan import Draw, Plan
from rankproof.contract import MAX_DIM, InvalidInput, Metric, as_metric
from rankproof.engines import Capability, Traits
from rankproof.exports import schema
from rankproof.exports.exact_vectors import ExactDraw
from rankproof.exports.families import STAND_INS
from rankproof.exports.steps import ABOUT_REFUSALS, Translator
from rankproof.judging import Precision

_CAPABILITIES = frozenset(map(Capability, ("threshold", "delete", "batch", "filter", "paging")))
_ABOUT_TIES = {Breach.TIE_ORDER, Breach.TIE_AT_CUT}
_ABOUT_EXACT_SCORES = {Breach.EXCLUSIVE, Breach.BLURRED}
_STATIC_RULES = (
    _ABOUT_TIES | {Breach.OUT_OF_RANGE, Breach.K_ZERO, Breach.K_ABOVE_COUNT} | ABOUT_REFUSALS
)


@dataclass(frozen=True)
class Target:
    """The engine that the cases are for."""

    metric: Metric = "cosine"
    dim: int | None = None
    integer_ids: bool = False
    precision: Precision = "float32"

    def __post_init__(self) -> None:
        as_metric(self.metric)
        if self.dim is not None and not 2 <= self.dim <= MAX_DIM:
            raise InvalidInput(f"dim: {self.dim:,} is not from 2 to {MAX_DIM:,}.")


def static_checks(target: Target) -> list[schema.Check]:
    traits = Traits(
        name="export",
        metric=target.metric,
        dim=target.dim,
        id_type="int" if target.integer_ids else "str",
        capabilities=_CAPABILITIES,
        stateless=True,  # Its cases suit a store as well, and put bad items in every position.
    )
    plan = Plan(traits, precision=target.precision, crowds=False)
    rules = set(_STATIC_RULES)
    if target.precision in ("float32", "float64"):
        rules |= _ABOUT_EXACT_SCORES
    tags = map(str, count())
    checks = (
        schema.Check(
            check.id, check.kind, check.promise, sorted(_cases(check, plan, tags), key=_size)
        )
        for check in CHECKS
        if not check.reason_to_skip(plan) and rules.issuperset(check.breaches)
    )
    return [check for check in checks if check.cases]


def _cases(check: Check, plan: Plan, tags: Iterator[str]) -> Iterator[schema.Case]:
    rules = check.breaches
    for its_plan, drawn in _drawn(check, plan):
        if _ABOUT_TIES.intersection(rules) and not drawn.exact:
            continue
        case = cases.relabel(drawn, plan.traits.id_type, next(tags))
        optional = case.optional or (case.extreme and Breach.REFUSED_EXTREME not in rules)
        if optional and rules == (Breach.REFUSED_EXTREME,):
            continue
        dim = plan.traits.dim or case.dim
        for steps in _by_store(case, its_plan, rules):
            yield schema.Case(dim, dim - case.dim, _needs(steps, check), optional, steps)


def _drawn(check: Check, plan: Plan) -> Iterator[tuple[Plan, cases.Case]]:
    """A function's cases and, to see what a write does to earlier rows, a store's."""
    store_plan = replace(plan, traits=msgspec.structs.replace(plan.traits, stateless=False))
    for family in check.families:
        name, exact_family = family.__name__, STAND_INS.get(family, family)
        yield from ((plan, case) for case in exact_family(ExactDraw(plan, name)))
        if family is edges.parallel_vectors and check.breaches:
            # Only rounding can take a score out of range, so these cases expect no score at all.
            unscored = replace(plan, scored=False)
            yield from ((unscored, case) for case in family(Draw(plan, name)))
        for case in () if check.breaches else exact_family(ExactDraw(store_plan, name)):
            kinds = [type(step) for step in case.steps]
            spoils_rows = cases.BadUpsert in kinds[1:] and cases.Reopen not in kinds
            if spoils_rows or family is state.bulk_writes:
                yield plan, case


def _by_store(case: cases.Case, plan: Plan, rules: Sequence[Breach]) -> Iterator[list[schema.Step]]:
    """The static steps for each store that `case` opens, up to the last that tests something."""
    for _, run in groupby(case.steps, lambda step: isinstance(step, cases.Reopen)):
        translator = Translator(plan, case.dim, rules)
        steps = [static for step in run for static in translator.translate(step)]
        while steps and steps[-1].k is None and not steps[-1].then:
            steps.pop()
        if steps:
            yield steps


def _needs(steps: list[schema.Step], check: Check) -> list[str]:
    uses = {
        "threshold": THRESHOLD in check.obstacles,  # Elsewhere, only those searches are left out.
        "delete": any(step.op == "delete" for step in steps),
        "batch": any(step.op == "search_many" for step in steps),
        "filter": any(step.allowed is not None for step in steps),
        "paging": any(step.page_size for step in steps),
        # A store may let the last of a repeated id win.
        "function": Breach.ACCEPTED in check.breaches and any(map(_repeats_an_id, steps)),
    }
    return [name for name, used in uses.items() if used]


def _repeats_an_id(step: schema.Step) -> bool:
    items = step.items or []
    return len({item.id for item in items}) < len(items)


def _size(case: schema.Case) -> int:
    """Small cases come first, so that the first failure is the easiest to read."""
    return sum(1 + sum(len(item.vector) for item in step.items or ()) for step in case.steps)
