"""The files of descriptors that other tools write."""

import pickle

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors.numpy import save_file

import fishercore as fc

ROWS = np.arange(24, dtype=np.float32).reshape(6, 4)
COORDS = np.arange(12).reshape(6, 2) * 256


def write(path, **arrays):
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    elif path.suffix == ".safetensors":
        save_file(arrays, path)
    elif path.suffix == ".pt":
        torch = pytest.importorskip("torch")
        torch.save({name: torch.tensor(array) for name, array in arrays.items()}, path)
    else:
        with h5py.File(path, "w") as file:
            file.update(arrays)
    return path


@pytest.fixture(params=[".npz", ".h5", ".pt", ".safetensors"])
def path(request, tmp_path):
    return tmp_path / f"slide{request.param}"


@pytest.mark.parametrize(
    "arrays", [{"features": ROWS, "other": ROWS + 1}, {"anything": ROWS[None], "ids": np.arange(6)}]
)
def test_the_descriptors_are_found_and_coords_are_positions(path, arrays):
    (found,) = fc.read_sets([write(path, coords=COORDS, **arrays)])
    assert_array_equal(found, ROWS)
    assert_array_equal(found.positions, COORDS)


def test_a_key_chooses_among_several(path):
    write(path, a=ROWS, b=-ROWS)
    assert_array_equal(fc.read_sets(path, "b")[0], -ROWS)
    for key in None, "c":
        with pytest.raises(fc.UnreadableFileError, match=r"slide.*a, b"):
            fc.read_sets(path, key)[0]


def test_a_damaged_file_is_named(path):
    path.write_bytes(write(path, features=ROWS).read_bytes()[:-50])
    with pytest.raises(fc.UnreadableFileError, match="slide"):
        fc.read_sets(path)[0]


@pytest.mark.filterwarnings("ignore")
def test_a_pickle_is_not_run(tmp_path):
    pytest.importorskip("torch")

    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    (tmp_path / "a.pt").write_bytes(pickle.dumps(Touch()))
    with pytest.raises(fc.UnreadableFileError):
        fc.read_sets(tmp_path / "a.pt")[0]
    assert not (tmp_path / "ran").exists()


def test_bfloat16(tmp_path):
    torch = pytest.importorskip("torch")
    torch.save(torch.tensor(ROWS).bfloat16(), tmp_path / "a.pt")
    pytest.importorskip("safetensors.torch").save_file(
        {"x": torch.tensor(ROWS).bfloat16()}, tmp_path / "a.safetensors"
    )
    assert_array_equal(list(fc.read_sets(tmp_path.iterdir())), [ROWS] * 2)
