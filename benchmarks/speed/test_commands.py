"""Whole commands from the start of the process, against plain scripts. Run with --commands."""

import csv
import subprocess
import sys
from functools import partial
from pathlib import Path

import image_cases
import numpy as np
import pytest
from encoding_cases import same_vectors
from harness import OVERHEAD, Case, Target
from network_cases import NETWORKS
from sklearn.pipeline import make_pipeline

import fishercore as fc

CLASSES = {10: 2, 100: 10, 3000: 100}  # For each number of images.
SCRIPT = "plain script"


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


ours = partial(python, "-m", "fishercore")
plain = partial(python, Path(__file__).with_name("plain_scripts.py"))


@pytest.fixture(scope="module", params=CLASSES, ids="{}images".format)
def work(request, workloads, tmp_path_factory):
    """A folder whose `train` holds so many images, by class."""
    if not workloads.data:
        pytest.skip("needs --data")
    folder, classes = (
        tmp_path_factory.mktemp(f"{request.param}images", False),
        CLASSES[request.param],
    )
    for source in sorted((workloads.data / "caltech101" / "train").iterdir())[-classes:]:
        (folder / "train" / source.name).mkdir(parents=True)
        for image in sorted(source.iterdir())[: request.param // classes]:
            (folder / "train" / source.name / image.name).symlink_to(image.resolve())
    return folder


@pytest.fixture
def against_script(compare, work):
    def against_script(name, command, script, check):
        case = Case(command, {SCRIPT: lambda: script}, check)
        compare(f"{name}-{work.name}", case, [Target(SCRIPT, 2)], once=work.name == "3000images")

    return against_script


def accuracy(table):
    rows = list(csv.DictReader(table.splitlines()))
    return np.mean([Path(row["path"]).parent.name == row["label"] for row in rows])


def fit_command(work):
    features = "--features", NETWORKS["dinov2"]
    return partial(ours, "fit", work / "train", "-o", work / "deep.npz", "--overwrite", *features)


def test_fit_with_a_network(against_script, work):
    def check(*_):
        assert len(fc.load(work / "deep.npz").classes_) == len(list((work / "train").iterdir()))

    script = partial(plain, "fit", work / "deep.pickle", work / "train")
    against_script("fit-dinov2", fit_command(work), script, check)


def test_predict_with_a_network(against_script, work):
    if not (work / "deep.pickle").exists():
        fit_command(work)()
        plain("fit", work / "deep.pickle", work / "train")

    def check(our_table, their_table):
        assert min(accuracy(our_table), accuracy(their_table)) > 0.8

    command = partial(ours, "predict", work / "deep.npz", work / "train")
    script = partial(plain, "predict", work / "deep.pickle", work / "train")
    against_script("predict-dinov2", command, script, check)


def test_fit_with_sift(compare, work):
    """No plain script does this."""
    fit = partial(ours, "fit", work / "train", "-o", work / "sift.npz", "--overwrite")

    def check(*_):
        assert len(fc.load(work / "sift.npz").classes_) == len(list((work / "train").iterdir()))

    case = Case(fit, {"--encoder sfv": lambda: partial(fit, "--encoder", "sfv")}, check)
    compare(
        f"fit-sift-{work.name}", case, [Target("--encoder sfv", within=2)], kind=OVERHEAD, once=True
    )


def encoding(work, name, inputs, steps, gmm, check, **arrays):
    encoder = fc.FisherVector(top_k=5)
    encoder.model_ = gmm
    fc.save(make_pipeline(*steps, encoder), work / "model.npz")
    np.savez(
        work / "arrays", weights=gmm.weights, means=gmm.means, variances=gmm.variances, **arrays
    )
    outputs = work / "ours.npy", work / "theirs.npy"
    return (
        name,
        partial(ours, "encode", work / "model.npz", inputs, "-o", outputs[0], "--overwrite"),
        partial(plain, name, work / "arrays.npz", inputs, outputs[1]),
        lambda *_: check(*map(np.load, outputs)),
    )


def test_encode_images(against_script, work, workloads):
    pytest.importorskip("vlfeat")
    pipeline = (sift, pca), gmm = image_cases.fit_sfv_pipeline(workloads)
    arrays = {"mean": pca.mean_, "axes": pca.components_}

    def check(our_vectors, their_vectors):
        paths = sorted((work / "train").glob("*/*"))[:10]
        same_vectors(image_cases.encode_files(pipeline, paths), our_vectors[:10], 1e-4)
        image_cases.assert_like_vlfeat(pipeline, paths, their_vectors[:10])

    against_script(
        *encoding(work, "encode_images", work / "train", [sift, pca], gmm, check, **arrays)
    )


def test_encode_sets(against_script, work, workloads):
    """Files of 2,000 x 64 descriptors."""
    (work / "sets" / "all").mkdir(parents=True)
    rows = workloads.rows(40_000, 64)
    for number in range(len(list((work / "train").glob("*/*")))):
        np.save(work / "sets" / "all" / f"{number:04}.npy", rows[12 * number :][:2000])
    gmm = workloads.model(fc.GMM, 64, 256)
    against_script(*encoding(work, "encode_sets", work / "sets", [], gmm, same_vectors))
