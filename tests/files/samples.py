"""One small corpus, saved in every format by the tool that users would save it with."""

import base64
import bz2
import gzip
import json
import lzma
import zipfile

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
from safetensors.numpy import save_file

VECTORS = np.random.default_rng(0).normal(size=(30, 12)).astype(np.float32)
IDS = ["007", *(f"doc-{row}" for row in range(1, 30))]


def write(folder, name, content):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def vecs(matrix):
    return b"".join(np.int32(len(row)).tobytes() + row.tobytes() for row in matrix)


def big_ann(matrix):
    return np.array(matrix.shape, "<u4").tobytes() + matrix.tobytes()


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def records(vectors, ids):
    return [{"id": i, "vector": v} for i, v in zip(ids, vectors.tolist(), strict=True)]


def frame(vectors, ids):
    return pd.DataFrame(records(vectors, ids))


def wide(vectors, ids):
    return pd.DataFrame(vectors.astype(float), pd.Index(ids, name="id"))


def hdf5(path, attrs=(), compression=None, **arrays):
    with h5py.File(path, "w") as store:
        store.attrs.update(attrs)
        for name, values in arrays.items():
            store.create_dataset(name, data=values, compression=compression)


def response(vectors, encode=np.ndarray.tolist):
    data = [
        {"object": "embedding", "index": row, "embedding": encode(vector)}
        for row, vector in enumerate(vectors)
    ]
    return {"object": "list", "data": data[::-1], "model": "m", "usage": {"total_tokens": 3}}


def as_base64(vector):
    return base64.b64encode(vector.tobytes()).decode()


def batch_output(vectors, ids):
    return json_lines(
        {
            "id": f"batch_req_{i}",
            "custom_id": i,
            "response": {"status_code": 200, "body": response(vector[None], as_base64)},
            "error": None,
        }
        for i, vector in zip(ids, vectors, strict=True)
    )


def words(vectors, ids):
    rows = zip(ids, vectors.tolist(), strict=True)
    return "".join(f"{word} {' '.join(map(repr, row))} \n" for word, row in rows)


def fixed_size_table(vectors, ids):
    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    return pa.table({"ID": ids, "Embedding": column})


def arrow_stream(path, vectors, ids):
    table = fixed_size_table(vectors, ids)
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table, max_chunksize=7)


def zipped(path, vectors, ids):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("words.txt", words(vectors, ids))


def text(make, compress=bytes):
    return lambda path, *data: path.write_bytes(compress(make(*data).encode()))


def lines(vectors, ids):
    return json_lines(records(vectors, ids))


NUMBERED = {
    "a.npy": lambda p, v, _: np.save(p, v),
    "column-major.npy": lambda p, v, _: np.save(p, np.asfortranarray(v)),
    "big-endian.npy": lambda p, v, _: np.save(p, v.astype(">f4")),
    "lone.npz": lambda p, v, _: np.savez(p, v),
    "A.FVECS": lambda p, v, _: p.write_bytes(vecs(v)),
    "a.fbin": lambda p, v, _: p.write_bytes(big_ann(v)),
    "a.hdf5": lambda p, v, _: hdf5(p, train=v, test=v[:2]),
    "gzip.h5": lambda p, v, _: hdf5(p, compression="gzip", anything=v),
    "a.safetensors": lambda p, v, _: save_file({"weight": v}, p, {"format": "np"}),
    "bare.json": text(lambda v, _: json.dumps(v.tolist(), indent=1)),
    "bare.jsonl": text(lambda v, _: json_lines(v.tolist())),
    "openai.json": text(lambda v, _: json.dumps(response(v), indent=2)),
    "openai-base64.json": text(lambda v, _: json.dumps(response(v, as_base64))),
    "openai.jsonl": text(lambda v, _: json_lines([response(v[:9]), response(v[9:])])),
    "cohere.json": text(lambda v, _: json.dumps({"id": "request", "embeddings": v.tolist()})),
    "savetxt.txt": lambda p, v, _: np.savetxt(p, v, header="my vectors"),
    "savetxt.csv": lambda p, v, _: np.savetxt(p, v, delimiter=","),
    "projector.tsv": lambda p, v, _: np.savetxt(p, v, delimiter="\t"),
    "pandas.csv": lambda p, v, _: pd.DataFrame(v.astype(float)).to_csv(p),
    "pandas-no-index.csv": lambda p, v, _: pd.DataFrame(v.astype(float)).to_csv(p, index=False),
    "series.csv": lambda p, v, _: pd.Series(v.tolist()).to_csv(p),
    "spaces.csv": lambda p, v, _: np.savetxt(p, v),
    "commas.txt": lambda p, v, _: np.savetxt(p, v, delimiter=", "),
    "comments.txt": lambda p, v, _: np.savetxt(p, v, header="shape 30 12", footer="rows: 30"),
    "no-ids.parquet": lambda p, v, _: pd.DataFrame({"emb": list(v)}).to_parquet(p),
}
NAMED = {
    "a.npz": lambda p, v, i: np.savez_compressed(p, embeddings=v, ids=i),
    "ids.hdf5": lambda p, v, i: hdf5(p, vectors=v, ids=i),
    "group.hdf5": lambda p, v, i: hdf5(p, **{"data/vectors": v, "data/ids": i}),
    "column-of-ids.npz": lambda p, v, i: np.savez(p, vectors=v, ids=np.c_[i]),
    "reset.parquet": lambda p, v, i: pd.DataFrame({"emb": list(v)}, i).reset_index().to_parquet(p),
    "beside.json": text(lambda v, i: json.dumps({"corpus": v.tolist(), "corpus_ids": i})),
    "spaces.txt": lambda p, v, i: wide(v, i).to_csv(p, sep=" "),
    "a.parquet": lambda p, v, i: frame(v, i).to_parquet(p, row_group_size=8),
    "fixed.parquet": lambda p, v, i: pq.write_table(fixed_size_table(v, i), p),
    "wide.parquet": lambda p, v, i: wide(v, i).rename(columns="d{}".format).to_parquet(p),
    "text.parquet": lambda p, v, i: frame(v, i).astype(str).to_parquet(p),
    "a.feather": lambda p, v, i: frame(v, i).to_feather(p),
    "stream.arrow": arrow_stream,
    "records.json": text(lambda v, i: json.dumps(records(v, i))),
    "envelope.json": text(lambda v, i: json.dumps({"model": "m", "items": records(v, i)})),
    "map.json": text(lambda v, i: json.dumps(dict(zip(i, v.tolist(), strict=True)))),
    "pairs.json": text(lambda v, i: json.dumps(list(zip(i, v.tolist(), strict=True)))),
    "chroma.json": text(lambda v, i: json.dumps({"ids": i, "embeddings": v.tolist()})),
    "columns.json": text(lambda v, i: json.dumps(frame(v, i).to_dict())),
    "split.json": text(lambda v, i: json.dumps(frame(v, i).to_dict("split"))),
    "lines.json": text(lines),
    "a.jsonl": text(lines),
    "array.jsonl": text(lambda v, i: json.dumps(records(v, i), indent=1)),
    "batch.jsonl": text(batch_output),
    "a.JSONL.GZ": text(lines, gzip.compress),
    "a.jsonl.zst": text(lines, lambda data: pa.compress(data, "zstd", asbytes=True)),
    "a.ndjson.xz": text(lines, lzma.compress),
    "a.csv": lambda p, v, i: frame(v, i).to_csv(p),
    "a.tsv.bz2": text(lambda v, i: frame(v, i).to_csv(sep="\t", index=False), bz2.compress),
    "wide.csv": lambda p, v, i: wide(v, i).to_csv(p),
    "index.csv": lambda p, v, i: wide(v, i).rename_axis(None).to_csv(p),
    "headerless.csv": lambda p, v, i: wide(v, i).to_csv(p, header=False),
    "german.csv": lambda p, v, i: wide(v, i).to_csv(p, sep=";", decimal=","),
    "excel.txt": lambda p, v, i: wide(v, i).to_csv(p, sep="\t", encoding="utf-16"),
    "glove.txt": text(words),
    "glove.txt.zip": zipped,
    "word2vec.vec": text(lambda v, i: f"{len(v)} {v.shape[1]}\n{words(v, i)}"),
}
FORMATS = NUMBERED | NAMED


def save(folder, name, vectors=VECTORS, ids=IDS):
    FORMATS[name](folder / name, vectors, ids)
    return folder / name
