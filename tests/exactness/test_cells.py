"""A pyramid's vector is that of each cell alone."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fishercore as fc
from fishercore.encoders import Encoder
from fishercore.encoders.batch import encode_sets

from .cases import ENCODERS, Case, assert_near

GRIDS = ((1, 1), (2, 2), (3, 1))


def pyramid(case, sets, **running):
    encoder = Encoder.of(getattr(fc, case.function).method, case.model, case.options, GRIDS)
    return encode_sets(encoder, sets, **running)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("name", "options"), [*((name, {}) for name in ENCODERS), ("vlad", {"pooling": "gmp"})]
)
def test_each_cell_is_encoded_as_a_set_of_its_own(name, options, weighted, eight_cores):
    case = Case(name, power=1, **options)
    X = case.untied(case.draw(400))
    places = case.rng.random((len(X), 2))
    places[(places[:, 0] > 0.5) & (places[:, 1] < 0.5), 0] -= 0.5  # One cell stays empty.
    weights = case.rng.integers(0, 4, len(X)) if weighted else np.ones(len(X))
    cells = []
    for rows, columns in GRIDS:
        numbers = (places * (columns, rows)).astype(int) @ [1, columns]
        cells += [
            case.plain(X[numbers == i], weights=weights[numbers == i])
            for i in range(rows * columns)
        ]
    placed = fc.DescriptorSet(
        X, positions=places * (80, 60) - 0.5, size=(80, 60), weights=weights if weighted else None
    )
    vector = pyramid(case, placed, n_threads=1)
    assert_near(vector, np.concatenate(cells) / np.sqrt(7))
    for threads in (3, 8):
        assert_array_equal(pyramid(case, [None, placed], n_threads=threads), [0 * vector, vector])


def test_a_bad_row_is_named_by_its_place_in_the_whole_set():
    case = Case("vlad")
    placed = fc.DescriptorSet(case.draw(50), positions=case.rng.random((50, 2)))
    placed[31, 2] = np.nan
    with pytest.raises(fc.SetError, match="set 0, row 31"):
        pyramid(case, placed)
    with pytest.raises(fc.SetError, match="no positions"):
        pyramid(case, case.draw(5))
