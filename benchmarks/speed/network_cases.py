"""From JPEG files to a network's descriptors. Every contender sees the whole image at 224 px."""

import numpy as np
from harness import Case
from PIL import Image

import fishercore as fc

NETWORKS = {
    "dinov2": "facebook/dinov2-small",
    "resnet50": "microsoft/resnet-50",
    "vgg16": "timm/vgg16.tv_in1k",
}
BATCH = 8


def _transformers_script(name):
    import transformers

    model = transformers.AutoModel.from_pretrained(name).eval()
    # The same as ViT's processor with the model's colours, which squeezes and does not crop.
    own = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")
    colors = {"image_mean": own.image_mean, "image_std": own.image_std, "resample": own.resample}
    processor = transformers.ViTImageProcessorPil(**colors)

    def describe(images):
        states = model(**processor(images, return_tensors="pt")).last_hidden_state
        return states[:, 1:] if states.ndim == 3 else states.flatten(2).mT

    return describe


def _vgg_script(name):
    import torch

    from fishercore.features.pretrained import load_pretrained

    network = load_pretrained(name, (), None)
    module = network.module.eval().to(memory_format=torch.channels_last)

    def describe(images):
        levels = np.stack([image.resize((224, 224), network.resample) for image in images])
        return (
            module(torch.from_numpy(network.colors.apply(levels)).permute(0, 3, 1, 2)).flatten(2).mT
        )

    return describe


def files_to_descriptors(short_name, paths, precision):
    name = NETWORKS[short_name]
    features = fc.DeepFeatures(name, sizes=224, precision=precision).fit()

    def plain_script():
        import torch

        describe = (_vgg_script if short_name == "vgg16" else _transformers_script)(name)

        @torch.inference_mode()
        def run():
            batches = (paths[start : start + BATCH] for start in range(0, len(paths), BATCH))
            return np.vstack(
                [describe([Image.open(p).convert("RGB") for p in batch]) for batch in batches]
            )

        return run

    def check(ours, theirs):
        assert np.linalg.norm(ours - theirs) < (
            1e-3 if precision == "float32" else 0.25
        ) * np.linalg.norm(theirs)

    return Case(
        lambda: np.array(list(features.transform(paths))), {"plain script": plain_script}, check
    )
