"""Logs and engines made from a function of row-aligned pairs."""

import json

import numpy as np

import rankproof as rp
from benchmarks.compositions import Pairs, cos, documented, make_pairs
from rankproof.formulas.results import within
from rankproof.formulas.table import Table

mystery = documented()[0].score


def cosine(pairs):
    return cos(pairs.q, pairs.c)


def pairs_of(dim=8, queries=30, each=15, seed=0, **more):
    return make_pairs(np.random.default_rng(seed), dim, queries, each, **more)


def unit_pairs(*arguments, **more):
    return pairs_of(*arguments, lengths=(1, 1), **more)


def top_hits(pairs, scores, k):
    order = np.lexsort((-scores, pairs.lists)).reshape(pairs.lists.max() + 1, -1)
    return pairs.take(order[:, :k].ravel())


def infer_from(pairs, scores, *, metadata=False, **options):
    columns = [pairs.q, pairs.c, scores] + [pairs.metadata] * metadata
    return rp.infer(list(zip(*columns, strict=True)), **options)


def write_log(path, pairs, scores):
    rows = zip(pairs.q.tolist(), pairs.c.tolist(), scores.tolist(), strict=True)
    lines = (
        json.dumps({"query": q, "candidate": c, "id": f"c{at}", "score": score})
        for at, (q, c, score) in enumerate(rows)
    )
    path.write_text("\n".join(lines))
    return path


def engine_of(score, *, lowest_first=False, calls=None):
    def search(query, candidates):
        if calls is not None:
            calls.append(len(candidates))
        vectors = np.array([item[1] for item in candidates])
        names = candidates[0][2] if len(candidates[0]) > 2 else ()
        columns = {name: np.array([item[2][name] for item in candidates]) for name in names}
        queries = np.tile(query, (len(vectors), 1))
        with np.errstate(all="ignore"):
            scores = score(Pairs(queries, vectors, np.zeros(len(vectors)), columns))
        order = np.argsort(scores if lowest_first else -scores, kind="stable")
        return [(candidates[at][0], float(scores[at])) for at in order]

    return search


def assert_predicts(found, score, rtol=1e-9):
    """On fresh vectors, also of other lengths, but for those within a gate's interval."""
    fresh = pairs_of(found.dim, 20, 15, seed=99, lengths=(0.3, 3))
    arguments = fresh.q, fresh.c, fresh.metadata
    bounds, found.bounds = found.bounds, []
    settled, found.bounds = found.covers(*arguments), bounds
    # One row in a gate's interval takes out its whole list, if the score depends on the list.
    assert within(Table.of(fresh.q, fresh.c, metadata=fresh.metadata), [], found.gates).mean() > 0.8
    assert settled.any()
    truth = score(fresh)
    np.testing.assert_allclose(
        found.predict(*arguments)[settled], truth[settled], rtol, rtol * np.abs(truth).mean()
    )
