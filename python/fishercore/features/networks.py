"""Loading a network, and reading a grid of descriptors off it. Needs the ``deep`` extra."""

from __future__ import annotations

import copy
import inspect
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .._extras import require

_MOST_PREFIX_TOKENS = 16  # class, distillation and register tokens
_VGG_BLOCKS = {
    "vgg11": (1, 1, 2, 2, 2),
    "vgg13": (2, 2, 2, 2, 2),
    "vgg16": (2, 2, 3, 3, 3),
    "vgg19": (2, 2, 4, 4, 4),
}


@dataclass
class Network:
    """A module, what it expects of its input, and where its outputs lie."""

    module: Any
    mean: Any = (0.485, 0.456, 0.406)  # ImageNet's
    std: Any = (0.229, 0.224, 0.225)
    sizes: tuple[int, ...] = (224,)
    resample: int = Image.Resampling.BILINEAR
    processor: Any = None  # the model's own resizing and cropping
    patch: int = 8  # an image with a shorter side is an empty set
    window: tuple[int, int] | None = None  # side and stride, if outputs do not tile the input
    arguments: dict[str, Any] = field(default_factory=dict)
    revision: str | None = None
    device: Any = "cpu"

    def __call__(self, pixels: NDArray[np.float32]) -> NDArray[np.float32]:
        """Map (batch, height, width, 3) to (batch, rows, columns, d)."""
        torch = require("torch", "deep")
        batch = torch.from_numpy(pixels).to(self.device).permute(0, 3, 1, 2)
        with torch.inference_mode():
            try:
                output = self.module(batch, **self.arguments)
            except _LayerReached as reached:
                output = reached.args[0]
            if not torch.is_tensor(output):
                output = getattr(output, "last_hidden_state", output)
                output = output[0] if isinstance(output, tuple) else output
            if not torch.is_tensor(output):
                raise TypeError(f"the network gives a {type(output).__name__}; choose a layer")
            return self._as_grid(output, *pixels.shape[1:3]).contiguous().cpu().numpy()

    def _as_grid(self, output: Any, height: int, width: int) -> Any:
        if output.ndim == 4:
            return output.permute(0, 2, 3, 1)
        if output.ndim == 2:
            return output[:, None, None]
        if output.ndim == 3 and (side := _token_side(self.module)):
            rows, columns = height // side, width // side
            prefix = output.shape[1] - rows * columns
            if 0 <= prefix <= _MOST_PREFIX_TOKENS:
                return output[:, prefix:].unflatten(1, (rows, columns))
        raise ValueError(
            f"cannot lay an output of shape {tuple(output.shape)} over a {width} x {height} image; "
            "choose a layer that gives (batch, channels, rows, columns) or one token a patch"
        )


class _LayerReached(Exception):
    """Carries a layer's output out, so that later layers neither run nor overwrite it."""


def _stop(module: Any, inputs: Any, output: Any) -> None:
    raise _LayerReached(output)


def _token_side(module: Any) -> int | None:
    """Return the stride of the convolution that embeds patches, or else ``patch_size``."""
    convolution = require("torch", "deep").nn.Conv2d
    strides = (part.stride[0] for part in module.modules() if isinstance(part, convolution))
    return next(strides, getattr(module, "patch_size", None))


def load_network(model: Any, layer: str | None, revision: str | None, device: Any) -> Network:
    """Load a Hugging Face name, a folder or a module, cut at ``layer`` and ready on ``device``."""
    torch = require("torch", "deep")
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"cannot use the device {device!r}: {error}") from error
    if isinstance(model, torch.nn.Module):
        network = _hooked(Network(copy.deepcopy(model)), layer)
    elif isinstance(model, str | Path):
        network = _pretrained(str(model), layer, revision)
    else:
        raise TypeError(
            "model must be a Hugging Face name, a folder or a torch.nn.Module, "
            f"not {type(model).__name__}"
        )
    network.module.eval().to(device, torch.float32)
    network.device = device
    if "interpolate_pos_encoding" in inspect.signature(network.module.forward).parameters:
        network.arguments["interpolate_pos_encoding"] = True
    return network


def _hooked(network: Network, layer: str | None) -> Network:
    if layer is not None:
        layers = dict(network.module.named_modules())
        if layer not in layers:
            outer = ", ".join(name for name in layers if name and name.count(".") < 3)
            raise ValueError(f"the network has no layer {layer!r}; its outer ones are {outer}")
        layers[layer].register_forward_hook(_stop)
    return network


def _model_file(name: str, file: str, revision: str | None) -> Path:
    if Path(name).is_dir():
        return Path(name, file)
    return Path(require("huggingface_hub", "deep").hf_hub_download(name, file, revision=revision))


def _pretrained(name: str, layer: str | None, revision: str | None) -> Network:
    try:
        path = _model_file(name, "config.json", revision)
        config = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise ValueError(
            f"cannot load {name!r} as a model folder or a Hugging Face name: {error}"
        ) from error
    # The hub's cache names a snapshot by its commit, which pins every other file.
    revision = None if Path(name).is_dir() else path.parent.name
    if config.get("architecture") in _VGG_BLOCKS:
        network = _vgg(_model_file(name, "model.safetensors", revision), config, layer)
    elif "model_type" in config:
        network = _hooked(_transformers_model(name, revision), layer)
    else:
        raise ValueError(
            f"{name!r} is neither a transformers model nor a plain VGG; "
            "build it yourself and pass the torch.nn.Module"
        )
    network.revision = revision
    return network


def _transformers_model(name: str, revision: str | None) -> Network:
    transformers = require("transformers", "deep")
    source = {"revision": revision, "trust_remote_code": False}
    # Pillow's resizing, so that descriptors do not depend on whether torchvision is installed.
    processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil", **source)
    module, info = transformers.AutoModel.from_pretrained(name, output_loading_info=True, **source)
    # transformers fills gaps with random numbers. Classifiers often lack the pooler, unused here.
    if missing := sorted(key for key in info["missing_keys"] if "pooler" not in key):
        raise ValueError(f"{name!r} lacks {len(missing)} of its weights, such as {missing[0]}")
    module = getattr(module, "vision_model", module)
    mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
    return Network(
        module,
        mean,
        std,
        resample=processor.resample,
        processor=processor,
        patch=int(np.max(getattr(module.config, "patch_size", Network.patch))),
    )


def _vgg(weights: Path, config: dict[str, Any], layer: str | None) -> Network:
    """Build a VGG from timm's weights, since transformers has none and timm needs torchvision."""
    nn = require("torch", "deep").nn
    # Each layer's key in the file, and whether a pooling comes before it.
    layers, position = {}, 0
    for block, count in enumerate(_VGG_BLOCKS[config["architecture"]], 1):
        for i in range(1, count + 1):
            layers[f"conv{block}_{i}"] = (f"features.{position}", i == 1 and block > 1)
            position += 2
        position += 1
    layer = list(layers)[-1] if layer is None else layer
    layers["fc6"] = ("pre_logits.fc1", True)
    if layer not in layers:
        raise ValueError(f"the network has no layer {layer!r}; it has {', '.join(layers)}")

    module = nn.Sequential()
    with require("safetensors", "deep").safe_open(weights, "pt") as file:
        for name in list(layers)[: list(layers).index(layer) + 1]:
            key, pooled = layers[name]
            state = {part: file.get_tensor(f"{key}.{part}") for part in ("weight", "bias")}
            outputs, inputs, side, _ = state["weight"].shape
            convolution = nn.Conv2d(inputs, outputs, side, padding=int(side == 3), device="meta")
            convolution.load_state_dict(state, assign=True)
            module.extend([nn.MaxPool2d(2)] * pooled + [convolution, nn.ReLU(inplace=True)])
    colors = config["pretrained_cfg"]["mean"], config["pretrained_cfg"]["std"]
    if layer == "fc6":
        return Network(module, *colors, sizes=(512, 614), window=(224, 32))
    return Network(module, *colors, sizes=(224, 448))
