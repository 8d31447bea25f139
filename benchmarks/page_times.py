"""How soon the page answers, with 5,000 points in headless Chromium without a GPU.

    python benchmarks/page_times.py

"Drag" and "Draft" are the median script time of the frame after a move of the query, or of k.
"Sharp" is the time from a change of k until the map has its full resolution.
"""

import sys
import tempfile
from pathlib import Path

from sklearn.datasets import make_blobs, make_friedman1, make_moons

import nearkin
from nearkin.explorer import explore

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))

ROWS = 5000
TABLES = {
    "2 classes": (nearkin.AutoKNNClassifier, make_moons(ROWS, noise=0.3, random_state=7)),
    "12 classes": (nearkin.AutoKNNClassifier, make_blobs(ROWS, centers=12, random_state=7)),
    "regression": (nearkin.AutoKNNRegressor, make_friedman1(ROWS, random_state=7)),
}
MEASURE = """async (k) => {
    const frame = () => new Promise(requestAnimationFrame);
    const change = async (id, value) => {
        let start;
        requestAnimationFrame(() => (start = performance.now()));  // runs before the page's own
        byId(id).value = value;
        byId(id).dispatchEvent(new Event("input", { bubbles: true }));
        await frame();
        return performance.now() - start;
    };
    const median = async (job) => {
        const times = [];
        for (let step = 0; step < 11; step++) times.push(await job(step));
        return times.sort((a, b) => a - b)[5];
    };
    const draft = await median((step) => change("k", k - (step % 2)));
    const start = performance.now();
    await change("k", k);
    while (byId("map").width < byId("plot").clientWidth / 2) await frame();
    const sharp = performance.now() - start;
    return [await median((step) => change("x", step / 20)), draft, sharp];
}"""


def main():
    from chromium import chromium

    print("| Table | k | Drag | Draft | Sharp |")
    with chromium() as browser, tempfile.TemporaryDirectory() as folder:
        for name, (kind, (X, y)) in TABLES.items():
            explore(kind().fit(X, y), X, y).save(path := Path(folder, "page.html"))
            page = browser.new_page(viewport={"width": 1280, "height": 800})
            page.goto(path.as_uri())
            for k in 15, 100:
                times = " | ".join(f"{ms:,.0f} ms" for ms in page.evaluate(MEASURE, k))
                print(f"| {name} | {k} | {times} |")
            page.close()


if __name__ == "__main__":
    main()
