"""Any sequence of calls to an `Index`, against a brute force over a plain dict."""

import pickle
import tempfile
import uuid
from pathlib import Path

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from numpy.testing import assert_array_equal
from oracle import all_distances, wide

import nearkin
from nearkin import Index

SEEDS = st.integers(0, 2**32)
NAMERS = {
    "automatic": None,
    "close": lambda n: 500 - n,
    "scattered": lambda n: (n * 0x9E3779B97F4A7C15) % 2**64 - 2**63,
    "huge": lambda n: n * 2**58,
    "text": lambda n: "row" * (n % 3) + str(n),
    "UUID": lambda n: uuid.UUID(int=(n * 0x9E3779B97F4A7C15) % 2**64),
}
CHOICES = {"tenant": ["a", "b", "c", None], "year": [2022, 2023, 2024, None]}
BLANK = dict.fromkeys(CHOICES)


def later_than_usual(tags, everyone):
    years = [own["year"] for own in everyone if own["year"]]
    return tags["year"] is not None and tags["year"] * len(years) > sum(years)


# Each filter, and the same in Python, given a row's metadata and that of all rows.
WHERES = [
    (None, lambda tags, _: True),
    ({"tenant": "a"}, lambda tags, _: tags["tenant"] == "a"),
    ({"tenant": "nobody"}, lambda tags, _: False),
    ({"year": None}, lambda tags, _: tags["year"] is None),
    (
        {"year": [2023, 2024.0, 2023], "tenant": {"b", None}},
        lambda tags, _: tags["year"] in (2023, 2024) and tags["tenant"] in ("b", None),
    ),
    (
        (nw.col("year") > 2022) | (nw.col("tenant") == "c"),
        lambda tags, _: (tags["year"] or 0) > 2022 or tags["tenant"] == "c",
    ),
    (nw.col("year") > nw.col("year").mean(), later_than_usual),
]


class Machine(RuleBasedStateMachine):
    """Small whole numbers make many ties, so any slip in the order of insertion shows."""

    metric, columns, form = "euclidean", 3, staticmethod(np.asarray)

    def table(self, random, count):
        dtype = random.choice(["i1", "f4", "f8"])
        return (random.integers(-2, 3, (count, self.columns)) / random.choice([1, 2])).astype(dtype)

    def new_rows(self, random, count):
        """Rows to give, and the same as they should be stored."""
        rows = self.table(random, count)
        if self.dtype is None:
            return rows.copy(), rows
        return rows.astype(float) * (1 + 1e-12), rows

    def new_tags(self, random, count):
        """Metadata for some columns, in one of its forms, and the same as a dict for each row."""
        names = [name for name in CHOICES if random.random() < 0.8]
        columns = {
            name: [CHOICES[name][at] for at in random.integers(4, size=count)] for name in names
        }
        records = [{name: columns[name][at] for name in names} for at in range(count)]
        form = random.choice([dict, pd.DataFrame, pl.DataFrame, lambda _: records])
        return form(columns) if names else None, records

    def names(self, count):
        self.made += count
        return list(map(self.namer or int, range(self.made - count, self.made)))

    def some(self, random, share):
        return [name for name in self.rows if random.random() < share]

    def note(self, ids, rows, tags):
        for name, row, own in zip(ids, rows, tags, strict=True):
            self.rows.pop(name, None)
            self.rows[name], self.tags[name] = row, self.tags.pop(name, BLANK) | own

    @initialize(
        seed=SEEDS,
        count=st.sampled_from([0, 1, 9, 60, 200]),
        naming=st.sampled_from(sorted(NAMERS)),
        dtype=st.sampled_from([None, "float32"]),
    )
    def start(self, seed, count, naming, dtype):
        self.namer, self.made, self.gone, self.dtype = NAMERS[naming], 0, [], dtype
        self.rows, self.tags, random = {}, {}, np.random.default_rng(seed)
        (given, rows), ids = self.new_rows(random, count), self.names(count)
        options = {"metric": self.metric, "dtype": dtype, "metadata": BLANK}
        if count:
            self.index = Index(self.form(given), ids=self.namer and ids, **options)
        else:
            self.index = Index(columns=self.columns, **options)
        self.note(ids, rows, [{}] * count)
        self.upsert(seed, 0.9, 0)

    @rule(seed=SEEDS, counts=st.lists(st.sampled_from([0, 1, 1, 3, 20]), min_size=1, max_size=4))
    def add(self, seed, counts):
        random = np.random.default_rng(seed)
        for count in counts:
            (given, rows), ids = self.new_rows(random, count), self.names(count)
            metadata, tags = self.new_tags(random, count)
            assert self.index.add(self.form(given), self.namer and ids, metadata).tolist() == ids
            given[:] = 9
            self.note(ids, rows, tags)

    @rule(seed=SEEDS, share=st.sampled_from([0.02, 0.3, 1]), more=st.integers(0, 3))
    def upsert(self, seed, share, more):
        random = np.random.default_rng(seed)
        ids = self.names(more) + self.some(random, share)[::-1] + self.gone[-1:] * (more == 1)
        self.gone = [name for name in self.gone if name not in ids]
        (given, rows), (metadata, tags) = (
            self.new_rows(random, len(ids)),
            self.new_tags(random, len(ids)),
        )
        self.index.upsert(self.form(given), ids, metadata)
        given[:] = 9
        self.note(ids, rows, tags)

    @precondition(lambda self: self.gone)
    @rule(seed=SEEDS)
    def add_a_removed_id_again(self, seed):
        name, (row,) = self.gone.pop(), self.table(np.random.default_rng(seed), 1)
        self.index.add(row, name, {"tenant": "c"})
        self.note([name], [row], [{"tenant": "c"}])

    @rule(seed=SEEDS, share=st.sampled_from([0.02, 0.05, 0.1, 0.6, 1]))
    def remove(self, seed, share):
        ids = self.some(np.random.default_rng(seed), share)
        self.index.remove(ids[::-1])
        for name in ids:
            del self.rows[name], self.tags[name]
        self.gone += ids

    @precondition(lambda self: self.rows)
    @rule(seed=SEEDS)
    def refused_calls(self, seed):
        old, fresh = list(self.rows)[seed % len(self.rows)], (self.namer or int)(10**6)
        rows, absent = np.zeros((2, self.columns)), self.gone[-1] if self.gone else fresh
        with pytest.raises(ValueError, match=r"Row 1 .* already in the index"):
            self.index.add(rows, [fresh, old])
        for call in (self.index.remove, self.index.get, self.index.metadata):
            with pytest.raises(ValueError, match="no row with id"):
                call([old, absent])
        with pytest.raises(ValueError, match="has length 1, but there are 2 rows"):
            self.index.upsert(rows, [old, fresh], {"more": [1, 2], "year": [1]})
        with pytest.raises(ValueError, match="no column 'more'"):
            self.index.search(rows[0], where={"more": 1})
        rows[1, 0] = np.nan
        with pytest.raises(ValueError, match="row 1, column 0 is NaN"):
            self.index.upsert(rows, [old, fresh])

    @rule(how=st.sampled_from(["save", "pickle", "compact"]))
    def carry_over(self, how):
        if how == "save":
            with tempfile.TemporaryDirectory() as folder:
                self.index.save(Path(folder, "index"))
                self.index = nearkin.load(Path(folder, "index"))
        elif how == "pickle":
            self.index = pickle.loads(pickle.dumps(self.index))
        else:
            self.index.compact()

    @rule(seed=SEEDS)
    def read_back(self, seed):
        ids = self.some(np.random.default_rng(seed), 0.3)[::-1] * 2
        found = wide(self.index.get(ids))
        wanted = np.reshape([self.rows[name] for name in ids], (-1, self.columns))
        assert_array_equal(
            *((own != 0) if self.metric == "jaccard" else own for own in (found, wanted))
        )
        frame = nw.from_native(self.index.metadata(ids))
        for name in CHOICES:
            cells = [None if pd.isna(cell) else cell for cell in frame[name].to_list()]
            assert cells == [self.tags[own][name] for own in ids]

    def check(self, found, queries, filters, k=None, radius=np.inf):
        assert len(found[0]) == len(found[1]) == len(queries)
        for distances, ids, query, allowed in zip(*found, queries, filters, strict=True):
            names = [name for name in self.rows if name in allowed]
            rows = [self.rows[name] for name in names]
            own = all_distances(rows, [query], self.metric)[0] if rows else np.empty(0)
            best = np.argsort(own, kind="stable")[: (own <= radius).sum()][:k]
            assert ids.tolist() == [names[at] for at in best]
            assert_array_equal(distances, own[best])

    def some_ids(self, random, queries, shares):
        """A value for `allow` or `exclude`, and the ids in it for each query."""
        share = random.choice(shares)
        first, second = (self.some(random, share)[::-1] * 2 + self.gone for _ in range(2))
        if random.random() < 0.3:
            each = [first, set(second), first][:queries]
            return each, list(map(set, each))
        return random.choice([list, set, lambda own: np.array(own, object)])(first), [
            set(first)
        ] * queries

    @rule(seed=SEEDS, k=st.integers(1, 12))
    def search_with_filters(self, seed, k):
        random = np.random.default_rng(seed)
        for count in (1, 1, 3):
            queries, (where, test) = (
                self.table(random, count),
                WHERES[random.integers(-2, 7).clip(0)],
            )
            everyone = list(self.tags.values())
            each = [{name for name, own in self.tags.items() if test(own, everyone)}] * count
            allow = exclude = None
            if random.random() < 0.5:
                allow, sets = self.some_ids(random, count, [0, 0.05, 0.5, 0.9])
                each = list(map(set.intersection, each, sets))
            if random.random() < 0.5:
                exclude, sets = self.some_ids(random, count, [0, 0.05, 0.9])
                each = list(map(set.difference, each, sets))
            options = {"allow": allow, "where": where, "exclude": exclude}
            for _ in range(3):  # a filter that comes again takes other paths
                self.check(self.index.search(self.form(queries), k, **options), queries, each, k)
            self.check(self.index.within(self.form(queries), 2, **options), queries, each, radius=2)

    @precondition(lambda self: len(self.rows) < 80)
    @rule(seed=SEEDS)
    def search_own_rows(self, seed):
        rows, some = list(self.rows.values()), set(self.some(np.random.default_rng(seed), 0.1))
        others = [set(self.rows) - {name} for name in self.rows]
        self.check(self.index.search(None, 2), rows, others, 2)
        self.check(self.index.within(None, 1), rows, others, radius=1)
        self.check(self.index.search(None, 2, some), rows, [own & some for own in others], 2)
        self.check(
            self.index.search(None, 2, exclude=some), rows, [own - some for own in others], 2
        )

    @invariant()
    def equals_a_brute_force(self):
        assert self.index.ids.tolist() == list(self.rows)
        assert len(self.index) == len(self.rows)
        assert self.dtype is None or self.index.dtype == self.dtype
        queries = self.table(np.random.default_rng(self.made), 2)
        self.check(self.index.search(queries, 7), queries, [self.rows] * 2, 7)
        self.check(self.index.search(queries[0], 7), queries[:1], [self.rows], 7)
        tenants = {name for name, own in self.tags.items() if own["tenant"] == "a"}
        self.check(
            self.index.search(queries[1], 3, where={"tenant": "a"}), queries[1:], [tenants], 3
        )


def run_machine(**attributes):
    examples = max(1, settings.default.max_examples // 5)
    run_state_machine_as_test(
        type("Machine", (Machine,), attributes),
        settings=settings(max_examples=examples, stateful_step_count=25),
    )


@pytest.mark.parametrize("lone_k", [0, 256], ids=["numpy", "compiled"])
@pytest.mark.usefixtures("lone_kernels")
def test_any_sequence_of_calls(monkeypatch, lone_k):
    monkeypatch.setattr(nearkin.index, "LONE_K", lone_k)
    run_machine()


@pytest.mark.usefixtures("many_segments", "each_way", "compiled")
@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"columns": 20, "metric": "inner_product"},
        {"columns": 9, "metric": "jaccard"},
        {"metric": "manhattan", "form": scipy.sparse.csr_array},
    ],
    ids=["tree", "dense", "bits", "sparse"],
)
def test_any_sequence_of_calls_on_each_engine(attributes):
    run_machine(**attributes)
