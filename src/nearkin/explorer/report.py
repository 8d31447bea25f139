"""The full model's figures and charts, as the template takes them."""

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.base import is_classifier

from nearkin import diagnostics, plot
from nearkin.base.arrays import Array
from nearkin.explorer.targets import Targets
from nearkin.models.inputs import RowsLike
from nearkin.models.tuning import Auto
from nearkin.models.tuning.summary import ClassReport
from nearkin.tables.frames import Table

MATRIX_CLASSES = 16  # rarer ones share a last row and column
CHART_INCHES = 4.9, 3.5  # its text is still readable when it is shrunk to a phone's width


def report_parts(model: Auto, table: Table, y: RowsLike, targets: Targets) -> dict[str, Any]:
    summary, (_, truth, predictions) = model.summary(), model.held_out_
    findings = {type(each).__name__: each for each in diagnostics.diagnose(model, table, y)}
    choice, used = findings.pop("Overfitting", None), model.column_weights_
    score = "accuracy" if is_classifier(model) else "R²"
    return {
        "summary": summary,
        "used": sorted((c for c in summary.columns if c.name in used), key=lambda c: -c.weight),
        "quotes_cells": any(reader.strays for reader in model.readers_),
        "left_out": model.left_out_,
        "findings": findings,
        "choice": choice,
        "curve": choice
        and _chart(lambda ax: plot.k_curve(model.curve_, summary.rows, ax, score=score)),
        "matrix": summary.classes and _matrix(summary.classes, targets, truth, predictions),
        "calibration": summary.log_loss is not None
        and _chart(lambda ax: plot.calibration(model, ax=ax)),
        "residuals": not summary.classes
        and _chart(lambda ax: plot.residuals(truth, predictions, ax)),
    }


def matrix_lines(classes: list[ClassReport], labels: list[Any]) -> list[int]:
    """Each of these labels' line in the confusion matrix. `classes` has the commonest first."""
    shown = classes if len(classes) <= MATRIX_CLASSES else classes[: MATRIX_CLASSES - 1]
    places = {label: at for at, label in enumerate(sorted(each.label for each in shown))}
    return [places.get(label, len(places)) for label in labels]


def _matrix(
    classes: list[ClassReport], targets: Targets, truth: Array, predictions: Array
) -> list[dict[str, Any]]:
    """A line for each true class, with a count for each predicted class."""
    places = np.array(matrix_lines(classes, targets.labels))
    counts = np.zeros((places.max() + 1,) * 2, int)
    np.add.at(counts, (places[targets.coded(truth)], places[targets.coded(predictions)]), 1)
    recalls, briefs, lines = {each.label: each.recall for each in classes}, targets.briefs, []
    for at, own in enumerate(counts.tolist()):
        code, *others = np.flatnonzero(places == at).tolist()
        name, recall = targets.names[code], recalls[targets.labels[code]]
        line: dict[str, Any] = {"label": name, "brief": briefs[code], "recall": recall}
        if others:
            line = dict.fromkeys(("label", "brief"), f"{len(others) + 1:,} others") | {
                "recall": None
            }
        lines.append(line | {"counts": own})
    return lines


@dataclass(frozen=True)
class Chart:
    address: str  # which holds the image
    # For across and for down, a and b such that a + b × value is a share of the image's side.
    places: list[list[float]]


def _chart(draw: Callable[[Axes], object]) -> Chart:
    """The same chart gives the same bytes. The browser sets its text, in any script."""
    file = io.BytesIO()
    with (
        matplotlib.rc_context({"svg.hashsalt": "nearkin", "svg.fonttype": "none"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(CHART_INCHES, layout="constrained")
        draw(axes := figure.subplots())
        figure.savefig(file, format="svg", metadata={"Date": None}, transparent=True)
    box, places = axes.get_position(), []
    for (low, high), start, side in (
        (axes.get_xlim(), box.x0, box.width),
        (axes.get_ylim(), 1 - box.y0, -box.height),
    ):
        places.append([start - low * side / (high - low), side / (high - low)])
    return Chart(f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}", places)
