"""`Recommender`: ids, checks and files around the model."""

import importlib.util
import math
import numbers
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from nearkin.base.checks import check_n_jobs
from nearkin.engines.sparse.products import Sparse
from nearkin.recommend.attributes import Attributes
from nearkin.recommend.evaluation import Evaluation, evaluate
from nearkin.recommend.ids import Ids
from nearkin.recommend.model import Model, Settings
from nearkin.recommend.reading import library_of, read
from nearkin.storage import Saveable
from nearkin.tables.frames import make_frame

FEW_LIKES = 0.05  # a smaller share suggests that the ratings are counts, or hold a stray value
MOST_DAMPING = 2  # cosines must stay well above their rounding error
LIBRARIES = ("pandas", "polars", "pyarrow")


class Recommendation(tuple[Any, float]):
    """The pair `(item, score)`, which also knows where it came from.

    `because` lists the liked items that led to it, each with its part of the score, largest first.
    `is_popular` marks an item that is offered only because many users like it. Its score is 0.
    """

    because: list[tuple[Any, float]]

    @property
    def item(self) -> Any:
        return self[0]

    @property
    def score(self) -> float:
        return self[1]

    @property
    def is_popular(self) -> bool:
        return not self.because


class Recommender(Saveable):
    """Similar items, recommendations and predicted ratings, by item-to-item neighbours.

    Lists are ordered by score, then by the items' ids. Any number of threads may query at once.

    Parameters
    ----------
    k : int
        How many neighbours of each kind an item is linked to.
    damping : float
        A user with m likes has the weight `m ** -damping` in every cosine.
    shrinkage : float
        Neighbours are chosen by cosine × m / (m + shrinkage), where m users like the neighbour.
        With this and `damping` at 0, the model is plain cosine.
    attribute_weight : float
        The most that equal attributes add to a link, when there are interactions too.
    liked_from : float, optional
        The least rating that is a like. By default, the top quarter of the scale: 4 stars of 5.
    column_kinds, column_weights : dict, optional
        For the table of items, as in `TableEncoder`.
    n_jobs : int, optional
        The most threads to use. None and -1 mean all usable cores, -2 all but one.
    """

    def __init__(
        self,
        k: int = 30,
        *,
        damping: float = 0.5,
        shrinkage: float = 20,
        attribute_weight: float = 0.1,
        liked_from: float | None = None,
        column_kinds: Mapping[Any, str] | None = None,
        column_weights: Mapping[Any, float] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.k, self.damping, self.shrinkage = k, damping, shrinkage
        self.attribute_weight, self.liked_from, self.n_jobs = attribute_weight, liked_from, n_jobs
        self.column_kinds, self.column_weights = column_kinds, column_weights

    def fit(
        self,
        interactions: Any = None,
        items: Any = None,
        user: str = "user",
        item: str = "item",
        rating: str | None = None,
    ) -> Self:
        """Learn from a table of interactions, a table of items, or both.

        `user`, `item` and `rating` name columns. Without `rating`, every interaction is a like.
        In `items`, every column but `item` is an attribute.
        """
        settings, data = self._settings(), read(interactions, items, user, item, rating)
        attributes = None
        if data.descriptions is not None:
            attributes = Attributes.fit(
                data.descriptions, data.described, self.column_kinds, self.column_weights
            )
        if attributes is None and interactions is None:
            raise ValueError(
                "items has no column that can compare items: all are ids, constant or empty. Add "
                "one that varies, or give a column's kind to use it anyway."
            )
        model = Model(data.owned, attributes, settings)
        likes, count = len(model.likes.columns), len(data.owned.columns)
        if self.liked_from is None and likes < FEW_LIKES * count:
            warnings.warn(
                f"Only {likes:,} of {count:,} ratings are {model.liked_from:g} or more, and count "
                "as likes. Say where likes begin, or leave the column out if it holds counts.",
                stacklevel=2,
            )
        self._model, self._users, self._items = model, data.users, data.items
        self._library = library_of(items if interactions is None else interactions)
        return self

    @property
    def liked_from_(self) -> float | None:
        """The least rating that counts as a like; None without ratings."""
        return self._fitted().liked_from

    @property
    def kinds_(self) -> dict[str, str]:
        """How each attribute was read, as in `TableEncoder`. Empty if none is in use."""
        attributes = self._fitted().attributes
        return {} if attributes is None else dict(attributes.kinds)

    def similar(self, item: Any, n: int = 10) -> list[tuple[Any, float]]:
        """Up to n other items with their similarities to this one, best first."""
        model = self._fitted()
        return self._pairs(*model.neighbours(self._items.number(item, "item"), _count(n, "n")))

    def recommend(
        self, user: Any = None, n: int = 10, *, liked: Iterable[Any] | None = None
    ) -> list[Recommendation]:
        """Up to n new items with their scores, best first, for a user or a basket of `liked` items.

        An unknown user gets popular items, and so does anyone whose likes lead to nothing new.
        """
        model, n = self._fitted(), _count(n, "n")
        if (user is None) == (liked is None):
            raise ValueError("Give either a user or liked=[...].")
        likes: Any
        owned: Any
        if liked is None:
            self._need_interactions("recommend for a user")
            row = self._users.find(user, "user")
            likes, owned = ([], []) if row is None else (model.likes[row], model.owned[row])
        else:
            basket = [liked] if isinstance(liked, str) or not isinstance(liked, Iterable) else liked
            likes = owned = sorted({self._items.number(each, "item") for each in basket})
        one_row = [Sparse.of([0, len(each)], each, len(self._items)) for each in (likes, owned)]
        found = model.best(one_row[0], one_row[1], n)
        reasons = model.reasons(one_row[0].columns, found.columns)
        pairs, edges = self._pairs(reasons.columns, reasons.values), reasons.starts
        answers = list(map(Recommendation, self._pairs(found.columns, found.values)))
        for at, answer in enumerate(answers):
            answer.because = pairs[edges[at] : edges[at + 1]]
        return answers

    def recommend_all(self, n: int = 10) -> Any:
        """What `recommend` gives each known user, as a frame with columns user, item and score."""
        model = self._need_interactions("recommend for all users")
        found = model.best(model.likes, model.owned, _count(n, "n"))
        columns = [
            ("user", np.repeat(self._users.values, found.lengths())),
            ("item", self._items.values[found.columns]),
            ("score", found.values),
        ]
        library: Any = self._library
        is_usable = library in LIBRARIES and importlib.util.find_spec(library)
        return make_frame(columns, nw.from_dict({}, backend=library) if is_usable else None)

    def predict(self, user: Any, item: Any) -> float:
        """The rating that this user would give. For an unknown user, the item's usual rating."""
        model = self._fitted()
        if model.liked_from is None:
            raise ValueError("To predict ratings, fit with rating= naming a column of them.")
        row, column = self._users.find(user, "user"), self._items.number(item, "item")
        users = np.array([len(self._users) if row is None else row])
        return float(model.ratings.predict(users, np.array([column]), model.settings.n_jobs)[0])

    def evaluate(self, n: int = 10, held_out: float = 0.2, random_state: int = 0) -> Evaluation:
        """Recall and NDCG at n, and RMSE, of a copy fitted without this share of interactions."""
        model = self._need_interactions("evaluate")
        count = len(model.owned.columns)
        hidden = math.ceil(_number(held_out, "held_out", 0, 1) * count)
        order = np.random.default_rng(random_state).permutation(count)
        return evaluate(model, order < hidden, _count(n, "n"))

    def __repr__(self) -> str:
        if not hasattr(self, "_model"):
            return "<Recommender, not fitted>"
        sizes = len(self._items), len(self._users), len(self._model.owned.columns)
        return "<Recommender of {:,} items, {:,} users and {:,} interactions>".format(*sizes)

    def _pairs(self, items: NDArray[Any], scores: NDArray[Any]) -> list[tuple[Any, float]]:
        return list(zip(self._items.at(items), scores.tolist(), strict=True))

    def _fitted(self) -> Model:
        if not hasattr(self, "_model"):
            raise ValueError("This Recommender is not fitted yet. Call fit first.")
        return self._model

    def _need_interactions(self, task: str) -> Model:
        model = self._fitted()
        if not len(self._users):
            raise ValueError(
                f"To {task}, fit with interactions. With items alone, call similar(item) or "
                "recommend(liked=[...])."
            )
        return model

    def _settings(self) -> Settings:
        least = self.liked_from
        return Settings(
            k=_count(self.k, "k"),
            damping=_number(self.damping, "damping", 0, MOST_DAMPING),
            shrinkage=_number(self.shrinkage, "shrinkage", 0, 1e9),
            attribute_weight=_number(self.attribute_weight, "attribute_weight", 0, 1e6),
            liked_from=None if least is None else _number(least, "liked_from", -1e150, 1e150),
            n_jobs=check_n_jobs(self.n_jobs),
        )

    def to_state(self) -> dict[str, Any]:
        model = self._fitted()
        known = model.attributes
        return {
            "parameters": asdict(model.settings)
            | {"column_kinds": self.column_kinds, "column_weights": self.column_weights},
            "users": self._users.values,
            "items": self._items.values,
            "owned": model.owned.to_scipy(),
            "liked_from": model.liked_from,
            "links": model.links.to_scipy(),
            "attributes": known and {f.name: getattr(known, f.name) for f in fields(known)},
            "library": self._library,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        self = cls(**state["parameters"])
        self._users, self._items = Ids(state["users"]), Ids(state["items"])
        users, items, known = len(self._users), len(self._items), state["attributes"]
        # Kernels trust these.
        if state["owned"].shape != (users, items) or state["links"].shape != (items, items):
            raise ValueError("its matrices do not match its ids")
        owned, links = Sparse.from_scipy(state["owned"]), Sparse.from_scipy(state["links"])
        fitted = state["liked_from"], links
        self._model = Model(owned, known and Attributes(**known), self._settings(), fitted)
        self._library = state["library"]
        return self


def _count(value: Any, name: str) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < 1:
        raise ValueError(f"{name} must be a whole number, at least 1, not {value!r}.")
    return min(int(value), 2**31)


def _number(value: Any, name: str, low: float, high: float) -> float:
    if not (isinstance(value, numbers.Real) and low <= float(value) <= high):
        raise ValueError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}.")
    return float(value)
