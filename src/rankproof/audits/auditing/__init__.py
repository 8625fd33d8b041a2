"""`audit`.

A `session` collects hit lists (`given_hits`, `engine_hits`), reads the `corpus` once
(`corpus_pass`, `corpus_health`), names the `faults` and gives a `verdict`.
"""
