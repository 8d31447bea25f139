"""`nearkin warm-up`."""

from argparse import Namespace

import nearkin
from nearkin.cli import console


def run(options: Namespace) -> None:
    folder = nearkin.warm_up(options.metric)
    if folder is None:
        raise OSError("No folder can hold the kernels. Set NUMBA_CACHE_DIR to one that can.")
    console.say(f"The kernels are in {folder}.")
