import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fishercore as fc
from fishercore.datasets import read_dataset
from fishercore.jobs import resumable

ENCODE = "encode model.npz train -o out.npy"

# Children are killed outright at a seeded line of the writer, so every step of it gets its turn.
KILLER = """
import os, random, signal, sys
from pathlib import Path
import numpy as np
from fishercore.cli import applying, main
from fishercore.jobs import resumable

def killed_after(lines):
    def trace(frame, event, arg):
        nonlocal lines
        if frame.f_code.co_filename == resumable.__file__:
            lines -= 1
            if not lines:
                os.kill(os.getpid(), signal.SIGKILL)
            return trace
    if not os.fork():
        sys.settrace(trace)
        os._exit(main(sys.argv[1:]))
    status = os.waitstatus_to_exitcode(os.wait()[1])
    assert status in (0, -signal.SIGKILL)
    return bool(status)

random.seed(0)
out, whole = Path("out.npy"), Path("whole.npy")
for resumable._CHECKPOINT_SECONDS in (0, 0.005, 0):
    kills = 0
    while killed_after(random.randint(1, 120 + 20 * kills)):  # ever later, so that it ends
        kills += 1
        assert not out.exists() or out.read_bytes() == whole.read_bytes()
    for suffix in (".npy", ".inputs.json"):
        assert out.with_suffix(suffix).read_bytes() == whole.with_suffix(suffix).read_bytes()
    assert not Path("out.npy.partial").exists()
    assert kills
    out.unlink()
"""


def same_as_unbroken(run, command=ENCODE):
    run(command.replace("out.npy", "whole.npy"))
    return Path("out.npy").read_bytes() == Path("whole.npy").read_bytes()


@pytest.fixture
def interrupt(refused, monkeypatch):
    """Run a command, with a request to stop arriving after five rows."""
    append = resumable.Journal.append

    def append_five(writer, vector):
        if writer.done == 5:
            signal.raise_signal(signal.SIGTERM)
        append(writer, vector)

    def interrupt(command=ENCODE):
        with monkeypatch.context() as patch:
            patch.setattr(resumable.Journal, "append", append_five)
            assert "resume" in refused(command)

    return interrupt


@contextmanager
def disk_with_room_for(size):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_rows_are_the_pipelines_vectors_in_the_listed_order(model, run, dtype):
    run(ENCODE, "--dtype", dtype)
    inputs = json.loads(Path("out.inputs.json").read_text())["inputs"]
    assert inputs == [str(file.absolute()) for file in read_dataset("train").paths]
    expected = fc.load(model)[:-1].transform(inputs).astype(dtype)
    np.testing.assert_array_equal(np.load("out.npy", mmap_mode="r"), expected, strict=True)


def test_a_bare_model_takes_its_encoders_defaults(work, run, refused):
    sets = [np.load(file) for file in read_dataset("sets").paths]
    gmm = fc.fit_gmm(sets, 2)
    fc.save(gmm, "gmm.npz")
    run("encode gmm.npz sets -o out.npy")
    assert np.array_equal(np.load("out.npy"), fc.fisher_encode(sets, gmm))
    np.save("narrow.npy", np.ones((3, 5)))
    assert "narrow.npy" in refused("encode gmm.npz narrow.npy -o other.npy")
    fc.save(fc.Codebook(gmm.means), "codebook.npz")
    assert "VLAD" in refused("encode codebook.npz sets -o other.npy")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_killed_at_random_moments(model, run):
    Path("train/down/bad.png").write_text("not an image")
    run("encode model.npz train -o whole.npy --skip-unreadable")
    command = [sys.executable, "-c", KILLER, *ENCODE.split(), "--skip-unreadable"]
    subprocess.run(command, check=True, timeout=120)


@pytest.mark.parametrize("room", [0, 9_000, 30_000])
def test_a_full_disk(model, run, refused, monkeypatch, room):
    monkeypatch.setattr(resumable, "_CHECKPOINT_SECONDS", 0)
    with disk_with_room_for(room):
        refused(ENCODE)
    assert not Path("out.npy").exists()
    assert ("resuming after 14 of 18" in run(ENCODE).err) == (room == 30_000)
    assert same_as_unbroken(run)


def test_unfinished_output_does_not_load_and_is_not_redone(model, run, interrupt, monkeypatch):
    interrupt()
    assert not list(Path().glob("out.*json")) and not Path("out.npy").exists()
    with pytest.raises(ValueError):
        np.load("out.npy.partial/rows")
    described, describe = [], fc._core.dense_sift
    monkeypatch.setattr(fc._core, "dense_sift", lambda *a: described.append(1) or describe(*a))
    run(ENCODE, "--threads=1")
    resumed = len(described)
    assert same_as_unbroken(run)
    assert resumed / (len(described) - resumed) == 13 / 18


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda run: run("fit train -o model.npz --overwrite --encoder mean"), "another model"),
        (lambda run: os.remove("train/slanted/5.png"), "another list of inputs"),
        (lambda run: os.utime("train/across/1.png", (1, 1)), "1.png has changed"),
        (lambda run: os.truncate("out.npy.partial/rows", 200), "rows are missing"),
    ],
)
def test_another_job_is_not_resumed(model, run, refused, interrupt, change, message):
    interrupt()
    change(run)
    rows = Path("out.npy.partial/rows").read_bytes()
    assert message in refused(ENCODE)
    assert Path("out.npy.partial/rows").read_bytes() == rows
    run(ENCODE, "--overwrite")
    assert same_as_unbroken(run)


def test_finished_work_stays_until_its_replacement_is_whole(model, run, refused, interrupt):
    run(ENCODE)
    finished = Path("out.npy").read_bytes()
    assert "already finished" in run(ENCODE).out
    other = "encode model.npz test -o out.npy"
    assert "--overwrite" in refused(other)
    interrupt(f"{other} --overwrite")
    assert Path("out.npy").read_bytes() == finished
    assert "resuming" in run(other, "--overwrite").err
    assert same_as_unbroken(run, other)


@pytest.mark.parametrize("repaired", [False, True])
def test_going_on_after_an_unreadable_file(model, run, refused, repaired):
    file = Path("train/down/3.png")
    whole = file.read_bytes()
    file.write_bytes(whole[:500])
    assert "3.png" in refused(ENCODE)
    if repaired:
        file.write_bytes(whole)
    assert "resuming after 9" in run(ENCODE, "--skip-unreadable").err
    listing = json.loads(Path("out.inputs.json").read_text())
    assert listing["skipped"] == ([] if repaired else [str(file.absolute())])
    assert np.array_equal(np.load("out.npy"), fc.load(model)[:-1].transform(listing["inputs"]))


def test_a_second_writer_is_kept_out(model, refused):
    job = resumable.Job(Path("out.npy"), "model", ["input"], "float32")
    with resumable.resume(job, overwrite=False) as writer:
        assert "another process" in refused(f"{ENCODE} --overwrite")
        writer.append(np.ones(2))
    assert np.load("out.npy").tolist() == [[1, 1]]


def test_a_network_resumes_with_the_same_batches(network, run, interrupt):
    run(f"fit train -o model.npz --encoder mean --features {network}")
    interrupt()
    run(ENCODE)
    assert same_as_unbroken(run)


def test_a_cluster_gives_the_local_bytes(model, run, refused):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False}
    with distributed.LocalCluster(n_workers=2, protocol="tcp://", **options) as cluster:
        scheduler = f"--scheduler {cluster.scheduler_address}"
        run(f"{ENCODE} {scheduler}")
        run(f"fit train -o remote.npz --set n_components=4 {scheduler}")
        assert cluster.scheduler.n_tasks
        Path("test/down/0.png").write_text("not an image")
        assert "0.png" in refused(f"predict model.npz test {scheduler}")
    assert same_as_unbroken(run)
    assert np.array_equal(fc.load("remote.npz")[-1].coef_, fc.load(model)[-1].coef_)


def test_skipping_reads_each_remaining_file_once(model, run, interrupt, monkeypatch):
    interrupt(f"{ENCODE} --skip-unreadable")
    opened, open_image = [], Image.open
    monkeypatch.setattr(Image, "open", lambda file: opened.append(file.name) or open_image(file))
    run(ENCODE, "--skip-unreadable")
    assert len(opened) == len(set(opened)) == 13
