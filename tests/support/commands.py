"""A small table, and a fixture that runs commands beside it."""

import csv
import io
from collections import namedtuple
from pathlib import Path

import pytest
from homes import homes

from nearkin.cli import main

FRAME, PRICE, BAND = homes(27)  # too few rows to learn weights, which keeps these tests quick
FRAME = FRAME.drop(columns="remark").assign(income=(PRICE * 37.3 % 50 * 99).round(2))
FRAME["band"] = BAND.mask(BAND.index % 6 == 2)
CLEAN = FRAME.to_csv(index=False)
Ran = namedtuple("Ran", "status out err rows")


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command in a folder that holds clean.csv. Keywords are more files, as CSV text."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NEARKIN_DEBUG", raising=False)

    def run(command, **files):
        for name, text in {"clean": CLEAN, **files}.items():
            Path(f"{name}.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        status = main(command.split() if isinstance(command, str) else command)
        out, err = capsys.readouterr()
        return Ran(status, out, err, list(csv.DictReader(io.StringIO(out))))

    return run
