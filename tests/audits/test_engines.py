"""Audits that ask an engine: real indexes, a live pgvector table, and users' own code."""

import json

import numpy as np
import pytest

import rankproof as rp
from rankproof.engines import load_engine
from tests.audits import worlds
from tests.audits.worlds import World, causes, compare, noisy
from tests.servers import PASSWORD, postgres_url  # noqa: F401


@pytest.fixture
def world():
    world = World.new(np.random.default_rng(5), 600, shape="clusters")
    world.tenants = {item: "abc"[row % 3] for row, item in enumerate(world.documents)}
    return world


@pytest.fixture
def tenanted(world):
    return world.but(filters=[{"tenant": "a"}, {"tenant": "b"}, None] * 10)


def built_in(name, **options):
    """Loaded in this process, which spares the start of a worker."""
    pytest.importorskip(name)
    return load_engine(name, options)


@pytest.mark.parametrize("name", ["faiss", "hnswlib"])
def test_a_lowered_ef(name, world, tmp_path):
    index = {"index": "hnsw"} if name == "faiss" else {}
    runs = [
        world.audit(tmp_path, engine=built_in(name, m=4, ef=ef, **index), min_recall=0.95)
        for ef in (400, 4)
    ]
    assert [run.verdict for run in runs] == ["pass", "fail"]
    assert causes(rp.diff(*runs)) == ["retrieval"]
    assert "such as ef" in rp.diff(*runs).summary


def test_the_churn_of_a_rebuilt_graph_does_not_hide_a_small_corpus_change(world, tmp_path):
    world.tenants = None
    rebuilt = world.but(documents=dict(reversed(world.documents.items())))
    grown = rebuilt.but(documents=rebuilt.documents | {"new": world.queries[0]})
    before, *afters = (
        each.audit(tmp_path, engine=built_in("hnswlib", m=3, ef=10))
        for each in (world, rebuilt, grown)
    )
    churn, both = (rp.diff(before, after) for after in afters)
    assert causes(churn) == ["retrieval"] and "much the same recall" in churn.summary
    assert causes(both) == ["retrieval", "corpus"]
    assert 'of them because the corpus changed, with 1 item added (ids "new")' in both.summary
    exact = compare(world, grown, tmp_path)
    assert set(both.causes[1].queries) <= set(exact.causes[0].queries)


def test_a_faiss_index_rebuilt_in_another_order(world, tmp_path):
    world.documents |= {f"copy of {i}": world.documents[i] for i in world.hits()[::2]}
    world.tenants = None
    rebuilt = world.but(documents=dict(reversed(world.documents.items())))
    runs = [w.audit(tmp_path, engine=built_in("faiss")) for w in (world, world, rebuilt)]
    assert {(run.verdict, run.recall) for run in runs} == {("pass", 1)}
    assert rp.diff(runs[0], runs[1]).causes == []
    assert causes(rp.diff(runs[0], runs[2])) == ["ties"]


def test_a_switch_to_a_quantised_index_is_retrieval(world, tmp_path):
    faiss = pytest.importorskip("faiss")
    ids, vectors = np.array(list(world.documents)), np.array(list(world.documents.values()))
    index = faiss.index_factory(24, "PQ12x4", faiss.METRIC_INNER_PRODUCT)
    index.train(vectors)
    index.add(vectors)
    scores, rows = index.search(world.queries, 10)
    quantised = world.audit(tmp_path, results=map(zip, ids[rows], scores))
    assert causes(rp.diff(world.audit(tmp_path), quantised)) == ["retrieval"]


@pytest.mark.parametrize("name", ["faiss", "hnswlib"])
def test_filters_and_a_threshold(name, tenanted):
    engine = built_in(name, **({"ef": 600} if name == "hnswlib" else {}))
    audit = tenanted.but(threshold=0.75).audit(engine=engine)
    assert (audit.verdict, audit.recall) == ("pass", 1)


def test_a_function_is_handed_the_candidates_that_pass(tenanted):
    def search(query, candidates, k):
        scores = worlds.float32_scores(
            np.array([query]), np.array([vector for _, vector in candidates]), "cosine"
        )[0]
        return [(candidates[row][0], scores[row]) for row in np.argsort(-scores)[:k]]

    assert tenanted.audit(engine=search).verdict == "pass"


def test_a_lookup_that_ignores_its_filter_or_raises(tenanted):
    index = rp.Index(list(tenanted.documents.values()), tenanted.documents)

    def lookup(query, k, where=None):
        if where == {"tenant": "b"}:
            raise TimeoutError("shard b is down")
        return index.search(query, k)

    faults = {group.kind: group for group in tenanted.audit(engine=lookup).faults}
    assert faults["filtered-out"].queries == faults["refused"].queries == 10
    assert "shard b is down" in faults["refused"].examples[0].detail
    with pytest.raises(rp.SetupError, match="carry filters"):
        tenanted.audit(engine=lambda query, k: index.search(query, k))


def test_an_engine_that_answers_nothing_is_a_set_up_error(world):
    with pytest.raises(rp.SetupError, match=r"refused every query.*ZeroDivisionError"):
        world.audit(engine=lambda query, k: 1 / 0)
    with pytest.raises(rp.SetupError, match="corpus is missing"):
        rp.audit(None, world.queries, engine=lambda query, k: [])


@pytest.fixture
def table(postgres_url, world, request):  # noqa: F811
    """A live table of the world's documents: its options, and a function that writes to it."""
    name = f"audit_{abs(hash(request.node.name))}"
    with pytest.importorskip("psycopg").connect(postgres_url, autocommit=True) as connection:
        connection.execute(f"CREATE TABLE {name} (id text PRIMARY KEY, tenant text, v vector(24))")

        def write(documents):
            connection.cursor().executemany(
                f"INSERT INTO {name} VALUES (%s, %s, %s) "
                "ON CONFLICT (id) DO UPDATE SET v = excluded.v",
                [(i, world.tenants[i], str(vector.tolist())) for i, vector in documents.items()],
            )

        write(world.documents)
        yield {"url": postgres_url, "table": name}, write
        connection.execute(f"DROP TABLE {name}")


def test_a_pgvector_table_with_stale_rows(table, world, tmp_path):
    (options, write), rng = table, np.random.default_rng(0)
    engine = load_engine("pgvector", options)
    before = world.audit(tmp_path, engine=engine)
    after = worlds.mapped(world, lambda vectors: noisy(rng, vectors, 0.3), world.hits()[::4])
    after_audit = after.audit(tmp_path, engine=engine)
    diff = rp.diff(before, after_audit)
    assert (before.verdict, after_audit.faults[0].kind) == ("pass", "stale-score")
    assert (causes(diff), set(diff.causes[0].ids)) == (["stale"], set(world.hits()[::4]))

    write(after.documents)
    assert causes(rp.diff(after_audit, after.audit(tmp_path, engine=engine)))[0] == "stale"


def test_writes_during_an_audit_do_not_look_stale(table, world):
    options, write = table

    def interfere(done, total):
        if done == 15 and total:
            write({item: -world.documents[item] for item in world.hits()})

    engine = load_engine("pgvector", options)
    audit = rp.audit(None, world.queries, engine=engine, progress=interfere)
    assert (audit.verdict, audit.items) == ("pass", 600)


def test_a_table_is_its_own_corpus_and_its_password_is_never_kept(table, world, cli, tmp_path):
    with (tmp_path / "queries.jsonl").open("w") as file:
        for row, query in enumerate(world.queries):
            wanted = {"tenant": "ab"[row % 2]}
            print(json.dumps({"id": row, "vector": query.tolist(), "filter": wanted}), file=file)
    options = [part for pair in table[0].items() for part in ("-O", "=".join(pair))]
    arguments = ["queries.jsonl", "--engine", "pgvector", *options, "-o", "run", "--json"]
    done = cli("audit", *arguments, cwd=tmp_path)
    assert (done.returncode, json.loads(done.stdout)["recall"]) == (0, 1), done.stderr
    saved = b"".join(path.read_bytes() for path in (tmp_path / "run").rglob("*.*"))
    assert PASSWORD.encode() not in saved + (done.stdout + done.stderr).encode()
