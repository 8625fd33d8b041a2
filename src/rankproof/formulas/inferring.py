"""`infer`: one entry for logs, results, rows and live engines."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rankproof import engines, files
from rankproof.contract import MAX_DIM, InvalidInput, SetupError
from rankproof.engines.adapters import BUILT_IN
from rankproof.engines.secrets import redact
from rankproof.formulas import reading
from rankproof.formulas.comparing import compare
from rankproof.formulas.explaining import Explanation
from rankproof.formulas.live.campaign import Campaign
from rankproof.formulas.live.opening import probing
from rankproof.formulas.logs import explain_log
from rankproof.formulas.results import Inference
from rankproof.formulas.table import Metadata, Table

BUDGET = 200
SMALLEST_BUDGET = 10


def infer(
    source: Any,
    *,
    dim: int | None = None,
    corpus: files.Source | None = None,
    queries: files.Source | None = None,
    against: Any = None,
    budget: int = BUDGET,
    metadata: Sequence[Metadata] | None = None,
    options: Mapping[str, Any] | None = None,
    metric: str | None = None,
    timeout: float = 15,
    read_options: files.ReadOptions | None = None,
    progress: Callable[[int, int | None], None] = lambda done, total: None,
) -> Inference:
    """Find the formula behind the scores of `source`.

    `source` is a score log, a results file (with `corpus` and `queries`), rows in memory, or an
    engine. An engine gets at most `budget` search calls, with `options` and `metric` as for
    `check`, and metadata like that in `metadata` or in `corpus`. `against` is a local search
    to compare with the source.
    """
    if dim is not None and not 1 <= dim <= MAX_DIM:
        raise InvalidInput(f"dim: {dim} is not from 1 to {MAX_DIM:,}.")
    if budget < SMALLEST_BUDGET:
        raise InvalidInput(f"budget: {budget} is too few calls. The least is {SMALLEST_BUDGET}.")
    read_options = read_options or files.ReadOptions()
    found: Explanation | None
    try:
        with np.errstate(all="ignore"):
            if is_engine(source):
                if queries is not None:
                    raise InvalidInput(
                        "Queries go with a results file. An engine gets designed ones."
                    )
                held = None if corpus is None else reading.read_corpus(corpus, read_options)
                with (
                    engines.isolated(
                        source, options, timeout=timeout, metric=metric, dim=dim
                    ) as engine,
                    probing(engine, dim, budget, held, metadata) as (recorder, designer),
                ):
                    inference, found = Campaign(recorder, designer, progress).run()
                inference.source, table = engine.traits.name, recorder.table()[0]
                inference.calls, inference.rows_written = recorder.calls, recorder.rows_written
            else:
                if options:
                    raise InvalidInput("Engine options were given, but the source is a log.")
                table = _read(source, corpus, queries, read_options)
                if dim and dim != table.dim:
                    raise InvalidInput(
                        f"dim: the vectors have dimension {table.dim}, and not {dim}."
                    )
                inference, found = explain_log(table)
                inference.source = _name(source)
            if against is not None:
                with engines.isolated(against, timeout=timeout) as local:
                    inference.against = compare(local, table, inference, found)
    except (engines.Breakdown, engines.Refusal) as error:
        raise SetupError(f"The engine can't be probed. {error}") from None
    return inference


def is_engine(source: Any) -> bool:
    if not isinstance(source, str):
        return isinstance(source, engines.Engine) or callable(source) or hasattr(source, "search")
    if source in BUILT_IN or source.startswith("exec:"):
        return True
    is_named = re.fullmatch(r"[\w-]+|(.+\.py|[\w.]+):[\w.]+", source)
    return bool(is_named) and not Path(source).exists()


def _read(source: Any, corpus: Any, queries: Any, options: files.ReadOptions) -> Table:
    if (corpus is None) != (queries is None):
        raise InvalidInput("A results file needs both --corpus and --queries.")
    if corpus is not None:
        return reading.read_results(source, corpus, queries, options)
    if isinstance(source, str | os.PathLike):
        return reading.read_log(source, options)
    if not (hasattr(source, "__iter__") or isinstance(source, files.ScoreLog)):
        raise InvalidInput(f"Expected a log, rows or an engine, got {type(source).__name__}.")
    return reading.table_of_rows(source)


def _name(source: Any) -> str:
    return redact(os.fspath(source)) if isinstance(source, str | os.PathLike) else "rows in memory"
