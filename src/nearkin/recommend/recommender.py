"""`Recommender`: ids, checks and files around the model."""

import importlib.util
import numbers
import warnings
from collections.abc import Iterable
from dataclasses import asdict, fields, replace
from typing import Any, Literal, Self

import numpy as np

from nearkin.base.arrays import Array, Floats, Mask
from nearkin.base.checks import check_count, check_n_jobs
from nearkin.engines.sparse.csr import CsrMatrix
from nearkin.recommend import evaluation
from nearkin.recommend.attributes import Attributes, GivenWeights
from nearkin.recommend.ids import Id, Ids
from nearkin.recommend.links import Links, Settings
from nearkin.recommend.model import Model, liked_among
from nearkin.recommend.reading import Roles, library_of, read
from nearkin.recommend.results import Recommendation, Recommendations, UnknownItemWarning
from nearkin.storage import Saveable
from nearkin.tables.frames import ColumnLike, TableLike, make_frame, no_such
from nearkin.tables.inference import GivenKinds
from nearkin.tables.spelling import folded

FEW_LIKES = 0.05  # a smaller share suggests that the ratings are counts, or hold a stray value
MOST_DAMPING = 2  # cosines must stay well above their rounding error
LIBRARIES = ("pandas", "polars", "pyarrow")
MOST_TO_SUGGEST_FROM = 2000  # items; looking for near matches among more would hold up a service


class Recommender(Saveable):
    """Similar items, recommendations and predicted ratings, by item-to-item neighbours.

    Lists are ordered by score, then by the items' ids. Any number of threads may query at once.

    Parameters
    ----------
    k : int
        How many neighbours of each kind an item is linked to. Learned links reach up to 4k.
    damping : float
        A user with m likes has the weight `m ** -damping` in every cosine.
    shrinkage : float
        Neighbours are chosen by cosine × m / (m + shrinkage), where m users like the neighbour.
        With this and `damping` at 0, the model is plain cosine.
    learn_links : bool, optional
        Whether scores add up links that are learned by ridge regression, or the cosines. By
        default they are learned from 1,000 likes on, unless the model is plain cosine.
    penalty : float
        The fixed part of that regression's penalty. A larger one trusts rare items less.
    attribute_weight : float
        The most that equal attributes add to a link, when there are interactions too. 0 turns
        attributes off.
    liked_from : float, optional
        The least rating that is a like. By default, the top quarter of the scale: 4 stars of 5.
    column_kinds, column_weights : dict, optional
        For the table of items, as in `TableEncoder`.
    n_jobs : int, optional
        The most threads to use. None and -1 mean all usable cores, -2 all but one.

    Examples
    --------
    >>> bought = {"user": [1, 1, 2, 2, 3], "item": ["tea", "milk", "tea", "milk", "tea"]}
    >>> Recommender().fit(bought).recommend(3)[0].item
    'milk'
    """

    def __init__(
        self,
        k: int = 30,
        *,
        damping: float = 0.5,
        shrinkage: float = 20,
        learn_links: bool | None = None,
        penalty: float = 8,
        attribute_weight: float = 0.1,
        liked_from: float | None = None,
        column_kinds: GivenKinds | None = None,
        column_weights: GivenWeights | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.k, self.damping, self.shrinkage = k, damping, shrinkage
        self.learn_links, self.penalty = learn_links, penalty
        self.attribute_weight, self.liked_from, self.n_jobs = attribute_weight, liked_from, n_jobs
        self.column_kinds, self.column_weights = column_kinds, column_weights

    def fit(
        self,
        interactions: TableLike | None = None,
        items: TableLike | None = None,
        user: str = "user",
        item: str = "item",
        rating: str | None = None,
        *,
        time: str | bool = True,
        title: str | bool = False,
    ) -> Self:
        """Learn from a table of interactions, a table of items, or both.

        Parameters
        ----------
        interactions : table, array or sparse matrix, optional
            A row for each purchase, visit or rating.
        items : table, optional
            A row for each item. Columns other than its id and its title are attributes.
        user, item : str
            The columns of ids. The defaults also find usual names, such as `userId`.
        rating : str, optional
            The column of ratings. Without it, every interaction is a like.
        time : str or bool
            The column of times, which only `evaluate` uses. True looks for one.
        title : str or bool
            A column of titles to keep, also in a saved file. True looks for one.
        """
        settings = self._settings()
        data = read(interactions, items, Roles(user, item, rating, time, title))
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
        model = Model.fit(data.owned, attributes, settings)
        likes, count = len(model.likes.columns), len(data.owned.columns)
        if self.liked_from is None and likes < FEW_LIKES * count:
            warnings.warn(
                f"Only {likes:,} of {count:,} ratings are {model.liked_from:g} or more, and count "
                "as likes. Say where likes begin, or leave the column out if it holds counts.",
                stacklevel=2,
            )
        self._model, self._users, self._items = model, data.users, data.items
        self._times, self._time_column, self._titles = data.times, data.time_column, data.titles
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

    @property
    def users_(self) -> list[Id]:
        """The known users, in order."""
        self._fitted()
        return self._users.at(slice(None))

    @property
    def titles_(self) -> dict[Id, str]:
        """Every known item, in order, with its title; or with "", if `fit` kept none for it."""
        self._fitted()
        titles = [""] * len(self._items) if self._titles is None else self._titles
        return dict(zip(self._items.at(slice(None)), titles, strict=True))

    def find_item(self, text: str) -> Id | None:
        """The item that a person means by this id or title, or None.

        Letter case and spacing count only where they tell items apart. A title that several items
        share raises `ValueError`, with their ids.
        """
        titles = self.titles_
        for spell in str.strip, folded:
            for labels in map(str, titles), titles.values():
                pairs, wanted = zip(titles, labels, strict=True), spell(text)
                found = [item for item, label in pairs if label and spell(label) == wanted]
                if found[1:]:
                    ids = ", ".join(map(str, found[:10]))
                    raise ValueError(f"{len(found)} items are called {text!r}. Give an id: {ids}.")
                if found:
                    return found[0]
        return None

    def similar(
        self,
        item: Id,
        n: int = 10,
        *,
        allow: Iterable[Id] | None = None,
        exclude: Iterable[Id] | None = None,
    ) -> list[tuple[Id, float]]:
        """Up to n other items with their similarities to this one, best first.

        The k nearest come first. Any others follow with their cosines discounted, as under
        `shrinkage`. `allow` and `exclude` are as in `recommend`.
        """
        model, n, allowed = self._fitted(), check_count(n, "n"), self._allowed(allow, exclude)
        return self._pairs(*model.similar(self._items.number(item, "item"), n, allowed))

    def recommend(
        self,
        user: Id | None = None,
        n: int = 10,
        *,
        liked: Iterable[Id] | None = None,
        allow: Iterable[Id] | None = None,
        exclude: Iterable[Id] | None = None,
    ) -> Recommendations:
        """Up to n new items with their scores, best first, for a user or for a basket.

        An unknown user gets popular items, and so does anyone whose likes lead to nothing new.

        Parameters
        ----------
        user : id, optional
        n : int
        liked : ids, optional
            A basket, in place of a user. Its unknown items are left out with a warning, and are
            listed in the result's `unknown`.
        allow, exclude : ids, optional
            The only items to offer, and items never to offer. They apply before the best n are
            chosen, and may hold ids that the model does not know.
        """
        model, n, answers = self._fitted(), check_count(n, "n"), Recommendations()
        if (user is None) == (liked is None):
            raise ValueError("Give either a user or liked=[...].")
        likes = owned = np.empty(0, np.int32)
        answers.unknown = []
        if liked is not None:
            basket, answers.unknown = self._items.find_all(liked, "liked")
            likes = owned = np.unique(basket[basket >= 0]).astype(np.int32)
            self._warn_of(answers.unknown)
        else:
            self._need_interactions("recommend for a user")
            if (row := self._users.find(user, "user")) is not None:
                likes, owned = model.likes[row], model.owned[row]
        found = model.best_for_one(likes, owned, n, self._allowed(allow, exclude))
        pairs, edges = self._pairs(found.sources, found.parts), found.starts.tolist()
        answers += map(Recommendation, self._pairs(found.items, found.scores.astype(float)))
        for at, answer in enumerate(answers):
            answer.because = pairs[edges[at] : edges[at + 1]]
        return answers

    def recommend_all(
        self,
        n: int = 10,
        *,
        allow: Iterable[Id] | None = None,
        exclude: Iterable[Id] | None = None,
    ) -> TableLike:
        """What `recommend` gives each known user, as a frame with columns user, item and score.

        `n`, `allow` and `exclude` are as in `recommend`.
        """
        model, library = self._need_interactions("recommend for all users"), self._library
        found = model.best(
            model.likes, model.owned, check_count(n, "n"), self._allowed(allow, exclude)
        )
        columns = [
            ("user", np.repeat(self._users.values, found.lengths())),
            ("item", self._items.values[found.columns]),
            ("score", found.values),
        ]
        is_usable = library in LIBRARIES and importlib.util.find_spec(str(library))
        return make_frame(columns, None, library if is_usable else None)

    def predict(self, user: Id | ColumnLike, item: Id | ColumnLike) -> float | Floats:
        """The rating that a user would give an item. For an unknown user, the item's usual rating.

        Either may be an array, a series or a list of ids. The result is then an array, with a
        rating for each pair.
        """
        model = self._fitted()
        if model.liked_from is None:
            raise ValueError("To predict ratings, fit with rating= naming a column of them.")
        users = self._users.find_all(user, "user")[0]
        items, unknown = self._items.find_all(item, "item")
        for each in unknown:
            self._items.number(each, "item")  # raises, with near matches
        is_one = [isinstance(each, str) or not isinstance(each, Iterable) for each in (user, item)]
        if len(users) != len(items) and not any(is_one):
            raise ValueError(
                f"There are {len(users):,} users but {len(items):,} items. Give as many of each, "
                "or a single id for one of them."
            )
        users, items = np.broadcast_arrays(np.where(users < 0, len(self._users), users), items)
        ratings = model.ratings.predict(users, items, model.settings.n_jobs)
        return float(ratings[0]) if all(is_one) else ratings

    def evaluate(
        self,
        n: int = 10,
        held_out: float = 0.2,
        random_state: int = 0,
        *,
        split: Literal["latest", "random"] | None = None,
    ) -> evaluation.Evaluation:
        """Recall and NDCG at n, and RMSE, of a copy that is fitted without some interactions.

        Parameters
        ----------
        n : int
        held_out : float
            The share of the interactions to score on.
        random_state : int
        split : "latest" or "random", optional
            By default each user's latest are held out, if the table had times. A random share lets
            the model learn from a user's future, and can score twice as high.
        """
        model, n = self._need_interactions("evaluate"), check_count(n, "n")
        share, random = _number(held_out, "held_out", 0, 1), np.random.default_rng(random_state)
        if split not in (None, "latest", "random"):
            raise ValueError(f"split must be 'latest' or 'random', not {split!r}.")
        if self._times is None and split == "latest":
            raise ValueError("To hold out the latest interactions, fit with a column of times.")
        if self._times is None or split == "random":
            return evaluation.evaluate(model, evaluation.at_random(model.owned, share, random), n)
        is_held_out = evaluation.latest(model.owned, self._times, share, random)
        found = evaluation.evaluate(model, is_held_out, n)
        return replace(found, split="latest", time_column=self._time_column)

    def __repr__(self) -> str:
        if not hasattr(self, "_model"):
            return "<Recommender, not fitted>"
        sizes = len(self._items), len(self._users), len(self._model.owned.columns)
        return "<Recommender of {:,} items, {:,} users and {:,} interactions>".format(*sizes)

    def _pairs(self, items: Array, scores: Array) -> list[tuple[Id, float]]:
        return list(zip(self._items.at(items), scores.tolist(), strict=True))

    def _allowed(self, allow: Iterable[Id] | None, exclude: Iterable[Id] | None) -> Mask | None:
        if allow is None and exclude is None:
            return None
        allowed = np.full(len(self._items) + 1, allow is None)  # the last is for unknown ids
        if allow is not None:
            allowed[self._items.find_all(allow, "allow")[0]] = True
        if exclude is not None:
            allowed[self._items.find_all(exclude, "exclude")[0]] = False
        return allowed[:-1]

    def _warn_of(self, unknown: list[Id]) -> None:
        if unknown:
            is_small = len(self._items) <= MOST_TO_SUGGEST_FROM
            first = no_such("item", unknown[0], self._items.at(slice(None)) if is_small else [])
            more = f", as are {len(unknown) - 1:,} more" * (len(unknown) > 1)
            warnings.warn(f"{first} It is left out of the basket{more}.", UnknownItemWarning, 3)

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
        if self.learn_links not in (None, True, False):
            raise ValueError(f"learn_links must be True, False or None, not {self.learn_links!r}.")
        return Settings(
            k=check_count(self.k, "k"),
            damping=_number(self.damping, "damping", 0, MOST_DAMPING),
            shrinkage=_number(self.shrinkage, "shrinkage", 0, 1e9),
            learn_links=None if self.learn_links is None else bool(self.learn_links),
            penalty=_number(self.penalty, "penalty", 0, 1e9),
            attribute_weight=_number(self.attribute_weight, "attribute_weight", 0, 1e6),
            liked_from=None if least is None else _number(least, "liked_from", -1e150, 1e150),
            n_jobs=check_n_jobs(self.n_jobs),
        )

    def _time_ranks(self) -> Array | None:
        """What is saved in place of the times, which would say when each user did what."""
        times = self._times
        return None if times is None else evaluation.time_ranks(self._model.owned, times)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | ({"_times": self._time_ranks()} if hasattr(self, "_model") else {})

    def to_state(self) -> dict[str, Any]:
        model = self._fitted()
        known, learned = model.attributes, model.links.learned
        return {
            "parameters": asdict(model.settings)
            | {"column_kinds": self.column_kinds, "column_weights": self.column_weights},
            "users": self._users.values,
            "items": self._items.values,
            "owned": model.owned.to_scipy(),
            "liked_from": model.liked_from,
            "links": model.links.similarities.to_scipy(),
            "learned_links": None if learned is None else learned.to_scipy(),
            "time_ranks": self._time_ranks(),
            "time_column": self._time_column,
            "titles": self._titles,
            "attributes": known and {f.name: getattr(known, f.name) for f in fields(known)},
            "library": self._library,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        # Format 1 has no learned links, times or titles.
        self = cls(**{"learn_links": False} | state["parameters"])
        self._users, self._items = Ids(state["users"]), Ids(state["items"])
        self._times, self._time_column = state.get("time_ranks"), state.get("time_column")
        self._titles, known, least = state.get("titles"), state["attributes"], state["liked_from"]

        def matrix(key: str, rows: Ids) -> CsrMatrix:
            if state[key].shape != (len(rows), len(self._items)):  # kernels trust the shapes
                raise ValueError("its matrices do not match its ids")
            return CsrMatrix.from_scipy(state[key])

        owned = matrix("owned", self._users)
        if not state["owned"].has_canonical_format:  # and that a user's items ascend
            raise ValueError("its interactions are out of order")
        is_learned = state.get("learned_links") is not None
        learned = matrix("learned_links", self._items) if is_learned else None
        links = Links(matrix("links", self._items), learned)
        attributes, likes = known and Attributes(**known), liked_among(owned, least)
        self._model = Model(owned, likes, least, links, attributes, self._settings())
        self._library = state["library"]
        return self


def _number(value: object, name: str, low: float, high: float) -> float:
    if not (isinstance(value, numbers.Real) and low <= float(value) <= high):
        raise ValueError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}.")
    return float(value)
