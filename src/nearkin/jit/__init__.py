"""The small language that kernels are written in: Numba, plus spans, bundles and vectors.

Nothing here knows about neighbours. `runtime` compiles, `cache` keeps the results on disk, `memory`
hands arrays to kernels, `vector` gives them SIMD values.
"""
