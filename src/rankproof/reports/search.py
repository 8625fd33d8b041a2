"""Hits, as a table for the terminal."""

from collections.abc import Iterator, Sequence

from rankproof.contract import Id, Results
from rankproof.reports.lines import print_lines


def print_hits(query_ids: Sequence[Id], results: Results) -> None:
    print_lines(_lines(query_ids, results))


def _lines(query_ids: Sequence[Id], results: Results) -> Iterator[str]:
    for query_id, hits in zip(query_ids, results, strict=True):
        yield f"query {query_id}" + ("" if hits else ": no hits")
        width = max((len(str(hit.id)) for hit in hits), default=0)
        for rank, hit in enumerate(hits, 1):
            yield f"{rank:>5}  {hit.id!s:<{min(width, 40)}}  {hit.score!r}"
