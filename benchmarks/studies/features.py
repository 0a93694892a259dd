"""Local descriptors, extracted once and kept as one float16 file per image."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn.pipeline import make_pipeline
from tqdm import tqdm

import fishercore as fc

VGG = "timm/vgg16.tv_in1k"

EXTRACTORS = {
    "sift": lambda: make_pipeline(fc.DenseSIFT(), fc.DescriptorPCA(64)),
    "vgg": lambda: fc.DeepFeatures(VGG, sizes=(224, 448)),
    "vgg-224": lambda: fc.DeepFeatures(VGG, sizes=224),
    "vgg-320": lambda: fc.DeepFeatures(VGG, sizes=320),
    "regions": lambda: fc.DeepFeatures(VGG, layer="fc6", sizes=(512, 614)),
    "regions-448": lambda: fc.DeepFeatures(VGG, layer="fc6", sizes=448),
    # The whole image, which stands in for the central crop, and the four corner crops.
    "jitter": lambda: fc.DeepFeatures(VGG, layer="fc6", sizes=(224, 256)),
    "dinov2": lambda: fc.DeepFeatures("facebook/dinov2-small", crop=True),
}
ROWS_AT_224 = 14 * 14  # These come first in a "vgg" set.


def write_atomically(file: Path, write: Callable[[Path], object]) -> None:
    """Let an interrupted run leave no half of a file for the next one to trust."""
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(f".partial-{file.name}")
    write(partial)
    partial.replace(file)


def cached_sets(
    name: str, images: list[Path], training: list[Path], root: Path, cache: Path
) -> fc.LazySets:
    """The descriptors of ``images``. Only ``training`` images may shape the extractor."""
    files = [cache / name / f"{image.relative_to(root)}.npy" for image in images]
    missing = {file: image for file, image in zip(files, images, strict=True) if not file.exists()}
    if missing:
        sets = EXTRACTORS[name]().fit(training).transform(list(missing.values()))
        for file, rows in zip(missing, tqdm(sets, name, disable=None), strict=True):
            write_atomically(file, lambda path, rows=rows: np.save(path, rows.astype(np.float16)))
    return fc.LazySets(files, _load)


def _load(file: Path) -> np.ndarray:
    return np.load(file, mmap_mode="r")
