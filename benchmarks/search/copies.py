"""Altered copies of photographs, and how well groups of duplicates recover them."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance


def _shrunken(image: Image.Image) -> Image.Image:
    return image.resize((image.width // 3, image.height // 3), Image.Resampling.LANCZOS)


def _cropped(image: Image.Image) -> Image.Image:
    x, y = image.width // 10, image.height // 10
    return image.crop((x, y, image.width - x, image.height - y))


def _brightened(image: Image.Image) -> Image.Image:
    return ImageEnhance.Brightness(image).enhance(1.4)


def _bannered(image: Image.Image) -> Image.Image:
    draw, top = ImageDraw.Draw(image), image.height * 85 // 100
    draw.rectangle((0, top, image.width, image.height), fill="white")
    draw.text((10, top + 2), "a copy of a photograph", fill="black", font_size=image.height // 12)
    return image


def _gray(image: Image.Image) -> Image.Image:
    return image.convert("L")


CHANGES = (_shrunken, _cropped, _brightened, _bannered, _gray)


def write_copies(photos: Sequence[Path], count: int, folder: Path) -> dict[Path, Path]:
    """Copy a seeded choice of the photographs, each with one change. Return each copy's source."""
    folder.mkdir(parents=True, exist_ok=True)
    sources = {}
    for number, chosen in enumerate(np.random.default_rng(0).choice(len(photos), count, False)):
        change = CHANGES[number % len(CHANGES)]
        copy = folder / f"{number:03}{change.__name__}.jpg"
        if not copy.exists():
            with Image.open(photos[chosen]) as image:
                change(image.convert("RGB")).save(copy, quality=40)
        sources[copy] = photos[chosen]
    return sources


def recall_and_precision(
    groups: Sequence[Sequence[Path]], true_pairs: set[frozenset[Path]]
) -> tuple[float, float]:
    """In percent, over every pair of files that share a group."""
    found = {frozenset(pair) for group in groups for pair in combinations(group, 2)}
    right = len(found & true_pairs)
    return 100 * right / len(true_pairs), 100 * right / max(1, len(found))
