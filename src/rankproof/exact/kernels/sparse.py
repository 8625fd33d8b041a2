"""Which dimensions sparse items occupy: for each panel and dimension, a bit per item.

Under cosine and dot most sparse pairs tie at 0, and no bound can tell those apart. These bits keep
them out of the scan, so that only the k with the smallest ids are looked at.
"""

from rankproof.exact.kernels.compiling import inline, routine
from rankproof.exact.kernels.lanes import Array


@routine
def mark_occupied(vector: Array, item: int, words: Array) -> None:
    for position in range(len(words)):
        words[position] = words[position] & ~(1 << item) | (vector[position] != 0) << item


@routine
def find_support(query: Array, support: Array) -> int:
    """List where `query` is not zero, and return how many places that is if they all fit."""
    count = 0
    for position in range(len(query)):
        if query[position]:
            if count == len(support):
                return 0
            support[count] = position
            count += 1
    return count


@inline
def overlapping(words: Array, support: Array) -> int:
    """A bit for each item of a panel that may share a dimension with the query."""
    mask = 0 if len(support) else -1
    for position in support:
        mask |= words[position]
    return mask
