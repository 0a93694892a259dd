import inspect
import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from PIL import Image
from sklearn import config_context
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import fishercore as fc
from fishercore.estimators import ENCODERS

SMALL = {
    "fv": {"n_components": 6},
    "sfv": {"n_components": 6, "parts": ("weights", "means"), "pooling": "gmp"},
    "vlad": {"n_centers": 4, "power": 0.7},
    "bow": {"n_centers": 16, "top_k": 2},
    "scfvc": {"n_atoms": 6, "k": 2, "n_steps": 5, "intra": False},
    "hscfvc": {
        "n_discriminative": 4,
        "n_residual": 3,
        "n_steps": 5,
        "coder_options": {"n_steps": 10},
    },
    "supc": {"n_codes": 12, "n_steps": 10},
    "mean": {},
    "cov": {"n_components": 5},
    "llc": {"n_centers": 24, "top_k": 3},
}
FUNCTIONS = {
    "fv": (fc.fit_gmm, fc.fisher_encode),
    "sfv": (fc.fit_gmm, fc.fisher_encode),
    "vlad": (fc.fit_codebook, fc.vlad_encode),
    "bow": (fc.fit_codebook, fc.bow_encode),
    "scfvc": (fc.fit_dictionary, fc.scfvc_encode),
    "hscfvc": (fc.fit_hybrid_dictionary, fc.hscfvc_encode),
    "cov": (fc.fit_subspace, fc.second_order_encode),
    "llc": (fc.fit_codebook, fc.llc_encode),
    "supc": (fc.fit_supervised_coder, fc.supc_encode),
}


def ragged(n=24, width=12):
    rng = np.random.default_rng(0)
    y = np.arange(n) % 3
    sets = [rng.normal(size=(rng.integers(30, 60), width)) + 2 * np.eye(width)[c] for c in y]
    return sets, np.array(["ash", "elm", "oak"])[y]


def small(name):
    return ENCODERS[name](**SMALL[name])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_an_estimator_gives_what_its_functions_give(name):
    sets, y = ragged()
    sets[2] = None
    fit, encode = FUNCTIONS[name]
    options = SMALL[name] | ({"top_k": 5} if name == "sfv" else {})
    learning = {k: v for k, v in options.items() if k in inspect.signature(fit).parameters}
    model = fit(*((sets, y) if name in ("hscfvc", "supc") else (sets,)), **learning)
    expected = encode(sets, model, **{k: v for k, v in options.items() if k not in learning})
    estimator = clone(small(name))
    np.testing.assert_array_equal(estimator.fit_transform(sets, y), expected)
    assert estimator.model_ == model
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(estimator)).transform(sets), expected)
    np.testing.assert_array_equal(estimator.transform(sets[0]), expected[:1])


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name != "sfv"])
def test_every_option_of_the_functions_is_a_parameter_with_the_same_default(name):
    parameters = ENCODERS[name]().get_params()
    assert all(f"\n{option} : " in ENCODERS[name]().__doc__ for option in parameters)
    for function in FUNCTIONS[name]:
        for option, declared in inspect.signature(function).parameters.items():
            if declared.default is not declared.empty and option not in ("weights", "out", "mask"):
                assert parameters[option] == declared.default


@pytest.mark.parametrize("name", ENCODERS)
def test_cross_validation_over_ragged_sets(name):
    sets, y = ragged()
    pipeline = make_pipeline(fc.DescriptorPCA(9), small(name), fc.LinearSVM())
    assert cross_val_score(pipeline, sets, y, cv=2, error_score="raise").mean() > 0.6


def test_grid_search_over_paths_and_lazy_sets(tmp_path):
    rng = np.random.default_rng(0)
    paths, y = [tmp_path / f"{i}.png" for i in range(12)], np.arange(12) % 2
    for path, turned in zip(paths, y, strict=True):
        stripes = (120 + 80 * np.sin(np.arange(48) / 2) + rng.normal(0, 9, (48, 48))).astype("u1")
        Image.fromarray(stripes.T if turned else stripes).save(path)
    pipeline = make_pipeline(fc.DenseSIFT(), fc.DescriptorPCA(8), fc.MeanPooling(), fc.LinearSVM())
    grid = {"descriptorpca__n_components": [4, 8], "linearsvm__C": [1, 10]}
    for steps, X in [(pipeline, paths), (pipeline[1:], fc.DenseSIFT().transform(paths))]:
        search = GridSearchCV(steps, grid, cv=2, error_score="raise").fit(X, y)
        np.testing.assert_array_equal(search.predict(X), y)


def test_a_pipeline_fits_an_iterator_that_refills_its_buffer():
    sets, y = ragged()
    sets = [x[:30] for x in sets]
    buffer = np.empty_like(sets[0])
    pipeline = make_pipeline(fc.DescriptorPCA(5), small("vlad"))
    expected = clone(pipeline).fit_transform(sets, y)
    for run in (pipeline.fit_transform, pipeline.transform):
        np.testing.assert_array_equal(run(np.positive(x, out=buffer) for x in sets), expected)


def test_mean_pooling():
    sets, _ = ragged(3)
    means = np.array([np.zeros(12), *(x.mean(axis=0) for x in sets)])
    pooling = fc.MeanPooling(l2=False).fit([None, *sets])
    np.testing.assert_allclose(pooling.transform([None, *sets]), means, atol=1e-6)
    masked = pooling.transform(sets[:1], weights=[np.arange(len(sets[0])) < 5])
    np.testing.assert_allclose(masked[0], sets[0][:5].mean(axis=0), atol=1e-6)
    unit = means[1:] / np.linalg.norm(means[1:], axis=1, keepdims=True)
    np.testing.assert_allclose(fc.MeanPooling().fit_transform(sets), unit, atol=1e-6)


def test_mistakes_are_named():
    sets, _ = ragged()
    for step in (fc.VLAD(), fc.DescriptorPCA(), fc.MeanPooling()):
        with pytest.raises(NotFittedError):
            step.transform(sets)
        with pytest.raises(ValueError, match="no descriptors"):
            step.fit([None, None])
    for step, message in [
        (fc.HSCFVC(), "learns from labels"),
        (fc.SCFVC(pooling="max"), "pooling must be"),
        (fc.DescriptorPCA(13), "width 12"),
        (fc.DescriptorPCA(8, max_descriptors=5), "8 rows, got 5"),
    ]:
        with pytest.raises(ValueError, match=message):
            step.fit(sets)


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-8, 0), (1, 1000)])
def test_pca_matches_scikit_learn(whiten, scale, offset):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(5000, 9)) @ rng.normal(size=(9, 9)) * scale + offset).astype(np.float32)
    expected = PCA(5, whiten=whiten, svd_solver="full").fit_transform(X.astype(float))
    result = fc.DescriptorPCA(5, whiten).fit_transform(X)
    np.testing.assert_allclose(result, expected, atol=1e-4 * expected.std())


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("offset", [0, 50])
def test_whitening_leaves_out_rounding_noise(dtype, offset):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(500, 3)) @ rng.normal(size=(3, 8)) + offset).astype(dtype)
    X[:, 0] = offset
    pca = fc.DescriptorPCA(whiten=True).fit(X)
    np.testing.assert_allclose(pca.transform(X).std(axis=0), [1] * 3 + [0] * 5, atol=0.01)


def test_whitening_keeps_a_small_but_real_direction():
    X = np.random.default_rng(0).normal(size=(500, 3)) * [1, 1e-2, 1e-5]
    whitened = fc.DescriptorPCA(whiten=True).fit_transform(X)
    np.testing.assert_allclose(whitened.std(axis=0), 1, atol=0.01)


def test_pca_bits_do_not_depend_on_the_thread_count():
    X = np.random.default_rng(0).normal(size=(3000, 300))
    results = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            results.append(fc.DescriptorPCA(whiten=True, n_threads=threads).fit_transform(X))
    np.testing.assert_array_equal(*results)


def test_pca_is_lazy_and_keeps_empty_sets():
    sets, _ = ragged()
    sets[1], reads = None, []
    lazy = fc.LazySets(range(len(sets)), lambda i: reads.append(i) or sets[i])
    projected = fc.DescriptorPCA(4).fit(sets).transform(lazy)
    assert (len(projected), reads) == (len(sets), [])
    assert (projected[1].shape, reads) == ((0, 4), [1])


@pytest.mark.parametrize("form", [list, iter, lambda sets: fc.LazySets(sets, np.array)])
def test_pca_names_the_set_and_row_of_a_nan(form):
    sets, _ = ragged()
    pipeline = make_pipeline(fc.DescriptorPCA(4), fc.MeanPooling()).fit(sets)
    sets[3][17, 2] = np.nan
    with pytest.raises(ValueError, match="set 3, row 17"):
        pipeline.transform(form(sets))


def test_projected_sets_reach_other_processes():
    sets, _ = ragged()
    pipeline = make_pipeline(fc.DescriptorPCA(4), small("fv")).fit(sets)
    expected = pipeline.transform(sets)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pipeline.set_params(fishervector__executor=pool)
        np.testing.assert_array_equal(clone(pipeline).fit_transform(sets), expected)


@pytest.mark.parametrize(
    "step",
    [
        fc.FisherVector(parts="mean"),
        fc.BagOfWords(beta=-1),
        fc.HSCFVC(coder_options={"steps": 1}),
        fc.SpatialPyramid(fc.SCFVC(power=0)),
        fc.SetClassifier(["sift"]),
    ],
)
def test_a_bad_option_is_found_before_any_set_is_read(step):
    with pytest.raises(fc.InputError):
        step.fit(fc.LazySets(range(4), lambda i: pytest.fail("read")), [0, 1, 0, 1])


def test_sizes_follow_the_sets_unless_they_are_pooled_or_given():
    sets = np.random.default_rng(0).normal(size=(16, 400, 32))
    few, pooled, given = (
        fc.fit_dictionary(sets),
        fc.fit_dictionary(np.vstack(sets)),
        fc.fit_dictionary(sets, 8),
    )
    assert [(len(model.atoms), model.k) for model in (few, pooled, given)] == [
        (8, 2),
        (200, 10),
        (8, 10),
    ]
    assert len(fc.FisherVector().fit(sets).model_.means) == 5
    assert len(fc.VLAD(init=fc.Codebook(sets[0, :9])).fit(sets).model_.centers) == 9
    flat = np.repeat(sets[:, :2], 200, axis=1)  # 32 distinct rows
    assert len(fc.BagOfWords().fit(flat).model_.centers) == 2


@pytest.mark.parametrize("form", [np.array, list, iter, lambda sets: fc.LazySets(sets, np.array)])
@pytest.mark.parametrize("limit", ["auto", None])
def test_masked_rows_are_not_learned(form, limit):
    sets, _ = ragged()
    padded = [np.pad(x, [(0, 200 - len(x)), (0, 0)]) for x in sets]
    mask = np.arange(200) < np.array([len(x) for x in sets])[:, None]
    expected = fc.fit_gmm(sets, 3, max_descriptors=limit)
    assert fc.fit_gmm(form(padded), 3, mask=mask, max_descriptors=limit) == expected
    vectors = fc.FisherVector(3, max_descriptors=limit).fit_transform(form(padded), mask=mask)
    np.testing.assert_allclose(vectors, fc.fisher_encode(sets, expected), atol=1e-4)


def test_no_fit_ends_with_a_model_that_gives_only_zeros():
    sets = np.eye(6)[np.random.default_rng(0).integers(0, 6, (8, 30))]
    for step in (
        fc.VLAD(6),
        fc.SCFVC(6, k=1),
        fc.HSCFVC(3, 12, l1_discriminative=0.1, n_steps=5, coder_options={"n_steps": 5}),
    ):
        with pytest.raises(fc.InputError, match="residual"):
            step.fit(
                sets
                + 0.1 * np.random.default_rng(0).random(sets.shape) * isinstance(step, fc.HSCFVC),
                [0, 1] * 4,
            )


@pytest.mark.parametrize("wild", [2**31, -9999, 1e12])
@pytest.mark.parametrize("columns", [slice(None), 3])
def test_one_wild_row_does_not_flatten_a_mixture(wild, columns):
    rows = np.random.default_rng(0).normal(size=(20_000, 8))
    clean = np.median(fc.fit_gmm(rows, 8, max_iter=5).variances)
    rows[7, columns] = wild
    assert np.median(fc.fit_gmm(rows, 8, max_iter=5).variances) < 2 * clean


def test_whitening_keeps_small_integers():
    X = np.random.default_rng(0).integers(200, 202, (500, 8)).astype(np.uint8)
    np.testing.assert_allclose(
        fc.DescriptorPCA(whiten=True).fit_transform(X).std(axis=0), 1, atol=0.01
    )


def test_pandas_goes_by_position_and_comes_out_on_request():
    pd = pytest.importorskip("pandas")
    sets, y = ragged()
    column = pd.Series(sets).sample(frac=1, random_state=0)
    expected = fc.MeanPooling().fit_transform(column.tolist())
    for form in column, column.to_frame(), fc.CachedSets(column):
        np.testing.assert_array_equal(fc.MeanPooling().fit_transform(form), expected)
    table = fc.MeanPooling().set_output(transform="pandas").fit_transform(column)
    assert (table.index.tolist(), table.columns[1]) == (column.index.tolist(), "meanpooling1")
    pipeline = make_pipeline(fc.DescriptorPCA(4), fc.VLAD(2), fc.VectorPCA(3), fc.LinearSVM())
    assert pipeline.set_output(transform="pandas").fit(sets, y)[:-1].transform(sets).shape == (
        24,
        3,
    )


def test_weights_are_routed():
    sets, y = ragged()
    weights, heavy = [np.arange(len(x)) < 20 for x in sets], np.arange(24.0)
    with config_context(enable_metadata_routing=True):
        encoder = fc.VLAD(2).set_transform_request(weights=True)
        routed = make_pipeline(encoder, fc.LinearSVM().set_fit_request(sample_weight=True))
        routed.fit(sets, y, weights=weights, sample_weight=heavy)
    vectors = fc.VLAD(2).fit_transform([x[:20] for x in sets])
    np.testing.assert_allclose(
        routed[-1].coef_, fc.LinearSVM().fit(vectors, y, heavy).coef_, atol=1e-2
    )


def test_cross_validation_leaves_lazy_sets_lazy():
    sets, y = ragged()
    seen = []

    class Watched(fc.MeanPooling):
        def fit(self, X, y=None, mask=None):
            seen.append(type(X))
            return super().fit(X)

    cross_val_score(make_pipeline(Watched(), fc.LinearSVM()), fc.LazySets(sets, np.array), y, cv=2)
    assert seen == [fc.LazySets] * 2


@pytest.mark.parametrize(
    "step",
    [
        fc.SpatialPyramid(fc.BagOfWords(4), (2,)),
        make_pipeline(fc.AppendPositions(), fc.BagOfWords(8)),
    ],
)
def test_positions_tell_apart_sets_with_the_same_rows(step):
    rng, y = np.random.default_rng(0), np.arange(20) % 2
    xy = rng.random((20, 80, 2))
    sets = [
        fc.DescriptorSet(rng.normal(0, 0.1, (80, 3)) + (p[:, [c]] > 0.5), positions=p)
        for p, c in zip(xy, y, strict=True)
    ]
    assert (
        cross_val_score(
            make_pipeline(step, fc.LinearSVM()), sets, y, cv=2, error_score="raise"
        ).mean()
        == 1
    )
