"""Race the imputer, the outlier factor and the trees, and score `impute` and `outliers`.

python benchmarks/switch_race.py SECTION ... [--match TEXT] [--seed N]
"""

import argparse
import resource
from functools import partial

import numpy as np
import real
import sklearn.impute
import sklearn.neighbors
from peers import THREADS
from race import best_time, timed
from run import duration

import nearkin
from nearkin.engines.planner import long_run

SAMPLED = 2000  # a slow peer answers this many queries, and its time is scaled up


def shaped(random, count, columns, rank=None):
    """Normal rows, or rows near a surface of this many dimensions."""
    noise = random.normal(size=(count, columns))
    if rank is None:
        return noise
    return random.normal(size=(count, rank)) @ random.normal(size=(rank, columns)) + 0.1 * noise


def with_gaps(random, rows, share):
    return np.where(random.random(rows.shape) < share, np.nan, rows)


def diamonds():
    return real.standardise(real.table("ggplot2", "diamonds"))[0]


def compared(label, rows, ours, theirs):
    size = " × ".join(f"{n:,}" for n in rows.shape)
    return f"| {label} | {size} | {duration(ours)} | {duration(theirs)} | {theirs / ours:.1f} |"


def imputer(random):
    def race(label, rows, is_sampled=True):
        theirs = sklearn.impute.KNNImputer().fit(rows)
        asked = rows[:SAMPLED] if is_sampled else rows
        found = nearkin.KNNImputer().fit(rows).transform(rows[:200])
        gaps = np.isnan(rows[:200])
        assert np.isclose(found, theirs.transform(rows[:200]))[gaps].mean() > 0.9  # but for ties
        ours = best_time(lambda: nearkin.KNNImputer().fit_transform(rows))
        seconds = best_time(lambda: theirs.transform(asked)) * len(rows) / len(asked)
        return compared(label, rows, ours, seconds)

    for label, make, share, is_sampled in (
        ("normal, 5% gaps", partial(shaped, random, 20_000, 20), 0.05, False),
        ("rank 4, 30% gaps", partial(shaped, random, 10_000, 20, 4), 0.3, True),
        ("rank 10, 10% gaps", partial(shaped, random, 5000, 200, 10), 0.1, False),
        ("diamonds, 5% gaps", diamonds, 0.05, True),
        ("small, 10% gaps", partial(shaped, random, 500, 10), 0.1, False),
    ):
        yield label, lambda: race(label, with_gaps(random, make(), share), is_sampled)  # noqa: B023


def large(random):
    def race(label, rows):
        model = nearkin.KNNImputer()
        seconds = timed(lambda: model.fit_transform(rows))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        theirs = sklearn.impute.KNNImputer().fit(rows)
        np.testing.assert_allclose(model.transform(rows[:100]), theirs.transform(rows[:100]))
        scaled = timed(lambda: theirs.transform(rows[:500])) * len(rows) / 500
        return compared(f"{label}; the process peaks at {peak:.0f} MB", rows, seconds, scaled)

    label = "rank 4, 5% gaps"
    yield label, lambda: race(label, with_gaps(random, shaped(random, 500_000, 8, 4), 0.05))


def factor(random):
    def race(label, rows):
        ours = best_time(lambda: nearkin.LocalOutlierFactor().fit(rows))
        algorithm = "kd_tree" if rows.shape[1] <= 8 else "brute"
        theirs = sklearn.neighbors.LocalOutlierFactor(algorithm=algorithm, n_jobs=THREADS)
        if rows.size < 10_000:
            theirs.set_params(algorithm="auto", n_jobs=None)
        return compared(label, rows, ours, best_time(lambda: theirs.fit(rows)))

    for label, make in (
        ("normal, narrow", partial(shaped, random, 200_000, 3)),
        ("normal", partial(shaped, random, 30_000, 20)),
        ("rank 10", partial(shaped, random, 20_000, 200, 10)),
        ("diamonds", diamonds),
        ("letters", real.letters),
        ("small", partial(shaped, random, 500, 10)),
    ):
        yield label, lambda: race(label, make())  # noqa: B023


def trees(random):
    def race(label, name, make, metric):
        rows = make()
        queries = rows[random.choice(len(rows), min(len(rows), 20_000), replace=False)] * 0.9999
        reach = nearkin.KDTree(rows, metric=metric).query(queries[:500], 10)[0][:, -1]
        radius, lines = np.median(reach), []
        for call, ask in (
            ("`query`, k=10", lambda tree: tree.query(queries, 10)),
            ("`query_radius`", lambda tree: tree.query_radius(queries, radius)),
        ):
            times = [
                best_time(lambda: ask(getattr(home, name)(rows, metric=metric)))  # noqa: B023
                for home in (nearkin, sklearn.neighbors)
            ]
            lines.append(compared(f"{name}, {label}, {call}", rows, *times))
        return "\n".join(lines)

    for label, name, make, metric in (
        ("normal", "KDTree", partial(shaped, random, 200_000, 3), "euclidean"),
        ("diamonds", "KDTree", diamonds, "euclidean"),
        ("rank 4", "BallTree", partial(shaped, random, 20_000, 30, 4), "euclidean"),
        ("places, haversine", "BallTree", lambda: np.radians(real.places()), "haversine"),
        ("small", "KDTree", partial(shaped, random, 1000, 3), "euclidean"),
    ):
        yield label, partial(race, label, name, make, metric)


SECTIONS = {section.__name__: section for section in (imputer, large, factor, trees)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sections", nargs="+", choices=SECTIONS)
    parser.add_argument("--match", default="", help="run the inputs whose name holds this text")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with long_run():
        for section in options.sections:
            for label, measure in SECTIONS[section](np.random.default_rng(options.seed)):
                if options.match in label:
                    print(measure(), flush=True)


if __name__ == "__main__":
    main()
