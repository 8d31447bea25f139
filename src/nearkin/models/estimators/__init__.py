"""scikit-learn's neighbours interface on top of `Index`, with all of its conventions kept here.

Each class derives from its namesake in scikit-learn, and so shares its parameters, tags and
documentation. `base` replaces fitting, `by_count` and `by_radius` searching, `supervised` the vote.
`imputer`, `outlier_factor` and `trees` each hold what their names say.
docs/scikit-learn.md lists the deliberate differences.
"""

from nearkin.models.estimators.imputer import KNNImputer
from nearkin.models.estimators.outlier_factor import LocalOutlierFactor
from nearkin.models.estimators.supervised import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)
from nearkin.models.estimators.trees import BallTree, KDTree
from nearkin.models.estimators.unsupervised import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)

__all__ = [
    "BallTree",
    "KDTree",
    "KNNImputer",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "radius_neighbors_graph",
]
