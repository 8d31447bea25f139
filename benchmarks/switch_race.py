"""Race the imputer, the outlier factor and the trees, and score `impute` and `outliers`.

python benchmarks/switch_race.py SECTION ... [--match TEXT] [--seed N]
"""

import argparse
import resource
import warnings
from functools import partial

import known_outliers
import numpy as np
import pandas as pd
import real
import sklearn.impute
import sklearn.neighbors
from peers import THREADS
from race import best_time, timed
from run import duration
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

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
        nearkin.KNNImputer().fit_transform(rows)  # loads any kernels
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


def standardised(frame):
    """Standardised numbers and one-hot categories, with NaN for the gaps of both."""
    numbers = frame.select_dtypes("number").astype(float)
    others = [
        pd.get_dummies(frame[name], prefix=name).astype(float).mask(frame[name].isna(), axis=0)
        for name in frame.columns.difference(numbers.columns)
    ]
    return pd.concat([(numbers - numbers.mean()) / numbers.std().replace(0, 1), *others], axis=1)


def fills(random):
    """Blank a share of all cells. Errors of numbers are in their column's standard deviations."""

    def race(name, share):
        truth = known_outliers.from_r(name)
        truth = truth.sample(min(len(truth), 3000), random_state=0).reset_index(drop=True)
        is_hidden = truth.notna() & (random.random(truth.shape) < share)
        frame = truth.mask(is_hidden)
        ours, report = nearkin.impute(frame)
        points = standardised(frame)
        theirs = sklearn.impute.KNNImputer().set_output(transform="pandas").fit_transform(points)
        numbers, labels = [], []
        for line in (line for line in report.columns if line.method):
            rows, known = is_hidden[line.name], frame[line.name]
            wanted, found = truth[line.name][rows], ours[line.name][rows]
            if line.name in points:
                guessed = theirs[line.name][rows] * known.std() + known.mean()
                misses = [(each - wanted) / known.std() for each in (found, guessed)]
                claimed = min(line.error, line.baseline_error) / known.std()
                sizes = [f(miss) for f in (mean_absolute, root_mean_square) for miss in misses]
                numbers.append([claimed, *sizes])
            else:
                votes = theirs[[f"{line.name}_{label}" for label in known.dropna().unique()]][rows]
                guessed = known.dropna().unique()[votes.to_numpy().argmax(axis=1)]
                labels.append([(each != wanted).mean() for each in (found, guessed)])
        claimed, *errors = np.mean(numbers, axis=0)
        cells = [f"{claimed:.3f}", *(f"{a:.3f} / {b:.3f}" for a, b in (errors[:2], errors[2:]))]
        cells.append("{:.1%} / {:.1%}".format(*np.mean(labels, axis=0)) if labels else "")
        size = " × ".join(f"{n:,}" for n in frame.shape)
        return f"| {name} | {size} | {share:.0%} | {' | '.join(cells)} |"

    for name, share in (
        ("ISLR/Auto", 0.1),
        ("ISLR/Carseats", 0.1),
        ("ISLR/Hitters", 0.3),
        ("ISLR/Wage", 0.1),
        ("AER/HMDA", 0.05),
        ("mosaicData/SaratogaHouses", 0.2),
        ("modeldata/Sacramento", 0.1),
        ("MASS/crabs", 0.2),
    ):
        yield name, partial(race, name, share)


def jobs(random):
    """The time that each takes on all the diamonds, with 5% of the cells blank."""

    def race():
        frame = known_outliers.from_r("ggplot2/diamonds")
        frame, lines = frame.mask(random.random(frame.shape) < 0.05), []
        for job in (nearkin.impute, nearkin.outliers):
            times = [best_time(partial(job, frame[::-step])) for step in (100, 10, 1)]
            lines.append(f"| `{job.__name__}` | {' | '.join(map(duration, times))} |")
        return "\n".join(lines)

    yield "diamonds", race


def mean_absolute(misses):
    return abs(misses).mean()


def root_mean_square(misses):
    return (misses**2).mean() ** 0.5


def outliers(random):
    def race(spec):
        frame, is_outlier = known_outliers.load(*spec, random)
        ranked = nearkin.outliers(frame).sort_values("row")
        points = standardised(frame)
        points = points.fillna(points.median()).to_numpy()
        with warnings.catch_warnings(action="ignore"):
            local = sklearn.neighbors.LocalOutlierFactor().fit(points).negative_outlier_factor_
        forest = IsolationForest(random_state=0).fit(points).score_samples(points)
        areas = [roc_auc_score(is_outlier, own) for own in (ranked["score"], -local, -forest)]
        size = " × ".join(f"{n:,}" for n in frame.shape)
        cells = " | ".join(f"{area:.3f}" for area in areas)
        return f"| {spec[0]} | {size} | {is_outlier.sum():,} | {cells} |"

    for spec in known_outliers.DEVELOPED_ON + known_outliers.UNSEEN:
        yield spec[0], partial(race, spec)


SECTIONS = {own.__name__: own for own in (imputer, large, factor, trees, fills, outliers, jobs)}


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
