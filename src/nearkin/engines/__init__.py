"""Engines find neighbours in a fixed set of rows. They know no labels, ids or files.

`planner.build` gives an engine that picks among these as queries arrive, by the table in `costs`.
`contract` says what all of them promise.

    compiled   with no kernel   for
    tree       kdtree           few effective dimensions
    dense      pairwise         many effective dimensions
    rotated    pairwise         the same, where a few principal axes hold most of the variance
    bits       pairwise         booleans
    distinct   grouped          searching each repeated row once, in front of one of those
    sparse.inverted, .blocks    sparse rows
               functions        distance functions, precomputed distances

`approximate` stands beside the planner, for searches that may miss rows.

Three stand in front of the planner: `prepared` applies a metric's own transformation, `angular`
scales rows to unit length, and `streamed` plans anew for each piece of rows that outgrow memory.

The compiled engines only discard rows. `distance` computes what they report, and `select` keeps
the best. Numba is imported only when one of them is built.
"""
