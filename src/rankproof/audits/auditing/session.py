"""One audit from start to end: collect the answers, pass over the corpus, judge, and save."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from rankproof.audits.auditing.corpus import Corpus
from rankproof.audits.auditing.corpus_pass import CorpusPass, Question, pass_over_shard
from rankproof.audits.auditing.engine_hits import Interview, Listed, Replies
from rankproof.audits.auditing.given_hits import aligned_lists
from rankproof.audits.auditing.result import Audit
from rankproof.audits.auditing.verdict import conclude
from rankproof.audits.judged_run import JudgedRun
from rankproof.audits.pool import Pool, split
from rankproof.audits.row_measures import fingerprints
from rankproof.audits.true_scores import ScoreTable
from rankproof.audits.wording import counted
from rankproof.contract import InvalidInput, Request, direction
from rankproof.engines import Capability, Engine, Store
from rankproof.exact.table_search import TableSearch
from rankproof.files import RankedLists, Skipped, VectorTable
from rankproof.runs.audit import CONTENT_HASH, KIND, Answer, Record, RunWriter, Settings
from rankproof.runs.folder import new_run

Progress = Callable[[int, int | None], None]


@dataclass
class Session:
    corpus: Corpus
    queries: VectorTable
    settings: Settings
    progress: Progress
    notes: list[str] = field(default_factory=list)
    rows: int | None = None
    """The size of the corpus, if it is known beforehand."""
    on_skip: Callable[[Skipped], object] | None = None
    cluster: Callable[[Any, Question], Iterable[Any]] | None = None
    """Runs a function of the question and a shard's blocks on each worker."""

    def __post_init__(self) -> None:
        self.request = Request(self.settings.metric, self.settings.k, self.settings.threshold)
        if not len(self.queries):
            raise InvalidInput("There are no valid queries, so there is nothing to audit.")
        self._filters = TableSearch.of_queries(self.queries, self.request).filters
        self._cuts_hits = False
        dims = self.queries.vectors.shape[1], self.corpus.sample.vectors.shape[1]
        if dims[0] != dims[1]:
            raise InvalidInput(
                f"The queries have dimension {dims[0]:,}, but the corpus has {dims[1]:,}. They "
                "must come from the same model.",
                1,
            )

    def ask(self, engine: Engine, collection: Store | None) -> Replies:
        interview = Interview(
            engine, self.corpus, self.queries.vectors, self._filters, self.request, self.progress
        )
        self._cuts_hits = Capability.THRESHOLD not in engine.traits.capabilities
        if collection is None:
            return interview.of_new_store()
        replies = interview.of_collection(collection)
        ids = self.queries.id_list()
        ranked = RankedLists(zip(ids, replies.lists, strict=True))
        replies.lists = list(aligned_lists(ranked, self.queries, self.corpus).values())
        return replies

    def judge(self, replies: Replies, output: Path | str | None) -> Audit:
        with nullcontext() if output is None else new_run(output, KIND) as folder:
            writer = RunWriter(folder) if folder else None
            corpus_pass = self._pass_over_corpus(replies.lists, writer)
            run = self._judged(replies, corpus_pass)
            result = conclude(run, corpus_pass, self.notes)
            if writer:
                writer.finish(run.record, result.evidence)
                result.run = str(output)
        return result

    def _pass_over_corpus(self, lists: list[Listed], writer: RunWriter | None) -> CorpusPass:
        returned = {item for hits in lists for item, _ in hits}
        question = Question(self.queries.vectors, self._filters, self.request, returned)
        corpus_pass = CorpusPass(question)
        if self.cluster is None:
            for block in self.corpus.blocks():
                corpus_pass.add(block, writer)
                self.progress(corpus_pass.size, self.rows)
        else:
            for part in self.cluster(pass_over_shard, question):
                corpus_pass.include(*part)
            for block in self.corpus.blocks() if writer else ():
                corpus_pass.save(block, writer, fingerprints(block.vectors))  # type: ignore[arg-type]
        if self.on_skip:
            for row in self.queries.skipped + corpus_pass.gathered.skipped:
                self.on_skip(row)
        if count := len(self.queries.skipped):
            self.notes.append(f"Left out as invalid: {counted(count, 'query')}.")
        return corpus_pass

    def _judged(self, replies: Replies, corpus_pass: CorpusPass) -> JudgedRun:
        settings, vectors, found = self.settings, self.queries.vectors, corpus_pass.best
        ids = [[item for item, _ in hits] for hits in replies.lists]
        scores = [score for hits in replies.lists for _, score in hits]
        best = split(found.flat_ids.tolist(), found.counts)
        pool, exact = Pool(ids, best), settings.precision == "float64"
        table = ScoreTable(settings.metric, vectors, corpus_pass.items(), pool, exact)
        hits = pool.lists[0]
        if settings.threshold is not None and self._cuts_hits:
            self.notes.append("The engine takes no threshold, so hits past it were dropped first.")
            sign = direction(settings.metric)
            kept = ~(sign * table.scores < sign * settings.threshold)
            scores, hits = list(compress(scores, kept[hits.entries])), hits.only(kept)
            ids = split(pool.ids_of(hits.entries), hits.sizes)
        hashes = self.queries.columns.get(CONTENT_HASH) or [None] * len(ids)
        answers = [
            Answer(
                query,
                ids[row],
                best[row],
                self._filters[row],
                None if hashes[row] is None else str(hashes[row]),
                replies.refusals.get(row),
            )
            for row, query in enumerate(self.queries.id_list())
        ]
        is_scored = any(score is not None for score in scores)
        reported = np.array(scores, np.float64) if is_scored else None
        record = Record(settings, answers, vectors, reported, replies.scanned)
        return JudgedRun(record, table, hits, pool.lists[1])
