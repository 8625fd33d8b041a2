"""The tuned path, in Numba. docs/proof.md shows why it returns the reference's answer.

A search has three tiers, each of which passes on only what it can't decide:

1. `tile` multiplies 8-bit codes (made by `encoding`) and bounds each score from above. `scan`
   keeps the items whose bound reaches the query's cut (`cuts`), so no score matrix ever exists.
   For long vectors, `finer` tightens the bounds of those that it kept.
2. `scoring` bounds each survivor again in float64, then sums it to twice that precision.
3. If even that can't settle the rounding, the reference's integers do.

Only the tile's multiply differs by CPU. Nothing uses `fastmath`, which would void the bounds.
Kernels release the GIL and start no threads: `exact.workers` runs them side by side.
"""
