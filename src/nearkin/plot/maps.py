"""Pictures of models that were fitted on two columns of numbers, in those columns' own units."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nearkin.base.arrays import Array
from nearkin.diagnostics.rows import coded_targets, numbers, sample
from nearkin.models.inputs import RowsLike
from nearkin.models.pipelines import check_training_rows, is_auto, k_of, last_step
from nearkin.models.tuning.summary import figure
from nearkin.plot import style
from nearkin.regions import decision_regions, prediction_grid, voronoi_cells
from nearkin.regions.plane import Plane
from nearkin.tables.frames import as_table

Bounds = Sequence[float] | None
MARGIN = 0.06  # around the rows, as a share of their range
DRAWN_ROWS = 5000  # more would hide the regions
CROWD = 1000  # rows that would hide a boundary beneath them
LISTED_CLASSES = 24
SURFACE_RESOLUTION = 300


@dataclass(frozen=True)
class _Scene:
    """What is drawn, apart from the model."""

    names: list[str]
    points: Array  # NaN where a cell is empty
    target: str
    labels: list[Any]
    codes: Array
    bounds: tuple[float, ...]

    @classmethod
    def of(
        cls,
        model: BaseEstimator,
        X: RowsLike,
        y: RowsLike,
        bounds: Bounds,
        also: Array | None = None,
    ) -> Self:
        names, points = _two_columns(model, X)
        known = points[~np.isnan(points).any(axis=1)]
        if not len(known):
            raise ValueError(f"No row has both {names[0]!r} and {names[1]!r}.")
        if bounds is None:
            known = known if also is None else np.vstack([known, also])
            low, high = known.min(axis=0), known.max(axis=0)
            margin = MARGIN * np.where(high > low, high - low, np.maximum(abs(low), 1))
            bounds = *(low - margin), *(high + margin)
        name = getattr(y, "name", None)
        target = style.short(name) if isinstance(name, str) else ""
        return cls(names, points, target, *coded_targets(y, len(points)), tuple(bounds))

    def drawn(self) -> tuple[NDArray[np.intp], str]:
        """The rows that get a marker, and a note if that is not all of them."""
        rows = np.flatnonzero(~np.isnan(self.points).any(axis=1))
        rows, count = rows[sample(len(rows), DRAWN_ROWS)], len(self.points)
        return rows, f" ({len(rows):,} of {count:,} rows drawn)" * (len(rows) < count)


def decision_boundary(
    model: BaseEstimator,
    X: RowsLike,
    y: RowsLike,
    ax: Axes | None = None,
    *,
    voronoi: bool = False,
    bounds: Bounds = None,
) -> Axes:
    """A fitted classifier's regions, under the rows of X.

    Parameters
    ----------
    model : a classifier or Pipeline, fitted on two columns of numbers
    X, y : the rows to draw, and their classes
    ax : Axes, optional
        Where to draw. The default is a new figure.
    voronoi : bool
        Whether to outline each row's own cell.
    bounds : (x0, y0, x1, y1), optional
        The box to show, in the columns' own units. By default it surrounds the rows.

    Examples
    --------
    >>> X, y = [[10, 18], [9, 14]], ["oak", "maple"]
    >>> model = nearkin.KNeighborsClassifier(1).fit(X, y)
    >>> decision_boundary(model, X, y).figure.savefig("leaves.png")
    """
    if not is_classifier(model):
        raise TypeError("Only a classifier has a boundary. Use regression_surface.")
    return _draw(model, _Scene.of(model, X, y, bounds), ax, voronoi=voronoi)


def regression_surface(
    model: BaseEstimator,
    X: RowsLike,
    y: RowsLike,
    ax: Axes | None = None,
    *,
    voronoi: bool = False,
    bounds: Bounds = None,
) -> Axes:
    """A fitted regressor's predictions as colours, under the rows of X on the same scale.

    The parameters are those of `decision_boundary`.
    """
    if is_classifier(model):
        raise TypeError("A classifier has no surface. Use decision_boundary.")
    return _draw(model, _Scene.of(model, X, y, bounds), ax, voronoi=voronoi)


def neighbours(
    model: BaseEstimator,
    X: RowsLike,
    y: RowsLike,
    query: ArrayLike,
    ax: Axes | None = None,
    *,
    bounds: Bounds = None,
) -> Axes:
    """A point (x, y) joined to its neighbours. X and y must be the model's training rows.

    `query` is that point. The other parameters are those of `decision_boundary`.
    """
    plane, point = Plane(model), np.asarray(query, np.float64).reshape(1, -1)
    if point.size != 2 or not np.isfinite(point).all():
        raise ValueError(f"query must be two finite numbers, not {query!r}.")
    scene = _Scene.of(model, X, y, bounds, also=point)
    check_training_rows(model, len(scene.points))
    (rows,), (answer,) = plane.kneighbors(point)[1], plane.predict(point)
    said = style.short(answer) if is_classifier(model) else figure(answer)
    axes = _draw(model, scene, ax, title=f"k = {len(rows)} predicts {said}", also=rows)
    ends = np.stack(np.broadcast_arrays(point, scene.points[rows]), axis=1)
    axes.add_collection(LineCollection(list(ends), colors=style.INK, linewidths=1.2, zorder=2.5))
    look: dict[str, Any] = {"facecolors": "white", "edgecolors": style.INK, "zorder": 5}
    axes.scatter(point[:, 0], point[:, 1], s=190, linewidths=1.5, **look)
    axes.text(*point[0], "?", ha="center", va="center_baseline", size=9, weight="bold", zorder=6)  # type: ignore[call-arg]
    return axes


def compare_k(
    model: BaseEstimator, X: RowsLike, y: RowsLike, ks: Sequence[int] = (1, 5, 25), ax: Any = None
) -> Any:
    """A panel for each k, with a copy of the model fitted to X and y. `ax` is as many axes."""
    models = [clone(model) for _ in ks]
    for each, k in zip(models, ks, strict=True):
        last_step(each).set_params(n_neighbors=k)
    return _panels(models, [None] * len(models), X, y, ax)


def compare_scaling(model: BaseEstimator, X: RowsLike, y: RowsLike, ax: Any = None) -> Any:
    """Two panels: a copy of a plain kNN estimator on X as given, and one on X standardised.

    `ax` is two axes. The default is a new figure.
    """
    knn = last_step(model)
    if is_auto(knn):
        raise TypeError("An Auto estimator always standardises. Give a plain kNN estimator.")
    models = [clone(knn), make_pipeline(StandardScaler(), clone(knn))]
    return _panels(models, ["As given", "Standardised"], X, y, ax)


def _panels(
    models: list[BaseEstimator], titles: Sequence[str | None], X: RowsLike, y: RowsLike, ax: Any
) -> Any:
    if not models or (ax is not None and np.size(ax) != len(models)):
        raise ValueError(f"Give at least one panel, and one axes in ax for each of {len(models)}.")
    scene = _Scene.of(models[0].fit(X, y), X, y, None)
    ax = style.new_axes(3.3 * len(models) + 1.2, 3.6, len(models)) if ax is None else ax
    for at, (model, title, own) in enumerate(zip(models, titles, np.ravel(ax), strict=True)):
        fitted = model.fit(X, y) if at else model
        _draw(fitted, scene, own, title=title, has_key=at + 1 == len(models), size=0.55)
    return ax


def _two_columns(model: BaseEstimator, X: RowsLike) -> tuple[list[str], Array]:
    table, names = as_table(X), Plane(model).axes()
    if names is None or not table.is_named:
        if len(table.columns) != 2:
            raise ValueError(f"X has {len(table.columns)} columns, but a picture has two axes.")
        columns = list(table.columns.values())
    else:
        columns = [table[name] for name in names]
    names = names or [column.name for column in columns]
    return list(map(style.short, names)), np.column_stack(list(map(numbers, columns)))


def _draw(
    model: BaseEstimator,
    scene: _Scene,
    ax: Axes | None,
    *,
    voronoi: bool = False,
    title: str | None = None,
    also: Array | None = None,
    has_key: bool = True,
    size: float = 1.0,
) -> Axes:
    """The model's map, with the rows on it; `also` are rows that must not be sampled away."""
    cells = voronoi_cells(model, scene.bounds) if voronoi else {}
    axes: Axes = style.new_axes(6.6, 4.6) if ax is None else ax
    (rows, note), k = scene.drawn(), k_of(model)
    rows = rows if also is None else np.union1d(rows, also)
    area = size * float(np.clip(480 / len(rows) ** 0.52, 4, 70))
    dots = {"linewidths": min(0.7, area / 40), "edgecolors": style.INK, "zorder": 3}
    (_classes if is_classifier(model) else _surface)(model, scene, axes, rows, area, dots, has_key)
    if cells:
        rings = [shapely.get_coordinates(ring) for ring in _rings(list(cells.values()))]
        axes.add_collection(
            LineCollection(
                rings, colors=style.FAINT, linewidths=0.8 if area > 40 else 0.45, zorder=1.5
            )
        )
    axes.set(xlim=scene.bounds[::2], ylim=scene.bounds[1::2])
    title = title or (f"k = {k}" if k else "")
    style.label(axes, scene.names[0], scene.names[1], title + note.replace(" ", "\n", size < 1))
    return axes


def _rings(shapes: Any) -> Any:
    """Outer rings run one way and holes the other, which is how Matplotlib tells them apart."""
    return shapely.get_rings(shapely.get_parts(shapely.orient_polygons(shapes)))


def _classes(
    model: BaseEstimator,
    scene: _Scene,
    ax: Axes,
    rows: Array,
    area: float,
    dots: dict[str, Any],
    has_key: bool,
) -> None:
    regions = decision_regions(model, scene.bounds)
    # The model's classes come first, so that they keep their colours whichever rows are drawn.
    labels = list(dict.fromkeys([*np.asarray(model.classes_).tolist(), *scene.labels, *regions]))
    codes = {label: code for code, label in enumerate(labels)}
    for label, region in regions.items():
        paths = (Path(shapely.get_coordinates(ring), closed=True) for ring in _rings(region))
        path = Path.make_compound_path(*paths)
        ax.add_artist(PathPatch(path, facecolor=style.tint(codes[label]), linewidth=0))
        layer = 4 if len(rows) > CROWD else 2
        ax.add_artist(PathPatch(path, fill=False, color=style.INK, linewidth=0.6, zorder=layer))
    own = np.array([codes[label] for label in scene.labels])[scene.codes[rows]]
    # One collection in a random order, so that no class is always on top.
    order = np.random.default_rng(0).permutation(len(rows))
    (xs, ys), own = scene.points[rows[order]].T, own[order].tolist()
    marks = ax.scatter(xs, ys, s=area / 4, color=list(map(style.colour, own)), **dots)
    outlines = {code: Path(style.shape(code), closed=True) for code in set(own)}
    marks.set_paths([outlines[code] for code in own])
    if has_key:
        listed = labels[:LISTED_CLASSES]
        more = f"\n({len(listed)} of {len(labels):,})" * (len(listed) < len(labels))
        place = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "borderaxespad": 0}
        style.legend(
            ax,
            list(map(_key, range(len(listed)))),
            list(map(style.short, listed)),
            title=(scene.target + more).strip() or None,
            ncols=1 + (len(listed) > 14),
            alignment="left",
            handletextpad=0.2,
            **place,
        )


def _key(code: int) -> Line2D:
    outline: Any = style.shape(code)
    size, colour = 7 * abs(outline).max(), style.colour(code)
    return Line2D([], [], ls="", marker=outline, ms=size, color=colour, mec=style.INK, mew=0.6)


def _surface(
    model: BaseEstimator,
    scene: _Scene,
    ax: Axes,
    rows: Array,
    area: float,
    dots: dict[str, Any],
    has_key: bool,
) -> None:
    xs, ys, values = prediction_grid(model, scene.bounds, SURFACE_RESOLUTION)
    targets = np.array(scene.labels, np.float64)[scene.codes]
    colours: dict[str, Any] = {
        "cmap": style.COLOUR_MAP,
        "norm": Normalize(*np.sort(targets)[[0, -1]]),
    }
    extent = xs[0], xs[-1], ys[0], ys[-1]
    ax.imshow(values, origin="lower", extent=extent, aspect="auto", **colours)
    xs, ys = scene.points[rows].T
    dots = dots | {"edgecolors": "white"}
    ax.scatter(xs, ys, s=area, c=targets[rows], **colours, **dots)
    if has_key:
        bar = ax.figure.colorbar(ScalarMappable(**colours), ax=ax)
        bar.set_label(scene.target or "target", **style.VERBATIM)
