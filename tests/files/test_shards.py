"""Folders, globs and URLs, read whole, as one stream, and shard by shard as a cluster does."""

import pickle
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import numpy as np
import pandas as pd
import pytest

from rankproof import InvalidInput
from rankproof.files import (
    ReadOptions,
    count_rows,
    list_shards,
    plan_shards,
    read_vectors,
    repeats,
    stream_shard,
    stream_vectors,
    streaming,
    survey_shard,
)
from rankproof.files.fingerprints import fingerprints
from rankproof.files.formats import text
from tests.files.samples import FORMATS, IDS, NAMED, VECTORS, save, write


def whole(source, options):
    return [read_vectors(source, options)]


def streamed(source, options):
    return list(stream_vectors(source, options, 300))


def clustered(source, options):
    surveys = (survey_shard(path, options) for path in list_shards(source))
    shards = pickle.loads(pickle.dumps(plan_shards(surveys, options)))
    return [block for shard in shards for block in stream_shard(shard, options, 300)]


@pytest.fixture(params=[whole, streamed, clustered])
def read(request):
    def ids_and_vectors(source, **options):
        blocks = list(filter(len, request.param(source, ReadOptions(**options))))
        ids = [item for block in blocks for item in block.id_list()]
        return ids, np.concatenate([block.vectors for block in blocks])

    return ids_and_vectors


def write_ids(folder, *shards):
    for number, ids in enumerate(shards):
        write(folder, f"{number}.csv", "id,x,y\n" + "".join(f"{item},1,2\n" for item in ids))


def test_shards_come_in_natural_order_with_row_numbers_running_on(tmp_path, read):
    vectors = VECTORS.copy()
    vectors[13] = 0
    for number, part in zip((1, 2, 10), np.split(vectors, 3), strict=True):
        np.save(tmp_path / f"part-{number}.npy", part)
    np.save(tmp_path / "part-3.npy", vectors[:0])
    for name in ("_SUCCESS", ".part-1.npy.crc", "README.txt", "notes.md"):
        write(tmp_path, name, "not data")
    for source in (tmp_path, tmp_path / "part-*.npy", f"file://{tmp_path}"):
        ids, found = read(source, skip_invalid=True)
        assert ids == [*range(13), *range(14, 30)]
        assert np.array_equal(found, vectors[ids])
    assert count_rows(tmp_path) == 30
    with pytest.raises(InvalidInput, match=r"part-2\.npy, row 3: the vector is all zeros"):
        read(tmp_path)


def test_each_shards_own_pandas_index_is_not_an_id(tmp_path, read):
    for number in range(2):
        pd.DataFrame({"vector": [[1.0], [2.0]]}).to_csv(tmp_path / f"{number}.csv")
    assert read(tmp_path)[0] == [0, 1, 2, 3]


def test_slices_of_one_frame_keep_its_index(tmp_path, read):
    frame = pd.DataFrame({"vector": VECTORS.tolist()})
    frame[:10].to_parquet(tmp_path / "0.parquet")
    frame[15:].to_parquet(tmp_path / "1.parquet")
    assert read(tmp_path)[0] == [*range(10), *range(15, 30)]


def test_a_late_number_that_needs_float64_widens_the_rest(tmp_path, read):
    for number, value in enumerate([0.5, 1.5, 2.5, 0.1, 3.5]):
        write(tmp_path, f"{number}.jsonl", f"[{value}, 1]")
    assert read(tmp_path)[1][:, 0].tolist() == [0.5, 1.5, 2.5, 0.1, 3.5]


def test_one_late_id_makes_all_of_them_text(tmp_path, read, monkeypatch):
    monkeypatch.setattr(text, "BATCH_BYTES", 100)
    write_ids(tmp_path, range(50), range(50, 99))
    assert read(tmp_path)[0] == list(range(99))
    write_ids(tmp_path, range(50), [*range(50, 99), "007"])
    assert read(tmp_path)[0] == [*map(str, range(99)), "007"]


@pytest.mark.parametrize("last", ["x", "9"])
def test_an_id_repeated_across_shards_is_refused(tmp_path, read, last):
    write_ids(tmp_path, [1, 2, 3], [4, 5], [6, 2, last])
    with pytest.raises(
        InvalidInput, match=r'2\.csv, row 1: the id "?2"? is already .*0\.csv, row 1'
    ):
        read(tmp_path)


def test_equal_fingerprints_alone_are_no_repeat(tmp_path, read):
    ids = [1, 2**64 + 1, 2**61]
    assert len(set(fingerprints(ids))) == 2
    write_ids(tmp_path, ids[:1], ids[1:])
    assert read(tmp_path)[0] == ids


def test_a_fingerprint_depends_on_its_id_alone():
    ids = ["a", "a\0", "é", "12345678", "123456789", "x" * 200 + "a", "x" * 200 + "b"]
    assert fingerprints(ids).tolist() == [fingerprints([item])[0] for item in ids]
    ids += [f"{row // 300:08}/{row % 300:07}" for row in range(90_000)]
    assert len(set(fingerprints(ids).tolist())) == len(ids)


@pytest.mark.parametrize("ids", [["é", "b", "a long id", "é"], [-1, 5, 2**40, -1]])
def test_an_id_repeated_in_another_format_is_refused(tmp_path, read, ids):
    save(tmp_path, "a.parquet", VECTORS[:3], ids[:3])
    save(tmp_path, "a.jsonl", VECTORS[:1], ids[3:])
    with pytest.raises(InvalidInput, match=r"a\.parquet, row 0: .* already used by .*a\.jsonl"):
        read(tmp_path / "a.*")


def test_repeats_are_found_after_spilling_to_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "Ledger", partial(repeats.Ledger, held=100))
    write_ids(tmp_path, range(500), range(500, 1000), [1000])
    assert sum(map(len, stream_vectors(tmp_path))) == 1001
    write_ids(tmp_path, range(500), range(500, 1000), [617])
    with pytest.raises(InvalidInput, match="the id 617 is already used"):
        list(stream_vectors(tmp_path))


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ('{"id": 1, "vector": [1]}', '{"id": "a", "vector": [1]}', "all strings or all integers"),
        ('{"id": 1, "vector": [1]}', '{"vector": [1]}', r"1\.jsonl, row 0 has no id"),
    ],
)
def test_shards_must_agree_on_their_ids(tmp_path, read, first, second, message):
    write(tmp_path, "0.jsonl", first)
    write(tmp_path, "1.jsonl", second)
    with pytest.raises(InvalidInput, match=message):
        read(tmp_path)


@pytest.mark.parametrize("reader", [whole, streamed])
def test_shards_must_agree_on_their_dimension(tmp_path, reader):
    np.save(tmp_path / "0.npy", np.ones((2, 3)))
    np.save(tmp_path / "1.npy", np.ones((2, 4)))
    with pytest.raises(InvalidInput, match=r"1\.npy: its vectors have dimension 4.*0\.npy have 3"):
        reader(tmp_path, ReadOptions(skip_invalid=True))


def test_shards_are_read_through_a_chained_url(tmp_path, read):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for name in ("10", "9"):
            archive.writestr(f"parts/{name}.csv", f"id,x,y\n{name},1,2\n")
    assert read(f"zip://parts/*.csv::{tmp_path}/all.zip")[0] == [9, 10]


def test_a_mixed_folder_or_missing_file_is_refused(tmp_path):
    save(tmp_path, "a.npy")
    save(tmp_path, "a.csv")
    with pytest.raises(InvalidInput, match=r"holds \.csv and \.npy files"):
        list_shards(tmp_path)
    for source in (tmp_path / "b.npy", tmp_path / "*.jsonl", "memory://nowhere.npy"):
        with pytest.raises(InvalidInput, match="no such file"):
            list_shards(source)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Every format in a folder, and Python's own server, which takes no range requests."""

    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    folder = tmp_path_factory.mktemp("served")
    for name in FORMATS:
        save(folder, name)
    (folder / "parts").mkdir()
    for number, part in zip((2, 10), np.split(VECTORS, 2), strict=True):
        np.save(folder / "parts" / f"{number}.npy", part)
    memory = fsspec.filesystem("memory")
    memory.put(str(folder), "/served", recursive=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {"http": f"http://127.0.0.1:{server.server_port}", "memory": "memory://served"}
        server.shutdown()
    memory.rm("/served", recursive=True)


@pytest.mark.parametrize("protocol", ["http", "memory"])
def test_every_format_is_read_from_a_url(served, protocol):
    for name in FORMATS:
        table = read_vectors(f"{served[protocol]}/{name}")
        assert np.array_equal(table.vectors, VECTORS), name
        assert table.ids == (IDS if name in NAMED else None), name


@pytest.mark.parametrize("protocol", ["http", "memory"])
@pytest.mark.parametrize("shards", ["parts/", "parts/*.npy"])
def test_shards_are_read_from_a_url(served, read, protocol, shards):
    assert np.array_equal(read(f"{served[protocol]}/{shards}")[1], VECTORS)


@pytest.mark.parametrize("name", ["gone.npy", "gone.csv"])
def test_an_error_does_not_show_a_urls_credentials(served, name):
    url = served["http"].replace("://", "://user:hunter2@")
    with pytest.raises(InvalidInput, match=name) as refusal:
        read_vectors(f"{url}/{name}?signature=hunter2")
    assert "hunter2" not in str(refusal.value)
