"""The study scripts, on tiny generated folders in each published layout."""

import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fishercore as fc

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.studies import features
from benchmarks.studies.__main__ import main
from benchmarks.studies.experiment import Experiment
from benchmarks.studies.methods import Method, fv
from benchmarks.studies.scenes import split_backgrounds
from benchmarks.studies.splits import Images, read_split

CLASSES = ("across", "down")
NUMBERS = range(6)  # The first four of a class train.


def write_image(path, name, number):
    stripes = 128 + 90 * np.sin(np.arange(56) * 0.5 + number) + np.zeros((56, 1))
    noise = np.random.default_rng([number, CLASSES.index(name)]).normal(0, 10, (56, 56))
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = (stripes if name == "down" else stripes.T) + noise
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n")


EXAMPLES = [(name, number) for name in CLASSES for number in NUMBERS]


def folders(root):
    for name, n in EXAMPLES:
        write_image(root / ("train" if n < 4 else "test") / name / f"{n}.jpg", name, n)


def cub(root):
    for name, n in EXAMPLES:
        write_image(root / "images" / name / f"{n}.jpg", name, n)
    keyed = list(enumerate(EXAMPLES, 1))
    write_lines(root / "images.txt", [f"{key} {name}/{n}.jpg" for key, (name, n) in keyed])
    write_lines(root / "train_test_split.txt", [f"{k} {int(n < 4)}" for k, (_, n) in keyed[::-1]])


def mit(root):
    for name, n in EXAMPLES:
        write_image(root / "Images" / name / f"room {n}.jpg", name, n)
    write_lines(root / "TrainImages.txt", [f"{c}/room {n}.jpg" for c, n in EXAMPLES if n < 4])
    write_lines(root / "TestImages.txt", [f"{c}/room {n}.jpg" for c, n in EXAMPLES if n >= 4])


def voc2007(root, parts=("trainval", "test")):
    for name, n in EXAMPLES:
        write_image(root / "JPEGImages" / f"{name}{n}.jpg", name, n)
    for part, numbers in zip(parts, (NUMBERS[:4], NUMBERS[4:]), strict=True):
        for wanted in CLASSES:
            flags = [f"{c}{n} {1 if c == wanted else -1:2}" for c, n in EXAMPLES if n in numbers]
            write_lines(root / "ImageSets" / "Main" / f"{wanted}_{part}.txt", flags)


def voc2012(root):
    voc2007(root, ("train", "val"))


@pytest.fixture
def run(tmp_path):
    folders(tmp_path / "data")
    return Experiment(tmp_path / "data", "sift", tmp_path / "cache", seeds=1)


@pytest.mark.parametrize("layout", [folders, cub, mit, voc2007, voc2012])
def test_each_layout_is_split_and_learned(layout, tmp_path):
    layout(tmp_path / "data")
    run = Experiment(tmp_path / "data", "sift", tmp_path / "cache", seeds=2)
    assert sorted(path.stem[-1] for path in run.train.paths) == sorted("0123" * 2)
    assert sorted(path.stem[-1] for path in run.test.paths) == sorted("45" * 2)
    assert run.test_scores(fv(1)) == [100, 100]


def test_class_folders_are_halved_and_cut(tmp_path):
    for name, n in EXAMPLES:
        write_image(tmp_path / "data" / name / f"{n}.jpg", name, n)
    train, test = read_split(tmp_path / "data")
    assert sorted(train.truth) == sorted(test.truth) == sorted(CLASSES * 3)
    assert not set(train.paths) & set(test.paths)
    cut = Experiment(tmp_path / "data", "sift", tmp_path / "cache", per_class=2)
    assert sorted(cut.train.truth) == sorted(CLASSES * 2)
    assert set(cut.train.paths) < set(train.paths) and set(cut.test.paths) < set(test.paths)


def test_scenes_are_seeded_and_the_splits_share_no_background(run, tmp_path):
    for name, color in {"a/1": "red", "a/2": "red", "b/1": "blue"}.items():
        (tmp_path / "walls" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (90, 60), color).save(tmp_path / "walls" / f"{name}.png")
    whole, part = (
        Experiment(run.root, "sift", tmp_path / cache, 1, classes, None, tmp_path / "walls")
        for cache, classes in (("whole", None), ("part", "down"))
    )
    assert list(whole.train.truth) == list(run.train.truth)
    for images, channel in ((whole.train, 0), (whole.test, 2)):
        for path in images.paths:
            pixels = np.array(Image.open(path), int)
            is_wall = pixels[..., channel] - pixels[..., 1] > 128
            assert 0.79 < is_wall.mean() < 0.81
    scenes = [path.read_bytes() for path in whole.train.matching("down").paths]
    assert scenes == [path.read_bytes() for path in part.train.paths]
    with pytest.raises(ValueError, match="two or more photographs"):
        split_backgrounds(tmp_path / "walls" / "b")


def test_one_fit_serves_every_focus(run):
    sizes = {"n_discriminative": 4, "n_residual": 4, "n_steps": 3}
    methods = [Method("hscfvc", sizes | {"focus": f}, coder={"n_steps": 5}) for f in (0, 2)]
    first, second = map(run.model, methods)
    assert (first.focus, second.focus) == (0, 2)
    assert len(list(run.cache.glob("models/*"))) == 2  # The coder, and the dictionaries.
    sets, coder = run.sets(methods[1], run.train), run.model(methods[1].guide())
    assert second == fc.fit_hybrid_dictionary(sets, None, coder=coder, **methods[1].fit)


def test_voc_ignores_difficult_images():
    class Scores:
        def decision_function(self, vectors):
            return vectors

    images = Images([Path()] * 3, np.array([[0], [1], [-1]]))
    assert images.score(Scores(), np.array([[3.0], [2.0], [1.0]])) == 100
    assert images.score(Scores(), np.array([[3.0], [1.0], [2.0]])) == 50


def test_cross_validation_shows_no_fit_its_fold_or_the_test_split(run, monkeypatch):
    seen = []
    fit = fc.LinearSVM.fit
    monkeypatch.setattr(fc.LinearSVM, "fit", lambda *a: seen.append(len(a[2])) or fit(*a))
    for path in run.test.paths:
        path.unlink()
    sizes = {"n_discriminative": 4, "n_residual": 4, "n_steps": 3}
    run.fold_scores(Method("hscfvc", sizes, coder={"n_steps": 5}))
    assert sorted(seen) == [5, 5, 6]
    coders = [m for m in map(fc.load, run.cache.glob("models/*")) if type(m) is fc.SupervisedCoder]
    assert len({coder.weights.tobytes() for coder in coders}) == 3


def test_a_second_run_extracts_and_measures_only_what_is_new(run, monkeypatch):
    first = run.test_scores(fv(2))
    monkeypatch.setattr(features, "EXTRACTORS", {})
    assert run.test_scores(fv(2)) == first
    run.test_scores(fv(2, top_k=1))
    assert len(list(run.cache.glob("scores/*"))) == 2
    assert len(list(run.cache.glob("models/*"))) == 1


def test_the_command_writes_a_table_and_a_figure(run, tmp_path):
    pytest.importorskip("matplotlib")
    options = ["--features", "sift", "--seeds", "1", "--cache", run.cache, "--out", tmp_path]
    main([str(part) for part in (run.root, "sparse-accuracy", *options)])
    assert (tmp_path / "sparse-accuracy-sift.md").read_text("utf-8").count("| SFV |") == 4
    assert Image.open(tmp_path / "sparse-accuracy-sift.png").width > 100


def test_an_unknown_layout_or_class_is_named(run, tmp_path):
    with pytest.raises(ValueError, match=r"holds none of train_test_split\.txt"):
        read_split(tmp_path)
    with pytest.raises(ValueError, match="no class matches 'owl'"):
        run.train.matching("owl")
