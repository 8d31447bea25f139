"""How near the dense engine comes to the rate at which one core can multiply 8-bit codes."""

import ctypes

import numpy as np
from llvmlite import binding, ir
from race import best_time

import nearkin
from nearkin.engines.dense.cpu import best_tile
from nearkin.engines.dense.tile import Emitter
from nearkin.jit.runtime import target

CHAINS, TURNS = 12, 10**7  # independent sums, which hide the instruction's latency


def bare_rate():
    """Products a second, for the tile's own step with no loads and no test."""
    tile, module, long = best_tile(), ir.Module(), ir.IntType(64)
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [long, long]), "spin")
    entry, loop, end = (function.append_basic_block() for _ in range(3))
    b = ir.IRBuilder(entry)
    emitter = Emitter(b, tile, [], None, None)
    memory = b.inttoptr(function.args[1], emitter.sums.as_pointer())
    places = [b.gep(memory, [long(at)]) for at in range(CHAINS + 1)]
    query, *starts = (b.load(place, align=1) for place in places)
    b.branch(loop)
    b.position_at_end(loop)
    olds = [b.phi(value.type) for value in (function.args[0], *starts)]
    news = [b.sub(olds[0], long(1)), *(emitter._step(old, old, query) for old in olds[1:])]
    for old, start, new in zip(olds, (function.args[0], *starts), news, strict=True):
        old.add_incoming(start, entry)
        old.add_incoming(new, loop)
    b.cbranch(b.icmp_signed(">", news[0], long(0)), loop, end)
    b.position_at_end(end)
    for new, place in zip(news[1:], places, strict=False):
        b.store(new, place, align=1)
    b.ret_void()
    triple, cpu, features = target()
    machine = binding.Target.from_triple(triple).create_target_machine(cpu, features, opt=3)
    with binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine) as engine:
        engine.finalize_object()
        signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)
        spin, data = signature(engine.get_function_address("spin")), np.ones(4096, np.uint8)
        return TURNS * CHAINS * 4 * tile.lanes / best_time(lambda: spin(TURNS, data.ctypes.data))


def rates(seed):
    random = np.random.default_rng(seed)
    yield "| One core, 50,000 rows, k = 10 | Products a second | Share of the peak |"
    yield "|---|--:|--:|"
    for columns in 16, 128, 512:
        rows, queries = (random.standard_normal((n, columns), np.float32) for n in (50_000, 1_500))
        index = nearkin.Index(rows, n_jobs=1)
        index.search(queries)
        rate = rows.size * len(queries) / best_time(lambda: index.search(queries))  # noqa: B023
        peak = bare_rate()
        share = f"{rate / peak:.0%} of {peak / 1e9:.0f} G"
        yield f"| {columns} columns | {rate / 1e9:.0f} G | {share} |"
