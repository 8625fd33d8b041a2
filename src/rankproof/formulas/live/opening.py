"""From an engine as the user names it to a campaign of probes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

import numpy as np

from rankproof.contract import Id, SetupError
from rankproof.engines import Capability, Engine, Store
from rankproof.files import VectorTable
from rankproof.formulas.live.designs import Designer
from rankproof.formulas.live.recorder import Lookup, ReadOnlyRecorder, Recorder
from rankproof.formulas.measures import Array
from rankproof.formulas.reading import metadata_of
from rankproof.formulas.table import Metadata

DEFAULT_DIM = 32
_EXAMPLES = 500


@contextmanager
def probing(
    engine: Engine,
    dim: int | None,
    budget: int,
    corpus: VectorTable | None,
    examples: Sequence[Metadata] | None,
) -> Iterator[tuple[Recorder, Designer]]:
    traits = engine.traits
    dim = dim or traits.dim or (corpus.vectors.shape[1] if corpus else None)
    spread = np.linspace(0, len(corpus) - 1, _EXAMPLES).astype(int) if corpus else np.arange(0)
    if not traits.read_only:
        takes_metadata = traits.stateless or Capability.METADATA in traits.capabilities
        if corpus and not examples and takes_metadata:
            examples = metadata_of(corpus, spread.tolist())
        dim = dim or DEFAULT_DIM
        yield Recorder(engine, dim, budget), Designer(dim, examples, None)
        return
    with engine.open_existing() as store:
        if corpus:
            lookup, anchors = _corpus_lookup(corpus), np.asarray(corpus.vectors[spread], np.float64)
        elif Capability.READ in traits.capabilities:
            lookup, anchors = _store_lookup(store, Capability.FETCH in traits.capabilities)
        else:
            raise SetupError(
                f"{traits.name} is read-only and can't read its vectors back, so its scores can't "
                "be related to them. Pass the vectors that it holds with --corpus."
            )
        if not len(anchors):
            raise SetupError(f"{traits.name} holds no vectors.")
        if dim and dim != anchors.shape[1]:
            raise SetupError(f"The corpus has dimension {anchors.shape[1]}, and not {dim}.")
        dim = anchors.shape[1]
        yield ReadOnlyRecorder(engine, store, lookup, dim, budget), Designer(dim, None, anchors)


def _corpus_lookup(corpus: VectorTable) -> Lookup:
    rows = {str(each): row for row, each in enumerate(corpus.id_list())}

    def lookup(ids: list[Id]) -> dict[Id, tuple[Array, Metadata]]:
        found = {each: rows[str(each)] for each in ids if str(each) in rows}
        metadata = metadata_of(corpus, found.values()) or [{}] * len(found)
        return {
            each: (corpus.vectors[row], cells)
            for (each, row), cells in zip(found.items(), metadata, strict=True)
        }

    return lookup


def _store_lookup(store: Store, can_fetch: bool) -> tuple[Lookup, Array]:
    """Without fetching by id, every vector is read once."""
    items = {item[0]: item for item in islice(store.read(), _EXAMPLES if can_fetch else None)}

    def lookup(ids: list[Id]) -> dict[Id, tuple[Array, Metadata]]:
        if can_fetch and (missing := [each for each in ids if each not in items]):
            items.update((item[0], item) for item in store.fetch(missing))
        return {i: (items[i][1], (*items[i][2:], {})[0] or {}) for i in ids if i in items}

    return lookup, np.array([item[1] for item in islice(items.values(), _EXAMPLES)], np.float64)
