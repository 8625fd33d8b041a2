import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from rankproof import InvalidInput
from rankproof.files import ReadOptions, read_queries, read_vectors, stream_vectors
from tests.files.samples import (
    FORMATS,
    IDS,
    NAMED,
    VECTORS,
    as_base64,
    big_ann,
    hdf5,
    json_lines,
    response,
    save,
    vecs,
    write,
)


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_vectors_whole_and_in_blocks(tmp_path, name):
    path = save(tmp_path, name)
    ids = IDS if name in NAMED else list(range(30))
    table = read_vectors(path)
    assert np.array_equal(table.vectors, VECTORS)
    assert table.ids == (IDS if name in NAMED else None)
    assert table.columns == {} or name.endswith(("openai.json", "base64.json"))
    blocks = list(stream_vectors(path, block_bytes=500))
    assert max(block.vectors.nbytes for block in blocks) <= 500
    assert np.array_equal(np.concatenate([block.vectors for block in blocks]), VECTORS)
    assert [item for block in blocks for item in block.id_list()] == ids


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize("name", FORMATS)
def test_a_bad_vector_is_named_or_skipped(tmp_path, name):
    vectors = VECTORS.copy()
    vectors[4, 2], vectors[20] = np.nan, 0
    path = save(tmp_path, name, vectors)
    with pytest.raises(InvalidInput, match=rf"{name}, row 4\b.*--skip-invalid") as refusal:
        read_vectors(path)
    assert ('(id "doc-4")' in str(refusal.value)) == (name in NAMED)
    reported = []
    table = read_vectors(path, ReadOptions(skip_invalid=True, on_skip=reported.append))
    ids = IDS if name in NAMED else list(range(30))
    assert [(row.row, row.id) for row in reported] == [(4, ids[4]), (20, ids[20])]
    assert table.ids == ids[:4] + ids[5:20] + ids[21:]
    assert np.array_equal(table.vectors, np.delete(VECTORS, [4, 20], axis=0))


@pytest.mark.parametrize(
    ("suffix", "dtype", "pack"),
    [
        ("ivecs", "i4", vecs),
        ("bvecs", "u1", vecs),
        ("u8bin", "u1", big_ann),
        ("i8bin", "i1", big_ann),
        ("ibin", "i4", big_ann),
    ],
)
def test_integer_formats_keep_their_type(tmp_path, suffix, dtype, pack):
    vectors = np.array([[1, 2, 200], [4, 5, 6]]).astype(dtype)
    table = read_vectors(write(tmp_path, f"a.{suffix}", pack(vectors)))
    assert table.vectors.dtype == dtype
    assert np.array_equal(table.vectors, vectors)


def test_bfloat16_is_widened_exactly(tmp_path):
    header = json.dumps({"e": {"dtype": "BF16", "shape": [1, 2], "data_offsets": [0, 4]}}).encode()
    content = len(header).to_bytes(8, "little") + header + bytes([0xC0, 0x3F, 0x49, 0xC0])
    table = read_vectors(write(tmp_path, "a.safetensors", content))
    assert table.vectors.tolist() == [[1.5, -3.140625]]


def test_a_data_set_gives_train_as_corpus_and_test_as_queries(tmp_path):
    hdf5(tmp_path / "a.hdf5", train=VECTORS, test=VECTORS[:2] + 1, ids=IDS, distances=VECTORS[:2])
    assert read_vectors(tmp_path / "a.hdf5").ids == IDS
    queries = read_queries(tmp_path / "a.hdf5")
    assert queries.ids is None
    assert np.array_equal(queries.vectors, VECTORS[:2] + 1)


def test_rival_arrays_need_the_option(tmp_path):
    np.savez(tmp_path / "a.npz", title=VECTORS, body=VECTORS + 1)
    with pytest.raises(InvalidInput, match=r'"title", "body".*--vector-column'):
        read_vectors(tmp_path / "a.npz")
    table = read_vectors(tmp_path / "a.npz", ReadOptions(vector_column="body"))
    assert np.array_equal(table.vectors, VECTORS + 1)


@pytest.mark.parametrize(
    "content", ["[1, 2]", '{"vector": [1, 2]}', '{"embedding": [1, 2], "text": "a"}', "[[1, 2]]"]
)
def test_one_query_needs_no_wrapping(tmp_path, content):
    assert read_queries(write(tmp_path, "q.json", content)).vectors.tolist() == [[1, 2]]


@pytest.mark.usefixtures("any_size")
def test_text_numbers_are_the_nearest_float64(tmp_path):
    values = [0.1, 5e-324, 1.7976931348623157e308, -0.0, 2.2250738585072011e-308]
    for name, content in [("a.jsonl", f"{values}"), ("a.csv", f'vector\n"{values}"')]:
        vectors = read_vectors(write(tmp_path, name, content)).vectors
        assert vectors.tobytes() == np.array(values).tobytes()


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize(
    "vector",
    [
        "null",
        "[]",
        "[1.5]",
        "[1.5, true]",
        "[1.5, null]",
        '[1.5, "12345678x"]',
        "[[1.5, 2.5]]",
        "{}",
    ],
)
def test_one_odd_json_vector_among_many_is_found(tmp_path, vector):
    cells = ["[1.5, 2.5]"] * 20 + [vector] + ["[1, 2.5]"] * 20
    path = write(tmp_path, "a.jsonl", "".join(f'{{"vector": {cell}}}\n' for cell in cells))
    assert [row.row for row in read_vectors(path, ReadOptions(skip_invalid=True)).skipped] == [20]


@pytest.mark.usefixtures("any_size")
def test_broken_json_is_refused_by_line(tmp_path):
    path = write(tmp_path, "a.jsonl", '{"vector": [1.5, 2]}\n\n' * 100 + '{"vector": [1.5, 2')
    with pytest.raises(InvalidInput, match="line 201, column 19: not valid JSON"):
        read_vectors(path, ReadOptions(skip_invalid=True))


@pytest.mark.usefixtures("any_size")
def test_declared_id_types_are_kept(tmp_path):
    rows = [{"id": item, "vector": [1]} for item in ("10", "2", "2024-01-01")]
    assert read_vectors(write(tmp_path, "a.jsonl", json_lines(rows[:2]))).ids == ["10", "2"]
    huge = [{"id": 2**70 + row, "vector": [1]} for row in range(2)]
    assert read_vectors(write(tmp_path, "b.jsonl", json_lines(huge))).ids == [2**70, 2**70 + 1]
    with pytest.raises(InvalidInput, match="all strings or all integers"):
        read_vectors(write(tmp_path, "c.jsonl", json_lines(rows + huge)))


@pytest.mark.usefixtures("any_size")
def test_json_lines_may_change_their_shape_late(tmp_path):
    rows = [{"id": f"2024-01-01T00:{n:02}:00", "vector": [n, 1], "price": 0.5} for n in range(60)]
    rows[30] |= {"vector": [0.1, 1], "tags": ["a"]}
    rows[59] |= {"price": 2**60 + 1}
    table = read_vectors(write(tmp_path, "a.jsonl", json_lines(rows)))
    assert table.ids == [row["id"] for row in rows]
    assert table.vectors.tolist() == [row["vector"] for row in rows]
    assert table.columns == {name: [row.get(name) for row in rows] for name in ("price", "tags")}
    rows[40]["vector"] = [2**60 + 1, 1]
    with pytest.raises(InvalidInput, match=r"row 40 .* no exact float64"):
        read_vectors(write(tmp_path, "a.jsonl", json_lines(rows)))


def test_base64_of_float64_is_not_read_as_twice_as_many_float32(tmp_path):
    for vectors in (np.tile(VECTORS, 4).astype(float), np.tile(VECTORS, 4).astype(float) / 300):
        path = write(tmp_path, "a.jsonl", json_lines({"vector": as_base64(v)} for v in vectors))
        with pytest.raises(InvalidInput, match="the base64 holds float64"):
            read_vectors(path)


def test_a_matrix_that_pandas_may_have_saved_by_column_is_not_transposed(tmp_path):
    pd.DataFrame([[1, 2, 3], [4, 5, 6]]).to_json(tmp_path / "a.json", orient="index")
    with pytest.raises(InvalidInput, match="could be ids or dimensions"):
        read_vectors(tmp_path / "a.json")
    table = read_vectors(tmp_path / "a.json", ReadOptions(vector_column="*"))
    assert (table.ids, table.vectors.tolist()) == ([0, 1], [[1, 2, 3], [4, 5, 6]])


def test_a_databases_numeric_ids_are_integers(tmp_path):
    pd.DataFrame({"id": [Decimal(10**20)], "vector": [[1.0]]}).to_parquet(tmp_path / "a.parquet")
    assert read_vectors(tmp_path / "a.parquet").ids == [10**20]


def test_a_repeated_json_key_is_a_repeated_id(tmp_path):
    with pytest.raises(InvalidInput, match='"a" is used twice'):
        read_vectors(write(tmp_path, "a.json", '{"a": [1, 2], "b": [3, 4], "a": [5, 6]}'))


def test_words_that_are_column_names_are_still_ids(tmp_path):
    content = '{"id": [1, 2], "vector": [3, 4], "data": [5, 6], "query": [7, 8]}'
    assert read_vectors(write(tmp_path, "a.json", content)).ids == ["id", "vector", "data", "query"]
    content = "id 1.5 2\n. . . 3 4\n# 5 6\n, 7 8\n\u00a0 9 1\n2024 2 3\n"
    table = read_vectors(write(tmp_path, "a.txt", content))
    assert table.ids == ["id", ". . .", "#", ",", "\u00a0", "2024"]
    assert table.vectors[1].tolist() == [3, 4]


def test_a_failed_request_in_batch_output_is_a_bad_row(tmp_path):
    rows = [
        {"custom_id": "a", "response": None, "error": {"code": "expired"}},
        {"custom_id": "b", "response": {"body": response(VECTORS[:2], as_base64)}},
    ]
    path = write(tmp_path, "a.jsonl", json_lines(rows))
    with pytest.raises(InvalidInput, match=r'row 0 \(id "a"\): the vector is missing'):
        read_vectors(path)
    assert read_vectors(path, ReadOptions(skip_invalid=True)).ids == ["b:0", "b:1"]


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_metadata_and_filters_are_the_same_in_every_table(tmp_path, suffix):
    columns = {
        "tenant": ["a", "12"],
        "year": [2020, 2021],
        "price": [1.5, None],
        "new": [True, False],
        "content_hash": ["123", "456"],
        "filter": [{"tenant": "a"}, {"year": 2020}],
    }
    frame = pd.DataFrame({"id": ["a", "b"], "vector": [[1.0], [2.0]], **columns})
    path = tmp_path / f"a.{suffix}"
    if suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{suffix}")(path)
    assert read_queries(path).columns == columns


def test_a_metadata_object_becomes_columns(tmp_path):
    rows = [{"id": "a", "values": [1], "metadata": {"tenant": "x"}}, {"id": "b", "values": [2]}]
    assert read_vectors(write(tmp_path, "a.jsonl", json_lines(rows))).columns == {
        "tenant": ["x", None]
    }


def test_a_pandas_index_gives_the_same_ids_in_parquet_and_csv(tmp_path):
    frame = pd.DataFrame({"vector": VECTORS.tolist()})
    for part, ids in [(frame[10:14], [10, 11, 12, 13]), (frame.iloc[[0, 1, 5]], [0, 1, 5])]:
        part.to_parquet(tmp_path / "a.parquet")
        part.to_csv(tmp_path / "a.csv")
        assert (
            read_vectors(tmp_path / "a.parquet").ids == read_vectors(tmp_path / "a.csv").ids == ids
        )


def test_a_row_group_of_many_batches_keeps_its_order_and_names_a_late_fault(tmp_path):
    path, vectors = tmp_path / "a.parquet", np.random.default_rng(0).random((9000, 400), np.float32)
    pd.DataFrame({"vector": list(vectors)}).to_parquet(path)
    assert np.array_equal(read_vectors(path).vectors, vectors)
    vectors[6000, 7] = np.inf
    pd.DataFrame({"vector": list(vectors)}).to_parquet(path)
    with pytest.raises(InvalidInput, match=r"row 6,000.*element 7 is inf"):
        read_vectors(path)


def test_invalid_rows_can_be_kept_to_look_at(tmp_path):
    np.save(tmp_path / "a.npy", [[0, 0], [np.inf, 1]])
    table = read_vectors(tmp_path / "a.npy", ReadOptions(keep_invalid=True))
    assert table.vectors.tolist() == [[0, 0], [np.inf, 1]]
