"""CSV as people save it."""

# ruff: noqa: E501 (a case to a line)

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankproof import InvalidInput
from rankproof.files import ReadOptions, read_queries, read_vectors
from rankproof.files import options as limits
from rankproof.files.formats import text
from tests.files.samples import write

SAME_TABLE = {
    "json cells": 'id,vector\n007,"[1.5, 2]"\nb,"[-3, 0.25]"\n',
    "postgres cells": 'id,vector\n007,"{1.5,2}"\nb,"{-3,0.25}"\n',
    "numpy cells": 'id,vector\n007,[1.5 2. ]\nb,"[-3.\n  0.25]"\n',
    "reprs": 'id,vector\n007,"array([1.5, 2.], dtype=float32)"\nb,"[np.int64(-3), np.float32(0.25)]"',
    "tuples and nesting": 'id,vector\n007,"(1.5, 2)"\nb,"[[-3, 0.25]]"\n',
    "bare cells": 'id,vector\n007,1.5 2\nb,"-3,0.25"\n',
    "unquoted cells": "id,vector\n007,[1.5,2]\nb,[-3, 0.25]\n",
    "unknown vector name": 'id,text,ada\n007,hi,"[1.5, 2]"\nb,[x],"[-3, 0.25]"\n',
    "wide": "id,d0,d1\n007,1.5,2\nb,-3,.25\n",
    "wide letters": "id,x,y\n007,1.5,2\nb,-3,2.5E-1\n",
    "wide with metadata": "year,emb_10,emb_9,doc_id\n2020,2,1.5,007\n2021,0.25,-3,b\n",
    "pandas index": ',id,vector\n0,007,"[1.5, 2]"\n1,b,"[-3, 0.25]"\n',
    "pandas index twice": ",Unnamed: 0,id,x,y\n0,0,007,1.5,2\n1,1,b,-3,0.25\n",
    "pandas index as ids": ",0,1\n007,1.5,2\nb,-3,0.25\n",
    "R row names": '"V1","V2"\n"007",1.5,2\n"b",-3,0.25\n',
    "decimal commas": "id;x;y\n007;1,5;2\nb;-3;0,25\n",
    "quoted decimal commas": 'id,x,y\n007,"1,5",2\nb,-3,"0,25"\n',
    "decimal commas in cells": 'id;vector\n007;"[1,5; 2]"\nb;[-3 0,25]\n',
    "semicolons": "id;vector\n007;[1.5, 2]\nb;[-3,0.25]\n",
    "tabs": "id\tvector\n007\t1.5,2\nb\t-3,0.25\n",
    "bars": "id|x|y\n007|1.5|2\nb|-3|0.25\n",
    "case and BOM": '\ufeff"Doc ID",EMBEDDING\r\n007,"[1.5, 2]"\r\nb,"[-3, 0.25]"\r\n',
    "old Mac lines": "id,x,y\r007,1.5,2\rb,-3,0.25",
    "title": 'Embeddings, 2024\nExported by a script\n\nid,vector\n007,"[1.5, 2]"\nb,"[-3, 0.25]"\n',
    "padded title": "My vectors;;\nRows;2;\n;;\nid;x;y\n007;1,5;2\nb;-3;0,25\n",
    "excel hint": "sep=;\nid;x;y\n007;1.5;2\nb;-3;0.25\n",
    "empty rows": "\nid,x,y\n\n007,1.5,2\n,,\n   \nb,-3,0.25\n,,\n",
    "empty columns": ",id,x,y,,\n,007,1.5,2,,\n,b,-3,0.25,,\n",
    "padding": 'id , vector\n 007 , "[1.5, 2]"\n b , "[-3, 0.25]"\n',
    "protected ids": 'id,x,y\n="007",1.5,2\nb,−3,0.25\n',
    "comments": "# made by a script\n# id,x,y\n007,1.5,2\n# halfway\nb,-3,0.25\n",
    "two header rows": "Details,Values,\nid,x,y\n007,1.5,2\nb,-3,0.25\n",
    "psql": " id | embedding\n-----+----------\n 007 | [1.5,2]\n b   | [-3,0.25]\n(2 rows)\n",
    "fenced": "```csv\nid,x,y\n007,1.5,2\nb,-3,0.25\n```\n",
    "digits in the stem": "id,e5_0,e5_1\n007,1.5,2\nb,-3,0.25\n",
    "one name twice": "id,d,d.1\n007,1.5,2\nb,-3,0.25\n",
    "no header, bare cells": "007\t1.5,2\nb\t-3,0.25\n",
    "no header": "007,1.5,2\nb,-3,0.25\n",
    "no header, cells": '007,"[1.5, 2]"\nb,"[-3, 0.25]"\n',
}


@pytest.fixture(params=["csv module", "arrow"])
def read(request, tmp_path, monkeypatch):
    """Large files take another splitter, which must agree."""
    if request.param == "arrow":
        monkeypatch.setattr(limits, "WORTH_ARROW", 0)
    return lambda content, **options: read_vectors(
        write(tmp_path, "a.CSV", content), ReadOptions(**options)
    )


@pytest.mark.parametrize("kind", SAME_TABLE)
def test_a_table_as_people_save_it_equals_a_clean_one(read, kind):
    table = read(SAME_TABLE[kind])
    assert (table.ids, table.vectors.tolist()) == (["007", "b"], [[1.5, 2], [-3, 0.25]])


@pytest.mark.parametrize(
    ("cells", "ids"),
    [
        ("10 2 -3 0", [10, 2, -3, 0]),
        ("10 007", ["10", "007"]),
        ("1 +2", ["1", "+2"]),
        ("1 2.0 1e3", ["1", "2.0", "1e3"]),
        ("0 -0", ["0", "-0"]),
        ("NA null nan", ["NA", "null", "nan"]),
        ("18446744073709551617 1", [2**64 + 1, 1]),
    ],
)
def test_ids_are_integers_only_if_all_are_plain(read, cells, ids):
    assert read("id,x,y\n" + "".join(f"{cell},1,2\n" for cell in cells.split())).ids == ids


@pytest.mark.parametrize(
    ("content", "message", "options", "ids", "first"),
    [
        ("id,title,body\na,[1 2],[3 4]", "--vector-column", {"vector_column": "BODY"}, ["a"], [3, 4]),
        ("doc_id,chunk_id,vector\na,b,[1]", "--id-column", {"id_column": "chunk_id"}, ["b"], [1]),
        ("id,width,height,cost\na,1,2,3", "--vector-column", {"vector_column": "width:height"}, ["a"], [1, 2]),
        (",doc_id,chunk_id,vector\n7,a,b,[1]", "--id-column", {"id_column": "index"}, [7], [1]),
        ("id,x,y,c\na,1,2,0", "--vector-column", {"vector_column": "x:y"}, ["a"], [1, 2]),
        ("".join(f"{n}.0e+00,0.5,1.5\n" for n in range(8)), "--id-column column1", {"id_column": "#"}, None, [0, 0.5, 1.5]),
        ("id,a0,a1,b0,b1\na,1,2,3,4", "--vector-column", {"vector_column": "b*"}, ["a"], [3, 4]),
        ("5,0.5,1.5\n9,2.5,3.5", "--id-column column1", {"id_column": "column1"}, [5, 9], [0.5, 1.5]),
        ("5,0.5,1.5\n9,2.5,3.5", "--id-column '#'", {"id_column": "#"}, None, [5, 0.5, 1.5]),
        ("0,1,2\n3,4,5", "--vector-column 0:2", {"vector_column": "0:2"}, None, [3, 4, 5]),
        ("0,1,2\n3,4,5", r"'column\*'", {"vector_column": "column*"}, None, [0, 1, 2]),
        ("user_id,vector\nu,[1]\nu,[2]", "already used.*--id-column", {"id_column": "#"}, None, [1]),
    ],
)  # fmt: skip
def test_an_ambiguous_table_names_the_option_that_settles_it(
    read, content, message, options, ids, first
):
    with pytest.raises(InvalidInput, match=message):
        read(content)
    table = read(content, **options)
    assert (table.ids, table.vectors[0].tolist()) == (ids, first)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,vector\na,[1. 2.]\nb,[1. ... 2.]\n", r'row 1 \(id "b"\).*"\.\.\."'),
        ("id,x,y\na,1,2\n,3,4\n", "row 1: the id is empty"),
        ("id,x,y\na,1,2\nb,1,5,2,5\nc,1,2\n", "line 3: it has 5 cells"),
        ("id,x,y\na,1,5,2,5\nb,1,5,2,5\n", "line 2: it has 5 cells"),
        ('id,x,y\na,1,2\n"b,3,4\nc,5,6\n', "line 3: a quoted cell is malformed"),
        ("id,x,x\na,1,2\n", 'more than one column is named "x"'),
        ('id,x,y\na,"1,234",2.5\n', "decimal mark or group thousands"),
        ("id;x;y\na;1.234;2,5\n", "decimal mark or group thousands"),
        ("id;vector\na;[1,5, 2,5]\n", "decimal marks or separators"),
        ("id,x,y\na,1,2\nb,3,4\nTotal,4,6\n", "sum of the rows above"),
        ("id,text\na,hello\n", "none holds vectors"),
        ("id,vector\n", "holds no vectors"),
        ("", "holds no vectors"),
        ("id,x,y\ncafé,1,2\n".encode("cp1252"), "not UTF-8"),
    ],
)
def test_what_would_be_misread_is_refused_even_when_skipping(read, content, message):
    with pytest.raises(InvalidInput, match=r"a\.CSV.*" + message):
        read(content, skip_invalid=True)


@pytest.mark.parametrize(
    "cell", ["", "[]", "[1]", "[1 2 3]", "[1 x]", "[1 nan]", "[0 0]", "[1 1e999]", "[1_0 2]", '"[1,,2]"', "[1 2"]
)  # fmt: skip
def test_a_bad_first_row_does_not_condemn_the_rest(read, cell):
    content = f"id,vector\na,{cell}\nb,[1 2]\nc,[3 4]\n"
    with pytest.raises(InvalidInput, match=r'a\.CSV, row 0 \(id "a"\)'):
        read(content)
    assert read(content, skip_invalid=True).ids == ["b", "c"]


@pytest.mark.parametrize("cell", ["1,234.5", "1.234,5", "1\u00a0234,5", "1'234.5"])
def test_thousands_are_read_where_the_marks_leave_no_doubt(read, cell):
    assert read(f"id;x;y\na;{cell};2\n").vectors.tolist() == [[1234.5, 2]]


@pytest.mark.parametrize(
    "content",
    ["a,0,1\nc,1,2\n", "c,1,2\na,0,1\n", "item,x,y\na,0,1\nc,1,2\n", "id,0,1\na,0,1\nc,1,2\n"],
)
def test_a_vector_that_counts_up_is_not_a_header(read, content):
    table = read(content)
    assert dict(zip(table.ids, table.vectors.tolist(), strict=True)) == {"a": [0, 1], "c": [1, 2]}


def test_a_column_of_bad_values_is_still_a_dimension(read):
    with pytest.raises(InvalidInput, match='"n/a" is not a number'):
        read("id,x,y,z\na,1,2,n/a\n")


def test_a_bad_value_in_a_headerless_table_is_not_an_id(read):
    with pytest.raises(InvalidInput, match='row 1: "n/a" is not a number'):
        read("0.5,1\nn/a,2\n2.5,3\n")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("1,5 2", [1.5, 2]),
        ("1.234,5 \\N", [1234.5, None]),
        ("1.200 3", ["1.200", "3"]),
        ("1,200 0.5", ["1,200", "0.5"]),
        ("12345678901234567 0.5", ["12345678901234567", "0.5"]),
    ],
)
def test_metadata_is_numbers_only_where_there_is_no_doubt(read, cells, values):
    content = "vector;size\n" + "".join(f"[1];{cell}\n" for cell in cells.split())
    assert read(content).columns == {"size": values}


def test_one_option_serves_a_corpus_and_queries_with_other_names(tmp_path, read):
    queries = write(tmp_path, "q.csv", "query_id,vector\nq,[1]\n")
    assert read_queries(queries, ReadOptions(id_column="sku")).ids == ["q"]
    with pytest.raises(InvalidInput, match='"skw" is not among "sku", "vector"'):
        read("sku,vector\na,[1]\n", id_column="skw")


def test_cells_that_span_chunks_are_read_whole(read, monkeypatch):
    monkeypatch.setattr(text, "BATCH_BYTES", 2000)
    vectors = np.random.default_rng(0).integers(1, 9, (200, 60)) / 4
    frame = pd.DataFrame({"text": 'say "hi",\n\nthen go', "vector": list(vectors)})
    assert np.array_equal(read(frame.to_csv()).vectors, vectors)


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=5),
    st.sampled_from([",", ";", "\t"]),
    st.booleans(),
)
def test_any_float_survives_pandas(tmp_path_factory, values, delimiter, wide):
    path = tmp_path_factory.getbasetemp() / "floats.csv"
    frame = pd.DataFrame([values] if wide else {"vector": [values]}, ["a"])
    frame.to_csv(path, sep=delimiter, decimal="," if wide and delimiter == ";" else ".")
    assert read_vectors(path, ReadOptions(metric="dot")).vectors.tolist() == [values]
