"""Engines find neighbours in a fixed set of rows. They know no labels, ids or files.

`choice.build` picks one for the data; `contract` says what all of them promise.

    tree       boxes around leaves of rows, for few effective dimensions
    dense      an 8-bit screen over all rows, for many
    sparse     an inverted index
    bits       packed booleans
    pairwise   NumPy alone: small jobs, distance functions, precomputed distances

Five more stand in front of another engine: `distinct` searches each repeated row once, `angular`
scales rows to unit length, `prepared` applies a metric's own transformation, `contested` picks one
of two by k, and `streamed` builds one for each piece of rows that do not fit in memory.

The compiled engines only discard rows. `distance` computes what they report, and `select` keeps
the best. This package is the only one that imports Numba, and only when an engine needs it.
"""
