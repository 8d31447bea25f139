"""What the Auto estimators say of themselves, beside the truth on rows that they never saw.

python benchmarks/honesty.py [copies] [recurring] [groups] [dates]
"""

import sys
import warnings

import numpy as np
import tables
from sklearn.model_selection import GroupShuffleSplit

import nearkin

SEEDS, MOST_ROWS = range(3), 5000


def auto(table):
    return nearkin.AutoKNNRegressor() if table.is_numeric else nearkin.AutoKNNClassifier()


def coverage(model, asked, truth):
    if not hasattr(model, "predict_interval"):
        return np.nan
    low, high = model.predict_interval(asked, 0.9).T
    return ((low <= truth) & (truth <= high)).mean()


def figures(table, rows, asked, y, truth):
    model = auto(table).fit(rows, y)
    return model.summary().score, model.score(asked, truth), coverage(model, asked, truth)


def copies(table, seed):
    """Rarer classes are oversampled to the size of the commonest. Other rows come twice."""
    rows, asked, y, truth = table.split(seed, MOST_ROWS)
    more = [np.arange(len(y))]
    if not table.is_numeric:
        members = [np.flatnonzero(y == label) for label in np.unique(y)]
        random, most = np.random.default_rng(seed), max(map(len, members))
        more = [random.choice(own, most - len(own)) for own in members]
    taken = np.concatenate([np.arange(len(y)), *more])
    return figures(table, rows.iloc[taken], asked, y[taken], truth)


def recurring(table, seed):
    return figures(table, *table.split(seed, MOST_ROWS))


def groups(table, seed):
    """The truth is for new groups. Their column is called customer_id, and nothing else is said."""
    rows, y = table.load()
    rows = rows.rename(columns={table.by: "customer_id"})
    splitter = GroupShuffleSplit(1, test_size=0.3, random_state=seed)
    train, test = next(splitter.split(rows, groups=rows.customer_id))
    return figures(table, rows.iloc[train], rows.iloc[test], y[train], y[test])


def dates(table, seed):
    """The truth is for the last fifth of the dates, or with later seeds for an earlier period."""
    rows, y = table.load()
    ranks = rows[table.by].rank(pct=True).to_numpy()
    end = 1 - 0.15 * seed
    train, test = ranks <= 0.8 * end, (ranks > 0.8 * end) & (ranks <= end)
    found = []
    for time in None, table.by:
        model = auto(table).fit(rows[train], y[train], time=time)
        found += [model.summary().later_score, model.score(rows[test], y[test])]
        found += [coverage(model, rows[test], y[test])]
    return found


HEADS = "Says", "Truth", "In 90% interval"
KINDS = {
    "copies": (copies, [tables.DEVELOPED_ON[0], *tables.UNSEEN[:3], *tables.UNSEEN[4:12]], HEADS),
    "recurring": (recurring, tables.RECURRING, HEADS),
    "groups": (groups, tables.GROUPED, HEADS),
    "dates": (dates, tables.DATED, (*HEADS, "With `time=`: says", *HEADS[1:])),
}


def figures_line(name, values):
    return f"| {name} | " + " | ".join("" if v != v else f"{v:.3f}" for v in values) + " |"


def report(kind):
    measure, group, heads = KINDS[kind]
    yield f"| {kind.capitalize()} | {' | '.join(heads)} |\n|---|" + "--:|" * len(heads)
    found = {}
    for table in group:
        found[table] = np.mean([measure(table, seed) for seed in SEEDS], axis=0)
        yield figures_line(table.label, found[table])
    unseen = [table for table in group[1:] if table.name not in ("Chicago", "Births")]
    for name, is_numeric in ("accuracy", False), ("R²", True):
        if own := [found[table] for table in unseen if table.is_numeric == is_numeric]:
            yield figures_line(f"**Mean {name}, unseen tables**", np.mean(own, axis=0))
    yield ""


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    for kind in sys.argv[1:] or KINDS:
        for text in report(kind):
            print(text, flush=True)
