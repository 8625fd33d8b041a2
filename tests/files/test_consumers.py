"""What `search -o` writes, loaded by the tools that it is written for."""

import csv

import duckdb
import h5py
import numpy as np
import pandas as pd
import pytest
import pytrec_eval
from faiss.contrib.vecs_io import ivecs_mmap, ivecs_read

from rankproof import Index
from rankproof.files import VectorTable, read_results, read_vectors, write_results
from tests.files.samples import IDS, VECTORS

QUERIES = VectorTable(VECTORS[:3] + 1)
NUMBER_LIKE = ["007", "1e5", "1-2", "12345678901234567", "1.50", "TRUE", "2024-01-01", 'é,"x"']
FORMULA_LIKE = ["=1+1", "+x", "-x", "@x", "'=x", "{=1}", "<r><t>x</t></r>", "http://a.b", "a\nb"]


def search(ids=None, metric="cosine", vectors=VECTORS, **options):
    return Index(vectors[: len(ids or IDS)], ids, metric).search_many(
        QUERIES.vectors, 12, **options
    )


def rows_of(results):
    return [(query, *hit) for query, hits in zip("abc", results, strict=True) for hit in hits]


@pytest.mark.parametrize("metric", ["cosine", "dot", "l2"])
@pytest.mark.parametrize("scale", [1, 1e-60, 1e60])
@pytest.mark.parametrize("buckets", [None, 3])
def test_trec_eval_sees_every_hit_at_its_rank(tmp_path, metric, scale, buckets):
    vectors = np.repeat(VECTORS[:10].astype(float), 3, axis=0) * scale
    vectors[::3, 0] *= 1 + 1e-12  # Ties, and scores that only float64 tells apart.
    results = search(IDS, metric, vectors, buckets=buckets if metric == "cosine" else None)
    write_results(tmp_path / "a.trec", list("abc"), results, metric=metric)
    run = pytrec_eval.parse_run((tmp_path / "a.trec").read_text().splitlines())
    for query, hits in zip("abc", results, strict=True):
        for rank, (item, _) in enumerate(hits, 1):
            judge = pytrec_eval.RelevanceEvaluator({query: {item: 1}}, {"recip_rank"})
            assert judge.evaluate(run)[query]["recip_rank"] == 1 / rank
    assert read_results(tmp_path / "a.trec") == dict(zip("abc", results, strict=True))


def test_trec_eval_takes_qrels_as_the_truth(tmp_path):
    results = search(IDS)
    write_results(tmp_path / "a.qrels", list("abc"), results)
    qrels = pytrec_eval.parse_qrel((tmp_path / "a.qrels").read_text().splitlines())
    judge = pytrec_eval.RelevanceEvaluator(qrels, {"set_recall"})
    assert judge.evaluate({"b": dict(results[1][:9])})["b"]["set_recall"] == 0.75


def test_faiss_and_big_ann_load_the_matrices(tmp_path):
    results = search(metric="l2", threshold=5.5)
    width = results.ids.shape[1]
    assert results.counts.min() < width
    for name in ("a.ivecs", "a.ibin"):
        write_results(tmp_path / name, None, results, metric="l2")
    for load in (ivecs_read, ivecs_mmap):
        assert np.array_equal(load(str(tmp_path / "a.ivecs")), results.ids)
    assert np.fromfile(tmp_path / "a.ibin", "<u4", 2).tolist() == [3, width]
    ids, distances = np.fromfile(tmp_path / "a.ibin", "<i4", offset=8).reshape(2, 3, width)
    assert np.array_equal(ids, results.ids)
    squares = np.float32(results.scores[ids >= 0] ** 2)
    assert np.array_equal(distances.view("<f4")[ids >= 0], squares)


def test_hdf5_is_a_whole_ann_benchmarks_data_set(tmp_path):
    blocks = [VectorTable(VECTORS[:10]), VectorTable(VECTORS[10:].astype(float), start=10)]
    write_results(tmp_path / "a.hdf5", None, search(), queries=QUERIES, corpus=blocks)
    with h5py.File(tmp_path / "a.hdf5") as store:
        assert (store.attrs["distance"], store.attrs["dimension"]) == ("angular", 12)
        train, test, neighbours = store["train"][:], store["test"][:], store["neighbors"][:]
        distances = store["distances"][:]
    assert (neighbours.dtype, distances.dtype) == ("i4", "f4")
    near, query = train[neighbours[1]], test[1].astype(float)
    cosines = near @ query / np.linalg.norm(near, axis=1) / np.linalg.norm(query)
    assert np.array_equal(distances[1], np.float32(1 - cosines))
    assert np.array_equal(read_vectors(tmp_path / "a.hdf5").vectors, VECTORS)


def test_ann_benchmarks_can_subtract_vectors_that_were_bytes(tmp_path):
    table = VectorTable(np.array([[0, 0], [120, 160]], np.uint8))
    results = Index(table.vectors, metric="l2").search_many(table.vectors, 2)
    write_results(tmp_path / "a.h5", None, results, metric="l2", queries=table, corpus=[table])
    with h5py.File(tmp_path / "a.h5") as store:
        apart = np.sum((store["test"][0] - store["train"][1]) ** 2) ** 0.5
        assert apart == store["distances"][0, 1] == 200


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet"])
def test_pandas_and_duckdb_load_the_tables(tmp_path, suffix):
    path, results = tmp_path / f"a.{suffix}", search(NUMBER_LIKE)
    write_results(path, list("abc"), results)
    assert duckdb.sql(f"from '{path}'").fetchall() == rows_of(results)
    if suffix == "parquet":
        frame = pd.read_parquet(path)
    elif suffix == "jsonl":
        frame = pd.read_json(path, lines=True, precise_float=True)
    else:
        separator = "," if suffix == "csv" else "\t"
        frame = pd.read_csv(path, sep=separator)
    assert list(frame.itertuples(index=False, name=None)) == rows_of(results)


def test_a_spreadsheet_runs_no_id_of_a_csv_file(tmp_path):
    write_results(tmp_path / "a.csv", ["=q", "b", "c"], search(FORMULA_LIKE))
    with (tmp_path / "a.csv").open(newline="", encoding="utf-8") as file:
        cells = [cell for row in csv.reader(file) for cell in row[:2]]
    assert "'=1+1" in cells
    assert not any(cell.startswith(tuple("=+-@")) for cell in cells)


@pytest.mark.parametrize("ids", [NUMBER_LIKE, FORMULA_LIKE, [7, 2**62 + 1]])
def test_a_workbook_holds_every_id_as_text(tmp_path, ids):
    results = search(ids)
    write_results(tmp_path / "a.xlsx", list("abc"), results)
    sheet = pd.read_excel(tmp_path / "a.xlsx", engine="calamine", header=None, dtype=object)
    header, *rows = sheet.values.tolist()
    assert header == ["query_id", "id", "score"]
    assert rows == [[query, str(i), float(f"{score:.16g}")] for query, i, score in rows_of(results)]
