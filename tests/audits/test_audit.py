"""Recall, faults by name, scores on other scales, and corpus health."""

import json

import numpy as np
import pytest

import rankproof as rp
from rankproof.audits.auditing.verdict import recall_interval
from tests.audits.worlds import SHAPES, World, noisy, sample, unit

CORPUS = {"a": [1, 0], "b": [4, 3], "c": [3, 4], "d": [0, 1], "e": [-1, 0]}
RIGHT = [("a", 1.0), ("b", 0.8), ("c", 0.6)]


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def audited(hits, corpus=CORPUS, k=3, **options):
    return rp.audit(corpus, {"q": [1, 0]}, results={"q": hits}, k=k, **options)


def kinds(audit):
    return {group.kind: group.ids for group in audit.faults}


@pytest.mark.parametrize(
    ("hits", "faults", "recall"),
    [
        (RIGHT, {}, 1),
        (["a", "b", "c", "ignored past k"], {}, 1),
        (["a", "c", "d"], {"missed-neighbour": ["b"]}, 2 / 3),
        (["b", "a", "c"], {"wrong-order": ["a"]}, 1),
        ([RIGHT[0], RIGHT[2], RIGHT[1]], {"wrong-order": ["b"]}, 1),
        (["a", "b", "z"], {"unknown-id": ["z"], "missed-neighbour": ["c"]}, 2 / 3),
        (["a", "a", "a"], {"repeated-id": ["a"], "missed-neighbour": ["b", "c"]}, 1 / 3),
        (["a", "b"], {"short-list": []}, 2 / 3),
        ([], {"short-list": []}, 0),
        ([RIGHT[0], ("b", 0.71), RIGHT[2]], {"stale-score": ["b"]}, 1),
        ([RIGHT[0], ("b", np.nan), RIGHT[2]], {"non-finite": ["b"]}, 1),
    ],
)
def test_each_fault_has_its_name(hits, faults, recall):
    audit = audited(hits)
    assert (kinds(audit), audit.recall) == (faults, pytest.approx(recall))
    assert audit.verdict == ("fail" if faults else "pass")
    assert [query.query for query in audit.worst] == ["q"] * bool(faults)


def test_recall_is_fair_to_ties_and_overlap_is_not():
    corpus = {"a": [1, 0], "b": [1, 1], "c": [2, 2], "d": [3, 3]}
    audit = audited(["a", "d"], corpus, k=2)
    assert (audit.verdict, audit.recall, audit.overlap_recall) == ("pass", 1, 0.5)
    assert audited(["c", "d"], corpus, k=2).recall == 0.5


def test_min_recall_tolerates_misses_but_not_stale_scores():
    missing = [RIGHT[0], RIGHT[2], ("d", 0.0)]
    assert audited(missing, min_recall=2 / 3).verdict == "pass"
    assert audited(missing, min_recall=0.7).verdict == "fail"
    assert audited([RIGHT[0], ("b", 0.71), RIGHT[2]], min_recall=0.5).verdict == "fail"
    assert audited(RIGHT[::-1], min_recall=0.5).verdict == "fail"


def test_a_threshold():
    assert audited(RIGHT[:2], threshold=0.7).verdict == "pass"
    assert kinds(audited(RIGHT, threshold=0.7)) == {"threshold": ["c"]}
    assert kinds(audited(RIGHT[:1], threshold=0.7)) == {"short-list": []}


def test_filters():
    options = {"columns": {"tenant": [1, 2, 1, 2, 3]}, "filters": [{"tenant": ["1", 3]}]}
    assert audited(["a", "c", "e"], **options).verdict == "pass"
    assert kinds(audited(["a", "b", "c"], min_recall=0, **options))["filtered-out"] == ["b"]
    with pytest.raises(rp.InvalidInput, match=r'filters on "team".*It has: "tenant"'):
        audited([], **options | {"filters": [{"team": 1}]})


@pytest.mark.parametrize("options", [{"k": 0}, {"threshold": 1.0}])
def test_judging_nothing_is_inconclusive(options):
    assert audited([], {"d": [0, 1]}, **options).verdict == "inconclusive"


@pytest.mark.parametrize("metric", ["cosine", "dot", "l2"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_sound_float32_engine_passes(metric, shape, rng):
    for dim, size in [(2, 1e-6), (7, 1e8), (300, 1)]:
        world = World.new(rng, 150, dim, 8, shape, metric=metric)
        world.documents = {i: vector * np.float32(size) for i, vector in world.documents.items()}
        world.queries = np.array([*world.queries * size, *list(world.documents.values())[:4]])
        audit = world.audit()
        assert (audit.verdict, audit.scores.formula) == ("pass", f"{metric}(q, c)")


def test_misses_that_only_cancellation_excuses_are_inconclusive(rng):
    world = World.new(rng, metric="l2")
    world.documents = {item: vector + 3000 for item, vector in world.documents.items()}
    audit = world.but(queries=world.queries + 3000).audit()
    assert audit.verdict == "inconclusive" and audit.recall < 0.9


@pytest.mark.parametrize(
    ("metric", "scale", "formula"),
    [
        ("cosine", lambda s: 1 - s, "1 - cosine(q, c)"),
        ("cosine", lambda s: s.astype(float).round(3), "cosine(q, c)"),
        ("dot", lambda s: np.array([float(f"{x:.4g}") for x in -s]), "-dot(q, c)"),
        ("l2", lambda s: s * s, "l2(q, c)^2"),
        ("cosine", lambda s: 100 * s + 7, "100"),
        ("cosine", lambda s: np.sqrt(np.maximum(2 - 2 * s, 0)), "cos"),
        ("l2", lambda s: 1 / (1 + s), "1 / ("),
    ],
)
def test_stale_scores_are_found_on_any_scale(metric, scale, formula, rng):
    world = World.new(rng, shape="lengths", metric=metric, scale=scale)
    world.queries[0] = world.documents["d0"]
    audit = world.audit()
    assert audit.verdict == "pass" and formula in audit.scores.formula
    world.served = {item: noisy(rng, world.documents[item], 0.2) for item in world.hits()[5::20]}
    stale = kinds(world.audit(min_recall=0.5))["stale-score"]
    assert set(stale) == set(world.served) & set(world.hits())


def test_a_curve_with_no_name_passes_and_made_up_scores_are_inconclusive(rng):
    world = World.new(rng, scale=lambda s: 9 * s + np.sin(40 * s) / 5)
    assert world.audit().verdict == "pass"
    assert world.but(scale=lambda s: np.arange(10.0, 0, -1)).audit().scores.status == "absent"
    for scale in (np.ones_like, lambda s: np.sort(50 * rng.random(10))):
        assert world.but(scale=scale).audit().verdict == "inconclusive"


def test_a_coarse_precision_must_be_declared_and_never_inflates_recall(rng):
    world = World.new(rng)
    world.served = {item: vector.astype(np.float16) for item, vector in world.documents.items()}
    audit = world.audit(min_recall=0.9)
    assert audit.verdict == "fail" and "--precision" in audit.notes[0]
    assert "stale-score" not in kinds(audit)
    assert world.audit(precision="float16").verdict == "pass"
    lossy = world.but(miss_rate=0.2).audit(precision=0.5)
    assert lossy.recall == lossy.overlap_recall < 0.9


@pytest.mark.parametrize("scored", [True, False])
def test_an_engine_on_another_metric_is_named(scored, rng):
    audit = World.new(rng, shape="lengths", ranks_by="dot", scored=scored).audit()
    assert audit.verdict == "fail" and "dot(q, c)" in audit.notes[0]


@pytest.mark.parametrize(("queries", "hard"), [(20, 0.1), (100, 0.03), (100, 0.5)])
def test_the_interval_covers_the_true_recall(queries, hard, rng):
    rates = np.where(rng.random((400, queries)) < hard, 0.4, 0.99)
    true = hard * 0.4 + (1 - hard) * 0.99
    intervals = [recall_interval(list(row), 10 * queries) for row in rng.binomial(10, rates) / 10]
    assert np.mean([low <= true <= high for low, high in intervals]) >= 0.92
    assert np.median(np.diff(intervals)) < 1.3 / np.sqrt(queries)


def test_corpus_health(rng):
    vectors = unit(sample(rng, 50, 8))
    vectors[[7, 30]], vectors[9], vectors[11, 2] = vectors[2], 0, np.inf
    vectors[40] *= 3
    with pytest.raises(rp.InvalidInput, match=r"corpus, row 9: .*all zeros.*--skip-invalid"):
        rp.audit(vectors, vectors[:1], results=[[0]], k=1)
    audit = rp.audit(vectors, vectors[:1], results=[[9]], k=1, skip_invalid=True)
    health = audit.health
    assert (audit.items, health.invalid, health.duplicates) == (48, 2, 2)
    assert health.duplicate_examples == [[2, 7, 30]]
    assert health.outlier_examples == [(40, pytest.approx(3))]
    assert any("has an invalid vector" in group.examples[0].detail for group in audit.faults)


def test_sign_flips_are_not_duplicates():
    corners = np.array(np.meshgrid(*[[-1.0, 1.0]] * 10)).reshape(10, -1).T
    assert rp.audit(corners, corners[:1], results=[[0]], k=1).health.duplicates == 0


def test_extreme_magnitudes():
    corpus = {"a": [1e300, 0], "b": [4e-300, 3e-300], "c": [3, 4]}
    assert audited(RIGHT, corpus).verdict == "pass"


def test_a_ground_truth_file_is_audited_like_any_result(rng, tmp_path):
    vectors, queries = sample(rng, 200, 8), sample(rng, 5, 8)
    truth = rp.Index(vectors).search_many(queries, 20).ids.astype(np.int32)
    truth[3, 0] = truth[3, 15]
    np.insert(truth, 0, 20, axis=1).tofile(tmp_path / "truth.ivecs")
    corpus = {f"doc-{row}": vector for row, vector in enumerate(vectors)}
    for source in (vectors, corpus):
        audit = rp.audit(source, queries, results=tmp_path / "truth.ivecs")
        assert (audit.recall, [query.query for query in audit.worst]) == (pytest.approx(0.98), [3])


def test_padding_is_a_short_list_unless_it_is_an_id():
    assert kinds(audited(np.array([0, -1]), [[1, 0], [0, 1]], k=2)) == {"short-list": []}
    assert audited([5, -1], {5: [1, 0], -1: [0, 1]}, k=2).verdict == "pass"


def test_a_streamed_corpus_gives_the_same_audit(rng, tmp_path):
    world = World.new(rng, miss_rate=0.1, filters=[{"tenant": "a"}, None, {"tenant": "b"}] * 10)
    world.documents["d399"] = world.documents["d0"]
    world.tenants = {item: "ab"[row % 7 == 0] for row, item in enumerate(world.documents)}
    with (tmp_path / "corpus.jsonl").open("w") as file:
        for item, vector in world.documents.items():
            row = {"id": item, "vector": vector.tolist(), "tenant": world.tenants[item]}
            print(json.dumps(row), file=file)
    options = {"results": world.results(), "filters": world.filters, "memory": "200kB"}
    streamed = rp.audit(
        tmp_path / "corpus.jsonl", world.queries, output=tmp_path / "run", **options
    )
    whole = world.audit(tmp_path)
    assert len(list((tmp_path / "run/private").glob("*.fingerprints.npy"))) > 3
    assert (streamed.recalls, streamed.faults) == (whole.recalls, whole.faults)
    assert streamed.health.duplicate_examples == [["d0", "d399"]]
    assert streamed.evidence["corpus_digest"] == whole.evidence["corpus_digest"]
    assert rp.diff(streamed, whole).verdict == "unchanged"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"results": None}, "either --results or --engine"),
        ({"engine": "exact"}, "either --results or --engine"),
        ({"min_recall": 95}, "from 0 to 1"),
        ({"k": -1}, "whole number"),
        ({"queries": [[1, 0, 0]]}, "dimension 3, but the corpus has 2"),
        ({"queries": []}, "no valid queries"),
        ({"corpus": {}}, "no valid vectors"),
        ({"results": {"other": ["a"]}}, "name none of the queries"),
        ({"results": [[("a", "high")]]}, r"not an \(id, score\) pair"),
        ({"results": {0: "a"}}, "expected a list of hits"),
        ({"columns": {"tenant": [1]}}, "1 tenant for 5 vectors"),
        ({"filters": [{"year": {"$gt": 3}}]}, "Operators"),
        ({"scheduler": "a client"}, "give its path"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(rp.InvalidInput, match=message):
        rp.audit(**{"corpus": CORPUS, "queries": [[1, 0]], "results": [["a"]]} | options)


def test_short_lists_come_with_their_likely_cause():
    world = World.new(np.random.default_rng(0), scored=False)
    capped = world.audit(results=[hits[:4] for hits in world.results()])
    assert "Every list ends at rank 4." in capped.notes[0]
    world.tenants = {item: row % 5 for row, item in enumerate(world.documents)}
    filtered_late = [[item for item in hits if not world.tenants[item]] for hits in world.results()]
    starved = world.but(filters=[{"tenant": 0}] * 30).audit(results=filtered_late)
    assert "filters after searching" in starved.notes[0]


def test_min_recall_allows_a_swap_within_the_noise_of_the_scores_and_no_other():
    corpus = {"a": [1, 0], "b": [0.8, 0.6], "c": [0.8001, 0.6], "d": [0.6, 0.8]}
    hits = [("a", 0.99982), ("b", 0.79991), ("c", 0.80014), ("d", 0.60013)]

    def verdict(listed, **standard):
        given = {"results": [listed], "precision": "float16", **standard}
        return rp.audit(corpus, [[1, 0]], **given).verdict

    assert (verdict(hits, min_recall=1), verdict(hits)) == ("pass", "fail")
    assert verdict(hits[::-1], min_recall=1) == "fail"
