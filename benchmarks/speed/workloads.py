"""Descriptors, images and models to time: generated, or real where a data folder has them."""

from functools import cache

import numpy as np
from PIL import Image

import fishercore as fc


def _generated(count, width, seed):
    """Overlapping clusters with the falling spectrum that a PCA leaves."""
    centers = np.random.default_rng(width).standard_normal((100, width), np.float32)
    random = np.random.default_rng([seed, width])
    rows = random.standard_normal((count, width), np.float32)
    rows += 0.7 * centers[random.integers(len(centers), size=count)]
    rows /= np.sqrt(np.arange(1, width + 1, dtype=np.float32))
    return rows


def _photograph(random, size):
    """Texture at several scales, so that no patch is flat."""
    layers = [
        Image.fromarray(random.integers(256, size=(n, n, 3), dtype=np.uint8)).resize(size)
        for n in (6, 24, 96)
    ]
    return Image.blend(layers[0], Image.blend(*layers[1:], 0.4), 0.5)


def _as_type(rows, dtype):
    """uint8 rows are rectified, as quantised SIFT and ReLU activations are."""
    return ((rows * 255).clip(0, 255) if dtype == "uint8" else rows).astype(dtype)


def labelled(x, length=100, classes=5):
    """Sets of which a quarter of the rows are shifted by a little, according to the class."""
    sets = x.reshape(-1, length, x.shape[1]).copy()
    labels = np.arange(len(sets)) % classes
    shifts = np.random.default_rng(0).normal(size=(classes, 1, x.shape[1]))
    sets[:, ::4] += 0.3 * x.std() * shifts[labels]
    return sets, labels


class Workloads:
    """With a data folder, width 64 is dense SIFT after PCA, 384 is DINOv2 and 512 is VGG-16."""

    def __init__(self, data, scratch):
        self.data, self.scratch = data, scratch
        self._real, self.model = cache(self._real), cache(self.model)

    def _tokens(self, training):
        from network_cases import NETWORKS

        paths = self.photographs(264)
        paths = [path for number, path in enumerate(paths) if (number % 4 > 0) == training]
        features = fc.DeepFeatures(NETWORKS["dinov2"], sizes=224, precision="float32")
        return np.vstack(list(features.transform(paths)))

    def _real(self, width, training):
        rows = self._tokens(training) if width == 384 else self._stored(width, training)
        return np.random.default_rng(0).permutation(rows) if training else rows

    def _stored(self, width, training):
        file, key = {
            (64, True): ("caltech-sift64", "train"),
            (64, False): ("caltech-sift64", "sets"),
            (512, True): ("birds17-vgg16", "train"),
            (512, False): ("birds-vgg16-two-scales", "sets"),
        }[width, training]
        with np.load(self.data / "descriptors" / f"{file}.npz") as arrays:
            return arrays[key].reshape(-1, width)

    def rows(self, count, width, dtype="float32", *, training=False):
        """Real rows are repeated when there are too few. Training rows are other rows."""
        if self.data and width in (64, 384, 512) and dtype != "uint8":
            return np.resize(self._real(width, training), (count, width)).astype(dtype)
        return _as_type(_generated(count, width, training), dtype)

    def held_out(self, width):
        """Without repeats: the row of the flat patches would reward a collapsed component."""
        rows = self.rows(min(20_000, 2_000_000 // width), width)
        _, first, counts = np.unique(rows[:, :64].sum(1), return_index=True, return_counts=True)
        return rows[np.sort(first[counts == 1])]

    def model(self, kind, width, size, dtype="float32"):
        """Mixtures are fitted, as their speed depends on it. Atoms are training rows."""
        rows = self.rows(
            max(10 * size, min(100 * size, 2_000_000 // width)), width, dtype, training=True
        )
        if kind is fc.GMM:
            return fc.fit_gmm(rows, size, max_iter=3)
        if kind is fc.Codebook:
            return fc.fit_codebook(rows, size, max_iter=3)
        random = np.random.default_rng(0)
        atoms = rows[:size] + 0.1 * rows.std(dtype=float) * random.normal(size=(size, width))
        atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
        steps = min(30, width // 3, size // 2)
        if kind is fc.Dictionary:
            return fc.Dictionary(atoms, k=min(20, steps))
        codes = size if kind is fc.SupervisedCoder else size // 2
        weights = random.normal(scale=0.4 / np.sqrt(codes), size=(codes, width))
        coder = fc.SupervisedCoder(weights, np.zeros(codes))
        if kind is fc.SupervisedCoder:
            return coder
        k1, k2 = steps - steps // 3, steps // 3
        return fc.HybridDictionary(atoms[:codes], atoms[codes:], coder, k1=k1, k2=k2)

    def learned(self, kind, width, size):
        """A dictionary as the fits make it, with their default steps."""
        rows = self.rows(20_000, width, training=True)
        if kind is fc.Dictionary:
            return fc.fit_dictionary(rows, size, progress=False)
        options = {"coder_options": {"n_steps": 150}, "progress": False}
        return fc.fit_hybrid_dictionary(*labelled(rows), size // 2, size // 2, **options)

    def photographs(self, count):
        """Paths of JPEG files of about 300 x 200."""
        if self.data:
            paths = sorted((self.data / "caltech101" / "train").glob("*/*.jpg"))
            return paths[:: len(paths) // count][:count]
        random = np.random.default_rng(0)
        paths = [self.scratch / f"{number}.jpg" for number in range(count)]
        for path in paths:
            _photograph(random, (300, 200)).save(path)
        return paths

    def large_photographs(self, count):
        """The same, enlarged to 12 megapixels, with a sensor's noise."""
        noise = np.random.default_rng(0).integers(-3, 4, (3000, 4000, 1), np.int16)
        paths = [self.scratch / f"large-{number}.jpg" for number in range(count)]
        for small, path in zip(self.photographs(count), paths, strict=True):
            levels = Image.open(small).convert("RGB").resize((4000, 3000)) + noise
            Image.fromarray(levels.clip(0, 255).astype(np.uint8)).save(path, quality=90)
        return paths

    def labelled_vectors(self, count, width, classes, mapped=False):
        """Unit vectors with a common part, a falling spectrum, and classes that overlap."""
        random = np.random.default_rng(0)
        labels, factors = np.arange(count) % classes, 256
        centers = 0.3 * random.standard_normal((classes, factors), np.float32)
        axes = (
            random.standard_normal((factors, width), np.float32)
            / np.sqrt(np.arange(2, factors + 2, dtype=np.float32))[:, None]
        )
        common = random.standard_normal(width, np.float32)
        vectors = (
            np.lib.format.open_memmap(
                self.scratch / "vectors.npy", "w+", np.float16, (count, width)
            )
            if mapped
            else np.empty((count, width), np.float32)
        )
        for start in range(0, count, 1000):
            own = centers[labels[start : start + 1000]]
            rows = (own + random.standard_normal(own.shape, np.float32)) @ axes + common
            rows += 14 * random.random(rows.shape, np.float32) - 7
            vectors[start : start + 1000] = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        return vectors, labels

    def gray_image(self, size):
        return np.asarray(_photograph(np.random.default_rng(0), size).convert("L"))
