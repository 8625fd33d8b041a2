"""Inference from a live engine, by probes that are designed from what is known so far."""
