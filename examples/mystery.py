"""A search whose scores aren't the cosine. Try: rankproof infer examples/mystery.py:search"""

import math


def search(query, candidates):
    hits = [(name, score(query, vector)) for name, vector in candidates]
    return sorted(hits, key=lambda hit: -hit[1])


def score(query, vector):
    lengths = math.hypot(*query) * math.hypot(*vector)
    if lengths == 0:
        return 0.0
    cosine = sum(a * b for a, b in zip(query, vector, strict=True)) / lengths
    scaled = cosine / max(map(abs, query))
    return scaled / 3 if vector[0] < 0 else scaled
