"""Redraw docs/pictures/ from the guide's examples, and from the page in Chromium."""

import contextlib
import doctest
import sys
import tempfile
from pathlib import Path

import matplotlib
from PIL import Image

from nearkin.cli import main

DOCS = Path(__file__).resolve().parent
sys.path.append(str(DOCS.parent / "tests" / "support"))


def run_guide():
    matplotlib.use("agg")
    matplotlib.rcParams["savefig.bbox"] = "tight"
    text = (DOCS / "guide.md").read_text("utf-8").replace("```", "\n")
    test = doctest.DocTestParser().get_doctest(text, {}, "guide.md", None, 0)
    return doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test).failed


def photograph_page():
    from chromium import chromium

    table = DOCS.parent / "examples" / "penguins.csv"
    main(["explore", str(table), "--target", "species", "-q", "-o", "page.html"])
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1180, "height": 790})
        page.goto(Path("page.html").resolve().as_uri())
        page.fill("#x", "43.6")
        page.fill("#y", "16.6")
        page.locator("#y").blur()
        page.wait_for_selector("#plot[aria-busy=false]")
        page.screenshot(path=DOCS / "pictures" / "explorer.png")
        page.locator("#browser").screenshot(path="rows.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        failures = run_guide()
        photograph_page()
        for path in Path().glob("*.png"):
            picture = Image.open(path).convert("RGB").quantize(256, kmeans=2)
            picture.save(DOCS / "pictures" / path.name, optimize=True)
    sys.exit(bool(failures))
