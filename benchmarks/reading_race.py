"""Reading files, and predicting a long one from the command line.

    python benchmarks/reading_race.py [--rows N] [--before FOLDER] [--only read labels numbers]

FOLDER holds the source of another version of nearkin, which then predicts the same rows.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas
import polars

import nearkin


def homes(count, seed):
    random = np.random.default_rng(seed)
    frame = polars.DataFrame(
        {
            "id": np.arange(count),
            "area": random.normal(90, 20, count).round(1),
            "rooms": random.integers(1, 8, count),
            "noise": random.normal(size=count).round(4),
            "income": random.lognormal(10, 0.5, count).round(2),
            "town": polars.Series(["Aa", "Bé", "Cc", "Dd"])[random.integers(4, size=count)],
            "built": np.datetime64("2001-01-01") + random.integers(0, 5000, count).astype("m8[D]"),
        }
    )
    price = (
        1000 * frame["area"] + 3000 * frame["rooms"] + 40_000 * (frame["town"] == "Bé").cast(int)
    )
    return frame, (price + random.normal(0, 4000, count)).round()


def command(source, *arguments):
    """Seconds, and the peak in MB."""
    environment = os.environ | ({"PYTHONPATH": source} if source else {})
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, "-m", "nearkin", *arguments, "-q"], env=environment)
    peak = 0
    while child.poll() is None:
        # The child's own rusage would include this process's size at the fork.
        status = Path(f"/proc/{child.pid}/status").read_text()
        peak = max(
            [peak, *(int(line.split()[1]) for line in status.split("\n") if "VmHWM" in line)]
        )
        time.sleep(0.05)
    assert child.returncode == 0
    return time.perf_counter() - start, peak / 1000


def read(folder):
    for count in 1000, 500_000:
        homes(count, 2)[0].write_csv(path := folder / "read.csv")
        for name, reader in {
            "nearkin": nearkin.read_table,
            "pandas": lambda path: pandas.read_csv(path, parse_dates=["built"]),
            "Polars": lambda path: polars.read_csv(path, try_parse_dates=True),
        }.items():
            times = []
            for _ in range(2):
                start = time.perf_counter()
                reader(path)
                times.append(time.perf_counter() - start)
            print(f"read {count:,} rows, {name}: {min(times) * 1000:,.0f} ms")


def predict(folder, case, before):
    frame, price = homes(10_000, 0)
    y, k = (price, 100) if case == "numbers" else ((price > price.median()).cast(str), 15)
    frame.with_columns(y=y).write_csv(folder / "train.csv")
    for source in [None, *filter(None, [before])]:
        model = folder / "model.nearkin"
        command(source, "fit", folder / "train.csv", "--target", "y", "-k", str(k), "-o", model)
        new = "--new", folder / "new.csv", "-o", folder / "out.csv"
        seconds, peak = command(source, "predict", model, *new)
        print(
            f"{case}, k={k}, {source or 'this version'}: {seconds:.1f} s, {peak:.0f} MB", flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--before")
    parser.add_argument("--only", nargs="+", default=["read", "labels", "numbers"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        homes(options.rows, 1)[0].write_csv(folder / "new.csv")
        for case in options.only:
            read(folder) if case == "read" else predict(folder, case, options.before)


if __name__ == "__main__":
    main()
