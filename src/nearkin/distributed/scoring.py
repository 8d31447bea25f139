"""Apply any fitted model to a Dask collection, lazily."""

import pickle
from typing import Any

import cloudpickle
import dask
import dask.array as da
import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from nearkin.base.arrays import Array
from nearkin.distributed import sources
from nearkin.distributed.cluster import Cluster
from nearkin.distributed.models import ShardedKNNClassifier, ShardedKNNRegressor
from nearkin.models.inputs import RowsLike
from nearkin.models.pipelines import last_step


def predict(
    model: BaseEstimator,
    X: RowsLike,
    method: str = "predict",
    *,
    like: ArrayLike | None = None,
    client: Any = None,
) -> RowsLike:
    """`model.predict`, or another method, for each partition of X. Nothing is computed yet.

    X is a Dask array, a Dask frame or a folder of Parquet files. An array gives a Dask array, and a
    frame gives a Dask series or frame with the same index. The model, as it is now, is sent to each
    worker once. `like` is a sample of the result, for a model that does not tell its shape.
    """
    check_is_fitted(model)
    apply, table = getattr(model, method), sources.opened(X, "X")
    if isinstance(model, ShardedKNNClassifier | ShardedKNNRegressor):
        return apply(table)
    like = _expected(model, method) if like is None else np.asarray(like)[:0]
    frozen = dask.delayed(cloudpickle.dumps(model), traverse=False)
    (own,) = Cluster(client).keep([dask.delayed(_on_one_thread)(frozen)])
    if isinstance(table, da.Array):
        source = sources.read(table, "X")
        parts = [dask.delayed(_for_array)(part, own, method, like) for part in source.parts]
        return sources.as_array(parts, source.sizes, like)
    from dask.dataframe.dispatch import make_meta  # needs pandas, which arrays do not

    names = list(model.classes_) if method == "predict_proba" and like.ndim == 2 else None
    meta = _for_frame(make_meta(table), None, method, like, names)
    return table.map_partitions(_for_frame, own, method, like, names, meta=meta)


def _expected(model: BaseEstimator, method: str) -> Array:
    """The method's result for no rows."""
    final = last_step(model)
    classes = getattr(model, "classes_", None)
    if method == "predict" and isinstance(classes, list):
        return np.empty((0, len(classes)), np.result_type(*classes))
    if method == "predict" and classes is not None:
        return np.asarray(classes)[:0]
    if method == "predict":
        return np.empty((0, *np.shape(getattr(final, "_y", ()))[1:]))
    if method == "predict_proba" and isinstance(classes, np.ndarray):
        return np.empty((0, len(classes)))
    if method == "predict_interval":
        return np.empty((0, 2))
    raise ValueError(f"The shape of this model's {method} is not known. Pass a sample as `like`.")


def _on_one_thread(frozen: bytes) -> BaseEstimator:
    model = pickle.loads(frozen)
    if hasattr(model, "get_params"):
        model.set_params(**{name: 1 for name in model.get_params() if name.endswith("n_jobs")})
    return model


def _for_array(part: RowsLike, model: BaseEstimator, method: str, like: Array) -> Array:
    if not part.shape[0]:
        return like
    found = np.asarray(getattr(model, method)(part))
    if found.shape[1:] != like.shape[1:]:
        raise ValueError(
            f"{method} gave shape {found.shape}, where {(len(found), *like.shape[1:])} was "
            "expected. Pass a sample of its result as `like`."
        )
    return found


def _for_frame(
    part: RowsLike, model: BaseEstimator, method: str, like: Array, names: list[Any] | None
) -> RowsLike:
    import pandas as pd

    found = _for_array(part, model, method, like)
    if found.ndim == 1:
        return pd.Series(found, part.index, name="prediction", dtype=_pandas_type(like))
    return pd.DataFrame(found, part.index, names, _pandas_type(like))


def _pandas_type(like: Array) -> DTypeLike:
    """Fixed, or pandas would infer one type for text and another for an empty partition."""
    return object if like.dtype.kind in "OUS" else like.dtype
