"""Save and load, in a format that holds no code. docs/files.md defines it.

A class describes itself as a *state* of plain values, under names that later releases must go on
reading. `values` turns a state into JSON and arrays, `container` puts those in one checked file,
and `atomic` makes that file appear whole.
"""

import importlib
import os
from typing import Any, Self

from nearkin.storage import container, values
from nearkin.storage.atomic import whole_file
from nearkin.storage.container import Stacked, is_saved

__all__ = ["KINDS", "Saveable", "Stacked", "is_saved", "load", "whole_file"]

# The only classes that a file can name, each with the module that offers it under that name.
KINDS = {
    "Index": "nearkin.index",
    "BallTree": "nearkin.models.estimators",
    "KDTree": "nearkin.models.estimators",
    "KNNImputer": "nearkin.models.estimators",
    "LocalOutlierFactor": "nearkin.models.estimators",
    "KNeighborsClassifier": "nearkin.models.estimators",
    "KNeighborsRegressor": "nearkin.models.estimators",
    "KNeighborsTransformer": "nearkin.models.estimators",
    "NearestNeighbors": "nearkin.models.estimators",
    "RadiusNeighborsClassifier": "nearkin.models.estimators",
    "RadiusNeighborsRegressor": "nearkin.models.estimators",
    "RadiusNeighborsTransformer": "nearkin.models.estimators",
    "AutoKNNClassifier": "nearkin.models.tuning",
    "AutoKNNRegressor": "nearkin.models.tuning",
    "TableEncoder": "nearkin.tables",
    "Recommender": "nearkin.recommend",
}


class Saveable:
    """Gives `save` to a class that is in `KINDS` and defines `to_state` and `from_state`."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, which `nearkin.load` opens. It replaces `path` whole or not at all."""
        encoder = values.Encoder(_describe)
        tree = encoder.encode(self, type(self).__name__)
        with whole_file(path) as file:
            container.write(file, tree, encoder.arrays)

    def to_state(self) -> dict[str, Any]:
        """All that `from_state` needs, as values that `values` can encode."""
        raise NotImplementedError

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The object again. It may keep the arrays in `state`."""
        raise NotImplementedError


def load(path: str | os.PathLike[str]) -> Any:
    """The index or model that `save` wrote. No code from the file is run.

    A cut, damaged, foreign or newer file raises `ValueError`.

    Parameters
    ----------
    path : str or path

    Examples
    --------
    >>> nearkin.Index([[0], [5]]).save("rows.nearkin")
    >>> len(nearkin.load("rows.nearkin"))
    2
    """
    with open(path, "rb") as file:
        try:
            thing = values.decode(container.Reader(file).tree(), _restore)
            if not isinstance(thing, Saveable):
                raise ValueError("it holds no index or model")
        except container.RefusedError as error:
            raise ValueError(f"{os.fspath(path)} {error}") from None
        except (ValueError, *_FROM_NONSENSE) as error:
            cause = error if isinstance(error, ValueError) else repr(error)
            raise ValueError(f"{os.fspath(path)} is damaged: {cause}") from error
    return thing


# What a wrong state can raise, in a file whose checksum is right.
_FROM_NONSENSE = TypeError, LookupError, AttributeError, ArithmeticError, RecursionError


def _class_of(kind: str) -> type[Saveable]:
    found: type[Saveable] = getattr(importlib.import_module(KINDS[kind]), kind)
    return found


def _describe(thing: object) -> tuple[str, dict[str, Any]] | None:
    kind = type(thing).__name__
    if kind in KINDS and isinstance(thing, Saveable) and type(thing) is _class_of(kind):
        return kind, thing.to_state()
    return None


def _restore(kind: str, state: dict[str, Any]) -> Saveable:
    if kind not in KINDS:
        raise container.RefusedError(
            f"holds a {kind!r:.80}, which this release of nearkin does not know. Upgrade nearkin."
        )
    return _class_of(kind).from_state(state)
