"""Runs and judges bad input. Accepting it breaks the contract; being harmed by it is worse."""

import math
from contextlib import suppress

from rankproof.checks.answers import judge_answer, weigh
from rankproof.checks.cases import BadSearch, BadUpsert, Search
from rankproof.checks.findings import Breach, Hits, Mishap
from rankproof.checks.trial import Trial
from rankproof.contract import Id, Vector, describe_id
from rankproof.engines import Capability, Refusal
from rankproof.judging import FaultKind


def run_bad_search(trial: Trial, step: BadSearch) -> None:
    threshold = trial.on_engine_scale(step.threshold)
    try:
        if step.beside is None:
            hits = trial.search(step.query, step.k, threshold)
        else:
            hits = [[], *trial.search_many([step.beside, step.query], step.k, threshold)][-1]
    except Refusal:
        return
    trial.report(Breach.ACCEPTED, f"It accepted {step.what}.", observed=hits)
    # Under a bad k or threshold, padding is no more than a sign of the same acceptance.
    for item_id, score in hits:
        if item_id in trial.model.items and not math.isfinite(score):
            message = f"Given {step.what}, it returned hits whose score is {score}."
            trial.report(FaultKind.NON_FINITE, message, observed=hits, suspects=[item_id])


def run_bad_upsert(trial: Trial, step: BadUpsert) -> None:
    bad_id = step.ids[step.position]
    healthy = step.healthy()
    try:
        trial.upsert(step.ids, step.vectors)
    except Refusal:
        trial.model.doubtful |= healthy
        if step.ids.count(bad_id) > 1:  # Either of a repeated id's vectors is valid.
            _remove(trial, bad_id, step.vectors[step.position])
        return
    trial.model.delete([bad_id])
    trial.model.upsert(healthy.keys(), healthy.values())
    with suppress(Refusal):
        if step.ids.count(bad_id) > 1:
            _judge_repeated_id(trial, step)
        else:
            for query in step.queries:
                _judge_with_bad_item(trial, step, query, min(step.k, len(trial.model.items) + 1))
    _remove(trial, bad_id, step.queries[0])


def _judge_with_bad_item(trial: Trial, step: BadUpsert, query: Vector, k: int) -> None:
    hits = trial.search(query, k)
    bad_id = step.ids[step.position]
    trial.report(Breach.ACCEPTED, f"It accepted {step.what}.", observed=hits, suspects=[bad_id])
    bad_ids = set(step.ids).difference(step.healthy())
    others: Hits = [hit for hit in hits if hit[0] not in bad_ids]
    context = f"It accepted {step.what} ({describe_id(bad_id)}). "
    for position, (item_id, score) in enumerate(hits):
        if item_id != bad_id:
            continue
        if not math.isfinite(score):
            message = f"{context}That item is a hit, with the score {score}."
            trial.report(FaultKind.NON_FINITE, message, observed=hits, suspects=[bad_id])
        elif position == 0 and _has_perfect_match(trial, query):
            message = f"{context}That item ranks first, ahead of a perfect match."
            trial.report(Mishap.BAD_HIT, message, observed=hits, suspects=[bad_id])
    if k and trial.model.items:
        room = max(0, k - (len(hits) - len(others)))
        judge_answer(trial, Search(query, room), others, bad_write_k=step.k, context=context)


def _has_perfect_match(trial: Trial, query: Vector) -> bool:
    """Only then is first place wrong whatever the engine makes of the bad vector."""
    items = trial.model.items.values()
    return not trial.traits.approximate and any((vector == query).all() for vector in items)


def _judge_repeated_id(trial: Trial, step: BadUpsert) -> None:
    """A store may let the last one win, as two writes would. A function has no such excuse."""
    bad_id = step.ids[step.position]
    trial.model.upsert([bad_id], [step.vectors[step.position]])
    search = Search(step.queries[0], len(trial.model.items) if step.k else 0)
    hits = trial.search(search.query, search.k)
    faults = weigh(trial, search, hits)[0].faults
    if trial.traits.stateless or any(fault.id == bad_id for fault in faults):
        trial.report(Breach.ACCEPTED, f"It accepted {step.what}.", observed=hits, suspects=[bad_id])


def _remove(trial: Trial, bad_id: Id, replacement: Vector) -> None:
    """An engine that validates as it searches can work again only once the bad item has gone."""
    with suppress(Refusal):
        if trial.can(Capability.DELETE):
            trial.delete([bad_id])
            trial.model.delete([bad_id])
        else:
            trial.upsert([bad_id], [replacement])
            trial.model.upsert([bad_id], [replacement])
