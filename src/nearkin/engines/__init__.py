"""Engines find neighbours in a fixed set of rows. They know no labels, ids or files.

`choice.build` picks one for the data; `contract` says what all of them promise.

    pairwise   NumPy alone, for jobs too small to wait for a compiler
    tree       boxes around leaves of rows, for few effective dimensions
    dense      an 8-bit screen over all rows, for many
    distinct   in front of another engine: searches each repeated row once
    angular    in front of another engine: unit vectors, for cosine distance

The compiled engines only discard rows. `distance` computes what they report, and `select` keeps
the best. This package is the only one that imports Numba, and only when an engine needs it.
"""
