"""A cosine search that keeps the contract, in plain Python. It imports nothing from rankproof."""

import math

MAX_DIM = 16_384


def unit(vector):
    if not 0 < len(vector) <= MAX_DIM:
        raise ValueError(f"a vector needs 1 to {MAX_DIM} elements")
    if not all(map(math.isfinite, vector)):
        raise ValueError("a vector must be finite")
    largest = max(map(abs, vector))
    if largest == 0:
        raise ValueError("a zero vector has no direction")
    scaled = [x / largest for x in vector]  # Now the squares can't overflow, or all underflow.
    length = math.sqrt(sum(x * x for x in scaled))
    return [x / length for x in scaled]


def search(query, candidates, k, threshold=-1.0):
    """The best k of the (id, vector) candidates, as (id, score) pairs."""
    if k < 0:
        raise ValueError("k must not be negative")
    if not -1 <= threshold <= 1:
        raise ValueError("the threshold must lie in [-1, 1]")
    ids = [item_id for item_id, _ in candidates]
    if "" in ids or len(set(ids)) < len(ids):
        raise ValueError("ids must be unique and non-empty")

    direction = unit(query)
    hits = []
    for item_id, vector in candidates:
        cosine = sum(a * b for a, b in zip(direction, unit(vector), strict=True))
        score = max(-1.0, min(1.0, cosine))
        if score >= threshold:
            hits.append((item_id, score))
    hits.sort(key=lambda hit: (-hit[1], hit[0]))
    return hits[:k]
