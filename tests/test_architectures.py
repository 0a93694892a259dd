"""Tiny random networks of many architectures, against transformers' own output."""

import json

import numpy as np
import pytest
from PIL import Image

import fishercore as fc

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
nn = torch.nn

PHOTO = np.kron(np.random.default_rng(0).integers(0, 256, (8, 8, 3)), np.ones((8, 8, 1))).astype(
    "u1"
)
VIT = dict(
    hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=32, patch_size=16
)
SWIN = dict(embed_dim=8, depths=[1, 1, 1], num_heads=[1, 1, 1], window_size=2)
# The settings of the model and of its processor, and the tokens that come before the patches.
ARCHITECTURES = {
    "vit": (VIT, {"do_rescale": False, "image_mean": [120] * 3, "image_std": [58] * 3}, 1),
    "deit": (VIT, {}, 2),
    "beit": (VIT, {}, 1),
    "dinov2": (VIT, {"rescale_factor": 1 / 128}, 1),
    "dinov2_with_registers": (VIT, {}, 5),
    "dinov3_vit": (VIT | {"num_register_tokens": 4}, {}, 5),
    "clip_vision_model": (VIT, {"do_normalize": False}, 1),
    "siglip_vision_model": (VIT, {}, 0),
    "ijepa": (VIT, {}, 0),
    "swin": (SWIN, {}, 0),
    "swinv2": (SWIN, {}, 0),
    "resnet": (dict(embedding_size=4, hidden_sizes=[8, 12], depths=[1, 1]), {}, 0),
    "convnext": (dict(hidden_sizes=[4, 8, 8, 12], depths=[1] * 4), {}, 0),
    "mobilenet_v2": (dict(depth_multiplier=0.2), {}, 0),
    "efficientnet": (
        dict(width_coefficient=0.25, depth_coefficient=0.25, hidden_dim=320),
        {"image_processor_type": "EfficientNetImageProcessor", "rescale_offset": True},
        0,
    ),
    "mobilevit": (
        dict(hidden_sizes=[8, 8, 8], neck_hidden_sizes=[4, 4, 4, 8, 8, 8, 12]),
        {"image_processor_type": "MobileViTImageProcessor", "do_center_crop": False},
        0,
    ),
}


def save(folder, kind, settings, auto=transformers.AutoModel, **processor):
    torch.manual_seed(0)
    model = auto.from_config(transformers.AutoConfig.for_model(kind, image_size=64, **settings))
    for layer in model.modules():  # With the default weights, a deep CNN's output vanishes.
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)
        if isinstance(layer, nn.BatchNorm2d):
            nn.init.ones_(layer.weight)
    model.save_pretrained(folder)
    plain = {"image_processor_type": "ViTImageProcessor", "size": {"height": 64, "width": 64}}
    (folder / "preprocessor_config.json").write_text(json.dumps(plain | processor))
    return folder


def own_output(folder, **arguments):
    processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    with torch.no_grad():
        return transformers.AutoModel.from_pretrained(folder)(
            **processor(PHOTO, return_tensors="pt"), **arguments
        )


def describe(model, image=PHOTO, **options):
    return fc.DeepFeatures(model, **options).transform([image])[0]


def error(found, expected):
    return np.linalg.norm(found - np.asarray(expected)) / np.linalg.norm(expected)


@pytest.mark.parametrize("crop", [False, True])
@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_patches_and_summary_are_transformers_own(tmp_path, kind, crop):
    settings, processor, before = ARCHITECTURES[kind]
    output = own_output(save(tmp_path, kind, settings, **processor))
    states, found = output.last_hidden_state[0], describe(tmp_path, crop=crop, precision="float32")
    rows = states.flatten(1).T if states.ndim == 3 else states[before:]
    pooled = getattr(output, "pooler_output", None)
    assert error(found, rows) < 1e-4
    assert (
        error(
            found.summary,
            states[0] if before else rows.mean(0) if pooled is None else pooled.flatten(),
        )
        < 1e-4
    )


def test_dinov3s_own_processor_needs_no_torchvision(tmp_path):
    colors = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
    expected = describe(save(tmp_path, "dinov3_vit", VIT, **colors))
    assert (
        error(
            describe(
                save(
                    tmp_path, "dinov3_vit", VIT, image_processor_type="DINOv3ViTImageProcessorFast"
                )
            ),
            expected,
        )
        < 1e-5
    )


def test_a_masked_autoencoder_gives_every_patch_in_order(tmp_path):
    expected = own_output(
        save(tmp_path, "vit_mae", VIT | {"mask_ratio": 0.0}), noise=torch.arange(16.0)[None]
    )
    assert error(describe(save(tmp_path, "vit_mae", VIT)), expected.last_hidden_state[0, 1:]) < 1e-4


class Rearranged(nn.Conv2d):
    def __init__(self, arrange, channels=24):
        torch.manual_seed(0)
        super().__init__(3, channels, 16, stride=16)
        self.arrange = arrange

    def forward(self, pixels):
        return self.arrange(super().forward(pixels))


@pytest.mark.parametrize("channels", [4, 24])
@pytest.mark.parametrize(
    "arrange",
    [
        lambda maps: maps.permute(0, 2, 3, 1),
        lambda maps: maps.flatten(2),
        lambda maps: maps.flatten(2).mT,
        lambda maps: torch.cat([maps.flatten(2).mT, maps.mean((2, 3))[:, None]], 1),
    ],
)
def test_other_layouts_are_read_rightly(arrange, channels):
    expected = describe(Rearranged(lambda maps: maps, channels), sizes=64)
    assert error(describe(Rearranged(arrange, channels), sizes=64), expected) < 1e-6


@pytest.mark.parametrize(
    "arrange",
    [
        lambda maps: maps.mT.flatten(2).mT,
        lambda maps: maps.flatten(2).mT[:, torch.randperm(16)],
        lambda maps: maps.flatten(2).mT[:, 3:],
        lambda maps: maps.flatten(2).permute(2, 0, 1),
    ],
)
def test_shuffled_or_dropped_tokens_are_refused(arrange):
    with pytest.raises(fc.InputError, match="another layer"):
        describe(Rearranged(arrange), sizes=64)


def test_the_whole_image_is_seen_unless_cropped(tmp_path):
    crop = {"size": {"shortest_edge": 96}, "crop_size": {"height": 64, "width": 64}}
    save(tmp_path, "vit", VIT, image_processor_type="BitImageProcessor", **crop)
    marked = PHOTO.copy()
    marked[:, :4] = 255
    changed = [
        error(describe(tmp_path, marked, crop=c), describe(tmp_path, crop=c)) > 0
        for c in (False, True)
    ]
    assert changed == [True, False]


def test_several_layers_in_one_pass_that_stops_after_the_last():
    module = nn.Sequential(
        nn.Conv2d(3, 5, 8, 8), nn.ReLU(inplace=True), nn.Conv2d(5, 7, 2, 2), nn.Unflatten(0, (9, 9))
    )
    both, fine, coarse = (
        describe(module, sizes=48, layer=layer) for layer in (["0", "2"], "0", "2")
    )
    assert error(both[:, :5], fine) < 1e-6 and both.summary.shape == (12,)
    assert (
        error(both[:, 5:], coarse.reshape(3, 3, 7).repeat(2, 0).repeat(2, 1).reshape(36, 7)) < 1e-6
    )


def test_weights_that_are_not_in_the_file_are_never_used(tmp_path):
    save(tmp_path, "vit", VIT, transformers.AutoModelForImageClassification)
    assert np.isfinite(describe(tmp_path).summary).all()
    with pytest.raises(fc.InputError, match="pooler"):
        describe(tmp_path, layer="pooler")


def test_a_new_fit_sees_new_weights():
    features = fc.DeepFeatures(module := nn.Conv2d(3, 8, 16, stride=16), sizes=64).fit()
    before = features.transform([PHOTO])[0]
    nn.init.ones_(module.weight)
    assert (
        error(features.transform([PHOTO])[0], before)
        == 0
        < error(features.fit().transform([PHOTO])[0], before)
    )


@pytest.mark.parametrize(
    ("precision", "most"),
    [("float32", 1e-4), ("auto", 0.05), ("bfloat16", 0.05), ("int16", 2e-3), ("int8", 0.05)],
)
def test_every_precision_stays_close(tmp_path, precision, most):
    from fishercore.features.arithmetic import supports

    if not supports("cpu", precision):
        pytest.skip("not on this processor")
    save(tmp_path, "dinov2", VIT | {"hidden_size": 256, "patch_size": 8})
    assert (
        error(
            describe(tmp_path, precision=precision), own_output(tmp_path).last_hidden_state[0, 1:]
        )
        < most
    )


@pytest.mark.parametrize("precision", ["auto", "int16"])
def test_short_numbers_neither_hide_nor_mind_missing_weights(tmp_path, precision):
    from fishercore.features.arithmetic import supports

    if not supports("cpu", precision):
        pytest.skip("not on this processor")
    save(tmp_path, "vit", VIT | {"hidden_size": 384}, transformers.AutoModelForImageClassification)
    exact = describe(tmp_path, precision="float32")
    assert error(describe(tmp_path, precision=precision), exact) < 0.05
    with pytest.raises(fc.InputError, match="pooler"):
        describe(tmp_path, layer="pooler", precision=precision)


def test_auto_keeps_float32_for_a_module_that_needs_it():
    class Cancels(nn.Conv2d):
        def forward(self, pixels):
            return super().forward(pixels + 3000) - super().forward(0 * pixels + 3000)

    module = Cancels(3, 400, 32, 32)
    assert error(describe(module, sizes=64), describe(module, sizes=64, precision="float32")) == 0


def test_a_large_jpeg_is_decoded_smaller_but_keeps_its_size(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(PHOTO).resize((1600, 1200)).save(tmp_path / "a.jpg", exif=exif)
    quick, exact = (
        describe(nn.AvgPool2d(8), tmp_path / "a.jpg", sizes=64, precision=p)
        for p in ("auto", "float32")
    )
    assert quick.image_size == exact.image_size == (1200, 1600) and 0 < error(quick, exact) < 0.02


def test_the_hubs_telemetry_is_off_before_the_first_request(tmp_path, monkeypatch):
    hub, states = pytest.importorskip("huggingface_hub"), []
    save(tmp_path, "vit", VIT)
    monkeypatch.setattr(hub.constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr(
        hub,
        "hf_hub_download",
        lambda name, file, revision: (
            states.append(hub.constants.HF_HUB_DISABLE_TELEMETRY) or tmp_path / file
        ),
    )
    assert describe("someone/network").shape == (16, 32) and states == [True]
