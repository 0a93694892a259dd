"""Composed scenes: each image is shrunk and pasted into an unrelated photograph."""

import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from fishercore.features.images import read_rgb
from fishercore.features.suffixes import IMAGE_SUFFIXES

from .features import write_atomically
from .splits import Images

SCENE_SIDE = 320
OBJECT_SIDE = 144  # A fifth of the area.


def split_backgrounds(folder: Path) -> tuple[list[Path], list[Path]]:
    """Photographs for training and for testing. A subfolder, as of one place, is never divided."""
    groups: dict[str, list[Path]] = {}
    for path in sorted(folder.rglob("*")):
        if path.suffix.lower() in IMAGE_SUFFIXES:
            groups.setdefault(path.relative_to(folder).parts[0], []).append(path)
    if len(groups) < 2:
        raise ValueError(f"{folder} must hold two or more photographs, or folders of them")
    ordered = list(groups.values())
    train, test = ([path for group in ordered[start::2] for path in group] for start in (0, 1))
    return train, test


def composed(images: Images, root: Path, backgrounds: list[Path], out: Path) -> Images:
    """The scenes of the images under ``root``, written under ``out`` unless they are there."""
    scenes = []
    for path in images.paths:
        name = path.relative_to(root).as_posix()
        scenes.append(out / f"{name}.jpg")
        if not scenes[-1].exists():
            # Seeded by name, so that a scene is the same in any subset of the images.
            scene = _scene(path, backgrounds, np.random.default_rng(zlib.crc32(name.encode())))
            write_atomically(scenes[-1], lambda file, scene=scene: scene.save(file, quality=95))
    return Images(scenes, images.truth)


def _scene(path: Path, backgrounds: list[Path], rng: np.random.Generator) -> Image.Image:
    photograph = read_rgb(backgrounds[rng.integers(len(backgrounds))])
    # A photograph serves several scenes, and another square of it each time.
    side = rng.uniform(0.7, 1) * min(photograph.size)
    left, top = rng.uniform(0, np.subtract(photograph.size, side))
    scene = photograph.resize((SCENE_SIDE, SCENE_SIDE), box=(left, top, left + side, top + side))
    x, y = rng.integers(SCENE_SIDE - OBJECT_SIDE + 1, size=2).tolist()
    scene.paste(read_rgb(path).resize((OBJECT_SIDE, OBJECT_SIDE)), (x, y))
    return scene
