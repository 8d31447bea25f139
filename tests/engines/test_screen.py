"""The dense engine's screens and tiles on their own, pair by pair."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llvmlite import binding as llvm
from llvmlite import ir
from oracle import all_distances, assert_exact
from samples import normal
from shapes import SHAPES, sample

from nearkin.base.results import blank
from nearkin.engines.contract import Rows
from nearkin.engines.dense import DenseEngine, scan
from nearkin.engines.dense.cells import FIRST, LAST
from nearkin.engines.dense.codes import make_codes
from nearkin.engines.dense.cpu import TILES, best_tile, usable_tiles
from nearkin.engines.dense.scanner import Scanner
from nearkin.engines.dense.tile import Emitter
from nearkin.engines.select import begin
from nearkin.engines.tree.powers import POWER_FLOOR, POWER_SLACK, rough_power
from nearkin.jit.runtime import features_of, kernel
from nearkin.jit.vector import load, store
from nearkin.metrics import forms
from nearkin.metrics.table import find_metric


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@kernel
def screen_each_pair(cells, codes, probes, collector, totals, kept, lower, upper):
    """For every row, set the query's reach to exactly that row's total, and run the tile."""
    size, probes.slots[0] = codes.tile.rows, 0
    probes.cells[0] = probes.coded[0] = -1
    for block in range(len(cells.blocks)):
        first, _ = scan._panels(cells, codes, probes, block)
        start = cells.blocks[block][FIRST]
        for place in range(start, cells.blocks[block][LAST]):
            row, panel, lane = cells.numbers[place], first + (place - start) // size, place % size
            begin(collector, 0, np.inf)
            collector.reach[0] = totals[row]
            if scan._approach(cells, codes, probes, collector, block, 0):
                scan._aim(codes, probes, collector, block, 0)
                scan._sweep_one(codes, probes, probes.slots, panel, panel + 1)
                probes.masks[0] &= 1 << lane
                kept[row] = scan._offer_kept(codes, probes, collector, block, panel, 0, 0, 0)
                lower[row], upper[row] = collector.lower[0][0], collector.upper[0][0]


def screened(tile, metric, rows, query, cells):
    totals = all_distances(rows, query[None], metric)[0]
    layout = DenseEngine(Rows(rows), find_metric(metric, None, None, rows), 1, cells, tile)._layout
    scanner = Scanner(layout, layout.codes.tile, 1, 1)
    codes = make_codes(
        layout.codes.tile, layout.codes.screen, layout.cells, len(query), layout.block
    )
    codes = codes if tile.is_transient else layout.codes
    scanner.probes.queries[0, : len(query)] = query
    kept, lower, upper = np.zeros((3, len(rows)))
    screen_each_pair(
        layout.cells, codes, scanner.probes, scanner.collector, totals, kept, lower, upper
    )
    return totals, kept, lower, upper


@pytest.mark.parametrize("tile", [best_tile(), best_tile().in_float32()], ids=["8-bit", "float32"])
@pytest.mark.parametrize("metric", ["sqeuclidean", "inner_product", "manhattan", "chebyshev"])
@given(
    kind=st.sampled_from(sorted(SHAPES)),
    seed=st.integers(0, 10**6),
    columns=st.sampled_from([1, 2, 5, 16, 64, 65, 1100]),
    cells=st.sampled_from([1, 4]),
)
def test_no_row_within_reach_is_discarded_and_its_bounds_hold(
    tile, metric, kind, seed, columns, cells
):
    rows, queries = sample(kind, seed, 150, columns, queries=4)
    for query in queries[1:]:
        totals, kept, lower, upper = screened(tile, metric, rows, query, cells)
        assert kept.all()
        assert ((lower <= totals) & (totals <= upper)).all()


@pytest.mark.parametrize("metric", ["sqeuclidean", "manhattan"])
def test_the_bounds_are_tight_on_ordinary_data(metric):
    rows, queries = sample("gaussian", 0, 500, 128)
    totals, _, lower, upper = screened(best_tile(), metric, rows, queries[-1], 1)
    assert np.median((upper - lower) / totals) < 0.06


@pytest.mark.parametrize(
    ("metric", "rows", "queries"),
    [
        ("inner_product", normal(3000, 64) + 20, normal(40, 64) + 20),
        ("inner_product", normal(3000, 64) * 1e-3 - 1e3, normal(40, 64)),
        ("euclidean", unit(normal(3000, 64)), normal(40, 64) * 1e-3),
        ("euclidean", unit(normal(3000, 64)), normal(40, 64) * 1e-8),
        ("euclidean", unit(normal(3000, 64) + 0.3), np.zeros((40, 64))),
    ],
)
def test_offset_rows_and_queries_near_the_origin_leave_few_rows_to_measure(metric, rows, queries):
    rows = rows.astype(np.float32)
    layout = DenseEngine(Rows(rows), find_metric(metric, None, None, rows), 1)._layout
    scanner, found = Scanner(layout, layout.codes.tile, 5, 40), blank(40, 5)
    scanner(queries, np.inf, *found)
    assert_exact(found, all_distances(rows, queries, metric))
    assert scanner.collector.measured[0] / len(queries) < 40


@kernel
def rough_powers(values, power, out):
    for at in range(0, len(values), 8):
        store(out, at, rough_power(load(values, at, 8), power))


@pytest.mark.parametrize("power", [0.01, 0.5, 1.5, 3.0, 20.0])
def test_rough_powers_stay_within_their_stated_error(power):
    values = np.append(np.geomspace(5e-324, 1e150 ** min(1, 2 / power), 400_001), np.zeros(7))
    found, expected = np.empty_like(values), values**power
    rough_powers(values, power, found)
    assert (abs(found - expected) <= expected * POWER_SLACK / 2 + POWER_FLOOR).all()


def llvm_target(triple):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        return llvm.Target.from_triple(triple)
    except RuntimeError:
        pytest.skip(f"this build of LLVM has no {triple} target")


X86, ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"


@pytest.mark.parametrize("form", [forms.SQUARES, forms.GAPS, forms.WIDEST_GAP], ids=repr)
@pytest.mark.parametrize(
    ("name", "triple", "summing", "widest"),
    [
        ("avx512vnni", X86, r"vpdpbusd\t%zmm", r"vpmaxub\t.*%zmm"),
        ("avxvnni", X86, r"vpdpbusd\t%ymm", r"vpmaxub\t.*%ymm"),
        ("avx512", X86, r"vpmaddubsw\t%zmm", r"vpmaxub\t.*%zmm"),
        ("avx2", X86, r"vpmaddubsw\t%ymm", r"vpmaxub\t.*%ymm"),
        ("neon", ARM, r"sdot\tv\d+\.4s", r"umax\tv\d+\.16b"),
        ("plain", ARM, r"(smull|smlal|saddlp|sadalp|sshll)2?\tv", r"umax\tv\d+\.16b"),
    ],
)
def test_every_tile_compiles_for_its_own_cpu(name, triple, summing, widest, form):
    target = llvm_target(triple)
    module, words = ir.Module(), ir.IntType(32).as_pointer()
    tile, module.triple = TILES[name].for_form(form), triple
    arguments = [ir.IntType(64)] + [words] * (2 + tile.queries)
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), arguments), "tile")
    builder, (steps, panel, dots, *probes) = (
        ir.IRBuilder(function.append_basic_block()),
        function.args,
    )
    Emitter(builder, tile, probes, steps, dots).multiply(panel)
    builder.ret_void()
    parsed = llvm.parse_assembly(str(module))
    parsed.verify()
    machine = target.create_target_machine(features=",".join("+" + need for need in tile.needs))
    assert re.search(widest if form.is_max else summing, machine.emit_assembly(parsed))


@pytest.mark.parametrize(
    ("cpu", "has_dot"), [("apple-m1", True), ("neoverse-n1", True), ("cortex-a72", False)]
)
def test_the_arm_dot_product_is_known_from_the_cpus_name(cpu, has_dot):
    llvm_target(ARM)
    assert (TILES["neon"].needs <= features_of(ARM, cpu, "+neon")) == has_dot


def test_a_tile_can_be_named_only_if_this_cpu_runs_it(monkeypatch):
    monkeypatch.setenv("NEARKIN_TILE", "plain")
    assert best_tile() == TILES["plain"]
    absent = next(tile for tile in TILES.values() if tile not in usable_tiles())
    monkeypatch.setenv("NEARKIN_TILE", absent.name)
    with pytest.raises(ValueError, match="cannot run here"):
        best_tile()
