"""Conversions that several drivers need."""

import numpy as np


def f32(values):
    with np.errstate(over="ignore"):
        return np.array(values, np.float32)


def ids(rows):
    return [key for key, _ in rows]


def vectors(rows):
    return [list(map(float, vector)) for _, vector in rows]


def paired(all_ids, all_scores):
    """The hits of each query of a batch."""
    return [list(zip(*row, strict=True)) for row in zip(all_ids, all_scores, strict=True)]


class Batched:
    """For an API whose one search takes a batch."""

    def search(self, query, k, **settings):
        return self.search_many([query], k, **settings)[0]
