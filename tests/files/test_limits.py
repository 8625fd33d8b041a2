"""Damaged and oversized files are refused, and streaming stays small, under a cap on memory."""

import gzip
import io
import json
import os
import pickle
import struct
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rankproof import InvalidInput
from rankproof.files import read_results, read_vectors
from tests.files.samples import FORMATS, VECTORS, big_ann, fixed_size_table, hdf5, save, vecs, write

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's memory accounting")

REFUSE_ALL = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
from rankproof import InvalidInput
from rankproof.files import read_vectors
for path in sys.argv[1:]:
    try:
        print(json.dumps(f"read {len(read_vectors(path))} rows"))
    except InvalidInput as error:
        print(json.dumps(str(error)))
"""
STREAM = """
import re, sys
from rankproof.files import stream_vectors
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
sum(map(len, stream_vectors(sys.argv[1])))
before = peak()
print(sum(map(len, stream_vectors(sys.argv[2], block_bytes=4 << 20))), peak() - before)
"""


def run(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


def npy_header(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        file, {"descr": "<f4", "fortran_order": False, "shape": shape}
    )
    return file.getvalue()


def oversized(folder):
    """Write the files, and return what each one's refusal must say."""
    entry = {"dtype": "F32", "shape": [10**9, 100], "data_offsets": [0, 4 * 10**11]}
    tensors = json.dumps({"e": entry}).encode()
    spaces = gzip.compress(b" " * (1 << 24), 1)
    files = {
        "a.npy": (npy_header((10**9, 100)), "header promises"),
        "a.fbin": (struct.pack("<II", 2**32 - 1, 100), "header promises"),
        "a.fvecs": (struct.pack("<i", 2**31 - 1) + bytes(8), "header promises"),
        "a.safetensors": (struct.pack("<Q", len(tensors)) + tensors, "header promises"),
        "b.safetensors": (struct.pack("<Q", 2**60), "promises a header"),
        "a.vec": (b"1000000000 2\nword 1 2\n", "header promises"),
        "b.npy": (npy_header((1, 16_385)) + bytes(4 * 16_385), "above the limit of 16,384"),
        "a.jsonl": (json.dumps([1.5] * 16_385), "above the limit of 16,384"),
        "a.csv": (",".join(["1.5"] * 16_385), "above the limit of 16,384"),
        "b.csv": ("id,vector\na,[" + "1 " * 5_000_000 + "]", "limit of 16,384"),
        "c.csv": ("1," * 20_000_000, "limit"),
        "a.txt": ("a " + "1 " * 20_000_000, "limit"),
        "e.jsonl": ("[" + "[]," * 20_000_000 + "[]]", "limit"),
        "a.json": ("[" * 100_000, "nested more than 64"),
        "b.jsonl": ('{"vector": [1], "x": ' + "[" * 70 + "]" * 70 + "}", "nested more than 64"),
        "c.jsonl": ('{"vector": ' + "[" * 500 + "]" * 500 + "}", "flat list of numbers"),
        "d.jsonl.gz": (spaces * 200, "line is longer than the limit"),
        "b.json.gz": (spaces * 200, "limit"),
    }
    for name, (content, _) in files.items():
        write(folder, name, content)
    with zipfile.ZipFile(folder / "a.npz", "w") as archive:
        archive.writestr("a.npy", npy_header((10**9, 100)))
    for name, chunks in [("a.hdf5", None), ("b.hdf5", (10, 100))]:
        with h5py.File(folder / name, "w") as store:
            store.create_dataset("train", (10**9, 100), "f4", chunks=chunks)
    pq.write_table(pa.table({"vector": [np.ones(20_000)]}), folder / "a.parquet")
    promised = dict.fromkeys(["a.npz", "a.hdf5", "b.hdf5"], "header promises")
    return {name: said for name, (_, said) in files.items()} | promised | {"a.parquet": "16,384"}


@linux_only
def test_oversized_input_is_refused_within_a_gigabyte(tmp_path):
    expected = oversized(tmp_path)
    messages = run(REFUSE_ALL, *(tmp_path / name for name in expected)).splitlines()
    for (name, said), message in zip(expected.items(), map(json.loads, messages), strict=True):
        assert name in message and said in message, message
        assert len(message) < 500


@linux_only
@pytest.mark.parametrize("name", ["a.npy", "A.FVECS", "a.hdf5", "fixed.parquet", "big.arrow"])
def test_streaming_holds_only_a_few_blocks(tmp_path, name):
    vectors = np.tile(np.random.default_rng(0).random((1000, 500), np.float32), (100, 1))
    for folder, rows in [("small", 10), ("large", len(vectors))]:
        (tmp_path / folder).mkdir()
        if name == "big.arrow":  # One record batch, as Polars writes.
            table = fixed_size_table(vectors[:rows], range(rows))
            with pa.ipc.new_file(str(tmp_path / folder / name), table.schema) as writer:
                writer.write_table(table)
        else:
            save(tmp_path / folder, name, vectors[:rows], range(rows))
    rows, growth = map(int, run(STREAM, tmp_path / "small", tmp_path / "large").split())
    (tmp_path / "large" / name).unlink()
    assert rows == len(vectors)
    assert growth < vectors.nbytes / 2


class Trap:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return self.marker.touch, ()


def test_nothing_is_unpickled(tmp_path):
    trap = np.array([Trap(tmp_path / "sprung")])
    np.save(tmp_path / "a.npy", trap)
    np.savez(tmp_path / "a.npz", vectors=VECTORS[:1], ids=trap)
    write(tmp_path, "a.pkl", pickle.dumps(trap))
    for name in ("a.npy", "a.npz", "a.pkl"):
        with pytest.raises(InvalidInput, match=r"(?i)pickle.* never loaded"):
            read_vectors(tmp_path / name)
    np.savez(tmp_path / "b.npz", vectors=VECTORS[:1], notes=trap)
    assert len(read_vectors(tmp_path / "b.npz")) == 1
    assert not (tmp_path / "sprung").exists()


def test_hdf5_reads_no_other_file(tmp_path):
    other = write(tmp_path, "other", VECTORS.tobytes())
    with h5py.File(tmp_path / "a.h5", "w") as store:
        store.create_dataset(
            "train", VECTORS.shape, "f4", external=[(str(other), 0, VECTORS.nbytes)]
        )
    with pytest.raises(InvalidInput, match="in other files"):
        read_vectors(tmp_path / "a.h5")


def test_data_that_disagrees_with_its_header_is_refused(tmp_path):
    hdf5(tmp_path / "cube.h5", train=np.ones((2, 2, 2)))
    np.save(tmp_path / "complex.npy", VECTORS + 1j)
    write(tmp_path, "bytes.u8bin", big_ann(VECTORS))
    write(tmp_path, "ragged.fvecs", vecs([VECTORS[0, :3], VECTORS[0, :1], VECTORS[0, :1]]))
    messages = {"cube": "shape", "complex": "not numbers", "bytes": "more", "ragged": "row 1"}
    for path in tmp_path.iterdir():
        with pytest.raises(InvalidInput, match=messages[path.stem]):
            read_vectors(path)


@pytest.mark.parametrize("name", FORMATS)
def test_a_damaged_file_is_read_or_refused_by_name(tmp_path, name):
    original = save(tmp_path, name).read_bytes()
    random = np.random.default_rng(0)
    refused = 0
    for attempt in range(8):
        data = bytearray(original[: random.integers(len(original))] if attempt % 2 else original)
        if data and not name.endswith(("h5", "hdf5")):  # HDF5 itself can hang on such bytes.
            data[random.integers(min(len(data), 200))] = random.integers(128)
        for reader in (read_vectors, read_results):
            try:
                reader(write(tmp_path, name, bytes(data)))
            except InvalidInput as error:
                assert name in str(error)
                refused += reader is read_vectors
    assert refused
