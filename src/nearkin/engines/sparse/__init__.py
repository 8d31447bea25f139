"""The engines for sparse rows. Nothing here is as large as the number of columns, or made dense.

rows       the rows as both engines see them     blocks     SciPy's products, with no kernel
inverted   the compiled inverted index           scan       its kernel
products   kernels for the recommender
"""
