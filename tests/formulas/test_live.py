"""Probing a live engine."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import rankproof as rp
from benchmarks.compositions import dot, min_max, size
from tests.formulas.sources import cosine, engine_of, mystery, pairs_of

example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "mystery.py"))["search"]
MYSTERY = "cosine(q, c) / max_abs(q) * (1 / 3 if c[0] < 0 else 1)"


def test_motivating_case_within_its_budget():
    sizes = []

    def counted(query, candidates):
        sizes.append(len(candidates))
        return example(query, candidates)

    found = rp.infer(counted, dim=384)
    assert (found.verdict, found.formula) == ("exact", MYSTERY)
    assert found.calls == len(sizes) <= 50
    assert max(sizes) <= 1000
    assert found.gates[0].edge_tested
    seen = found.behaviour
    assert (seen.higher_is_better, seen.ties) == (True, "input order")
    assert (seen.zero_query.score, seen.zero_candidate.score) == (0, 0)


@pytest.mark.parametrize(
    ("dim", "score", "condition"),
    [
        (1536, lambda p: cosine(p) * np.where(p.c[:, 1234] > 2.5, 0.5, 1), "c[1234] > 2.5"),
        (256, lambda p: cosine(p) + 0.2 * (p.q[:, 77] <= -1.7), "q[77] <= -1.7"),
        (16, lambda p: cosine(p) * np.where(p.c[:, 3] <= 0.123456789, 0.9, 1), "<= 0.123456789"),
        (16, lambda p: dot(p.q, p.c) * np.where(size(p.c) >= 1.5, 0.5, 1), "norm(c) >= 1.5"),
        (16, lambda p: cosine(p) * np.where(size(p.c, 1) > 50, 0.5, 1), "sum_abs(c) > 50"),
        (64, lambda p: np.exp(-(size(p.q - p.c) ** 2)) / (1 + (p.c[:, 9] > 5)), "c[9] > 5"),
    ],
    ids=["rare", "rare, on the query", "odd edge", "norm", "far norm", "under a fading link"],
)
def test_gate_is_found_and_its_edge_tested(dim, score, condition):
    found = rp.infer(engine_of(score), dim=dim)
    assert found.verdict == "exact"
    assert condition in found.formula
    assert [gate.edge_tested for gate in found.gates] == [True]


def test_lengths_are_probed_to_tell_dot_from_cosine():
    found = rp.infer(engine_of(lambda p: 1 - dot(p.q, p.c), lowest_first=True))
    assert (found.formula, found.alternatives) == ("1 - dot(q, c)", [])
    assert not found.behaviour.higher_is_better


def test_metadata_is_probed_from_examples():
    def score(p):
        return cosine(p) * 0.5 ** (p.columns["age"] / 30) + 0.1 * (p.columns["views"] >= 100)

    found = rp.infer(engine_of(score), dim=8, metadata=pairs_of().metadata)
    assert found.verdict == "exact"
    assert '0.5^(metadata["age"] / 30)' in found.formula
    assert 'metadata["views"] >= 100' in found.formula


def test_score_that_depends_on_the_list():
    assert rp.infer(engine_of(lambda p: min_max(cosine(p)))).formula == "minmax(cosine(q, c))"


@pytest.mark.parametrize("budget", [10, 20])
def test_budget_is_kept_and_what_it_cost_is_said(budget):
    calls = []
    found = rp.infer(engine_of(mystery, calls=calls), dim=8, budget=budget)
    assert found.calls == len(calls) <= budget
    assert any("rare gates" in each for each in found.unprobed)


def test_engine_that_caps_k_and_refuses_zero_vectors():
    def search(query, candidates, k):
        if k > 10 or not any(query) or not all(any(vector) for _, vector in candidates):
            raise ValueError("no")
        return sorted(example(query, candidates), key=lambda hit: (-hit[1], hit[0]))[:k]

    found = rp.infer(search, dim=8)
    assert (found.verdict, found.formula) == ("exact", MYSTERY)
    seen = found.behaviour
    assert (seen.ties, seen.zero_query.outcome) == ("ascending id", "refused")
    assert seen.zero_candidate.outcome == "refused"


def test_engine_that_takes_only_unit_vectors():
    inner = engine_of(lambda p: (1 + dot(p.q, p.c)) / 2)

    def search(query, candidates):
        if abs(np.linalg.norm([query, *(c for _, c in candidates)], axis=1) - 1).max() > 1e-4:
            raise ValueError("not a unit vector")
        return inner(query, candidates)

    found = rp.infer(search, dim=8)
    assert found.verdict == "exact"
    assert found.domain.startswith("unit vectors")


def test_read_only_engine_is_probed_through_its_queries(tmp_path):
    vectors = np.random.default_rng(0).standard_normal((300, 12))
    np.save(tmp_path / "held.npy", vectors)

    def lookup(query, k):
        return example(query, list(enumerate(vectors.tolist())))[:k]

    found = rp.infer(lookup, corpus=tmp_path / "held.npy")
    assert (found.verdict, found.formula, found.rows_written) == ("exact", MYSTERY, 0)
    assert "the exact edge of c[0] < 0" in found.unprobed
    with pytest.raises(rp.SetupError, match="--corpus"):
        rp.infer(lookup, dim=12)


@pytest.mark.parametrize("interrupted", [False, True])
def test_every_store_is_closed_and_every_call_counted(interrupted):
    counts = {"open": 0, "searches": 0, "rows": 0}

    class Store:
        def __init__(self):
            self.items = []
            counts["open"] += 1

        def upsert(self, items):
            self.items += items
            counts["rows"] += len(items)

        def search(self, query, k):
            counts["searches"] += 1
            if interrupted and counts["searches"] == 9:
                raise KeyboardInterrupt
            return example(query, self.items)[:k]

        def close(self):
            counts["open"] -= 1

    if interrupted:
        with pytest.raises(KeyboardInterrupt):
            rp.infer(Store, dim=4)
    else:
        found = rp.infer(Store, dim=4)
        assert (found.calls, found.rows_written) == (counts["searches"], counts["rows"])
    assert counts["open"] == 0


def test_engine_that_refuses_everything_is_a_setup_error():
    def search(query, candidates):
        return query[200]

    with pytest.raises(rp.SetupError, match=r"IndexError.*--dim"):
        rp.infer(search)


@pytest.mark.parametrize(
    ("local", "complaint"),
    [
        (example, None),
        (lambda q, items: example(q, items)[::-1], "doesn't sort"),
        (lambda q, items: example(q, items[::-1]), "ties come in reverse input order"),
        (lambda q, items: example(q, [item for item in items if any(item[1])]), "zero candidate"),
    ],
)
def test_against_compares_order_ties_and_zero_vectors(local, complaint):
    against = rp.infer(example, dim=6, against=local).against
    assert against.differing == 0
    assert against.agrees == (complaint is None)
    assert complaint is None or complaint in " ".join(against.other_differences)


def test_against_finds_the_wrong_side_of_an_edge():
    def score(p):
        return cosine(p) / size(p.q, np.inf) / np.where(p.c[:, 0] <= 0, 3, 1)

    assert rp.infer(example, dim=6, against=engine_of(score)).against.differing == 1
