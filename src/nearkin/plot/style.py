"""The look that plots and the page share.

No twelve colours are distinct to every eye, so each class has a shape as well.
"""

import os
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from numpy.typing import NDArray

from nearkin.tables.wording import shortened

# Okabe and Ito's colour-blind-safe set, then darker ones from Paul Tol's "muted" set, and greys.
COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#f0e442"),
    *("#332288", "#882255", "#999933", "#222222", "#aaaaaa"),
)
COLOUR_MAP = "viridis"
INK, FAINT, QUERY = "#1c2430", "#5b6675", "#c1121f"
TINT = 0.26  # how much of its colour a class's region has
LONGEST_LABEL = 40
# Matplotlib would otherwise typeset whatever stands between two dollar signs.
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}


def _star(radii: Sequence[float], repeats: int, turn: float = 0.0) -> NDArray[np.float64]:
    """A closed outline whose corners take these radii in turn, that looks as big as a unit disc."""
    lengths = np.tile(radii, repeats)
    angles = np.radians(turn) + np.arange(len(lengths)) * 2 * np.pi / len(lengths)
    area = (lengths * np.roll(lengths, 1)).sum() * np.sin(2 * np.pi / len(lengths)) / 2
    corners = np.column_stack([np.sin(angles), np.cos(angles)]) * lengths[:, None]
    return np.asarray(np.vstack([corners, corners[:1]]) * (np.pi / area) ** 0.36)


PLUS = (1, 0.52, 1)
SHAPES = (
    *(_star([1], 24), _star([1], 3), _star([1], 4, 45), _star([1], 4), _star([1], 3, 180)),
    *(_star(PLUS, 4, 15), _star(PLUS, 4, 60), _star([1, 0.5], 5), _star([1], 3, 270)),
    *(_star([1], 3, 90), _star([1, 0.42], 4), _star([1], 5)),
)


def colour(code: int) -> str:
    return COLOURS[code % len(COLOURS)]


def tint(code: int, paper: str = "white") -> str:
    parts = zip(to_rgb(colour(code)), to_rgb(paper), strict=True)
    red, green, blue = (under + TINT * (own - under) for own, under in parts)
    return to_hex((red, green, blue))


def colour_range(values: NDArray[np.float64]) -> list[float]:
    """The ends of a colour scale. A few extreme values would leave all the others one colour."""
    low, high = np.quantile(values, [0.02, 0.98], method="nearest").tolist()
    middle = np.median(values)
    if 0 < len(rest := values[values != middle]) < len(values) / 5:  # nearly all are the same
        first, last = np.quantile(rest, [0.1, 0.9], method="nearest").tolist()
        low, high = min(float(middle), first), max(float(middle), last)
    return [low, high]


def shape(code: int) -> NDArray[np.float64]:
    """Once the colours have run out, they come again with other shapes."""
    return SHAPES[(code + code // len(COLOURS)) % len(SHAPES)]


def short(label: Any) -> str:
    return shortened(str(label), LONGEST_LABEL)


def short_names(labels: Sequence[Any], longest: int = LONGEST_LABEL) -> list[str]:
    """Names that can be told apart. Long ones that start alike keep the part where they differ."""
    texts = list(map(str, labels))
    names = [shortened(text, longest) for text in texts]
    clashes: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        clashes.setdefault(name, []).append(at)
    for places in (own for own in clashes.values() if own[1:]):
        shared = os.path.commonprefix([texts[at] for at in places])  # noqa: RUF071 (no paths)
        head = longest // 3
        word = shared.rfind(" ", len(shared) - head) + 1  # start at a word, if one is near
        for at in places:
            start, room = word or len(shared), longest - head - 1
            rest = texts[at][start if word else min(start, len(texts[at]) - room) :]
            names[at] = f"{shared[:head]}…{shortened(rest, room)}"
    counts = Counter(names)
    return [name if counts[name] == 1 else text for name, text in zip(names, texts, strict=True)]


def new_axes(width: float, height: float, panels: int = 1) -> Any:
    from matplotlib import pyplot  # chooses a window system, so only when no axes were given

    return pyplot.subplots(1, panels, figsize=(width, height), layout="constrained")[1]


def label(ax: Axes, x: str, y: str, title: str | None = None) -> None:
    ax.set_xlabel(x, **VERBATIM)
    ax.set_ylabel(y, **VERBATIM)
    if title is not None:
        ax.set_title(title, **VERBATIM)


def legend(ax: Axes, handles: Sequence[Any], names: Sequence[str], **options: Any) -> None:
    # The names go in afterwards, since one that starts with an underscore could be left out.
    box = ax.legend(handles, ["-"] * len(handles), frameon=False, **options)
    box.get_title().set(**VERBATIM)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=name, **VERBATIM)
