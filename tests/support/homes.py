"""Small seeded tables with every kind of column."""

import numpy as np
import pandas as pd

GENRES = ["Comedy", "Drama", "Horror", "Western"]
WORDS = ["quiet", "bright", "small", "roomy", "old", "new"]
WORDS += ["central", "remote", "garden", "cellar", "view", "noisy"]


def homes(count=240, seed=0):
    """A frame, a price that depends on `area`, `town` and `tags`, and a class made from it."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "home_id": random.permutation(count) + 5000,
            "area": random.normal(90, 20, count).round(1),
            "noise": random.normal(size=count).round(3),
            "town": random.choice(["Aa", "Bé", "Cc"], count),
            "lift": random.random(count) < 0.5,
            "built": pd.Timestamp("2001-01-01")
            + pd.to_timedelta(random.integers(0, 5000, count), "D"),
            "tags": ["|".join(random.choice(GENRES, 2, replace=False)) for _ in range(count)],
            "remark": [" ".join(random.choice(WORDS, 4)) for _ in range(count)],
            "country": "here",
        }
    )
    price = frame.area + 40 * (frame.town == "Bé") + 25 * frame.tags.str.contains("Drama")
    price = (price + random.normal(0, 4, count)).round(2).rename("price")
    for name in "noise", "town", "built", "remark":
        frame.loc[random.random(count) < 0.05, name] = None
    return frame, price, pd.Series(np.where(price > price.median(), "dear", "cheap"), name="band")
