"""Saved runs, and the commands that write and read them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import rankproof as rp
from rankproof.audits import replay_audit
from rankproof.audits.row_measures import fingerprints
from tests.audits.worlds import World, causes, sample

VERSION_1 = Path(__file__).with_name("run-format-1")


@pytest.fixture
def world():
    return World.new(np.random.default_rng(2), 80, 6, 8)


@pytest.fixture
def files(tmp_path):
    rng = np.random.default_rng(4)
    vectors, queries = sample(rng, 100, 6), sample(rng, 8, 6)
    np.save(tmp_path / "corpus.npy", vectors)
    np.save(tmp_path / "queries.npy", queries)
    for name, served in [("right", vectors), ("wrong", vectors[:80])]:
        rows = [
            f"{query},{hit.id},{hit.score:.5f}"
            for query, hits in enumerate(rp.Index(served).search_many(queries))
            for hit in hits
        ]
        (tmp_path / f"{name}.csv").write_text("\n".join(["query_id,id,score", *rows]))
    return tmp_path


def test_the_commands_from_files_to_a_cause(cli, files):
    audit = ["audit", "corpus.npy", "queries.npy", "--results"]
    right = cli(*audit, "right.csv", "-o", "a", "--label", "model=one", cwd=files)
    assert right.returncode == 0 and right.stdout.startswith("PASS"), right.stderr
    wrong = cli(*audit, "wrong.csv", "-o", "b", "--json", "--html", "audit.html", cwd=files)
    report = json.loads(wrong.stdout)
    assert (wrong.returncode, report["verdict"]) == (1, "fail") and 0.5 < report["recall"] < 1
    assert report["evidence"] == json.loads((files / "b/evidence.json").read_text())

    (files / "corpus.npy").write_bytes(b"overwritten")
    (files / "queries.npy").unlink()
    changed = cli("diff", "a", "b", "--html", "diff.html", cwd=files)
    assert changed.returncode == 1 and "missed or misordered" in changed.stdout.splitlines()[0]
    assert "model: one → none" in changed.stdout and "biggest movers" in changed.stdout
    assert "missed-neighbour" in (files / "audit.html").read_text()
    assert "retrieval" in (files / "diff.html").read_text()
    allowed = cli("diff", "a", "b", "--allow", "retrieval", "--json", cwd=files)
    (cause,) = json.loads(allowed.stdout)["causes"]
    assert (allowed.returncode, cause["cause"]) == (0, "retrieval") and len(cause["queries"]) > 0
    replayed = cli("replay", "b", cwd=files)
    assert replayed.returncode == 1 and "worst queries" in replayed.stdout


def test_ids_stay_text_in_the_terminal(capsys):
    from rankproof.reports.audit import print_audit

    print_audit(rp.audit({"\x1b[2Ja": [1, 0]}, {"[red]q\n": [1, 0]}, results=[["\x07b"]]))
    printed = capsys.readouterr().out
    assert "[red]q\\n" in printed and "\x1b" not in printed and "\x07" not in printed


def test_a_cluster_gives_the_same_audit(tmp_path):
    distributed = pytest.importorskip("distributed")
    rng = np.random.default_rng(1)
    vectors, queries = sample(rng, 300, 6), sample(rng, 8, 6)
    vectors[250], vectors[120] = vectors[3], 0
    (tmp_path / "shards").mkdir()
    for number, shard in enumerate(np.split(vectors, 3)):
        np.save(tmp_path / f"shards/{number}.npy", shard)
    given = {"results": rp.Index(vectors[:120]).search_many(queries), "skip_invalid": True}
    alone = rp.audit(vectors, queries, output=tmp_path / "a", **given)
    settings = {"n_workers": 2, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**settings) as cluster:
        address = cluster.scheduler_address
        shared = rp.audit(
            tmp_path / "shards", queries, scheduler=address, output=tmp_path / "b", **given
        )
        with distributed.Client(cluster, set_as_default=False) as client:
            with distributed.get_task_stream(client) as tasks:
                through_client = rp.audit(tmp_path / "shards", queries, scheduler=client, **given)
            assert len(tasks.data) >= 3 and client.status == "running"
    assert (through_client.recalls, through_client.faults) == (alone.recalls, alone.faults)
    assert (shared.recalls, shared.faults) == (alone.recalls, alone.faults) and alone.recall < 1
    assert (shared.health.invalid, shared.health.duplicate_examples) == (1, [[3, 250]])
    assert rp.diff(alone, shared).document_drift.moved == 0


def test_a_run_is_never_overwritten_or_left_half_written(world, tmp_path):
    run = Path(world.audit(tmp_path).run)
    with pytest.raises(rp.InvalidInput, match="never overwritten"):
        world.audit(output=run)

    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        world.audit(tmp_path, progress=interrupt)
    assert list(tmp_path.iterdir()) == [run]


def test_the_publishable_files_hold_no_ids_or_filters(world, tmp_path):
    world.documents = {f"secret-{item}": vector for item, vector in world.documents.items()}
    world.tenants = dict.fromkeys(world.documents, "secret tenant")
    audit = world.but(filters=[{"tenant": "secret tenant"}] * 8, miss_rate=0.5).audit(tmp_path)
    public = {path.name: path.read_text() for path in Path(audit.run).glob("*.*")}
    assert public.keys() == {"run.json", "evidence.json"}
    assert "missed-neighbour" in public["evidence.json"] and "secret" not in str(public)


def test_replay_judges_the_saved_answers_or_a_named_engine(world, tmp_path):
    audit = world.but(miss_rate=0.3).audit(tmp_path)
    again = replay_audit(audit.run)
    assert (again.summary, again.faults, again.health) == (
        audit.summary,
        audit.faults,
        audit.health,
    )
    assert replay_audit(audit.run, "exact").verdict == "pass"


def test_integer_ids_meet_the_same_ids_as_text(tmp_path):
    for kind in (int, str):
        corpus, queries = {kind(1): [1, 0], kind(2): [0, 1]}, {kind(5): [1, 0.5]}
        rp.audit(corpus, queries, results={5: ["1", "2"]}, output=tmp_path / kind.__name__)
    assert rp.diff(tmp_path / "int", tmp_path / "str").verdict == "unchanged"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda run: (run / "run.json").write_text('{"format": 2, "kind": "audit"}'), "format 2"),
        (lambda run: (run / "run.json").unlink(), "is not a run"),
        (lambda run: shutil.rmtree(run / "private"), "only its publishable files"),
        (lambda run: (run / "private/answers.json").write_text("{"), r"answers\.json"),
        (lambda run: (run / "private/corpus-00000.npy").write_bytes(b""), r"corpus-00000\.npy"),
        (lambda run: np.save(run / "private/scores.npy", [1.0]), "doesn't fit its run"),
        (lambda run: np.save(run / "private/queries.npy", np.full((8, 6), None)), r"queries\.npy"),
    ],
)
def test_a_damaged_or_newer_run_is_refused(damage, message, world, tmp_path):
    run = Path(world.audit(tmp_path).run)
    damage(run)
    with pytest.raises(rp.InvalidInput, match=message):
        rp.diff(run, run)


def test_a_run_of_format_1_still_opens(tmp_path):
    saved = replay_audit(VERSION_1)
    assert (saved.verdict, saved.recall, saved.labels) == ("fail", 0.75, {"model": "one"})
    assert saved.evidence["corpus_digest"] in (VERSION_1 / "evidence.json").read_text()
    today = rp.audit(
        {"a": [1, 0], "b": [4, 3], "c": [0.1, 1]},
        {"all": [1, 0], "mine": [0, 1]},
        results={"all": [("a", 1), ("b", 0.8)], "mine": [("b", 0.6), ("a", 0)]},
        k=2,
        columns={"tenant": ["x", "x", "y"]},
        filters=[None, {"tenant": "x"}],
        output=tmp_path / "today",
    )
    diff = rp.diff(VERSION_1, today)
    assert (causes(diff), diff.document_drift.moved) == (["retrieval"], 0)


def test_fingerprints_go_by_value_alone():
    rows = np.array([[1, -2, 0], [0, 3, 7]])
    for same in (rows.astype(np.int8), rows.astype(">f2"), np.asfortranarray(-(-1.0 * rows))):
        assert (fingerprints(same) == fingerprints(rows)).all()
    assert (fingerprints(rows + 1e-13) != fingerprints(rows)).all()
