"""What became of the engine's accuracy, in words: the `retrieval` cause."""

import numpy as np

from rankproof.audits.diffing.run_pair import RunPair

CHURN = "the engine now misses other neighbours, at much the same recall"
_BY_CHANCE = 2.5
"""Standard errors of the mean change in a query's recall."""
_NEGLIGIBLE, _NOTICEABLE = 0.005, 0.05
_COLLAPSE = 0.1


def is_churn(runs: RunPair) -> bool:
    """Whether gains and losses cancel, as they do when an approximate index is rebuilt."""
    pairs = zip(runs.before.rankings, runs.after.rankings, strict=True)
    gains = np.array([now.recall - was.recall for was, now in pairs])
    net, gross = abs(gains.sum()), np.abs(gains).sum()
    if not net < gross / 2:
        return False
    by_chance = _BY_CHANCE * gains.std() / len(gains) ** 0.5
    return bool(net / len(gains) <= np.clip(by_chance, _NEGLIGIBLE, _NOTICEABLE))


def explain_retrieval(runs: RunPair) -> tuple[str, str]:
    """What happened and what to do, as clauses."""
    was, now = runs.before.recall, runs.after.recall
    reason = "the engine missed or misordered true neighbours"
    figures = "" if was is None or now is None else f" (recall {was:.4f} before, {now:.4f} after)"
    if is_churn(runs):
        action = "expect that of a rebuilt approximate index, and guard it with audit --min-recall"
        return CHURN + figures.replace("recall ", ""), action
    if was is None or now is None or was == now:
        return reason, "run `rankproof replay` on each run to see its faults"
    if now > was:
        action = "take the later run as the baseline, since it is the more accurate"
    elif _ends_sooner(runs):
        action = "its lists now end too soon, so check its limit, its ef and when it filters"
    elif now < _COLLAPSE * was:
        action = "check that it holds these vectors under these ids, and was asked these queries"
    else:
        action = "check that the index holds every item, and its parameters, such as ef or nprobe"
    return reason + figures, action


def _ends_sooner(runs: RunPair) -> bool:
    """Whether most of the newly lost neighbours have no other hit in their place."""
    lost, unfilled = [], []
    for run in runs.before, runs.after:
        wanted = np.array([ranking.wanted for ranking in run.rankings])
        lost.append(wanted.sum() - sum(ranking.found for ranking in run.rankings))
        unfilled.append(np.maximum(wanted - run.hits.sizes, 0).sum())
    return bool(unfilled[1] - unfilled[0] > max(0, lost[1] - lost[0]) / 2)
