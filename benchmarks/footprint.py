"""Memory and Ctrl-C, each measured in a fresh process. Needs Linux."""

import subprocess
import sys

ROWS = """
import os, re, signal, threading, time
import numpy as np
rows = np.random.default_rng(0).{make}
"""
MEMORY = """
import nearkin.engines.planner
def status(name):
    return 1024 * int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
with nearkin.engines.planner.long_run():  # loads the kernels
    nearkin.Index(rows[:20_000]).search(rows[:2000])
open("/proc/self/clear_refs", "w").write("5")  # resets the peak
before = status("VmRSS")
found = nearkin.Index(rows).search(rows[:2000])
print(f"{(status('VmHWM') - before) / rows.nbytes:.2f} × the rows' {rows.nbytes / 1e6:,.0f} MB")
"""
INTERRUPT = """
import nearkin
index = nearkin.Index(rows)
index.search(rows[:2000])
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
start = time.perf_counter()
try:
    index.search(rows)
except KeyboardInterrupt:
    print(f"{time.perf_counter() - start - 1:.2f} s")
"""


def python(code, make):
    command = [sys.executable, "-c", ROWS.format(make=make) + code]
    return subprocess.check_output(command, text=True).strip()


def figures():
    for count, columns, dtype in (
        (10_000_000, 3, "f4"),
        (10_000_000, 3, "f8"),
        (10_000_000, 16, "f4"),
        (1_000_000, 128, "f4"),
        (500_000, 784, "u1"),
    ):
        shape = (count, columns)
        make = (
            f"integers(256, size={shape}, dtype='u1')"
            if dtype == "u1"
            else f"standard_normal({shape}, '{dtype}')"
        )
        yield f"Peak extra memory, {count:,} × {columns} `{dtype}`", python(MEMORY, make)
    yield (
        "Ctrl-C takes effect, 1,000,000 × 256",
        python(INTERRUPT, "random((1_000_000, 256), 'f4')"),
    )


def table():
    lines = ["| Measure | Figure |", "|---|--:|"]
    for name, figure in figures():
        lines.append(f"| {name} | {figure} |")
        print(lines[-1], flush=True)
    return "\n".join(lines)
