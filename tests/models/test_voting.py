"""The vote against a count in plain Python."""

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import nearkin
from nearkin.base.results import as_ragged
from nearkin.models.voting import cast_votes


def counted(labels, weights, nearest_wins):
    tally = Counter()
    for label, weight in zip(labels, weights, strict=True):
        tally[label] += weight
    best = [label for label in tally if tally[label] == max(tally.values())]
    return best[0] if nearest_wins else min(best)


@given(st.integers(0, 999), st.sampled_from([3, 40, 10**7]), st.booleans())
def test_winners_for_one_k_and_for_all(seed, classes, nearest_wins):
    random = np.random.default_rng(seed)
    labels = random.choice(random.integers(classes, size=6), 50)
    rows, by_row = random.integers(50, size=(20, 7)), random.integers(1, 3, 50) * 1.0
    ballot = cast_votes(as_ragged((np.ones(rows.shape), rows)), "uniform", by_row, 7)
    expected = [
        [counted(labels[own[:k]], by_row[own[:k]], nearest_wins) for own in rows]
        for k in range(1, 8)
    ]
    assert ballot.winners_by_k(labels, classes, nearest_wins).tolist() == expected
    assert ballot.winners(labels, classes, nearest_wins).tolist() == expected[-1]


def test_many_classes_with_queries_that_have_no_neighbour():
    rows = np.arange(600.0)[:, None]
    model = nearkin.RadiusNeighborsClassifier(0.6, outlier_label=0).fit(rows, np.arange(600))
    assert model.predict([[7.5], [-9], [599], [999]]).tolist() == [7, 0, 599, 0]
    assert model.predict([[999]]).tolist() == [0]
