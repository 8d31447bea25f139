"""Race nearkin against its peers, and write the tables of the docs.

    python benchmarks/run.py [--only SECTION ...] [--match TEXT] [--seed N]

The first run installs the peers into .venv-bench. A run with --match only prints.
"""

import argparse
import importlib.metadata
import importlib.util
import math
import os
import platform
import re
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Sections that write their own lines: the module and function of each.
LISTED = {
    "quality": "tuning_race.quality",
    "tuning": "tuning_race.tuning",
    "commands": "command_race.commands",
    "interfaces": "interface_race.interfaces",
    "pictures": "picture_race.pictures",
    "peak": "peak.rates",
}
WHOLE = "quality", "peak"  # those of them that take no --match
SECTIONS = ("search", "metrics", "estimators", "footprint", *LISTED)
PACKAGES = "numba faiss-cpu scikit-learn scikit-learn-intelex scipy pykdtree napf sparse_dot_topn"
READY = "NEARKIN_BENCHMARK_READY"


def restart():
    """Run again with the peers installed, and with each BLAS free to use its best kernel."""
    python = sys.executable
    if not all(map(importlib.util.find_spec, ("nearkin", "faiss", "napf", "sparse_dot_topn"))):
        home = ROOT / ".venv-bench"
        python = home / ("Scripts" if os.name == "nt" else "bin") / "python"
        if not home.exists():
            venv.create(home, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "-e", f"{ROOT}[bench]"], check=True)
    environment = {
        key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")
    }
    if "avx512f" in cpu_info():  # the OpenBLAS in FAISS's wheel does not know every such CPU
        environment["OPENBLAS_CORETYPE"] = "SkylakeX"
    return subprocess.run([python, *sys.argv], env=environment | {READY: "1"}).returncode


def cpu_info():
    return Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""


def machine():
    import threadpoolctl
    from peers import THREADS

    from nearkin.engines.dense.cpu import best_tile
    from nearkin.jit.runtime import target

    name = next(iter(re.findall(r"model name\s*: (.*)", cpu_info())), platform.processor())
    installed = {
        found.name.replace("_", "-"): found.version for found in importlib.metadata.distributions()
    }
    names = [name.replace("_", "-") for name in PACKAGES.split()]
    versions = ", ".join(f"{name} {installed[name]}" for name in names if name in installed)
    kernels = sorted(
        {lib["architecture"] for lib in threadpoolctl.threadpool_info() if "architecture" in lib}
    )
    return (
        f"{name} ({target()[1]}), {THREADS} threads, tile `{best_tile().name}`, "
        f"OpenBLAS kernels {' and '.join(kernels)}; {versions}."
    )


def duration(seconds):
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def ratio(lead):
    """A loss is in bold."""
    return f"{lead:.1f}" if lead >= 1 else f"**{lead:.{2 if lead >= 0.01 else 3}f}**"


def line(*cells):
    return "| " + " | ".join(map(str, cells)) + " |"


def result_line(result):
    size = " × ".join(f"{n:,}" for n in result.shape)
    lead = f"{result.ratio:.1f}" if result.ratio >= 2 else f"**{result.ratio:.2f}**"
    ours = result.label, size, f"{result.queries:,}", result.k, result.engine
    times = duration(result.seconds), result.peer.strip(), duration(result.peer_seconds)
    return line(*ours, *times, lead)


def table(races):
    from real import UnavailableError

    lines, ratios = [], []
    for race in races:
        try:
            for result in race():
                lines.append(result_line(result))
                ratios.append(result.ratio)
                print(lines[-1], flush=True)
        except UnavailableError as reason:
            print(f"Skipped: {reason}")
    if not ratios:
        return ""
    mean = math.prod(ratio ** (1 / len(ratios)) for ratio in ratios)
    under = [sum(ratio < limit for ratio in ratios) for limit in (2, 1.5, 1)]
    summary = (
        f"Geometric mean {mean:.1f}× over {len(ratios)} races. "
        f"{under[0]} are under 2× (in bold), {under[1]} under 1.5×, and {under[2]} under 1×."
    )
    print(summary)
    head = "| Input | Shape | Queries | k | Engine | nearkin | Fastest peer | Its time | Ratio |"
    return "\n".join([summary, "", head, "|---|--:|--:|--:|---|--:|---|--:|--:|", *lines])


def measure(section, match, seed):
    from functools import partial

    import estimator_race
    import footprint
    import inputs
    import metrics_race
    import race

    if section in LISTED:
        lines, (module, function) = [], LISTED[section].split(".")
        options = (seed,) if section in WHOLE else (seed, match)
        for text in getattr(importlib.import_module(module), function)(*options):
            print(text, flush=True)
            lines.append(text)
        return "\n".join(lines).strip()
    if section == "footprint":
        return footprint.table()
    if section == "search":
        return table(partial(race.race, case, seed) for case in inputs.SEARCH if match in case.name)
    races = metrics_race.METRICS if section == "metrics" else estimator_race.ESTIMATORS
    return table(partial(each, seed) for each in races if match in each.__name__)


def read_options(doc, sections):
    parser = argparse.ArgumentParser(description=doc.partition("\n")[0])
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    parser.add_argument("--match", default="", help="run the inputs whose name holds this text")
    parser.add_argument("--seed", type=int, default=1)
    return parser.parse_args()


def replace_section(name, text):
    page, start, end = ROOT / "docs" / "speed.md", f"<!-- {name} -->", f"<!-- /{name} -->"
    before, rest = page.read_text("utf-8").split(start)
    page.write_text(f"{before}{start}\n{text}\n{end}{rest.split(end)[1]}", "utf-8")


def main():
    options = read_options(__doc__, SECTIONS)
    if READY not in os.environ:
        return restart()
    from nearkin.engines.planner import long_run

    for section in options.only:
        with long_run():
            text = measure(section, options.match, options.seed)
        if not options.match:
            replace_section(section, text)
            replace_section("machine", machine())
    if "search" in options.only and not options.match:
        importlib.import_module("chart").draw()
    return 0


if __name__ == "__main__":
    sys.exit(main())
