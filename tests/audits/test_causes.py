"""The planted cause comes first, and nothing that wasn't planted is named with confidence."""

from itertools import product

import numpy as np
import pytest

import rankproof as rp
from tests.audits import worlds
from tests.audits.worlds import PLANTS, SHAPES, World, causes, compare, mapped, noisy

METRICS = ("cosine", "dot", "l2")


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def decided(diff):
    return {cause.cause for cause in diff.causes if not cause.undecided} - {"ties"}


@pytest.mark.parametrize("seed", range(6))
def test_the_planted_cause_comes_first(seed, tmp_path):
    rng = np.random.default_rng(seed)
    metric, scored = list(product(METRICS, (True, False)))[seed]
    shape, hashed = SHAPES[seed % 4], seed % 3 == 0
    world = World.new(rng, 300, 16, 20, shape, hashed, metric=metric, scored=scored, k=5 + seed)
    before = world.audit(tmp_path)
    for plant, planted in PLANTS.items():
        if scored or planted != "scoring":
            diff = rp.diff(before, plant(rng, world).audit(tmp_path))
            assert causes(diff)[0] == planted, plant.__name__
            assert decided(diff) <= {planted}, plant.__name__
            assert all(change.causes for change in diff.changes)


@pytest.mark.parametrize(
    "plants",
    [
        (worlds.quantised, worlds.lower_recall),
        (worlds.new_model, worlds.added),
        (worlds.quantised, worlds.edited),
        (worlds.truncated, worlds.rescaled),
        (worlds.removed, worlds.smaller_k),
        (worlds.added, worlds.lower_recall),
        (worlds.lower_recall, worlds.rescaled),
        (worlds.shifted_queries, worlds.stale_index),
        (worlds.smaller_k, worlds.stale_rows),
    ],
    ids=lambda plants: "+".join(plant.__name__ for plant in plants),
)
def test_both_causes_of_a_mixture_lead(plants, rng, tmp_path):
    world = World.new(rng, hashed=True)
    diff = compare(world, plants[1](rng, plants[0](rng, world)), tmp_path)
    assert set(causes(diff)[:2]) == {PLANTS[plant] for plant in plants} >= decided(diff)


@pytest.mark.parametrize("scored", [True, False])
def test_identical_results_are_no_change_even_with_faults(scored, rng, tmp_path):
    world = World.new(rng, scored=scored, miss_rate=0.3)
    world.served = {item: noisy(rng, world.documents[item], 0.2) for item in world.hits()[:9]}
    diff = compare(world, world.but(labels={"model": "renamed"}), tmp_path)
    assert (diff.verdict, diff.causes, diff.rank_overlap) == ("unchanged", [], 1)
    assert list(map(str, diff.labels)) == ["model: none → renamed"]


def test_rotating_both_sides_changes_nothing_but_shows_as_drift(rng, tmp_path):
    world, turn = World.new(rng), worlds.rotation(rng, 24)
    after = mapped(world, lambda vectors: vectors @ turn).but(queries=world.queries @ turn)
    diff = compare(world, after, tmp_path)
    assert diff.causes == []
    assert diff.query_drift.kind == diff.document_drift.kind == "rotation"


def test_ties(rng, tmp_path):
    world = World.new(rng)
    world.documents |= {f"copy of {item}": vector for item, vector in world.documents.items()}
    diff = compare(world, world.but(documents=dict(reversed(world.documents.items()))), tmp_path)
    assert causes(diff) == ["ties"]


@pytest.mark.parametrize(
    ("change", "kind", "words"),
    [
        (lambda rng, v: v * rng.uniform(0.5, 2, (len(v), 1)), "length", "length only"),
        (lambda rng, v: noisy(rng, v, 0.05), "noise", "noise"),
        (lambda rng, v: v @ worlds.rotation(rng, 24), "rotation", "rotation"),
        (lambda rng, v: v @ rng.standard_normal((24, 24)), "geometry", "new geometry"),
    ],
)
def test_how_the_documents_moved(change, kind, words, rng, tmp_path):
    world = World.new(rng, metric="dot")
    diff = compare(world, mapped(world, lambda vectors: change(rng, vectors)), tmp_path)
    assert causes(diff) == ["model"]
    assert (diff.document_drift.kind, diff.query_drift.kind) == (kind, "none")
    assert words in diff.summary and "the queries stayed" in diff.summary


def test_a_change_of_dimension(rng, tmp_path):
    world = World.new(rng)
    diff = compare(world, worlds.truncated(rng, world), tmp_path)
    assert "both queries and documents changed in dimension, from 24 to 12" in diff.summary


@pytest.mark.parametrize("plant", [worlds.edited, worlds.half_reembedded])
@pytest.mark.parametrize("hashed", [True, False])
def test_content_hashes_tell_edits_from_a_partial_reembedding(plant, hashed, rng, tmp_path):
    world = World.new(rng, hashed=hashed)
    diff = compare(world, plant(rng, world), tmp_path)
    if hashed:
        assert causes(diff) == [PLANTS[plant]] and not diff.causes[0].undecided
    else:
        assert set(causes(diff)) == {"model", "corpus"}
        assert all("content_hash" in found.undecided for found in diff.causes)
    if plant is worlds.half_reembedded:
        assert "only part of the corpus" in diff.summary and "200 of 400" in diff.summary


@pytest.mark.parametrize("scored", [True, False])
def test_a_result_that_should_have_changed_is_stale(scored, rng, tmp_path):
    world = World.new(rng, scored=scored)
    after = worlds.stale_rows(rng, world)
    diff = compare(world, after, tmp_path)
    changed = {i for i, vector in after.documents.items() if (vector != world.documents[i]).any()}
    assert (diff.verdict, diff.overlap) == ("changed", 1)
    assert causes(diff) == (["stale"] if scored else ["stale", "retrieval"])
    assert len(changed) / 2 < len(diff.causes[0].ids) and set(diff.causes[0].ids) <= changed
    assert scored or "scores would decide" in diff.causes[0].undecided


@pytest.mark.parametrize("scored", [True, False])
def test_an_approximate_index_that_outlives_its_model_is_stale(scored, rng, tmp_path):
    world = World.new(rng, scored=scored, miss_rate=0.1)
    assert causes(compare(world, worlds.stale_index(rng, world), tmp_path))[0] == "stale"


@pytest.mark.parametrize("plant", [worlds.quantised, worlds.truncated])
@pytest.mark.parametrize("scored", [True, False])
def test_cached_answers_are_stale(plant, scored, rng, tmp_path):
    world = World.new(rng, scored=scored)
    after = plant(rng, world).audit(tmp_path, results=world.results())
    assert causes(rp.diff(world.audit(tmp_path), after))[0] == "stale"


def test_deleted_items_that_still_come_back_are_stale(rng, tmp_path):
    world = World.new(rng, scored=False)
    after = worlds.removed(rng, world).but(served=world.documents)
    diff = compare(world, after, tmp_path)
    assert causes(diff) == ["stale"]
    assert set(diff.causes[0].ids) == world.documents.keys() - after.documents.keys()


def test_stale_vectors_that_neither_run_holds(rng, tmp_path):
    sound = World.new(rng)
    old = {item: noisy(rng, sound.documents[item], 0.3) for item in sound.hits()[::8]}
    broken, mended = (
        compare(*pair, tmp_path)
        for pair in [(sound, sound.but(served=old)), (sound.but(served=old), sound)]
    )
    assert causes(broken)[0] == causes(mended)[0] == "stale"
    assert set(broken.causes[0].ids) <= set(old) and "first run" in mended.summary


def test_corpus_names_the_items_that_displaced_a_hit(rng, tmp_path):
    world = World.new(rng)
    new = {"close": world.queries[3], "far": -world.queries.sum(axis=0)}
    diff = compare(world, world.but(documents=world.documents | new), tmp_path)
    assert (causes(diff), diff.causes[0].ids, diff.added) == (["corpus"], ["close"], 2)
    assert (diff.movers[0].query, diff.movers[0].id, diff.movers[0].after) == (3, "close", 1)


def test_renumbered_rows_are_no_new_model(rng, tmp_path):
    vectors, queries = worlds.sample(rng, 300, 8), worlds.sample(rng, 20, 8)
    runs = [
        rp.audit(rows, asked, results=rp.Index(rows).search_many(asked), output=tmp_path / name)
        for name, rows, asked in [("a", vectors, queries), ("b", vectors[1:], queries[::-1])]
    ]
    diff = rp.diff(*runs)
    assert causes(diff) == ["corpus"] and "renumbered" in diff.summary


@pytest.mark.parametrize(
    "setting",
    [{"k": 20}, {"threshold": 0.42}, {"metric": "dot"}, {"filters": [{"tenant": 1}] * 30}],
)
@pytest.mark.parametrize("scored", [True, False])
def test_settings(setting, scored, rng, tmp_path):
    world = World.new(rng, shape="lengths", scored=scored)
    world.tenants = {item: row % 3 for row, item in enumerate(world.documents)}
    diff = compare(world, world.but(**setting), tmp_path)
    assert causes(diff) == ["settings"]
    assert f"({next(iter(setting)).removesuffix('s')}" in diff.summary


def test_an_item_that_moves_to_another_tenant_is_a_corpus_change(rng, tmp_path):
    world = World.new(rng, filters=[{"tenant": "a"}] * 30)
    world.tenants = dict.fromkeys(world.documents, "a")
    moved = world.hits()[0]
    diff = compare(world, world.but(tenants=world.tenants | {moved: "b"}), tmp_path)
    assert (causes(diff), diff.causes[0].ids) == (["corpus"], [moved])


@pytest.mark.parametrize("scored", [True, False])
def test_an_engine_that_stops_normalising_shows_both_formulas(scored, rng, tmp_path):
    world = World.new(rng, shape="lengths", scored=scored)
    diff = compare(world, world.but(ranks_by="dot"), tmp_path)
    assert causes(diff) == ["scoring"]
    assert "cosine(q, c)" in diff.summary and "dot(q, c)" in diff.summary


def test_vectors_that_lose_their_normalisation_are_no_new_formula(rng, tmp_path):
    world = World.new(rng, shape="clusters", ranks_by="dot")
    after = mapped(world, lambda vectors: vectors * rng.uniform(0.5, 2, (400, 1)))
    diff = compare(world, after, tmp_path)
    assert (causes(diff), diff.document_drift.kind) == (["model"], "length")


def test_a_boost_is_scoring_not_staleness(rng, tmp_path):
    world = World.new(rng, items=100)
    boosts = {item: 0.1 * rng.random() * (row % 3 == 0) for row, item in enumerate(world.documents)}
    boosted = [
        sorted(((item, score + boosts[item]) for item, score in hits), key=lambda hit: -hit[1])
        for hits in world.but(k=100).results()
    ]
    diff = rp.diff(world.audit(tmp_path), world.audit(tmp_path, results=boosted))
    assert causes(diff) == ["scoring"] and "a constant for each item" in diff.summary


def test_scores_that_nothing_explains_are_unknown(rng, tmp_path):
    world = World.new(rng)
    other = World.new(rng, shape="lengths", ranks_by="dot")
    diff = rp.diff(world.audit(tmp_path), world.audit(tmp_path, results=other.results()))
    assert causes(diff) == ["unknown"] and "rankproof infer" in diff.causes[0].undecided


def test_allowed_causes_still_show(rng, tmp_path):
    world = World.new(rng)
    runs = world.audit(tmp_path), worlds.added(rng, world).but(k=5).audit(tmp_path)
    assert rp.diff(*runs, allow=["settings", "corpus"]).verdict == "allowed"
    diff = rp.diff(*runs, allow=["settings"])
    assert diff.verdict == "changed" and "because the corpus changed" in diff.summary
    with pytest.raises(rp.InvalidInput, match="'tie' is not one of"):
        rp.diff(*runs, allow=["tie"])


def test_runs_with_no_query_in_common_are_inconclusive(tmp_path):
    for name in "ab":
        rp.audit({"x": [1, 0]}, {name: [1, 1]}, results={name: ["x"]}, output=tmp_path / name)
    assert rp.diff(tmp_path / "a", tmp_path / "b").verdict == "inconclusive"


def test_rank_overlap_counts_order(tmp_path):
    corpus = {"a": [1, 0], "b": [2, 0], "c": [1, 1]}
    for ids in ("abc", "bac"):
        rp.audit(corpus, [[1, 0]], results=[list(ids)], output=tmp_path / ids)
    diff = rp.diff(tmp_path / "abc", tmp_path / "bac")
    assert (diff.overlap, diff.rank_overlap) == (1, pytest.approx((0 + 1 + 1) / 3))
    assert diff.rank_moves == [(1, 2, 1), (2, 1, 1), (3, 3, 1)]


def test_vectors_under_their_neighbours_ids_are_no_new_model(rng, tmp_path):
    world = World.new(rng, hashed=True)
    diff = compare(world, mapped(world, lambda vectors: np.roll(vectors, 1, axis=0)), tmp_path)
    assert causes(diff) == ["corpus"] and "under its own id" in diff.summary


def test_hashes_made_in_a_new_way_are_no_edits(rng, tmp_path):
    world = World.new(rng, hashed=True)
    rehashed = world.but(hashes={item: f"v2 {text}" for item, text in world.hashes.items()})
    diff = compare(world, worlds.new_model(rng, rehashed), tmp_path)
    assert causes(diff) == ["model"] and "both queries and documents" in diff.summary
    assert "content hash differs" in diff.notes[0]
    rewritten = mapped(rehashed, lambda vectors: noisy(rng, vectors, 0.3))
    assert causes(compare(world, rewritten, tmp_path)) == ["corpus"]


def test_a_few_moved_queries_may_have_been_reworded(rng, tmp_path):
    world = World.new(rng)
    queries = np.vstack([worlds.sample(rng, 3, 24), world.queries[3:]])
    diff = compare(world, world.but(queries=queries), tmp_path)
    assert causes(diff) == ["model"] and "reworded" in diff.causes[0].undecided


def test_hits_in_neither_corpus_may_be_stale(rng, tmp_path):
    world = World.new(rng)
    after = worlds.removed(rng, world)
    diff = compare(after.but(served=world.documents), after, tmp_path)
    assert not decided(diff) and "in neither corpus" in diff.causes[0].undecided


def test_undoing_an_edit_that_the_engine_never_saw_changes_nothing(rng, tmp_path):
    world = World.new(rng)
    assert compare(worlds.stale_rows(rng, world), world, tmp_path).verdict == "unchanged"


@pytest.mark.parametrize(
    ("spoil", "advice"),
    [
        (lambda lists: [hits[:5] for hits in lists], "end too soon"),
        (lambda lists: lists[1:] + lists[:1], "asked these queries"),
    ],
)
def test_the_advice_on_lost_recall_suits_the_loss(spoil, advice, rng, tmp_path):
    world = World.new(rng, scored=False)
    after = world.audit(tmp_path, results=spoil(world.results()))
    assert advice in rp.diff(world.audit(tmp_path), after).summary


def test_min_max_scores_are_a_new_formula_and_not_stale(tmp_path):
    world = World.new(np.random.default_rng(0), 1500, 24, 80, "clusters")
    after = world.but(scale=lambda s: (s - s.min()) / np.ptp(s)).audit(tmp_path)
    assert after.verdict == "pass"
    assert causes(rp.diff(world.audit(tmp_path), after)) == ["scoring"]
