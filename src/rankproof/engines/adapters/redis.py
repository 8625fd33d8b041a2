"""Redis vector sets, which know only cosine.

The scratch key expires a day after its last write, in case this process dies before deleting it.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from rankproof.contract import InvalidInput, SetupError
from rankproof.engines.adapters.base import (
    Adapter,
    Allowed,
    Hits,
    Number,
    Where,
    any_of,
    choices,
    floats,
    pages,
    scratch_name,
)
from rankproof.engines.adapters.server import CONNECT_SECONDS, reaching, server_url
from rankproof.engines.protocol import Item
from rankproof.extras import require

redis = require("redis", "redis")

_QUANTISATIONS = {"float32": "NOQUANT", "int8": "Q8"}
_PRECISIONS = {b"f32": "float32", b"int8": "int8"}
_SCRATCH_SECONDS = 24 * 3600


class Redis(Adapter):
    title = "Redis"
    scale = "(1+score)/2"

    def __init__(
        self,
        metric: str = "cosine",
        url: str | None = None,
        index: str = "hnsw",
        dtype: str = "float32",
        collection: str | None = None,
        ef: Number = None,
        m: Number = None,
        filter_ef: Number = None,
        scratch: str | None = None,
        dim: int | None = None,
    ) -> None:
        super().__init__()
        self.dim, self.metric = dim, self._choose("metric", metric, ("cosine",))
        self.approximate = self._choose("index", index, ("hnsw", "flat")) == "hnsw"
        self.precision = self._choose("dtype", dtype, _QUANTISATIONS)
        self._only_for(index, "hnsw", ef=ef, m=m, filter_ef=filter_ef)
        self._settings = self._numbers(ef=ef, m=m, filter_ef=filter_ef)
        self.capabilities = ["arrays", "index-proof", "read", "fetch"]
        self.read_only = collection is not None
        self._key = collection or scratch_name(scratch)
        self._url = server_url("redis", url, "redis://HOST:6379")
        with reaching(self.title, self._url):
            self._client = redis.Redis.from_url(
                self._url, protocol=2, socket_connect_timeout=CONNECT_SECONDS, retry=None
            )
            self._cleanup.callback(self._client.close)
            self.version = self._client.info("server")["redis_version"]
        self._client.connection_pool.connection_kwargs["socket_timeout"] = None
        self._client.connection_pool.disconnect()  # Only the first answer has to be quick.
        try:
            (info,) = self._send([["VINFO", self._key]])
        except redis.ResponseError as error:
            raise SetupError(f"Redis can't open a vector set at {self._key!r}: {error}") from None
        if self.read_only:
            self._open(info)
        else:
            self._cleanup.callback(_drop, self._client, self._key)
            self.capabilities.append("filter")

    def upsert(self, items: Sequence[Item]) -> None:
        options = [_QUANTISATIONS[str(self.precision)], "M", self._settings.get("m", 16)]
        for page in pages(items):
            adds = (
                ["VADD", self._key, "FP32", _blob(vector), item_id, *options, *_tag(item_id)]
                for item_id, vector in page
            )
            self._send([*adds, ["EXPIRE", self._key, _SCRATCH_SECONDS]])

    def delete(self, ids: Sequence[str]) -> None:
        self._send(["VREM", self._key, item_id] for item_id in ids)

    def search(
        self,
        query: Any,
        k: int,
        threshold: float | None = None,
        allowed: Allowed = None,
        where: Where = None,
    ) -> Hits:
        command = ["VSIM", self._key, "FP32", _blob(query), "WITHSCORES", "COUNT", k]
        if threshold is not None:
            command += ["EPSILON", 1 - threshold]
        terms = [any_of(_equals(name, v) for v in values) for name, values in choices(where)]
        if allowed is not None:
            terms.append(f".id in {json.dumps([item_id.encode().hex() for item_id in allowed])}")
        if terms:
            command += ["FILTER", " and ".join(terms)]
        for option, word in (("ef", "EF"), ("filter_ef", "FILTER-EF")):
            if option in self._settings:
                command += [word, self._settings[option]]
        (found,) = self._send([command if self.approximate else [*command, "TRUTH"]])
        return list(zip(map(bytes.decode, found[::2]), map(float, found[1::2]), strict=True))

    def read(self) -> Iterator[Item]:
        # A positive count gives distinct members, and one above the size gives them all.
        (members,) = self._send([["VRANDMEMBER", self._key, 2**31 - 1]])
        for page in pages(sorted(map(bytes.decode, members))):
            items = self.fetch(page)
            if not self.read_only:
                yield from items
                continue
            attributes = self._send(["VGETATTR", self._key, item[0]] for item in items)
            for item, text in zip(items, attributes, strict=True):
                yield *item, _metadata(text)

    def fetch(self, ids: Sequence[str]) -> list[Item]:
        stored = self._send(["VEMB", self._key, item_id, "RAW"] for item_id in ids)
        return [(key, _decode(*raw)) for key, raw in zip(ids, stored, strict=True) if raw]

    def index_used(self) -> bool:
        """The graph is searched unless TRUTH is passed."""
        return self.approximate

    def _open(self, reply: Any) -> None:
        if not reply:
            raise SetupError(f"Redis: there is no vector set at {self._key!r}.")
        info = dict(zip(reply[::2], reply[1::2], strict=True))
        projected_from = info.get(b"projection-input-dim")
        self.dim = projected_from or info[b"vector-dim"]
        self.precision = None if projected_from else _PRECISIONS.get(info[b"quant-type"])
        if self.precision is None:  # Sign bits or projections are no ground truth.
            self.capabilities = ["arrays", "index-proof"]
        self.capabilities.append("where")

    def _send(self, commands: Iterable[list[Any]]) -> list[Any]:
        pipeline = self._client.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        with reaching(self.title, self._url, _is_outage):
            replies = list(pipeline.execute(raise_on_error=False))
        for reply in replies:
            if isinstance(reply, redis.exceptions.NoPermissionError):
                raise SetupError(f"Redis: {reply}") from None
            if isinstance(reply, Exception):
                raise reply
        return replies


def _is_outage(error: Exception) -> bool:
    return isinstance(error, redis.ConnectionError | redis.TimeoutError)


def _tag(item_id: str) -> list[str]:
    """A filter sees only attributes, so the id goes into one, in hex, which needs no escapes."""
    return ["SETATTR", json.dumps({"id": item_id.encode().hex()})]


def _blob(vector: Any) -> bytes:
    return floats(vector, "<f4").tobytes()


def _decode(kind: bytes, blob: bytes, length: bytes, extent: bytes = b"") -> Any:
    """Redis keeps a unit vector and a length. In 8 bits, 127 stands for the largest element."""
    if kind == b"int8":
        return np.frombuffer(blob, np.int8) * (float(extent) / 127 * float(length))
    return np.frombuffer(blob, "<f4").astype(np.float64) * float(length)


def _metadata(text: bytes | None) -> Any:
    with suppress(ValueError):  # Redis stores any text. Its filters skip what isn't JSON.
        attributes = json.loads(text or "{}")
        if isinstance(attributes, dict):
            return attributes
    return {}


def _equals(name: str, value: Any) -> str:
    """A filter can't bind values, and doesn't undo escapes in its strings."""
    literal = json.dumps(int(value) if isinstance(value, bool) else value, ensure_ascii=False)
    if "\\" in literal or not isinstance(value, str | int | float) or not name.isidentifier():
        raise InvalidInput(f"filter: Redis can't express {name!r} == {value!r}.")
    return f".{name} == {literal}"


def _drop(client: Any, key: str) -> None:
    with suppress(redis.RedisError):  # It expires.
        client.unlink(key)
