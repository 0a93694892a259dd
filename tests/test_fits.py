"""What the five fits have in common."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import fishercore as fc
from fishercore import LazySets

LABELS = np.arange(12) % 3
FITS = {
    "gmm": partial(fc.fit_gmm, n_components=5, max_iter=5),
    "codebook": partial(fc.fit_codebook, n_centers=5, max_iter=5),
    "dictionary": partial(fc.fit_dictionary, n_atoms=5, n_steps=15),
    "coder": partial(fc.fit_supervised_coder, labels=LABELS, n_codes=5, n_steps=5),
    "hybrid": partial(
        fc.fit_hybrid_dictionary,
        labels=LABELS,
        n_discriminative=3,
        n_residual=2,
        n_steps=15,
        coder_options={"n_steps": 5},
    ),
}
ENCODERS = {
    fc.GMM: fc.fisher_encode,
    fc.Codebook: fc.vlad_encode,
    fc.Dictionary: fc.scfvc_encode,
    fc.SupervisedCoder: fc.supc_encode,
    fc.HybridDictionary: fc.hscfvc_encode,
}


@pytest.fixture(params=FITS)
def fit(request):
    return FITS[request.param]


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


def make_set(index):
    rng = np.random.default_rng(index)
    return rng.normal(index % 3, 1, (0 if index == 4 else 300 + 50 * index, 19)).astype(np.float32)


def make_sets():
    return [make_set(index) for index in range(len(LABELS))]


@pytest.mark.parametrize("limit", ["auto", 1000, None])
def test_the_same_bits_at_any_thread_count_and_from_any_container(fit, limit, eight_cores):
    with threadpool_limits(1):
        expected = fit(make_sets(), max_descriptors=limit)
    for sets in make_sets(), iter(make_sets()), LazySets(range(len(LABELS)), make_set):
        assert fit(sets, max_descriptors=limit, n_threads=3) == expected


@pytest.mark.parametrize("limit", [1000, None])
def test_the_same_bits_with_an_executor(fit, limit, processes):
    sets = LazySets(range(len(LABELS)), make_set)
    expected = fit(sets, max_descriptors=limit)
    with ThreadPoolExecutor(3) as threads:
        for executor in threads, processes:
            assert fit(sets, max_descriptors=limit, executor=executor) == expected


def test_the_seed_matters(fit):
    assert fit(make_sets(), random_state=1) != fit(make_sets())


@pytest.mark.parametrize("scale", [2.0**-40, 2.0**-12, 2.0**12, 2.0**40])
def test_the_unit_of_the_data_does_not_matter(fit, scale):
    def vectors(sets):
        model = fit(sets)
        return ENCODERS[type(model)](sets, model, power=1)

    expected = vectors(make_sets())
    assert expected.any()
    np.testing.assert_allclose(vectors([rows * scale for rows in make_sets()]), expected, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, ">f8", np.int64])
@pytest.mark.parametrize("limit", ["auto", None])
def test_any_dtype_and_layout_gives_the_same_model_and_is_left_alone(fit, dtype, limit):
    sets = [np.abs(rows * 40).clip(max=255).round() for rows in make_sets()]
    others = [np.asfortranarray(rows.astype(dtype)) for rows in sets]
    assert fit(others, max_descriptors=limit) == fit(sets, max_descriptors=limit)
    assert all(map(np.array_equal, others, sets))


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30, 1e300])
def test_bad_values_are_named(fit, value):
    sets = [rows.astype(float) for rows in make_sets()]
    sets[3][17, 2] = value
    with pytest.raises(ValueError, match="set 3, row 17"):
        fit(sets)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (np.ones((30, 18)), r"set 3.*18.*19"),
        (np.ones((19, 30)), r"set 3.*transpose"),
        (np.ones((30, 19), complex), r"set 3.*complex"),
        (np.full((30, 19), "a"), "set 3"),
        (np.ones(19), "set 3"),
    ],
)
def test_bad_sets_are_named(fit, bad, message):
    sets = make_sets()
    sets[3] = bad
    with pytest.raises((ValueError, TypeError), match=message):
        fit(sets)


@pytest.mark.parametrize("sets", [[], [None] * 12, np.empty((12, 0, 19))])
def test_no_descriptors(fit, sets):
    with pytest.raises(ValueError, match="no descriptors"):
        fit(sets)


@pytest.mark.parametrize("name", ["gmm", "codebook", "dictionary", "hybrid"])
def test_too_few_distinct_descriptors(name):
    sets = [np.tile(make_set(0)[:4], (100, 1))] * len(LABELS)
    with pytest.raises(ValueError, match=r"at least 5 distinct.*only 4"):
        FITS[name](sets)


COMMON = [("max_descriptors", 0), ("max_descriptors", "all"), ("random_state", -1)]
BAD_OPTIONS = {
    "gmm": [("n_components", 0), ("max_iter", 2.5), ("tol", -1), ("init", "kmeans")],
    "codebook": [("n_centers", -1), ("max_iter", 0), ("tol", np.nan), ("init", "random")],
    "dictionary": [("n_atoms", 0), ("k", -1), ("l1", -1), ("n_steps", 0)],
    "coder": [("n_codes", 0), ("learning_rate", 0), ("weight_decay", "1")],
    "hybrid": [("k1", -1), ("lam", -1), ("code_scale", 0), ("n_residual", 0), ("coder", "x")],
}


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [(name, *bad) for name, own in BAD_OPTIONS.items() for bad in own + COMMON],
)
def test_a_bad_option_is_named_before_an_iterator_is_spent(name, option, value):
    sets = iter(make_sets())
    with pytest.raises((ValueError, TypeError), match=option):
        FITS[name](sets, **{option: value})
    assert len(list(sets)) == len(LABELS)


def test_progress_is_shown_on_request(fit, capsys):
    fit(make_sets())
    assert not capsys.readouterr().err
    fit(make_sets(), progress=True)
    assert "Sampling" in capsys.readouterr().err
