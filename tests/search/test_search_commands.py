"""``index``, ``search`` and ``duplicates``."""

import csv
import io
import re
import shutil
from pathlib import Path

import pytest

from fishercore.cli import main


@pytest.fixture
def run(capsys):
    def run(line, status=0):
        found, printed = main(line.split()), capsys.readouterr()
        assert found == status, printed.err
        return printed.err if status else list(csv.reader(io.StringIO(printed.out)))

    return run


def test_from_pictures_to_tables_and_pages(run, write_pictures):
    write_pictures("photos", range(4))
    shutil.copy("photos/1.png", "=copy&.png")
    assert "5 described" in run("index photos =copy&.png -o x.index")[0][0]
    header, *rows = run("search x.index photos/2.png photos/0.png -k 3 --html found.html")
    assert header == ["query", "rank", "path", "score"] and len(rows) == 6
    assert rows[0] == ["photos/2.png", "1", "photos/2.png", "1.0000"]
    assert Path("found.html").read_text().count("<img") == 8
    assert run("duplicates x.index --html copies.html") == [
        ["group", "path"], ["1", "./=copy&.png"], ["1", "photos/1.png"]
    ]  # fmt: skip
    assert "=copy&amp;.png" in Path("copies.html").read_text()
    assert "one of the inputs" in run("search x.index photos --html photos/0.png", status=1)
    assert "not a page" in run("duplicates x.index --html photos/0.png", status=1)


def test_a_model_fitted_without_labels_is_used(run, write_sets):
    write_sets("sets", range(12))
    write_sets("queries", [7], view=1)
    run("fit sets -o model.npz")
    assert "--model" in run("index sets -o x.index --features model.npz", status=1)
    run("index sets -o x.index --model model.npz")
    assert run("search x.index queries -k 1")[1][2] == "sets/7.npy"


def test_a_cluster_gives_the_same_index(run, write_pictures):
    distributed = pytest.importorskip("distributed")
    write_pictures("photos", range(3))
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        run(f"index photos -o far.index --scheduler {cluster.scheduler_address}")
    run("index photos -o near.index")
    assert run("search far.index photos") == run("search near.index photos")


@pytest.mark.parametrize("page", ["README.md", "docs/search.md"])
def test_the_manuals_commands_run(run, write_pictures, page):
    write_pictures("photos/across", range(3))
    manual = (Path(__file__).parents[2] / page).read_text(encoding="utf-8")
    lines = re.findall(r"^fishercore ((?:index|search|duplicates) .*)", manual, re.MULTILINE)
    assert len(lines) == 3 and all(map(run, lines))
