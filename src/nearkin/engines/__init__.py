"""Engines find neighbours in a fixed set of rows. They know no labels, ids or files.

`planner.build` gives an engine that picks among these as queries arrive, by the table in `costs`.
`contract` says what all of them promise.

    compiled   with no kernel   for
    tree       kdtree           few effective dimensions
    dense      pairwise         many effective dimensions
    bits       pairwise         booleans
    sparse.inverted, .blocks    sparse rows
               functions        distance functions, precomputed distances

Four more stand in front of another engine: `prepared` applies a metric's own transformation,
`angular` scales rows to unit length, `distinct` searches each repeated row once, and `streamed`
builds an engine for each piece of rows that do not fit in memory.

The compiled engines only discard rows. `distance` computes what they report, and `select` keeps
the best. Numba is imported only when one of them is built.
"""
