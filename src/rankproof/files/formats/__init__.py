"""The formats. Each is a function from a `Scan` to the file's rows, in batches.

A format's own errors leave the file's name out, and start with ": " or ", line 3: ".
"""

from collections.abc import Iterator
from importlib import import_module

from rankproof.contract import InvalidInput
from rankproof.files.batch import Batch, Scan
from rankproof.files.sources import Source, expand, explained, file_bytes, shown, suffixes

_BINARY = {
    ".npy": "npy.read_npy",
    ".npz": "npy.read_npz",
    ".safetensors": "tensors.read_safetensors",
    **dict.fromkeys((".fvecs", ".ivecs", ".bvecs"), "packed.read_vecs"),
    **dict.fromkeys((".fbin", ".u8bin", ".i8bin", ".ibin"), "packed.read_bin"),
    **dict.fromkeys((".hdf5", ".h5"), "hdf5.read_hdf5"),
    **dict.fromkeys((".parquet", ".pq"), "arrow.read_parquet"),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "arrow.read_arrow"),
}
_TEXT = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json_text.read_json"),
    **dict.fromkeys((".csv", ".tsv", ".tab"), "delimited.read_delimited"),
    **dict.fromkeys((".txt", ".vec", ".glove", ".w2v", ".trec", ".run"), "spaced.read_spaced"),
}
_READERS = _BINARY | _TEXT
_COMPANIONS = ("readme", "license", "dataset_info.json", "state.json", "dataset_dict.json")


def list_shards(source: Source) -> list[str]:
    """The files of `source` (a file, folder, glob or fsspec URL), in natural order."""
    files, folder = expand(source)
    if not folder:
        return files
    shards = [
        file
        for file in files
        if suffixes(file)[0] in _READERS
        and not file.rpartition("/")[2].lower().startswith(_COMPANIONS)
    ]
    readers = {_READERS[suffixes(file)[0]]: suffixes(file)[0] for file in shards}
    if len(readers) != 1:
        found = " and ".join(sorted(readers.values())) or "no known kind of"
        raise InvalidInput(
            f"{shown(str(source))}: the folder holds {found} files. "
            "Name its shards with a glob, such as 'folder/*.parquet'."
        )
    return shards


def source_bytes(source: Source) -> int:
    """The stored size of all the shards."""
    return sum(map(file_bytes, list_shards(source)))


def is_text(path: str) -> bool:
    return suffixes(path)[0] in _TEXT


def is_parsed(path: str) -> bool:
    """Whether its batches are small and take work, which other cores can share."""
    return is_text(path) or _BINARY.get(suffixes(path)[0]) == _BINARY[".parquet"]


def read_batches(scan: Scan) -> Iterator[Batch]:
    """The batches of one file, none of them empty."""
    suffix, compression = suffixes(scan.path)
    file, start = shown(scan.path), 0
    with explained(scan.path):
        if suffix not in _READERS:
            raise InvalidInput(
                f": the extension names no known format. Use one of {' '.join(_READERS)}. "
                "Pickles are never loaded."
            )
        if compression and suffix in _BINARY:
            raise InvalidInput(f": only text is read through {compression}. Decompress it first.")
        module, function = _READERS[suffix].split(".")
        for batch in getattr(import_module(f"{__name__}.{module}"), function)(scan):
            batch.file, batch.start = file, start
            start += batch.size
            if batch.size:
                yield batch
