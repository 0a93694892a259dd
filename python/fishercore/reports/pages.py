"""A page of tables and thumbnails that needs no other file. All its text is escaped."""

from __future__ import annotations

import base64
import io
import os
from collections.abc import Sequence
from functools import partial
from importlib import resources
from typing import Any, NamedTuple

from .._running.files import atomic_write
from ..datasets import holds_descriptors
from ..errors import UnreadableImageError
from ..features.images import read_picture
from ..sets import LazySets
from ..sets.lazy import the_set

_THUMBNAIL_SIDE = 160


class Card(NamedTuple):
    file: str
    caption: str


class Section(NamedTuple):
    heading: str = ""
    notes: Sequence[str] = ()
    table: Sequence[Sequence[Any]] = ()  # The first row and column are headings.
    shades: Sequence[Sequence[float]] = ()  # From 0 to 1, for each other cell.
    cards: Sequence[Card] = ()


def write_page(
    path: str | os.PathLike[str], title: str, sections: Sequence[Section], page: int | None = None
) -> None:
    """Write the sections as HTML. `page` is the one to show of files with several."""
    import jinja2

    files = list({card.file: None for section in sections for card in section.cards})
    thumbnails = dict(
        zip(files, LazySets(files, partial(_thumbnail, page or 0)).apply(the_set), strict=True)
    )
    source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(source)
    with atomic_write(path) as file:
        file.write(
            template.render(title=title, sections=sections, thumbnails=thumbnails).encode(
                errors="replace"
            )
        )


def _thumbnail(page: int, file: str) -> str | None:
    if holds_descriptors(file):
        return None
    try:
        image = read_picture(file, page=page, least_side=_THUMBNAIL_SIDE).rgb()
    except UnreadableImageError:  # It has gone since, and its name will do.
        return None
    image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    image.save(jpeg := io.BytesIO(), "JPEG", quality=80)
    return base64.b64encode(jpeg.getvalue()).decode()
