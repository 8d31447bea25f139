"""`nearkin recommend`."""

import os
from argparse import Namespace

import narwhals.stable.v2 as nw
import numpy as np

from nearkin import storage
from nearkin.cli import console, interactions
from nearkin.cli.destination import check_destination
from nearkin.cli.inputs import load_as
from nearkin.cli.output import Columns, open_results
from nearkin.recommend import Recommendation, Recommender
from nearkin.recommend.ids import Id
from nearkin.tables.frames import no_such

REASONS = 3
FOR_FITTING = (
    "items liked_from baskets user_column item_column rating_column time_column title_column "
    "items_id_column"
)

Filters = dict[str, list[Id] | None]


def run(options: Namespace) -> None:
    wants_list = options.user is not None or options.liked or options.all
    if not (wants_list or options.evaluate or options.save):
        raise ValueError("Give --user, --liked, --all, --evaluate or --save.")
    if not wants_list and (options.output or options.allow or options.exclude):
        raise ValueError("-o, --allow and --exclude need a list: give --user, --liked or --all.")
    written = [os.path.realpath(path) for path in (options.save, options.output) if path]
    if options.save == "-" or len(set(written)) < len(written):
        raise ValueError("A model needs a file of its own: give --save another name.")
    inputs = options.ratings, options.items, options.allow
    check_destination(options.output, *inputs)
    check_destination(options.save, *inputs, content="model")
    is_saved = storage.is_saved(options.ratings)
    model = _saved(options) if is_saved else interactions.fitted(options)
    if options.save:
        model.save(options.save)
        console.say(f"Saved {options.save}. It holds every user's history.")
    if options.evaluate:
        console.progress("Evaluating", None)
        report = str(model.evaluate(options.n, split=options.split))
        console.finish_progress()
        (console.say if wants_list else print)(console.printable(report))
    if wants_list:
        filters: Filters = {
            "allow": options.allow and interactions.listed_items(options.allow, options),
            "exclude": _items(model, options.exclude) or None,
        }
        columns = (_everyone if options.all else _one_list)(model, options, filters)
        with open_results(options.output) as results:
            results.write(columns)


def _saved(options: Namespace) -> Recommender:
    for name in FOR_FITTING.split():
        if getattr(options, name) is not None:
            flag = "--" + name.replace("_", "-")
            raise ValueError(f"{flag} cannot change a saved model. Give it with the ratings.")
    model: Recommender = load_as(options.ratings, Recommender, "a Recommender")
    return model


def _items(model: Recommender, texts: list[str], needs_one: bool = False) -> list[Id]:
    """The items with these ids or titles. Unknown ones are noted."""
    found = {text: model.find_item(text) for text in texts}
    known = [item for item in found.values() if item is not None]
    for text in (text for text in found if found[text] is None):
        titles = model.titles_
        message = no_such("item", text, [*filter(None, titles.values()), *map(str, titles)])
        if needs_one and not known:
            raise ValueError(message)
        console.note(f"{message} It is passed over.")
    return known


def _one_list(model: Recommender, options: Namespace, filters: Filters) -> Columns:
    if options.liked:
        basket = _items(model, options.liked, needs_one=True)
        found = model.recommend(None, options.n, liked=basket, **filters)
    else:
        user, users = options.user.strip(), list(map(str, model.users_))
        found = model.recommend(user, options.n, **filters)
        if user not in users:
            console.note(no_such("user", user, users))
    if not found:
        console.note("There is nothing to recommend: no other item is linked or liked.")
    elif found[0].is_popular:
        console.note("These are the most popular items, for want of likes that lead to others.")
    titles = model.titles_

    def reasons(each: Recommendation) -> str:
        named = (str(titles[item] or item) for item, _ in each.because[:REASONS])
        return "popular" if each.is_popular else " | ".join(named)

    return [
        *_item_columns(model, [str(each.item) for each in found]),
        ("score", np.array([each.score for each in found])),
        ("because", list(map(reasons, found))),
    ]


def _everyone(model: Recommender, options: Namespace, filters: Filters) -> Columns:
    console.progress("Recommending", None)
    frame = nw.from_native(model.recommend_all(options.n, **filters), eager_only=True)
    users, items = (list(map(str, frame[name].to_list())) for name in ("user", "item"))
    return [("user", users), *_item_columns(model, items), ("score", frame["score"].to_numpy())]


def _item_columns(model: Recommender, items: list[str]) -> Columns:
    titles = {str(item): title for item, title in model.titles_.items() if title}
    titled: Columns = [("title", [titles.get(item, "") for item in items])] if titles else []
    return [("item", items), *titled]
