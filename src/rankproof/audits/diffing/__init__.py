"""`diff`.

A `snapshot` of each saved run goes into a `run_pair`, which finds the `corpus_edits` and the
`drift`. `attribution` questions its two `sides` and their `staleness` to give each change a cause.
"""
