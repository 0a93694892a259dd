"""What an index finds."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fishercore as fc
from fishercore.search import duplicates, neighbours
from fishercore.search import index as index_module
from fishercore.search.codes import to_codes, to_directions


def best(index, queries, **options):
    return [matches[0].path.stem for matches in index.search(queries, **options)]


@pytest.mark.parametrize("match", ["same", "kind"])
@pytest.mark.parametrize("count", [1, 2, 10, 70])
def test_another_view_finds_its_set_at_every_size(write_sets, count, match):
    write_sets("sets", range(count))
    index = fc.Index.build("sets", "x.index", match=match)
    results = index.search(write_sets("queries", range(count), view=1), k=3)
    assert [each[0].path.stem for each in results] == list(map(str, range(count)))
    assert all(len(each) == min(3, count) and each[0].score > 0.8 for each in results)
    assert match == "kind" or index.duplicates() == []


@pytest.mark.parametrize("count", [1, 2, 10])
def test_a_copy_is_found_among_few_pictures(write_pictures, tmp_path, count):
    files = write_pictures("photos", range(count))
    assert fc.Index.build("photos", "plain.index").duplicates() == []
    Image.open(files[0]).save("photos/copy.jpg", quality=90)
    groups = fc.Index.build("photos", "x.index").duplicates()
    assert groups == [[files[0], tmp_path / "photos/copy.jpg"]]


def test_a_picture_on_its_side_is_found(write_pictures):
    files = write_pictures("photos", range(8))
    index = fc.Index.build(files, "x.index")
    turned = [Image.open(files[3]).rotate(90, expand=True), np.rot90(Image.open(files[5]), -1)]
    assert best(index, turned) == ["3", "5"]
    assert index.search(turned[0], upright=True)[0][0].score < index.search(turned[0])[0][0].score


def test_an_indexed_query_loads_no_model(write_sets, monkeypatch):
    files = write_sets("sets", range(5))
    fc.Index.build("sets", "x.index")
    monkeypatch.setattr(index_module, "open_model", None)
    ((match, *_),) = fc.Index.open("x.index").search("sets/../sets/2.npy")
    assert match == (files[2], pytest.approx(1))


def test_a_changed_query_is_described_again(write_sets):
    files = write_sets("sets", range(5))
    index = fc.Index.build("sets", "x.index")
    np.save(files[0], np.load(files[4])[:-1])
    assert best(index, [files[0], np.load(files[1])]) == ["4", "1"]


@pytest.mark.parametrize("shape", [(1, 700), (3, 1), (50, 2)])
def test_sets_of_any_shape_are_indexed(shape):
    for number, rows in enumerate(np.random.default_rng(0).normal(size=(40, *shape))):
        np.savez(f"{number}.npz", own=rows, other=np.eye(2))
    index = fc.Index.build(".", "x.index", key="own")
    assert index.search("7.npz")[0][0].score == pytest.approx(1)
    assert fc.Index.build(".", "x.index").changes == (0, 0, False)


def test_blank_and_tiny_pictures_do_no_harm():
    for number, side in enumerate([40, 40, 4]):
        Image.new("L", (side, side), 90).save(f"{number}.png")
    with pytest.warns(UserWarning, match="2.png.*no descriptors"):
        index = fc.Index.build(".", "x.index")
    assert [[path.name for path in group] for group in index.duplicates()] == [["0.png", "1.png"]]
    with pytest.warns(UserWarning, match="no descriptors"):
        assert index.search("2.png") == [[]]


def test_a_transformer_is_read_at_its_last_values(write_pictures):
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("torch").manual_seed(0)
    sizes = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.Dinov2Config(image_size=56, patch_size=14, **sizes)
    transformers.Dinov2Model(config).save_pretrained("net")
    processor = {"image_processor_type": "ViTImageProcessor", "size": {"height": 56, "width": 56}}
    Path("net/preprocessor_config.json").write_text(json.dumps(processor))
    files, features = write_pictures("photos", range(6)), fc.DeepFeatures("net")
    for match in ("same", "kind"):
        index = fc.Index.build(files, match, features=features, match=match)
        assert best(index, [Image.open(files[4])]) == ["4"]
    values, output = fc.load("same/1/model")[0].layer
    assert ".1.attention" in values and output == "layernorm"
    assert fc.load("kind/1/model")[0].layer is None and features.layer is None
    assert fc.Index.build(files, "same", features="net").changes.described == 0


def test_a_sketch_finds_what_the_exact_search_finds(write_sets, monkeypatch):
    files = write_sets("sets", range(700))
    exact = fc.Index.build("sets", "x.index").search(files[:20], k=3)
    monkeypatch.setattr(neighbours, "MOST_EXACT_ROWS", 100)
    index, sketch = fc.Index.build("sets", "x.index"), Path("x.index/1/sketch.faiss")
    for found, expected in zip(index.search(files[:20], k=3), exact, strict=True):
        assert [match.path for match in found] == [match.path for match in expected]
    before = sketch.read_bytes()
    index.add(write_sets("sets", [700])).remove(files[0])
    assert sketch.read_bytes() == before
    assert best(index, ["sets/700.npy"]) == ["700"] and best(index, [files[0]]) != ["0"]
    sketch.write_bytes(before[:100])
    with pytest.raises(fc.InputError, match="damaged"):
        fc.Index.open("x.index")
    assert best(fc.Index.build("sets", "x.index"), files[:1]) == ["0"]


@pytest.mark.parametrize(("most_exact", "width"), [(10_000, 64), (100, 64), (100, 63)])
def test_groups_of_any_size_are_whole(monkeypatch, most_exact, width):
    monkeypatch.setattr(duplicates, "_MOST_EXACT_ROWS", most_exact)
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(1500, width))
    vectors[:50] = vectors[0]
    vectors[50:100] = vectors[0] + rng.normal(0, 0.1, (50, width))
    vectors[-1] = vectors[200] + rng.normal(0, 0.1, width)
    groups, _ = duplicates.group_codes(to_codes(vectors), None)
    assert sorted(group.tolist() for group in groups) == [list(range(100)), [200, 1499]]


def test_the_threshold_can_be_changed(write_sets):
    write_sets("sets", range(12))
    write_sets("sets/views", [3], view=1)
    shutil.copy("sets/5.npy", "sets/views")
    index = fc.Index.build("sets", "x.index")
    assert [group[0].stem for group in index.duplicates()] == ["3", "5"]
    assert [group[0].stem for group in index.duplicates(1)] == ["5"]
    with pytest.raises(fc.InputError, match="threshold"):
        index.duplicates(float("nan"))


def test_codes_keep_cosines():
    vectors = np.random.default_rng(0).normal(size=(20, 512))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    kept = to_directions(to_codes(vectors))
    np.testing.assert_allclose(kept @ kept.T, vectors @ vectors.T, atol=2e-3)
    assert not to_directions(to_codes(np.zeros((1, 4)))).any()


def test_an_index_of_format_1_still_opens():
    shutil.copytree(Path(__file__).parent / "format1", "old")
    index = fc.Index.open("old/sets.index")
    assert best(index, [np.load(f"old/sets/{number}.npy") for number in range(3)]) == list("012")
    assert fc.Index.build("old/sets", "old/sets.index").changes == (0, 0, False)


@pytest.mark.parametrize("order", ["faiss, torch, fishercore", "torch, fishercore, faiss"])
def test_the_openmp_runtimes_live_together(order):
    pytest.importorskip("torch")
    work = (
        "import numpy; x = numpy.eye(300, dtype='f'); torch.ones(300, 300).exp();"
        "assert faiss.knn(x, x, 1)[1][7] == 7; fishercore.vlad_encode(x, fishercore.Codebook(x))"
    )
    assert subprocess.run([sys.executable, "-c", f"import {order}; {work}"]).returncode == 0
