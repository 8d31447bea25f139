"""Compile kernels ahead of their first use, by searching a small sample with every engine."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from nearkin.base.arrays import Matrix
from nearkin.engines.angular import unit_rows
from nearkin.engines.contract import Engine, Rows
from nearkin.engines.planner import candidates, startup
from nearkin.engines.planner.profile import Profile
from nearkin.jit import cache
from nearkin.metrics.forms import UNEQUAL
from nearkin.metrics.table import Metric, find_metric

USUAL_METRICS = (
    "euclidean",
    "cosine",
    "manhattan",
    "chebyshev",
    "inner_product",
    "hamming",
    "jaccard",
)
# Enough rows, near enough to a surface, that engines use their means of sorting queries.
ROWS, COLUMNS, DIMENSIONS = 8000, 64, 3
QUERIES = 300


def warm_up(metrics: Iterable[str] | str | None = None) -> Path | None:
    """Compile and load the kernels now, so that no later search waits for them or does without.

    They are kept on disk for later processes on this kind of CPU. Call it while building a
    container image, or when a service starts. Once they are on disk, it only loads them.

    Parameters
    ----------
    metrics : str or list of str, optional
        The metrics to prepare for, on dense and on sparse rows. By default: Euclidean, cosine,
        Manhattan, Chebyshev, inner product, Hamming and Jaccard, and the recommender too.

    Returns
    -------
    Path or None
        The folder that holds the kernels, or None if no folder could be written to.

    Examples
    --------
    >>> import nearkin
    >>> folder = nearkin.warm_up("euclidean")  # doctest: +SKIP
    """
    names = USUAL_METRICS if metrics is None else [metrics] if isinstance(metrics, str) else metrics
    random = np.random.default_rng(0)
    sample = random.normal(size=(ROWS, DIMENSIONS)) @ random.normal(size=(DIMENSIONS, COLUMNS))
    sample += 0.01 * random.normal(size=sample.shape)
    done = set()
    for metric in [find_metric(name, None, None, sample) for name in names]:
        for profile in _profiles(sample, metric):
            for one in candidates.CANDIDATES:
                if one.is_compiled and one.takes_rows(profile) and one.kernels(profile) not in done:
                    _exercise(one, profile)
                    done.add(one.kernels(profile))
        if metric.form is not None:
            _exercise_lone(sample, metric)
        if metric.form is not None and (metric.form.is_square or metric.form.is_product):
            _exercise_approximate(sample + random.normal(size=sample.shape), metric)
    if metrics is None:
        from nearkin.engines.sparse import products, ridge

        products.warm_up()
        ridge.warm_up()
    return cache.write("warmed", b"")


def _profiles(sample: Matrix, metric: Metric) -> Iterator[Profile]:
    """The sample in each form that has kernels of its own."""
    if metric.function is not None or metric.facts.is_precomputed:
        return
    if metric.form in (None, UNEQUAL):
        sample = (sample > 0) * 1.0
    for dtype in np.float32, np.float64:
        rows = Rows(sample.astype(dtype), owned=True)
        yield Profile(unit_rows(rows, 1) if metric.unit else rows, metric)
    if metric.takes_sparse:
        import scipy.sparse

        yield Profile(Rows(scipy.sparse.csr_array(sample[:QUERIES]), owned=True), metric)


def _exercise_lone(sample: Matrix, metric: Metric) -> None:
    """The kernels for a lone query under a filter, or between updates."""
    from nearkin.engines import listed, shortlist

    for dtype in np.float32, np.int16:  # floats have a kernel of their own
        listed.lister_for(Rows(sample[:2].astype(dtype)), metric)(sample[0], shortlist.NO_NUMBERS)


def _exercise(candidate: candidates.Candidate, profile: Profile) -> None:
    def in_numpy(rows: Rows) -> Engine:
        return candidates.Pairwise().build(Profile(rows, profile.metric), 1, in_numpy)

    rows = profile.rows
    queries = rows.values if profile.is_sparse else rows.wide(slice(QUERIES))
    candidate.build(profile, None, in_numpy).warm_up(queries)
    startup.ledger.load(candidate.kernels(profile))


def _exercise_approximate(sample: Matrix, metric: Metric) -> None:
    from nearkin.engines.approximate import ApproximateEngine
    from nearkin.engines.approximate.searcher import Effort

    if metric.prepare is None and (engine := ApproximateEngine.build(sample, metric, None, None)):
        engine.nearest(sample[:1], 1, Effort(1, 2, margin=0.0), None, 1)
