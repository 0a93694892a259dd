import re

import pytest

from fishercore.datasets import list_files, read_dataset

pytestmark = pytest.mark.filterwarnings("ignore:.*(multi-label|hidden files)")


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def contents(path, root):
    data = read_dataset(path)
    return {p.relative_to(root).as_posix(): n for p, n in zip(data.paths, data.names, strict=True)}


def test_clutter_in_folders_is_ignored(tmp_path):
    touch(tmp_path, "cat/a.JPG", "cat/2020/b c.png", "dog/é.Jpeg", "README.txt", ".DS_Store")
    touch(tmp_path, "cat/._a.jpg", "cat/Thumbs.db", "cat/.ipynb_checkpoints/a.png")
    touch(tmp_path, ".ipynb_checkpoints/a.png", "__MACOSX/cat/._a.jpg", "empty/.DS_Store")
    assert contents(tmp_path, tmp_path) == {
        "cat/2020/b c.png": ("cat",),
        "cat/a.JPG": ("cat",),
        "dog/é.Jpeg": ("dog",),
    }


def test_links_are_followed_but_not_in_circles(tmp_path):
    touch(tmp_path, "elsewhere/a.png", "data/dog/b.png")
    (tmp_path / "data/cat").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data/dog/up").symlink_to(tmp_path / "data")
    assert list(contents(tmp_path / "data", tmp_path)) == ["data/cat/a.png", "data/dog/b.png"]


def test_both_spellings_of_an_accent_are_one_class(tmp_path):
    touch(tmp_path, "cafe\u0301/a.png")
    assert read_dataset(tmp_path).classes == ["caf\u00e9"]


def test_files_outside_class_folders_are_reported(tmp_path):
    touch(tmp_path, "loose.png")
    with pytest.raises(ValueError, match="one subfolder per class"):
        read_dataset(tmp_path)
    touch(tmp_path, "cat/a.png")
    with pytest.warns(UserWarning, match="loose.png"):
        assert len(read_dataset(tmp_path).paths) == 1


@pytest.mark.parametrize(
    "text",
    [
        'path,label\nimg/a b.png,007\nimg/é.png,"x, y"\n',
        "\ufeffPath;LABEL\r\nimg\\a b.png;007\r\n;\r\n\r\nimg\\é.png;x, y\r\n",
        "Photos, by path; and by label\n\nid\tlabel\tpath\n1\t007\timg/a b.png\n2\tx, y\timg/é.png",
        'sep=,\r"path", "label",\r./img/a b.png, 007 ,\rimg/é.png, "x, y",,\rimg/._é.png,z\r',
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, text):
    (tmp_path / "labels.csv").write_bytes(text.encode())
    found = contents(tmp_path / "labels.csv", tmp_path)
    assert found == {"img/a b.png": ("007",), "img/é.png": ("x, y",)}


def test_a_repeated_path_has_several_labels(tmp_path):
    table = tmp_path / "labels.csv"
    table.write_text("path,label\na.png,sea\nb.png,sky\na.png,sea\n")
    assert read_dataset(table).labels.tolist() == ["sea", "sky"]
    table.write_text("path,label\na.png,sky\nb.png,sky\n./a.png,sea\n")
    assert read_dataset(table).labels.tolist() == [[1, 1], [0, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"file,class\na.png,x\n", "'path' and 'label'"),
        (b"path,label,Label\na.png,x,y\n", "line 1: a column is named twice"),
        (b"title\npath,label\na.png,x\nb.png\n", "line 4: the label is empty"),
        (b"path,label\na.png,x,y\n", "line 2: more cells"),
        (b'path,label\na.png,"x\nb.png,y\n', "quote"),
        (b"path,label\na.png,caf\xe9\n", "UTF-8"),
        (b"path,label\n", "no labelled images"),
    ],
)
def test_bad_tables_name_the_cause(tmp_path, text, message):
    (tmp_path / "labels.csv").write_bytes(text)
    with pytest.raises(ValueError, match=message):
        read_dataset(tmp_path / "labels.csv")


def test_unlabelled_inputs_keep_their_order_and_come_once(tmp_path):
    touch(tmp_path, "z.png", "folder/a.png", "folder/deep/b.png")
    (tmp_path / "list.csv").write_text("path\nfolder/a.png\nother.png\n")
    files = list_files(tmp_path / name for name in ("z.png", "folder", "list.csv"))
    assert [file.name for file in files] == ["z.png", "a.png", "b.png", "other.png"]


def table_of(tmp_path, *rows, header="path,label"):
    (tmp_path / "t.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
    return tmp_path / "t.csv"


@pytest.mark.parametrize("later", ["ok", 'closed"', '"quoted"'])
@pytest.mark.parametrize("suffix", [".png", ""])
def test_an_open_quote_in_any_column_loses_no_row(tmp_path, later, suffix):
    rows = [f"{i}{suffix},x,{note}" for i, note in enumerate(["ok", '"blurry', later, "ok"])]
    with pytest.raises(ValueError, match="line 3: a quote"):
        read_dataset(table_of(tmp_path, *rows, header="path,label,notes"))


def test_a_note_of_several_lines_is_no_open_quote(tmp_path):
    table = table_of(
        tmp_path,
        'a.png,x,"one\ntwo, three, four\nsee b.png"',
        "b.png,y,",
        header="path,label,notes",
    )
    assert (read_dataset(table).classes, read_dataset(table).ignored_columns) == (
        ["x", "y"],
        ("notes",),
    )


@pytest.mark.parametrize(
    "typed", ["red  oak", "red\xa0oak", "\u200ered\u2009oak\u200b", "red o\xadak", "red\toak"]
)
def test_labels_that_look_the_same_are_one_class(tmp_path, typed):
    assert read_dataset(table_of(tmp_path, "a.png,red oak", f"b.png,{typed}")).classes == [
        "red oak"
    ]


@pytest.mark.parametrize(
    "typed",
    ["Red Oak", "red_oak", "red oka", "red \u043eak", "red oak; pine", "pine|red oak", "1.0"],
)
def test_a_near_miss_or_a_joined_cell_is_named(tmp_path, typed):
    rows = [f"{i}.png,{label}" for i, label in enumerate(["red oak", "pine", "1"] * 5 + [typed])]
    with pytest.warns(UserWarning, match=re.escape(repr(typed))):
        assert len(read_dataset(table_of(tmp_path, *rows)).classes) == 4


def test_a_file_under_two_names_is_one_file_and_is_named(tmp_path):
    touch(tmp_path, "cat/a.png", "dog/b.png")
    (tmp_path / "dog/c.png").symlink_to("../cat/a.png")
    table = table_of(tmp_path, "cat/a.png,cat", "dog/../cat/a.png,dog", "dog/b.png,dog")
    for source in tmp_path, table:
        with pytest.warns(UserWarning, match=r"multi-label.*a\.png \(cat, dog\)"):
            assert len(read_dataset(source).paths) == 2
    assert len(list_files([tmp_path, table, tmp_path / "dog"])) == 2


def test_splits_are_not_classes_but_a_train_may_be(tmp_path):
    touch(tmp_path, "a/Train/x.png", "a/valid/x.png", "b/train/x.png", "b/bus/x.png")
    with pytest.raises(ValueError, match="Train and valid"):
        read_dataset(tmp_path / "a")
    assert read_dataset(tmp_path / "b").classes == ["bus", "train"]


def test_thumbnails_and_saved_models_are_not_inputs(tmp_path):
    touch(tmp_path, "cat/a.png", "cat/@eaDir/a.png/thumb.jpg", "#recycle/b.png", "cat/model.npz")
    assert list(contents(tmp_path, tmp_path)) == ["cat/a.png"]


def test_bare_identifiers(tmp_path):
    touch(tmp_path, "h5/TCGA-1.AB.h5", "h5/007.h5", "pt/007.pt")
    table = table_of(tmp_path, "TCGA-1.AB,x", "007.svs,y")
    assert [file.name for file in read_dataset(table, root=tmp_path / "h5").paths] == [
        "TCGA-1.AB.h5",
        "007.h5",
    ]
    with pytest.raises(ValueError, match=r"line 3.*007\.h5 or .*007\.pt"):
        read_dataset(table)
