"""SetClassifier and SetRegressor."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import cross_val_score

import fishercore as fc
from fishercore.estimators import comparison, descriptor_contributions
from fishercore.sets import sampling


def draw(y, where, seed=0, strength=1.0):
    """Sets with a token. The class shows only in `where`."""
    rng, sets = np.random.default_rng(seed), []
    for label in y:
        rows, token, mark = rng.normal(size=(40, 12)), rng.normal(size=16), np.eye(16)[label]
        token += 5 * strength * mark * (where == "cls")
        rows += strength * mark[:12] * (where == "mean")
        rows *= 1 + 1.5 * strength * mark[:12] * (where == "cov")
        sets.append(fc.DescriptorSet(rows, summary=token))
    return sets


@pytest.mark.parametrize("where", ["cls", "mean", "cov"])
def test_it_finds_where_the_classes_differ_and_says_so(where):
    y = np.arange(48) % 4
    model = fc.SetClassifier().fit(draw(y, where), y)
    assert model.score(draw(y, where, 1), y) > 0.9
    assert (
        max(model.weights_, key=model.weights_.get) in (where, "scfvc") and where in model.choice_
    )
    assert model.weights_[where] > 0.4


def test_probabilities_are_calibrated():
    y = np.arange(900) % 3
    model = fc.SetClassifier(["cls", "mean"]).fit(draw(y[:240], "cls", strength=0.3), y[:240])
    chances = model.predict_proba(draw(y, "cls", 1, 0.3))
    assert_allclose(chances.sum(axis=1), 1)
    assert 0.6 < (accuracy := np.mean(chances.argmax(axis=1) == y)) < 0.85
    assert chances.max(axis=1).mean() == pytest.approx(accuracy, abs=0.06)


def test_a_rare_class_counts_as_much():
    y, truth = 1 * (np.arange(208) < 8), np.arange(200) % 2
    model = fc.SetClassifier().fit(draw(y, "mean", strength=0.5), y)
    assert balanced_accuracy_score(truth, model.predict(draw(truth, "mean", 1, 0.5))) > 0.85


def test_groups_keep_it_from_trusting_what_it_only_remembers():
    rng, groups = np.random.default_rng(0), np.arange(120) // 4
    sets, new = (
        rng.normal(size=(30, 1, 40))[groups] + rng.normal(size=(120, 30, 40)) for _ in "ab"
    )
    sure = [
        fc.SetClassifier("mean").fit(sets, groups % 2, given).predict_proba(new).max(axis=1).mean()
        for given in (None, groups)
    ]
    assert sure[1] < 0.7 < sure[0]


@pytest.mark.parametrize(
    "y", [[0, 1], [0, 1, 2], [0, 0, 0, 0, 1], [0, 0, 1, 1, 2], [0] * 9 + [1] * 4 + [2]]
)
def test_a_class_of_one(y):
    model = fc.SetClassifier().fit(draw(y, "mean", strength=4), y)
    assert model.predict(draw(sorted(set(y)), "mean", 1, 4)).tolist() == sorted(set(y))


def test_several_labels():
    y = np.arange(60) % 3
    Y = 1 * np.column_stack([y == 0, y < 2, y < 0])
    model = fc.SetClassifier().fit(draw(y, "mean"), Y)
    assert np.mean(model.predict(draw(y, "mean", 1)) == Y) > 0.97
    assert model.predict_proba(draw(y, "mean", 1))[:, 2].max() < 0.05


def test_many_sets_are_compared_on_a_part_and_learned_whole(monkeypatch):
    monkeypatch.setattr(comparison, "_MOST_COMPARED", 30)
    y = np.minimum(np.arange(90) // 43, 2)
    model = fc.SetClassifier().fit(fc.LazySets(draw(y, "mean"), lambda x: x), y)
    assert "30 sets" in model.choice_ and model.score(draw(y, "mean", 1), y) > 0.95


@pytest.mark.parametrize(
    ("limit", "most_bytes", "rows_of_folds"),
    [("auto", 10**9, 100), (700, 10**9, 700), ("auto", 80 * 12 * 4, 80)],
)
def test_only_the_folds_take_a_smaller_sample_and_only_by_default(
    monkeypatch, limit, most_bytes, rows_of_folds
):
    monkeypatch.setattr(sampling, "AUTO_BYTES", most_bytes)
    monkeypatch.setattr(comparison, "_ROWS_FOR_A_FOLD", 100)
    fit, limits = fc.VLAD.fit, []

    def noting_fit(self, *data):
        limits.append(self.max_descriptors)
        return fit(self, *data)

    monkeypatch.setattr(fc.VLAD, "fit", noting_fit)
    y = np.arange(30) % 3
    model = fc.SetClassifier([fc.VLAD(max_descriptors=limit)]).fit(draw(y, "mean"), y)
    assert limits == [limit, *[rows_of_folds] * 5]
    assert model.encoders_[0].max_descriptors == limit


def test_the_same_model_at_any_thread_count(eight_cores):
    y = np.arange(30) % 3
    one, five = (
        fc.SetClassifier(n_threads=n).fit(draw(y, "mean", strength=0.4), y) for n in (1, 5)
    )
    assert_array_equal(one.coef_, five.coef_)


def test_an_empty_set_teaches_nothing_and_gets_no_label():
    y = np.arange(12) % 2
    sets = [np.asarray(x) for x in draw(y, "mean", strength=2)]
    model = fc.SetClassifier().fit([None, *sets], [1, *y])
    assert model.score(sets, y) == 1
    with pytest.raises(fc.SetError, match="set 1 has no descriptors"):
        model.predict([sets[0], None])


def test_shares_add_up_to_the_score():
    y = np.arange(12) % 3
    sets = draw(y, "mean", strength=0.3)
    model = fc.SetClassifier().fit(sets, y)
    shares = descriptor_contributions(model, sets[0], model.coef_[1])
    assert len(model.weights_) > 1
    assert shares.sum() + model.intercept_[1] == pytest.approx(
        model.decision_function(sets)[0, 1], abs=1e-3
    )


@pytest.mark.parametrize("columns", [(), (2,)])
def test_regression(columns):
    rng = np.random.default_rng(0)
    spreads = rng.uniform(1, 3, 76)
    sets = [rng.normal(0, spread, (100, 8)) for spread in spreads]
    y = np.multiply.outer(1000 + spreads, np.ones(columns))
    assert cross_val_score(fc.SetRegressor(), sets, y, cv=2, error_score="raise").mean() > 0.9


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (fc.SetClassifier(), [0, 1], "inconsistent"),
        (fc.SetClassifier(), [0.1, 0.2, 0.3], "not classes"),
        (fc.SetClassifier("cls"), [0, 1, 0], "no summary"),
        (fc.SetRegressor(), [1, np.nan, 2], "set 1"),
        (fc.SetRegressor(), ["a", "b", "c"], "text"),
    ],
)
def test_mistakes_are_named(model, y, message):
    with pytest.raises(fc.InputError, match=message):
        model.fit(np.random.default_rng(0).normal(size=(3, 20, 4)), y)
