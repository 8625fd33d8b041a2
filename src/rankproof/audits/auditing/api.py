"""`audit`, and the replay of a saved one."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from rankproof.audits.auditing.corpus import (
    Corpus,
    collection_blocks,
    is_path,
    memory_table,
    saved_blocks,
)
from rankproof.audits.auditing.engine_hits import Replies
from rankproof.audits.auditing.given_hits import given_lists
from rankproof.audits.auditing.result import Audit
from rankproof.audits.auditing.session import Progress, Session
from rankproof.contract import Id, InvalidInput, Metric, Request, SetupError, as_metric
from rankproof.engines import Breakdown, Capability, Engine, Refusal, Store, isolated
from rankproof.engines.secrets import public_options
from rankproof.exact.cluster import map_shards
from rankproof.exact.streaming import block_bytes
from rankproof.files import (
    ReadOptions,
    Skipped,
    VectorTable,
    count_rows,
    read_queries,
    stated_metric,
    stream_vectors,
)
from rankproof.judging import as_precision
from rankproof.runs.audit import SavedRun, Settings
from rankproof.runs.folder import require_free

TIMEOUT = 60.0


def audit(
    corpus: Any,
    queries: Any,
    *,
    results: Any = None,
    engine: Any = None,
    options: Mapping[str, Any] | None = None,
    k: int = 10,
    metric: Metric | None = None,
    threshold: float | None = None,
    min_recall: float | None = None,
    precision: str | float | None = None,
    labels: Mapping[str, Any] | None = None,
    output: Path | str | None = None,
    ids: Iterable[Id] | None = None,
    columns: Mapping[str, Iterable[Any]] | None = None,
    filters: Iterable[Mapping[str, Any] | None] | None = None,
    id_column: str | None = None,
    vector_column: str | None = None,
    skip_invalid: bool = False,
    on_skip: Callable[[Skipped], object] | None = None,
    memory: int | str | None = None,
    scheduler: Any = None,
    timeout: float = TIMEOUT,
    progress: Progress | None = None,
) -> Audit:
    """Judge `results`, or what `engine` answers, against exact search, and save a run at `output`.

    `corpus` and `queries` are files, arrays or mappings from id to vector. A corpus of None means
    the vectors that the engine already holds. `ids` and `columns` go with a corpus in memory, and
    `filters` with the queries. docs/audit.md has the rest.
    """
    _check_sources(corpus, results, engine, options)
    if is_path(corpus) and (ids is not None or columns is not None):
        raise InvalidInput("ids and columns are for a corpus in memory. A file holds its own.")
    if scheduler is not None and not is_path(corpus):
        raise InvalidInput("A cluster's workers read the corpus from files, so give its path.")
    if min_recall is not None and not (isinstance(min_recall, Real) and 0 <= min_recall <= 1):
        raise InvalidInput(f"min_recall: {min_recall!r} is not a number from 0 to 1.")
    if output is not None:
        require_free(output)
    block = block_bytes(memory)
    if metric is None and results is not None:
        stated = (stated_metric(source) for source in (results, corpus) if is_path(source))
        metric = next(filter(None, stated), None)
    declared = {"metric": metric and as_metric(metric), "precision": as_precision(precision)}
    with _connected(engine, options, timeout, declared) as (loaded, collection):
        request = Request(loaded.traits.metric if loaded else metric or "cosine", k, threshold)
        settings = Settings(
            metric=request.metric,
            k=request.k,
            threshold=request.threshold,
            min_recall=None if min_recall is None else float(min_recall),
            precision=as_precision(precision) or "float32",
            labels={str(name): str(value) for name, value in (labels or {}).items()},
        )
        settings.labels = public_options(settings.labels)
        reading = ReadOptions(id_column, vector_column, skip_invalid, request.metric)
        if corpus is None:
            source = _stored_corpus(loaded, collection, reading)
        elif is_path(corpus):
            source = Corpus(partial(stream_vectors, corpus, reading, block))
        else:
            source = Corpus([memory_table("corpus", corpus, reading, ids, columns)].copy)
        table = _queries(queries, filters, reading)
        session = Session(source, table, _of_engine(settings, loaded, options), progress or _quiet)
        session.on_skip = on_skip  # Not the reader's, since the corpus may be read twice.
        if progress and is_path(corpus) and scheduler is None:
            session.rows = count_rows(corpus, reading)
        if scheduler is not None:
            session.cluster = lambda work, question: map_shards(
                work, question, corpus, reading, block, scheduler, progress
            )
        if loaded:
            return session.judge(session.ask(loaded, collection), output)
        lists = given_lists(results, table, source, reading, session.notes)
        return session.judge(Replies([hits[: request.k] for hits in lists]), output)


def replay_audit(
    path: Path | str, engine: Any = None, options: Mapping[str, Any] | None = None
) -> Audit:
    """Judge a saved run again from its own files or, if one is named, ask `engine` afresh."""
    run = SavedRun(path)
    record, answers = run.record, run.record.answers
    queries = VectorTable(record.queries, [answer.query for answer in answers], numbered=False)
    queries.columns = {"filter": [answer.filter for answer in answers]}
    with _connected(engine, options, TIMEOUT, {"metric": record.settings.metric}) as (loaded, live):
        settings = _of_engine(record.settings, loaded, options)
        session = Session(Corpus(partial(saved_blocks, run)), queries, settings, _quiet)
        refusals = {row: a.refusal for row, a in enumerate(answers) if a.refusal is not None}
        saved = Replies(record.hit_lists(), refusals, scanned=record.scanned)
        replies = session.ask(loaded, live) if loaded else saved
        return session.judge(replies, None)


def _quiet(done: int, total: int | None) -> None:
    """Progress that nobody asked for."""


def _check_sources(corpus: Any, results: Any, engine: Any, options: Any) -> None:
    if (results is None) == (engine is None):
        raise InvalidInput("Give either --results or --engine, to say whose hits to judge.")
    if engine is None and options:
        raise InvalidInput("Options (-O) are for an engine, and none is given.")
    if engine is None and corpus is None:
        raise InvalidInput("Results are judged against a corpus. Give it before the queries.")


@contextmanager
def _connected(
    engine: Any, options: Mapping[str, Any] | None, timeout: float, declared: dict[str, Any]
) -> Iterator[tuple[Engine | None, Store | None]]:
    """The engine, and its collection if it has one: searched and read in a single session."""
    if engine is None:
        yield None, None
        return
    try:
        with ExitStack() as stack:
            loaded = stack.enter_context(isolated(engine, options, timeout=timeout, **declared))
            is_live = loaded.traits.read_only
            yield loaded, stack.enter_context(loaded.open_existing()) if is_live else None
    except (Refusal, Breakdown) as error:
        raise SetupError(f"The audit stopped, because the engine failed. {error}") from None


def _of_engine(
    settings: Settings, engine: Engine | None, options: Mapping[str, Any] | None
) -> Settings:
    if engine is None:
        return settings
    traits = engine.traits
    return msgspec.structs.replace(
        settings,
        precision=traits.precision or settings.precision,
        source=traits.name,
        version=traits.version,
        options=public_options(options or {}),
        scale=traits.scale,
    )


def _stored_corpus(engine: Engine | None, store: Store | None, reading: ReadOptions) -> Corpus:
    if engine is None or store is None or Capability.READ not in engine.traits.capabilities:
        raise SetupError(
            "The corpus is missing. Give CORPUS before QUERIES, or name an existing collection "
            "whose vectors can be read, as with -O table=NAME."
        )
    return Corpus(partial(collection_blocks, store, engine.traits.name, reading))


def _queries(queries: Any, filters: Iterable[Any] | None, reading: ReadOptions) -> VectorTable:
    if not is_path(queries):
        given = None if filters is None else {"filter": filters}
        return memory_table("queries", queries, reading, columns=given)
    if filters is not None:
        raise InvalidInput("filters are for queries in memory. A file has a `filter` column.")
    table = read_queries(queries, reading)
    table.vectors = np.array(table.vectors)  # No longer tied to a file that may change.
    return table
