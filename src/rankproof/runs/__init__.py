"""Runs: the evidence of where a result came from, and the folder that keeps it."""
