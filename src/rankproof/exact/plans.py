"""How to divide and shape a tuned search. Every choice here affects speed alone.

Costs are in multiples of one item's share of a tile, for one query.
"""

import math

from rankproof.exact.codes import Codes
from rankproof.exact.frame import survivors_saved
from rankproof.exact.kernels.cpus import AVAILABLE
from rankproof.exact.kernels.tile import DIGIT_RATIO, TILE_ROWS

LISTED_COST = 24  # Bounding an item from its floats, when they are read in order.
_SURVIVOR_COST = 120  # The same for an item that must be fetched.
_ENCODING_COST = 250
_LONE_QUERY_COST = 2  # A lone query's tile waits for memory.
_LONG_ROW_BYTES = 384  # Beyond it, even a slow multiply waits for memory.

_GROUP_CODE_BYTES = 2**18  # A group's queries stay in the cache while the items stream past.
_GROUP_LIST_BYTES = 2**25
_GROUP_PRODUCTS = 2**38  # About a second's work between progress reports.
_BYTES_READ_PER_NANOSECOND = 50


def pays_to_copy(eligible: int, items: int, queries: int) -> bool:
    """Whether to encode a copy of the eligible items, so that the tiles hold no others."""
    saved = queries * min(items - eligible, LISTED_COST * eligible)
    return saved > _ENCODING_COST * (eligible + 256) and 8 * eligible <= items


def pays_to_list(eligible: int, items: int, queries: int) -> bool:
    """Whether to score the eligible items directly, with no pass over the codes."""
    return LISTED_COST * eligible * queries < items * max(queries, _LONE_QUERY_COST)


def digits(codes: Codes, queries: int, share_wanted: float) -> int:
    """A second digit doubles the arithmetic, which is free while memory is the limit."""
    if 2 * codes.coding.query_levels < DIGIT_RATIO:  # The query's levels are too few to hold one.
        return 1
    is_quick = AVAILABLE[codes.coding.path].is_native or codes.row_bytes > _LONG_ROW_BYTES
    is_free = is_quick if queries == 1 else queries <= TILE_ROWS // 2
    pays = is_free or survivors_saved(codes.spread, share_wanted) * _SURVIVOR_COST > 1
    return 2 if pays else 1


def room(codes: Codes, k: int) -> int:
    """The length of a query's waiting list. More items survive the filter in more dimensions."""
    count, dim = codes.vectors.shape
    return int(min(k * (8 + dim // 48) + 1024, count))


def query_groups(
    queries: int, k: int, room: int, row_bytes: int, products: int, threads: int
) -> list[slice]:
    """Even groups of whole tiles. Threads share the items where there are fewer groups than they.

    `room` is the length of a query's waiting list, and `products` its work.
    """
    most = min(
        _GROUP_CODE_BYTES // row_bytes,
        _GROUP_LIST_BYTES // (16 * room),
        _GROUP_PRODUCTS // products,
    )
    groups = math.ceil(queries / max(most, TILE_ROWS))
    # Threads that share the items read each only once, but each of them scores k hits.
    scoring = queries * k * (row_bytes + 150) * _BYTES_READ_PER_NANOSECOND
    if groups > 1 or queries >= 8 * TILE_ROWS * threads or scoring > products:
        groups = math.ceil(groups / threads) * threads
    size = math.ceil(queries / groups)
    size += -size % TILE_ROWS if size > 4 * TILE_ROWS else 0
    return [slice(start, start + size) for start in range(0, queries, size)]
