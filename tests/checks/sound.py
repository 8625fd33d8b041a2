"""Engines that keep the contract. They differ in precision, summation order, metric and shape."""

import heapq
import math
import random
from functools import partial

import numpy as np


class Recipe:
    """The plain float64 recipe as a function engine, in small parts that a mutant can replace."""

    max_dim = 16_384

    def __call__(self, query, candidates, k, threshold=None):
        self.check_request(k, threshold)
        self.check_query(query)
        self.check_ids([item_id for item_id, _ in candidates])
        self.check_items(query, candidates)
        hits = self.score_all(query, candidates)
        if threshold is not None:
            hits = [hit for hit in hits if self.meets(hit[1], threshold)]
        return self.top(hits, k)

    def check_request(self, k, threshold):
        if k < 0 or not (threshold is None or self.is_threshold(threshold)):
            raise ValueError("bad request")

    def is_threshold(self, threshold):
        return -1 <= threshold <= 1

    def check_ids(self, ids):
        if "" in ids or len(set(ids)) < len(ids):
            raise ValueError("bad ids")

    def check_query(self, query):
        self.check_vector(query)

    def check_items(self, query, candidates):
        for _, vector in candidates:
            self.check_vector(vector)
            self.check_length(query, vector)

    def check_length(self, query, vector):
        if len(vector) != len(query):
            raise ValueError("wrong dimension")

    def check_vector(self, vector):
        if not 0 < len(vector) <= self.max_dim or not self.is_finite(vector):
            raise ValueError("bad vector")
        if self.is_zero(vector):
            raise ValueError("zero vector")

    def is_finite(self, vector):
        return all(map(math.isfinite, vector))

    def is_zero(self, vector):
        return not any(vector)

    def score_all(self, query, candidates):
        direction = self.unit(query)
        return [(i, self.finish(self.dot(direction, self.unit(v)))) for i, v in candidates]

    def unit(self, vector):
        largest = max(map(abs, vector))
        scaled = [x / largest for x in vector]
        length = math.sqrt(self.dot(scaled, scaled))
        return [x / length for x in scaled]

    def dot(self, left, right):
        return sum([a * b for a, b in zip(left, right, strict=False)])

    def finish(self, score):
        return max(-1.0, min(1.0, score))

    def meets(self, score, threshold):
        return score >= threshold

    def key(self, hit):
        return -hit[1], hit[0]

    def top(self, hits, k):
        return sorted(hits, key=self.key)[:k]


class Backwards(Recipe):
    def dot(self, left, right):
        return super().dot(left[::-1], right[::-1])

    def top(self, hits, k):
        return iter(heapq.nsmallest(k, hits, key=self.key))


class Compensated(Recipe):
    """Divides at the end, and has no default threshold."""

    def __call__(self, q, docs, n_results, min_score):
        return super().__call__(q, docs, n_results, min_score)

    def score_all(self, query, candidates):
        def scaled(vector):
            shift = math.frexp(max(map(abs, vector)))[1]
            return [math.ldexp(x, -shift) for x in vector]

        def cosine(q, c):
            return (
                math.fsum(a * b for a, b in zip(q, c, strict=True))
                / math.hypot(*q)
                / math.hypot(*c)
            )

        return [(i, self.finish(cosine(scaled(query), scaled(v)))) for i, v in candidates]


class Blas32(Recipe):
    """Normalises in float64, then takes a float32 BLAS product."""

    def score_all(self, query, candidates):
        rows = self.units([query, *(vector for _, vector in candidates)])
        scores = np.clip(self.products(rows[1:], rows[0]), -1, 1)
        return list(zip((i for i, _ in candidates), scores, strict=True))

    def units(self, vectors):
        rows = np.array(vectors)
        rows /= np.abs(rows).max(axis=1, keepdims=True)
        return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)

    def products(self, rows, query):
        return rows @ query


class Sequential32(Blas32):
    """float32 from the start, summed in order. It refuses what float32 can't square."""

    def units(self, vectors):
        with np.errstate(all="ignore"):
            rows = np.array(vectors, np.float32)
            squares = np.cumsum(rows * rows, axis=1)[:, -1:]
        if not ((squares > 1e-30) & np.isfinite(squares)).all():
            raise ValueError("out of range")
        return rows / np.sqrt(squares)

    def products(self, rows, query):
        return np.cumsum(rows * query, axis=1)[:, -1]


class Half(Blas32):
    precision = "float16"

    def units(self, vectors):
        return super().units(vectors).astype(np.float16).astype(np.float32)


class Int8(Blas32):
    precision = "int8"

    def units(self, vectors):
        rows = super().units(vectors)
        steps = np.abs(rows).max(axis=1, keepdims=True) / 127
        return np.round(rows / steps) * steps


class FourDecimals(Recipe):
    precision = 5e-5

    def finish(self, score):
        return round(super().finish(score), 4)


class Distance(Recipe):
    scale = "1-score"

    def finish(self, score):
        return 1 - super().finish(score)

    def is_threshold(self, threshold):
        return 0 <= threshold <= 2

    def meets(self, score, threshold):
        return score <= threshold

    def key(self, hit):
        return hit[1], hit[0]


class Dot(Recipe):
    metric = "dot"
    is_threshold = staticmethod(math.isfinite)

    def is_zero(self, vector):
        return False

    def score_all(self, query, candidates):
        return [(item_id, self.dot(query, vector)) for item_id, vector in candidates]


class L2(Dot):
    metric = "l2"
    meets, key = Distance.meets, Distance.key

    def score_all(self, query, candidates):
        return [(item_id, math.dist(query, vector)) for item_id, vector in candidates]


class Expanded32(L2):
    """Squared distances from ‖q‖² + ‖c‖² − 2q·c in float32, as BLAS-based engines get them."""

    scale = "score^2"

    def score_all(self, query, candidates):
        with np.errstate(all="ignore"):
            rows = np.array([query, *(vector for _, vector in candidates)], np.float32)
            squares = (rows * rows).sum(axis=1)
            scores = np.maximum(squares[0] + squares[1:] - 2 * (rows[1:] @ rows[0]), 0)
        if not np.isfinite(scores).all():
            raise ValueError("out of range")
        return list(zip((i for i, _ in candidates), scores, strict=True))


class Store:
    """A class engine with every capability. It validates on writing, and keeps unit vectors."""

    recipe = Recipe()

    def __init__(self):
        self.rows = {}

    def upsert(self, items):
        for item_id, vector in items:
            self.recipe.check_ids([item_id])
            self.recipe.check_vector(vector)
            self.recipe.check_length(next(iter(self.rows.values()), vector), vector)
            self.put(item_id, self.recipe.unit(vector))

    def put(self, item_id, vector):
        self.rows[item_id] = vector

    def delete(self, ids):
        for item_id in ids:
            self.rows.pop(item_id, None)

    def visible(self, allowed):
        wanted = self.rows if allowed is None else set(allowed)
        return [row for row in self.rows.items() if row[0] in wanted]

    def search(self, query, k, threshold=-1.0, allowed=None, offset=0):
        recipe = self.recipe
        recipe.check_request(k, threshold)
        recipe.check_query(query)
        recipe.check_length(query, next(iter(self.rows.values()), query))
        direction = recipe.unit(query)
        hits = [(i, recipe.finish(recipe.dot(direction, v))) for i, v in self.visible(allowed)]
        return recipe.top([hit for hit in hits if hit[1] >= threshold], offset + k)[offset:]

    def search_many(self, queries, k, threshold=-1.0):
        answer = partial(self.search, k=k, threshold=threshold)
        answers = {query: answer(list(query)) for query in dict.fromkeys(map(tuple, queries))}
        return [answers[tuple(query)] for query in queries]


class LazyStore:
    """It takes anything, and validates as it searches. Its ids are integers."""

    id_type = "int"

    def __init__(self):
        self.rows = {}

    def upsert(self, items):
        self.rows.update(items)

    def delete(self, ids):
        for item_id in ids:
            del self.rows[item_id]

    def search(self, query, k):
        return Recipe()(query, list(self.rows.items()), k)


class FixedDim(Blas32):
    dim = 96

    def check_vector(self, vector):
        super().check_vector(vector)
        self.check_length([0] * self.dim, vector)


class Approximate(Store):
    """In a large store, each search overlooks 3% of the rows."""

    approximate = True

    def visible(self, allowed):
        rows = super().visible(allowed)
        chance = random.Random(len(rows) + getattr(self, "calls", 0))
        self.calls = getattr(self, "calls", 0) + 7919
        return rows if len(rows) < 100 else [row for row in rows if chance.random() > self.blind]

    blind = 0.03


SOUND = {
    "recipe": Recipe(),
    "backwards": Backwards(),
    "compensated": Compensated(),
    "blas32": Blas32(),
    "sequential32": Sequential32(),
    "float16": Half(),
    "int8": Int8(),
    "four-decimals": FourDecimals(),
    "distance": Distance(),
    "dot": Dot(),
    "l2": L2(),
    "expanded32": Expanded32(),
    "store": Store,
    "lazy-store": LazyStore,
    "fixed-dim": FixedDim(),
    "approximate": Approximate,
}
