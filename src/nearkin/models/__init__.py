"""Predict from neighbours.

model       `NeighbourModel`: an index, targets and a vote. Every estimator predicts through one
voting      the arithmetic of a vote            curve      scores for every k
estimators  scikit-learn's interface            pipelines  the way through a Pipeline to its model
tuning      the Auto estimators                 inputs     checks of targets and row weights
cleaning    `impute` and `outliers`             copies     rows that repeat another
calibration votes as probabilities              ties       rows that share the k-th place
numerals    a column's numbers as text
"""
