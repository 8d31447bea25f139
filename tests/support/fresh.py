"""Run code in a process of its own."""

import os
import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import os, signal, sys, threading
import numpy as np
import nearkin
rows = np.random.default_rng(0).normal(size=(30_000, 3))
"""
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def python(code, **environment):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
