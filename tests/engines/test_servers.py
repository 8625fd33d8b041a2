"""On a user's server: only a scratch collection is touched, it goes, and secrets stay secret."""

import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import rankproof as rp
from rankproof.engines import load_engine
from tests import servers
from tests.engines.setups import gaussian, ids_for
from tests.servers import PASSWORD

need = pytest.importorskip
pytestmark = pytest.mark.filterwarnings("ignore:Local mode", "ignore:Api key is used with an")


@contextmanager
def postgres(_):
    url = servers.shared(servers.postgres)
    with need("psycopg").connect(url, autocommit=True) as db:
        db.execute("CREATE TABLE items AS SELECT 'a' AS id, '[1,2]'::vector AS embedding")

        def contents():
            tables = db.execute("SELECT tablename FROM pg_tables WHERE tablename ~ '^rankproof'")
            return tables.fetchall(), db.execute("TABLE items").fetchall()

        yield url, contents
        db.execute("DROP TABLE items")


@contextmanager
def redis(_):
    url = servers.shared(servers.redis)
    with need("redis").Redis.from_url(url) as client:
        client.execute_command("VADD", "items", "VALUES", 2, 1, 2, "a")
        yield url, lambda: (sorted(client.keys()), client.dump("items"))
        client.delete("items")


@contextmanager
def chroma(folder):
    chromadb, port = need("chromadb"), servers.free_port()
    command = [Path(sys.executable).with_name("chroma"), "run", "--host", "127.0.0.1"]
    url = f"http://127.0.0.1:{port}"

    def connect():
        return chromadb.HttpClient(url, settings=chromadb.Settings(anonymized_telemetry=False))

    with servers.running([*command, "--port", str(port)], connect, folder, signal.SIGKILL):
        client = connect()
        items = client.create_collection("items", embedding_function=None)
        items.add(["a"], [[1.0, 2.0]])
        yield url, lambda: ([each.name for each in client.list_collections()], items.get()["ids"])


@contextmanager
def milvus(folder):
    pymilvus, port = need("pymilvus"), servers.free_port()
    command = [Path(sys.executable).with_name("milvus-lite"), "server", "--data-dir", "data"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    url = f"http://127.0.0.1:{port}"

    def connect():
        socket.create_connection(("127.0.0.1", port)).close()

    with servers.running(command, connect, folder, signal.SIGKILL):
        client = pymilvus.MilvusClient(url)
        client.create_collection("items", 2)
        client.insert("items", [{"id": 1, "vector": [1.0, 2.0]}])
        yield url, lambda: (client.list_collections(), client.get("items", [1])[0]["vector"])
        client.close()


def qdrant_rest(api_key=None):
    need("qdrant_client")
    from tests.engines.qdrant_rest import serving

    return serving(api_key)


@contextmanager
def qdrant(_):
    models = need("qdrant_client").models
    with qdrant_rest() as rest:
        rest.db.create_collection("items", models.VectorParams(size=2, distance="Dot"))
        rest.db.upsert("items", [models.PointStruct(id=1, vector=[1.0, 2.0])])

        def contents():
            with rest.lock:
                return rest.db.get_collections(), rest.db.scroll("items", with_vectors=True)

        yield rest.url, contents


STARTERS = {
    "pgvector": postgres,
    "redis": redis,
    "chroma": chroma,
    "milvus": milvus,
    "qdrant": qdrant,
}


@pytest.fixture(scope="module", params=STARTERS)
def server(request, tmp_path_factory):
    """The engine's name, its URL, and a function that gives what the server holds."""
    with STARTERS[request.param](tmp_path_factory.mktemp("server")) as (url, contents):
        yield request.param, url, contents


def test_work_is_done_in_a_scratch_collection(server):
    name, url, contents = server
    before, engine = contents(), load_engine(name, {"url": url})
    with engine.open(4) as first, engine.open(4) as second:
        ids = ids_for(engine, 1)
        first.upsert([(ids[0], gaussian(1, 4)[0])])
        assert [item_id for item_id, _ in first.search([1.0] * 4, 5)] == ids
        assert second.search([1.0] * 4, 5) == []
        assert contents() != before
    assert contents() == before


def test_a_collection_on_a_server_is_read(server):
    name, url, contents = server
    before = contents()
    option = "table" if name == "pgvector" else "collection"
    with load_engine(name, {"url": url, option: "items"}).open_existing() as store:
        ((item_id, vector, _),) = store.read()
        assert vector.tolist() == pytest.approx([1, 2], abs=0.01)
        assert store.search([1.0, 2.0], 5)[0][0] == item_id
    assert contents() == before


def test_ctrl_c_leaves_nothing_behind(server):
    name, url, contents = server
    before = contents()
    command = [sys.executable, "-m", "rankproof", "check", name, "-O", f"url={url}"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        sightings = 0
        while sightings < 10 and process.poll() is None:
            sightings += contents() != before
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        output, _ = process.communicate(timeout=120)
    assert process.returncode == 130, output
    assert PASSWORD not in output
    assert contents() == before


def test_a_killed_process_leaves_no_table_and_its_key_expires():
    urls = servers.shared(servers.postgres), servers.shared(servers.redis)
    with load_engine("pgvector", {"url": urls[0]}).open(2), need("psycopg").connect(urls[0]) as db:
        kinds = "SELECT DISTINCT relpersistence FROM pg_class WHERE relname ~ '^rankproof'"
        assert db.execute(kinds).fetchall() == [("t",)]
    with load_engine("redis", {"url": urls[1]}).open(2) as store:
        store.upsert([("a", [1.0, 2.0])])
        with need("redis").Redis.from_url(urls[1]) as client:
            assert [client.ttl(key) > 0 for key in client.keys("rankproof*")] == [True]


@pytest.fixture
def closed_port():
    """A port of our own, on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.mark.parametrize(
    ("name", "scheme"),
    [
        ("pgvector", "postgresql"),
        ("redis", "redis"),
        ("qdrant", "http"),
        ("chroma", "http"),
        ("milvus", "http"),
    ],
)
def test_an_unreachable_server_is_one_line_and_exit_2(name, scheme, closed_port, cli):
    done = cli("check", name, "-O", f"url={scheme}://me:{PASSWORD}@127.0.0.1:{closed_port}")
    if "is not installed" in done.stderr:
        pytest.skip(done.stderr)
    assert (done.returncode, done.stdout) == (2, "")
    (line,) = done.stderr.splitlines()
    assert f"at 127.0.0.1:{closed_port}: nothing answers there" in line
    assert PASSWORD not in line


@pytest.mark.parametrize("name", ["pgvector", "redis"])
def test_a_wrong_or_mangled_password_is_never_shown(name):
    url = servers.shared({"pgvector": servers.postgres, "redis": servers.redis}[name])
    for wrong, message in [
        (url.replace(PASSWORD, "s3cret"), "access was denied"),
        (url.replace(PASSWORD, "s3cret").replace("://", "//"), "the URL is not valid"),
    ]:
        with pytest.raises(rp.SetupError, match=message) as refusal:
            load_engine(name, {"url": wrong})
        assert "s3cret" not in str(refusal.value)
        assert refusal.value.__cause__ is None


@pytest.mark.parametrize("name", ["pgvector", "redis"])
def test_there_is_no_default_server(name, monkeypatch):
    need({"pgvector": "psycopg", "redis": "redis"}[name])
    monkeypatch.delenv(f"RANKPROOF_{name.upper()}_URL", raising=False)
    with pytest.raises(rp.SetupError, match="needs a server"):
        load_engine(name)


def test_the_extension_is_never_installed_for_the_user():
    url = servers.shared(servers.postgres).removesuffix("postgres") + "template1"
    with pytest.raises(rp.SetupError, match="Run there: CREATE EXTENSION vector"):
        load_engine("pgvector", {"url": url})


@pytest.mark.parametrize("name", ["chroma", "milvus", "qdrant"])
def test_a_server_that_goes_away_is_no_verdict_on_the_engine(name, tmp_path):
    with STARTERS[name](tmp_path) as (url, _):
        store = load_engine(name, {"url": url, "collection": "items"}).connect(None)
    with pytest.raises(rp.SetupError, match=r"Can't use \w+ at .*: nothing answers there"):
        store.search([1.0, 0.0], 1)


def test_qdrant_gets_its_key_and_no_output_does(cli):
    with qdrant_rest(PASSWORD) as rest:
        command = ["check", "qdrant", "-O", f"url={rest.url}", "--only", "ties-follow-id", "--json"]
        done = cli(*command, "-O", f"api_key={PASSWORD}")
        assert done.returncode == 1
        assert PASSWORD not in done.stdout + done.stderr
        with pytest.raises(rp.SetupError, match="access was denied"):
            load_engine("qdrant", {"url": rest.url, "api_key": "wrong-key"})


@pytest.mark.parametrize(
    ("status", "cause"),
    [(403, "access was denied"), (429, "limiting the rate"), (502, "it is unavailable")],
)
def test_a_proxy_that_turns_requests_away_is_no_verdict_on_the_engine(status, cause):
    with qdrant_rest() as rest, load_engine("qdrant", {"url": rest.url}).open(2) as store:
        rest.outage = status
        with pytest.raises(rp.SetupError, match=cause):
            store.search([1.0, 0.0], 1)
        rest.outage = None


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_score_that_qdrants_client_cannot_parse_is_no_outage():
    errors = need("qdrant_client.http.exceptions")
    with qdrant_rest() as rest:
        engine = load_engine("qdrant", {"url": rest.url}, metric="dot")
        with engine.open(2) as store, pytest.raises(errors.ResponseHandlingException):
            store.upsert([(1, [1e300, 0.0])])
            store.search([1e300, 0.0], 1)


def test_a_lost_connection_is_no_verdict_on_the_engine():
    url = servers.shared(servers.postgres)
    with load_engine("pgvector", {"url": url}).open(2) as store, need("psycopg").connect(url) as db:
        db.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
            "WHERE application_name = 'rankproof'"
        )
        with pytest.raises(rp.SetupError, match="the connection was lost"):
            store.search([1.0, 0.0], 1)
