"""scikit-learn's neighbours interface on top of `Index`, with all of its conventions kept here.

Each class derives from its namesake in `sklearn.neighbors`, and so shares its parameters, tags and
documentation. `base` replaces fitting, `by_count` and `by_radius` searching, `supervised` the vote.
docs/scikit-learn.md lists the deliberate differences.
"""

from nearkin.models.estimators.supervised import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)
from nearkin.models.estimators.unsupervised import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "radius_neighbors_graph",
]
