"""Each cause in words: what happened, and what to do about it."""

from dataclasses import dataclass

import numpy as np

from rankproof.audits.diffing.attribution import Attribution
from rankproof.audits.diffing.drift import MOVES
from rankproof.audits.diffing.recall_change import explain_retrieval
from rankproof.audits.diffing.result import CauseName, Difference, Drift
from rankproof.audits.wording import counted, listed
from rankproof.contract import Id

_EDITED_OR_EMBEDDED = (
    "Edited documents and a partial re-embedding look alike. A content_hash column in both "
    "corpora would decide."
)


@dataclass
class Explainer:
    found: Attribution
    settings: list[Difference]
    labels: list[Difference]

    def explain(self, cause: CauseName, ids: list[Id]) -> tuple[str, str]:
        """What happened and what to do, as clauses."""
        named = f" (ids {listed(ids)})" if ids else ""
        match cause:
            case "ties":
                return "only equal or indistinguishable scores moved", "break ties by id to stop it"
            case "retrieval":
                return explain_retrieval(self.found.runs)
            case "scoring":
                was, now = (
                    side.run.formula or self._plain_order(side.run.reading is None)
                    for side in (self.found.before, self.found.after)
                )
                action = "restore it, or revise whatever depends on the scores"
                return f"the scoring formula changed from {was} to {now}", action
            case "stale":
                later = self.found.staleness[self.found.after]
                if self.found.before.unexplained.any() and not later.is_evident:
                    action = "take the later run as the baseline"
                    return (
                        f"the engine answered from outdated vectors in the first run{named}",
                        action,
                    )
                verb = "may still answer" if self._unproven() else "still answers"
                action = (
                    "write the current vectors to it, or rebuild the index and clear its caches"
                )
                return f"the engine {verb} from earlier vectors{named}", action
            case "corpus":
                if self.found.runs.edits.renumbered:
                    return self._corpus(named), "check that each vector is stored under its own id"
                return self._corpus(named), "check that those items are meant to change"
            case "model":
                return self._model()
            case "settings":
                changes = " and ".join(map(str, self.settings))
                return f"the settings differ ({changes})", "audit both runs with the same settings"
            case "unknown":
                return self._unknown()

    def undecided(self, cause: CauseName) -> str | None:
        sides = self.found.before, self.found.after
        if cause == "unknown":
            return f"To decide, {self._unknown()[1]}."
        if cause in ("model", "corpus") and cause in self.found.undecided:
            return _EDITED_OR_EMBEDDED
        if cause == "model" and self.found.runs.may_be_reworded:
            return (
                "Only some queries moved, as reworded ones would. A content_hash column in both "
                "files of queries would decide."
            )
        if cause in self.found.undecided:
            reading = self.found.after.run.reading
            if reading and reading.status == "approximate":
                return (
                    "The scores are too rough to tell a stale vector from a miss. If the index is "
                    "quantised, declare its --precision."
                )
            if not self.found.after.has_scores:
                return "A stale vector and a miss look alike. The engine's scores would decide."
            return (
                "A stale item that never comes back looks like a miss. Reading those items back "
                "from the engine would decide."
            )
        strays = (sides[0].returned != sides[1].returned) & ~sides[0].holds & ~sides[1].holds
        if cause == "retrieval" and strays.any():
            ids = list(dict.fromkeys(self.found.runs.pool.ids_of(np.flatnonzero(strays))))
            return (
                f"Some hits are in neither corpus (ids {listed(ids)}), as a stale index would give "
                "after deletions. A baseline from before those would decide."
            )
        if cause == "retrieval" and any(len(s.run.misplaced) and not s.run.reading for s in sides):
            return (
                "Hits are out of order, which stale vectors from before both runs would also "
                "explain. The engine's scores would decide."
            )
        statuses = {side.run.reading and side.run.reading.status for side in sides}
        if cause == "retrieval" and "approximate" in statuses and len(statuses) > 1:
            return (
                "One run's scores are all slightly off, as from a quantised index or from a wholly "
                "stale one. If it is quantised, declare its --precision."
            )
        return None

    def _plain_order(self, is_scoreless: bool) -> str:
        metric = self.found.after.settings.metric
        return f"the order of {metric}(q, c)" if is_scoreless else "one that isn't recognised"

    def _unproven(self) -> bool:
        staleness = self.found.staleness[self.found.after]
        return "stale" in self.found.undecided and not staleness.proven.any()

    def _corpus(self, named: str) -> str:
        edits = self.found.runs.edits
        counts = {"added": edits.added, "removed": edits.removed, "edited": edits.edited}
        counts["moved to other ids, as when rows are renumbered"] = edits.renumbered
        parts = [f"{counted(count, 'item')} {verb}" for verb, count in counts.items() if count]
        if "corpus" in self.found.undecided:
            number = counted(edits.drift.moved, "item") if edits.is_partial else "some items"
            parts.append(f"{number} edited or re-embedded")
        return f"the corpus changed, with {', '.join(parts) or 'metadata edited'}{named}"

    def _model(self) -> tuple[str, str]:
        runs = self.found.runs
        queries, documents = runs.query_drift, runs.edits.drift
        if not queries.moved and not documents.moved:
            return "the embeddings moved by a rounding error", "expect near-ties to swap"
        if queries.moved and documents.moved and queries.kind == documents.kind:
            reason = f"the embeddings of both queries and documents {_how(documents)}"
        else:
            drifts = (("query", queries), ("document", documents))
            reason = " and ".join(_moved(noun, drift) for noun, drift in drifts if drift.moved)
            if not (queries.moved and documents.moved):
                reason += f" while the {'documents' if queries.moved else 'queries'} stayed"
        if self.labels:
            reason += f" ({', '.join(map(str, self.labels))})"
        if runs.edits.is_partial:
            verb = "re-embedded or edited" if "model" in self.found.undecided else "re-embedded"
            reason += (
                f", and only part of the corpus was {verb} "
                f"({documents.moved:,} of {documents.total:,} items)"
            )
            return reason, "embed the queries and the whole corpus with one model"
        if queries.moved and documents.moved:
            return reason, "if the new model is meant, judge its relevance and save a new baseline"
        action = "check that both sides use one model, with its prefix, pooling and normalisation"
        return reason, action

    def _unknown(self) -> tuple[str, str]:
        for side in (self.found.before, self.found.after):
            if side.run.follows_another_formula:
                reason = f"the engine ranks by {side.run.formula}, not by the audited metric"
                return reason, "audit both runs with the --metric that the engine uses"
        return (
            "one run's scores fit no formula, which a new formula or a wholly stale index would do",
            "run `rankproof infer` on the engine, or audit the vectors that it really holds",
        )


def _moved(noun: str, drift: Drift) -> str:
    if noun == "query" and drift.moved < drift.total:
        return f"{drift.moved:,} of {drift.total:,} query embeddings {_how(drift)}"
    return f"the {noun} embeddings {_how(drift)}"


def _how(drift: Drift) -> str:
    return MOVES.get(drift.kind, drift.description)
