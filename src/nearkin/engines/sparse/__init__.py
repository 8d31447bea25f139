"""The engines for sparse rows. Their memory grows with the values, not the number of columns.

rows       the rows as both engines see them     blocks     SciPy's products, with no kernel
inverted   the compiled inverted index           scan       its kernel
prefixes   its kernel for short rows of equal size

For the recommender:

csr        its matrices                          products   the best entries of their products
ridge      regressions among an item's neighbours
"""
