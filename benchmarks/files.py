"""Reading each format, against the fastest other way to get the same matrix.

rankproof also validates every vector and id. The peers do neither.
"""

import argparse
import base64
import tempfile
import time
from functools import partial
from pathlib import Path

import h5py
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.feather
import pyarrow.json
import pyarrow.parquet as pq
from faiss.contrib.vecs_io import fvecs_read
from safetensors.numpy import load_file, save_file

from rankproof.files import read_vectors, stream_vectors

DIM = 384


def matrix(column):
    return pc.list_flatten(column).to_numpy().reshape(-1, DIM)


def from_table(table):
    return table["id"].to_pylist(), matrix(table["vector"])


def from_columns(table):
    columns = [column.to_numpy() for column in table.columns[1:]]
    return table.column(0).to_pylist(), np.ascontiguousarray(np.array(columns).T)


def arrow_cells(path):
    table = pyarrow.csv.read_csv(path)
    cells = pc.split_pattern(pc.ascii_trim(table["vector"], "[]"), ",")
    return table["id"].to_pylist(), matrix(cells.cast(pa.list_(pa.float64())))


def arrow_words(path):
    names = pyarrow.csv.ReadOptions(autogenerate_column_names=True)
    spaces = pyarrow.csv.ParseOptions(delimiter=" ", quote_char=False)
    return from_columns(pyarrow.csv.read_csv(path, names, spaces))


def arrow_base64(path):
    table = pyarrow.json.read_json(path)
    data = b"".join(map(base64.b64decode, table["vector"].to_pylist()))
    return table["id"].to_pylist(), np.frombuffer(data, "<f4").reshape(-1, DIM)


def msgspec_json(path):
    rows = msgspec.json.decode(path.read_bytes())
    return [row["id"] for row in rows], np.array([row["vector"] for row in rows])


def h5py_train(path):
    with h5py.File(path) as store:
        return None, store["train"][:]


PEERS = {
    "a.npy": ("NumPy", lambda path: (None, np.load(path))),
    "a.npz": ("NumPy", lambda path: (None, np.load(path)["vectors"])),
    "a.fvecs": ("Faiss", lambda path: (None, fvecs_read(str(path)))),
    "a.fbin": ("NumPy", lambda path: (None, np.fromfile(path, "<f4", offset=8).reshape(-1, DIM))),
    "a.hdf5": ("h5py", h5py_train),
    "a.safetensors": ("safetensors", lambda path: (None, load_file(path)["vectors"])),
    "a.parquet": ("PyArrow", lambda path: from_table(pq.read_table(path))),
    "groups.parquet": ("PyArrow", lambda path: from_table(pq.read_table(path))),
    "a.arrow": ("PyArrow", lambda path: from_table(pyarrow.feather.read_table(path))),
    "a.jsonl": ("PyArrow", lambda path: from_table(pyarrow.json.read_json(path))),
    "base64.jsonl": ("PyArrow", arrow_base64),
    "a.json": ("msgspec", msgspec_json),
    "cells.csv": ("PyArrow", arrow_cells),
    "columns.csv": ("PyArrow", lambda path: from_columns(pyarrow.csv.read_csv(path))),
    "glove.txt": ("PyArrow", arrow_words),
}


def write_binary(folder, vectors, ids):
    np.save(folder / "a.npy", vectors)
    np.savez(folder / "a.npz", vectors=vectors)
    np.insert(vectors.view("<i4"), 0, DIM, axis=1).tofile(folder / "a.fvecs")
    (folder / "a.fbin").write_bytes(np.array(vectors.shape, "<u4").tobytes() + vectors.tobytes())
    with h5py.File(folder / "a.hdf5", "w") as store:
        store["train"] = vectors
    save_file({"vectors": vectors}, folder / "a.safetensors")
    lists = pa.FixedSizeListArray.from_arrays(vectors.ravel(), DIM).cast(pa.list_(pa.float32()))
    table = pa.table({"id": ids, "vector": lists})
    pq.write_table(table, folder / "a.parquet")
    pq.write_table(table, folder / "groups.parquet", row_group_size=10_000)
    pyarrow.feather.write_feather(table, folder / "a.arrow", compression="uncompressed")


def write_text(folder, vectors, ids):
    cells = [msgspec.json.encode(row).decode() for row in vectors.tolist()]
    rows = list(zip(ids, cells, strict=True))
    objects = [f'{{"id": "{item}", "vector": {cell}}}' for item, cell in rows]
    packed = (base64.b64encode(row).decode() for row in vectors)
    header = ",".join(["id", *(f"d{number}" for number in range(DIM))])
    files = {
        "a.jsonl": objects,
        "a.json": ["[", ",\n".join(objects), "]"],
        "base64.jsonl": [
            f'{{"id": "{i}", "vector": "{v}"}}' for i, v in zip(ids, packed, strict=True)
        ],
        "cells.csv": ["id,vector", *(f'{item},"{cell}"' for item, cell in rows)],
        "columns.csv": [header, *(f"{item},{cell[1:-1]}" for item, cell in rows)],
        "glove.txt": [f"{item} {cell[1:-1].replace(',', ' ')}" for item, cell in rows],
    }
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines) + "\n")


def streamed(path):
    return sum(map(len, stream_vectors(path)))


def fastest(calls, clock, rounds=3):
    """The least time of each call, taken in turns."""
    best = [np.inf] * len(calls)
    for _ in range(rounds):
        for position, call in enumerate(calls):
            start = clock()
            call()
            best[position] = min(best[position], clock() - start)
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", default=list(PEERS))
    parser.add_argument("--rows", type=int, default=200_000, help="a tenth as many for text")
    parser.add_argument("--cpu", action="store_true", help="time the processor, not the clock")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu else time.perf_counter
    vectors = np.random.default_rng(0).standard_normal((arguments.rows, DIM), np.float32)
    ids = [f"doc-{row}" for row in range(len(vectors))]
    print("| File | Rows | Peer | Peer (s) | Whole (s) | Streamed (s) | Whole ÷ peer |")
    print("|---|--:|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        folder, few = Path(name), len(vectors) // 10
        write_binary(folder, vectors, ids)
        write_text(folder, vectors[:few], ids[:few])
        for file in arguments.files:
            (peer, read), path = PEERS[file], folder / file
            expected = read(path)[1]
            if not np.array_equal(read_vectors(path).vectors, expected):
                raise SystemExit(f"{file}: rankproof and {peer} disagree.")
            calls = [partial(call, path) for call in (read, read_vectors, streamed)]
            theirs, whole, blocks = fastest(calls, clock)
            print(
                f"| {file} | {len(expected):,} | {peer} | {theirs:.3f} | {whole:.3f} "
                f"| {blocks:.3f} | {whole / theirs:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
