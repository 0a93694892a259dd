"""An index follows its files, and survives what happens to it meanwhile."""

import contextlib
import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import fishercore as fc
from fishercore.search import learning, records, updating
from fishercore.search.folder import writing


def contents(path, query="sets/0.npy"):
    return fc.Index.open(path).search(query, k=1000)[0]


def test_only_new_and_changed_files_are_described(write_sets):
    files = write_sets("sets", range(20))
    assert fc.Index.build("sets", "x.index").changes == (20, 0, True)
    write_sets("sets", [20, 3], view=1)
    os.utime(files[3], (1, 1))
    os.utime(files[4], (1, 1))  # The same bytes.
    files[5].unlink()
    index = fc.Index.build("sets", "x.index")
    assert index.changes == (2, 1, False) and len(index) == 20
    assert files[5] not in [match.path for match in contents("x.index")]
    assert fc.Index.build("sets", "x.index").changes == (0, 0, False)


def test_earlier_inputs_stay_until_they_are_removed_or_pruned(write_sets):
    for number, folder in enumerate("abc"):
        write_sets(folder, range(3 * number, 3 * number + 3))
        index = fc.Index.build(folder, "x.index")
    assert len(index) == 9
    with pytest.raises(fc.InputError, match="nothing was removed"):
        index.remove(["a", "d"])
    assert len(index.remove(["a", "b/3.npy"])) == 5 and Path("b/3.npy").exists()
    assert len(fc.Index.build("c", "x.index", prune=True)) == 3
    assert index.remove("c").search("c/6.npy") == [[]] and index.duplicates() == []


@pytest.mark.parametrize("mount_point_stays", [False, True])
@pytest.mark.parametrize("as_list", [False, True])
def test_an_unplugged_disk_is_not_a_deletion(write_sets, mount_point_stays, as_list):
    write_sets("here", range(3))
    files = write_sets("disk/sets", range(3, 6))
    fc.Index.build(["here", *(files if as_list else ["disk"])], "x.index")
    os.rename("disk", "unplugged")
    if mount_point_stays:
        os.mkdir("disk")
    with pytest.raises(fc.InputError, match="unplugged"):
        fc.Index.build("here", "x.index")
    assert len(contents("x.index", files[0])) == 6
    assert len(fc.Index.build("here", "x.index", prune=True)) == 3


def test_a_disk_mounted_inside_an_input_is_not_a_deletion(write_sets, monkeypatch):
    write_sets("sets", range(3))
    write_sets("sets/trip", [3])
    (mounted,) = write_sets("sets/disk", [4])
    monkeypatch.setattr(os.path, "ismount", lambda path: Path(path).name == "disk")
    fc.Index.build("sets", "x.index")
    shutil.rmtree("sets/trip")
    assert fc.Index.build("sets", "x.index").changes.removed == 1
    mounted.unlink()
    with pytest.raises(fc.InputError, match="unplugged"):
        fc.Index.build("sets", "x.index")


def test_an_index_moves_with_its_files_or_without(write_sets, tmp_path):
    write_sets("old/sets", range(5))
    fc.Index.build("old/sets", "old/x.index")
    shutil.copytree("old", "new", copy_function=shutil.copy)
    assert contents("new/x.index", "old/sets/1.npy")[0].path == tmp_path / "new/sets/1.npy"
    assert fc.Index.build("new/sets", "new/x.index").changes == (0, 0, False)
    os.rename("new/x.index", "alone.index")
    assert fc.Index.build("new/sets", "alone.index").changes == (0, 0, False)


def test_a_grown_index_equals_one_built_at_once_and_is_searchable_meanwhile(
    write_sets, monkeypatch
):
    write_sets("sets", range(20))
    index, sizes = fc.Index.build("sets", "grown.index"), []
    write_sets("sets", range(20, 60))
    monkeypatch.setattr(learning, "SAMPLE_FILES", 40)
    fc.Index.build("sets", "once.index")
    monkeypatch.setattr(updating, "refresh_sketch", lambda *_: sizes.append(len(index)))
    assert index.add("sets").changes == (60, 0, True)
    assert sizes == [20] and contents("grown.index") == contents("once.index")
    assert sorted(os.listdir("grown.index")) == ["2", "index.json", "lock"]


@pytest.mark.parametrize(("first", "last"), [(0, 5), (3, 5), (1, 12)])
def test_a_full_disk_at_any_write_loses_nothing(
    write_sets, monkeypatch, eager_commits, first, last
):
    monkeypatch.setattr(learning, "SAMPLE_FILES", last - 2)
    if first:
        fc.Index.build(write_sets("sets", range(first)), "start.index")
    write_sets("sets", range(last))

    def begin(name):
        return shutil.copytree("start.index", name) if first else name

    expected = contents(fc.Index.build("sets", begin("whole.index")).path)
    for failing in itertools.count():
        name, writes = begin(f"{failing}.index"), itertools.count()

        def failing_once(write, failing=failing, writes=writes):
            def attempt(*arguments):
                if next(writes) == failing:
                    raise OSError(errno.ENOSPC, "No space left on device")
                return write(*arguments)

            return attempt

        with monkeypatch.context() as patch, contextlib.suppress(OSError):
            patch.setattr(records.Records, "_write", failing_once(records.Records._write))
            patch.setattr(os, "replace", failing_once(os.replace))
            fc.Index.build("sets", name)
            break
        assert not first or len(fc.Index.open(name)) >= first
        assert contents(fc.Index.build("sets", name).path) == expected
    assert failing > 3


KILLED = """
import itertools, os, signal, fishercore as fc
from fishercore.search import learning, updating
learning.SAMPLE_FILES, updating._COMMIT_SECONDS = 12, 0
calls, record = itertools.count(), updating._record
updating._record = lambda *a: record(*a) if next(calls) < 20 else os.kill(os.getpid(), 9)
fc.Index.build("sets", "killed.index")
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_killed_run_resumes(write_sets, monkeypatch):
    write_sets("sets", range(30))
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == -signal.SIGKILL
    assert len(fc.Index.open("killed.index")) == 20
    monkeypatch.setattr(learning, "SAMPLE_FILES", 12)
    assert fc.Index.build("sets", "killed.index").changes.described == 10
    with ThreadPoolExecutor(2) as executor:
        fc.Index.build("sets", "whole.index", executor=executor)
    assert contents("killed.index") == contents("whole.index")


def test_there_is_one_writer_and_any_readers(write_sets):
    index = fc.Index.build(write_sets("sets", range(3)), "x.index")
    with writing(index.path):
        with pytest.raises(fc.InputError, match="another run"):
            index.add("sets")
        assert len(contents("x.index")) == 3


def test_an_unreadable_file_is_named_and_can_be_skipped(write_sets):
    files = write_sets("sets", range(4))
    files[2].write_bytes(b"not an array")
    with pytest.raises(fc.UnreadableFileError, match=r"2\.npy"):
        fc.Index.build("sets", "x.index")
    with pytest.warns(UserWarning, match=r"2\.npy") as caught:
        index = fc.Index.build("sets", "x.index", skip_unreadable=True)
    assert len(index) == 3 and len(caught) == 1
    np.save(files[2], np.ones((5, 7)))
    with pytest.raises(fc.InputError, match=r"width.*2\.npy"):
        index.add("sets")
    assert len(index) == 3


def test_options_are_remembered_until_overwritten(write_sets, write_pictures):
    write_sets("sets", range(4))
    fc.Index.build("sets", "x.index", match="kind")
    assert fc.Index.build("sets", "x.index").settings.match == "kind"
    with pytest.raises(fc.InputError, match="another --match"):
        fc.Index.build("sets", "x.index", match="same")
    with pytest.raises(fc.InputError, match="does not belong"):
        fc.Index.build(write_pictures("photos", [0]), "x.index")
    assert fc.Index.build("sets", "x.index", overwrite=True).settings.match == "same"


def test_a_given_model_outlives_growth(write_sets):
    model = fc.VLAD(30).fit(fc.read_sets(write_sets("others", range(100, 140))))
    index = fc.Index.build(write_sets("sets", range(3)), "x.index", model=model)
    assert fc.Index.build("sets", "x.index", model=model).changes.described == 0
    assert index.add(write_sets("sets", range(40))).changes.learned
    kept = fc.load("x.index/2/model")
    assert len(kept) == 2 and kept[0].vector_size() == 720
    assert index.search(write_sets("queries", [9], view=1))[0][0].path.stem == "9"


def test_a_model_that_cannot_serve_is_refused(write_sets):
    sets = fc.read_sets(write_sets("sets", range(4)))
    with pytest.raises(fc.InputError, match="no fitted encoder"):
        fc.Index.build("sets", "x.index", model=fc.VLAD())
    with pytest.raises(fc.InputError, match="without labels"):
        fc.Index.build("sets", "x.index", model=fc.SetClassifier("mean").fit(sets, [0, 1] * 2))
    with pytest.raises(fc.InputError, match="no model yet"):
        fc.Index.open("x.index")
    assert len(fc.Index.build("sets", "x.index")) == 4


def test_what_is_not_a_readable_index_is_refused(write_sets):
    write_sets("sets", range(3))
    with pytest.raises(fc.InputError, match="not a fishercore index"):
        fc.Index.build("sets", "sets")
    assert len(os.listdir("sets")) == 3
    with pytest.raises(fc.InputError, match="does not exist"):
        fc.Index.open("x.index")
    fc.Index.build("sets", "x.index")
    Path("x.index/1/records.sqlite").write_bytes(b"rubbish" * 100)
    with pytest.raises(fc.InputError, match="damaged"):
        fc.Index.open("x.index")
    Path("x.index/index.json").write_text('{"fishercore index": 2}')
    with pytest.raises(fc.InputError, match="newer fishercore"):
        fc.Index.build("sets", "x.index")
