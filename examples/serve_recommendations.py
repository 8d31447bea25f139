"""Fit a recommender once, and answer a shop's requests from the saved file."""

import tempfile
from pathlib import Path

import nearkin

HERE = Path(__file__).parent


def train(path):
    """Run this every night, say. The new file replaces the old one in a single step."""
    ratings, books = (nearkin.read_table(HERE / name) for name in ("book_ratings.csv", "books.csv"))
    nearkin.Recommender().fit(ratings, books, rating="rating", title="title").save(path)


def serve(path):
    """Load once, when the service starts. Any number of threads may then call `answer`."""
    model = nearkin.load(path)
    titles = model.titles_

    def answer(in_stock, user=None, basket=None):
        picks = model.recommend(user, n=2, liked=basket, allow=in_stock)
        for pick in picks:
            reason = "popular" if pick.is_popular else f"like {titles[pick.because[0][0]]}"
            print(f"{titles[pick.item]} ({reason})")

    return answer


with tempfile.TemporaryDirectory() as folder:
    train(Path(folder, "books.nearkin"))
    answer = serve(Path(folder, "books.nearkin"))

in_stock = range(1, 21)
answer(in_stock, user=2)
answer(in_stock, basket=[2, 4])
answer(in_stock, user="a stranger")
