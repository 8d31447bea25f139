"""Search and predict on Dask, for rows or queries that outgrow one machine. See docs/dask.md.

    index      `ShardedIndex`                     sources   Dask collections as lists of parts
    models     votes over a sharded index         shards    what runs on the workers
    scoring    any model on a Dask collection     cluster   where things run
    placement  keeps tasks beside their shards    coordinator  builds shards, and merges lists

Every task uses one thread, so Dask alone decides how many cores are busy.
"""

import importlib.util

if importlib.util.find_spec("dask") is None:
    raise ImportError("nearkin.distributed needs Dask: install nearkin with its extra, [dask].")

from nearkin.distributed.index import ShardedIndex
from nearkin.distributed.models import ShardedKNNClassifier, ShardedKNNRegressor
from nearkin.distributed.scoring import predict

__all__ = ["ShardedIndex", "ShardedKNNClassifier", "ShardedKNNRegressor", "predict"]
