"""The search for a formula's structure.

A formula under search is a weighted sum of products, whose factors may be functions of further
sums (`terms`). Every move is open at every sum, so the parts compose freely. The residual of the
current fit says which of the thousands of possible moves are worth fitting (`screening`); those
race for a few iterations (`fitting`), and the shortest description wins (`descent`).
"""
