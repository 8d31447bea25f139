"""What `Recommender.recommend` returns: a plain list of pairs, with more to tell."""

from nearkin.recommend.ids import Id


class UnknownItemWarning(UserWarning):
    """A basket held an item that the model does not know. The rest of the basket was used."""


class Recommendation(tuple[Id, float]):
    """The pair `(item, score)`, which also knows where it came from.

    `because` lists the liked items that led to it, each with its part of the score, largest first.
    `is_popular` marks an item that is offered only because many users like it. Its score is 0.
    """

    because: list[tuple[Id, float]]

    @property
    def item(self) -> Id:
        """The item's id."""
        return self[0]

    @property
    def score(self) -> float:
        """The sum of the links to the item from the liked ones."""
        return self[1]

    @property
    def is_popular(self) -> bool:
        """Whether the item is offered only because many users like it."""
        return not self.because


class Recommendations(list[Recommendation]):
    """The list, best first. `unknown` has the basket's items that the model does not know."""

    unknown: list[Id]
