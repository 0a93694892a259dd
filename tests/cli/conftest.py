import json

import numpy as np
import pytest
from PIL import Image

from fishercore.cli import main

CLASSES = ("across", "down", "slanted")


def write_classes(root, count, seed, save):
    rng = np.random.default_rng(seed)
    for number, name in enumerate(CLASSES):
        (root / name).mkdir(parents=True)
        for i in range(count):
            save(root / name / str(i), number, rng)


def save_stripes(stem, number, rng):
    # The components follow the shared spot, and the class shows as a shift from their means.
    y, x = np.indices((44, 48))
    spot = 150 * np.exp(-((x - 24) ** 2 + (y - 22) ** 2) / 200)
    pixels = 50 + spot + 3 * np.sin((y, x, x + y)[number]) + rng.normal(0, 2, x.shape)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(stem.with_suffix(".png"))


def save_cloud(stem, number, rng):
    rows = rng.normal(size=(rng.integers(30, 50), 12))
    clusters = rng.choice([0, 1, 2, 3, 4, 5, *[number] * 4], len(rows))
    rows[np.arange(len(rows)), clusters] += 8
    rows[:, 6 + number] += 1.5
    np.save(stem, rows.astype(np.float32))


@pytest.fixture
def work(tmp_path, monkeypatch):
    """A working directory with images in train/ and test/, and descriptors in sets/."""
    write_classes(tmp_path / "train", 6, 0, save_stripes)
    write_classes(tmp_path / "test", 3, 1, save_stripes)
    write_classes(tmp_path / "sets", 10, 2, save_cloud)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run(capsys):
    """Run a command that must succeed, and return what it printed."""

    def run(line, *more):
        status = main([*line.split(), *map(str, more)])
        printed = capsys.readouterr()
        assert status == 0, printed.err
        return printed

    return run


@pytest.fixture
def refused(capsys):
    """Run a command that must fail with one line, and return that line."""

    def refused(line):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        error = capsys.readouterr().err
        assert status != 0
        assert error.count("\n") == 1, error
        return error

    return refused


@pytest.fixture
def model(work, run):
    """model.npz, which takes images."""
    run("fit train -o model.npz --set n_components=4")
    return work / "model.npz"


@pytest.fixture
def network(work):
    """What follows --features for a tiny VGG with random weights."""
    pytest.importorskip("torch")
    save_file = pytest.importorskip("safetensors.numpy").save_file
    rng = np.random.default_rng(0)
    tensors = {}
    for position in (0, 3, 6, 8, 11, 13, 16, 18):
        shape = (4, 4 if position else 3, 3, 3)
        tensors[f"features.{position}.weight"] = rng.normal(0, 0.3, shape).astype(np.float32)
        tensors[f"features.{position}.bias"] = np.ones(4, np.float32)
    (work / "vgg").mkdir()
    save_file(tensors, work / "vgg/model.safetensors")
    colors = {"mean": [0.5] * 3, "std": [0.25] * 3}
    config = {"architecture": "vgg11", "pretrained_cfg": colors}
    (work / "vgg/config.json").write_text(json.dumps(config))
    return "vgg --set features.sizes=80"
