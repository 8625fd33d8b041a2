"""Phrases that the sentences of audit and diff share."""

from collections.abc import Sequence

from rankproof.contract import Id, describe_id


def counted(count: int, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun.endswith("ry") else noun + "s"
    return f"{count:,} {noun if count == 1 else plural}"


def listed(ids: Sequence[Id], shown: int = 5) -> str:
    more = f" and {len(ids) - shown:,} more" if len(ids) > shown else ""
    return ", ".join(map(describe_id, ids[:shown])) + more
