"""Every exported score is what plain float32 and float64 code computes, to the last bit."""

from itertools import product

import numpy as np
import pytest

from tests.exports.running import suite


def expected_scores(steps, rows):
    """The query, the items and their expected scores, for each search."""
    for step in steps:
        earlier = dict(rows)
        rows |= {item["id"]: item["vector"] for item in step.get("items", ())}
        answers = [step["answer"]] if "answer" in step else step.get("answers", [])
        for query, answer in zip(step.get("queries", [step.get("query")]), answers, strict=False):
            listed = answer["hits"] + answer.get("near_misses", [])
            if hits := [hit for hit in listed if hit["score"] is not None]:
                yield query, [rows[hit["id"]] for hit in hits], [hit["score"] for hit in hits]
        yield from expected_scores(step.get("then", ()), rows)
        if "flaw" in step:
            rows |= earlier


def in_range(vectors, dtype):
    """A power of two brings any magnitude into the format's range, and changes no other bit."""
    _, shifts = np.frexp(abs(vectors).max(axis=-1, keepdims=True))
    return np.ldexp(vectors, -shifts).astype(dtype), shifts[..., 0]


def computed_scores(metric, query, items, dtype, order):
    def total(terms):
        return terms[..., order].cumsum(axis=-1)[..., -1]

    def unit(vectors):
        scaled = vectors / abs(vectors).max(axis=-1, keepdims=True)
        return scaled / np.sqrt(total(scaled * scaled))[..., None]

    if metric == "l2":
        gaps, shifts = in_range(query - items, dtype)
        return [np.ldexp(np.sqrt(total(gaps * gaps)).astype(float), shifts)]
    (query, shift), (items, shifts) = in_range(query, dtype), in_range(items, dtype)
    if metric == "dot":
        return [np.ldexp(total(query * items).astype(float), shift + shifts)]
    lengths = np.sqrt(total(query * query)) * np.sqrt(total(items * items))
    return [total(unit(query) * unit(items)), total(query * items) / lengths]


def inexact_and_all(**target):
    cases, random = suite(**target), np.random.default_rng(0)
    formats = [np.float64, *[np.float32] * (cases["precision"] != "float64")]
    inexact, count = set(), 0
    for check in cases["checks"]:
        for case in check["cases"]:
            for query, items, scores in expected_scores(case["steps"], {}):
                count += len(scores)
                vectors = np.array(query, float), np.array(items, float)
                orders = (slice(None), random.permutation(len(query)))
                for dtype, order in product(formats, orders):
                    for computed in computed_scores(cases["metric"], *vectors, dtype, order):
                        inexact |= set() if computed.tolist() == scores else {check["id"]}
    return inexact, count


@pytest.mark.parametrize(
    "target",
    [{}, {"dim": 3}, {"metric": "dot"}, {"metric": "l2"}, {"precision": "float64"}],
    ids=str,
)
def test_every_expected_score_needs_no_rounding(target):
    inexact, count = inexact_and_all(**target)
    assert (inexact, count > 20_000) == (set(), True)
