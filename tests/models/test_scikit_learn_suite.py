"""Run the installed scikit-learn's own test_neighbors.py with our names swapped in.

It takes a minute or two, so it runs where CI is set. docs/scikit-learn.md gives the reasons for
the failures that are listed here.
"""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

# These test private attributes or helpers.
PRIVATE = (
    "test_auto_algorithm",
    "test_is_sorted",
    "test_sort_graph",
    "test_neighbors_minkowski_semimetric_algo_warn",
)
# These expect `algorithm="kd_tree"` or "ball_tree" to refuse a job. Here it is only a hint.
TREE_REFUSALS = (
    "test_neighbors_minkowski_semimetric_algo_error",
    "test_neighbors_metrics",
    "test_predict_sparse_ball_kd_tree",
)
DIFFERENCES = (
    "test_k_and_radius_neighbors_duplicates",
    "test_neighbors_validate_parameters",
    "test_precomputed_sparse_invalid",
)


@pytest.mark.skipif(not os.environ.get("CI"), reason="slow; set CI=true to run it")
def test_scikit_learns_own_tests_pass(tmp_path, capsys):
    command = [sys.executable, "-m", "pytest", "-p", "swap_names", "--junitxml=report.xml"]
    subprocess.run(
        [*command, "-p", "no:cacheprovider", "--pyargs", "sklearn.neighbors.tests.test_neighbors"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1] / "support")},
        capture_output=True,
    )
    tally, unexpected = Counter(), []
    for case in ElementTree.parse(tmp_path / "report.xml").iter("testcase"):
        name, faults = case.get("name"), [*case.iter("failure"), *case.iter("error")]
        if name.startswith(PRIVATE) or case.find("skipped") is not None:
            continue
        if not faults:
            tally["pass"] += 1
        elif name.startswith(TREE_REFUSALS) and "DID NOT RAISE" in faults[0].get("message"):
            tally["expect a tree to refuse"] += 1
        elif name.startswith(DIFFERENCES):
            tally["differ"] += 1
        else:
            unexpected.append(name)
    with capsys.disabled():
        print(f"\nscikit-learn's public cases: {dict(tally)}")
    assert not unexpected
    assert tally["expect a tree to refuse"], "our classes were not swapped in"
    assert tally["pass"] / (tally["pass"] + tally["differ"]) >= 0.97
