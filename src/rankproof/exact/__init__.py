"""Exact search: bound every score cheaply, then score exactly whatever could be a hit."""

from rankproof.exact.index import Index, search

__all__ = ["Index", "search"]
