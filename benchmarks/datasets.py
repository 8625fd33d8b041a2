"""The benchmark data, made on first use and kept in benchmarks/data/.

Fashion-MNIST (Zalando Research, MIT licence) comes from Debian's `dataset-fashion-mnist`. The
texts are Debian's one-line package descriptions, from `apt-cache dumpavail`.
"""

import gzip
import subprocess
from pathlib import Path

import numpy as np

from benchmarks.embedding import embed

DATA = Path(__file__).parent / "data"
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
QUERIES = 1000


def fashion_mnist():
    """The 60,000 training and 10,000 test images, as bytes."""
    return tuple(
        np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=16).reshape(-1, 784)
        for path in (FASHION_MNIST / f"{part}-images-idx3-ubyte.gz" for part in ("train", "t10k"))
    )


def descriptions(model, document_prefix="", query_prefix=""):
    """Embeddings of about 59,000 package descriptions, and of 1,000 others as queries."""
    path = DATA / f"{model}.npy"
    if not path.exists():
        listing = subprocess.check_output(["apt-cache", "dumpavail"], text=True).splitlines()
        texts = sorted({line[13:] for line in listing if line.startswith("Description: ")})
        np.random.default_rng(0).shuffle(texts)
        queries = embed(texts[:QUERIES], model, prefix=query_prefix)
        documents = embed(texts[QUERIES:], model, prefix=document_prefix)
        DATA.mkdir(exist_ok=True)
        np.save(path, np.concatenate([queries, documents]))
    vectors = np.load(path)
    return vectors[QUERIES:], vectors[:QUERIES]


def gaussian(count, dim, queries=QUERIES, seed=0):
    random = np.random.default_rng(seed)
    return tuple(random.standard_normal((rows, dim), np.float32) for rows in (count, queries))


def _fashion_as_floats():
    train, test = fashion_mnist()
    return train.astype(np.float32), test[:QUERIES].astype(np.float32)


DATASETS = {
    "minilm": lambda: descriptions("minilm"),
    "e5": lambda: descriptions("e5", "passage: ", "query: "),
    "fashion-mnist": _fashion_as_floats,
    "gaussian-1m": lambda: gaussian(1_000_000, 768),
}
