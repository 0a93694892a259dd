import numpy as np
import pytest
from PIL import Image

from fishercore.search import updating


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    pytest.importorskip("faiss")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write_sets(tmp_path):
    """Write N.npy for each number N. Another `view` draws other rows about the same centres."""

    def write(folder, numbers, view=0):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        files = [tmp_path / folder / f"{number}.npy" for number in numbers]
        for number, file in zip(numbers, files, strict=True):
            centres = np.random.default_rng(number).normal(size=(6, 24))
            noise = np.random.default_rng([number, view + 1]).normal(0, 0.05, (48, 24))
            np.save(file, (centres.repeat(8, axis=0) + noise).astype(np.float32))
        return files

    return write


@pytest.fixture
def write_pictures(tmp_path):
    """Write N.png for each number N: smooth blots of colour."""

    def write(folder, numbers):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        files = [tmp_path / folder / f"{number}.png" for number in numbers]
        for number, file in zip(numbers, files, strict=True):
            levels = np.random.default_rng(number).integers(0, 256, (8, 10, 3), np.uint8)
            Image.fromarray(levels).resize((96, 80), Image.Resampling.BICUBIC).save(file)
        return files

    return write


@pytest.fixture
def eager_commits(monkeypatch):
    monkeypatch.setattr(updating, "_COMMIT_SECONDS", 0)
