import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from toy_models import fisher, random_set

import fishercore as fc

X = random_set(0)
EXTRAS = {"positions": X[:, :2], "weights": X[:, 0] > 0, "summary": X[0]}
SET = fc.DescriptorSet(X, size=(9, 7), **EXTRAS)


def through_workers(x):
    with ThreadPoolExecutor(1) as pool:
        return next(fc.sets.map_sets(lambda i, raw, threads: raw, iter([x]), executor=pool))


@pytest.mark.parametrize(
    "way",
    [
        copy.copy,
        copy.deepcopy,
        through_workers,
        lambda x: x.astype(np.int16),
        lambda x: pickle.loads(pickle.dumps(x)),
        lambda x: list(fc.CachedSets([x])[[0, 0]])[1],
        lambda x: fc.DescriptorPCA(2).fit_transform(iter([x]))[0],
        lambda x: fc.AppendPositions().fit_transform(x),
    ],
)
def test_what_it_carries_survives(way):
    found = way(SET)
    assert found.image_size == (9, 7)
    for name, values in EXTRAS.items():
        assert_array_equal(getattr(found, name), np.asarray(values, getattr(found, name).dtype))


def test_it_works_as_an_array_and_what_is_derived_is_plain():
    assert SET.size == X.size and np.shares_memory(SET, X) and len(repr(SET)) < 90
    for derive in (
        lambda x: x[::-1],
        lambda x: 2 * x,
        lambda x: x @ x.T,
        lambda x: x.mean(axis=0),
        lambda x: x.max(),
    ):
        assert type(derive(SET)) is type(derive(X))
        assert_array_equal(derive(SET), derive(X))
    assert SET.T.positions is None


def test_its_weights_count_in_encoders_and_mask_in_fits():
    assert_array_equal(fisher(SET), fisher(X, weights=SET.weights))
    assert_array_equal(
        fisher([SET], weights=[X[:, 1] ** 2])[0], fisher(X, weights=SET.weights * X[:, 1] ** 2)
    )
    assert fc.fit_codebook(SET, 2) == fc.fit_codebook(X[X[:, 0] > 0], 2)


def test_sift_gives_its_positions():
    image, sift = np.random.default_rng(0).random((50, 70)), fc.DenseSIFT()
    (found,) = sift.transform([image])
    assert_array_equal(found.positions, sift.centers(image))
    assert (len(found.positions), found.image_size) == (len(found), (70, 50))


@pytest.mark.parametrize(
    "extra", [{"positions": X[1:, :2]}, {"weights": [1]}, {"size": (0, 5)}, {"summary": [np.nan]}]
)
def test_what_does_not_fit_is_named(extra):
    with pytest.raises(fc.InputError, match=next(iter(extra))):
        fc.DescriptorSet(X, **extra)


@pytest.mark.parametrize("maps", [np.zeros((2, 64, 7, 7)), [np.zeros((64, 7, 7))]])
def test_the_hint_for_a_feature_map_asks_where_its_channels_are(maps):
    with pytest.raises(fc.InputError, match="channels first"):
        fisher(maps)
