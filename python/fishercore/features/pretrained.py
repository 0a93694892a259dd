"""Builds a published network: whatever transformers loads, or timm's VGG."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .._running.extras import require
from ..errors import InputError
from .hub import ModelFiles
from .layouts import OutputLayout
from .networks import Colors, Network

_VGG_BLOCKS = {
    "vgg11": (1, 1, 2, 2, 2),
    "vgg13": (2, 2, 2, 2, 2),
    "vgg16": (2, 2, 3, 3, 3),
    "vgg19": (2, 2, 4, 4, 4),
}
# These give a class token, any registers, and then the patches row by row.
_PLAIN_TRANSFORMERS = ("vit", "dinov2", "dinov2_with_registers", "dinov3_vit")


def load_pretrained(name: str, layers: tuple[str, ...], revision: str | None) -> Network:
    files = ModelFiles(name, revision)
    is_vgg = files.config.get("architecture") in _VGG_BLOCKS
    if not is_vgg and "model_type" not in files.config:
        raise InputError(
            f"{name!r} is neither a transformers model nor a plain VGG; "
            "build it yourself and pass the torch.nn.Module"
        )
    files.fetch_weights()
    network = _vgg(files, layers) if is_vgg else _transformers_model(files, layers)
    network.revision = files.revision
    return network


def _transformers_model(files: ModelFiles, layers: tuple[str, ...]) -> Network:
    transformers = require("transformers", "deep")
    with _loading(files, transformers):
        processor = _processor(files, transformers)
        module, info = transformers.AutoModel.from_pretrained(
            files.folder, output_loading_info=True, trust_remote_code=False, local_files_only=True
        )
    # transformers fills gaps with random numbers. As NaN, they show if they are ever used.
    state, missing = module.state_dict(), sorted(info["missing_keys"])
    for key in missing:
        if state[key].is_floating_point():
            state[key].fill_(np.nan)
    module = getattr(module, "vision_model", module)
    if getattr(module.config, "mask_ratio", 0):  # A masked autoencoder would hide most patches.
        module.config.mask_ratio = 0.0
    colors, side = _measure(processor, files.name)
    return Network(
        module,
        layers,
        colors,
        sizes=(side,),
        resample=getattr(processor, "resample", None) or Image.Resampling.BILINEAR,
        processor=processor,
        patch=int(np.max(getattr(module.config, "patch_size", Network.patch))),
        layout=None if layers else _known_layout(module),
        missing_weights=missing,
    )


def _known_layout(module: Any) -> OutputLayout | None:
    """Probing would cost the time of five images."""
    config = module.config
    if config.model_type not in _PLAIN_TRANSFORMERS or not isinstance(config.patch_size, int):
        return None
    registers = getattr(module.embeddings, "register_tokens", np.empty((1, 0)))
    return OutputLayout(True, config.patch_size, before=1 + registers.shape[1])


@contextmanager
def _loading(files: ModelFiles, transformers: Any) -> Iterator[None]:
    """Silence the report on unused and missing weights, which are dealt with here."""
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except (ValueError, OSError, ImportError, RuntimeError) as error:
        raise InputError(f"transformers cannot load {files.name!r}: {error}") from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _processor(files: ModelFiles, transformers: Any) -> Any:
    """Always on Pillow, so that descriptors do not depend on whether torchvision is installed."""
    if not files.has("preprocessor_config.json"):
        files.has("processor_config.json")
    elif "DINOv3" in (settings := files.read("preprocessor_config.json")).get(
        "image_processor_type", ""
    ):
        # It exists only for torchvision, and is ViT's with ImageNet's colours.
        own = {name: value for name, value in settings.items() if value is not None}
        colors = {"image_mean": Colors.IMAGENET_MEAN, "image_std": Colors.IMAGENET_STD}
        return transformers.ViTImageProcessorPil.from_dict(colors | own)
    return transformers.AutoImageProcessor.from_pretrained(
        files.folder, backend="pil", trust_remote_code=False, local_files_only=True
    )


def _measure(processor: Any, name: str) -> tuple[Colors, int]:
    """Find what a processor does to colours, and the side that it gives, by showing it some."""

    def shown(*color: int) -> NDArray[Any]:
        pixels = np.asarray(processor(Image.new("RGB", (64, 64), color))["pixel_values"][0], float)
        if pixels.ndim != 3:
            raise InputError(f"the processor of {name!r} does not give a plain image")
        return pixels

    def middle(pixels: NDArray[Any]) -> NDArray[Any]:
        return pixels[:, pixels.shape[1] // 2, pixels.shape[2] // 2]

    black = shown(0, 0, 0)
    slopes = [(middle(shown(*color)) - middle(black)) / 255 for color in 255 * np.eye(3, dtype=int)]
    colors, other = Colors(np.array(slopes), middle(black)), (60, 130, 200)
    if not np.allclose(other @ colors.matrix + colors.offset, middle(shown(*other)), 1e-3, 1e-3):
        raise InputError(f"the processor of {name!r} does not treat every image's colours alike")
    return colors, min(black.shape[1:])


def _vgg(files: ModelFiles, chosen: tuple[str, ...]) -> Network:
    """Build a VGG from timm's weights, since transformers has none and timm needs torchvision."""
    nn = require("torch", "deep").nn
    # Each layer's key in the file, and whether a pooling comes before it.
    layers, position = {}, 0
    for block, count in enumerate(_VGG_BLOCKS[files.config["architecture"]], 1):
        for i in range(1, count + 1):
            layers[f"conv{block}_{i}"] = (f"features.{position}", i == 1 and block > 1)
            position += 2
        position += 1
    chosen = chosen or (list(layers)[-1],)
    layers["fc6"] = ("pre_logits.fc1", True)
    for layer in set(chosen) - set(layers):
        raise InputError(f"the network has no layer {layer!r}; it has {', '.join(layers)}")
    if "fc6" in chosen and len(chosen) > 1:
        raise InputError("fc6 describes regions, so it cannot be joined with other layers")

    module = nn.Sequential()
    with require("safetensors", "deep").safe_open(files.folder / "model.safetensors", "pt") as file:
        for name in list(layers)[: max(map(list(layers).index, chosen)) + 1]:
            key, pooled = layers[name]
            state = {part: file.get_tensor(f"{key}.{part}") for part in ("weight", "bias")}
            outputs, inputs, side, _ = state["weight"].shape
            convolution = nn.Conv2d(inputs, outputs, side, padding=int(side == 3), device="meta")
            convolution.load_state_dict(state, assign=True)
            parts = [nn.MaxPool2d(2)] * pooled + [convolution, nn.ReLU(inplace=True)]
            module.add_module(name, nn.Sequential(*parts))
    settings = files.config["pretrained_cfg"]
    colors = Colors.standardising(settings["mean"], settings["std"])
    if "fc6" in chosen:
        return Network(module, chosen, colors, sizes=(512, 614), field=(224, 32))
    return Network(module, chosen, colors, sizes=(224, 448))
