"""Fast k-nearest neighbours, exact by default.

Each name is imported on first use, with the libraries that it needs.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearkin.engines.planner import warm_up
    from nearkin.index import Index
    from nearkin.matching import duplicates, join
    from nearkin.models.cleaning import impute, outliers
    from nearkin.models.curve import k_curve
    from nearkin.models.estimators import (
        BallTree,
        KDTree,
        KNeighborsClassifier,
        KNeighborsRegressor,
        KNeighborsTransformer,
        KNNImputer,
        LocalOutlierFactor,
        NearestNeighbors,
        RadiusNeighborsClassifier,
        RadiusNeighborsRegressor,
        RadiusNeighborsTransformer,
        kneighbors_graph,
        radius_neighbors_graph,
    )
    from nearkin.models.tuning import AutoKNNClassifier, AutoKNNRegressor
    from nearkin.recommend import Recommender
    from nearkin.regions import decision_regions
    from nearkin.storage import load
    from nearkin.tables import TableEncoder, read_table

__all__ = [
    "AutoKNNClassifier",
    "AutoKNNRegressor",
    "BallTree",
    "Index",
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
    "Recommender",
    "TableEncoder",
    "decision_regions",
    "duplicates",
    "impute",
    "join",
    "k_curve",
    "kneighbors_graph",
    "load",
    "outliers",
    "radius_neighbors_graph",
    "read_table",
    "warm_up",
]
_HOMES = {
    "AutoKNNClassifier": "models.tuning",
    "AutoKNNRegressor": "models.tuning",
    "Index": "index",
    "Recommender": "recommend",
    "TableEncoder": "tables",
    "decision_regions": "regions",
    "impute": "models.cleaning",
    "duplicates": "matching",
    "join": "matching",
    "k_curve": "models.curve",
    "load": "storage",
    "outliers": "models.cleaning",
    "read_table": "tables",
    "warm_up": "engines.planner",
}
_MODULES = ("diagnostics", "distributed", "explorer", "plot")


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("nearkin")
    if name in _MODULES:
        return importlib.import_module(f"nearkin.{name}")
    if name in __all__:
        home = importlib.import_module(f"nearkin.{_HOMES.get(name, 'models.estimators')}")
        return globals().setdefault(name, getattr(home, name))
    raise AttributeError(f"module 'nearkin' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_MODULES])
