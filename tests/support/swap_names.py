"""A pytest plugin that puts nearkin's classes and functions in place of scikit-learn's."""

import sklearn.impute
import sklearn.neighbors
from sklearn.neighbors import _ball_tree, _kd_tree

from nearkin.models import estimators

TESTED = {"test_knn": "KNNImputer", "test_lof": "LocalOutlierFactor"}

for name in estimators.__all__:
    home = sklearn.impute if name == "KNNImputer" else sklearn.neighbors
    setattr(home, name, getattr(estimators, name))


def pytest_collection_modifyitems(items):
    """The trees' tests take them from private modules, whose names the real trees still need.

    Each case that uses one of ours is marked with its name in the report.
    """
    ours = {
        **dict.fromkeys((_kd_tree.KDTree, _kd_tree.KDTree64), estimators.KDTree),
        **dict.fromkeys((_ball_tree.BallTree, _ball_tree.BallTree64), estimators.BallTree),
    }
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        for key, value in parameters.items():
            if isinstance(value, type) and value in ours:
                parameters[key] = ours[value]
                item.user_properties.append(("ours", "trees"))
        if item.path.stem in TESTED:
            item.user_properties.append(("ours", TESTED[item.path.stem]))
