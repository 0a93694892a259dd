"""The dictionaries and the supervised coder."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.special import logsumexp
from sklearn.svm import LinearSVC

import fishercore as fc
from fishercore._options import checked
from fishercore.learning import coder as coder_module
from fishercore.learning.training import TrainingData
from fishercore.sets.sampling import SAMPLING

fit_coder = partial(fc.fit_supervised_coder, n_codes=8, n_steps=150)
fit_hybrid = partial(
    fc.fit_hybrid_dictionary,
    n_discriminative=8,
    n_residual=8,
    n_steps=20,
    coder_options={"n_steps": 20},
)


def planted(seed, n_atoms=40, width=32, k=3):
    rng = np.random.default_rng(seed)
    atoms = rng.normal(size=(n_atoms, width))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    used = rng.random((6000, n_atoms)).argsort(axis=1)[:, :k]
    rows = np.einsum("ik,ikd->id", rng.normal(size=used.shape), atoms[used])
    return atoms, rows + rng.normal(0, 0.01, rows.shape)


def marked_sets(indicator, seed=0, width=24):
    """Noise in which each class shows as a few rows along its own axis, of either sign."""
    rng = np.random.default_rng(seed)
    sets = rng.normal(size=(len(indicator), 40, width))
    for number, label in zip(*np.nonzero(indicator), strict=True):
        sets[number, 8 * label : 8 * label + 8, label] += 5 * (-1) ** np.arange(8)
    return sets


def left_over(rows, dictionary):
    codes = fc.matching_pursuit(rows, dictionary)
    return np.square(rows - codes @ dictionary.atoms).sum() / np.square(rows).sum()


LABELS = np.arange(90) % 3
SETS = marked_sets(np.eye(3)[LABELS])


@pytest.mark.parametrize(
    ("seed", "options"),
    [(0, {"k": 3}), (1, {"k": 3}), (2, {"k": 3, "max_descriptors": None}), (3, {"l1": 0.3})],
)
def test_planted_atoms_are_recovered(seed, options):
    atoms, rows = planted(seed)
    learned = fc.fit_dictionary(rows, len(atoms), random_state=seed, **options).atoms
    assert np.abs(atoms @ learned.T).max(axis=1).min() > 0.99
    assert np.linalg.norm(learned, axis=1).max() <= 1 + 1e-6


def test_repeated_and_zero_rows_waste_no_atoms():
    _, rows = planted(0)
    rows[600:3000], rows[3000:] = rows[0], 0
    dictionary = fc.fit_dictionary(rows, 40, k=3)
    assert np.abs(np.tril(dictionary.atoms @ dictionary.atoms.T, -1)).max() < 0.99
    assert left_over(rows[:600], dictionary) < 0.1


@pytest.mark.parametrize(
    ("width", "k", "k1", "k2"), [(3, 1, 1, 1), (8, 3, 2, 1), (36, 10, 8, 4), (128, 10, 10, 5)]
)
def test_default_steps_leave_a_residual(width, k, k1, k2):
    sets = marked_sets(np.eye(3)[LABELS], width=width)
    dictionary, hybrid = fc.fit_dictionary(sets, n_steps=5), fit_hybrid(sets, LABELS, n_steps=5)
    assert (dictionary.k, hybrid.k1, hybrid.k2) == (k, k1, k2)
    assert fc.scfvc_encode(sets[0], dictionary).any() and fc.hscfvc_encode(sets[0], hybrid).any()


def test_steps_that_leave_no_residual_are_refused():
    with pytest.raises(ValueError, match="residual"):
        fc.fit_dictionary(SETS[..., :8], 200, k=20)
    with pytest.raises(ValueError, match="residual"):
        fit_hybrid(SETS[..., :8], LABELS, n_residual=100, k1=20, k2=80)


def test_a_penalty_that_leaves_no_code_is_refused():
    with pytest.raises(ValueError, match="lower the l1 penalty"):
        fc.fit_dictionary(SETS, 8, l1=1e4)


@pytest.mark.parametrize("targets", [LABELS, np.eye(3, dtype=bool)[LABELS]])
def test_the_coder_gradient_matches_finite_differences(targets):
    data = TrainingData(SETS * 7 + 3, **checked(SAMPLING, {}), model_size=5)
    network = coder_module._Network(data, 5, targets)
    for parameter in network.parameters:
        parameter += data.rng.normal(0, 0.1, parameter.shape)
    chosen, rows, picks = next(coder_module._batches(data, np.arange(9), 1))

    def loss():
        weights, bias, classifier, intercept = network.parameters
        codes = np.maximum((rows[picks] - network.origin) / network.scale @ weights.T + bias, 0)
        roots = np.sqrt(codes.mean(axis=1) + coder_module.ROOT_OFFSET)
        vectors = roots / np.linalg.norm(roots, axis=1, keepdims=True)
        logits = coder_module.LOGIT_GAIN * (vectors @ classifier.T + intercept)
        norm = np.logaddexp(0, logits).sum(axis=1) if targets.ndim == 2 else logsumexp(logits, 1)
        return np.mean(norm - logits[np.arange(len(chosen)), LABELS[chosen]])

    gradients = network.gradients(chosen, rows, picks)
    for parameter, gradient in zip(network.parameters, gradients, strict=True):
        nudge, before = data.rng.normal(0, 1e-8, parameter.shape), loss()
        parameter += nudge
        assert loss() - before == pytest.approx((gradient * nudge).sum(), rel=1e-3, abs=0)


@pytest.mark.parametrize(("offset", "limit"), [(0, "auto"), (1000, "auto"), (0, None)])
def test_the_coder_finds_what_tells_the_classes_apart(offset, limit):
    coder = fit_coder(SETS + offset, LABELS, max_descriptors=limit)
    svm = LinearSVC(C=10).fit(fc.supc_encode(SETS + offset, coder), LABELS)
    held_out = marked_sets(np.eye(3)[LABELS], seed=1) + offset
    assert svm.score(fc.supc_encode(held_out, coder), LABELS) > 0.95


def test_several_labels_for_a_set_and_constant_columns():
    indicator = np.random.default_rng(0).random((200, 4)) < [0.5, 0.5, 0, 1]
    sets, held_out = marked_sets(indicator), marked_sets(indicator, seed=1)
    coder = fit_coder(sets, indicator, n_steps=300)
    for column in indicator.T[:2]:
        svm = LinearSVC(C=10).fit(fc.supc_encode(sets, coder), column)
        assert svm.score(fc.supc_encode(held_out, coder), column) > 0.95
    dense, sparse = (fit_coder(sets, y, n_steps=3) for y in (indicator, csr_array(indicator * 1)))
    np.testing.assert_array_equal(dense.weights, sparse.weights)


def test_labels_of_any_type_and_empty_sets_give_the_same_coder():
    expected = fit_coder(SETS, LABELS, n_steps=3).weights
    names = np.array(["ant", "bee", "fly"])[LABELS]
    series = pd.Series(names, index=np.arange(90)[::-1], dtype="category")
    for labels in names.tolist(), series, LABELS * 10.0 - 5, LABELS[:, None]:
        np.testing.assert_array_equal(fit_coder(SETS, labels, n_steps=3).weights, expected)
    padded = fit_coder(
        [None, *SETS[:9], np.empty((0, 24)), *SETS[9:]], np.insert(LABELS, [0, 9], 1), n_steps=3
    )
    np.testing.assert_array_equal(padded.weights, expected)


@pytest.mark.parametrize("fit", [fit_coder, fit_hybrid])
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (None, "needs labels"),
        (LABELS[1:], "89 labels for 90 sets"),
        (np.zeros(90), "one class"),
        (np.arange(90) == 0, "one class"),  # The only other class is that of an empty set.
        (np.ones((90, 3)), "one class"),
        (LABELS + 0.5, "continuous"),
        (np.where(LABELS, LABELS, np.nan), "NaN"),
        (["a", None, "b"] * 30, "missing"),
        (pd.Series([1, np.nan, 2] * 30, dtype=object), "missing"),
        (np.eye(3)[LABELS] * 2, "indicator"),
        ([[0], [0, 1], [2]] * 30, "MultiLabelBinarizer"),
        ("abc", "one class for each set"),
    ],
)
def test_bad_labels(fit, labels, message):
    with pytest.raises(ValueError, match=message):
        fit([None, *SETS[1:]], labels)


@pytest.mark.parametrize("scale", [0.3, 1.0])
def test_a_supplied_coder_is_rescaled_in_a_copy(scale):
    coder = fit_coder(SETS, LABELS, n_steps=5)
    weights = coder.weights.copy()
    hybrid = fit_hybrid(SETS, None, coder=coder, code_scale=scale)
    codes = np.maximum(SETS @ hybrid.coder.weights.T + hybrid.coder.bias, 0)
    assert np.linalg.norm(codes) / np.linalg.norm(SETS) == pytest.approx(scale, rel=1e-4)
    np.testing.assert_array_equal(coder.weights, weights)
    assert np.ptp(hybrid.coder.weights / weights) < 1e-5 * scale


@pytest.mark.parametrize(
    ("shape", "bias", "message"),
    [((7, 24), 0, "7 codes.* is 8"), ((8, 23), 0, "width 23.* 24"), ((8, 24), -1e3, "zero")],
)
def test_a_coder_that_does_not_fit_is_refused(shape, bias, message):
    coder = fc.SupervisedCoder(np.ones(shape), np.full(shape[0], bias))
    with pytest.raises(ValueError, match=message):
        fit_hybrid(SETS, LABELS, coder=coder)


@pytest.mark.parametrize(
    "options",
    [
        {"k1": 0, "k2": 3},
        {"k1": 3, "k2": 0},
        {"lam": 0.0, "residual_weight": 0.5},
        {"l1_discriminative": 0.5, "l1_residual": 0.25},
    ],
)
def test_options_reach_the_hybrid_model(options):
    hybrid = fit_hybrid(SETS, LABELS, **options)
    assert {name: getattr(hybrid, name) for name in options} == options
    assert np.linalg.norm(fc.hscfvc_encode(SETS[0], hybrid)) == pytest.approx(1)


def test_learning_lowers_the_hybrid_objective():
    rows = planted(0, n_atoms=16)[1]
    sets, labels = rows.reshape(60, 100, -1), LABELS[:60]

    def objective(n_steps):
        hybrid = fit_hybrid(sets, labels, k1=3, k2=2, n_steps=n_steps)
        first, second = (codes.toarray() for codes in fc.dual_matching_pursuit(rows, hybrid))
        codes = np.maximum(rows @ hybrid.coder.weights.T + hybrid.coder.bias, 0)
        left = rows - first @ hybrid.discriminative - second @ hybrid.residual
        return np.square(left).sum() + hybrid.lam * np.square(first - codes).sum()

    assert objective(100) < objective(5) < objective(1)


@pytest.mark.parametrize(("name", "target"), [("scfvc", 0.88), ("hscfvc", 0.895)])
def test_accuracy_on_birds(data, name, target):
    birds = dict(np.load(data / "descriptors" / "birds17-vgg16.npz"))
    train, labels, scores = birds["train"], birds["train_labels"], []
    for seed in range(3):
        if name == "scfvc":
            encode = partial(
                fc.scfvc_encode, dictionary=fc.fit_dictionary(train, random_state=seed)
            )
        else:
            hybrid = fc.fit_hybrid_dictionary(train, labels, random_state=seed)
            encode = partial(fc.hscfvc_encode, hybrid=hybrid)
        svm = fc.LinearSVM().fit(encode(train), labels)
        scores.append(svm.score(encode(birds["test"]), birds["test_labels"]))
    print(name, scores)
    assert np.mean(scores) >= target
