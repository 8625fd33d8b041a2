"""The usual names of columns and arrays, in tiers: an earlier tier beats a later one."""

import fnmatch
import re
from collections import Counter
from collections.abc import Collection, Iterable

from rankproof.contract import InvalidInput, describe_id
from rankproof.files.batch import INDEX
from rankproof.files.options import Role

Tier = frozenset[str]


def _tier(words: str) -> Tier:
    return frozenset(words.split())


VECTORS = _tier("vector vectors embedding embeddings emb vec")
VECTOR_ALIASES = _tier("values features densevector queryvector queryembedding")
HOLDING_VECTORS = VECTORS | VECTOR_ALIASES | _tier("candidate candidates")
QUERY_IDS = _tier("queryid queryids qid")
_PLAIN_IDS = _tier("id ids")
_ITEM_IDS = _tier(
    "docid docids documentid itemid chunkid corpusid passageid candidateid customid docno pid"
)
_LABELS = _tier("uuid key keys pk identifier word words token sku")
IDS = {
    "corpus": (_PLAIN_IDS, _ITEM_IDS, _LABELS),
    "queries": (QUERY_IDS, _PLAIN_IDS, _ITEM_IDS, _LABELS),
}
NAMES = _tier("name names item")
RESULT_QUERIES = (QUERY_IDS, _tier("query topic topicid q"))
NEIGHBOURS = (
    _tier("neighbors neighbours neighborsid neighborids hits results matches"),
    _PLAIN_IDS,
    _ITEM_IDS | _tier("neighbor neighbour neighborid hitid resultid doc document item indices"),
    _LABELS,
)
SCORES = _tier("score scores")
SCORE_ALIASES = _tier("similarity similarities sim distance distances dist relevancescore")
RANKS = _tier("rank position")
LOG_QUERIES = (_tier("query queries"), _tier("queryvector queryembedding queryvec q"))
LOG_CANDIDATES = (
    _tier("candidate candidates"),
    _tier("candidatevector candidateembedding docvector docembedding documentvector c"),
    VECTORS,
    _tier("doc document item"),
)
METADATA = _tier("metadata meta payload")
ARRAYS = {"corpus": _tier("train corpus base xb"), "queries": _tier("test queries query xq")}
ARRAY_IDS = {"corpus": _tier("trainids corpusids"), "queries": QUERY_IDS | _tier("testids")}
KNOWN = frozenset().union(
    *(VECTORS, VECTOR_ALIASES, SCORES, SCORE_ALIASES, RANKS, *ARRAY_IDS.values()),
    *(*IDS["queries"], *RESULT_QUERIES, *NEIGHBOURS, *LOG_QUERIES, *LOG_CANDIDATES),
)


def key(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def listed(names: Iterable[str]) -> str:
    every = list(names)
    more = f" and {len(every) - 8:,} more" if len(every) > 8 else ""
    return ", ".join(map(describe_id, every[:8])) + more or "none"


def find(names: Iterable[str], *tiers: Tier, flag: str = "") -> str | None:
    """The one name in the first tier that has any."""
    keys = {name: key(name) for name in names}
    for tier in tiers:
        if found := [name for name in keys if keys[name] in tier]:
            return only(found, flag)
    return None


def only(found: list[str], flag: str) -> str:
    if len(found) > 1:
        remedy = f"Choose with {flag}." if flag else "Remove or rename all but one."
        raise InvalidInput(f": {listed(found)} could each be the column that is needed. {remedy}")
    return found[0]


def check_distinct(names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InvalidInput(f": more than one column is named {listed(repeated)}. Rename them.")


def asked(names: Collection[str], request: str | None, flag: str, role: Role) -> list[str]:
    """The columns that an option names: NAME, PATTERN* or FIRST:LAST, or several with commas.

    One option serves all of a command's files, so only the corpus has to have such a column.
    """
    if request is None:
        return []
    order = list(names)
    parts = [request] if request in names else request.split(",")
    if INDEX in names and "index" not in names:
        parts = [INDEX if part == "index" else part for part in parts]
    found = [name for part in parts for name in _matches(order, part.strip())]
    if not found and role == "corpus":
        raise InvalidInput(f": {flag} {describe_id(request)} is not among {listed(names)}.")
    return list(dict.fromkeys(found))


def _matches(names: list[str], part: str) -> list[str]:
    if part in names:
        return [part]
    if found := [name for name in names if fnmatch.fnmatchcase(name.casefold(), part.casefold())]:
        return found
    first, colon, last = part.partition(":")
    if colon and (starts := _matches(names, first)) and (ends := _matches(names, last)):
        return names[names.index(starts[0]) : names.index(ends[-1]) + 1]
    return []
