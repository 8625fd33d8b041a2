"""Real model changes, served by a real Faiss index."""

from functools import cache

import numpy as np
import pytest

import rankproof as rp
from tests.audits.texts import sentences
from tests.audits.worlds import causes

for module in ("faiss", "onnxruntime", "tokenizers", "huggingface_hub", "safetensors"):
    pytest.importorskip(module)

QUERIES = 30
TEXTS = sentences(QUERIES + 170)
IDS = [f"doc-{row}" for row in range(len(TEXTS) - QUERIES)]


@cache
def embedded(part, model="minilm", **how):
    from benchmarks.embedding import embed

    if part == "edited":
        return embed([f"Deprecated, do not use: {text[:25]}" for text in TEXTS[QUERIES:][:15]])
    return embed(TEXTS[:QUERIES] if part == "queries" else TEXTS[QUERIES:], model, **how)


def both(model="minilm", **how):
    return embedded("documents", model, **how), embedded("queries", model, **how)


def run(path, documents, queries, served=None, scored=True, **options):
    import faiss

    index = faiss.IndexFlatIP(documents.shape[1])
    index.add(documents if served is None else served)
    scores, rows = index.search(queries, 10)
    ids = np.array(IDS)[rows].tolist()
    results = map(zip, ids, scores) if scored else ids
    return rp.audit(documents, queries, ids=IDS, results=results, output=path, **options)


def changed(folder, before, after, **options):
    return rp.diff(run(folder / "a", *before, **options), run(folder / "b", *after, **options))


def replaced(vectors, others):
    return np.concatenate([others, vectors[len(others) :]])


@pytest.mark.parametrize("scored", [True, False])
@pytest.mark.parametrize(
    ("how", "kind"), [({"model": "minilm-quantised"}, "noise"), ({"pooling": "cls"}, "geometry")]
)
def test_a_quantised_export_and_a_changed_pooling(how, kind, scored, tmp_path):
    diff = changed(tmp_path, both(), both(**how), scored=scored)
    assert causes(diff) == ["model"] and "both queries and documents" in diff.summary
    assert diff.query_drift.kind == diff.document_drift.kind == kind


def test_a_missing_e5_prefix(tmp_path):
    documents = embedded("documents", "e5", prefix="passage: ")
    runs = [
        run(tmp_path / name, documents, embedded("queries", "e5", prefix=prefix), labels=labels)
        for name, prefix, labels in [("a", "query: ", {"prefix": "query"}), ("b", "", {})]
    ]
    diff = rp.diff(*runs)
    assert causes(diff) == ["model"]
    assert (diff.query_drift.kind, diff.document_drift.kind) == ("geometry", "none")
    assert "the documents stayed (prefix: query → none)" in diff.summary


@pytest.mark.parametrize("how", [{"model": "minilm-quantised"}, {"pooling": "cls"}])
@pytest.mark.parametrize("rows", [85, 20])
@pytest.mark.parametrize("hashed", [True, False])
def test_a_partly_reembedded_corpus(how, rows, hashed, tmp_path):
    documents, queries = both()
    mixed = replaced(documents, both(**how)[0][:rows])
    columns = {"content_hash": TEXTS[QUERIES:]} if hashed else None
    diff = changed(tmp_path, both(), (mixed, queries), columns=columns)
    assert causes(diff) == (["model"] if hashed else ["model", "corpus"])
    assert f"({rows} of 170 items)" in diff.summary


def test_edited_documents(tmp_path):
    documents, queries = both()
    diff = changed(tmp_path, both(), (replaced(documents, embedded("edited")), queries))
    assert causes(diff) == ["corpus", "model"] and set(diff.causes[0].ids) <= set(IDS[:15])


def test_edits_stand_out_from_quantisation(tmp_path):
    documents, queries = both("minilm-quantised")
    diff = changed(tmp_path, both(), (replaced(documents, embedded("edited")), queries))
    assert causes(diff) == ["model", "corpus"] and set(diff.causes[1].ids) <= set(IDS[:15])


@pytest.mark.parametrize("how", [{"model": "minilm-quantised"}, {"pooling": "cls"}])
@pytest.mark.parametrize("scored", [True, False])
def test_an_index_that_outlives_its_model(how, scored, tmp_path):
    diff = changed(tmp_path, both(), (*both(**how), both()[0]), scored=scored)
    assert causes(diff)[0] == "stale"


def test_a_new_model_and_a_lowered_ef(tmp_path):
    runs = [
        rp.audit(*vectors, engine="faiss", options=options, output=tmp_path / str(options["ef"]))
        for vectors, options in [
            (both(), {"index": "hnsw", "m": 4, "ef": 200}),
            (both("minilm-quantised"), {"index": "hnsw", "m": 4, "ef": 2}),
        ]
    ]
    assert set(causes(rp.diff(*runs))[:2]) == {"model", "retrieval"}
