"""``fishercore info``, and ``demo``: both sparse-coding encoders on scikit-learn's digits."""

import argparse
import json
import time

import numpy as np
from numpy.typing import NDArray

import fishercore as fc

_PATCH = 5
_COMPARED = 100  # images that the slow reference encodes


def _patches(images: NDArray[np.float64]) -> NDArray[np.float32]:
    """Describe each image by its overlapping patches, each followed by its position."""
    padded = np.pad(images / images.max(), ((0, 0), (2, 2), (2, 2)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (_PATCH, _PATCH), axis=(1, 2))
    count, side = windows.shape[:2]
    positions = np.indices((side, side)).reshape(2, -1).T / 2 - (side - 1) / 4
    parts = windows.reshape(count, side * side, -1), np.tile(positions, (count, 1, 1))
    return np.concatenate(parts, axis=2, dtype=np.float32)


def info(args: argparse.Namespace) -> None:
    print(json.dumps(fc.info(), indent=2))


def demo(args: argparse.Namespace) -> None:
    """Learn, encode and classify; print the accuracy and the speed against the reference."""
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    digits = load_digits()
    train, test, labels, truth = train_test_split(
        _patches(digits.images),
        digits.target,
        test_size=0.5,
        stratify=digits.target,
        random_state=0,
    )
    about = fc.info()
    print(f"fishercore {about['version']}, {about['isa']}, {about['threads']} thread(s)")
    print(
        f"Handwritten digits: {len(train)} to learn from and {len(test)} held out, "
        f"each a set of {train.shape[1]} patches of {train.shape[2]} numbers\n"
    )
    print("encoder  held-out accuracy  us/image  reference  speed-up  median distance", flush=True)
    for name, learn in [
        ("scfvc", lambda: fc.fit_dictionary(train, 64)),
        ("hscfvc", lambda: fc.fit_hybrid_dictionary(train, labels, 32, 32)),
    ]:
        model = learn()
        encode = getattr(fc, f"{name}_encode")
        svm = fc.LinearSVM()
        training_vectors = encode(train, model)
        start = time.perf_counter()
        vectors = encode(test, model)
        ours = (time.perf_counter() - start) / len(test)
        start = time.perf_counter()
        exact = [getattr(fc.reference, f"{name}_encode")(each, model) for each in test[:_COMPARED]]
        plain = (time.perf_counter() - start) / _COMPARED
        accuracy = svm.fit(training_vectors, labels).score(vectors, truth)
        distance = np.median(np.linalg.norm(vectors[:_COMPARED] - exact, axis=1))
        print(
            f"{name.upper():7}  {accuracy:17.1%}  {ours * 1e6:8.0f}  {plain * 1e6:9.0f}  "
            f"{plain / ours:7.0f}x  {distance:15.1e}",
            flush=True,
        )
    print("\nThe reference is the same encoder in plain float64 NumPy; the vectors have length 1.")
