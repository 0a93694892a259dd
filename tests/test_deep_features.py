"""DeepFeatures on tiny local networks and, with --download, on published ones."""

import json
import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import fishercore as fc

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
safetensors = pytest.importorskip("safetensors.torch")
nn = torch.nn

RGB = np.random.default_rng(0).integers(0, 256, (60, 90, 3), np.uint8)
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CONVOLUTIONS = (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)


@pytest.fixture(autouse=True)
def _seeded_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def standardised(size):
    pixels = np.asarray(Image.fromarray(RGB).resize(size, Image.Resampling.BILINEAR))
    return torch.tensor((pixels / 255 - MEAN) / STD).float().permute(2, 0, 1)[None]


def rows(maps):
    return maps[0].flatten(1).T.numpy()


def describe(model, **options):
    return fc.DeepFeatures(model, **options).transform([RGB])[0]


def assert_close(found, expected):
    assert_allclose(found, expected, atol=1e-4 * np.abs(np.asarray(expected)).max())


def own_output(name):
    """The last hidden state, as transformers' own documentation computes it."""
    processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")
    inputs = processor(Image.fromarray(RGB), return_tensors="pt")
    output = transformers.AutoModel.from_pretrained(name)(**inputs).last_hidden_state
    return rows(output) if output.ndim == 4 else output[0].numpy()


def vgg_maps(weights, x):
    for i in CONVOLUTIONS:
        x = nn.functional.max_pool2d(x, 2) if i in (5, 10, 17, 24) else x
        x = torch.conv2d(x, weights[f"features.{i}.weight"], weights[f"features.{i}.bias"], 1, 1)
        x = x.relu()
    return x


def fc6(weights, maps):
    matrix, bias = weights["pre_logits.fc1.weight"], weights["pre_logits.fc1.bias"]
    return (matrix.flatten(1) @ nn.functional.max_pool2d(maps, 2).flatten() + bias).relu()


@pytest.fixture
def vgg(tmp_path):
    shapes = {f"features.{i}": (6, 6 if i else 3, 3, 3) for i in CONVOLUTIONS}
    weights = {}
    for key, shape in (shapes | {"pre_logits.fc1": (9, 6, 7, 7)}).items():
        weights[f"{key}.weight"] = nn.init.kaiming_normal_(torch.empty(shape))
        weights[f"{key}.bias"] = torch.rand(shape[0]) / 10
    safetensors.save_file(weights, tmp_path / "model.safetensors")
    config = {"architecture": "vgg16", "pretrained_cfg": {"mean": MEAN, "std": STD}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    return tmp_path, weights


def saved(folder, kind, **settings):
    transformer = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    settings = settings or transformer | {"image_size": 32, "patch_size": 8}
    config = transformers.AutoConfig.for_model(kind, **settings)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    processor = {
        "image_processor_type": "BitImageProcessor",
        "size": {"shortest_edge": 40},
        "crop_size": {"height": 32, "width": 32},
    }
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return str(folder)


@pytest.mark.parametrize(("kind", "prefix"), [("vit", 1), ("dinov2_with_registers", 5)])
def test_transformers_give_patch_tokens_only(tmp_path, kind, prefix):
    folder = saved(tmp_path, kind)
    assert_close(describe(folder, crop=True), own_output(folder)[prefix:])
    assert describe(folder, sizes=(32, 48), keep_aspect=True).shape == (4 * 6 + 6 * 9, 8)


def test_a_convolutional_model_gives_its_last_map(tmp_path):
    folder = saved(tmp_path, "resnet", embedding_size=4, hidden_sizes=[8, 12], depths=[1, 1])
    assert_close(describe(folder, crop=True), own_output(folder))
    assert describe(folder, layer="encoder.stages.0").shape == (64, 8)


def test_centres_undo_the_models_own_crop(tmp_path):
    centers = fc.DeepFeatures(saved(tmp_path, "vit"), crop=True).centers(RGB)
    # Resized by 2/3 to 60 x 40, then cropped by 14 and 4 pixels a side.
    expected = [((14 + x) * 1.5, (4 + y) * 1.5) for y in range(4, 32, 8) for x in range(4, 32, 8)]
    assert_allclose(centers + 0.5, expected, atol=0.2)


def test_vgg_gives_its_last_convolution_at_two_sizes(vgg):
    folder, weights = vgg
    expected = np.vstack([rows(vgg_maps(weights, standardised((n, n)))) for n in (224, 448)])
    assert expected.shape == (980, 6)
    assert_close(describe(folder), expected)


def test_fc6_describes_regions_at_a_stride_of_32(vgg):
    folder, weights = vgg
    assert describe(folder, layer="fc6").shape == (269, 9)
    options = {"layer": "fc6", "sizes": 256, "keep_aspect": True}
    x, corners = standardised((384, 256)), [(i, j) for i in (0, 32) for j in range(0, 161, 32)]
    maps = vgg_maps(weights, x)
    shared = [fc6(weights, maps[..., i // 16 :, j // 16 :][..., :14, :14]) for i, j in corners]
    alone = [fc6(weights, vgg_maps(weights, x[..., i : i + 224, j : j + 224])) for i, j in corners]
    for region, expected in ((None, shared), (224, alone)):
        features = fc.DeepFeatures(folder, region=region, **options)
        assert_close(features.transform([RGB])[0], torch.stack(expected))
        assert_allclose(features.centers(RGB), (np.fliplr(corners) + 112) * 60 / 256 - 0.5)


def test_a_module_is_cut_at_the_layer_and_left_unchanged():
    module = nn.Sequential(nn.Conv2d(3, 5, 8, 8), nn.Dropout(), nn.ReLU(inplace=True))
    x = standardised((32, 32))
    assert_close(describe(module, sizes=32, layer="1"), rows(module[0](x)))
    assert module.training
    assert module(x).min() == 0
    plain = describe(nn.Identity(), sizes=60, keep_aspect=True, mean=[0] * 3, std=[1] * 3)
    assert_close(plain, RGB.reshape(-1, 3) / 255)


def test_batches_keep_order_and_empty_sets():
    shapes = [(60, 90), (1, 1), (60, 30), (40, 60), (5, 4000), (9, 4000)]
    images = [np.resize(RGB, (*shape, 3)) for shape in shapes]
    features = fc.DeepFeatures(nn.Conv2d(3, 5, 8, 8), sizes=16, keep_aspect=True, batch_size=4)
    sets = features.transform(images)
    assert [found.shape for found in sets] == [(n, 5) for n in (6, 0, 8, 6, 0, 16)]
    for i, found in enumerate(sets):
        assert_allclose(found, sets[i], atol=1e-5)
        assert len(features.centers(images[i])) == len(found)


def test_a_pipeline_shows_each_image_once_in_batches():
    module, seen = nn.Conv2d(3, 6, 8, 8), []
    module.register_forward_pre_hook(lambda _, inputs: seen.append(len(inputs[0])))
    images = [np.roll(RGB, i) for i in range(8)]
    features = fc.DeepFeatures(module, sizes=32, batch_size=4)
    steps = make_pipeline(features, fc.DescriptorPCA(4), fc.VLAD(2), fc.LinearSVM())
    steps.set_params(descriptorpca__n_threads=2)
    steps.fit(images, [0, 1] * 4)
    assert sum(seen) == 8 and len(seen) <= 4
    steps.predict(images)
    assert sum(seen) == 16


def test_copies_give_the_same_sets(vgg, tmp_path):
    features = fc.DeepFeatures(str(vgg[0]), sizes=32).fit()
    sets = features.transform([RGB])
    assert len(pickle.dumps(features)) < 2000  # no weights
    fc.save(features, tmp_path / "features.npz")
    loaded = fc.load(tmp_path / "features.npz")
    for other in (clone(features), pickle.loads(pickle.dumps(features)), loaded):
        assert_array_equal(other.transform([RGB])[0], sets[0])
    assert len(features.set_params(sizes=64).transform([RGB])[0]) == 16
    assert len(pickle.loads(pickle.dumps(sets))[0]) == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layer": "fc9"}, "conv5_3, fc6"),
        ({"layer": "fc6", "sizes": 100}, "224 or more"),
        ({"region": 300}, "does not fit"),
        ({"sizes": ()}, "sizes"),
        ({"sizes": (224, 0.5)}, "sizes"),
        ({"std": (1, 0, 1)}, "std"),
        ({"device": "abacus"}, "abacus"),
        ({"model": 3}, "torch.nn.Module"),
        ({"model": "./no/such/folder"}, "no/such/folder"),
        ({"model": nn.Sequential(nn.ReLU()), "layer": "head"}, "no layer 'head'"),
    ],
)
def test_a_bad_parameter_is_named(vgg, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fc.DeepFeatures(**{"model": vgg[0]} | options).fit()


def test_missing_weights_are_not_made_up(tmp_path):
    folder, file = saved(tmp_path, "dinov2"), tmp_path / "model.safetensors"
    weights = safetensors.load(file.read_bytes())
    del weights["layernorm.bias"]
    safetensors.save_file(weights, file)
    with pytest.raises(ValueError, match=r"layernorm\.bias"):
        describe(folder)


def test_without_the_extra_the_error_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[deep\]"'):
        fc.DeepFeatures("facebook/dinov2-small").fit()


@pytest.fixture
def download(request):
    if not request.config.getoption("--download"):
        pytest.skip("needs --download")


@pytest.mark.parametrize(
    ("name", "shape"), [("microsoft/resnet-50", (49, 2048)), ("facebook/dinov2-small", (256, 384))]
)
def test_published_models(download, tmp_path, name, shape):
    features = fc.DeepFeatures(name, crop=True, precision="float32").fit()
    (found,) = features.transform([RGB])
    assert found.shape == shape
    assert_close(found, own_output(name)[-shape[0] :])
    fc.save(features, tmp_path / "features.npz")
    assert len(features.revision_) == 40
    assert fc.load(tmp_path / "features.npz").revision_ == features.revision_


def test_published_vgg(download):
    from huggingface_hub import hf_hub_download

    name = "timm/vgg16.tv_in1k"
    weights = safetensors.load_file(hf_hub_download(name, "model.safetensors"))
    maps, found = vgg_maps(weights, standardised((224, 224))), describe(name, precision="float32")
    assert found.shape == (980, 512)
    assert_close(found[:196], rows(maps))
    assert_close(describe(name, layer="fc6", sizes=224, precision="float32")[0], fc6(weights, maps))
