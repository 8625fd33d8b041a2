"""Exact search: bound every score cheaply, then score exactly whatever could be a hit."""

from rankproof.exact.blocks import search, search_array
from rankproof.exact.index import Index
from rankproof.exact.pairs import pair_scores

__all__ = ["Index", "pair_scores", "search", "search_array"]
