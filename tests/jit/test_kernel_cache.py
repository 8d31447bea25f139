"""The kernels' disk cache, on a copy of the package with one small kernel added."""

import shutil

import pytest
from fresh import python

from nearkin.jit import cache

KERNEL = """
from nearkin.base.checks import STORED_TYPES
from nearkin.jit.runtime import kernel

FIRST_SIZE = STORED_TYPES[0].itemsize

@kernel
def first_size(plus):
    return FIRST_SIZE + plus
"""
CALL = """
from numba.core import event
from nearkin.engines.probe import first_size
with event.install_recorder("numba:compile") as compiles:
    size = first_size(0)
print(size, "compiled" if compiles.buffer else "loaded")
"""


@pytest.fixture
def package(tmp_path):
    copy = tmp_path / "source" / "nearkin"
    shutil.copytree(cache.PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "engines" / "probe.py").write_text(KERNEL)
    return copy


@pytest.fixture
def call(package, tmp_path):
    def call(code=CALL, source=package, **environment):
        places = {"PYTHONPATH": str(source.parent), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return python(code, PYTHONDONTWRITEBYTECODE="1", **places | environment)

    return call


def swap_types(package):
    checks = package / "base" / "checks.py"
    checks.write_text(checks.read_text("utf-8").replace('"f4", "f8"', '"f8", "f4"'), "utf-8")


def test_a_reinstall_keeps_the_kernels_and_an_edit_replaces_them(package, call, tmp_path):
    assert call() == "4 compiled"
    moved = shutil.copytree(package, tmp_path / "other" / "nearkin", copy_function=shutil.copy)
    assert call(source=moved) == "4 loaded"
    swap_types(package)
    assert call() == "8 compiled"


def test_a_process_that_outlives_an_edit_saves_nothing_under_the_new_source(package, call):
    edit = f"""
import pathlib, time, nearkin.base.checks
time.sleep(0.05)
checks = pathlib.Path({str(package / "base" / "checks.py")!r})
checks.write_text(checks.read_text("utf-8").replace('"f4", "f8"', '"f8", "f4"'), "utf-8")
"""
    assert call(edit + CALL) == "4 compiled"
    assert call() == "8 compiled"


def test_a_kernel_from_outside_the_digest_is_never_saved(package, call, tmp_path):
    (package / "index" / "probe.py").write_text(KERNEL)
    assert call(CALL.replace("engines", "index")) == "4 compiled"
    assert not list(tmp_path.glob("cache/**/*first_size*"))


def test_a_damaged_kernel_is_compiled_and_saved_again(call, tmp_path):
    call()
    (file,) = tmp_path.glob("cache/**/*first_size*")
    file.write_bytes(file.read_bytes()[:-100])
    assert [call(), call()] == ["4 compiled", "4 loaded"]


@pytest.mark.parametrize("damage", ["empty", "cut", "changed", "a folder"])
def test_a_file_that_is_not_whole_is_absent(damage, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert cache.write("name", b"content")
    assert cache.read("name") == b"content"
    (file,) = tmp_path.glob("**/name")
    whole = file.read_bytes()
    file.unlink()
    if damage == "a folder":
        file.mkdir()
    else:
        file.write_bytes({"empty": b"", "cut": whole[:-1], "changed": whole[:-1] + b"!"}[damage])
    assert cache.read("name") is None
    assert cache.write("name", b"content") == (None if damage == "a folder" else file.parent)
    assert [path.name for path in file.parent.iterdir()] == ["name"]


def test_it_works_where_no_cache_can_be_written(call, tmp_path):
    (tmp_path / "cache").write_text("A file is in the way, which stops even root.")
    assert call() == "4 compiled"


def test_kernels_run_where_numba_is_disabled(tmp_path):
    code = """
    from nearkin.engines.contract import Rows
    from nearkin.engines.tree import TreeEngine
    from nearkin.metrics.table import EUCLIDEAN
    import numba
    found = TreeEngine(Rows(rows), EUCLIDEAN, 1).nearest(rows[:99], 1, 1)
    print(found[1].sum(), numba.config.DISABLE_JIT)
    """
    assert python(code, NUMBA_DISABLE_JIT="1", NUMBA_CACHE_DIR=str(tmp_path)) == "4851 1"
