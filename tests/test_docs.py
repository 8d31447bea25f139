"""The examples in the README, the docs and the docstrings run, and the reference is complete."""

import doctest
import importlib
import re
import shlex
import shutil
from pathlib import Path

import pytest

import nearkin
from nearkin.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if ">>>" in page.read_text("utf-8")
]


@pytest.fixture(autouse=True)
def _beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    text = page.read_text("utf-8").replace("```", "\n")
    test = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)
    assert doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test).failed == 0


COMMANDS = {
    page.name: lines
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if (
        lines := re.findall(
            r"(?m)^(?:\.venv/bin/)?nearkin (.*examples/.*)", page.read_text("utf-8")
        )
    )
}


@pytest.mark.parametrize("page", COMMANDS)
def test_commands(page):
    for line in COMMANDS[page]:
        assert main(shlex.split(line)) == 0, line


def test_the_readme_shows_its_first_commands_report(capsys):
    main(shlex.split(COMMANDS["README.md"][0]))
    # Later lines hold tuned figures, whose last digits depend on the CPU.
    opening = "".join(capsys.readouterr().err.splitlines(keepends=True)[:2])
    assert f"```text\n{opening}k = " in (ROOT / "README.md").read_text("utf-8")


SOURCES = [
    ".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("src/nearkin/**/*.py"))
    if ">>> " in path.read_text("utf-8")
]


@pytest.mark.parametrize("name", SOURCES)
def test_docstrings(name):
    """An example may use `nearkin` and its own module's names."""
    module = importlib.import_module(name)
    result = doctest.testmod(
        module, extraglobs={"nearkin": nearkin}, optionflags=doctest.NORMALIZE_WHITESPACE
    )
    assert result.attempted
    assert not result.failed


def test_the_reference_has_every_public_name():
    pages = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/api/*.md"))
    listed = set(re.findall(r"(?m)^::: nearkin\.(\S+)$", pages))
    modules = {*dir(nearkin), "recommend", "regions", "tables"} - {*nearkin.__all__}
    public = {*nearkin.__all__}
    for name in modules - listed:  # a listed module brings its own names
        own = importlib.import_module(f"nearkin.{name}").__all__
        public |= {f"{name}.{each}" for each in own if each not in nearkin.__all__}
    assert public - listed == set()


def test_the_package_tells_its_version():
    assert re.match(r"\d+\.\d+\.\d+", nearkin.__version__)
