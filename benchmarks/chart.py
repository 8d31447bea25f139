"""Draw the search races of docs/speed.md as docs/pictures/speed.png."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

DOCS = Path(__file__).parents[1] / "docs"
GROUPS = (
    "Batches, up to 5 columns",
    "Batches, 6 to 20 columns",
    "Batches, wider rows",
    "10,000 queries on images and embeddings",
    "One query at a time",
)


def races():
    """Each race's group and ratio."""
    table = (DOCS / "speed.md").read_text("utf-8").split("<!-- search -->")[1].split("<!--")[0]
    for line in [line for line in table.splitlines() if line.startswith("|")][2:]:
        _, shape, queries, *_, ratio = (cell.strip(" *") for cell in line.strip("|").split("|"))
        columns, queries = (int(n.replace(",", "")) for n in (shape.split("× ")[1], queries))
        group = (columns > 5) + (columns > 20) + (columns > 100 and queries >= 10_000)
        yield 4 if queries == 1 else group, float(ratio)


def draw():
    groups, ratios = np.array(list(races())).T
    figure, axes = plt.subplots(figsize=(9, 3), layout="constrained")
    heights = groups + np.random.default_rng(0).uniform(-0.22, 0.22, len(groups))
    axes.scatter(ratios, heights, 18, np.where(ratios < 2, "C1", "C0"))
    for ratio, style in (1, "-"), (2, ":"):
        axes.axvline(ratio, color="grey", linestyle=style, linewidth=1)
    axes.set(xscale="log", xlabel="times as fast as the fastest exact peer, one dot for each race")
    ticks = [1, 2, 4, 8, 16, 32, 64]
    axes.set_xticks(ticks, [f"{tick}×" for tick in ticks])
    axes.set_yticks(range(len(GROUPS)), GROUPS)
    axes.minorticks_off()
    axes.invert_yaxis()
    figure.savefig(DOCS / "pictures" / "speed.png", dpi=100)


if __name__ == "__main__":
    draw()
