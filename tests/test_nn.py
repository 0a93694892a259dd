"""The PyTorch layers against the cores and the reference, and their gradients."""

import copy
import io
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import toy_models as toy
from sklearn.exceptions import NotFittedError

import fishercore as fc

torch = pytest.importorskip("torch")

ALL_PARTS = ("weights", "means", "variances")
OVERLAPPING = replace(toy.GMM, means=toy.GMM.means / 3, variances=1 + toy.GMM.variances / 10)
ONE_UNUSED = replace(OVERLAPPING, weights=[0.4, 0, 0.3, 0.2, 0.1])
FOCUSED = replace(toy.HYBRID, focus=1.5, lam=4, residual_weight=0.5)
CASES = {
    "fv": (fc.FisherVector, OVERLAPPING, {}),
    "fv-raw": (fc.FisherVector, OVERLAPPING, {"parts": ALL_PARTS, "power": 1, "l2": False}),
    "fv-intra": (fc.FisherVector, ONE_UNUSED, {"parts": ALL_PARTS, "intra": True}),
    "fv-gmp": (fc.FisherVector, OVERLAPPING, {"parts": ALL_PARTS, "pooling": "gmp"}),
    "fv-weights": (fc.FisherVector, OVERLAPPING, {"parts": ("weights",)}),
    "sfv": (fc.FisherVector, ONE_UNUSED, {"top_k": 2, "parts": ("variances",), "power": 0.3}),
    "vlad": (fc.VLAD, toy.CODEBOOK, {}),
    "vlad-gmp": (fc.VLAD, toy.CODEBOOK, {"pooling": "gmp", "ridge": 0.5, "intra": False}),
    "bow": (fc.BagOfWords, toy.CODEBOOK, {"l2": False}),
    "bow-soft": (fc.BagOfWords, toy.CODEBOOK, {"top_k": 3}),
    "bow-all": (fc.BagOfWords, toy.CODEBOOK, {"top_k": None, "beta": 0.1}),
    "supc": (fc.SupC, toy.CODER, {}),
    "scfvc": (fc.SCFVC, toy.DICTIONARY, {}),
    "scfvc-raw": (fc.SCFVC, toy.DICTIONARY, {"power": 1, "intra": False, "l2": False}),
    "scfvc-gmp": (fc.SCFVC, toy.DICTIONARY, {"pooling": "gmp"}),
    "scfvc-l1": (fc.SCFVC, replace(toy.DICTIONARY, l1=6), {}),
    "hscfvc": (fc.HSCFVC, toy.HYBRID, {}),
    "hscfvc-focus": (fc.HSCFVC, FOCUSED, {"intra": False}),
    "hscfvc-first": (fc.HSCFVC, replace(FOCUSED, k2=0), {"parts": ("discriminative",)}),
    "hscfvc-second": (fc.HSCFVC, replace(FOCUSED, k1=0), {"parts": ("residual",), "l2": False}),
    "hscfvc-gmp": (fc.HSCFVC, FOCUSED, {"parts": ("residual",), "pooling": "gmp"}),
    "hscfvc-l1": (fc.HSCFVC, replace(FOCUSED, l1_discriminative=4, l1_residual=6), {}),
}
MAIN = ["fv", "sfv", "vlad", "bow-soft", "supc", "scfvc", "hscfvc-focus"]
every_case = pytest.mark.parametrize("case", CASES)
main_cases = pytest.mark.parametrize("case", MAIN)


def fitted(kind, model, options):
    estimator = kind(**options)
    estimator.model_ = model
    return estimator


def pair(case, **options):
    estimator = fitted(*CASES[case])
    return estimator, fc.nn.Encoding(estimator, **options)


def batch(count=3, rows=40):
    return torch.tensor(np.stack([toy.random_set(seed, rows) for seed in range(count)]))


def padding_mask(sizes, rows=40):
    return torch.arange(rows) < torch.tensor(sizes)[:, None]


def assert_close(vectors, expected, tolerance=1e-4):
    """Each vector lies within `tolerance` of the expected one, in units of its length."""
    vectors, expected = (torch.as_tensor(each).detach() for each in (vectors, expected))
    assert vectors.shape == expected.shape
    assert ((vectors - expected).norm(dim=1) <= tolerance * expected.norm(dim=1)).all()


def backward(layer, vectors):
    ramp = torch.linspace(-1, 2, layer.out_features)
    (vectors * ramp).sum().backward()


@every_case
@pytest.mark.parametrize("trainable", [False, True])
def test_vectors_match_the_cores(case, trainable):
    estimator, layer = pair(case, trainable=trainable)
    x, mask = batch(), padding_mask([40, 0, 17])
    weights = mask * torch.tensor(np.random.default_rng(0).uniform(0.1, 5, mask.shape))
    assert_close(layer(x), estimator.transform(x))
    assert_close(layer(x, mask), estimator.transform(x, mask.numpy()))
    assert_close(layer(x, weights), estimator.transform(x, weights.numpy()))


@every_case
def test_float64_matches_the_reference(case):
    estimator, layer = pair(case)
    define = getattr(fc.reference, estimator.method.function)
    x = batch().double()
    assert_close(layer(x), define(x.numpy(), estimator.model_, **CASES[case][2]), 1e-7)


@pytest.mark.parametrize("make", [fc.FisherVector, fc.VLAD, fc.SCFVC, fc.HSCFVC])
def test_a_model_that_was_learned(make):
    sets = [toy.random_set(seed, 60) + 3 for seed in range(12)]
    options = {"coder_options": {"n_steps": 20}} if make is fc.HSCFVC else {}
    estimator = make(**options).fit(sets, np.arange(12) % 2)
    assert_close(fc.nn.Encoding(estimator)(batch() + 3), estimator.transform(batch() + 3))


@every_case
def test_gradcheck_of_the_input_the_weights_and_the_model(case):
    layer = pair(case, trainable=True)[1].double()
    names, parameters = zip(*layer.named_parameters(), strict=True)
    weights = torch.linspace(0.5, 2, 24, dtype=torch.float64).view(2, 12)
    kept = padding_mask([12, 7], 12)

    def vectors(x, weights, *values):
        state = dict(zip(names, values, strict=True))
        return torch.func.functional_call(layer, state, (x, weights * kept))

    inputs = batch(2, 12).double().requires_grad_(), weights.requires_grad_(), *parameters
    torch.manual_seed(0)
    assert torch.autograd.gradcheck(vectors, inputs, fast_mode=True)


@every_case
def test_empty_and_constant_sets_give_finite_vectors_and_gradients(case):
    estimator, layer = pair(case, trainable=True)
    first_array = next(a for a in vars(estimator.model_).values() if np.ndim(a) == 2)
    rows = [np.zeros(toy.WIDTH), np.ones(toy.WIDTH), first_array[-1]]  # A centre or an atom.
    sets = [torch.zeros(0, toy.WIDTH), *(torch.tensor(row).float().repeat(9, 1) for row in rows)]
    for chosen in (sets, sets[:1]):
        vectors = layer([each.requires_grad_() for each in chosen])
        backward(layer, vectors)
        assert vectors.isfinite().all() and not vectors[0].any()
        assert all(each.grad.isfinite().all() for each in (*chosen, *layer.parameters()))
    assert layer(torch.zeros(0, 5, toy.WIDTH)).shape == (0, layer.out_features)
    assert not layer(torch.zeros(2, 0, toy.WIDTH)).any()


@pytest.mark.parametrize("case", ["vlad", "scfvc"])
def test_rounding_noise_is_not_scaled_up(case):
    layer = pair(case)[1]
    assert not layer(next(layer.parameters())[:, None].expand(-1, 7, -1)).any()


def test_a_zero_atom_is_never_taken():
    atoms = np.vstack([np.zeros(toy.WIDTH), toy.DICTIONARY.atoms])
    estimator = fitted(fc.SCFVC, fc.Dictionary(atoms, k=4), {})
    layer = fc.nn.Encoding(estimator, trainable=True)
    backward(layer, vectors := layer(batch()))
    assert_close(vectors, estimator.transform(batch()))
    assert layer.coding.atoms.grad.isfinite().all() and not layer.coding.atoms.grad[0].any()


def test_the_gradient_at_the_roots_zero_is_zero():
    layer = fc.nn.Encoding(
        fitted(fc.VLAD, fc.Codebook([[0, 0]]), {"power": 0.5, "intra": False, "l2": False})
    )
    x = torch.tensor([[[0.0, 4.0]]], requires_grad=True)
    layer(x).sum().backward()
    assert x.grad.tolist() == [[[0, 0.25]]]


@main_cases
def test_padding_may_hold_anything_and_gets_no_gradient(case):
    layer, mask = pair(case)[1], padding_mask([40, 3, 17])
    x = batch().masked_fill(~mask[..., None], torch.nan).requires_grad_()
    vectors = layer(x, mask)
    backward(layer, vectors)
    assert_close(vectors, layer([rows[kept] for rows, kept in zip(x, mask, strict=True)]), 0)
    assert x.grad[mask].any() and not x.grad[~mask].any()
    assert all(parameter.grad is None for parameter in layer.parameters())


@pytest.mark.parametrize("case", [*MAIN, "bow"])
def test_nan_in_a_descriptor_shows_in_its_own_vector_only(case):
    x = batch()
    x[1, 5, 2] = torch.nan
    assert pair(case)[1](x).isnan().any(1).tolist() == [False, True, False]


def test_a_feature_map_is_the_set_of_its_positions():
    layer, x, mask = pair("scfvc")[1], batch(), padding_mask([40, 3, 17])
    maps = x.mT.reshape(3, toy.WIDTH, 5, 8)
    assert_close(layer(maps), layer(x), 0)
    assert_close(layer(maps, mask.view(3, 5, 8)), layer(x, mask), 0)


@main_cases
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_autocast_leaves_the_layer_in_float32(case, dtype):
    layer, x = pair(case, trainable=True)[1], batch().to(dtype).requires_grad_()
    with torch.autocast("cpu", dtype):
        vectors = layer(x)
    backward(layer, vectors)
    assert vectors.dtype == torch.float32
    assert_close(vectors, layer(x.float()), 0)
    assert x.grad.isfinite().all() and x.grad.any()


@main_cases
@pytest.mark.parametrize("path", ["pieces", "sparse", "device"])
def test_every_path_gives_the_same_vectors_and_gradients(case, path, monkeypatch):
    """The path of other devices is run here on the processor."""

    def results():
        layer, x = pair(case, trainable=True)[1], batch(5).double().requires_grad_()
        weights = padding_mask([40, 3, 0, 4, 17]) * torch.linspace(1, 2, 40)
        vectors = torch.cat([layer(x), layer(x, weights)])
        backward(layer, vectors)
        return vectors, x.grad, [parameter.grad for parameter in layer.parameters()]

    expected = results()
    if path == "pieces":
        monkeypatch.setattr(fc.nn.Encoding, "_piece", lambda *_: (16, 2))
    elif path == "sparse":
        monkeypatch.setattr(fc.nn.pooling, "_SORTING_COST", 0)
    else:
        monkeypatch.setattr(fc.nn.arithmetic, "on_cpu", lambda _: False)
    torch.testing.assert_close(results(), expected)


@pytest.mark.parametrize("case", ["fv", "vlad", "supc", "scfvc", "hscfvc"])
def test_large_products_match_the_cores(case, monkeypatch):
    """On x86 they go through oneDNN."""
    monkeypatch.setattr(fc.nn.arithmetic, "_LEAST_ONEDNN_WORK", 1)
    estimator, layer = pair(case)
    strided = batch(1, 80)[0, ::2]
    assert_close(layer([strided]), estimator.transform([strided]))


def test_a_mixture_far_from_the_origin():
    estimator = fitted(fc.FisherVector, replace(OVERLAPPING, means=OVERLAPPING.means + 1000), {})
    x = batch() + 1000
    assert_close(fc.nn.Encoding(estimator)(x), estimator.transform(x))


def test_a_component_that_collapsed_onto_a_repeated_row():
    variances = OVERLAPPING.variances * np.array([[1], [1], [1e-5], [1], [1]])
    estimator = fitted(fc.FisherVector, replace(OVERLAPPING, variances=variances), {})
    x = torch.cat([batch(1)[0], torch.tensor(OVERLAPPING.means[2]).repeat(500, 1)])
    assert_close(fc.nn.Encoding(estimator)([x]), estimator.transform([x]))


def test_the_example_tunes_and_scores(tmp_path, capsys):
    labels = np.arange(16) % 2
    sets = batch(16).numpy() + np.float32(labels)[:, None, None]
    halves = {"train": sets[:8], "test": sets[8:]}
    np.savez(tmp_path / "data.npz", **halves, train_labels=labels[:8], test_labels=labels[8:])
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "fine_tune.py"))
    example["main"]([str(tmp_path / "data.npz"), "--encoder=VLAD", "--size=1", "--seeds=1"])
    assert capsys.readouterr().out == "seed 0: frozen 100.0, tuned 100.0\n"


@pytest.mark.parametrize("top_k", [1, 2, 20])
def test_ties_go_to_the_lower_index(top_k):
    estimator = fitted(fc.BagOfWords, fc.Codebook(np.ones((30, toy.WIDTH))), {"top_k": top_k})
    assert fc.nn.Encoding(estimator)(batch(1))[0].nonzero().flatten().tolist() == [*range(top_k)]


@main_cases
def test_a_tuned_layer_converts_back(case, tmp_path):
    estimator, layer = pair(case, trainable=True)
    assert layer.to_model() == estimator.model_
    x, optimizer = batch(), torch.optim.AdamW(layer.parameters(), 0.02)
    for _ in range(3):
        optimizer.zero_grad()
        backward(layer, layer(x))
        optimizer.step()
    fc.save(layer.to_estimator(), tmp_path / "tuned.npz")
    tuned = fc.load(tmp_path / "tuned.npz")
    assert tuned.model_ != estimator.model_ == CASES[case][1]
    assert_close(layer(x), tuned.transform(x))


@main_cases
def test_a_frozen_layer_follows_its_state(case):
    layer, x = pair(case)[1], batch()
    state = copy.deepcopy(layer.state_dict())
    with torch.inference_mode():
        before = layer(x)
    backward(layer, layer(x.clone().requires_grad_()))
    next(layer.parameters()).data[1:] *= 1.5
    assert_close(layer(x), layer.to_estimator().transform(x))
    assert not torch.equal(layer(x), before)
    layer.load_state_dict(state)
    torch.save(layer, file := io.BytesIO())
    assert torch.equal(torch.load(io.BytesIO(file.getvalue()), weights_only=False)(x), before)


@main_cases
def test_evaluating_a_trainable_layer_does_not_change_it(case):
    layer, x = pair(case, trainable=True)[1], batch()
    with torch.no_grad():
        quick = layer(x)
    assert_close(layer(x), quick, 1e-5)
    layer.requires_grad_(False)
    assert not layer(x).requires_grad and torch.equal(x, batch())


@pytest.mark.parametrize(
    ("x", "mask", "message"),
    [
        (np.zeros((2, 5, 24)), None, "x must be a torch.Tensor, not ndarray"),
        (torch.zeros(5, 24), None, r"x must be \(batch, n, d\).*has shape \(5, 24\)"),
        (torch.zeros(2, 5, 5, 24), None, "the model has width 24, but x .* has 5"),
        (torch.zeros(2, 5, 24, dtype=torch.cfloat), None, "must hold real numbers"),
        (torch.zeros(2, 5, 24, device="meta"), None, "x is on meta, but the layer is on cpu"),
        (torch.zeros(2, 5, 24), torch.ones(2, 4), r"mask must have shape \(2, 5\)"),
        (torch.zeros(2, 5, 24), -torch.ones(2, 5), "finite and not negative"),
        (torch.zeros(2, 5, 24), torch.full((2, 5), torch.nan), "finite and not negative"),
        ([torch.zeros(5, 24), torch.zeros(5, 3)], None, r"set 1 must have shape \(n, 24\)"),
        ([torch.zeros(5, 24)], torch.ones(1, 5), "a list of sets takes no mask"),
    ],
)
def test_bad_input_is_named(x, mask, message):
    with pytest.raises(fc.InputError, match=message):
        pair("vlad")[1](x, mask)


def test_only_a_fitted_estimator_with_a_layer_is_taken():
    with pytest.raises(NotFittedError):
        fc.nn.Encoding(fc.VLAD())
    for other in (toy.GMM, fc.LLC(), fc.SpatialPyramid(fc.VLAD())):
        with pytest.raises(fc.InputError, match=f"FisherVector, .* from {type(other).__name__}"):
            fc.nn.Encoding(other)
