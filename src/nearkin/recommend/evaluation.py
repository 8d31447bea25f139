"""Score a model on interactions that it never saw, beside recommending what is popular."""

import math
from dataclasses import dataclass

import numpy as np

from nearkin.base.arrays import Array, Mask
from nearkin.engines.sparse.csr import CsrMatrix
from nearkin.recommend.model import Model, liked_among


@dataclass(frozen=True)
class Evaluation:
    """Held-out scores. Recall and NDCG are means over the `users` who have a held-out like.

    The popularity baseline recommends the most liked items that a user does not own, and predicts
    an item's mean rating. Without ratings, both RMSEs are None. `split` is "latest" or "random",
    and `time_column` names the times that the first went by.
    """

    n: int
    held_out: int
    users: int
    recall: float
    ndcg: float
    rmse: float | None
    popular_recall: float
    popular_ndcg: float
    popular_rmse: float | None
    split: str = "random"
    time_column: str | None = None

    def __str__(self) -> str:
        rows = [
            (f"Recall@{self.n}", self.recall, self.popular_recall),
            (f"NDCG@{self.n}", self.ndcg, self.popular_ndcg),
            ("RMSE", self.rmse, self.popular_rmse),
        ]
        which = f" (each user's latest, by {self.time_column})" * (self.split == "latest")
        return "\n".join(
            [
                f"Held out: {self.held_out:,} interactions{which}, "
                f"with likes by {self.users:,} users",
                f"{'':12}{'Model':>8}{'Popular':>10}",
                *(
                    f"{name:12}{own:8.3f}{base:10.3f}"
                    for name, own, base in rows
                    if own is not None
                ),
            ]
        )


def at_random(owned: CsrMatrix, share: float, random: np.random.Generator) -> Mask:
    """Which interactions to hold out."""
    count = len(owned.columns)
    return random.permutation(count) < math.ceil(share * count)


def latest(owned: CsrMatrix, times: Array, share: float, random: np.random.Generator) -> Mask:
    """The latest share of each user's interactions: at least one, but never the first.

    Those of one moment go in a random order, since the order of their ids might be one of age.
    """
    lengths, users = owned.lengths(), owned.entry_rows()
    counts = np.minimum(np.maximum(np.rint(share * lengths), share > 0), lengths - 1)
    shuffled = random.permutation(len(users))
    order = shuffled[np.lexsort((times[shuffled], users[shuffled]))]
    is_held_out = np.empty(len(users), bool)
    is_held_out[order] = np.arange(len(users)) >= (owned.starts[1:] - counts)[users]
    return is_held_out


def time_ranks(owned: CsrMatrix, times: Array) -> Array:
    """How many distinct times precede each in its user's history. `latest` needs no more."""
    users = owned.entry_rows()
    order = np.lexsort((times, users))
    steps = np.append(0, np.cumsum(times[order][1:] != times[order][:-1]))
    ranks = np.empty(len(times), np.min_scalar_type(owned.lengths().max()))
    ranks[order] = steps - steps[owned.starts[users]]
    return ranks


def evaluate(whole: Model, is_held_out: Mask, n: int) -> Evaluation:
    """Fit again without these interactions, and score on them."""
    known, hidden = whole.owned.only(~is_held_out), whole.owned.only(is_held_out)
    model = whole.refitted(known)
    wanted = liked_among(hidden, model.liked_from)
    users = int(np.count_nonzero(wanted.lengths()))
    if not users or is_held_out.all():
        raise ValueError(
            f"Holding out {len(hidden.columns):,} of {len(is_held_out):,} interactions leaves "
            f"{'nothing to learn from' if users else 'no like to look for'}."
        )
    popular = model.popular(known, np.full(len(known), min(n, known.width)))
    own, baseline = _errors(model, hidden) if len(hidden.values) else (None, None)
    return Evaluation(
        n,
        len(hidden.columns),
        users,
        *_recall_and_ndcg(model.best(model.likes, known, n), wanted, n),
        own,
        *_recall_and_ndcg(popular, wanted, n),
        baseline,
    )


def _recall_and_ndcg(lists: CsrMatrix, wanted: CsrMatrix, n: int) -> tuple[float, float]:
    users, counts = lists.entry_rows(), wanted.lengths()
    pairs = wanted.entry_rows().astype(np.int64) << 32 | wanted.columns
    listed = users.astype(np.int64) << 32 | lists.columns
    hits = np.flatnonzero(np.append(pairs, -1)[np.searchsorted(pairs, listed)] == listed)
    gains = 1 / np.log2(2 + np.arange(min(n, lists.width)))
    finders = users[hits]
    ideal = np.cumsum(gains)[np.minimum(counts[finders], len(gains)) - 1]
    shares = 1 / counts[finders], gains[hits - lists.starts[finders]] / ideal
    recall, ndcg = (float(each.sum() / np.count_nonzero(counts)) for each in shares)
    return recall, ndcg


def _errors(model: Model, hidden: CsrMatrix) -> tuple[float, float]:
    known = model.owned
    counts = np.bincount(known.columns, minlength=known.width)
    means = np.bincount(known.columns, known.values, known.width) / np.maximum(counts, 1)
    means[counts == 0] = known.values.mean()
    predicted = model.ratings.predict(hidden.entry_rows(), hidden.columns, model.settings.n_jobs)
    own, baseline = (
        float(np.sqrt(np.mean((guesses - hidden.values) ** 2)))
        for guesses in (predicted, means[hidden.columns])
    )
    return own, baseline
