import json
import os
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fishercore as fc
from fishercore import storage

SAVED = Path(__file__).with_name("saved_files")
WRITER = runpy.run_path(str(SAVED / "write.py"))
KINDS = [name for name in fc.__all__ if name in storage._MODULE_OF and name != "FitReport"]
KINDS.append("Pipeline")


@pytest.fixture(scope="module")
def examples():
    return WRITER["examples"]()


@pytest.fixture
def path(tmp_path):
    fc.save(fc.Codebook(np.eye(3)), tmp_path / "model.npz")
    return tmp_path / "model.npz"


def read_header(path):
    with np.load(path) as arrays:
        return json.loads(arrays["fishercore"].tobytes())


def rewrite(path, header, **replaced):
    with np.load(path) as stored:
        arrays = {name: stored[name] for name in stored if name not in replaced} | replaced
    np.savez(path, **arrays | {"fishercore": np.frombuffer(json.dumps(header).encode(), "u1")})


@pytest.mark.parametrize("kind", KINDS)
def test_round_trip_is_exact(kind, examples, path):
    inputs, objects = examples
    fc.save(objects[kind], path)
    loaded = fc.load(path)
    assert repr(loaded) == repr(objects[kind])
    assert getattr(loaded, "report", None) == getattr(objects[kind], "report", None)
    np.testing.assert_array_equal(*(WRITER["output"](x, inputs) for x in (loaded, objects[kind])))


def test_every_kind_is_stored_in_the_current_format():
    assert {file.stem for file in SAVED.glob(f"format{storage.FORMAT_VERSION}/*.npz")} >= {*KINDS}


def test_format_1_keeps_its_crop_its_precision_and_its_first_page():
    features = fc.load(SAVED / "format1/DeepFeatures.npz")
    assert (features.crop, features.precision, features.page) == (True, "float32", 0)
    assert fc.load(SAVED / "format1/Pipeline.npz")[0].page == 0
    assert fc.load(SAVED / "format1/HSCFVC.npz").focus == 0


@pytest.mark.parametrize("seed", [np.random.default_rng(0), np.random.RandomState(0)])
def test_a_generator_and_weights_by_number_can_be_saved(seed, path):
    fc.save(make_pipeline(fc.VLAD(random_state=seed), fc.LinearSVM(class_weight={0: 2})), path)
    assert (fc.load(path)[0].random_state, fc.load(path)[1].class_weight) == (None, {0: 2})


@pytest.mark.parametrize(
    ("version", "kind"),
    [(file.parent.name[6:], file.stem) for file in sorted(SAVED.glob("format*/[A-Z]*.npz"))],
)
def test_stored_files_keep_their_meaning(version, kind):
    folder = SAVED / f"format{version}"
    with np.load(folder / "expected.npz") as expected:
        result = WRITER["output"](fc.load(folder / f"{kind}.npz"), expected)
        if kind == "DeepFeatures":
            np.testing.assert_array_equal(result, expected[kind])
        else:
            np.testing.assert_allclose(result, expected[kind], atol=1e-4)


def test_a_new_process_predicts_the_same_labels(examples, path, tmp_path):
    inputs, objects = examples
    fc.save(objects["Pipeline"], path)
    np.save(tmp_path / "images.npy", inputs["images"])
    script = (
        "import sys, json, numpy, fishercore;"
        "print(json.dumps(fishercore.load(sys.argv[1]).predict(numpy.load(sys.argv[2])).tolist()))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, path, tmp_path / "images.npy"])
    assert json.loads(printed) == objects["Pipeline"].predict(inputs["images"]).tolist()


def test_every_parameter_is_stored_but_the_executor(path):
    with ThreadPoolExecutor(1) as pool:
        fc.save(fc.SCFVC(np.int64(7), executor=pool), path)
    expected = fc.SCFVC(7).get_params()
    assert fc.load(path).get_params() == expected
    del expected["executor"]
    assert read_header(path)["content"]["parameters"] == expected


@pytest.mark.parametrize("labels", [["a", "é"], [3, 9], [True, False], [b"a", b"b"], [1.0, 2.0]])
def test_labels_come_back_as_they_were(labels, path):
    svm = fc.LinearSVM().fit(np.eye(2), [0, 1])
    svm.classes_ = np.array(labels)
    fc.save(svm, path)
    np.testing.assert_array_equal(fc.load(path).predict(np.eye(2)), np.array(labels), strict=True)


def test_every_truncation_is_reported(path):
    whole = path.read_bytes()
    for size in range(0, len(whole), 7):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"model\.npz is (truncated|not a fishercore)"):
            fc.load(path)


def test_a_changed_byte_is_reported_or_harmless(path):
    whole = path.read_bytes()
    for position in range(len(whole)):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 85]) + whole[position + 1 :])
        try:
            assert fc.load(path) == fc.Codebook(np.eye(3))
        except ValueError as error:
            assert "model.npz" in str(error)


@pytest.mark.parametrize("write", [np.save, np.savez, lambda file, x: x.dump(file)])
def test_foreign_files_are_reported(write, path):
    with open(path, "wb") as file:
        write(file, np.eye(3))
    with pytest.raises(ValueError, match="not a fishercore model file"):
        fc.load(path)


def test_a_newer_file_is_reported(path):
    rewrite(path, {"format": storage.FORMAT_VERSION + 1, "version": "9.0"})
    with pytest.raises(ValueError, match=r"newer fishercore \(9\.0.*upgrade"):
        fc.load(path)


def test_loading_runs_no_code_from_the_file(path, tmp_path):
    marker = tmp_path / "ran"

    class Pickled:
        def __reduce__(self):
            return os.mkdir, (str(marker),)

    header = read_header(path)
    rewrite(path, header, array0=np.array([Pickled()]))
    with pytest.raises(ValueError, match="damaged"):
        fc.load(path)
    for name, parameters, fitted in [
        ("os.mkdir", {"path": str(marker)}, {}),
        ("Pipeline", {"steps": [], "memory": str(marker)}, {}),
        ("VLAD", {}, {"__class__": 1}),
    ]:
        header["content"] = {"class": name, "parameters": parameters, "fitted": fitted}
        rewrite(path, header, array0=np.eye(3))
        with pytest.raises(ValueError, match=r"unknown class|unexpected fields"):
            fc.load(path)
    assert not marker.exists()


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_an_interrupted_save_leaves_the_old_file(failure, path, monkeypatch):
    def fail_midway(file, **arrays):
        file.write(b"PK half")
        raise failure

    before = path.read_bytes()
    monkeypatch.setattr(np, "savez", fail_midway)
    with pytest.raises(failure):
        fc.save(fc.VLAD(), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("obj", "message"),
    [
        (make_pipeline(fc.VLAD(), StandardScaler()), "StandardScaler"),
        (type("VLAD", (fc.VLAD,), {})(), "VLAD"),
        (fc.DeepFeatures(object()), r"DeepFeatures\.model"),
        (np.eye(2), "ndarray"),
    ],
)
def test_what_cannot_come_back_is_refused_before_writing(obj, message, path):
    before = path.read_bytes()
    with pytest.raises(TypeError, match=message):
        fc.save(obj, path)
    assert path.read_bytes() == before


def test_saving_keeps_the_name_the_link_and_the_permissions(path, tmp_path):
    path.chmod(0o600)
    link = tmp_path / "latest"
    link.symlink_to(path)
    fc.save(fc.VLAD(5), link)
    assert link.is_symlink()
    assert fc.load(path).n_centers == 5
    assert path.stat().st_mode & 0o777 == 0o600
    with pytest.raises(FileNotFoundError, match=r"model\.npz"):
        fc.save(fc.VLAD(), tmp_path / "missing" / "model.npz")
