"""Indexes of generated vectors, for sizes at which there are no pictures to hand."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fishercore.search.codes import MOST_BYTES, to_codes
from fishercore.search.folder import writing
from fishercore.search.neighbours import refresh_sketch
from fishercore.search.places import Places
from fishercore.search.records import Record, Stamp, opened
from fishercore.search.settings import Settings

CHUNK = 10_000
COPIES_IN_A_CHUNK = 100  # Its last rows are copies of its first.

_SUBJECTS = 2000
_SCENES_IN_A_CHUNK = 4000
_SHARES = 0.2, 0.25, 0.55  # Of the variance: the subject's, the scene's and a picture's own.
_COPY_COSINE = 0.8


def file_name(number: int) -> str:
    return f"photos/camera-{number % 7}/album-{number // 300:05}/IMG_{number:08}.jpg"


def vectors(count: int) -> Iterator[np.ndarray]:
    """Yield chunks of unit vectors: a few pictures of each scene, and subjects by Zipf's law.

    As in a real index, half the numbers are axes of falling variance, and half are alike.
    """
    rng = np.random.default_rng(0)
    spectrum = np.minimum(np.arange(1, MOST_BYTES + 1, dtype=np.float32), MOST_BYTES // 2) ** -0.25

    def draw(rows: int, share: float) -> np.ndarray:
        scale = spectrum * np.float32(share**0.5 / np.linalg.norm(spectrum))
        return rng.standard_normal((rows, MOST_BYTES), np.float32) * scale

    subjects, popularity = draw(_SUBJECTS, _SHARES[0]), 1 / np.arange(1, _SUBJECTS + 1)
    for _ in range(count // CHUNK):
        shown = rng.choice(_SUBJECTS, _SCENES_IN_A_CHUNK, p=popularity / popularity.sum())
        scenes = subjects[shown] + draw(_SCENES_IN_A_CHUNK, _SHARES[1])
        chunk = scenes[rng.integers(0, len(scenes), CHUNK)] + draw(CHUNK, _SHARES[2])
        change = draw(COPIES_IN_A_CHUNK, _COPY_COSINE**-2 - 1)
        chunk[-COPIES_IN_A_CHUNK:] = chunk[:COPIES_IN_A_CHUNK] + change
        yield chunk / np.linalg.norm(chunk, axis=1, keepdims=True)


def write_index(home: Path, chunks: Iterator[np.ndarray]) -> None:
    """It has no model, so it answers only queries by the names of its files."""
    with writing(home) as nothing:
        generation = nothing.successor()
        generation.folder.mkdir()
        with opened(generation.records, create=True) as records:
            Places(str(home.parent)).keep(home, records)
            records.note(settings=Settings()._asdict())
            stamp = Stamp(3_000_000, 1_700_000_000 * 10**9)
            for start, chunk in enumerate(chunks):
                records.add(
                    Record(file_name(number), stamp, bytes(16), code.tobytes())
                    for number, code in enumerate(to_codes(chunk), start * CHUNK)
                )
            refresh_sketch(records, generation.sketch)
        generation.publish()
