"""A real Dask cluster of several processes, on loopback."""

import json
import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rankproof as rp
from rankproof.contract import METRICS
from rankproof.files import ReadOptions
from tests.exact.compare import bits
from tests.exact.data import draw

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=3, **settings) as cluster,
        cluster.get_client() as client,
    ):
        yield client


def write_shards(folder, vectors, ids, count):
    for number, rows in enumerate(np.array_split(np.arange(len(vectors)), count)):
        columns = {
            "id": [ids[row] for row in rows],
            "vector": list(vectors[rows]),
            "half": rows % 2,
        }
        pq.write_table(pa.table(columns), folder / f"part-{number}.parquet")
    return folder


@pytest.mark.parametrize("metric", METRICS)
def test_results_equal_one_process(client, tmp_path, metric):
    vectors, queries = draw("small integers", 0, 900, 6, 5, np.float32)
    ids = [f"n{number}" for number in np.random.default_rng(0).permutation(900)]
    write_shards(tmp_path, vectors, ids, 7)
    found = rp.search_files(f"file://{tmp_path}", queries, 30, metric=metric, scheduler=client)
    expected = rp.Index(vectors, ids, metric).search_many(queries, 30)
    assert list(map(bits, found)) == list(map(bits, expected))


def test_the_command_with_relative_paths_and_filters(client, cli, tmp_path):
    vectors, queries = draw("gaussian", 0, 300, 6, 2)
    write_shards(tmp_path, vectors, range(300), 3)
    rows = [{"vector": query.tolist(), "filter": {"half": 1}} for query in queries]
    (tmp_path / "queries.json").write_text(json.dumps(rows))
    command = "search", "*.parquet", "queries.json", "--json"
    done = cli(*command, "--scheduler", client.scheduler.address, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, cli(*command, cwd=tmp_path).stdout)
    assert {hit["id"] % 2 for hit in json.loads(done.stdout)["results"][0]["hits"]} == {1}


def test_row_numbers_run_on_past_skipped_rows(client, tmp_path):
    for number in range(3):
        np.save(tmp_path / f"{number}.npy", [[1.0, number], [0, 0]])
    with pytest.raises(rp.InvalidInput, match=r"0\.npy.*all zeros") as error:
        rp.search_files(tmp_path, [[1, 0]], scheduler=client)
    assert error.value.rule == 3
    skipped = []
    options = ReadOptions(skip_invalid=True, on_skip=skipped.append)
    found = rp.search_files(tmp_path, [[1, 0]], scheduler=client, options=options)
    assert (found.ids.tolist(), len(skipped)) == ([[0, 2, 4]], 3)


def test_an_id_repeated_across_shards_is_refused(client, tmp_path):
    write_shards(tmp_path, np.ones((6, 2)), ["a", "b", "c", "d", "e", "b"], 3)
    with pytest.raises(rp.InvalidInput, match=r'part-2.*"b" is already used by .*part-0'):
        rp.search_files(tmp_path, [[1, 0]], scheduler=client)


def test_a_worker_killed_while_it_searches(client, tmp_path):
    vectors, queries = draw("gaussian", 0, 120_000, 32, 1000, np.float32)
    for number, shard in enumerate(np.array_split(vectors, 24)):
        np.save(tmp_path / f"{number}.npy", shard)
    expected = rp.Index(vectors).search_many(queries)

    def searching(dask_worker):
        busy = any("run_on_shard" in str(task.key) for task in dask_worker.state.executing)
        return os.getpid() if busy else None

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(rp.search_files, tmp_path, queries, scheduler=client)
        while not (victim := next(filter(None, client.run(searching).values()), None)):
            assert not running.done(), running.result()
            time.sleep(0.005)
        os.kill(victim, signal.SIGKILL)
        assert not running.done()
        found = running.result()
    assert found.ids.tolist() == expected.ids.tolist()
    assert found.scores.tobytes() == expected.scores.tobytes()


def test_an_unreachable_scheduler_is_one_line_and_exit_2(cli, tmp_path):
    np.save(tmp_path / "v.npy", np.eye(2))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        done = cli("search", "v.npy", "v.npy", "--scheduler", address, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (
        2,
        f"error: No Dask scheduler answers at {address}.\n",
    )
