"""What is done for many columns or on many threads at once, against one at a time."""

import numpy as np
import pytest
import scipy.sparse

from nearkin.models.tuning import products
from nearkin.models.tuning.pairs import trend_basis
from nearkin.tables import column_encoders
from nearkin.tables.coordinates import coordinates
from nearkin.tables.inference import fit_encoders, infer
from nearkin.tables.strange import strange_cells


def test_amounts_are_encoded_together_as_they_are_alone(monkeypatch):
    random = np.random.default_rng(0)
    rows = random.standard_t([1, 50, 1, 50, 50, 2], (200, 6))
    rows[:, 3] = rows[:, 3] > 0  # so it has few knots
    rows[::7, [1, 2]] = np.nan
    typed, new = infer(rows), rows * np.where(random.random(rows.shape) < 0.1, 1e4, 1)
    new[::5] = np.nan
    encoders, read = fit_encoders(typed.readers, typed.values), infer(new).values

    def encoded():
        points = coordinates(encoders, [1, 2, 0.5, 1, 0, 3], read)
        basis = trend_basis(encoders, encoders[1:4], read).toarray()
        return points, basis, [(own.column, own.rows) for own in strange_cells(encoders, read)]

    together = encoded()
    monkeypatch.setattr(column_encoders, "RUN_CELLS", 1)
    np.testing.assert_equal(together, encoded())
    assert together[2]


@pytest.mark.parametrize("columns", [1, 3, 4])
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_products_have_the_bits_of_scipys(monkeypatch, columns, n_jobs):
    monkeypatch.setattr(products, "SECONDS_PER_VALUE", 1)
    random = np.random.default_rng(0)
    ordered = scipy.sparse.random_array((50, 50), density=0.5, dtype=np.float32, rng=0).tocsr()
    values = random.random((50, columns), np.float32)
    for matrix in ordered, ordered.T, ordered[:, random.permutation(50)]:
        found = products.Multiplier(matrix, columns, n_jobs) @ values
        np.testing.assert_array_equal(found, matrix @ values)
