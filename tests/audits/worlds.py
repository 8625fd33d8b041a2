"""Search systems to audit, and faults to plant in them. The engine is plain float32 NumPy."""

from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

import rankproof as rp

SHAPES = ("gaussian", "clusters", "cone", "lengths")
_runs = count()


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def sample(rng, rows, dim, shape="gaussian"):
    vectors = rng.standard_normal((rows, dim))
    if shape == "clusters":
        vectors = unit(0.6 * vectors + rng.standard_normal((12, dim))[rng.integers(12, size=rows)])
    elif shape == "cone":
        vectors = unit(vectors + 2)
    elif shape == "lengths":
        vectors *= rng.lognormal(1, 0.4, (rows, 1))
    return vectors.astype(np.float32)


def float32_scores(queries, vectors, metric):
    queries, vectors = queries.astype(np.float32), vectors.astype(np.float32)
    if metric == "cosine":
        return unit(queries) @ unit(vectors).T
    if metric == "dot":
        return queries @ vectors.T
    squares = (queries**2).sum(1)[:, None] + (vectors**2).sum(1) - 2 * queries @ vectors.T
    return np.sqrt(np.maximum(squares, 0))


@dataclass
class World:
    documents: dict
    queries: np.ndarray
    metric: str = "cosine"
    k: int = 10
    threshold: float | None = None
    hashes: dict | None = None
    tenants: dict | None = None
    filters: list | None = None
    labels: dict = field(default_factory=dict)
    scored: bool = True
    served: dict = field(default_factory=dict)
    """Vectors that the engine holds in place of the corpus's. None: it lacks the item."""
    ranks_by: str | None = None
    scale: object = None
    miss_rate: float = 0.0

    @classmethod
    def new(cls, rng, items=400, dim=24, queries=30, shape="gaussian", hashed=False, **settings):
        vectors = sample(rng, items + queries, dim, shape)
        documents = {f"d{row}": vector for row, vector in enumerate(vectors[:items])}
        hashes = {name: f"text of {name}" for name in documents} if hashed else None
        return cls(documents, vectors[items:], hashes=hashes, **settings)

    def but(self, **changes):
        return replace(self, **changes)

    def results(self):
        held = {i: v for i, v in (self.documents | self.served).items() if v is not None}
        ids, metric = list(held), self.ranks_by or self.metric
        sign = -1 if metric == "l2" else 1
        rng, lists = np.random.default_rng(1), []
        for row, scores in enumerate(
            float32_scores(self.queries, np.array(list(held.values())), metric)
        ):
            seen = rng.random(len(ids)) >= self.miss_rate
            if self.threshold is not None:
                seen &= sign * scores >= sign * self.threshold
            if self.filters and self.filters[row]:
                seen &= [self.tenants[i] == self.filters[row]["tenant"] for i in ids]
            order = np.argsort(-sign * scores, kind="stable")
            best = order[seen[order]][: self.k]
            shown = self.scale(scores[best]) if self.scale else scores[best]
            names = [ids[at] for at in best]
            lists.append(list(zip(names, shown.tolist(), strict=True)) if self.scored else names)
        return lists

    def audit(self, folder=None, **more):
        columns = {"content_hash": self.hashes, "tenant": self.tenants}
        given = {
            "columns": {n: [c[i] for i in self.documents] for n, c in columns.items() if c},
            "output": folder and folder / f"run-{next(_runs)}",
            "results": None if "engine" in more or "results" in more else self.results(),
        }
        for name in ("k", "metric", "threshold", "filters", "labels"):
            given[name] = getattr(self, name)
        return rp.audit(self.documents, self.queries, **given | more)

    def hits(self):
        """The ids that some query returns."""
        lists = self.but(scored=False).results()
        return list(dict.fromkeys(item for hits in lists for item in hits))


def compare(before, after, folder, **options):
    return rp.diff(before.audit(folder), after.audit(folder), **options)


def causes(diff):
    return [cause.cause for cause in diff.causes]


def noisy(rng, vectors, size):
    vectors = np.asarray(vectors)
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return (vectors + size * lengths * unit(rng.standard_normal(vectors.shape))).astype(np.float32)


def chosen(rng, ids, share):
    return rng.permutation(list(ids))[: max(3, round(share * len(ids)))].tolist()


def mapped(world, change, ids=None):
    ids = list(world.documents) if ids is None else ids
    vectors = change(np.array([world.documents[i] for i in ids])).astype(np.float32)
    return world.but(documents=world.documents | dict(zip(ids, vectors, strict=True)))


def rotation(rng, dim):
    return np.linalg.qr(rng.standard_normal((dim, dim)))[0]


def quantised(rng, world):
    world = mapped(world, lambda vectors: noisy(rng, vectors, 0.1))
    return world.but(queries=noisy(rng, world.queries, 0.1))


def new_model(rng, world):
    dim = world.queries.shape[1]
    weights = rng.standard_normal((dim, dim)) / np.sqrt(dim)
    world = mapped(world, lambda vectors: vectors @ weights)
    return world.but(queries=(world.queries @ weights).astype(np.float32))


def truncated(rng, world):
    dim = world.queries.shape[1] // 2
    world = mapped(world, lambda vectors: vectors[:, :dim])
    return world.but(queries=world.queries[:, :dim])


def shifted_queries(rng, world):
    shift = noisy(rng, world.queries[0], 0.3) - world.queries[0]
    return world.but(queries=world.queries + shift)


def half_reembedded(rng, world):
    turn = rotation(rng, world.queries.shape[1])
    return mapped(world, lambda vectors: vectors @ turn, chosen(rng, world.documents, 0.5))


def edited(rng, world):
    ids = chosen(rng, world.hits(), 0.06)
    world = mapped(world, lambda vectors: noisy(rng, vectors, 1) / np.sqrt(2), ids)
    return world.but(hashes=world.hashes and world.hashes | dict.fromkeys(ids, "new text"))


def added(rng, world):
    twins = [world.documents[i] for i in chosen(rng, world.hits(), 0.1)]
    new = {f"new{row}": vector for row, vector in enumerate(noisy(rng, twins, 0.1))}
    return world.but(
        documents=world.documents | new,
        hashes=world.hashes and world.hashes | {name: name for name in new},
    )


def removed(rng, world):
    gone = set(chosen(rng, world.hits(), 0.05))
    return world.but(documents={i: v for i, v in world.documents.items() if i not in gone})


def lower_recall(rng, world):
    return world.but(miss_rate=0.2)


def smaller_k(rng, world):
    return world.but(k=world.k - 2)


def rescaled(rng, world):
    return world.but(scale=(lambda s: s * s) if world.metric == "l2" else (lambda s: 1 - s))


def stale_rows(rng, world):
    """Some documents are edited, and the engine never hears of it."""
    after = edited(rng, world)
    return after.but(served=world.documents)


def stale_index(rng, world):
    return mapped(world, lambda vectors: noisy(rng, vectors, 0.2)).but(served=world.documents)


def unsynced(rng, world):
    after = added(rng, world)
    return after.but(served=dict.fromkeys(after.documents.keys() - world.documents.keys()))


PLANTS = {
    quantised: "model",
    new_model: "model",
    truncated: "model",
    shifted_queries: "model",
    half_reembedded: "model",
    edited: "corpus",
    added: "corpus",
    removed: "corpus",
    lower_recall: "retrieval",
    smaller_k: "settings",
    rescaled: "scoring",
    stale_rows: "stale",
    stale_index: "stale",
    unsynced: "stale",
}
