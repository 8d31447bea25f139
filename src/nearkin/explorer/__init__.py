"""One web page that explains a model: a view of two columns to play with, above the full report.

view    the rows that the page carries      knn.js    the two-column model, and its map
report  the full model's figures            view.js   drawing, dragging and the controls
page.html and page.css lay them out.

The page needs no network, and its policy forbids any.
"""

import base64
import hashlib
import html
import os
from collections.abc import Sequence
from dataclasses import dataclass

import jinja2

from nearkin.explorer.report import report_parts
from nearkin.explorer.view import view_data
from nearkin.models.inputs import RowsLike
from nearkin.models.pipelines import check_training_rows
from nearkin.models.tuning import Auto
from nearkin.models.tuning.summary import figure
from nearkin.storage import whole_file
from nearkin.tables.frames import as_table

__all__ = ["Page", "explore"]


@dataclass(frozen=True, repr=False)
class Page:
    """A finished page. A notebook shows it inline."""

    html: str

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, which replaces `path` whole or not at all."""
        with whole_file(path) as file:
            file.write(self.html.encode(errors="replace"))

    def __repr__(self) -> str:
        return f"<Page of {len(self.html) // 1000:,} kB; save(path) writes it>"

    def _repr_html_(self) -> str:
        # A frame keeps the page's script and styles apart from the notebook's, and from each other.
        return (
            '<iframe title="nearkin" sandbox="allow-scripts" style="width:100%;height:900px;'
            f'border:0" srcdoc="{html.escape(self.html)}"></iframe>'
        )


def explore(
    model: Auto,
    X: RowsLike,
    y: RowsLike,
    *,
    columns: Sequence[str] | None = None,
    title: str | None = None,
) -> Page:
    """The page for a fitted Auto estimator and the rows that it learned from.

    The page holds the target and the offered columns of up to 5,000 rows.

    Parameters
    ----------
    columns : list of str, optional
        The columns of numbers to offer as axes; the view opens on the first two. The default is the
        12 that count most in the model. An empty list leaves out the view, and so every row.
    title : str, optional
    """
    if not isinstance(model, Auto):
        raise TypeError(
            f"explore takes a fitted AutoKNNClassifier or AutoKNNRegressor, not "
            f"{type(model).__name__}. For other models, see nearkin.plot."
        )
    table = as_table(X)
    check_training_rows(model, len(table))
    loader = jinja2.PackageLoader(__name__, "")
    jinja = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    jinja.filters |= {"figure": figure, "count": "{:,}".format, "percent": "{:.1%}".format}
    jinja.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    css, *scripts = (
        loader.get_source(jinja, name)[0] for name in ("page.css", "knn.js", "view.js")
    )
    script = "\n".join(scripts)
    page = jinja.get_template("page.html").render(
        title=title or f"Predicting {model.summary().target} from nearest neighbours",
        view=view_data(model, table, y, columns),
        css=css,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **report_parts(model, table, y),
    )
    return Page(page)
