import csv
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.pipeline import make_pipeline

import fishercore as fc
from fishercore.cli import main
from fishercore.datasets import read_dataset

SMALL = "--set n_components=4"


def report(name="out.json"):
    return json.loads(Path(name).read_text())


def rows(text):
    return [(row["path"], row["label"]) for row in csv.DictReader(text.splitlines())]


def half_written_jpeg(path):
    Image.open("train/down/0.png").save(path)
    Path(path).write_bytes(Path(path).read_bytes()[:-300])


def test_demo_classifies_and_agrees_with_the_reference(run):
    found = re.findall(r"^(\w+) +([\d.]+)% .*x +(\S+)$", run("demo").out, re.MULTILINE)
    assert [name for name, _, _ in found] == ["SCFVC", "HSCFVC"]
    assert all(float(accuracy) > 94 and float(distance) < 1e-4 for _, accuracy, distance in found)


def test_info(run):
    assert json.loads(run("info").out) == fc.info()


def test_every_encoder_on_descriptors_with_an_automatic_split(work, run):
    sizes = "n_components=2 n_centers=8 n_atoms=4 n_discriminative=6 n_residual=6 n_codes=8"
    options = [f"--set={size}" for size in [*sizes.split(), "n_steps=50"]]
    printed = run("evaluate sets --encoder all --json out.json", *options)
    results = report()["results"]
    assert (
        " ".join(r["encoder"] for r in results) == "fv sfv vlad bow scfvc hscfvc supc mean cov llc"
    )
    assert [r["length"] for r in results] == [48, 48, 96, 8, 48, 144, 8, 12, 3, 8]
    assert all(r["accuracy"] > 0.85 and r["encoder"] in printed.out for r in results[:8])
    assert (report()["train_files"], report()["test_files"]) == (21, 9)


def test_accuracy_is_the_mean_over_the_test_classes_matched_by_name(work, run):
    for file in Path("test/across").iterdir():
        file.unlink()
    shutil.move("test/down/0.png", "test/slanted/wrong.png")
    run(f"evaluate train --test test {SMALL} --json new/out.json")
    assert report("new/out.json")["results"][0]["accuracy"] == pytest.approx((1 + 3 / 4) / 2)


def test_predict_in_a_new_process_gives_the_pipelines_labels(model):
    Image.new("L", (1, 1)).save("test/down/dot.png")
    Image.new("RGB", (5, 4000)).save("test/down/thin é.PNG")
    command = [
        sys.executable,
        "-m",
        "fishercore",
        "predict",
        "model.npz",
        "test",
        "--json=out.json",
    ]
    printed = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    files = [str(file) for file in read_dataset("test").paths]
    pipeline = fc.load(model)
    empty = [file for file in files if not Path(file).stem.isdigit()]
    labels = [
        "" if file in empty else label
        for file, label in zip(files, pipeline.predict(files), strict=True)
    ]
    assert rows(printed.stdout) == list(zip(files, labels, strict=True))
    assert all(label in file for file, label in rows(printed.stdout))
    assert len(empty) == 2 and all(file in printed.stderr for file in empty)
    scores = [each["scores"] for each in report()["predictions"] if each["label"]]
    np.testing.assert_allclose(
        scores, pipeline.decision_function([f for f in files if f not in empty]), atol=1e-5
    )


def test_fit_gives_the_same_model_at_any_thread_count(model, run):
    run(f"fit train -o single.npz {SMALL} --threads 1")
    run(f"fit train -o other.npz {SMALL} --seed 1")
    first, single, other = (
        fc.load(f"{name}.npz")[-1].coef_ for name in ("model", "single", "other")
    )
    assert np.array_equal(first, single)
    assert not np.array_equal(first, other)


def test_settings_reach_their_steps(work, run):
    run(f"fit train -o m.npz {SMALL} --set features.scales=1,0.8 --set parts=means --pca 8 --C 2")
    sift, pca, encoder, svm = (step for _, step in fc.load("m.npz").steps)
    assert (sift.scales, pca.n_components, encoder.top_k, svm.C) == ((1, 0.8), 8, 5, 2)
    assert svm.coef_.shape == (3, 4 * 8)


def test_multilabel(work, run):
    files = read_dataset("sets").paths
    pairs = [(str(file), file.parent.name) for file in files]
    pairs += [(file, "straight") for file, label in pairs if label != "slanted"]
    Path("labels.csv").write_text("\n".join(map(",".join, [("path", "label"), *pairs])))
    run("evaluate labels.csv --encoder mean --json out.json")
    assert report()["results"][0]["mean_average_precision"] == pytest.approx(1)
    run("fit labels.csv --encoder mean -o m.npz")
    assert sorted(rows(run("predict m.npz labels.csv").out)) == sorted(pairs)


def test_formulas_stay_text(work, run):
    shutil.move("sets/across", "sets/=1+1")
    shutil.move("sets/down", "sets/-1")
    shutil.rmtree("sets/slanted")
    shutil.copy("sets/=1+1/0.npy", "=a.npy")
    run("fit sets --encoder mean -o m.npz")
    printed = run("predict m.npz =a.npy sets/-1/0.npy --json out.json")
    assert rows(printed.out) == [("./=a.npy", "'=1+1"), (str(Path("sets/-1/0.npy")), "-1")]
    assert report()["predictions"][0]["label"] == "=1+1"


def test_unreadable_files_stop_the_job_or_are_listed(model, run, refused):
    half_written_jpeg("train/down/half.jpg")
    for command in (
        f"fit train -o new.npz {SMALL}",
        "predict model.npz train",
        f"evaluate train --test test {SMALL} --json out.json",
    ):
        assert re.search("half.jpg.*--skip-unreadable", refused(command))
        assert "half.jpg" in run(command, "--skip-unreadable").err
    assert report()["skipped"] == [str(Path("train/down/half.jpg"))]
    assert np.array_equal(fc.load("new.npz")[-1].coef_, fc.load(model)[-1].coef_)


def test_an_image_past_the_pixel_limit_is_named(work, refused):
    Image.new("1", (10_000, 10_000)).save("train/down/huge.png")
    assert re.search("huge.png.*limit", refused("evaluate train"))


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([[0.0] * 12, [np.nan] * 12]), r"odd.npy: row 1"),
        (np.ones((4, 5)), r"5 in .*odd.npy"),
        (np.ones(12), r"odd.npy"),
        (np.array([[{}]], object), r"odd.npy"),
    ],
)
def test_bad_descriptor_files_are_named(work, refused, array, message):
    np.save("sets/down/odd.npy", array)
    assert re.search(message, refused("evaluate sets"))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("evaluate nowhere", "nowhere: No such file"),
        ("evaluate train --encoder sift", "no encoder 'sift'"),
        ("evaluate train --set atoms=3", "n_components"),
        ("evaluate train --set power=high", "power"),
        ("evaluate train --threads 0", "--threads"),
        ("evaluate train --test .", "splits, not classes"),
        ("evaluate train --encoder cls", "only a network"),
        ("evaluate train --folds 99", "number of files"),
        ("evaluate train --task regression", "needs numbers"),
        ("fit train -o m.npz --encoder auto --C 3", "sets its own"),
        ("evaluate train --json train", "is a folder"),
        ("evaluate sets --features sift", "take images"),
        ("evaluate sets --pca 13", "width 12"),
        ("evaluate sets --max-descriptors 100 --set n_components=256", "256"),
        ("evaluate train/down", "one subfolder per class"),
        ("fit train -o train/down/0.png --overwrite", "one of the inputs"),
        ("predict train/down/0.png test", "not a fishercore model"),
    ],
)
def test_mistakes_get_one_line(work, refused, command, message):
    assert message in refused(command)


def test_model_files_are_kept_and_checked(model, refused):
    assert "--overwrite" in refused("fit train -o model.npz")
    assert "take images" in refused("predict model.npz sets")
    fc.save(fc.load(model)[:-1], "headless.npz")
    assert "no fitted classifier" in refused("predict headless.npz test")
    model.write_bytes(model.read_bytes()[:-100])
    assert "truncated" in refused("predict model.npz test")


@pytest.mark.parametrize(
    ("module", "option", "extra"),
    [
        ("torch", "--features facebook/dinov2-small", "deep"),
        ("matplotlib", "--plots plots", "plot"),
        ("distributed", "--scheduler 127.0.0.1", "dask"),
    ],
)
def test_a_missing_extra_gives_its_command(work, refused, monkeypatch, module, option, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert f'pip install ".[{extra}]"' in refused(f"evaluate train {option}")


def test_pictures(model, run):
    pytest.importorskip("matplotlib")
    Image.new("L", (1, 1)).save("dot.png")
    run(f"evaluate train --test test {SMALL} --plots out")
    assert "dot.png" in run("predict model.npz dot.png test/down/0.png --heatmaps out").err
    drawn = {file.name: np.asarray(Image.open(file)).std() for file in Path("out").iterdir()}
    assert drawn.keys() == {"accuracy-against-time.png", "confusion-sfv.png", "2-0.png"}
    assert all(drawn.values())


def test_a_network_sees_each_image_once(network, run, monkeypatch):
    from fishercore.features.networks import Network

    batches, call = [], Network.__call__
    monkeypatch.setattr(Network, "__call__", lambda n, x: batches.append(len(x)) or call(n, x))
    run(f"evaluate train --test test --features {network} --encoder sfv,mean {SMALL}")
    assert sum(batches) == 18 + 9


def test_the_manuals_commands_run(work, run):
    page = (Path(__file__).parents[2] / "docs/command-line.md").read_text(encoding="utf-8")
    commands = re.findall(r"^fishercore ([^>\n]*)", page, re.MULTILINE)
    assert commands
    shutil.move("train", "photos")
    for command in commands:
        run(command)


def test_caltech_with_sift(data, run, tmp_path):
    folder, out = data / "caltech101", tmp_path / "out.json"
    run("evaluate --encoder sfv", folder / "train", "--test", folder / "test", "--json", out)
    assert report(out)["results"][0]["accuracy"] >= 0.72


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ("", lambda: [fc.SetClassifier()]),
        ("--encoder vlad --pyramid", lambda: [fc.SpatialPyramid(fc.VLAD()), fc.LinearSVM()]),
        ("--encoder supc --set n_steps=9", lambda: [fc.SupC(n_steps=9), fc.LinearSVM()]),
    ],
)
def test_the_command_and_a_pipeline_learn_the_same_model(work, run, options, steps):
    run(f"fit train -o m.npz {options}")
    data = read_dataset("train")
    expected = make_pipeline(fc.DenseSIFT(), fc.DescriptorPCA(64), *steps()).fit(
        data.paths, data.labels
    )
    np.testing.assert_array_equal(fc.load("m.npz")[-1].coef_, expected[-1].coef_)


def test_a_stage_between_the_encoder_and_the_classifier(work, run):
    model = fc.fit_files(make_pipeline(fc.MeanPooling(), fc.VectorPCA(3), fc.LinearSVM()), "sets")
    fc.save(model, "m.npz")
    run("encode m.npz sets -o out.npy")
    sets = fc.read_sets(read_dataset("sets").paths)
    np.testing.assert_array_equal(np.load("out.npy"), model[:-1].transform(sets))
    assert [label for _, label in rows(run("predict m.npz sets").out)] == model.predict(
        sets
    ).tolist()


def test_files_without_labels_give_a_model_that_encodes(work, run):
    assert "vectors" in run("fit train/down -o m.npz").out
    assert "Wrote 9 x" in run("encode m.npz test -o out.npy").out


@pytest.mark.parametrize("encoder", ["auto", "mean"])
def test_top_and_reject(work, run, encoder):
    run(f"fit sets -o m.npz --encoder {encoder}")
    table = list(csv.DictReader(run("predict m.npz sets/down/0.npy --top 3").out.splitlines()))
    chances = [float(row["probability"]) for row in table]
    assert table[0]["label"] == "down" and chances == sorted(chances)[::-1]
    assert sum(chances) == pytest.approx(1, abs=1e-3)
    for least, label in (0.5, "down"), (1, ""):
        assert rows(run(f"predict m.npz sets/down/0.npy --reject {least}").out)[0][1] == label


def test_a_bug_is_not_reported_as_the_users_mistake(work, monkeypatch):
    monkeypatch.setattr(fc.LinearSVM, "fit", lambda *_: np.ones(2) + np.ones(3))
    with pytest.raises(ValueError, match="broadcast"):
        main(["evaluate", "sets", "--encoder", "mean"])


def test_help_lists_what_set_takes(capsys):
    with pytest.raises(SystemExit):
        main(["fit", "--help"])
    assert {"n_atoms", "features.crop", "features.step"} <= {
        *re.findall(r"[\w.]+", capsys.readouterr().out)
    }
