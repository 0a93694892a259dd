import io
import sys

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import fishercore as fc
from fishercore import plots
from fishercore.estimators import descriptor_contributions


@pytest.fixture
def render():
    pytest.importorskip("matplotlib")
    return lambda figure: figure.savefig(io.BytesIO(), format="png") or figure.axes[0]


@pytest.mark.parametrize(
    "encoder",
    [
        fc.FisherVector(4, parts=("weights", "means", "variances")),
        fc.VLAD(4),
        fc.BagOfWords(8),
        fc.SCFVC(5, n_steps=5),
        fc.HSCFVC(3, 3, n_steps=5, coder_options={"n_steps": 5}, residual_weight=0.5),
        fc.SupC(6, n_steps=5),
        fc.MeanPooling(),
        fc.SecondOrder(4),
        fc.LLC(8),
    ],
    ids=lambda encoder: type(encoder).__name__,
)
def test_shares_add_up_to_the_score(encoder, monkeypatch):
    monkeypatch.setattr("fishercore.estimators.contributions._CHUNK_VALUES", 200)
    rng = np.random.default_rng(0)
    sets = rng.normal(size=(4, 50, 9))
    vector = encoder.fit_transform(sets, [0, 1, 0, 1])[0]
    coef = rng.normal(size=len(vector))
    shares = descriptor_contributions(encoder, sets[0], coef)
    assert shares.shape == (50,)
    assert shares.sum() == pytest.approx(coef @ vector, abs=1e-5)


def test_shares_of_a_plain_mean_are_each_descriptors_own_score():
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(20, 5)), rng.normal(size=5)
    encoder = fc.MeanPooling(l2=False).fit(X)
    np.testing.assert_allclose(descriptor_contributions(encoder, X, coef), X @ coef / 20, atol=1e-6)
    assert descriptor_contributions(encoder, None, coef).shape == (0,)
    with pytest.raises(ValueError, match="pooling='sum'"):
        descriptor_contributions(fc.VLAD(pooling="gmp"), X, coef)


def test_the_heat_map_points_at_the_evidence(render):
    rng = np.random.default_rng(0)
    stripes = np.tile(0.5 + 0.4 * np.sin(np.arange(30)), (30, 1))
    images = 0.5 + rng.normal(0, 0.03, (9, 70, 140))
    for i, image in enumerate(images[:8]):
        image[20:50, 12 * i : 12 * i + 30] = stripes.T if i % 2 else stripes
    images[8, 5:35, 100:130], images[8, 35:65, 10:40] = stripes, stripes.T
    pipeline = make_pipeline(
        fc.DenseSIFT(2, 4, scales=1), fc.DescriptorPCA(8), fc.BagOfWords(8), fc.LinearSVM()
    ).fit(images[:8], ["$up^$", "flat"] * 4)
    for label, place in [("$up^$", (20, 115)), ("flat", (50, 25))]:
        heat = render(plots.plot_heat_map(pipeline, images[8], label)).images[1].get_array()
        peak = np.array(np.unravel_index(heat.argmax(), heat.shape)) * 140 / heat.shape[1]
        assert np.abs(peak - place).max() < 20
    assert render(plots.plot_heat_map(pipeline, images[1])).get_title() == "Evidence for flat"
    render(plots.plot_heat_map(pipeline, images[0, :13, :13]))  # a single patch
    for arguments, message in [
        ((pipeline, images[0], "round"), "'round' is not one"),
        ((pipeline, images[0, :5]), "smaller than one patch"),
        ((pipeline[1:], images[0]), "image features"),
    ]:
        with pytest.raises(ValueError, match=message):
            plots.plot_heat_map(*arguments)


def test_confusion_rows_are_shares_of_the_true_class(render):
    ax = render(plots.plot_confusion_matrix(["a", "a", "$b^$"], ["a", "c", "$b^$"]))
    np.testing.assert_array_equal(ax.images[0].get_array(), [[100, 0, 0], [0, 50, 50], [0, 0, 0]])


def test_each_encoder_is_a_named_point(render):
    ax = render(plots.plot_accuracy_against_time(["fv", "sfv"], [9, 4], [0.5, 0.75]))
    points = {line.get_label(): line.get_xydata().tolist() for line in ax.lines}
    assert points == {"fv: 50.0%": [[9, 50]], "sfv: 75.0%": [[4, 75]]}


def test_without_matplotlib_the_error_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        plots.plot_confusion_matrix([0, 1], [0, 1])


def test_heat_maps_share_a_scale_and_work_from_a_slides_coordinates(render):
    rng, xy = np.random.default_rng(0), 256 * np.indices((12, 12)).reshape(2, -1).T + 5000

    def slide(scratched):
        rows = rng.normal(1, 1, (144, 8))
        rows[(xy < 5600).all(axis=1), 0] += 12 * scratched
        return fc.DescriptorSet(rows, positions=xy)

    y = np.arange(40) < 8
    model = fc.SetClassifier().fit([slide(each) for each in y], y)
    good, bad = (render(plots.plot_heat_map(model, slide(each))).images[1] for each in (0, 1))
    assert good.get_clim() == bad.get_clim() and good.axes.get_title() == "Evidence for True"
    limit, peak = good.get_clim()[1], np.unravel_index(bad.get_array().argmax(), (512, 512))
    assert good.get_array().max() < limit / 2 and bad.get_array().max() > limit and max(peak) < 140


def test_a_notebook_can_show_a_figure_without_pyplot(render):
    assert plots.plot_confusion_matrix([0, 1], [0, 1])._repr_png_().startswith(b"\x89PNG")
