"""Families of cases. Each is a function from a `Draw` to cases, the smallest first."""
