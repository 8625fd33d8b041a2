"""Reading files, against the fastest other way to get the same ids and matrix, or the same hits.

rankproof also validates every vector and id. The peers do neither.
"""

import argparse
import base64
import os
import tempfile
import time
from functools import partial
from itertools import pairwise, product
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

from rankproof.files import read_results, read_vectors, stream_vectors

DIM = 384
DIMS = (2, 8, 64, 384, 4096)
COLUMNS = ("text ids", "integer ids", "text ids, metadata")
BINARY_BYTES, TEXT_BYTES = 128 << 20, 32 << 20
SPACES = pyarrow.csv.ParseOptions(delimiter=" ", quote_char=False)


def from_table(table):
    return table["id"].to_pylist(), pc.list_flatten(table["vector"]).to_numpy()


def from_columns(table):
    columns = [column.to_numpy() for column in table.columns[1:]]
    return table.column(0).to_pylist(), np.ascontiguousarray(np.array(columns).T)


def from_base64(table):
    data = b"".join(map(base64.b64decode, table["vector"].to_pylist()))
    return table["id"].to_pylist(), np.frombuffer(data, "<f4")


def from_cells(table):
    cells = pc.split_pattern(pc.ascii_trim(table["vector"], "[]"), ",")
    return from_table(table.set_column(1, "vector", cells.cast(pa.list_(pa.float64()))))


def from_records(rows):
    return [row["id"] for row in rows], np.array([row["vector"] for row in rows])


def from_hits(table):
    """Relies on the rows being grouped and in rank order, which rankproof doesn't."""
    runs = pc.run_end_encode(table["query_id"].combine_chunks())
    pairs = list(zip(table["id"].to_pylist(), table["score"].to_numpy().tolist(), strict=True))
    spans = zip(runs.values.to_pylist(), pairwise([0, *runs.run_ends.to_pylist()]), strict=True)
    return {query: pairs[start:end] for query, (start, end) in spans}


def unnamed(matrix):
    return None, matrix


def h5py_train(path):
    with h5py.File(path) as store:
        return store["train"][:]


def spaced(names, path):
    reading = pyarrow.csv.ReadOptions(column_names=names, autogenerate_column_names=not names)
    return pyarrow.csv.read_csv(path, reading, SPACES)


def write_lines(path, table):
    path.write_bytes(msgspec.json.Encoder().encode_lines(table.to_pylist()))


def write_base64(path, table):
    rows = from_table(table)[1].reshape(len(table), -1)
    write_lines(path, table.set_column(1, "vector", [[base64.b64encode(r).decode() for r in rows]]))


def write_text(header, line, path, table):
    """`line` makes a row's text from its id and its numbers with commas between them."""
    rows = zip(table["id"].to_pylist(), table["vector"].to_pylist(), strict=True)
    lines = (line(item, msgspec.json.encode(vector)[1:-1].decode()) for item, vector in rows)
    path.write_text("\n".join([*header, *lines]) + "\n")


def write_hdf5(path, vectors):
    with h5py.File(path, "w") as store:
        store["train"] = vectors


def write_trec(path, table):
    rows = enumerate(zip(*table.to_pydict().values(), strict=True))
    path.write_text("".join(f"{q} Q0 {i} {n % 100 + 1} {s} run\n" for n, (q, i, s) in rows))


def of_matrix(write):
    return lambda path, table: write(path, from_table(table)[1].reshape(len(table), -1))


def to_path(write, **options):
    return lambda path, table: write(table, path, **options)


# For each file: how it is written, the peer, its read, and what makes the same result of that.
SWEPT = {
    "a.parquet": (to_path(pq.write_table), "PyArrow", pq.read_table, from_table),
    "a.jsonl": (write_lines, "PyArrow", pyarrow.json.read_json, from_table),
    "base64.jsonl": (write_base64, "PyArrow", pyarrow.json.read_json, from_base64),
}
OTHERS = {
    "groups.parquet": (
        to_path(pq.write_table, row_group_size=10_000), "PyArrow", pq.read_table, from_table,
    ),
    "a.arrow": (
        to_path(pyarrow.feather.write_feather, compression="uncompressed"),
        "PyArrow", pyarrow.feather.read_table, from_table,
    ),
    "a.npy": (of_matrix(np.save), "NumPy", np.load, unnamed),
    "a.npz": (of_matrix(np.savez), "NumPy", lambda path: np.load(path)["arr_0"], unnamed),
    "a.fvecs": (
        of_matrix(lambda path, v: np.insert(v.view("<i4"), 0, DIM, axis=1).tofile(path)),
        "Faiss", lambda path: fvecs_read(str(path)), unnamed,
    ),
    "a.fbin": (
        of_matrix(lambda path, v: path.write_bytes(np.uint32(v.shape).tobytes() + v.tobytes())),
        "NumPy", partial(np.fromfile, dtype="<f4", offset=8), unnamed,
    ),
    "a.hdf5": (of_matrix(write_hdf5), "h5py", h5py_train, unnamed),
    "a.safetensors": (
        of_matrix(lambda path, v: save_file({"v": v}, path)),
        "safetensors", lambda path: load_file(path)["v"], unnamed,
    ),
    "a.json": (
        lambda path, table: path.write_bytes(msgspec.json.encode(table.to_pylist())),
        "msgspec", lambda path: msgspec.json.decode(path.read_bytes()), from_records,
    ),
    "cells.csv": (
        partial(write_text, ["id,vector"], '{},"[{}]"'.format),
        "PyArrow", pyarrow.csv.read_csv, from_cells,
    ),
    "columns.csv": (
        partial(write_text, ["id" + "".join(f",d{n}" for n in range(DIM))], "{},{}".format),
        "PyArrow", pyarrow.csv.read_csv, from_columns,
    ),
    "glove.txt": (
        partial(write_text, [], lambda word, numbers: f"{word} {numbers.replace(',', ' ')}"),
        "PyArrow", partial(spaced, None), from_columns,
    ),
}  # fmt: skip
RESULTS = {
    "hits.parquet": (to_path(pq.write_table), "PyArrow", pq.read_table, from_hits),
    "hits.jsonl": (write_lines, "PyArrow", pyarrow.json.read_json, from_hits),
    "hits.csv": (to_path(pyarrow.csv.write_csv), "PyArrow", pyarrow.csv.read_csv, from_hits),
    "hits.trec": (
        write_trec, "PyArrow", partial(spaced, ["query_id", "Q0", "id", "rank", "score", "tag"]),
        from_hits,
    ),
}  # fmt: skip


def as_ids(numbers, columns):
    numbers = pa.array(numbers)
    texts = pc.binary_join_element_wise("doc", numbers.cast(pa.string()), "-")
    return texts if "text" in columns else numbers


def corpus(file, dim, columns, scale):
    is_text = file.endswith(("json", "jsonl", "csv", "txt"))
    row_bytes = 40 + (20 if is_text and "base64" not in file else 4) * dim
    rows = int(scale * min(1e6, (TEXT_BYTES if is_text else BINARY_BYTES) / row_bytes))
    random = np.random.default_rng(0)
    lists = pa.FixedSizeListArray.from_arrays(random.standard_normal(rows * dim, np.float32), dim)
    table = {"id": as_ids(np.arange(rows), columns), "vector": lists.cast(pa.list_(pa.float32()))}
    if "metadata" in columns:
        table["tenant"] = as_ids(random.integers(50, size=rows), "text")
        table["year"], table["price"] = random.integers(1990, 2030, rows), random.random(rows)
    return pa.table(table)


def hits(columns, scale):
    random, rows = np.random.default_rng(0), int(scale * 1e6)
    ids = {"query_id": np.arange(rows) // 100, "id": random.integers(10**7, size=rows)}
    ids = {name: as_ids(numbers, columns) for name, numbers in ids.items()}
    return pa.table(ids | {"score": random.random(rows)})


def fastest(calls, clock, rounds=3):
    """The least time of each call, taken in turns."""
    best = [np.inf] * len(calls)
    for _, (position, call) in product(range(rounds), enumerate(calls)):
        start = clock()
        call()
        best[position] = min(best[position], clock() - start)
    return best


def measure(path, dim, columns, scale, clock):
    write, peer, read, finish = (SWEPT | OTHERS | RESULTS)[path.name]
    table = corpus(path.name, dim, columns, scale) if dim else hits(columns, scale)
    write(path, table)
    calls = [partial(read, path), lambda: finish(read(path))]
    if dim:
        (ids, numbers), ours = calls[1](), read_vectors(path)
        agree = ours.ids == ids and np.array_equal(ours.vectors.ravel(), numbers.ravel())
        calls += [partial(read_vectors, path), lambda: sum(map(len, stream_vectors(path)))]
        del ids, numbers, ours
    else:
        agree = read_results(path) == calls[1]()
        calls.append(partial(read_results, path))
    if not agree:
        raise SystemExit(f"{path.name}: rankproof and {peer} disagree.")
    bare, theirs, *mine = fastest(calls, clock)
    path.unlink()
    streamed = f"{mine[1] / theirs:.2f}" if dim else ""
    return (
        f"| {path.name} | {len(table):,} | {dim or ''} | {'' if finish is unnamed else columns} "
        f"| {peer} | {bare:.3f} | {theirs:.3f} | {mine[0]:.3f} | {mine[0] / theirs:.2f} "
        f"| {streamed} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", default=[*SWEPT, *OTHERS, *RESULTS])
    parser.add_argument("--dims", type=int, nargs="+", default=DIMS)
    parser.add_argument("--scale", type=float, default=1, help="of the number of rows")
    parser.add_argument("--cpu", action="store_true", help="time the processor, not the clock")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu else time.perf_counter
    pa.set_cpu_count(os.cpu_count())  # Whatever OMP_NUM_THREADS says.
    cases = [
        *product(SWEPT, arguments.dims, COLUMNS),
        *product(OTHERS, [DIM], COLUMNS[:1]),
        *product(RESULTS, [0], COLUMNS[:2]),
    ]
    print(
        "| File | Rows | Dimension | Columns | Peer | Peer's read (s) | To the same result (s) "
        "| rankproof (s) | Ratio | Ratio, streamed |\n|---|--:|--:|---|---|--:|--:|--:|--:|--:|"
    )
    with tempfile.TemporaryDirectory() as folder:
        for file, dim, columns in cases:
            if file in arguments.files:
                print(measure(Path(folder, file), dim, columns, arguments.scale, clock), flush=True)


if __name__ == "__main__":
    main()
