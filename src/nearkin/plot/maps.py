"""Pictures of a model over one or two of its columns of numbers, in those columns' own units."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nearkin.base.arrays import Array
from nearkin.models.inputs import RowsLike
from nearkin.models.numerals import Numerals
from nearkin.models.pipelines import check_training_rows, is_auto, k_of, last_step
from nearkin.plot import style
from nearkin.plot.scene import Bounds, Columns, Held, Scene, model_columns
from nearkin.regions import decision_regions, prediction_grid, voronoi_cells
from nearkin.regions.plane import Plane

CROWD = 1000  # rows that would hide a boundary beneath them
LISTED_CLASSES, TALLIED_CLASSES = 24, 4
SURFACE_RESOLUTION, CURVE_RESOLUTION = 300, 2000
TOO_NEAR = 0.07  # of the axes. Neighbours that all lie nearer than this get a close-up


def decision_boundary(
    model: BaseEstimator,
    X: RowsLike,
    y: RowsLike,
    ax: Axes | None = None,
    *,
    voronoi: bool = False,
    bounds: Bounds = None,
    columns: Columns = None,
    at: Held = None,
) -> Axes:
    """A fitted classifier's regions, under the rows of X.

    Parameters
    ----------
    model : a fitted classifier or Pipeline
    X, y : the rows to draw, and their classes
    ax : Axes, optional
        Where to draw. The default is a new figure.
    voronoi : bool
        Adds each row's own cell, for a model of two columns.
    bounds : (x0, y0, x1, y1), optional
        The box to show, in the columns' own units. By default it surrounds the rows.
    columns : two names or positions, optional
        The axes. For a model of more columns, the default is the two that say most on their own.
    at : dict, optional
        Values for columns that are not on an axis. The rest are held at their medians or commonest
        values. The picture states them.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearkin import KNeighborsClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> ax = decision_boundary(KNeighborsClassifier(15).fit(X, y), X, y, columns=(2, 3))
    """
    if not is_classifier(model):
        raise TypeError("Only a classifier has a boundary. Use regression_surface.")
    return _draw(Scene.of(model, X, y, bounds, columns, at), ax, voronoi=voronoi)


def regression_surface(
    model: BaseEstimator,
    X: RowsLike,
    y: RowsLike,
    ax: Axes | None = None,
    *,
    voronoi: bool = False,
    bounds: Bounds = None,
    columns: Columns = None,
    at: Held = None,
) -> Axes:
    """A fitted regressor's predictions: as colours over two columns, or as a curve over one.

    Takes the parameters of `decision_boundary`, and `columns` may name only one.
    """
    if is_classifier(model):
        raise TypeError("A classifier has no surface. Use decision_boundary.")
    return _draw(Scene.of(model, X, y, bounds, columns, at), ax, voronoi=voronoi)


def neighbours(
    model: BaseEstimator,
    X: RowsLike,
    y: RowsLike,
    query: ArrayLike,
    ax: Axes | None = None,
    *,
    bounds: Bounds = None,
    columns: Columns = None,
    at: Held = None,
) -> Axes:
    """A point joined to its neighbours, with their tally. X and y must be the training rows.

    `query` has a number for each axis, or for each of the model's columns. Neighbours that are too
    near to tell apart get a close-up. The other parameters are those of `decision_boundary`.
    """
    given, used = np.asarray(query, np.float64).ravel(), list(model_columns(model, X)[1])
    axes_count = len(Scene.of(model, X, y, bounds, columns, at).names)
    if len(given) not in (axes_count, len(used)) or not np.isfinite(given).all():
        wanted = "two finite numbers" if axes_count == 2 else "one finite number"
        every = f", or one for each of the {len(used)} columns" * (len(used) > axes_count)
        raise ValueError(f"query must be {wanted}{every}, not {query!r}.")
    scene = Scene.of(model, X, y, bounds, columns, at, given)
    check_training_rows(model, len(scene.points))
    point = given if len(given) == axes_count else given[list(map(used.index, scene.names))]
    plane = Plane(scene.model)
    (rows,), (answer,) = plane.kneighbors(point[None])[1], plane.predict(point[None])
    axes = _draw(scene, ax, title=_verdict(model, scene, rows, answer), also=rows)
    point = point if axes_count == 2 else np.append(point, answer)
    low, high = np.reshape(scene.bounds, (2, 2))
    reach = np.nanmax(abs(scene.points[rows] - point) / (high - low), initial=0)
    has_close_up = 0 < reach < TOO_NEAR
    _join(axes, point, scene.points[rows], is_on_top=has_close_up)
    if has_close_up:
        corner = [0.02 if share > 0.5 else 0.64 for share in (point - low) / (high - low)]
        inset, half = axes.inset_axes((*corner, 0.34, 0.34), zorder=7), 1.25 * reach * (high - low)  # type: ignore[arg-type]
        _rows(scene, inset, rows, 45)
        _join(inset, point, scene.points[rows], is_on_top=False)
        (left, bottom), (right, top) = point - half, point + half
        inset.set(xlim=(left, right), ylim=(bottom, top), xticks=[], yticks=[])
        axes.indicate_inset_zoom(inset, edgecolor=style.INK)
    return axes


def _verdict(model: BaseEstimator, scene: Scene, rows: Array, answer: Any) -> str:
    """The prediction, above what the neighbours say."""
    last, codes = last_step(model), scene.codes[rows]
    weights = last.weights_ if is_auto(last) else getattr(last, "weights", "uniform")
    weighted = " (weighted)" * (weights not in ("uniform", None) and len(rows) > 1)
    if not is_classifier(model):
        targets = np.array(scene.labels, np.float64)
        text, own = Numerals.of(targets[scene.codes]), targets[codes]
        tally = f"\nneighbours from {text(own.min())} to {text(own.max())}{weighted}"
        return f"k = {len(rows)} predicts {text(answer)}{tally * (len(rows) > 1)}"
    names = dict(zip(scene.labels, style.short_names(scene.labels, 24), strict=True))
    counts = Counter(codes.tolist()).most_common()
    noun = "class " * (not isinstance(answer, str))
    parts = [
        f"{noun}{names[scene.labels[code]]}: {count}" for code, count in counts[:TALLIED_CLASSES]
    ]
    if rest := sum(count for _, count in counts[TALLIED_CLASSES:]):
        parts.append(f"others: {rest}")
    return f"k = {len(rows)} predicts {names.get(answer, answer)}\n{', '.join(parts)}{weighted}"


def _join(ax: Axes, point: Array, ends: Array, is_on_top: bool) -> None:
    """The query is a thin cross. Beneath the rows, it hides none."""
    lines = list(np.stack(np.broadcast_arrays(point, ends), axis=1))
    width = 1.2 if len(ends) < 10 else 0.7
    ax.add_collection(LineCollection(lines, colors=style.INK, linewidths=width, zorder=2.5))
    for colour, width in ("white", 4.5), (style.QUERY, 2.2):
        ax.plot(
            *point, "x", ms=11 + width / 2, mew=width, color=colour, zorder=5 if is_on_top else 2.7
        )


def compare_k(
    model: BaseEstimator,
    X: RowsLike,
    y: RowsLike,
    ks: Sequence[int] = (1, 5, 25),
    ax: Any = None,
    *,
    columns: Columns = None,
    at: Held = None,
) -> Any:
    """A panel for each k, with a copy of the model fitted to X and y. `ax` is as many axes."""
    models = [clone(model) for _ in ks]
    for each, k in zip(models, ks, strict=True):
        last_step(each).set_params(n_neighbors=k)
    return _panels(models, [None] * len(models), X, y, ax, columns, at)


def compare_scaling(
    model: BaseEstimator,
    X: RowsLike,
    y: RowsLike,
    ax: Any = None,
    *,
    columns: Columns = None,
    at: Held = None,
) -> Any:
    """Two panels: a copy of a plain kNN estimator on X as given, and one on X standardised.

    `ax` is two axes. The default is a new figure.
    """
    knn = last_step(model)
    if is_auto(knn):
        raise TypeError("An Auto estimator always standardises. Give a plain kNN estimator.")
    models = [clone(knn), make_pipeline(StandardScaler(), clone(knn))]
    return _panels(models, ["As given", "Standardised"], X, y, ax, columns, at)


def _panels(
    models: list[BaseEstimator],
    titles: Sequence[str | None],
    X: RowsLike,
    y: RowsLike,
    ax: Any,
    columns: Columns,
    at: Held,
) -> Any:
    if not models or (ax is not None and np.size(ax) != len(models)):
        raise ValueError(f"Give at least one panel, and one axes in ax for each of {len(models)}.")
    scenes = [Scene.of(model.fit(X, y), X, y, None, columns, at) for model in models]
    ax = style.new_axes(3.3 * len(models) + 1.2, 3.6, len(models)) if ax is None else ax
    for scene, title, own in zip(scenes, titles, np.ravel(ax), strict=True):
        _draw(scene, own, title=title, has_key=scene is scenes[-1], size=0.55)
    return ax


def _draw(
    scene: Scene,
    ax: Axes | None,
    *,
    voronoi: bool = False,
    title: str | None = None,
    also: Array | None = None,
    has_key: bool = True,
    size: float = 1.0,
) -> Axes:
    """The model's map, with the rows on it; `also` are rows that must not be sampled away."""
    if voronoi and (scene.others or len(scene.names) == 1):
        raise ValueError("Voronoi cells need a model of two columns.")
    cells = voronoi_cells(scene.model, scene.bounds) if voronoi else {}
    axes: Axes = style.new_axes(6.6, 4.6) if ax is None else ax
    (rows, note), k = scene.drawn(), k_of(scene.model)
    rows = rows if also is None else np.union1d(rows, also)
    if is_classifier(scene.model):
        _regions(scene, axes, len(rows) > CROWD, has_key)
    elif len(scene.names) == 2:
        _surface(scene, axes, has_key)
    else:
        xs = np.linspace(scene.bounds[0], scene.bounds[2], CURVE_RESOLUTION)
        means = Plane(scene.model).predict(xs[:, None])
        axes.plot(xs, means, color=style.colour(1), lw=1.8, zorder=4 if also is None else 2)
    _rows(scene, axes, rows, size * float(np.clip(480 / len(rows) ** 0.52, 4, 70)))
    if cells:
        rings = [shapely.get_coordinates(ring) for ring in _rings(list(cells.values()))]
        width = 0.8 if len(rows) < 120 else 0.45
        axes.add_collection(LineCollection(rings, colors=style.FAINT, linewidths=width, zorder=1.5))
    axes.set(xlim=scene.bounds[::2], ylim=scene.bounds[1::2])
    axes.ticklabel_format(useOffset=False)
    title = title or (f"k = {k}" if k else "")
    across, up = [*style.short_names(scene.names), scene.target or "target"][:2]
    style.label(axes, across, up, title + note.replace(" ", "\n", size < 1 or "\n" in title))
    if scene.others:
        below = {"xycoords": axes.xaxis.label, "textcoords": "offset points", **style.VERBATIM}
        words = textwrap.fill(scene.others, round(72 * size))
        look: dict[str, Any] = {"ha": "center", "va": "top", "size": 8.5, "color": style.FAINT}
        axes.annotate(words, (0.5, 0), (0, -4), **below, **look)
    return axes


def _rings(shapes: Any) -> Any:
    """Outer rings run one way and holes the other, which is how Matplotlib tells them apart."""
    return shapely.get_rings(shapely.get_parts(shapely.orient_polygons(shapes)))


def _labels(scene: Scene) -> list[Any]:
    """The model's classes come first, so that they keep their colours whichever rows are drawn."""
    return list(dict.fromkeys([*np.asarray(scene.model.classes_).tolist(), *scene.labels]))


def _rows(scene: Scene, ax: Axes, rows: Array, area: float) -> None:
    dots: dict[str, Any] = {"linewidths": min(0.7, area / 40), "edgecolors": style.INK, "zorder": 3}
    if not is_classifier(scene.model):
        xs, ys = scene.points[rows].T
        if len(scene.names) == 1:
            ax.scatter(xs, ys, s=area * 0.7, color=style.colour(5), **dots)
        else:
            targets, dots = _amounts(scene), dots | {"edgecolors": "white"}
            ax.scatter(xs, ys, s=area, c=targets[rows], **_colours(targets), **dots)
        return
    codes = {label: code for code, label in enumerate(_labels(scene))}
    own = np.array([codes[label] for label in scene.labels])[scene.codes[rows]]
    # One collection in a random order, so that no class is always on top.
    order = np.random.default_rng(0).permutation(len(rows))
    (xs, ys), own = scene.points[rows[order]].T, own[order].tolist()
    marks = ax.scatter(xs, ys, s=area / 4, color=list(map(style.colour, own)), **dots)
    outlines = {code: Path(style.shape(code), closed=True) for code in set(own)}
    marks.set_paths([outlines[code] for code in own])


def _regions(scene: Scene, ax: Axes, is_crowded: bool, has_key: bool) -> None:
    labels = _labels(scene)
    for label, region in decision_regions(scene.model, scene.bounds).items():
        paths = (Path(shapely.get_coordinates(ring), closed=True) for ring in _rings(region))
        path = Path.make_compound_path(*paths)
        ax.add_artist(PathPatch(path, facecolor=style.tint(labels.index(label)), linewidth=0))
        layer = 4 if is_crowded else 2
        ax.add_artist(PathPatch(path, fill=False, color=style.INK, linewidth=0.6, zorder=layer))
    if has_key:
        listed = labels[:LISTED_CLASSES]
        more = f"\n({len(listed)} of {len(labels):,})" * (len(listed) < len(labels))
        place = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "borderaxespad": 0}
        style.legend(
            ax,
            list(map(_key, range(len(listed)))),
            style.short_names(listed),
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


def _amounts(scene: Scene) -> Array:
    return np.asarray(np.array(scene.labels, np.float64)[scene.codes])


def _colours(targets: Array) -> dict[str, Any]:
    return {"cmap": style.COLOUR_MAP, "norm": Normalize(targets.min(), targets.max())}


def _surface(scene: Scene, ax: Axes, has_key: bool) -> None:
    xs, ys, values = prediction_grid(scene.model, scene.bounds, SURFACE_RESOLUTION)
    colours, extent = _colours(_amounts(scene)), (xs[0], xs[-1], ys[0], ys[-1])
    ax.imshow(values, origin="lower", extent=extent, aspect="auto", **colours)
    if has_key:
        bar = ax.figure.colorbar(ScalarMappable(**colours), ax=ax)
        bar.ax.ticklabel_format(useOffset=False)
        bar.set_label(scene.target or "target", **style.VERBATIM)
