"""Run the installed scikit-learn's own tests with our names swapped in.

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


def run_swapped(folder, *modules):
    command = [sys.executable, "-m", "pytest", "-p", "swap_names", "--junitxml=report.xml"]
    paths = [str(Path(__file__).parents[1] / "support"), *filter(None, [os.getenv("PYTHONPATH")])]
    subprocess.run(
        [*command, "-p", "no:cacheprovider", "--pyargs", *modules],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
    )
    return ElementTree.parse(folder / "report.xml").iter("testcase")


@pytest.mark.skipif(not os.environ.get("CI"), reason="slow; set CI=true to run it")
def test_scikit_learns_own_tests_pass(tmp_path, capsys):
    tally, unexpected = Counter(), []
    for case in run_swapped(tmp_path, "sklearn.neighbors.tests.test_neighbors"):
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


# These expect scikit-learn's wording of an error, or one of the deliberate differences.
OTHER_DIFFERENCES = {
    "test_array_object_type",
    "test_bad_pyfunc_metric",
    "test_lof_duplicate_samples",
    "test_lof_error_n_neighbors_too_large",
    "test_query_haversine",
}


@pytest.mark.skipif(not os.environ.get("CI"), reason="slow; set CI=true to run it")
def test_scikit_learns_tests_of_imputer_outlier_factor_and_trees_pass(tmp_path, capsys):
    trees = ["test_ball_tree", "test_kd_tree", "test_neighbors_tree"]
    modules = [f"sklearn.neighbors.tests.{name}" for name in ["test_lof", *trees]]
    passed, failed = Counter(), []
    for case in run_swapped(tmp_path, *modules, "sklearn.impute.tests.test_knn"):
        name = case.get("name")
        if case.find("skipped") is not None or case.find("properties") is None:
            continue
        if case.find("failure") is None and case.find("error") is None:
            passed[case.find("properties")[0].get("value")] += 1
        else:
            failed.append(name)
    with capsys.disabled():
        print(f"\nscikit-learn's cases that pass: {dict(passed)}; that differ: {failed}")
    assert set(passed) == {"KNNImputer", "LocalOutlierFactor", "trees"}
    assert {name.partition("[")[0] for name in failed} <= OTHER_DIFFERENCES
