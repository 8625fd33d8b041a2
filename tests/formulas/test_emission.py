"""Emitted Python and Swift are run, and give the engine's scores in the engine's order."""

import json
import shutil
import subprocess

import numpy as np
import pytest

import rankproof as rp
from benchmarks.compositions import BASES, cos, dot, min_max, ranks, sigmoid, size
from rankproof.formulas import emit
from tests.formulas.sources import cosine, engine_of, infer_from, pairs_of
from tests.formulas.test_live import example

ODD_NAME = 'a"\'\\(exit(1)) {0}\n"""; import os # é'
ODD_LEVEL = '\\"\r\n\u2028*/ 🙂'
WEIGHTS = np.array([1, 0.5, 2, 0.25, 1.5, 3])


def with_odd_names(p):
    return cosine(p) * 0.5 ** (p.columns[ODD_NAME] / 30) + 0.25 * (p.columns["kind"] == ODD_LEVEL)


def by_id_without_zeros(query, candidates):
    kept = sorted((item for item in candidates if any(item[1])), key=lambda item: item[0])
    return engine_of(lambda p: size(p.q - p.c, 1), lowest_first=True)(query, kept)


def inverted(query, candidates):
    hits = engine_of(lambda p: dot(p.q, p.c))(query, candidates)
    return [(name, 1 - score if score > 0 else -score) for name, score in hits]


ENGINES = {
    "mystery": example,
    "ids": by_id_without_zeros,
    "inverted": inverted,
    "names": engine_of(with_odd_names),
    "weights": engine_of(
        lambda p: np.log(1 + np.sqrt((p.q - p.c) ** 2 @ WEIGHTS)), lowest_first=True
    ),
    "curve": engine_of(lambda p: sigmoid(dot(p.q / (1 + np.arange(6)), p.c))),
    "prefix": engine_of(
        lambda p: (1 - np.arccos(cos(p.q[:, :4], p.c[:, :4]).clip(-1, 1)) / np.pi).round(3)
    ),
    "signs": engine_of(lambda p: BASES["signs"](p.q, p.c) - size(p.q - p.c, np.inf) / 4),
    "minmax": engine_of(lambda p: min_max(dot(p.q, p.c))),
    "rank": engine_of(lambda p: 1 / (60 + ranks(dot(p.q, p.c)))),
}
WITH_ZEROS = ("mystery", "ids", "inverted", "weights", "signs")


def metadata(pairs):
    kinds = np.where(pairs.columns["kind"] == "faq", ODD_LEVEL, pairs.columns["kind"]).tolist()
    ages = pairs.columns["age"].tolist()
    return [{ODD_NAME: age, "kind": kind} for age, kind in zip(ages, kinds, strict=True)]


@pytest.fixture(scope="module")
def inferences():
    examples = metadata(pairs_of())
    return {
        name: rp.infer(engine, dim=6, metadata=examples if name == "names" else None)
        for name, engine in ENGINES.items()
    }


def trial(name):
    """A query and candidates, among them ties whose ids are out of order."""
    pairs = pairs_of(6, 1, 20, seed=5)
    vectors, cells = pairs.c.tolist(), metadata(pairs)
    vectors[7] = vectors[15] = vectors[2]
    cells[7] = cells[15] = cells[2]
    if name in WITH_ZEROS:
        vectors[4] = [0.0] * 6
    ids = [f"id{(7 * at) % 20:02d}" for at in range(20)]
    return pairs.q[0].tolist(), list(zip(ids, vectors, cells, strict=True))


def expected(name, query, items):
    return ENGINES[name](query, [item[: 3 if name == "names" else 2] for item in items])


def assert_same(hits, wanted):
    assert [name for name, _ in hits] == [name for name, _ in wanted]
    assert [score for _, score in hits] == pytest.approx([score for _, score in wanted], abs=1e-12)


def python_search(inference):
    namespace = {}
    exec(emit(inference, "python"), namespace)
    return namespace["search"]


@pytest.mark.parametrize("name", ENGINES)
def test_python(inferences, name):
    query, items = trial(name)
    assert_same(python_search(inferences[name])(query, items), expected(name, query, items))


def test_python_zero_query_and_k(inferences):
    query, items = trial("mystery")
    search = python_search(inferences["mystery"])
    assert_same(search([0] * 6, items), expected("mystery", [0] * 6, items))
    assert search(query, items, 3) == search(query, items)[:3]
    top = python_search(inferences["minmax"])(query, items, 6)
    assert (top[0][1], top[5][1]) == (1, 0)


def test_zero_vector_that_a_log_never_showed_is_refused():
    pairs = pairs_of()
    with pytest.raises(ValueError, match="not known"):
        python_search(infer_from(pairs, cosine(pairs)))([1] * 8, [("a", [0] * 8)])


def test_zero_vectors_in_a_log_are_reproduced():
    pairs = pairs_of()
    scores = cosine(pairs)
    pairs.c[::40], scores[::40] = 0, -1
    assert python_search(infer_from(pairs, scores))([1] * 8, [("a", [0] * 8)]) == [("a", -1)]


SWIFT_RUNNER = """
import Foundation
struct Item: Decodable {
    let id: String, vector: [Double], numbers: [String: Double], labels: [String: String]
}
struct Trial: Decodable { let query: [Double], items: [Item] }
let input = FileHandle.standardInput.readDataToEndOfFile()
let trials = try JSONDecoder().decode([String: Trial].self, from: input)
"""
SWIFT_CALL = """
for hit in try NAME_Ranker.search(trials["NAME"]!.query, trials["NAME"]!.items.map {
    NAME_Ranker.Candidate(id: $0.id, vector: $0.vector, numbers: $0.numbers, labels: $0.labels)
}) { print("NAME", hit.id, hit.score) }
"""


@pytest.mark.skipif(not shutil.which("swiftc"), reason="swiftc is not installed")
def test_swift(inferences, tmp_path):
    sources = [
        emit(found, "swift").replace("Ranker", f"{name}_Ranker")
        for name, found in inferences.items()
    ]
    calls = [SWIFT_CALL.replace("NAME", name) for name in ENGINES]
    (tmp_path / "main.swift").write_text(
        "".join([*sources, SWIFT_RUNNER, *calls]), encoding="utf-8"
    )
    command = ["swiftc", "-warnings-as-errors", "main.swift", "-o", "ranker"]
    built = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    trials = {}
    for name in ENGINES:
        query, items = trial(name)
        rows = [
            {
                "id": i,
                "vector": v,
                "numbers": {ODD_NAME: m[ODD_NAME]},
                "labels": {"kind": m["kind"]},
            }
            for i, v, m in items
        ]
        trials[name] = {"query": query, "items": rows}
    ran = subprocess.run(
        tmp_path / "ranker", input=json.dumps(trials), capture_output=True, text=True, check=True
    )
    lines = [line.split() for line in ran.stdout.splitlines()]
    for name in ENGINES:
        hits = [(item, float(score)) for engine, item, score in lines if engine == name]
        assert_same(hits, expected(name, *trial(name)))
