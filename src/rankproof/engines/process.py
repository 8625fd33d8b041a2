"""`exec:` engines: programs in any language that speak JSON lines (docs/exec.md)."""

import math
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from rankproof.contract import Id, SetupError
from rankproof.engines import wire
from rankproof.engines.child import Child, Exited
from rankproof.engines.protocol import Answer, Breakdown, Engine, Item, Refusal
from rankproof.engines.traits import Capability, Traits, declared_traits


def process_engine(
    command: str,
    options: Mapping[str, Any],
    overrides: Mapping[str, Any],
    timeout: float = math.inf,
) -> Engine:
    """Start `command` and ask what it is. `timeout` is the seconds allowed for each reply."""
    name = f"exec:{command}"
    hello = {"protocol": wire.PROTOCOL, "options": dict(options), "metric": overrides.get("metric")}
    pool = _Pool(_split(command), hello, timeout)
    try:
        child, greeting = pool.start()
    except Refusal as refusal:
        raise SetupError(f"The exec: engine refused to start: {refusal}") from None
    except Exited as failure:
        raise SetupError(f"The exec: engine did not start. {failure}") from None
    pool.release(child)
    traits = _traits(greeting, name, overrides)
    store = _FunctionStore if traits.stateless else _ProcessStore
    return Engine(traits, lambda dim: store(pool, dim))


def _split(command: str) -> list[str]:
    try:
        arguments = shlex.split(command)
    except ValueError as error:
        raise SetupError(f"exec: the command can't be split into words: {error}.") from None
    if not arguments:
        raise SetupError("exec: needs a command, as in exec:./my-search.")
    return arguments


def _traits(greeting: wire.Greeting, name: str, overrides: Mapping[str, Any]) -> Traits:
    declared = msgspec.structs.asdict(greeting)
    declared["stateless"] = greeting.shape == "function"
    declared["read_only"] = greeting.shape == "read-only"
    if declared["stateless"]:
        declared["capabilities"] = [*greeting.capabilities, Capability.DELETE]
    return declared_traits({**declared, **overrides, "name": name})


def _ask(child: Child, op: str, shape: type[wire.Reply], **fields: Any) -> wire.Reply:
    request = {"op": op} | {key: value for key, value in fields.items() if value is not None}
    output = child.exchange(wire.encode(request) + b"\n")
    try:
        return wire.decode(output, shape)
    except Breakdown:
        child.kill()  # Its replies can no longer be matched to requests.
        raise


class _Pool:
    """Children that hold no open store. Starting one costs far more than most searches do."""

    def __init__(self, arguments: list[str], hello: dict[str, Any], timeout: float) -> None:
        self._arguments = arguments
        self._hello = hello
        self._timeout = timeout
        self._idle: list[Child] = []

    def start(self) -> tuple[Child, wire.Greeting]:
        child = Child(self._arguments, self._timeout)
        try:
            reply = _ask(child, "hello", dict, **self._hello)
            if reply.get("protocol", wire.PROTOCOL) != wire.PROTOCOL:
                raise SetupError(
                    f"The exec: engine speaks protocol {reply['protocol']!r}, and this rankproof "
                    f"speaks {wire.PROTOCOL}."
                )
            return child, wire.convert(reply, wire.Greeting)
        except BaseException:
            child.stop()
            raise

    def take(self) -> Child:
        return self._idle.pop() if self._idle else self.start()[0]

    def release(self, child: Child) -> None:
        if child.running:
            self._idle.append(child)


class _ProcessStore:
    """One collection, which has a child to itself until it is closed."""

    def __init__(self, pool: _Pool, dim: int | None) -> None:
        self._pool = pool
        self._child = pool.take()
        self._failure = Breakdown("The engine has been stopped.")
        self._closed = False
        self._open(dim)

    def upsert(self, items: Sequence[Item]) -> None:
        self._call("upsert", wire.Done, items=list(map(wire.item_object, items)))

    def delete(self, ids: Sequence[Id]) -> None:
        self._call("delete", wire.Done, ids=list(ids))

    def search(
        self,
        query: Any,
        k: int,
        threshold: float | None = None,
        *,
        allowed: Sequence[Id] | None = None,
        where: Mapping[str, Any] | None = None,
        offset: int | None = None,
    ) -> Answer:
        reply = self._call(
            "search",
            wire.Hits,
            query=wire.numbers(query),
            k=k,
            threshold=wire.number(threshold),
            allowed=None if allowed is None else list(allowed),
            where=None if where is None else dict(where),
            offset=offset,
            candidates=self._candidates(),
        )
        return wire.as_answer(reply.hits)

    def search_many(self, queries: Any, k: int, threshold: float | None = None) -> list[Answer]:
        reply = self._call(
            "search_many",
            wire.Batch,
            queries=list(map(wire.numbers, queries)),
            k=k,
            threshold=wire.number(threshold),
            candidates=self._candidates(),
        )
        return list(map(wire.as_answer, reply.results))

    def read(self) -> Iterable[Item]:
        offset, previous = 0, None
        while page := self._call("read", wire.Page, offset=offset).items:
            if page[0].id == previous:
                raise Breakdown("The engine ignores the offset of a read.")
            yield from map(wire.as_item, page)
            offset, previous = offset + len(page), page[0].id

    def fetch(self, ids: Sequence[Id]) -> Iterable[Item]:
        return map(wire.as_item, self._call("fetch", wire.Page, ids=list(ids)).items)

    def index_used(self) -> bool:
        return self._call("index_used", wire.IndexUse).used

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        if self._child.running:
            self._drop()
        self._pool.release(self._child)

    def _open(self, dim: int | None) -> None:
        try:
            self._call("open", wire.Done, dim=dim)
        except Refusal as refusal:
            self._pool.release(self._child)
            raise SetupError(f"The exec: engine refused to open a store: {refusal}") from None

    def _drop(self) -> None:
        try:
            self._call("close", wire.Done)
        except Refusal:  # It still holds the items, so it can't serve as an empty store.
            self._child.stop()

    def _candidates(self) -> list[msgspec.Raw] | None:
        return None

    def _call(self, op: str, shape: type[wire.Reply], **fields: Any) -> wire.Reply:
        if not self._child.running:
            raise self._failure
        try:
            return _ask(self._child, op, shape, **fields)
        except Breakdown as failure:
            self._failure = failure
            raise


class _FunctionStore(_ProcessStore):
    """A search function as a store: it is sent everything written so far, in that order."""

    _items: list[tuple[Id, msgspec.Raw]]

    def upsert(self, items: Sequence[Item]) -> None:
        self.delete([item[0] for item in items])
        self._items += [(i[0], msgspec.Raw(wire.encode(wire.item_object(i)))) for i in items]

    def delete(self, ids: Sequence[Id]) -> None:
        gone = set(ids)
        self._items = [item for item in self._items if item[0] not in gone]

    def _open(self, dim: int | None) -> None:
        self._items = []

    def _drop(self) -> None:
        self._items = []

    def _candidates(self) -> list[msgspec.Raw]:
        return [encoded for _, encoded in self._items]
